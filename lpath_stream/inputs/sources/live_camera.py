"""Reads an RTSP camera's newest frames. Its address may hold a password, so no log line or error includes it."""

import ssl
import threading
import time
from collections import deque
from collections.abc import Generator
from typing import NamedTuple, cast
from urllib.parse import quote

import av
from av.video.stream import VideoStream

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError, LPathError, UsageError
from lpath_stream.inputs.limits import MAX_PIXELS
from lpath_stream.inputs.sources.camera_refusals import check_certificate, login_refusal
from lpath_stream.inputs.sources.items import Content
from lpath_stream.inputs.sources.video_decoder import VideoDecoder
from lpath_stream.inputs.sources.videos import Sampler, picture_of

log = get_logger(__name__)

# Over UDP, a busy network smears the picture.
OPTIONS = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video", "analyzeduration": "500000"}
SILENT_SECONDS = 10.0  # then the connection counts as lost
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 10.0
LATE_SECONDS = 0.5
MOST_WAITING = 1000  # packets, for a camera that sends no key frames
POLL_SECONDS, LOG_EVERY_SECONDS = 0.1, 60


class _Arrival(NamedTuple):
    packet: "av.Packet[VideoStream]"
    decoder: VideoDecoder  # one for each connection
    clock: float


class LiveCamera:
    """Receives packets on a background thread, so that it never falls behind. The caller of `frames` decodes them."""

    def __init__(self, address: str, password: str | None, name: str) -> None:
        self._address = _with_password(address, password)
        self._log = log.bind(camera=name)
        self._waiting: deque[_Arrival] = deque(maxlen=MOST_WAITING)
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._failure: Exception | None = None
        self._dropped = 0
        self._has_connected = False

    def frames(self, every: float | None, stop: threading.Event) -> Generator[tuple[float, Content], None, None]:
        """Yields each frame with the Unix time of its arrival."""
        receiver = threading.Thread(target=self._keep_receiving, name="camera", daemon=True)
        receiver.start()
        sampler = Sampler(every)
        started = time.monotonic()
        next_log_at = 0.0
        try:
            while arrival := self._next(stop):
                try:
                    frames = arrival.decoder.frames_in(arrival.packet)
                except av.FFmpegError:  # as before the first key frame
                    continue
                age = time.monotonic() - arrival.clock
                for frame in frames:
                    if isinstance(frame, ImageError) or (age > LATE_SECONDS and self._waiting):
                        self._dropped += 1
                    elif sampler.takes(arrival.clock - started):
                        yield time.time() - age, picture_of(frame)
                if self._dropped and time.monotonic() > next_log_at:
                    self._log.info("Dropped frames that were late or damaged", frames=self._dropped)
                    self._dropped = 0
                    next_log_at = time.monotonic() + LOG_EVERY_SECONDS
        finally:
            self._closed.set()
            receiver.join(1)  # it may be waiting for a silent camera

    def _next(self, stop: threading.Event) -> _Arrival | None:
        with self._changed:
            while not stop.is_set():
                if self._failure:
                    raise self._failure
                if self._waiting:
                    return self._waiting.popleft()
                self._changed.wait(POLL_SECONDS)
        return None

    def _keep_receiving(self) -> None:
        pause = FIRST_RETRY_SECONDS
        try:
            while not self._closed.is_set():
                started, cause = time.monotonic(), self._receive()
                pause = FIRST_RETRY_SECONDS if time.monotonic() - started > 2 * SILENT_SECONDS else pause
                if not self._closed.is_set():
                    self._log.warning("No frames from the camera; trying again", cause=cause, in_seconds=pause)
                self._closed.wait(pause)
                pause = min(2 * pause, LONGEST_RETRY_SECONDS)
        except LPathError as error:
            self._failure = error
        except Exception as error:
            self._failure = LPathError(f"Reading the camera failed with a {type(error).__name__}. Check its address.")

    def _receive(self) -> str:
        """Receives packets until the connection ends, and returns the reason why it did."""
        options = OPTIONS | (_tls_options() if self._address.startswith("rtsps:") else {})
        try:
            with av.open(self._address, options=options, timeout=SILENT_SECONDS, metadata_errors="replace") as camera:
                if not camera.streams.video or camera.streams.video[0].codec_context is None:
                    raise UsageError("The camera offers no video that FFmpeg can decode. Set it to H.264.")
                decoder = _decoder_like(camera.streams.video[0].codec_context)
                self._has_connected = True
                self._log.info("Connected to the camera", codec=decoder.context.name)
                for packet in camera.demux(video=0):
                    if self._closed.is_set():
                        break
                    if packet.size:
                        self._put(_Arrival(packet, decoder, time.monotonic()))
        except av.FFmpegError as error:  # its own text has the address
            if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError) and not self._has_connected:
                raise login_refusal(self._address) from None
            if not self._has_connected:
                check_certificate(self._address)
            return "it is silent" if isinstance(error, av.ExitError) else str(error.strerror)
        return "it ended the stream"

    def _put(self, arrival: _Arrival) -> None:
        with self._changed:
            is_behind = self._waiting and arrival.clock - self._waiting[0].clock > LATE_SECONDS
            if is_behind and arrival.packet.is_keyframe:  # decoding can start anew here
                self._dropped += len(self._waiting)
                self._waiting.clear()
            self._waiting.append(arrival)
            self._changed.notify()


def _tls_options() -> dict[str, str]:
    """By itself, FFmpeg accepts any certificate."""
    authorities = ssl.get_default_verify_paths().cafile
    return {"tls_verify": "1", **({"ca_file": authorities} if authorities else {})}


def _decoder_like(original: av.VideoCodecContext) -> VideoDecoder:
    """Copies a stream's decoder, so that the copy outlives the connection."""
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(original.name, "r"))
    decoder.extradata = original.extradata
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    return VideoDecoder(decoder)


def _with_password(address: str, password: str | None) -> str:
    scheme, _, rest = address.partition(":")
    rest = rest.lstrip("/")  # a `Path` keeps just one
    if password is not None:
        login, _, place = rest.partition("@")
        if not place or "/" in login or ":" in login:
            raise UsageError("With the camera's password as a setting, name just its user: rtsp://USER@HOST/PATH.")
        rest = f"{login}:{quote(password, safe='')}@{place}"
    return f"{scheme.lower()}://{rest}"

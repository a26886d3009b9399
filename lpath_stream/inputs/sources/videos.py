"""Reads the frames of a video file. It needs PyAV, so it is imported only when there is a video to read."""

import io
import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.errors import ImageError
from lpath_stream.inputs.formats.pictures import Samples
from lpath_stream.inputs.limits import MAX_PIXELS, check_pixels
from lpath_stream.inputs.sources.items import Content, File, ReadOptions, Rows
from lpath_stream.inputs.sources.video_decoder import Frame, VideoDecoder

# FFmpeg also reads playlists, which could make it open other files and addresses.
CONTAINERS = "mov,matroska,avi,mjpeg,jpeg_pipe,mpjpeg,mpegts,mpeg,mpegvideo,m4v,h264,hevc,flv,asf"
# The last option follows a transport stream whose video moves to another PID.
OPTIONS = {"format_whitelist": CONTAINERS, "max_pixels": str(MAX_PIXELS), "merge_pmt_versions": "1"}
# Without loss, a larger frame might not fit in Kafka's 1 MB. So it is a JPEG, in `fit` and `score` as in `send`:
# the monitor would notice compression that only the worker's frames had.
MOST_LOSSLESS_PIXELS, JPEG_QUALITY = 640 * 512, 90
HDR_CURVES, SRGB, BT709 = (16, 18), 13, 1  # FFmpeg's numbers; the first are PQ and HLG
TRANSPORT_PACKET_BYTES = (188, 192, 204)  # a transport stream declares no length, but is made of whole packets
USUAL_RATE = 25  # frames a second, where a file doesn't say
MOST_MISSING_SECONDS, MOST_MISSING_FRAMES = 0.5, 2  # containers differ in how they count their length


class Sampler:
    """Takes the first frame in each period."""

    def __init__(self, every: float | None) -> None:
        self._every, self._period = every, -1

    def takes(self, seconds: float) -> bool:
        if self._every is None:
            return True
        last = self._period
        self._period = math.floor(min(seconds / self._every, 2**62) + 1e-6)
        return self._period != last


def read_video(file: File, options: ReadOptions) -> Rows:
    sampler = Sampler(options.every)
    try:
        with file.open() as stream:
            damaged = _damaged_stamps(stream)
            stream.seek(0)
            with av.open(stream, "r", options=OPTIONS, metadata_errors="replace") as container:
                for seconds, frame in _timed_frames(container, damaged):
                    if isinstance(frame, ImageError):
                        yield f"#t={seconds:.3f}", frame
                    elif sampler.takes(seconds):
                        yield f"#t={seconds:.3f}", picture_of(frame)
    except av.FFmpegError as error:
        raise ImageError(
            "unreadable_file", f"it is no video, or is damaged or cut short ({error.strerror}); get a whole copy"
        ) from error


def _damaged_stamps(stream: IO[bytes]) -> set[int | None]:
    """Finds a transport stream's packets that lack a part. FFmpeg's parsers would misplace that mark, or drop it."""
    options = OPTIONS | {"fflags": "noparse+nofillin"}
    with av.open(stream, "r", options=options, metadata_errors="replace") as container:
        if container.format.name != "mpegts" or not container.streams.video:
            return set()
        return {packet.pts for packet in container.demux(container.streams.video) if packet.is_corrupt}


def picture_of(frame: Frame) -> Content:
    if isinstance(frame, av.Packet):
        return bytes(frame)
    first, *others = frame.format.components
    if not others and first.bits > 8:  # a thermal or scientific camera's
        return Samples(_upright(frame.to_ndarray(format="gray16le"), frame)[..., None])
    in_srgb: dict[str, Any] = (
        {"dst_color_trc": SRGB, "dst_color_primaries": BT709} if frame.color_trc in HDR_CURVES else {}
    )
    picture = Image.fromarray(_upright(frame.to_ndarray(format="rgb24", **in_srgb), frame))
    if frame.width * frame.height <= MOST_LOSSLESS_PIXELS:
        return picture
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=JPEG_QUALITY)
    return jpeg.getvalue()


def _display_matrix(frame: av.VideoFrame) -> NDArray[np.int32]:
    found = frame.side_data.get("DISPLAYMATRIX")
    return np.frombuffer(bytes(found), np.int32).reshape(3, 3)[:2, :2] if found else np.eye(2, dtype=np.int32)


def _upright(pixels: NDArray[Any], frame: av.VideoFrame) -> NDArray[Any]:
    """Applies the nearest turn or flip. The matrix takes a stored pixel's (x, y) to where it is shown."""
    (x_to_x, x_to_y), (y_to_x, y_to_y) = _display_matrix(frame).tolist()
    if abs(x_to_y) > abs(x_to_x):
        pixels, x_to_x, y_to_y = pixels.swapaxes(0, 1), y_to_x, x_to_y
    return np.ascontiguousarray(pixels[:: -1 if y_to_y < 0 else 1, :: -1 if x_to_x < 0 else 1])


def _is_turned(jpeg: "av.Packet[Any]", video: VideoStream) -> bool:
    """Only a decoded frame has the container's display matrix."""
    with suppress(av.InvalidDataError):
        return any((np.sign(_display_matrix(frame)) != np.eye(2)).any() for frame in video.codec_context.decode(jpeg))
    return False


def _timed_frames(container: InputContainer, damaged: set[int | None]) -> Iterator[tuple[float, "Frame | ImageError"]]:
    """Yields frames with times that rise from 0, even if the recording's timestamps are missing or restart."""
    video = container.streams.best("video")
    if not isinstance(video, VideoStream) or video.codec_context is None:
        raise ImageError("empty", "it holds no video that FFmpeg can decode; convert it to H.264")
    check_pixels(video.width, video.height)
    step = 1 / float(video.guessed_rate or video.average_rate or USUAL_RATE)
    # AVI stamps frames in the order of decoding.
    has_clock = not (container.format.name == "avi" and video.codec_context.has_b_frames)
    seconds, start = -step, None
    for frame in _frames(container, video, step, damaged):
        last = seconds
        seconds += step
        if has_clock and not isinstance(frame, ImageError) and frame.pts is not None:
            stamp = float(frame.pts * (video.time_base or Fraction(0)))
            start = stamp - seconds if start is None or stamp - start <= last else start
            seconds = stamp - start
        yield max(seconds, 0.0), frame


def _frames(
    container: InputContainer, video: VideoStream, step: float, damaged: set[int | None]
) -> Iterator["Frame | ImageError"]:
    end, decoder, is_first = 0.0, VideoDecoder(video.codec_context), True
    is_transport = container.format.name == "mpegts"
    is_cut = is_transport and all((container.size or 0) % size for size in TRANSPORT_PACKET_BYTES)
    held: av.Packet[Any] | None = None  # until it is known not to be the last
    for packet in container.demux():  # the sound, too: the length that the file declares may be its
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != video.index:
            continue
        if is_first and packet.size and video.codec_context.name == "mjpeg":
            decoder.decodes_jpeg, is_first = _is_turned(packet, video), False
        if held is not None:
            if is_transport:
                held.is_corrupt = held.pts in damaged or (is_cut and not packet.size)
            yield from decoder.frames_in(held)
        held = packet
    yield from decoder.frames_in(held) if held is not None else ()
    if is_cut:
        raise ImageError("unreadable_file", "it ends in the middle of a packet; get a whole copy")
    declared = (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg shortens the length of one that is cut
        declared = float(video.frames * (video.time_base or 0))
    if end and declared - end > max(MOST_MISSING_SECONDS, MOST_MISSING_FRAMES * step):
        raise ImageError("unreadable_file", f"it ends at {end:.1f} s of {declared:.1f} s; get a whole copy")

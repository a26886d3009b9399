"""Reads the frames of a video file. It needs PyAV, so it is imported only when there is a video to read."""

import io
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, TypeAlias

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

Frame: TypeAlias = "av.VideoFrame | av.Packet[Any]"  # a packet of MJPEG is a JPEG already

# FFmpeg also reads playlists, which could make it open other files and addresses.
CONTAINERS = "mov,matroska,avi,mjpeg,jpeg_pipe,mpjpeg,mpegts,mpeg,mpegvideo,m4v,h264,hevc,flv,asf"
# Without loss, a larger frame might not fit in Kafka's 1 MB. So it is a JPEG, in `fit` and `score` as in `send`:
# the monitor would notice compression that only the worker's frames had.
MOST_LOSSLESS_PIXELS, JPEG_QUALITY = 640 * 512, 90
HDR_CURVES, SRGB, BT709 = (16, 18), 13, 1  # FFmpeg's numbers; the first are PQ and HLG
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
    ffmpeg_options = {"format_whitelist": CONTAINERS, "max_pixels": str(MAX_PIXELS)}
    try:
        with (
            file.open() as stream,
            av.open(stream, "r", options=ffmpeg_options, metadata_errors="replace") as container,
        ):
            for seconds, frame in _timed_frames(container):
                if isinstance(frame, ImageError):
                    yield f"#t={seconds:.3f}", frame
                elif sampler.takes(seconds):
                    yield f"#t={seconds:.3f}", picture_of(frame)
    except av.FFmpegError as error:
        raise ImageError(
            "unreadable_file", f"it is no video, or is damaged or cut short ({error.strerror}); get a whole copy"
        ) from error


def frames_in(packet: "av.Packet[Any]", decoder: av.VideoCodecContext, is_turned: bool = False) -> list[Frame]:
    if decoder.name == "mjpeg" and not is_turned:
        return [packet] if packet.size else []
    return [*decoder.decode(packet)]


def picture_of(frame: Frame) -> Content:
    if frame.is_corrupt:
        return ImageError("corrupt_image", "this frame is damaged or cut short; get a whole copy")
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


def _timed_frames(container: InputContainer) -> Iterator[tuple[float, "Frame | ImageError"]]:
    """Yields frames with times that rise from 0, even if the recording's timestamps are missing or restart."""
    video = container.streams.best("video")
    if not isinstance(video, VideoStream) or video.codec_context is None:
        raise ImageError("empty", "it holds no video that FFmpeg can decode; convert it to H.264")
    check_pixels(video.width, video.height)
    step = 1 / float(video.guessed_rate or video.average_rate or USUAL_RATE)
    # AVI stamps frames in the order of decoding.
    has_clock = not (container.format.name == "avi" and video.codec_context.has_b_frames)
    seconds, start = -step, None
    for frame in _frames(container, video, step):
        last = seconds
        seconds += step
        if has_clock and not isinstance(frame, ImageError) and frame.pts is not None:
            stamp = float(frame.pts * (video.time_base or Fraction(0)))
            start = stamp - seconds if start is None or stamp - start <= last else start
            seconds = stamp - start
        yield max(seconds, 0.0), frame


def _frames(container: InputContainer, video: VideoStream, step: float) -> Iterator["Frame | ImageError"]:
    end, is_turned = 0.0, None
    for packet in container.demux():  # the sound, too: the length that the file declares may be its
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == video.index:
            try:
                if is_turned is None and packet.size and video.codec_context.name == "mjpeg":  # only a frame tells
                    matrices = map(_display_matrix, video.codec_context.decode(packet))
                    is_turned = any((np.sign(matrix) != np.eye(2)).any() for matrix in matrices)
                yield from frames_in(packet, video.codec_context, bool(is_turned))
            except av.InvalidDataError:
                yield ImageError("corrupt_image", "this frame is damaged or cut short; get a whole copy")
    declared = (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg shortens the length of one that is cut
        declared = float(video.frames * (video.time_base or 0))
    if end and declared - end > max(MOST_MISSING_SECONDS, MOST_MISSING_FRAMES * step):
        raise ImageError("unreadable_file", f"it ends at {end:.1f} s of {declared:.1f} s; get a whole copy")

"""CPU time from an encoded image to its pixels, beside the strong script's decoding and libjpeg-turbo alone."""

import io
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np
from PIL import Image
from simplejpeg import decode_jpeg

from benchmarks.figures import print_table
from benchmarks.messages import encode
from benchmarks.sets import Sets, parser_for
from benchmarks.speed.inputs import BACKLOGS, Input
from benchmarks.speed.strong_decoding import decode as strong_decode
from lpath_stream.common.machine import keep_freed_memory
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.model.fitting.plan import Plan

TURNS, TURN_BYTES = 15, 500_000
FULL_HD, FRAMES, CAMERA_QUALITY = (1920, 1080), 4, 85
# It prints its CPU seconds and its resident bytes once it has decoded the image on its input.
DECODER = """
import sys, time
import lpath_stream.worker.decoding.process
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.common.machine import resident_bytes
{preprocessing!r}.pixels(sys.stdin.buffer.read())
print(time.process_time(), resident_bytes())
"""


def full_hd_frames(sets: Sets, across: int) -> list[bytes]:
    """Each of `across`² real frames. One alone is enlarged, and so is smooth and quick to decode."""
    size = (FULL_HD[0] // across, FULL_HD[1] // across)
    parts = [np.asarray(part.resize(size)) for part in sets.pictures("cameras", "site", FRAMES * across**2)]
    grids = np.reshape(parts, (FRAMES, across, across, size[1], size[0], 3)).swapaxes(2, 3)
    frames = grids.reshape(FRAMES, FULL_HD[1], FULL_HD[0], 3)
    return [encode(Image.fromarray(frame), "JPEG", quality=CAMERA_QUALITY) for frame in frames]


def row(name: str, profile: str, messages: list[bytes]) -> list[str]:
    size = Image.open(io.BytesIO(messages[0])).size
    preprocessing = Plan.of({"profile": profile}).preprocessing(max(size))
    contenders: list[Callable[[bytes], object]] = [preprocessing.pixels, strong_decode]
    if "JPEG" in name:
        contenders.append(partial(decode_jpeg, min_height=preprocessing.decode(messages[0]).height))
    mean_bytes = statistics.mean(map(len, messages))
    turn = list(islice(messages, max(FRAMES, int(TURN_BYTES / mean_bytes))))
    seconds = np.array([[_seconds_each(contender, turn) for contender in contenders] for _ in range(TURNS)])
    ratios = [f"{ratio:.2f}" for ratio in np.median(seconds[:, :1] / seconds[:, 1:], axis=0)]
    microseconds = f"{1e6 * np.median(seconds[:, 0]):,.0f}"
    return [f"{name}, {mean_bytes / 1000:.0f} KB", f"`{profile}`", microseconds, *[*ratios, ""][:2]]


def fresh_decoder(preprocessing: Preprocessing, content: bytes) -> str:
    program = DECODER.format(preprocessing=preprocessing)
    seconds, resident = map(float, subprocess.check_output([sys.executable, "-c", program], input=content).split())
    return f"A new decoder takes {seconds:.2f} CPU-seconds to its first pixels, and holds {resident / 2**20:.0f} MiB."


def _seconds_each(work: Callable[[bytes], object], messages: list[bytes]) -> float:
    began = time.thread_time()
    for message in messages:
        work(message)
    return (time.thread_time() - began) / len(messages)


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    keep_freed_memory()  # as a decoder does
    sets = Sets(arguments.data, arguments.fashion)
    usual = {name: Input(name, sets, arguments.cache).messages for name in BACKLOGS}
    cases = [(name, "default", messages) for name, messages in usual.items()]
    cases += [("1080p JPEG", "camera", full_hd_frames(sets, across)) for across in (4, 1)]
    columns = ["input", "profile", "µs an image", "times the strong script's decoding", "times libjpeg-turbo"]
    print_table("Decoding", columns, (row(*case) for case in cases))
    print("\n" + fresh_decoder(Plan.of({}).preprocessing(), usual["224 px JPEG"][0]))


if __name__ == "__main__":
    main()

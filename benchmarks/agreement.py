"""Whether the fast paths raise the alerts that Pillow's own reader and float32 eager PyTorch raise. Exits 1 if not."""

import io
import math
import sys

import numpy as np
from PIL import Image

from benchmarks.figures import print_table
from benchmarks.messages import encode, encoded_images
from benchmarks.sets import Sets, parser_for
from benchmarks.speed.inputs import Input
from lpath_stream import Monitor
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.inputs.faults import FAULTS

ALLOWED = 0.02
FAULTY = {"32 px PNG": 5000, "224 px JPEG": 80, "2 MP JPEG": 30}


def compare(monitor: Monitor, messages: list[bytes]) -> tuple[int, int]:
    """The plain way's alerts, and the images on which the two ways differ."""
    bundle = monitor.bundle
    eager = TorchEngine(*bundle.networks, "cpu", tuned=False)
    pixels = np.array([bundle.preprocessing.pixels(Image.open(io.BytesIO(message))) for message in messages])
    rows, _ = Monitor(bundle, engine=eager).measure(pixels)
    plain = bundle.scorer.judge(rows, monitor.false_alarm_rate).is_ood
    return int(plain.sum()), int((plain != [verdict.is_ood for verdict in monitor.score(messages)]).sum())


def main() -> int:
    arguments = parser_for(__doc__).parse_args()
    sets, rng, rows = Sets(arguments.data, arguments.fashion), np.random.default_rng(0), []
    for name, count in FAULTY.items():
        workload = Input(name, sets, arguments.cache)
        monitor, pictures = (
            Monitor.load(workload.bundle("default"), device=arguments.device),
            [Image.open(io.BytesIO(m)) for m in workload.messages[:count]],
        )
        kinds = {"normal": workload.messages}
        for fault in ("blur", "noise"):
            faulty = [FAULTS[fault](picture.convert("RGB"), rng) for picture in pictures]
            kinds[fault] = [encode(picture, "PNG" if "PNG" in name else "BMP") for picture in faulty]
            if "JPEG" in name:
                kinds[f"{fault}, then JPEG"] = [encode(picture, "JPEG") for picture in faulty]
        kinds |= {"SVHN": encoded_images(sets.path("svhn", "test"))} if name == "32 px PNG" else {}
        rows += [(name, kind, len(messages), *compare(monitor, messages)) for kind, messages in kinds.items()]
    print_table("`default`", ["input", "images", "scored", "alerts", "verdicts that differ"], rows)
    return int(any(differing > math.ceil(ALLOWED * alerts) for *_, alerts, differing in rows))


if __name__ == "__main__":
    sys.exit(main())

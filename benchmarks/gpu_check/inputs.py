"""Made-up images, and a made-up embedding."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.messages import encode


class Input(NamedTuple):
    size: tuple[int, int]
    format: str

    def __str__(self) -> str:
        return "{} x {} px {}".format(*self.size, self.format)

    def files(self, count: int, seed: int) -> list[bytes]:
        """Blots of colour under a grain, which makes the files about as large as photos."""
        rng, files = np.random.default_rng(seed), []
        for cells in rng.integers(0, 256, (count, 8, 8, 3), dtype=np.uint8):
            blots = Image.fromarray(cells).resize(self.size, Image.Resampling.BICUBIC)
            grain = Image.frombytes("RGB", self.size, rng.bytes(3 * blots.width * blots.height))
            files.append(encode(Image.blend(blots, grain, rng.uniform(0.1, 0.25)), self.format))
        return files


SMALL, MEDIUM, LARGE = Input((32, 32), "PNG"), Input((227, 227), "JPEG"), Input((1920, 1080), "JPEG")


def untrained_embedding(folder: Path) -> Path:
    """dinov2-small with random weights, which take as long as the real ones."""
    import transformers

    shape = transformers.Dinov2Config.from_dict({"hidden_size": 384, "num_attention_heads": 6, "image_size": 518})
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    transformers.set_seed(0)
    transformers.AutoModel.from_config(shape).save_pretrained(folder)  # type: ignore[no-untyped-call]
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    return folder

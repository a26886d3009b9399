"""The strong script's way to its pixels. Apart, so that it can be timed without Quix Streams."""

import io
from typing import Any

import numpy as np
from PIL import Image


def decode(content: bytes, side: int = 32) -> Any:
    image = Image.open(io.BytesIO(content))
    image.draft("RGB", (max(128, side),) * 2)
    return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR))

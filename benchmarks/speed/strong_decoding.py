"""The strong script's way to its pixels. Apart, so that it can be timed without Quix Streams."""

import io
from typing import Any

import numpy as np
from PIL import Image


def decode(content: bytes) -> Any:
    image = Image.open(io.BytesIO(content))
    image.draft("RGB", (128, 128))
    return np.asarray(image.convert("RGB").resize((32, 32), Image.Resampling.BILINEAR))

"""Simulates fixed cameras from the two photographs that scikit-learn ships.

The photographs are by danielbuechele and vultilion, under CC BY 2.0.
"""

from collections.abc import Iterator
from functools import cache
from itertools import count

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter
from sklearn.datasets import load_sample_image

WIDTH, HEIGHT = 256, 192
FRAMES_A_DAY = 48
# Each camera's photograph, and the box that it shows.
VIEWS = {
    "pagoda": ("china.jpg", (0, 20, 520, 410)),
    "lake": ("china.jpg", (320, 180, 640, 420)),
    "garden": ("flower.jpg", (60, 20, 580, 410)),
}
_NIGHT = np.array([0.2, 0.23, 0.33], np.float32)
_SUNSET = np.array([0.12, 0, -0.12], np.float32)
_LAMPLIGHT = np.array([0.8, 0.62, 0.35], np.float32)
_SENSOR_NOISE = 1.5


def frames(camera: str, start: int = 0, seed: int = 0, frames_a_day: int = FRAMES_A_DAY) -> Iterator[Image.Image]:
    """Yields the endless frames of one of VIEWS.

    Frame 0 is at noon, and a frame depends only on its number and the seed.
    """
    scene, lamps = _scene(camera)
    for number in count(start):
        rng = np.random.default_rng([seed, list(VIEWS).index(camera), number])
        sun = float(np.cos(2 * np.pi * number / frames_a_day))
        day = min(1.0, max(0.0, 0.6 + 1.5 * sun))
        clouds = Image.fromarray(rng.uniform(0.88, 1.05, (3, 4)).astype(np.float32)).resize((WIDTH, HEIGHT))
        daylight = (1 + 4 * day * (1 - day) * _SUNSET) * np.asarray(clouds)[..., None]
        pixels = scene * (day * daylight + (1 - day) * (_NIGHT + lamps))
        for _ in range(rng.poisson(2 * day)):  # passers-by
            top = rng.integers(HEIGHT // 2, HEIGHT - 12)
            left = rng.integers(WIDTH - 5)
            pixels[top : top + 12, left : left + 5] = day * rng.uniform(20, 200, 3)
        pixels += _SENSOR_NOISE * rng.standard_normal((HEIGHT, WIDTH, 1), np.float32)
        yield Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def knock(frame: Image.Image, left: float = 0.06) -> Image.Image:
    """Shifts the view to the left by a share of its width. What comes into view is a mirror image of the edge."""
    columns = round(left * frame.width)
    return Image.fromarray(np.pad(np.asarray(frame), ((0, 0), (0, columns), (0, 0)), "reflect")[:, columns:])


def smear(frame: Image.Image) -> Image.Image:
    """Puts a greasy thumbprint over the left of the lens."""
    mask = Image.new("L", frame.size)
    ImageDraw.Draw(mask).ellipse(np.multiply((-0.25, -0.2, 0.55, 1.2), frame.size * 2).tolist(), 255)
    blurred = frame.filter(ImageFilter.BoxBlur(frame.width / 12))
    greasy = Image.blend(blurred, frame.resize((1, 1), Image.Resampling.BOX).resize(frame.size), 0.4)
    return Image.composite(greasy, frame, mask.filter(ImageFilter.BoxBlur(frame.width / 64)))


@cache
def _scene(camera: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Returns the view in full daylight, and the light that its lamps add at night."""
    name, box = VIEWS[camera]
    view = Image.fromarray(load_sample_image(name)).resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS, box)
    y, x = np.mgrid[:HEIGHT, :WIDTH] / WIDTH
    pools = sum(np.exp(-((x - across) ** 2 + (y - down) ** 2) / 0.015) for across, down in ((0.3, 0.5), (0.75, 0.6)))
    return np.asarray(view, np.float32), (np.asarray(pools)[..., None] * _LAMPLIGHT).astype(np.float32)

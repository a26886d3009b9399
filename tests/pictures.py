"""Seeded images to fit on: smooth colour gradients with a little grain."""

import io

import numpy as np
from PIL import Image


def normal_images(count, seed=0):
    rng = np.random.default_rng(seed)
    corners = rng.integers(60, 200, (count, 3, 3, 3), dtype=np.uint8)
    smooth = np.stack([Image.fromarray(c).resize((32, 32), Image.Resampling.BICUBIC) for c in corners])
    grain = rng.normal(size=smooth.shape) * rng.uniform(2, 4, (count, 1, 1, 1))
    return (smooth + grain).clip(0, 255).astype(np.uint8)


def static_images(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 32, 32, 3), dtype=np.uint8)


def alike_images(count):
    """Odd, and so nearly the same that any network puts them into one group."""
    return static_images(1) ^ static_images(count, seed=1) & 1


def photo(rng):
    """Of its own size and shape, with a grain that no reduced copy keeps."""
    size = rng.integers(200, 400, 2).tolist()
    smooth = Image.fromarray(rng.integers(60, 200, (3, 3, 3), dtype=np.uint8)).resize(size, Image.Resampling.BICUBIC)
    grain = rng.normal(scale=rng.uniform(2.5, 3), size=(size[1], size[0], 1))
    return Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8))


def encode(image, format="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, format, **options)
    return file.getvalue()


def write_folder(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        (folder / f"{index:04}.png").write_bytes(encode(image))
    return folder

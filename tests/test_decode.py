import base64
import contextlib
import io
import json
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from lpath_stream import ImageError
from lpath_stream.images.arrays import npy_from_array
from lpath_stream.images.recipe import Recipe
from tests.pictures import encode, normal_images

PICTURE = normal_images(1)[0]
PNG = encode(PICTURE)


def in_colour(image):
    return Recipe(32, 3).pixels(image).reshape(32, 32, 3)


def in_grey(image):
    return Recipe(32, 1).pixels(image).reshape(32, 32, 1)


def as_json(text):
    return json.dumps({"camera": 7, "image": text}).encode()


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


def pickled_npy():
    file = io.BytesIO()
    np.save(file, np.array([{}], dtype=object))
    return file.getvalue()


SAME_PICTURE = {
    "png": PNG,
    "bmp": encode(PICTURE, "BMP"),
    "tiff": encode(PICTURE, "TIFF", compression="tiff_lzw"),
    "webp": encode(PICTURE, "WEBP", lossless=True),
    "ppm": encode(PICTURE, "PPM"),
    "opaque alpha": encode(Image.fromarray(PICTURE).convert("RGBA")),
    "pillow": Image.fromarray(PICTURE),
    "memoryview": memoryview(PNG),
    "array": PICTURE,
    "channels first": PICTURE.transpose(2, 0, 1),
    "batch of one": PICTURE[None],
    "int64": PICTURE.astype(np.int64),
    "uint16": PICTURE.astype(">u2") * 257,
    "float to 1": PICTURE / 255,
    "float to 255": PICTURE.astype(np.float32),
    "npy": npy_from_array(PICTURE),
    "fortran npy": npy_from_array(np.asfortranarray(PICTURE)),
    "json": as_json(base64.b64encode(PNG).decode()),
    "json with a mark and line breaks": b"\xef\xbb\xbf\n" + as_json(base64.encodebytes(PNG).decode()),
    "url-safe json": as_json(base64.urlsafe_b64encode(PNG).decode().rstrip("=")),
    "data uri": as_json("data:image/png;base64," + base64.b64encode(PNG).decode()),
}
NO_PICTURE = {
    "nothing": (b"", "empty"),
    "text": (b"hello", "not_an_image"),
    "a format outside the list": (encode(PICTURE, "PCX"), "not_an_image"),
    "half a png": (PNG[: len(PNG) // 2], "corrupt_image"),
    "half a jpeg": (encode(PICTURE, "JPEG", quality=100)[:-400], "corrupt_image"),
    "over the limit": (png_claiming(9000, 9000), "too_large"),
    "a bomb": (png_claiming(100_000, 100_000), "too_large"),
    "broken json": (b'{"image": ', "bad_json"),
    "deep json": (b'{"image":' + b"[" * 100_000, "bad_json"),
    "json without an image": (b'{"picture": "AAAA"}', "bad_json"),
    "json with a url": (as_json("https://camera.example/a.png"), "bad_json"),
    "half an npy": (npy_from_array(PICTURE)[:-10], "bad_array"),
    "pickled npy": (pickled_npy(), "bad_array"),
    "many images": (npy_from_array(normal_images(2)), "bad_array"),
    "a vector": (np.zeros(9), "bad_array"),
    "nan": (np.full((8, 8), np.nan), "bad_array"),
    "normalised": (PICTURE / 127.5 - 1, "ambiguous_range"),
    "past 1": (PICTURE / 100, "ambiguous_range"),
}


@pytest.mark.parametrize("form", SAME_PICTURE)
def test_the_same_picture_gives_the_same_pixels(form):
    np.testing.assert_array_equal(in_colour(SAME_PICTURE[form]), PICTURE)


@pytest.mark.parametrize("form", NO_PICTURE)
def test_what_is_no_picture_gets_a_stable_code(form):
    content, code = NO_PICTURE[form]
    with pytest.raises(ImageError) as raised:
        in_colour(content)
    assert raised.value.code == code


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bit_grey_is_scaled_and_not_clipped(format):
    grey = PICTURE[..., 0]
    np.testing.assert_array_equal(in_grey(encode(grey.astype(np.uint16) * 257, format))[..., 0], grey)


def test_a_32_bit_tiff_follows_the_rule_for_arrays():
    np.testing.assert_array_equal(in_grey(encode(PICTURE[..., 0].astype(np.int32), "TIFF")), PICTURE[..., :1])


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    np.testing.assert_array_equal(in_colour(encode(np.rot90(PICTURE), exif=exif)), PICTURE)


def test_transparent_pixels_are_white_whatever_they_hide():
    hidden = np.dstack([PICTURE, np.zeros((32, 32), np.uint8)])
    assert (in_colour(encode(hidden)) == 255).all()


def test_a_large_jpeg_decodes_nearly_as_its_png():
    jpeg = encode(Image.fromarray(PICTURE).resize((1800, 1200)), "JPEG", quality=95)
    twin = encode(Image.open(io.BytesIO(jpeg)), compress_level=0)
    assert np.abs(in_colour(jpeg).astype(int) - in_colour(twin)).max() <= 3


def test_grey_and_colour_convert_both_ways():
    grey = in_grey(PNG)
    np.testing.assert_allclose(grey[..., 0], PICTURE @ [0.299, 0.587, 0.114], atol=0.51)
    np.testing.assert_array_equal(in_colour(grey), grey.repeat(3, axis=2))


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(
    form=st.sampled_from([name for name, content in SAME_PICTURE.items() if isinstance(content, bytes)]),
    changes=st.dictionaries(st.integers(0, 140), st.integers(0, 255), min_size=1, max_size=4),
)
def test_damaged_bytes_give_pixels_or_an_image_error(form, changes):
    content = bytearray(SAME_PICTURE[form])
    for place, value in changes.items():
        content[place] = value
    with contextlib.suppress(ImageError):
        assert in_colour(content).shape == (32, 32, 3)


def test_tiles_are_the_luma_at_full_resolution_on_jpegs_grid():
    luma = np.random.default_rng(0).integers(0, 256, (300, 1000), dtype=np.uint8)
    recipe = Recipe(32, 3, tiles=True)
    (tiles,) = recipe.parts(recipe.pixels(encode(luma))[None]).tiles
    expected = [luma[y : y + 16, x : x + 16] for y in (24, 104, 176, 248) for x in (112, 360, 616, 864)]
    np.testing.assert_array_equal(tiles, expected)

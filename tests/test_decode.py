import base64
import contextlib
import io
import json
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from lpath_stream import ImageError
from lpath_stream.inputs.arrays import npy_from_array
from lpath_stream.inputs.decode import FORMATS
from lpath_stream.inputs.formats.fast_paths import plain_png
from lpath_stream.inputs.preprocessing import Preprocessing
from tests.pictures import encode, normal_images

PICTURE = normal_images(1)[0]
PNG = encode(PICTURE)


def in_colour(image):
    return Preprocessing(32, 3).pixels(image).reshape(32, 32, 3)


def in_grey(image):
    return Preprocessing(32, 1).pixels(image).reshape(32, 32, 1)


def as_json(text):
    return json.dumps({"camera": 7, "image": text}).encode()


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


def png_of_deep_colour(values):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    lines = b"".join(b"\0" + line.astype(">u2").tobytes() for line in values)
    header = b"IHDR" + struct.pack(">IIBBBBB", 32, 32, 16, 2, 0, 0, 0)
    return PNG[:8] + b"".join(map(chunk, (header, b"IDAT" + zlib.compress(lines), b"IEND")))


def tiff_of_deep_colour(values):
    strip = zlib.compress(values.astype("<u2").tobytes())
    tags = {256: 32, 257: 32, 258: 16, 259: 8, 262: 2, 273: 110, 277: 3, 279: len(strip)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + strip


def pickled_npy():
    file = io.BytesIO()
    np.save(file, np.array([{}], dtype=object))
    return file.getvalue()


SAME_PICTURE = {
    "png": PNG,
    "16-bit png": png_of_deep_colour(PICTURE.astype(np.uint16) * 257),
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


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM", "npy"])
def test_twelve_bit_camera_data_keeps_its_contrast(format):
    grey = PICTURE[..., :1]
    values = np.rint(grey[..., 0] / 255 * 4095).astype(np.uint16)
    np.testing.assert_array_equal(in_grey(npy_from_array(values) if format == "npy" else encode(values, format)), grey)


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("write", [png_of_deep_colour, tiff_of_deep_colour])
def test_deep_colour_keeps_its_low_bits(write, white):
    np.testing.assert_array_equal(in_colour(write(np.rint(PICTURE / 255 * white).astype(np.uint16))), PICTURE)


def test_a_dark_image_is_not_brightened_where_the_depth_is_known():
    dark = np.full((32, 32), 4095, np.uint16)
    assert [Preprocessing(32, 1, bit_depth=bits).pixels(dark)[0] for bits in (10, 12, 14, 16)] == [255, 255, 64, 16]
    assert in_grey(b"P5 32 32 32767 " + np.full((32, 32), 1024, ">u2").tobytes())[0, 0] == 8


def test_deep_grey_heeds_its_transparency_and_its_polarity():
    black = np.zeros((32, 32), np.uint16)
    assert (in_grey(encode(black, transparency=0)) == 255).all()
    assert (in_grey(encode(black, "TIFF", tiffinfo={262: 0})) == 255).all()


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("RGB", "JPEG", {"progressive": True, "quality": 98, "subsampling": 0}),
        ("CMYK", "JPEG", {"quality": 98}),
        ("L", "JPEG", {"quality": 98}),
        ("RGB", "WEBP", {"quality": 100}),
        ("CMYK", "TIFF", {}),
        ("P", "GIF", {}),
        ("P", "PNG", {}),
        ("P", "BMP", {}),
        ("LA", "PNG", {}),
        *(("1", format, {}) for format in ("PNG", "TIFF", "BMP", "GIF")),
    ],
)
def test_a_lossy_format_gives_nearly_the_same_pixels(mode, format, options):
    picture = Image.fromarray(PICTURE).convert(mode)
    assert np.abs(in_colour(encode(picture, format, **options)) - np.asarray(picture.convert("RGB"), int)).mean() < 2.5


@pytest.mark.parametrize("format", ["GIF", "TIFF", "PNG", "WEBP"])
def test_of_several_frames_the_first_is_taken(format):
    first, second = (Image.new("RGB", (32, 32), colour) for colour in ("red", "blue"))
    assert (in_colour(encode(first, format, save_all=True, append_images=[second], lossless=True)) == (255, 0, 0)).all()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_file_that_is_cut_short_is_corrupt(format, share):
    whole = encode(PICTURE, format)
    with pytest.raises(ImageError) as raised:
        in_colour(whole[: int(share * len(whole))])
    assert raised.value.code == "corrupt_image"


def test_a_fifty_megapixel_photo_passes():
    photo = encode(Image.new("RGB", (8688, 5792), (10, 120, 240)), "JPEG")
    assert np.abs(Preprocessing(32, 3, tiles=True).pixels(photo)[:3].astype(int) - (10, 120, 240)).max() <= 2


def test_a_bomb_is_refused_before_its_pixels_are_allocated(monkeypatch):
    jpeg = encode(PICTURE, "JPEG")
    size = jpeg.index(b"\xff\xc0") + 5
    bombs = [png_claiming(9000, 9000), jpeg[:size] + struct.pack(">HH", 9000, 9000) + jpeg[size + 4 :]]
    monkeypatch.setattr(Image.core, "new", None)
    for bomb in bombs:
        with pytest.raises(ImageError, match="over the limit"):
            in_colour(bomb)


def test_a_32_bit_tiff_follows_the_rule_for_arrays():
    np.testing.assert_array_equal(in_grey(encode(PICTURE[..., 0].astype(np.int32), "TIFF")), PICTURE[..., :1])


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    np.testing.assert_array_equal(in_colour(encode(np.rot90(PICTURE), exif=exif)), PICTURE)


def test_transparent_pixels_are_white_whatever_they_hide():
    cut_out = np.dstack([PICTURE, np.zeros((32, 32), np.uint8)])
    cut_out[0, ..., 3] = 255
    for image in (cut_out, encode(cut_out), encode(cut_out, "TIFF"), cut_out / 255):
        np.testing.assert_array_equal(in_colour(image), np.where(cut_out[..., 3:], PICTURE, 255))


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
    preprocessing = Preprocessing(32, 3, tiles=True)
    (tiles,) = preprocessing.parts(preprocessing.pixels(encode(luma))[None]).tiles
    expected = [luma[y : y + 16, x : x + 16] for y in (24, 104, 176, 248) for x in (112, 360, 616, 864)]
    np.testing.assert_array_equal(tiles, expected)


def test_the_short_cut_for_png_gives_what_pillow_gives_or_nothing():
    rng, taken = np.random.default_rng(0), 0
    for shape in [(32, 32, 3), (5, 9), (1, 1, 3), (90, 70, 3)]:
        content = encode(rng.integers(0, 256, shape, dtype=np.uint8), dpi=(72, 72))
        assert np.array_equal(plain_png(content), Image.open(io.BytesIO(content)))
        assert plain_png(content[:-20]) is None
        for _ in range(200):
            damaged = bytearray(content)
            damaged[rng.integers(len(content))] ^= 1 << rng.integers(8)
            if picture := plain_png(bytes(damaged)):
                with suppress(OSError):  # Pillow may mind a checksum of what holds no pixels
                    taken += 1
                    assert np.array_equal(picture, Image.open(io.BytesIO(damaged)))
    assert taken
    assert plain_png(encode(Image.new("RGB", (4, 4)), transparency=(0, 0, 0))) is None

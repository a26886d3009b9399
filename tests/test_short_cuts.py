"""The quick ways to an image's pixels, each against Pillow's."""

import io
import struct
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageCms

from lpath_stream import ImageError
from lpath_stream.inputs.decode import decode
from lpath_stream.inputs.descriptors import DESCRIPTOR, descriptor_of
from lpath_stream.inputs.formats.fast_paths import plain_jpeg
from lpath_stream.inputs.formats.needs import EVERYTHING, Needs
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.resampling import Reduced, hamming, luma_of, resampled, triangle
from lpath_stream.model.migrations import PREPROCESSING_OPTIONS
from tests.pictures import encode, photo

PHOTO = photo(np.random.default_rng(0))
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (75, 101, 3), dtype=np.uint8))
JPEG = encode(NOISE, "JPEG")
DEFAULT, CAMERA = Preprocessing(32, 3, tiles=True, plane_size=128), Preprocessing(32, 3, has_descriptor=True)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
KINDS = {
    "4:2:0": JPEG,
    "4:2:2": encode(NOISE, "JPEG", subsampling=1),
    "4:4:4": encode(NOISE, "JPEG", subsampling=0, optimize=True),
    "RGB": encode(NOISE, "JPEG", keep_rgb=True),
    "grey": encode(NOISE.convert("L"), "JPEG"),
    "restarts": encode(NOISE, "JPEG", restart_marker_rows=1),
    "metadata": encode(NOISE, "JPEG", icc_profile=PROFILE, comment="a", xmp=b'tiff:Orientation="1"'),
    "padded at the end": JPEG[:-2] + bytes(40) + JPEG[-2:],
    "with a trailer": JPEG + bytes(40),
}


def by_pillow(content, least_side=0):
    image = Image.open(io.BytesIO(content))
    if least_side:
        image.draft(None, (least_side, least_side))
    image.load()
    return image


@pytest.mark.parametrize("least_side", [0, 40, 37, 18, 9, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_plain_jpeg_has_pillows_pixels_at_every_scale(kind, least_side):
    picture, expected = plain_jpeg(KINDS[kind], Needs(least_side)), by_pillow(KINDS[kind], least_side)
    np.testing.assert_array_equal(picture, expected)
    assert picture.info.get("icc_profile") == expected.info.get("icc_profile")


@pytest.mark.parametrize("kind", ["4:2:0", "grey", "restarts", "padded at the end"])
def test_a_damaged_jpeg_has_pillows_pixels_or_goes_the_long_way(kind):
    content, rng, taken = KINDS[kind], np.random.default_rng(0), 0
    for _ in range(150):
        damaged, cut = bytearray(content), content[: rng.integers(len(content) - 60)]
        damaged[rng.integers(rng.choice([640, len(content)]))] ^= 1 << rng.integers(8)
        assert plain_jpeg(cut, EVERYTHING) is None
        for variant in (bytes(damaged), cut + b"\xff\xd9", cut + bytes(9) + b"\xff\xd9"):
            if picture := plain_jpeg(variant, EVERYTHING):
                taken += 1
                np.testing.assert_array_equal(picture, by_pillow(variant))
    assert taken


def test_a_plain_jpeg_that_claims_too_many_pixels_is_refused():
    start = JPEG.index(b"\xff\xc0") + 5
    with pytest.raises(ImageError, match="9000 x 9000 pixels is over the limit"):
        plain_jpeg(JPEG[:start] + struct.pack(">HH", 9000, 9000) + JPEG[start + 4 :], Needs(128))


def exif(order, orientation, kind="H"):
    entry = struct.pack(f"{order}HIHHHI{kind}", 42, 8, 1, 0x0112, {"H": 3, "I": 4}[kind], 1, orientation)
    return b"Exif\0\0" + {"<": b"II", ">": b"MM"}[order] + entry + bytes(6)


@pytest.mark.parametrize(
    "metadata",
    [{"exif": exif(order, 6, kind)} for order in "<>" for kind in "HI"]
    + [{"xmp": b'tiff:Orientation="6"'}, {"xmp": b"<tiff:Orientation>6<"}],
)
def test_a_plain_jpeg_is_turned_upright(metadata):
    picture = plain_jpeg(encode(NOISE, "JPEG", **metadata), EVERYTHING)
    np.testing.assert_array_equal(picture, np.rot90(by_pillow(JPEG), -1))


def test_a_decoded_jpeg_can_be_drawn_on():
    picture = decode(JPEG)
    picture.paste("red", (0, 0, 5, 5))
    assert picture.getpixel((0, 0)) == (255, 0, 0) != decode(JPEG).getpixel((0, 0))


@pytest.mark.parametrize("size", [(1, 1), (3, 700), (129, 255), (227, 227), (1001, 517)])
@pytest.mark.parametrize(("kernel", "pillows"), [(triangle, Image.BILINEAR), (hamming, Image.HAMMING)])
def test_resampling_differs_from_pillows_by_rounding_and_keeps_white(size, kernel, pillows):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, size[::-1], dtype=np.uint8))
    reduced, extent = Reduced.of(noise, 128, 96)
    found = resampled(luma_of(reduced), extent, (128, 96), kernel)
    np.testing.assert_allclose(found, noise.resize((128, 96), pillows, reducing_gap=1), atol=1, rtol=0)
    assert resampled(np.full(reduced.size[::-1], 255, np.uint8), extent, (128, 96), kernel).min() == 255


@pytest.mark.parametrize("size", [(227, 227), (300, 700), (1400, 1100)])
def test_the_parts_are_near_those_of_version_1_and_the_tiles_the_same(size):
    picture = PHOTO.resize(size)
    new, old = (
        DEFAULT.parts(replace(DEFAULT, **PREPROCESSING_OPTIONS[n]).pixels(picture)[None].astype(int)) for n in (2, 1)
    )
    np.testing.assert_array_equal(new.tiles, old.tiles)
    assert max(np.abs(new.plane - old.plane).max(), np.abs(new.picture - old.picture).max()) <= 2


@pytest.mark.parametrize("preprocessing", [DEFAULT, CAMERA])
def test_a_grey_photo_gives_the_same_pixels_in_rgb(preprocessing):
    grey = PHOTO.convert("L")
    np.testing.assert_array_equal(preprocessing.pixels(grey), preprocessing.pixels(grey.convert("RGB")))


def test_a_large_jpeg_gives_nearly_the_pixels_of_its_png_and_in_version_1_the_same():
    jpeg = encode(PHOTO.resize((1100, 1024)), "JPEG")
    twin, released = by_pillow(jpeg), replace(DEFAULT, **PREPROCESSING_OPTIONS[1])
    assert np.abs(DEFAULT.pixels(jpeg).astype(int) - DEFAULT.pixels(twin)).max() <= 1
    np.testing.assert_array_equal(released.pixels(jpeg), released.pixels(twin))


@pytest.mark.parametrize("options", [{}, {"progressive": True}])
@pytest.mark.parametrize(("size", "decoded"), [((1920, 1080), (480, 270)), ((1024, 1024), (512, 512))])
def test_a_large_frame_is_decoded_small_and_looks_like_its_png(size, decoded, options):
    jpeg = encode(NOISE.resize(size), "JPEG", **options)
    picture = CAMERA.decode(jpeg)
    found, expected = (descriptor_of(frame).view(DESCRIPTOR) for frame in (picture, by_pillow(jpeg)))
    assert (picture.size, found["side"]) == (decoded, expected["side"])
    for part in ("luma", "colour", "detail"):
        np.testing.assert_allclose(found[part], expected[part], atol=2, rtol=0)

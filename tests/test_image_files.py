"""Files as scientific cameras, phones and careless writers make them give the picture that they hold."""

import io
import struct
import subprocess
import sys
import tempfile
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms

from lpath_stream import ImageError
from lpath_stream.inputs.arrays import npy_from_array
from lpath_stream.inputs.decode import decode, further_pictures, load
from lpath_stream.inputs.formats.encoding import encoded
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.sources.reading import read_source
from lpath_stream.model.fitting.originals import Originals
from lpath_stream.model.fitting.pixel_store import PixelStore
from lpath_stream.model.fitting.plan import Plan
from lpath_stream.model.migrations import PREPROCESSING_OPTIONS
from tests.pictures import encode, normal_images

PICTURE = normal_images(1)[0, :24]
GREY, PNG = PICTURE[..., 0], encode(PICTURE)
ZEROS = np.zeros_like(GREY)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Its red is sRGB's blue, and its blue sRGB's red.
SWAPPED = SRGB.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


def shown(image, version=2):
    return np.asarray(Preprocessing(32, 3, tiles=True, **PREPROCESSING_OPTIONS[version]).decode(image), int)


def deep(values, white=65535, dtype=np.uint16):
    return np.rint(values / 255 * white).astype(dtype)


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def bands(*layers, **options):
    return tiff(np.dstack(layers), planarconfig="contig", **{"photometric": "rgb", **options})


def with_chunk(png, content, checksum=None):
    checksum = zlib.crc32(content) if checksum is None else checksum
    return png[:33] + struct.pack(">I", len(content) - 4) + content + struct.pack(">I", checksum) + png[33:]


def with_segment(jpeg, marker, content):
    return jpeg[:2] + struct.pack(">BBH", 255, marker, len(content) + 2) + content + jpeg[2:]


def heic(picture, **options):
    pillow_heif.from_pillow(Image.fromarray(picture)).save(file := io.BytesIO(), quality=-1, chroma=444, **options)
    return file.getvalue()


IN_COLOUR = {
    "planar": tiff(PICTURE.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "planar, 16 bits, big-endian": tiff(deep(PICTURE).transpose(2, 0, 1), photometric="rgb", byteorder=">"),
    "tiled BigTIFF in LZW": tiff(deep(PICTURE), tile=(16, 16), bigtiff=True, compression="lzw", predictor=True),
    "a fourth band": bands(deep(PICTURE, 4095), deep(GREY, 4095), extrasamples=["unspecified"]),
    "seven bands": bands(deep(PICTURE, 4095), *[deep(GREY)] * 4, photometric="minisblack"),
    "half floats": tiff((PICTURE / 255).astype(np.float16), photometric="rgb"),
    "doubles": tiff(PICTURE / 255, photometric="rgb", compression="zstd"),
    "signed": tiff(deep(PICTURE, 4095, np.int16), photometric="rgb"),
    "32 bits": tiff(deep(PICTURE, 4095, np.uint32), photometric="rgb"),
    "on its side": tiff(np.rot90(deep(PICTURE)), extratags=[(274, "H", 1, 6)]),
    "padded PNG": encode(np.dstack([PICTURE, ZEROS])),
    "padded WebP": encode(np.dstack([PICTURE, ZEROS]), "WEBP", lossless=True, exact=True),
    "padded 12-bit PNG": imagecodecs.png_encode(deep(np.dstack([PICTURE, ZEROS]), 4095)),
    "padded TIFF": bands(PICTURE, ZEROS, extrasamples=["assocalpha"]),
    "padded array": np.dstack([PICTURE, ZEROS]),
    "padded with ones": np.dstack([PICTURE, ZEROS + 1]).astype(np.float32),
    "file in a column": npy_from_array(np.frombuffer(PNG, np.uint8)[:, None]),
    "file in a row": np.frombuffer(encode(PICTURE, "BMP"), np.uint8)[None],
    "file in signed bytes": np.frombuffer(PNG, np.int8),
    "file as a string": npy_from_array(np.array(encode(PICTURE, "TIFF"))),
    "big profile": encode(PICTURE, icc_profile=bytes(2**21)),
    "big text": with_chunk(PNG, b"zTXtnote\0\0" + zlib.compress(bytes(2**21))),
    "wrong checksum of a text": with_chunk(PNG, b"tEXtnote\0hello", checksum=1),
    "profile of an unknown compression": with_chunk(PNG, b"iCCPname\0\7"),
    "PNG with bad EXIF": with_chunk(PNG, b"eXIfno TIFF header"),
    "PNG without an end": PNG[:-12],
}
IN_GREY = {
    "signed": tiff(deep(GREY, 4095, np.int16)),
    "two bands": bands(GREY, ZEROS + 99, photometric="minisblack"),
    "white is zero": tiff(deep(255 - GREY), photometric="miniswhite"),
    "padded": encode(np.dstack([GREY, ZEROS])),
}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("form", IN_COLOUR)
@pytest.mark.filterwarnings("ignore")
def test_a_colour_picture_comes_out_whole_and_survives_sending(form, version):
    np.testing.assert_array_equal(shown(IN_COLOUR[form], version), PICTURE)
    np.testing.assert_array_equal(shown(encoded(load(IN_COLOUR[form])), version), PICTURE)


@pytest.mark.parametrize("form", IN_GREY)
def test_a_grey_picture_comes_out_whole_and_survives_sending(form):
    np.testing.assert_array_equal(shown(IN_GREY[form]), GREY)
    np.testing.assert_array_equal(shown(encoded(load(IN_GREY[form]))), GREY)


@pytest.mark.parametrize("mark", [-9999, np.nan])
def test_a_maps_gaps_are_as_dark_as_its_darkest_place(mark):
    values = np.where(GREY > 150, mark, GREY / 255).astype(np.float32)
    content = tiff(values, extratags=[(42113, "s", 0, str(mark))])
    np.testing.assert_array_equal(shown(content), np.where(GREY > 150, GREY.min(), GREY))


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
def test_a_tiff_that_is_cut_short_is_corrupt(compression):
    with pytest.raises(ImageError, match="cut short"):
        shown(tiff(PICTURE, compression=compression)[:-40])


def test_a_tiff_of_too_many_bands_is_refused_by_its_header():
    content = io.BytesIO(bands(*[deep(GREY)] * 100, photometric="minisblack"))
    with tifffile.TiffFile(content) as file:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[name].overwrite(8000)
    with pytest.raises(ImageError, match="its bands take 12,800,000,000 bytes"):
        shown(content.getvalue())


@pytest.mark.parametrize("white", [1, 255])
def test_the_ringing_of_a_resize_is_clipped(white):
    edges = Image.fromarray((GREY.mean() < GREY).astype(np.float32) * white)
    values = np.asarray(edges.resize((80, 60), Image.Resampling.LANCZOS))
    assert values.max() > 1.1 * white
    np.testing.assert_allclose(shown(values), values.clip(0, white) * 255 / white, atol=0.51)


def test_values_that_are_centred_on_zero_are_not_taken_for_ringing():
    with pytest.raises(ImageError, match="--black-level"):
        shown((GREY - GREY.mean()) / 2000)


JPEGS = {
    "baseline": encode(PICTURE, "JPEG", quality=95),
    "progressive": encode(PICTURE, "JPEG", quality=95, progressive=True),
    "grey progressive": encode(GREY, "JPEG", quality=95, progressive=True),
    "restarts": encode(PICTURE, "JPEG", quality=95, restart_marker_blocks=1),
    "CMYK": encode(Image.fromarray(PICTURE).convert("CMYK"), "JPEG"),
}


@pytest.mark.parametrize("kind", JPEGS)
def test_a_jpeg_may_lack_its_end_marker_and_nothing_else(kind):
    whole = JPEGS[kind]
    np.testing.assert_array_equal(shown(whole[:-2]), shown(whole))
    np.testing.assert_array_equal(shown(whole[:-1]), shown(whole))
    for end in range(whole.index(b"\xff\xda"), len(whole) - 3):
        with pytest.raises(ImageError, match="cut short"):
            shown(whole[:end])


TURNED_WITH_TEXT_FOR_A_NUMBER = b"II*\0" + struct.pack("<IHHHIIHHI4sI", 8, 2, 274, 3, 1, 6, 282, 2, 3, b"72", 0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("marker", "content", "turns"),
    [
        (0xE1, b"Exif\0\0" + TURNED_WITH_TEXT_FOR_A_NUMBER, -1),
        (0xE1, b"Exif\0\0no TIFF header", 0),
        (0xE1, b"Exif\0\0II*\0\xff\xff", 0),
        (0xE0, b"JFIF", 0),
        (0xE2, b"ICC_PROFILE\0", 0),
        (0xE2, b"MPF\0nonsense", 0),
        (0xEE, b"Adobe", 0),
    ],
)
def test_a_jpegs_odd_metadata_spoil_nothing(marker, content, turns):
    jpeg = JPEGS["baseline"]
    np.testing.assert_array_equal(shown(with_segment(jpeg, marker, content)), np.rot90(shown(jpeg), turns))


def test_a_picture_is_turned_and_converted_just_once_and_the_callers_is_left_alone():
    exif = Image.Exif()
    exif[0x0112] = 6
    given = Image.open(io.BytesIO(encode(np.rot90(PICTURE[..., ::-1]), exif=exif, icc_profile=SWAPPED)))
    assert np.abs(shown(decode(given).copy()) - PICTURE).max() <= 1
    assert (given.size, given.info["icc_profile"]) == ((24, 32), SWAPPED)


@pytest.mark.parametrize(
    "write",
    [
        lambda picture: encode(picture, icc_profile=SWAPPED),
        lambda picture: encode(picture, icc_profile=SWAPPED + bytes(2**21)),
        lambda picture: encode(np.dstack([picture, ZEROS + 255]), "WEBP", lossless=True, icc_profile=SWAPPED),
        lambda picture: encode(picture, "JPEG", quality=100, subsampling=0, icc_profile=SWAPPED),
        lambda picture: encode(picture, "AVIF", quality=100, subsampling="4:4:4", speed=10, icc_profile=SWAPPED),
        lambda picture: heic(picture, icc_profile=SWAPPED),
        lambda picture: tiff(deep(picture), iccprofile=SWAPPED),
    ],
)
def test_a_colour_profile_is_applied_except_for_a_released_bundle(write):
    content = write(PICTURE)
    for form in (content, encoded(load(content))):
        assert np.abs(shown(form) - PICTURE[..., ::-1]).max() <= 4
        assert np.abs(shown(form, version=1) - PICTURE).max() <= 4


@pytest.mark.parametrize("profile", [SRGB, SWAPPED[:200], b"nonsense"], ids=["sRGB", "cut", "nonsense"])
def test_a_profile_that_is_srgb_or_unusable_changes_nothing(profile):
    for picture in (PICTURE, GREY):
        np.testing.assert_array_equal(shown(encode(picture, icc_profile=profile)), picture)


def test_a_grey_profile_is_applied_and_the_picture_stays_grey():
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    assert (shown(encode(ZEROS + 55, icc_profile=linear)) == np.full(GREY.shape, 128)).all()


def test_heic_without_its_extra_names_the_extra(monkeypatch):
    content = heic(PICTURE)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match=r"\[heic\]"):
        shown(content)


@pytest.mark.parametrize("format", ["TIFF", "GIF", "PNG", "WEBP"])
def test_the_pictures_after_a_files_first_are_counted(format):
    first, *others = (Image.new("RGB", (8, 8), colour) for colour in ("red", "green", "blue"))
    assert further_pictures(decode(encode(first, format, save_all=True, append_images=others))) == 2
    assert further_pictures(decode(encode(first, format))) == 0


def test_the_decoders_process_imports_no_library_that_png_and_jpeg_dont_need():
    program = (
        "import sys, lpath_stream.worker.decoding.process; from lpath_stream.inputs.decode import decode;"
        f"decode({PNG!r}), decode({JPEGS['baseline']!r});"
        "print({'av', 'imagecodecs', 'pillow_heif', 'pyarrow', 'ssl', 'tifffile'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_fit_says_once_that_it_leaves_bands_out(caplog):
    with tempfile.TemporaryFile() as file:
        PixelStore(file, Plan.of({}), Originals()).fill(read_source([IN_COLOUR["seven bands"]] * 2))
    assert [record.bands_left_out for record in caplog.records] == [4]

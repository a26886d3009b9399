"""Kinds of file that other projects' users have reported as misread."""

import io
import os
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest
import tifffile

from lpath_stream import ImageError
from lpath_stream.inputs.decode import decode
from lpath_stream.inputs.sources.reading import read_source
from tests.pictures import encode, normal_images

PICTURE = normal_images(1)[0][:16]


def pictures(source):
    return [np.asarray(decode(item.image())).astype(int) for item in read_source(source)]


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def test_a_no_data_value_does_not_set_the_levels():
    values = PICTURE.astype(np.uint16) * 16
    values[0, 0] = 65535
    (found,) = pictures(tiff(values, extratags=[(42113, "s", 0, "65535", True)]))
    assert np.abs(found - PICTURE)[1:].max() <= 1


def test_imagejs_channels_are_one_colour_picture():
    stack = np.moveaxis([PICTURE, PICTURE[::-1]], 3, 1).astype(np.uint16) * 257
    found = pictures(tiff(stack, imagej=True, metadata={"axes": "TCYX", "mode": "composite"}))
    np.testing.assert_array_equal(found, [PICTURE, PICTURE[::-1]])


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (tiff(PICTURE, extratags=[(50706, "B", 4, (1, 4, 0, 0), True)]), "raw file"),
        (b"%PDF-1.4", "PDF"),
    ],
    ids=range(2),
)
def test_what_cannot_be_read_is_refused_by_name(content, name):
    with pytest.raises(ImageError, match=name):
        decode(content)


def test_other_systems_folders_and_paths_and_open_files(tmp_path):
    for name in ("photos/a.png", "photos/@eaDir/a.png/THUMB.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(encode(PICTURE))
    pq.write_table(pa.table({"image": [{"bytes": None, "path": "photos\\a.png"}]}), tmp_path / "a.parquet")
    for source in (tmp_path / "photos", tmp_path / "a.parquet", [io.BytesIO(encode(PICTURE))]):
        np.testing.assert_array_equal(pictures(source), [PICTURE])


@pytest.mark.parametrize(("codec", "pixels"), [("png", "rgb24"), ("mjpeg", "yuvj444p")])
@pytest.mark.parametrize(("turns", "is_mirrored"), [(0, True), (1, False), (1, True), (2, False), (3, False)])
def test_a_video_is_shown_as_its_display_matrix_says(tmp_path, codec, pixels, turns, is_mirrored):
    ramp = np.dstack([np.add.outer(np.arange(16) * 4, np.arange(32) * 6)] * 3).astype(np.uint8)
    with av.open(tmp_path / "a.mov", "w") as container:
        stream = container.add_stream(codec, rate=10)
        stream.height, stream.width, stream.pix_fmt = 16, 32, pixels
        stream.set_display_rotation(90 * turns, hflip=is_mirrored)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(ramp, "rgb24")), *stream.encode()])
    expected = np.rot90(ramp, turns)[:, :: -1 if is_mirrored else 1]
    assert np.abs(pictures(tmp_path / "a.mov")[0] - expected).mean() < 3


def test_hdr_video_is_not_washed_out(tmp_path):
    colours = np.repeat(np.repeat(np.array([[[200, 40, 40], [30, 30, 30]]], np.uint8), 32, 0), 16, 1)
    frame = av.VideoFrame.from_ndarray(colours, "rgb24")
    frame.color_trc, frame.color_primaries = 13, 1
    with av.open(tmp_path / "a.mov", "w") as container:
        stream = container.add_stream("libx264", rate=10)
        stream.height, stream.width, stream.pix_fmt = 32, 32, "yuv420p10le"
        stream.codec_context.color_trc, stream.codec_context.color_primaries = 16, 9
        in_hdr = frame.reformat(format="yuv420p10le", dst_color_trc=16, dst_color_primaries=9)
        container.mux([*stream.encode(in_hdr), *stream.encode()])
    assert np.abs(in_hdr.to_ndarray(format="rgb24").astype(int) - colours).mean() > 20
    assert np.abs(pictures(tmp_path / "a.mov")[0] - colours).mean() < 10


def test_onnx_runtime_leaves_no_telemetry_behind(tmp_path):
    script = (
        "import lpath_stream as lp, numpy, sys; lp.Monitor(sys.argv[1], 'cpu').score(numpy.zeros((32, 32, 3), 'u1'))"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_", "CI"))}
    bundle = Path(__file__).parent / "fixtures/format-2/bundles/default"
    subprocess.run([sys.executable, "-c", script, bundle], env=environment | {"HOME": str(tmp_path)}, check=True)
    assert [*tmp_path.iterdir()] == []


def dicom(values, kind, bits, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(values, kind, bits)
    data.update(tags)
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


GREY = PICTURE[..., 0]
SCALED = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": -944, "WindowWidth": 512}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (dicom(4095 - GREY.astype(np.uint16) * 16, "MONOCHROME1", 12), [GREY]),
        (dicom(GREY.astype(np.int16) - 100, "MONOCHROME2", 16, **SCALED), [GREY]),
        (dicom(np.array([PICTURE, PICTURE[::-1]]), "RGB", 8), [PICTURE, PICTURE[::-1]]),
    ],
    ids=["x-ray", "windowed", "colour frames"],
)
def test_dicom_looks_as_in_a_viewer(tmp_path, content, expected):
    (tmp_path / "IM0001").write_bytes(content)
    assert np.abs(np.array(pictures(tmp_path)) - expected).max() <= 1


def test_dicom_without_its_extra_is_refused_by_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "lpath_stream.inputs.formats.dicom", None)
    with pytest.raises(ImageError, match=r"DICOM, which needs an extra"):
        decode(bytes(128) + b"DICM")

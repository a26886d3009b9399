import contextlib
import gzip
import io
import itertools
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lpath_stream import ImageError, UsageError
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.sources.reading import read_source
from tests.pictures import encode, normal_images

IMAGES = normal_images(5)
ENCODED = [encode(image) for image in IMAGES]


def pixels(source, channels=3):
    preprocessing = Preprocessing(32, channels)
    return preprocessing.parts(np.stack([preprocessing.pixels(item.image()) for item in read_source(source)])).picture


def ids(source):
    return [item.id for item in read_source(source)]


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def test_a_folder_is_searched_in_depth_and_in_order(tmp_path):
    names = ["a/deep/café au lait.PNG", "a/no-suffix", "b.png"]
    (tmp_path / "a/deep").mkdir(parents=True)
    for name, content in zip(names, ENCODED, strict=False):
        (tmp_path / name).write_bytes(content)
    for clutter in (".DS_Store", "._b.png", "Thumbs.db", "README.txt"):
        (tmp_path / clutter).write_bytes(b"clutter")
    (tmp_path / "a/loop").symlink_to(tmp_path)

    assert ids(tmp_path) == [str(tmp_path / name) for name in names]
    np.testing.assert_array_equal(pixels(tmp_path), IMAGES[:3])


@pytest.mark.parametrize("stack", [IMAGES, IMAGES.transpose(0, 3, 1, 2), np.asfortranarray(IMAGES), IMAGES / 255])
def test_npy_stack(tmp_path, stack):
    np.save(tmp_path / "x.npy", stack)
    np.testing.assert_array_equal(pixels(tmp_path / "x.npy"), IMAGES)
    assert ids(tmp_path / "x.npy")[1] == f"{tmp_path}/x.npy#1"


def test_npy_of_one_image(tmp_path):
    np.save(tmp_path / "x.npy", IMAGES[0])
    assert ids(tmp_path) == [f"{tmp_path}/x.npy"]


def test_npz_passes_over_labels_and_names(tmp_path):
    np.savez_compressed(tmp_path / "x.npz", names=np.array(list("abcde")), x=IMAGES, one_hot=np.eye(5))
    np.testing.assert_array_equal(pixels(tmp_path / "x.npz"), IMAGES)
    assert ids(tmp_path)[0] == f"{tmp_path}/x.npz#x/0"


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_idx_passes_over_its_labels(tmp_path, suffix, pack):
    (tmp_path / f"images-idx3-ubyte{suffix}").write_bytes(pack(idx(IMAGES[..., 0])))
    (tmp_path / f"labels-idx1-ubyte{suffix}").write_bytes(pack(idx(np.zeros(5, np.uint8))))
    np.testing.assert_array_equal(pixels(tmp_path, channels=1), IMAGES[..., :1])


@pytest.mark.parametrize("column", [ENCODED, [{"bytes": content, "path": None} for content in ENCODED]])
def test_parquet(tmp_path, column):
    pq.write_table(pa.table({"label": range(5), "img": column}), tmp_path / "x.parquet", row_group_size=2)
    np.testing.assert_array_equal(pixels(tmp_path), IMAGES)


def test_parquet_without_images_names_its_columns(tmp_path):
    pq.write_table(pa.table({"label": range(5)}), tmp_path / "x.parquet")
    with pytest.raises(ImageError, match=r"\['label'\]"):
        pixels(tmp_path)


def test_a_cut_file_gives_its_whole_images_and_then_an_error(tmp_path):
    np.save(tmp_path / "x.npy", IMAGES)
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-100])
    *whole, failure = read_source(tmp_path)
    assert len(whole) == 4
    assert failure.content.code == "unreadable_file"


def test_a_container_without_images_is_named_and_a_damaged_gz_is_passed_over(tmp_path):
    np.savez(tmp_path / "x.npz", a=np.eye(9), b=np.eye(9))
    (tmp_path / "old.gz").write_bytes(gzip.compress(b"text")[:10] + b"\xff" * 20)
    assert [item.content.code for item in read_source(tmp_path)] == ["empty"]


def test_images_in_memory():
    for source in (IMAGES, list(IMAGES), iter(ENCODED), torch.tensor(IMAGES).permute(0, 3, 1, 2)):
        np.testing.assert_array_equal(pixels(source), IMAGES)
    assert ids(IMAGES[0]) == ids(ENCODED[0]) == ids(io.BytesIO(ENCODED[0])) == ["0"]


def test_a_missing_or_empty_source_is_a_wrong_call(tmp_path):
    with pytest.raises(UsageError, match="no file or folder"):
        read_source(tmp_path / "absent")
    with pytest.raises(UsageError, match="no images in"):
        ids(tmp_path)


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    name=st.sampled_from(["x.npy", "x.npz", "x-idx3-ubyte", "x.gz"]),
    changes=st.dictionaries(st.integers(-90, 130), st.integers(0, 255), min_size=1, max_size=3),
)
@example(name="x.npz", changes={-71: 64})
def test_a_damaged_container_gives_images_or_image_errors(tmp_path_factory, name, changes):
    file = io.BytesIO()
    (np.savez if name == "x.npz" else np.save)(file, IMAGES)
    content = bytearray(
        {"x-idx3-ubyte": idx(IMAGES), "x.gz": gzip.compress(idx(IMAGES), mtime=0)}.get(name, file.getvalue())
    )
    for place, value in changes.items():
        content[place] = value
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(content)
    for item in itertools.islice(read_source(path), 10):
        with contextlib.suppress(ImageError):
            assert len(Preprocessing(32, 1).pixels(item.image())) == 1024

"""Pages, archives, tables and data sets in memory, as a SOURCE."""

import io
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import tifffile
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

from lpath_stream import ImageError, UsageError
from lpath_stream.inputs.arrays import npy_from_array
from lpath_stream.inputs.decode import decode
from lpath_stream.inputs.sources.reading import Item, read_source
from lpath_stream.operations.image_messages import message_of
from tests.pictures import encode, normal_images, write_folder

IMAGES = normal_images(3)
ENCODED, PICTURES = [*map(encode, IMAGES)], [*map(Image.fromarray, IMAGES)]
TENSORS = torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255


def assert_holds(source, images=IMAGES):
    """For `score` and for `send`."""
    items = list(read_source(source))
    np.testing.assert_array_equal([decode(item.image()).convert("RGB") for item in items], images)
    np.testing.assert_array_equal([decode(message_of(item, 10**6)).convert("RGB") for item in items], images)
    assert len({item.id for item in items}) == len(items)


def places(path, **keywords):
    return [item.id.removeprefix(str(path)) for item in read_source(path, **keywords)]


def codes(source):
    return [getattr(item.content, "code", None) for item in read_source(source)]


def archive(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
            for name, content in files.items():
                packed.writestr(name, content)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}") as packed:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            packed.addfile(entry, io.BytesIO(content))
    return path


@pytest.mark.parametrize("format", ["TIFF", "PNG", "WEBP"])
def test_each_page_or_frame_is_an_image_wherever_its_file_is(tmp_path, format):
    content = encode(PICTURES[0], format, save_all=True, append_images=PICTURES[1:], lossless=True)
    (path := tmp_path / f"x.{format}").write_bytes(content)
    pq.write_table(pa.table({"image": [content]}), tmp_path / "x.parquet")
    for source in (path, [path], content, tmp_path / "x.parquet", archive(tmp_path / "x.zip", {path.name: content})):
        assert_holds(source)
    assert places(path) == ["", "#1", "#2"]


@pytest.mark.parametrize("format", ["TIFF", "GIF"])
def test_pages_with_palettes(tmp_path, format):
    pages = [picture.quantize() for picture in PICTURES]
    assert_holds(encode(pages[0], format, save_all=True, append_images=pages[1:]), [p.convert("RGB") for p in pages])


def test_a_pyramids_reduced_copies_are_no_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "x.tif") as file:
        for image in IMAGES.astype(np.uint16) * 257:
            file.write(image)
            file.write(image[::2, ::2], subfiletype=1)
    assert_holds(tmp_path)


@pytest.mark.parametrize("truncate", [False, True])
def test_an_imagej_stack_even_with_one_page_for_all(tmp_path, truncate):
    tifffile.imwrite(tmp_path / "x.tif", IMAGES, imagej=True, truncate=truncate, photometric="rgb")
    assert_holds(tmp_path)


def test_a_page_that_is_cut_short_is_named_after_the_whole_ones(tmp_path):
    with tifffile.TiffWriter(file := io.BytesIO()) as pages:
        for image in IMAGES:
            pages.write(image)
    assert codes(file.getvalue()[:-200]) == [None, None, "corrupt_image"]


def test_files_in_the_rows_of_an_array(tmp_path):
    padded = np.array(ENCODED)
    np.save(tmp_path / "strings.npy", padded)
    np.savez(tmp_path / "rows.npz", files=padded.view(np.uint8).reshape(3, -1), labels=np.arange(3))
    for source in (
        *tmp_path.iterdir(),
        padded.view(np.uint8).reshape(3, -1),
        [np.frombuffer(e, "u1") for e in ENCODED],
    ):
        assert_holds(source)
    assert_holds(np.frombuffer(ENCODED[0], np.uint8), IMAGES[:1])


@pytest.mark.parametrize("name", ["x.zip", "x.tar", "x.tar.gz", "x.tar.xz"])
def test_an_archive_is_read_like_a_folder(tmp_path, name):
    files = {"./a/0.png": ENCODED[0], "a/0.cls": b"7", "a/0.json": b"{}", "__MACOSX/a/._0.png": b"clutter"}
    path = archive(tmp_path / name, files | {"a/no-suffix": ENCODED[1], "b.npy": npy_from_array(IMAGES[2:])})
    assert_holds(tmp_path)
    assert places(path) == ["#a/0.png", "#a/no-suffix", "#b.npy#0"]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["x.zip", "x.tar", "x.tar.gz"])
def test_an_archives_frames_come_in_order_of_number(tmp_path, name):
    path = archive(tmp_path / name, {f"f{number}.png": ENCODED[0] for number in (10, 2, 1)})
    assert places(path) == ["#f1.png", "#f2.png", "#f10.png"]


def test_a_tar_that_is_cut_anywhere_says_so_after_its_whole_images(tmp_path):
    path = archive(tmp_path / "x.tar", {f"{index}.png": content for index, content in enumerate(ENCODED)})
    with tarfile.open(path) as packed:
        whole, last = path.read_bytes(), packed.getmembers()[-1]
    for end in (last.offset, last.offset + 100, last.offset_data + 100):
        path.write_bytes(whole[:end])
        found = codes(path)
        assert (found[:2], set(found[2:])) == ([None, None], {"unreadable_file"})


def test_a_bad_file_in_an_archive_spoils_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr("lpath_stream.inputs.limits.MAX_BYTES", 10_000)
    files = {"a.png": bytes(20_000), "b.zip": b"PK", "c.npy": b"nonsense", "d.png": ENCODED[0]}
    assert codes(archive(tmp_path / "x.zip", files)) == ["too_large", "unreadable_file", "bad_array", None]


def test_an_archive_of_other_things_is_passed_over_unless_it_is_asked_for(tmp_path):
    path = archive(write_folder(tmp_path, IMAGES) / "labels.zip", {"labels.csv": b"1,2,3"})
    assert_holds(tmp_path)
    assert codes(path) == ["empty"]


def spark_row(image):
    height, width, channels = image.shape
    data = np.dstack([image[..., 2::-1], image[..., 3:]]).tobytes()
    return {"origin": "a.png", "height": height, "width": width, "nChannels": channels, "mode": 16, "data": data}


def save_as_hugging_face(table, path):
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write_table(table, max_chunksize=2)


COLUMNS = {
    "structs": [{"bytes": content, "path": "gone.png"} for content in ENCODED],
    "only paths": [{"bytes": None, "path": f"files/{index:04}.png"} for index in range(3)],
    "bare paths": [f"files/{index:04}.png" for index in range(3)],
    "lists": [ENCODED[:1], ENCODED[1:]],
    "Spark": [*map(spark_row, IMAGES)],
    "Spark with alpha": [spark_row(np.asarray(picture.convert("RGBA"))) for picture in PICTURES],
    "tensors": pa.FixedShapeTensorArray.from_numpy_ndarray(IMAGES),
}


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize(
    ("name", "save"),
    [("x.parquet", pq.write_table), ("x.arrow", save_as_hugging_face), ("x.feather", pyarrow.feather.write_feather)],
)
def test_a_data_set_as_it_was_saved(tmp_path, column, name, save):
    write_folder(tmp_path / "files", IMAGES)
    save(pa.table({"label": range(len(COLUMNS[column])), "image": COLUMNS[column]}), tmp_path / name)
    assert_holds(tmp_path / name)


def test_a_row_without_an_image_is_named_and_no_other_file_is_read(tmp_path):
    (tmp_path / "secret").write_text("no image")
    pq.write_table(pa.table({"image": ["gone.png", "secret", None]}), tmp_path / "paths.parquet")
    pq.write_table(pa.table({"image": [spark_row(IMAGES[0]) | {"height": -1}]}), tmp_path / "spark.parquet")
    assert codes(tmp_path) == ["unreadable_file", "not_an_image", None, "corrupt_image"]


class Indexed:
    """As torchvision's data sets are: no `__iter__`, and no IndexError to rely on."""

    def __init__(self, rows):
        self.rows = dict(enumerate(rows))

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        if isinstance(row := self.rows[index], Exception):
            raise row
        return row


class HuggingFace(Indexed):
    column_names, shape = ("img", "label"), (3, 2)


IN_MEMORY = {
    "pictures with labels": Indexed((picture, 7) for picture in PICTURES),
    "pictures with masks": Indexed((picture, picture.convert("1")) for picture in PICTURES),
    "tensors": TensorDataset(TENSORS),
    "batches with labels": DataLoader(TensorDataset(TENSORS, torch.arange(3)), batch_size=2),
    "rows": HuggingFace({"img": picture, "label": 7} for picture in PICTURES),
    "rows with masks": HuggingFace({"mask": TENSORS[0, 0], "image": tensor} for tensor in TENSORS),
    "one batch of rows": [{"pixel_values": TENSORS, "label": torch.arange(3)}],
    "a slice of rows": {"img": [Image.open(io.BytesIO(ENCODED[0])), PICTURES[1], IMAGES[2]], "label": [7, 8, 9]},
    "gradients": TENSORS.clone().requires_grad_(),
    "a list with gradients": [tensor.clone().requires_grad_() for tensor in TENSORS],
    "bfloat16": (TENSORS * 255).round().bfloat16(),
    "nested lists": IMAGES.tolist(),
    "lists of channels": [list(image.transpose(2, 0, 1)) for image in IMAGES],
    "ready items": [Item(name, content) for name, content in zip("abc", ENCODED, strict=True)],
}


@pytest.mark.parametrize("form", IN_MEMORY)
def test_a_data_set_in_memory(form):
    assert_holds(IN_MEMORY[form])


def test_what_holds_no_image_is_told_so_in_our_words():
    rows = [OSError("truncated"), {"left": PICTURES[0], "right": PICTURES[1]}, [[1, 2], [3]], PICTURES[0]]
    assert codes(Indexed(rows)) == ["unreadable_file", "empty", "bad_array", None]
    with pytest.raises(ImageError, match=r"\['left', 'right'\]"):
        assert_holds(rows[1:2])
    with pytest.raises(UsageError, match=r"data\['train'\]"):
        read_source({"train": IN_MEMORY["rows"]})
    with pytest.raises(UsageError, match="no source of images"):
        read_source(7)

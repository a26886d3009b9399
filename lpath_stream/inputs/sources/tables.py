"""Reads Parquet and Arrow files incrementally, as Hugging Face, Spark and pandas save them."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from lpath_stream.errors import ImageError
from lpath_stream.inputs.decode import ImageLike
from lpath_stream.inputs.formats.signatures import SIGNATURE_BYTES, format_of
from lpath_stream.inputs.sources.cells import IMAGE_COLUMN, SPARK_FIELDS, images_in
from lpath_stream.inputs.sources.items import File, ReadOptions, Rows
from lpath_stream.inputs.sources.pages import at

TABLE_SUFFIXES = (".parquet", ".arrow", ".arrows", ".feather")
ARROW_FILE_MAGIC = b"ARROW1"  # without it, the file is Arrow's stream, which Hugging Face saves
ROWS_AT_ONCE = 32


def read_table(file: File, options: ReadOptions) -> Rows:
    # Mapped, since an Arrow file may be one batch of any size.
    is_parquet = file.is_named(".parquet")
    with pa.memory_map(str(file.path)) if file.path and not is_parquet else file.open() as stream:
        columns = _parquet_column(stream) if is_parquet else _arrow_column(stream)
        for row, cell in enumerate(cell for column in columns for cell in _cells(column)):
            images = images_in(b"" if cell is None else cell)
            for index, image in enumerate(images):
                place = f"#{row}/{index}" if len(images) > 1 else f"#{row}"
                yield from at(place, _named_file(image, file) if isinstance(image, str) else image)


def _parquet_column(stream: IO[bytes]) -> Iterator[pa.Array]:
    with pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False) as table:
        for batch in table.iter_batches(ROWS_AT_ONCE, columns=[_image_column(table.schema_arrow)]):
            yield batch.column(0)


def _arrow_column(stream: IO[bytes]) -> Iterator[pa.Array]:
    is_file = stream.read(len(ARROW_FILE_MAGIC)) == ARROW_FILE_MAGIC
    stream.seek(0)
    table = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
    name = _image_column(table.schema)
    for batch in map(table.get_batch, range(table.num_record_batches)) if is_file else table:
        batch.column(name).validate(full=True)  # wrong offsets would end the process
        yield batch.column(name)


def _cells(column: pa.Array) -> Iterator[Any]:
    is_tensor = isinstance(column.type, pa.FixedShapeTensorType)
    return (cell.to_numpy() if is_tensor and cell.is_valid else cell.as_py() for cell in column)


def _image_column(schema: pa.Schema) -> str:
    candidates: list[str] = [field.name for field in schema if _holds_images(field.type)]
    if len(candidates) == 1:
        return candidates[0]
    if IMAGE_COLUMN in candidates or (IMAGE_COLUMN in schema.names and not candidates):
        return IMAGE_COLUMN
    raise ImageError(
        "unreadable_file",
        f"can't tell which of the columns {schema.names} holds the images; "
        "name it 'image', and fill it with files' bytes or paths",
    )


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _holds_images(kind.value_type)
    if pa.types.is_struct(kind):
        return "bytes" in kind.names or SPARK_FIELDS.issubset(kind.names)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _named_file(name: str, table: File) -> ImageLike | ImageError:
    """Resolves a path from a table, but only to an image.

    The table may be untrusted, and `send` would publish any other file that it names.
    """
    folders = [*([table.path.parent] if table.path else []), Path()]
    for path in (
        folder / spelling for spelling in (name, name.replace("\\", "/")) for folder in folders
    ):  # Windows's too
        try:
            if path.is_file():
                with path.open("rb") as file:
                    is_image = format_of(file.read(SIGNATURE_BYTES))
                return path if is_image else ImageError("not_an_image", f"it names {name!r}, which is no image file")
        except OSError:
            continue
    return ImageError(
        "unreadable_file",
        f"it holds only the path {name[:200]!r}, and no such file can be read beside the table or in the working "
        "folder; put it there, or save the data set with its images' bytes",
    )

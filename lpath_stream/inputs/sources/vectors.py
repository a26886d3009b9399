"""Reads a SOURCE of vectors, with any class labels: an array, a table's column, or files that hold those."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import repeat
from numbers import Number
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lpath_stream.errors import ImageError, UsageError
from lpath_stream.inputs.arrays import as_array
from lpath_stream.inputs.sources.files import DAMAGED_FILE_ERRORS
from lpath_stream.inputs.sources.items import Item, NamedSource, natural_key
from lpath_stream.inputs.sources.tables import ARROW_FILE_MAGIC, TABLE_SUFFIXES

SUFFIXES = (".npy", ".npz", *TABLE_SUFFIXES)
VECTOR_NAMES = ("embedding", "embeddings", "vector", "vectors", "features")
LABEL_NAMES = ("label", "labels", "class", "y")
ROWS_AT_ONCE = 1024
FORMS = "an N x D .npy or .npz file, a Parquet or Arrow file with a list column, or a folder of those"

Pairs: TypeAlias = Iterator[tuple[Any, Any]]  # of a vector and its label


class Labelled(NamedTuple):
    item: Item
    label: Any  # None for none


def read_vectors(source: Any, label_name: str | None = None) -> Iterator[Labelled]:
    """Returns a lazy iterator. A wrong path raises at once. `label_name` is the column that holds the labels."""
    if isinstance(source, NamedSource):
        return (Labelled(item, None) for item in source)
    if not isinstance(source, str | os.PathLike):
        return (Labelled(Item(str(row), pair[0]), pair[1]) for row, pair in enumerate(_in_memory(source, label_name)))
    if not (path := Path(source)).exists():
        raise UsageError(f"There is no file or folder {str(source)!r} on this machine. Give {FORMS}.")
    if not (files := _files(path)):
        raise UsageError(f"The profile vectors takes no images, and {str(path)!r} holds no vectors. Give {FORMS}.")
    return (found for file in files for found in _in_file(file, label_name))


def holds_vectors(source: Any) -> bool:
    """Tells whether a source starts with rows of floats. It uses up no iterator."""
    is_path = isinstance(source, str | os.PathLike)
    if not (is_path or isinstance(source, list | tuple) or hasattr(source, "shape")):
        return False
    with suppress(UsageError, ImageError, StopIteration, TypeError):
        first = as_array(next(read_vectors(source)).item.image())
        return first.squeeze().ndim == 1 and first.dtype.kind == "f"
    return False


def _files(path: Path) -> list[Path]:
    found = path.rglob("*") if path.is_dir() else [path]
    visible = (file for file in found if not any(part[0] in "._" for part in file.relative_to(path).parts))
    return sorted(
        (file for file in visible if file.suffix.lower() in SUFFIXES), key=lambda file: natural_key(str(file))
    )


def _in_file(path: Path, label_name: str | None) -> Iterator[Labelled]:
    try:
        for row, (vector, label) in enumerate(_pairs_in_file(path, label_name)):
            yield Labelled(Item(f"{path}#{row}", vector), label)
    except UsageError as error:
        raise UsageError(f"In {str(path)!r}: {error}") from None
    except DAMAGED_FILE_ERRORS as error:
        raise UsageError(f"The vectors in {str(path)!r} can't be read ({error}). Save that file again.") from error


def _pairs_in_file(path: Path, label_name: str | None) -> Pairs:
    if (suffix := path.suffix.lower()) == ".npy":
        _refuse_column(label_name)
        yield from _in_array(np.load(path, mmap_mode="r"), None)
    elif suffix == ".npz":
        with np.load(path) as arrays:
            yield from _in_mapping(arrays, label_name)
    elif suffix == ".parquet":
        with pq.ParquetFile(path, pre_buffer=False) as table:
            names = _columns_of(table.schema_arrow, label_name)
            yield from _in_batches(table.iter_batches(ROWS_AT_ONCE, columns=[*filter(None, names)]), *names)
    else:
        with pa.memory_map(str(path)) as file:
            is_file = file.read_at(len(ARROW_FILE_MAGIC), 0) == ARROW_FILE_MAGIC
            table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file).read_all()
            table.validate(full=True)  # wrong offsets would end the process
            yield from _in_table(table, label_name)


def _in_memory(source: Any, label_name: str | None) -> Pairs:
    if hasattr(source, "with_format"):  # a data set of Hugging Face's
        source = source.with_format("arrow")[:]
    if hasattr(source, "columns"):
        yield from _in_table(source if isinstance(source, pa.Table) else pa.table(source), label_name)
    elif isinstance(source, Mapping):
        yield from _in_mapping(source, label_name)
    elif isinstance(source, pa.Array | pa.ChunkedArray):
        yield from _in_table(pa.table({VECTOR_NAMES[0]: source}), label_name)
    elif _has_labels(source):
        yield from _in_array(*source)
    elif _is_array(source):
        _refuse_column(label_name)
        yield from _in_array(source, None)
    elif isinstance(source, Iterable) or hasattr(source, "__getitem__"):  # of vectors or batches, as a `DataLoader` is
        for part in source:
            is_several = _has_labels(part) or isinstance(part, Mapping) or _is_array(part)
            yield from _in_memory(part, label_name) if is_several else [(part, None)]
    else:
        raise UsageError(f"A {type(source).__name__} is no source of vectors. Give an N x D array, a tensor or a path.")


def _is_array(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], Number)
    return hasattr(value, "shape") and str(getattr(value, "dtype", "object")) != "object"


def _has_labels(value: Any) -> bool:
    """Tells whether it is a vector with its label, or a batch with its labels."""
    if not (isinstance(value, list | tuple) and len(value) == 2 and hasattr(value[0], "shape")):
        return False
    return value[1] is not None and not isinstance(value[1], bytes) and np.ndim(value[1]) < len(value[0].shape)


def _refuse_column(label_name: str | None) -> None:
    if label_name:
        raise UsageError(f"The labels {label_name!r} are no file, and the vectors have no columns. Check that path.")


def _in_array(given: Any, labels: Any) -> Pairs:
    array = as_array(given)
    if array.ndim == 0 or sum(side > 1 for side in array.shape[1:]) > 1 or array.dtype.kind not in "iuf":
        raise UsageError(f"An array of {array.dtype} and shape {array.shape} holds no vectors. Give N x D numbers.")
    if array.ndim == 1:
        return iter([(array, None if labels is None else as_array(labels).item())])
    if labels is None:
        return zip(array, repeat(None))
    if len(labels) != len(array):
        raise UsageError(f"There are {len(array):,} vectors and {len(labels):,} labels. Give one label for each.")
    return zip(array, as_array(labels).tolist(), strict=True)


def _in_mapping(arrays: Mapping[str, Any], label_name: str | None) -> Pairs:
    label = _label_among(list(arrays), label_name)
    candidates = [name for name in arrays if name != label]
    if not set(candidates) & set(VECTOR_NAMES):
        candidates = [name for name in candidates if np.ndim(arrays[name]) > 1] or candidates
    return _in_array(arrays[_vectors_among(candidates, list(arrays))], arrays[label] if label else None)


def _in_table(table: pa.Table, label_name: str | None) -> Pairs:
    return _in_batches(table.to_batches(ROWS_AT_ONCE), *_columns_of(table.schema, label_name))


def _in_batches(batches: Iterable[pa.RecordBatch], name: str, label: str | None) -> Pairs:
    for batch in batches:
        labels = batch[label].to_pylist() if label else [None] * len(batch)
        yield from zip(cells_of(batch[name]), labels, strict=True)


def cells_of(column: pa.Array) -> Iterable[Any]:
    """Returns each vector of a list column, without a Python float for each of its numbers."""
    cells = (column.storage if isinstance(column, pa.ExtensionArray) else column).to_numpy(zero_copy_only=False)
    return (
        ImageError("empty", "the vector is null; fill that cell or drop its row") if c is None else c for c in cells
    )


def _columns_of(schema: pa.Schema, label_name: str | None) -> tuple[str, str | None]:
    def holds_floats(kind: pa.DataType) -> bool:
        kind = getattr(kind, "storage_type", kind)
        return hasattr(kind, "value_type") and pa.types.is_floating(kind.value_type)

    candidates = [field.name for field in schema if holds_floats(field.type) or field.name in VECTOR_NAMES]
    return _vectors_among(candidates, schema.names), _label_among(schema.names, label_name)


def _vectors_among(candidates: list[str], names: list[str]) -> str:
    if chosen := candidates if len(candidates) == 1 else [name for name in VECTOR_NAMES if name in candidates]:
        return chosen[0]
    raise UsageError(
        f"Can't tell which of {names[:20]} holds the vectors. Name it 'embedding', with a list in each row."
    )


def _label_among(names: list[str], label_name: str | None) -> str | None:
    if label_name and label_name not in names:
        raise UsageError(f"The labels {label_name!r} are no file, nor one of {names[:20]}. Check that name.")
    return label_name or next((name for name in LABEL_NAMES if name in names), None)

"""Scores the batches of Ray Data, Spark and other programs that hand over Arrow columns."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lpath_stream.errors import UsageError
from lpath_stream.inputs.sources.cells import images_in
from lpath_stream.inputs.sources.items import Item
from lpath_stream.inputs.sources.vectors import cells_of

if TYPE_CHECKING:
    from lpath_stream.model.monitor import Unreadable, Verdict

ADDED = pa.schema(
    [
        ("score", pa.float64()),
        ("p_value", pa.float64()),
        ("is_ood", pa.bool_()),
        ("cause", pa.string()),
        ("error", pa.string()),
    ]
)


def items_in(batch: pa.Table | pa.RecordBatch, column: str, are_vectors: bool) -> Iterator[Item]:
    """Yields exactly one item for each row. Of a cell with several pictures, that is the first."""
    if not isinstance(batch, pa.Table | pa.RecordBatch):
        raise UsageError(
            f"This takes an Arrow table or batch, not a {type(batch).__name__}. In Ray, give batch_format='pyarrow'."
        )
    if column not in batch.column_names:
        raise UsageError(f"The batch has no column {column!r}, only {batch.column_names[:20]}. Name the one to score.")
    if taken := set(ADDED.names) & set(batch.column_names):
        raise UsageError(f"The batch has a column {min(taken)!r} already. Rename or drop it first.")
    for chunk in batch[column].chunks if isinstance(batch, pa.Table) else [batch[column]]:
        is_tensor = isinstance(chunk, pa.ExtensionArray) and not are_vectors
        if are_vectors:
            yield from (Item("", cell) for cell in cells_of(chunk))
        else:
            cells: Any = getattr(chunk, "to_numpy_ndarray", chunk.to_numpy)() if is_tensor else chunk.to_pylist()
            yield from (Item("", images_in(cell)[0]) for cell in cells)


def with_verdicts(batch: Any, results: Sequence["Verdict | Unreadable"]) -> Any:
    for field in ADDED:
        batch = batch.append_column(field, pa.array([getattr(each, field.name, None) for each in results], field.type))
    return batch

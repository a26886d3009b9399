"""Carries rows through `T.repartition`, so that one worker follows each source across all the input partitions.

A message is an Arrow stream of judged rows.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.common.field_names import NO_FIELDS, Fields
from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError, ImageErrorCode
from lpath_stream.kafka.consumer import Record
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log.columns import floats, integers, sources_of, vectors
from lpath_stream.log.messages import Origin
from lpath_stream.log.schema import COMMON, ORIGIN_FIELDS
from lpath_stream.stream.batch import Batch, Columns
from lpath_stream.stream.dead_letters import MAX_CURE_CHARACTERS, is_fault
from lpath_stream.stream.detectors.protocol import Detector
from lpath_stream.worker.images import ImageBatch

log = get_logger(__name__)

ENCODE = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
SCHEMA = pa.schema(
    [
        *(field for field in COMMON if field[0] in ("model_id", *ORIGIN_FIELDS)),
        *(("error", pa.string()), ("message", pa.string())),
        *(("row", pa.binary()), ("embedding", pa.binary())),
        *(("score", pa.float64()), ("p_value", pa.float64())),
        ("fields", pa.string()),  # in JSON
        ("picked_from", pa.int32()),
    ]
)


def to_messages(model_id: str, parts: list[tuple[ImageBatch, Columns]], room: int) -> Iterator[bytes]:
    """Encodes the records of a batch, with their verdicts, as messages of at most `room` bytes."""
    origins = [origin for images, _ in parts for origin in images.origins]
    errors = [error for images, _ in parts for error in images.errors]
    columns: dict[str, Any] = dict(zip(ORIGIN_FIELDS, zip(*origins, strict=True), strict=True))
    columns |= {
        "model_id": [model_id] * len(origins),
        "error": [error and error.code for error in errors],
        "message": [error and error.message[:MAX_CURE_CHARACTERS].encode(errors="replace") for error in errors],
        "picked_from": np.concatenate([images.picked_from for images, _ in parts]),
        "row": [row.tobytes() for images, _ in parts for row in images.rows],
        "embedding": [embedding.tobytes() for images, _ in parts for embedding in images.embeddings],
        "fields": [ENCODE(fields) if fields else None for images, _ in parts for fields in images.fields],
    }
    columns |= {name: np.concatenate([verdicts[name] for _, verdicts in parts]) for name in ("score", "p_value")}
    return _fitting(pa.Table.from_pydict(columns, SCHEMA), room)


def _fitting(rows: pa.Table, room: int) -> Iterator[bytes]:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, SCHEMA) as writer:
        writer.write_table(rows)
    if len(content := sink.getvalue()) <= room or (len(rows) == 1 and not rows["key"][0].is_valid):
        yield bytes(content)
    elif len(rows) == 1:  # the tests need neither its key nor its headers
        bare = rows.to_pylist()[0] | {"key": None, "headers": [], "truncated": True}
        yield from _fitting(pa.Table.from_pylist([bare], SCHEMA), room)
    else:
        yield from _fitting(rows.slice(0, len(rows) // 2), room)
        yield from _fitting(rows.slice(len(rows) // 2), room)


@dataclass(frozen=True)
class MergedRows:
    """Holds the rows of some messages, in order."""

    table: pa.Table

    @classmethod
    def of(cls, records: Sequence[Record], topic: TopicInfo) -> Self:
        """Sorts the rows by time, and leaves out those of an earlier input topic of the same name."""
        tables = [SCHEMA.empty_table()]
        for record in records:
            try:
                rows = pa.ipc.open_stream(record.value or b"").read_all().select(SCHEMA.names).cast(SCHEMA)
                rows.validate(full=True)
            except (pa.ArrowException, OSError, KeyError) as error:
                log.error("Passed over a message that no worker wrote", topic=record.topic, cause=str(error))
                continue
            if len(rows) and (rows["topic"][0].as_py(), rows["topic_id"][0].as_py()) == (topic.name, topic.id):
                tables.append(rows)
        return cls(pa.concat_tables(tables).combine_chunks().sort_by("timestamp"))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def places(self) -> NDArray[np.int64]:
        return np.column_stack([integers(self.table, "partition"), integers(self.table, "offset")])

    @cached_property
    def fields(self) -> list[Fields]:
        texts = self.table["fields"]
        if texts.null_count == len(texts):
            return [NO_FIELDS] * len(texts)
        found: list[Fields] = json.loads(f"[{','.join(texts.fill_null('{}').to_numpy().tolist())}]")
        return found

    def origin(self, index: int) -> Origin:
        (row,) = self.table.slice(index, 1).drop_columns("timestamp").to_pylist()
        row |= {"timestamp": self.table["timestamp"][index].value, "headers": dict(row["headers"])}
        return Origin(*(row[name] for name in ORIGIN_FIELDS))

    def batch(self, detector: Detector, model_id: str, position: int, observed_at: int) -> tuple[Batch, Columns]:
        """Returns the batch and its scores. A row of another model only shows that its source is sending."""
        rows, count = self.table, len(self.table)
        is_image, is_ours = np.asarray(rows["error"].is_null()), np.asarray(pc.equal(rows["model_id"], model_id))
        errors: list[ImageError | None] = [None] * count
        for at in np.flatnonzero(rows["error"].is_valid()).tolist():
            errors[at] = ImageError(cast(ImageErrorCode, rows["error"][at].as_py()), rows["message"][at].as_py())
        scorer = detector.scorer
        batch = Batch(
            offsets=np.arange(position, position + count),
            places=self.places,
            timestamps=integers(rows, "timestamp"),
            observed_at=np.full(count, observed_at),
            sources=sources_of(rows),
            is_scored=is_image & is_ours,
            is_foreign=is_image & ~is_ours,
            is_faulty=np.array([error is not None and is_fault(error.message) for error in errors], bool),
            errors=errors,
            rows=vectors(rows["row"], 4 * len(scorer.statistics)).view(np.float32),
            embeddings=vectors(rows["embedding"], scorer.embedding_length).view(np.int8),
            descriptors=np.empty((count, 0), np.uint8),
            false_alarm_rates=np.zeros(count),
            picked_from=integers(rows, "picked_from").clip(min=1),
            fields=self.fields,
        )
        return batch, {name: floats(rows, name) for name in ("score", "p_value")}

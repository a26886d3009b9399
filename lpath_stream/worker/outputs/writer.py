"""Turns what was found out about records into messages that fit their topics."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.field_names import Fields
from lpath_stream.common.stored import to_stored
from lpath_stream.errors import ImageError, LPathError
from lpath_stream.kafka.producers import MAX_REQUEST_BYTES
from lpath_stream.log.feature_rows import FeatureRows
from lpath_stream.log.messages import MERGED, Author, Origin, json_fields, json_message, time_text, with_bytes
from lpath_stream.log.order import runs_of
from lpath_stream.log.schema import PREVIEWS
from lpath_stream.log.seals import ONE_ROW_SEAL_BYTES, SALT_BYTES
from lpath_stream.log.segments import encode_segments
from lpath_stream.log.topic_names import Topics
from lpath_stream.stream.incidents import IncidentChange
from lpath_stream.worker.commits import Output
from lpath_stream.worker.decoding.outcomes import arrival_of
from lpath_stream.worker.outputs.chains import Chains

# Room for Kafka's own fields around a key and a value.
FRAMING_BYTES = 128
SEAL_FIELD_BYTES = len(with_bytes(with_bytes(b"", "salt", bytes(SALT_BYTES)), "seal", bytes(ONE_ROW_SEAL_BYTES)))
MAX_MESSAGE_CHARACTERS = 1000
ORDER_FIELDS_BYTES, RUN_BYTES = 2000, 40  # the most that they take in JSON


@dataclass
class OutputWriter:
    author: Author
    topics: Topics
    size_limits: dict[str, int]
    shortened: int = 0  # outputs, to fit

    def alert(self, rows: FeatureRows, index: int) -> Output:
        previews = rows.values_at(index, PREVIEWS)
        return self._json(
            self.topics.alerts, rows.origins[index], rows.fields_at(index), rows.alert_fields(index), previews
        )

    def dead_letter(self, origin: Origin, copied: Fields, error: ImageError, incident_tests: str) -> Output:
        address, unscored_images, *_ = arrival_of(error)
        fields: dict[str, Any] = {
            "error": error.code,
            "message": error.message[:MAX_MESSAGE_CHARACTERS].encode(errors="replace").decode(),
            "incident_tests": incident_tests,
            **({"address": address} if address else {}),
            **({"unscored_images": unscored_images} if unscored_images else {}),
        }
        return self._json(self.topics.dead_letters, origin, copied, fields)

    def incident(
        self,
        origin: Origin,
        copied: Fields,
        change: IncidentChange,
        about: Mapping[str, object],
        thumbnail: str | None = None,
    ) -> Output:
        """`about` holds the fields that tell replay what set it off."""
        fields: dict[str, Any] = {"incident_id": change.incident_id, "state": change.state, "kind": change.kind}
        fields |= {"source": change.source, "reasons": [to_stored(reason) for reason in change.reasons], **about}
        if change.cause:
            fields["cause"] = change.cause
        if extent := change.extent:
            fields |= {} if extent.share is None else {"share": extent.share, "share_range": extent.share_range}
            fields["since"] = time_text(extent.since)
            fields["examples"] = [f"{origin.topic}/{partition}/{offset}" for partition, offset in extent.examples]
        output = self._json(
            self.topics.incidents, origin, copied, fields, {"thumbnail": thumbnail} if thumbnail else {}
        )
        stream = origin._replace(partition=MERGED) if "position" in about else origin
        return self.checked(output._replace(key=self._partition_key(stream)))

    def order(self, last: Origin, position: int, places: NDArray[np.int64], context: str) -> Iterator[Output]:
        """Logs that the merged stream took these records from `position` on. `last` is the last of them."""
        runs = runs_of(places)
        most = max(1, (self.room_in(self.topics.order) - ORDER_FIELDS_BYTES) // RUN_BYTES)
        for start in range(0, len(runs), most):
            some = runs[start : start + most]
            first, position = position, position + sum(length for *_, length in some)
            origin = Origin(
                last.topic, last.topic_id, MERGED, position - 1, first - 1, last.timestamp, None, {}, None, False
            )
            content = json_message(self.author, origin, {"incident_tests": context, "runs": some})
            yield self.checked(Output(self.topics.order, None, content, 0))

    def evidence(self, origin: Origin, copied: Fields, fields: dict[str, Any]) -> Output | None:
        """Returns None if it is too large for its topic."""
        content = self._content(self.topics.evidence, origin, copied, fields)
        output = Output(self.topics.evidence, self._partition_key(origin), content)
        return output if self._excess(output) <= 0 else None

    def segments(self, parts: list[FeatureRows], chains: Chains) -> Iterator[Output]:
        topic, firsts = self.topics.features, [part.origins[0] for part in parts]
        origins = {chains.by_partition[origin.partition].stream: origin for origin in firsts}
        room = min(self.room_in(topic), MAX_REQUEST_BYTES) - max(len(self._partition_key(origin)) for origin in firsts)
        chained = [(part, chains.by_partition[first.partition]) for part, first in zip(parts, firsts, strict=True)]
        for segment in encode_segments(self.author, chained, room):
            origin = origins[segment.chain.stream]
            chains.by_partition[origin.partition] = segment.chain
            self.shortened += segment.is_shortened
            yield self.checked(Output(topic, self._partition_key(origin), segment.content))

    def room_in(self, topic: str) -> int:
        """Returns the bytes that a key and a value may have together."""
        is_sealed_later = topic in (self.topics.dead_letters, self.topics.incidents, self.topics.order)
        return self.size_limits[topic] - FRAMING_BYTES - (SEAL_FIELD_BYTES if is_sealed_later else 0)

    def checked(self, output: Output) -> Output:
        if (excess := self._excess(output)) > 0:
            limit = self.size_limits[output.topic]
            raise LPathError(
                f"The topic {output.topic!r} takes messages of {limit:,} bytes, and one "
                f"output needs {limit + excess:,}. No input was skipped. Raise its max.message.bytes."
            )
        return output

    def _json(
        self, topic: str, origin: Origin, copied: Fields, fields: dict[str, Any], preview: Mapping[str, str] = {}
    ) -> Output:
        """What is too large loses its pictures, some of its key and headers, its address, and then the user's texts."""
        whole = output = Output(topic, origin.key, self._content(topic, origin, copied, {**fields, **preview}))
        while self._excess(output) > 0:
            if preview:
                preview = {}
            elif origin.shortened() != origin:
                origin = origin.shortened()
            elif "address" in fields:
                fields = {name: value for name, value in fields.items() if name != "address"}
            elif lengths := {name: len(value) for name, value in copied.items() if isinstance(value, str)}:
                copied = {**copied, max(lengths, key=lengths.__getitem__): None}
            else:
                break
            output = Output(topic, origin.key, self._content(topic, origin, copied, fields))
        self.shortened += output is not whole
        return self.checked(output)

    def _content(self, topic: str, origin: Origin, copied: Fields, fields: dict[str, Any]) -> bytes:
        """`copied` holds the user's fields. Only alerts have them beside ours, since the others' columns are fixed."""
        if copied:
            fields = fields | (json_fields(copied) if topic == self.topics.alerts else {"fields": json_fields(copied)})
        return json_message(self.author, origin, fields)

    def _excess(self, output: Output) -> int:
        return size_of(output) - FRAMING_BYTES - self.room_in(output.topic)

    @staticmethod
    def _partition_key(origin: Origin) -> bytes:
        """Returns a key that keeps the outputs of each input partition in order."""
        return f"{origin.topic}/{origin.partition}".encode()


def size_of(output: Output) -> int:
    return len(output.key or b"") + len(output.value or b"") + FRAMING_BYTES

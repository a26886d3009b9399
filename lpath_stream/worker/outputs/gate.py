"""The gate of `--forward`: it copies each input record to `T.normal` or `T.flagged`, with its verdict in headers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lpath_stream.kafka.cluster import MAX_MESSAGE_BYTES
from lpath_stream.kafka.consumer import Record
from lpath_stream.log.topic_names import Topics
from lpath_stream.stream.batch import Columns
from lpath_stream.worker.batch_reader import LostRecords
from lpath_stream.worker.commits import Output
from lpath_stream.worker.images import ImageBatch

ADDED_BYTES = 1024  # more than the headers that it adds, with Kafka's own fields
HEADER_OVERHEAD_BYTES = 10
# A copy must be as welcome as its original was, and its picture should last no longer.
INHERITED = ("retention.ms", "retention.bytes", "message.timestamp.after.max.ms")
OLDEST, ANY_AGE = "message.timestamp.before.max.ms", str(2**63 - 1)  # a copy is older than its original was


def gate_configs(input_configs: Mapping[str, str], input_limit: int) -> dict[str, str]:
    """Returns the configs with which to create the two topics."""
    inherited = {name: input_configs[name] for name in INHERITED if input_configs.get(name)}
    if "delete" not in input_configs.get("cleanup.policy", "delete"):  # a copy keeps its timestamp, however old
        inherited |= {"retention.ms": "-1", "retention.bytes": "-1"}
    if OLDEST in input_configs:
        inherited[OLDEST] = ANY_AGE
    own = {"cleanup.policy": "delete", "message.timestamp.type": "CreateTime"}
    return inherited | own | {"max.message.bytes": str(input_limit + ADDED_BYTES)}


def shortfall(name: str, configs: Mapping[str, str], limit: int, input_limit: int) -> str | None:
    """Says why an existing topic might not take every copy as it is."""
    if limit < min(input_limit + ADDED_BYTES, MAX_MESSAGE_BYTES):
        return (
            f"{name} takes messages of {limit:,} bytes, so the largest input would stop the worker. "
            f"Raise its max.message.bytes to {input_limit + ADDED_BYTES}."
        )
    if configs.get(OLDEST, ANY_AGE) != ANY_AGE:
        return f"{name} refuses old records, so a backlog would stop the worker. Set its {OLDEST} to {ANY_AGE}."
    if configs.get("message.timestamp.type") == "LogAppendTime":
        return f"{name} replaces each record's timestamp. Set its message.timestamp.type to CreateTime."
    return None


@dataclass(frozen=True)
class Gate:
    topics: Topics
    partitions: Mapping[str, int]  # of each output topic
    size_limits: Mapping[str, int]

    def copies(
        self, records: Sequence[Record], images: ImageBatch, verdicts: Columns, model_id: str
    ) -> Iterator[Output]:
        """Takes one partition's records, in order."""
        model = ("lpath-model-id", model_id.encode())
        columns = (verdicts[name].tolist() for name in ("is_ood", "p_value", "cause"))
        for record, origin, error, is_ood, p_value, cause in zip(
            records, images.origins, images.errors, *columns, strict=True
        ):
            if isinstance(record, LostRecords):
                continue
            verdict = b"dead-letter" if error else b"flagged" if is_ood else b"normal"
            headers = [*record.headers, ("lpath-verdict", verdict), ("lpath-id", origin.id.encode()), model]
            headers.append(("lpath-error", error.code.encode()) if error else ("lpath-p-value", b"%r" % p_value))
            if is_ood and cause:
                headers.append(("lpath-cause", cause.encode()))
            topic = self.topics.flagged if error or is_ood else self.topics.normal
            # Images gain nothing from compression, but a record may have fitted its input topic only with it.
            size = record.size + HEADER_OVERHEAD_BYTES * len(record.headers) + ADDED_BYTES
            place = record.partition % self.partitions[topic]
            time = record.timestamp if record.timestamp >= 0 else None
            yield Output(topic, record.key, record.value, place, headers, time, size > self.size_limits[topic])

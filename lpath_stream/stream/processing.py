"""A batch of input records, to the messages that account for every one of them."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from lpath_stream.audit.messages import Author, ScoredImage, alert_message, dead_letter_message
from lpath_stream.audit.segments import encode_segments
from lpath_stream.errors import ImageError
from lpath_stream.images.envelope import unwrap
from lpath_stream.images.sources import Item
from lpath_stream.model.monitor import Monitor, Unreadable
from lpath_stream.stream.commits import Output
from lpath_stream.stream.intake import Batch
from lpath_stream.stream.origins import origin_of
from lpath_stream.stream.worker_config import WorkerConfig

# Room for Kafka's framing around a segment, and for its key.
FRAMING_BYTES = 1024
# A few small files can take minutes to decode. A batch that outlasted the poll interval would never commit.
DECODE_SECONDS = 10


@dataclass(frozen=True)
class Processor:
    monitor: Monitor
    config: WorkerConfig
    topic_id: str | None
    max_message_bytes: int

    def process(self, batch: Batch) -> tuple[Batch, list[Output]]:
        """The part of the batch that there was time for, which is nearly always all of it, and its outputs."""
        topics, rate = self.config.topics, self.monitor.false_alarm_rate
        author = Author(self.config.group, self.monitor.model_id)
        contents = [_image_bytes(record.value) for record in batch.records]
        results = list(self.monitor.scan_items(_while_there_is_time(contents), len(contents)))
        batch = batch.head(len(results))
        outputs: list[Output] = []
        scored: dict[int, list[ScoredImage]] = defaultdict(list)
        for record, previous, content, result in zip(
            batch.records, batch.previous_offsets, contents[: len(results)], results, strict=True
        ):
            origin = origin_of(record, previous, self.topic_id, self.config.labels)
            if isinstance(result, Unreadable):
                outputs.append(Output(topics.dead_letters, origin.key, dead_letter_message(author, origin, result)))
                continue
            assert isinstance(content, bytes)
            image = ScoredImage(origin, result, hashlib.sha256(content).hexdigest(), rate)
            scored[origin.partition].append(image)
            if result.is_ood:
                outputs.append(Output(topics.alerts, origin.key, alert_message(author, image)))
        for partition, images in scored.items():
            key = f"{topics.input}/{partition}".encode()  # keeps each input partition's rows in order
            segments = encode_segments(author, images, self.max_message_bytes - FRAMING_BYTES)
            outputs += [Output(topics.features, key, segment) for segment in segments]
        return batch, outputs


def _while_there_is_time(contents: list[bytes | ImageError]) -> Iterator[Item]:
    deadline = time.monotonic() + DECODE_SECONDS
    for content in contents:
        yield Item("", content)
        if time.monotonic() > deadline:
            return


def _image_bytes(value: bytes | None) -> bytes | ImageError:
    if value is None:
        return ImageError("empty", "the record is a tombstone, with no value")
    try:
        return unwrap(value)
    except ImageError as error:
        return error

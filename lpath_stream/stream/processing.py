"""A batch of input records, to the messages that account for every one of them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lpath_stream.audit.messages import Author, Origin, ScoredImage, alert_message, dead_letter_message
from lpath_stream.audit.segments import encode_segments
from lpath_stream.errors import ImageError, LPathError
from lpath_stream.model.monitor import Monitor
from lpath_stream.stream.commits import Output
from lpath_stream.stream.decoder import Decoder
from lpath_stream.stream.decoder_process import Decoded, Outcome
from lpath_stream.stream.intake import Batch
from lpath_stream.stream.origins import origin_of
from lpath_stream.stream.preflight import Cleared
from lpath_stream.stream.worker_config import WorkerConfig

# Room for Kafka's own fields around a key and a value.
FRAMING_BYTES = 128


@dataclass(frozen=True)
class Processor:
    monitor: Monitor
    decoder: Decoder
    config: WorkerConfig
    cleared: Cleared

    def process(self, batch: Batch) -> tuple[Batch, list[Output]]:
        """The part of the batch that there was time for, which is nearly always all of it, and its outputs."""
        author = Author(self.config.group, self.monitor.model_id)
        outcomes = self._decode(batch)
        batch = batch.head(len(outcomes))
        pixels = np.array([np.frombuffer(found.pixels, np.uint8) for found in outcomes if isinstance(found, Decoded)])
        verdicts = iter(self.monitor.judge([""] * len(pixels), pixels))
        outputs: list[Output] = []
        scored: dict[int, list[ScoredImage]] = defaultdict(list)
        for record, previous, outcome in zip(batch.records, batch.previous_offsets, outcomes, strict=True):
            origin = origin_of(record, previous, self.cleared.input.id, self.config.labels)
            if isinstance(outcome, ImageError):
                outputs.append(self._dead_letter(author, origin, outcome))
                continue
            image = ScoredImage(origin, next(verdicts), outcome.image_sha256, self.monitor.false_alarm_rate)
            scored[origin.partition].append(image)
            if image.verdict.is_ood:
                outputs.append(self._alert(author, image))
        for partition, images in scored.items():
            outputs += self._segments(author, partition, images)
        return batch, outputs

    def _decode(self, batch: Batch) -> list[Outcome]:
        lost = [record.value if isinstance(record.value, ImageError) else None for record in batch.records]
        values = [None if gap else record.value for record, gap in zip(batch.records, lost, strict=True)]
        outcomes = self.decoder.decode(self.monitor.bundle.recipe, values)
        return [gap or outcome for gap, outcome in zip(lost, outcomes, strict=False)]

    def _dead_letter(self, author: Author, origin: Origin, error: ImageError) -> Output:
        return self._json(self.config.topics.dead_letters, origin, lambda own: dead_letter_message(author, own, error))

    def _alert(self, author: Author, image: ScoredImage) -> Output:
        topic = self.config.topics.alerts
        return self._json(topic, image.origin, lambda own: alert_message(author, replace(image, origin=own)))

    def _json(self, topic: str, origin: Origin, encode: Callable[[Origin], bytes]) -> Output:
        output = Output(topic, origin.key, encode(origin))
        if _size(output) > self.cleared.size_limits[topic] and (shorter := origin.shortened()) != origin:
            return self._json(topic, shorter, encode)
        return self._checked(output)

    def _segments(self, author: Author, partition: int, images: list[ScoredImage]) -> list[Output]:
        topic = self.config.topics.features
        key = f"{self.config.topics.input}/{partition}".encode()  # keeps each input partition's rows in order
        room = self.cleared.size_limits[topic] - _size(Output(topic, key, b""))
        return [self._checked(Output(topic, key, segment)) for segment in encode_segments(author, images, room)]

    def _checked(self, output: Output) -> Output:
        if _size(output) > (limit := self.cleared.size_limits[output.topic]):
            raise LPathError(
                f"The topic {output.topic!r} takes messages of {limit:,} bytes, and one output needs "
                f"{_size(output):,}. No input was skipped. Raise its max.message.bytes to 65536 or more."
            )
        return output


def _size(output: Output) -> int:
    return len(output.key or b"") + len(output.value) + FRAMING_BYTES

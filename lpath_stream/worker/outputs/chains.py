"""The hash chain of each partition that this worker owns. Each commit notes its end."""

import os

from lpath_stream.common.loggers import get_logger
from lpath_stream.kafka.consumer import Commit
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log.days import days_of
from lpath_stream.log.messages import StreamId, with_bytes
from lpath_stream.log.row_digests import row_digests
from lpath_stream.log.schema import DataSet
from lpath_stream.log.seals import SALT_BYTES, Chain, ChainEnd
from lpath_stream.log.segments import message_table
from lpath_stream.log.signing import SigningKey
from lpath_stream.worker.commits import OffsetMetadata, Output

log = get_logger(__name__)


class Chains:
    """Seals the outputs. The chains run ahead of the commits, so each rewind must `restore` them."""

    def __init__(self, source: TopicInfo, key: SigningKey | None) -> None:
        self._source, self._key = source, key
        self.by_partition: dict[int, Chain] = {}

    def restore(self, committed: dict[int, Commit | None]) -> None:
        ends = {
            index: ChainEnd.parse(OffsetMetadata.parse(commit and commit.metadata).chain)
            for index, commit in committed.items()
        }
        ours = {index: chain for index, chain in self.by_partition.items() if chain.end == ends.get(index)}
        self.by_partition = {index: ours.get(index) or self._new(index, end) for index, end in ends.items()}
        if not self._key and any(end.is_signed for end in ends.values()):
            log.warning("The log was signed so far, and the rest will not verify. Give --signing-key.")

    def begin_batch(self, partition: int, at: int) -> None:
        chain = self.by_partition.get(partition) or self._new(partition, ChainEnd())
        self.by_partition[partition] = chain._replace(at=at)

    def sealed(self, partition: int, data_set: DataSet, outputs: list[Output]) -> list[Output]:
        """Adds a seal to each message in JSON. They are hashed as replay will read them."""
        if not outputs:
            return []
        contents, sealed = [with_bytes(output.value or b"", "salt", os.urandom(SALT_BYTES)) for output in outputs], []
        rows = message_table(data_set, contents)
        for output, content, day, digest in zip(outputs, contents, days_of(rows), row_digests(rows), strict=True):
            seal, self.by_partition[partition] = self.by_partition[partition].linked(data_set, day, [digest])
            sealed.append(output._replace(value=with_bytes(content, "seal", seal)))
        return sealed

    def _new(self, partition: int, end: ChainEnd) -> Chain:
        return Chain(StreamId(self._source.name, self._source.id, partition).name, self._key, end)

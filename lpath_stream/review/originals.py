"""Gets a logged image's own bytes again: from its address, from the input topic, or from the file that `send` read."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

from lpath_stream.errors import ImageError
from lpath_stream.inputs.decode import decode
from lpath_stream.inputs.formats.encoding import encoded
from lpath_stream.inputs.formats.signatures import format_of
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.inputs.sources.pages import pictures_in
from lpath_stream.inputs.vectors import vector_of
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Partition
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.worker.origins import SENT_FILE


class Wanted(NamedTuple):
    id: str
    image_sha256: str
    address: str | None = None
    file: str | None = None  # the path that `send` gave it
    image_index: int = 0  # in its message


class Originals:
    """Returns only bytes that match the logged hash, since an address or an offset may hold another image by now."""

    def __init__(self, settings: SimpleNamespace, reads_kafka: bool, of_vectors: bool) -> None:
        self._format, self._of_vectors = MessageFormat.of(settings), of_vectors
        self._cluster = Cluster.of(settings) if reads_kafka else None
        self._readers: dict[str, TopicReader | None] = {}
        self._open, self._spans = ExitStack(), dict[Partition, range]()
        self._format.check()

    @property
    def is_possible(self) -> bool:
        return bool(self._cluster or self._format.fetching)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._open.close()
        self._readers.clear()

    def get(self, wanted: Wanted) -> bytes | None:
        """Returns an image file. It raises if Kafka or a store is down, which says nothing about the image."""
        for format, value, index, is_vouched_for in self._candidates(wanted):
            with suppress(ImageError):
                content, image = format.open(value, index)
                if not (is_vouched_for or hashlib.sha256(content).hexdigest() == wanted.image_sha256):
                    continue
                if image is content and format_of(content) and not (wanted.image_index and _has_pages(content)):
                    return content
                if index == wanted.image_index or not _has_pages(content):  # an address doesn't say which page
                    return encoded(decode(image))
        return None

    def _candidates(self, wanted: Wanted) -> Iterator[tuple[MessageFormat, bytes | None, int, bool]]:
        """A vector's hash is not that of its picture, so the vector beside the picture vouches for it."""
        by_address = replace(self._format, kind="auto", registry=None)
        if wanted.address and self._format.fetching:
            yield by_address, wanted.address.encode(), 0, self._of_vectors
        if value := self._value_of(wanted.id):
            is_vouched_for = self._of_vectors and self._hash_of_vector(value) == wanted.image_sha256
            yield self._format, value, wanted.image_index, is_vouched_for
        if wanted.file and self._format.fetching and "\0" not in wanted.file:
            yield by_address, os.fsencode(Path(wanted.file).absolute()), 0, False

    def _hash_of_vector(self, value: bytes) -> str | None:
        (opened,) = self._format.open_vectors([value], None)
        with suppress(ImageError):
            if not isinstance(opened.image, ImageError):
                return hashlib.sha256(vector_of(opened.image).tobytes()).hexdigest()
        return None

    def _value_of(self, record_id: str) -> bytes | None:
        topic, *place = record_id.split("/")
        if len(place) != 2 or not all(part.isdecimal() for part in place) or not (reader := self._reader(topic)):
            return None
        partition, offset = Partition(topic, int(place[0])), int(place[1])
        if offset not in self._spans.get(partition, ()):
            self._spans |= reader.spans_since(None)
        held = range(offset, offset + 1) if offset in self._spans.get(partition, ()) else range(0)
        return next((self._format.value_of(record) for record in reader.within(partition, held)), None)

    def _reader(self, topic: str) -> TopicReader | None:
        if self._cluster and topic not in self._readers:
            with TopicAdmin(self._cluster) as admin:
                found = admin.find_if_allowed(topic)
            self._readers[topic] = self._open.enter_context(TopicReader(self._cluster, [found])) if found else None
        return self._readers.get(topic)


def _has_pages(content: bytes) -> bool:
    return len([*islice(pictures_in(content), 2)]) > 1


def file_named_by(row: dict[str, Any]) -> str | None:
    """Returns the path from which `send` read a logged image, or else its key, which may be one."""
    name = dict(row.get("headers") or ()).get(SENT_FILE) or row.get("key")
    return os.fsdecode(name) if name else None

"""People's labels of flagged images. A message of `T.labels` and a file in `labels/` have the same format."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias

from lpath_stream.log.messages import check_version, to_json
from lpath_stream.log.schema import SCHEMA_VERSION
from lpath_stream.log.segments import SegmentError

LABELS = "labels"  # their folder in an archive
IMAGES_PER_MESSAGE = 2000  # under 1 MB with the longest topic name
Judgement: TypeAlias = Literal["fine", "real"] | None  # None takes an earlier label back


class ImageKey(NamedTuple):
    """Identifies an image. It includes the hash, since a recreated topic reuses record ids."""

    id: str
    image_sha256: str


@dataclass(frozen=True)
class Label:
    """Says that an image was "fine", and so a false alarm, or that its alert was "real"."""

    id: str  # of the input record: topic/partition/offset
    image_sha256: str
    label: Judgement
    labelled_by: str
    labelled_at: datetime

    @property
    def image(self) -> ImageKey:
        return ImageKey(self.id, self.image_sha256)


def encode_labels(images: list[ImageKey], label: Judgement, by: str, at: datetime) -> Iterator[bytes]:
    common = {"schema_version": SCHEMA_VERSION, "label": label, "labelled_by": by, "labelled_at": at.isoformat()}
    for start in range(0, len(images), IMAGES_PER_MESSAGE):
        yield to_json(
            common | {"images": [key._asdict() for key in images[start : start + IMAGES_PER_MESSAGE]]}
        ).encode()


def decode_labels(content: bytes) -> list[Label]:
    try:
        message = json.loads(content)
        check_version(message["schema_version"])
        label, by, at = message["label"], str(message["labelled_by"]), datetime.fromisoformat(message["labelled_at"])
        if label not in ("fine", "real", None) or at.tzinfo is None:
            raise ValueError("the label must be fine, real or null, and the time must name its zone")
        return [Label(str(image["id"]), str(image["image_sha256"]), label, by, at) for image in message["images"]]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise SegmentError(f"it is not a message of labels ({error!r})") from error


def file_for(content: bytes) -> str:
    """Names a message's file after its content, so that storing it twice does no harm."""
    return f"{LABELS}/{hashlib.sha256(content).hexdigest()[:24]}.json"


def newest(labels: Iterable[Label]) -> list[Label]:
    """Returns each image's latest label."""
    return list({label.image: label for label in sorted(labels, key=lambda label: label.labelled_at)}.values())

"""What people have said of images. A message of `T.labels` and a file in `labels/` have the same format.

A message marks images fine or real, gives their true classes, or records a random sample that was drawn for labelling.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from lpath_stream.log.messages import check_version, to_json
from lpath_stream.log.schema import SCHEMA_VERSION
from lpath_stream.log.segments import SegmentError

LABELS = "labels"  # their folder in an archive
# Each keeps a message under 1 MB.
IMAGES_PER_MESSAGE, CLASSES_PER_MESSAGE, MOST_SAMPLED = 2000, 300, 300
MOST_CLASS_CHARACTERS = 200
Judgement: TypeAlias = Literal["fine", "real"] | None  # None takes an earlier label back


class ImageKey(NamedTuple):
    """Identifies an image. It includes the hash, since a recreated topic reuses record ids."""

    id: str
    image_sha256: str


@dataclass(frozen=True)
class Label:
    """Says that an image was "fine", and so a false alarm, or that its alert was "real". It may give its true class."""

    id: str  # of the input record: topic/partition/offset
    image_sha256: str
    label: Judgement
    labelled_by: str
    labelled_at: datetime
    true_class: str | None = None

    @property
    def image(self) -> ImageKey:
        return ImageKey(self.id, self.image_sha256)


class Drawn(NamedTuple):
    """One image of a random sample."""

    id: str
    image_sha256: str
    stratum: int
    prediction: str
    name: str | None  # its request id or its key

    @property
    def image(self) -> ImageKey:
        return ImageKey(self.id, self.image_sha256)


class RandomSample(NamedTuple):
    id: str
    scope: str  # in words: which images it was drawn from
    source: str | None  # None for all
    first: int  # the times of the first and the last of those images, in ms
    last: int
    sizes: list[float]  # how many of them lie in each stratum
    images: list[Drawn]


class Labels(NamedTuple):
    """Holds the content of one message, or the newest of many."""

    marks: list[Label]  # fine, real or taken back
    classes: list[Label]  # only their `true_class` counts
    samples: list[RandomSample]

    @property
    def true_classes(self) -> dict[ImageKey, str]:
        return {label.image: label.true_class for label in self.classes if label.true_class is not None}

    def current(self) -> list[Label]:
        """Returns one label for each image that has a mark or a class."""
        classes = {label.image: label for label in self.classes if label.true_class is not None}
        marks = [
            replace(mark, true_class=getattr(classes.pop(mark.image, None), "true_class", None))
            for mark in self.marks
            if mark.label
        ]
        return marks + list(classes.values())


def encode_labels(images: list[ImageKey], label: Judgement, by: str, at: datetime) -> Iterator[bytes]:
    for start in range(0, len(images), IMAGES_PER_MESSAGE):
        yield _message(
            by, at, label=label, images=[key._asdict() for key in images[start : start + IMAGES_PER_MESSAGE]]
        )


def encode_classes(classes: Mapping[ImageKey, str | None], by: str, at: datetime) -> Iterator[bytes]:
    entries = [key._asdict() | {"true_class": name} for key, name in classes.items()]
    for start in range(0, len(entries), CLASSES_PER_MESSAGE):
        yield _message(by, at, classes=entries[start : start + CLASSES_PER_MESSAGE])


def encode_sample(sample: RandomSample, by: str, at: datetime) -> bytes:
    return _message(by, at, sample=sample._asdict() | {"images": [image._asdict() for image in sample.images]})


def decode_labels(content: bytes) -> Labels:
    try:
        message = json.loads(content)
        check_version(message["schema_version"])
        label, by, at = message["label"], str(message["labelled_by"]), datetime.fromisoformat(message["labelled_at"])
        if label not in ("fine", "real", None) or at.tzinfo is None:
            raise ValueError("the label must be fine, real or null, and the time must name its zone")
        return Labels(
            [Label(*_key_of(image), label, by, at) for image in message["images"]],
            [Label(*_key_of(image), None, by, at, _text(image["true_class"])) for image in message.get("classes", ())],
            [_sample_of(message["sample"])] if "sample" in message else [],
        )
    except (ValueError, KeyError, TypeError, IndexError, OverflowError, RecursionError) as error:
        raise SegmentError(f"it is not a message of labels ({error!r})") from error


def file_for(content: bytes) -> str:
    """Names a message's file after its content, so that storing it twice does no harm."""
    return f"{LABELS}/{hashlib.sha256(content).hexdigest()[:24]}.json"


def newest(parts: Iterable[Labels]) -> Labels:
    """Keeps each image's latest mark and latest class, and each sample once."""

    def latest(labels: list[Label]) -> list[Label]:
        return list({label.image: label for label in sorted(labels, key=lambda label: label.labelled_at)}.values())

    found = Labels([], [], [])
    for marks, classes, samples in parts:
        found.marks.extend(marks)
        found.classes.extend(classes)
        found.samples.extend(samples)
    return Labels(latest(found.marks), latest(found.classes), list({one.id: one for one in found.samples}.values()))


def _message(by: str, at: datetime, **content: Any) -> bytes:
    """Every message has `label` and `images`, so that the first release reads the other kinds as empty."""
    common = {"schema_version": SCHEMA_VERSION, "label": None, "labelled_by": by, "labelled_at": at.isoformat()}
    return to_json(common | {"images": []} | content).encode()


def _key_of(image: Any) -> ImageKey:
    return ImageKey(str(image["id"]), str(image["image_sha256"]))


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _sample_of(stored: Any) -> RandomSample:
    sizes = [float(size) for size in stored["sizes"]]
    images = [
        Drawn(*_key_of(one), int(one["stratum"]), str(one["prediction"]), _text(one["name"]))
        for one in stored["images"]
    ]
    if (
        {image.stratum for image in images} != set(range(len(sizes)))
        or not all(0 < size < 1e18 for size in sizes)
        or not sizes
    ):
        raise ValueError("each stratum of a sample must have a size and images")
    span = (int(stored["first"]), int(stored["last"]))
    return RandomSample(str(stored["id"]), str(stored["scope"]), _text(stored["source"]), *span, sizes, images)

"""A source's images as Kafka messages."""

import io
from pathlib import Path

from PIL import Image

from lpath_stream.inputs.sources.reading import read_source
from lpath_stream.kafka.cluster import MAX_MESSAGE_BYTES
from lpath_stream.operations.image_messages import message_of


def encoded_images(source: Path) -> list[bytes]:
    return [message_of(item, MAX_MESSAGE_BYTES) for item in read_source(source)]


def encode(picture: Image.Image, format: str, **options: int) -> bytes:
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()

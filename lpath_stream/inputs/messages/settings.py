"""The settings for finding the image in a message."""

import re

from lpath_stream.inputs.fetching.rules import FetchRules
from lpath_stream.settings import parsers as kind
from lpath_stream.settings.options import Option, in_section, secret
from lpath_stream.settings.parsers import Choice, Number

ORDERS = ("rgb", "bgr", "rgba", "bgra", "argb", "abgr", "rgbx", "bgrx", "xrgb", "xbgr")
YUV_ORDERS = ("nv12", "nv21", "i420", "yv12", "yuyv", "yuy2", "uyvy")
MESSAGES = in_section(
    "input messages",
    Option(
        "message_format",
        Choice(("auto", "avro", "protobuf")),
        "NAME",
        "how they are encoded (auto is bytes, base64 or JSON)",
        "auto",
    ),
    Option("image_field", kind.field_path, "FIELD", "that holds the image, such as payload.frame", "image"),
    Option(
        "vector_field", kind.field_path, "FIELD", "that holds the vector, for the profile vectors (default: embedding)"
    ),
    Option("schema_registry_url", kind.url, "URL", "for avro and protobuf"),
    Option("schema_registry_username", kind.text, "NAME", "its user"),
    *secret("schema_registry_password", "its password"),
    Option("frame_shape", kind.shape, "HxWxC", "the images are raw frames of this shape"),
    Option("channel_order", Choice(ORDERS + YUV_ORDERS), "ORDER", "of a raw frame, if it is not RGB"),
    Option("frame_dtype", Choice(("uint8", "uint16", "float32")), "TYPE", "of a raw frame", "uint8"),
    Option("yuv_standard", Choice(("jpeg", "bt601", "bt709")), "NAME", "of a YUV frame's colours", "jpeg"),
    Option(
        "fetch_from", kind.texts, "PREFIX", "a folder, s3://, gs:// or https:// under which messages may name images"
    ),
    Option("fetch_max_bytes", Number(int, 1, 512 * 2**20), "N", "of a fetched image", FetchRules.max_bytes),
    Option("fetch_timeout", Number(float, 0.1, 60), "SECONDS", "for one attempt at it", FetchRules.timeout),
    Option("fetch_grace", Number(float, 0, 60), "SECONDS", "to wait for one that is late", FetchRules.grace),
    Option("fetch_concurrency", Number(int, 1, 512), "N", "fetches at once in each decoder", FetchRules.concurrency),
)


def is_field_numbers(path: str) -> bool:
    """Tells whether a path can be followed through a Protobuf message without its schema."""
    return re.fullmatch(r"[0-9]+(\.[0-9]+)*", path) is not None

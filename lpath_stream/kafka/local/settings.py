"""The settings of `broker`."""

from lpath_stream import setting_types as kind
from lpath_stream.setting_types import Number
from lpath_stream.settings import Option

BROKER = (
    Option("port", Number(int, 0, 65535), "N", "on loopback; 0 picks a free one", 9092),
    Option("data_dir", kind.path, "D", "keep the topics here (default: delete them on exit)"),
)

"""The settings of `broker`."""

from lpath_stream.settings import parsers as kind
from lpath_stream.settings.options import Option
from lpath_stream.settings.parsers import Number

BROKER = (
    Option(
        "port", Number(int, 0, 65535), "N", "on loopback, and the next ones for more nodes; 0 picks free ones", 9092
    ),
    Option("nodes", Number(int, 1, 9), "N", "3 make a replicated cluster, which outlives the loss of one", 1),
    Option("data_dir", kind.path, "D", "keep the topics here (default: delete them on exit)"),
)

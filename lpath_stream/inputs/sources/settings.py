"""What the command line needs to know of a SOURCE. It imports nothing heavy, since --help needs it."""

import os

from lpath_stream.settings.options import Option
from lpath_stream.settings.parsers import positive_number

EVERY = Option("every", positive_number, "SECONDS", "take a frame of video this often (default: every frame)")


def is_camera(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and str(source).lower().startswith(("rtsp:/", "rtsps:/"))


def is_topic(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith("kafka://")

"""Defines what the checks need of a camera's earlier frames."""

from typing import NamedTuple

from lpath_stream.stream.detectors.camera.marks import Marks
from lpath_stream.stream.detectors.camera.summaries import Array, Summaries


class Past(NamedTuple):
    trusted: Summaries
    recent: Summaries  # in new light, and still on probation
    is_stuck: Array  # the regions that no longer follow the light
    beside_cover: Array  # the regions that an open `obstructed` incident has left clear, if any
    marks: Marks
    has_drops: bool  # that incident is open, and was opened by drops
    is_quick: bool  # its frames come too fast for a dusk to take only a few dozen
    is_first_day: bool
    may_be_frozen: bool  # then clouds and passers-by stay in place too

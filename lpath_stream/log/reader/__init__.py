"""The one reader of a log. `protocol` says what it does, and `archive` and `topics` implement that."""

import os
from types import SimpleNamespace

from lpath_stream.errors import UsageError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.log.reader.archive import ArchiveLog
from lpath_stream.log.reader.protocol import LogReader
from lpath_stream.log.reader.topics import TopicLog
from lpath_stream.log.topic_names import Topics
from lpath_stream.settings.parsers import place


def open_log(log_dir: str | os.PathLike[str] | None, settings: SimpleNamespace) -> LogReader:
    """Returns a reader of the archive at `log_dir`, or else of the topics that the settings name."""
    if bool(log_dir) == bool(settings.topic):
        raise UsageError("This needs a log: give either the folder that `archive` wrote, or --topic T.")
    if log_dir:
        return ArchiveLog(place(log_dir))
    return TopicLog(Cluster.of(settings), Topics(settings.topic, settings.output_prefix))

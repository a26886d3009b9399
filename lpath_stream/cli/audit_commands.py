"""`archive` and `replay`."""

from argparse import Namespace

from lpath_stream.audit import replay as replaying
from lpath_stream.audit.archive import UNREADABLE
from lpath_stream.audit.log_sources import log_from_folder, log_from_messages
from lpath_stream.cli import printing
from lpath_stream.cli.connection import cluster_of
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.stream.archiving import archive_topics
from lpath_stream.stream.cluster import explain_kafka_errors
from lpath_stream.stream.outputs import read_segments
from lpath_stream.stream.topic_names import Topics


@explain_kafka_errors()
def archive(settings: Namespace) -> int:
    cluster, topics = cluster_of(settings), Topics(settings.topic, settings.output_prefix)
    added = archive_topics(cluster, topics, settings.out, settings.follow, settings.flush_seconds, stop_on_signal())
    rows, dead_letters = (
        printing.count(added["rows"], "feature row"),
        printing.count(added["dead_letters"], "dead letter"),
    )
    print(f"Added {rows} and {dead_letters} to {printing.plain(settings.out)}")
    if added["unreadable"]:
        raise LPathError(
            f"Something other than the worker wrote {printing.count(added['unreadable'], 'message')} to its "
            f"topics. Look in {str(settings.out / UNREADABLE)!r} to find out what."
        )
    return 0


@explain_kafka_errors()
def replay(settings: Namespace) -> int:
    if settings.log_dir:
        log = log_from_folder(settings.log_dir)
    elif settings.topic:
        topics = Topics(settings.topic, settings.output_prefix)
        log = log_from_messages(read_segments(cluster_of(settings), topics))
    else:
        raise UsageError("replay needs a log: give the folder that `archive` wrote, or --topic T.")
    result = replaying.replay(replaying.load_scorers(settings.bundle), log, settings.false_alarm_rate)
    printing.print_result({**vars(result), "verified": result.verified}, printing.replay_summary, settings.json)
    return 0 if result.verified else 1

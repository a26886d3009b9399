"""`archive`, `replay`, `recalibrate` and `report`."""

import os
from argparse import Namespace
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from lpath_stream.audit import recalibration
from lpath_stream.audit import replay as replaying
from lpath_stream.audit.archive import UNREADABLE
from lpath_stream.audit.columns import integers
from lpath_stream.audit.log_sources import Log, Part, log_from_folder, log_from_messages
from lpath_stream.audit.messages import time_text, to_json
from lpath_stream.audit.replay_summary import replay_summary
from lpath_stream.audit.selection import Selection
from lpath_stream.audit.verdict_check import json_safe
from lpath_stream.cli import printing
from lpath_stream.cli.bundle_summary import recalibration_summary
from lpath_stream.cli.connection import cluster_of
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.model.bundle import Bundle
from lpath_stream.model.bundle_files import check_destination
from lpath_stream.stream.archiving import archive_topics
from lpath_stream.stream.cluster import explain_kafka_errors
from lpath_stream.stream.outputs import read_log
from lpath_stream.stream.topic_names import Topics
from lpath_stream.wording import count, plain

LISTED = ("id", "key", "source", "model_id", "score", "p_value", "is_ood", "reasons")


@explain_kafka_errors()
def archive(settings: Namespace) -> int:
    cluster, topics = cluster_of(settings), Topics(settings.topic, settings.output_prefix)
    added = archive_topics(cluster, topics, settings.out, settings.follow, settings.flush_seconds, stop_on_signal())
    incidents = f", with {count(added['incidents'], 'incident message')}," if added["incidents"] else ""
    rows, dead_letters = count(added["rows"], "feature row"), count(added["dead_letters"], "dead letter")
    print(f"Added {rows} and {dead_letters}{incidents} to {plain(settings.out)}")
    if added["unreadable"]:
        raise LPathError(
            f"Something other than the worker wrote {count(added['unreadable'], 'message')} to its "
            f"topics. Look in {f'{settings.out}/{UNREADABLE}'!r} to find out what."
        )
    return 0


@explain_kafka_errors()
def replay(settings: Namespace) -> int:
    def print_alerts(part: Part, alerts: NDArray[np.bool_] | None) -> None:
        if settings.list and alerts is not None:
            rows = part.rows.filter(alerts)
            for row, time in zip(rows.select(LISTED).to_pylist(), integers(rows, "timestamp").tolist(), strict=True):
                fields = {name: json_safe(value) for name, value in row.items()}
                print(to_json(fields | {"timestamp": time_text(time if time >= 0 else None)}))

    needed = LISTED if settings.list else [name for name in ("key", "id") if getattr(settings, name)]
    log = _log(settings, set(replaying.UNNEEDED) - set(needed))
    scorers = replaying.load_scorers(settings.bundle)
    found = replaying.replay(scorers, log, settings.false_alarm_rate, _selection(settings), print_alerts)
    if settings.json:
        printing.print_json({**vars(found), "verified": found.verified})
    else:
        print("\n".join(map(plain, replay_summary(found))))
    return 0 if found.verified else 1


@explain_kafka_errors()
def recalibrate(settings: Namespace) -> int:
    check_destination(settings.out, settings.overwrite)
    parent, log = Bundle.load(settings.bundle), _log(settings, set(replaying.UNNEEDED) - {"key", "id"})
    bundle = recalibration.recalibrate(
        parent, log, _selection(settings), settings.false_alarm_rate, settings.per_source
    )
    bundle.save(settings.out, settings.overwrite)
    print(f"Wrote {plain(settings.out)}\n{recalibration_summary(bundle.describe())}")
    return 0


@explain_kafka_errors()
def report(settings: Namespace) -> int:
    printing.check_file_destination(settings.out)
    from lpath_stream.audit.report.page import write_report

    scorers, log = replaying.load_scorers(settings.bundle), _log(settings, ("headers", "image_sha256"))
    found = write_report(scorers, log, _selection(settings), settings.out)
    print(f"Wrote {plain(settings.out)}", *map(plain, replay_summary(found)), sep="\n")
    return 0 if found.verified else 1


def _log(settings: Namespace, unneeded: Collection[str]) -> Log:
    if settings.log_dir:
        return log_from_folder(settings.log_dir, unneeded)
    if not settings.topic:
        raise UsageError(f"{settings.command} needs a log: give the folder that `archive` wrote, or --topic T.")
    return log_from_messages(read_log(cluster_of(settings), Topics(settings.topic, settings.output_prefix)))


def _selection(settings: Namespace) -> Selection:
    key = settings.key
    return Selection(settings.since, settings.until, None if key is None else os.fsencode(key), settings.id)

"""The settings of the commands that send images, follow alerts and read a log."""

from collections.abc import Mapping
from dataclasses import replace

from lpath_stream.errors import UsageError
from lpath_stream.inputs.messages.settings import MESSAGES
from lpath_stream.inputs.sources.settings import EVERY
from lpath_stream.kafka.settings import CONNECTION
from lpath_stream.settings import parsers as kind
from lpath_stream.settings.options import DEVICE, OTHER_RATE, PREFIX, TOPIC, Option, in_section, secret, switch
from lpath_stream.settings.parsers import Choice, Number
from lpath_stream.worker.settings import INCIDENT_RULES

REVIEW_PORT = 8750

FROM_TOPIC = in_section(
    "for a SOURCE that is kafka://TOPIC",
    Option("count", Number(int, 1), "N", "the newest so many records (default: 10,000, or all between two times)"),
    Option("since", kind.moment, "TIME", "only records from this time on; UTC unless it names a zone"),
    Option("until", kind.moment, "TIME", "only records before this time"),
    *MESSAGES,
)
TOPIC_TO_FIT = (*FROM_TOPIC, *CONNECTION)
SEND = (
    TOPIC,
    Option("key", kind.text, "KEY", "one key for all, such as a camera (default: each image's path or key)"),
    EVERY,
    Option("images_per_second", kind.positive_number, "N", "pace them (default: as fast as it can)"),
    Option("partitions", Number(int, 1, 10_000), "N", "for a topic that has to be created", 1),
    *secret("camera_password", "the password of the user that an rtsp:// address names"),
    *in_section(
        "in place of a SOURCE",
        switch("dead_letters", "send the originals of the topic's dead letters again; --since and --until apply"),
        Option("error", kind.texts, "CODE", "only the dead letters with this error code"),
        PREFIX,
    ),
    *FROM_TOPIC,
    *CONNECTION,
)
ALERTS = (
    TOPIC,
    PREFIX,
    switch("from_beginning", "start with the oldest alert, not the next one"),
    switch("follow", "keep running; --no-follow prints every alert so far and exits", default=True),
    Option("only", Choice(("alerts", "incidents")), "KIND", "read just one kind"),
    Option("bookmark", kind.path, "FILE", "remember here how far it has read, and go on from there"),
    *secret("webhook_url", "a URL to post each incident to", kind.url),
    Option(
        "review_url",
        kind.url,
        "URL",
        "of `review`, for the webhook's links to evidence",
        f"http://127.0.0.1:{REVIEW_PORT}",
    ),
    *CONNECTION,
)
ACCEPT = (
    TOPIC,
    Option("source", kind.text, "NAME", "the camera, as its incident names it (default: that of records without one)"),
    PREFIX,
    Option("group", kind.text, "G", "the consumer group (default: lpath-stream.T)"),
    *CONNECTION,
)
ARCHIVE = (
    TOPIC,
    Option("out", kind.place, "DIR", "a folder or s3://BUCKET/PREFIX; later runs add to it", required=True),
    PREFIX,
    switch("follow", "keep running"),
    Option("flush_seconds", kind.positive_number, "SECONDS", "write files at least this often", 60),
    Option("signing_key", kind.path, "FILE", "sign how far the archive reaches, and what it expires or acknowledges"),
    Option("acknowledge", kind.text, "REASON", "sign a note that accepts the gaps so far, and says why"),
    Option("keep", kind.duration, "DURATION", "delete the archive's days that are older, such as 90d"),
    switch("trim", "delete from Kafka what the archive holds"),
    *CONNECTION,
)
LOG_TOPIC = Option("topic", kind.text, "T", "read this topic's log from Kafka instead")
LOG_PLACE = (LOG_TOPIC, PREFIX, *CONNECTION)
WHOSE = (
    Option("source", kind.texts, "NAME", "only records of this source"),
    Option("key", kind.texts, "KEY", "only records with this key"),
    Option("id", kind.texts, "ID", "only this record: topic/partition/offset"),
    Option("header", kind.headers, "NAME=VALUE", "only records with this header, if the worker copied it"),
    Option("where", kind.conditions, "NAME=VALUE", "only records whose field has this value; or with <, <=, > or >="),
)
FILTERS = in_section(
    "a part of the log",
    Option("since", kind.moment, "TIME", "only records from this time on; UTC unless it names a zone"),
    Option("until", kind.moment, "TIME", "only records before this time"),
    *WHOSE,
)
LOG = (LOG_TOPIC, PREFIX, *FILTERS, *CONNECTION)
ERASE = (
    *in_section("what to erase", *WHOSE),
    Option("signing_key", kind.path, "FILE", "sign the erasure with this key"),
    switch("dry_run", "count what it would erase, and change nothing"),
    Option(
        "bundles", kind.path, "DIR", "a bundle, or a folder of bundles: name those that have learned from the images"
    ),
    Option("topic", kind.text, "T", "also archive this topic first, and have its worker drop the source's state"),
    PREFIX,
    Option("group", kind.text, "G", "the worker's consumer group (default: lpath-stream.T)"),
    *CONNECTION,
)
REPORT = (Option("public_key", kind.paths, "FILE", "check the log's signatures with this key", repeatable=True), *LOG)
REPLAY = (
    replace(OTHER_RATE, help="count the alerts that this rate would have raised"),
    Option("compare", kind.place_or_object, "OTHER", "a bundle, or another log's folder: say what it flags and pages"),
    Option("proof", kind.path, "FILE", "write the selected rows, with what links them to a signature"),
    *REPORT,
)
REVIEWER = Option("reviewer", kind.text, "NAME", "who the labels are by (default: your login name)")
ORIGINALS = in_section("to get the originals again, as for `run`", *MESSAGES)
EXPORT = (
    Option("count", Number(int, 1, 10_000), "N", "images", 100),
    switch("random", "draw a random sample instead, whose true classes will give the model's accuracy"),
    REVIEWER,
    *LOG,
    *ORIGINALS,
)
LABEL = (REVIEWER, *LOG_PLACE)
RECALIBRATE = (switch("per_source", "give each source a calibration of its own"), OTHER_RATE, *LOG)
REVIEW = (
    Option("port", Number(int, 0, 65535), "N", "on 127.0.0.1; 0 picks a free one", REVIEW_PORT),
    REVIEWER,
    Option("group", kind.text, "G", "the worker's consumer group (default: that of the newest rows)"),
    *LOG,
    *ORIGINALS,
)
REFIT = (DEVICE, *LOG)

BACKTEST = (
    EVERY,
    *(rule for rule in INCIDENT_RULES if rule.name in ("images_between_false_incidents", "frozen_after")),
)


def refuse_settings(keywords: Mapping[str, object], why: str, *names: str) -> None:
    for name in names:
        if keywords.get(name) is not None:
            raise UsageError(f"--{name.replace('_', '-')} {why}. Leave it out.")


def refuse_topic_settings(keywords: Mapping[str, object]) -> None:
    refuse_settings(keywords, "is for a SOURCE that is kafka://TOPIC", *(option.name for option in FROM_TOPIC))

"""Asks the workers to accept a camera's current view, or the model's current confidence, as normal."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import Unpack

from lpath_stream.common.machine import now_ms
from lpath_stream.errors import LPathError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.producers import StreamProducer
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.notices import Incident, parse_notice
from lpath_stream.log.requests import Request
from lpath_stream.log.topic_names import NO_OUTPUT_YET, Topics
from lpath_stream.settings.commands import ACCEPT
from lpath_stream.settings.keywords import AcceptKeywords
from lpath_stream.settings.options import with_defaults

ANSWER_SECONDS, OTHER_ANSWERS_SECONDS = 20, 2
NO_CONTROL = "A worker creates it for the profile `camera`, or a `confidence` field: check --topic and --output-prefix."


def accept(topic: str, source: str | None = None, **keywords: Unpack[AcceptKeywords]) -> list[Incident]:
    """Accepts a source's current view and confidence as normal, and returns the incident messages that record that.

    If no worker is running, it returns none, and the next worker takes the request. Without a `source`, it is about the
    records that name none. The keywords are the flags of `accept`.
    """
    settings = with_defaults("accept", ACCEPT, {"topic": topic, "source": source, **keywords})
    cluster, topics = Cluster.of(settings), Topics(topic, settings.output_prefix)
    answers, is_unattended = ask_workers(cluster, topics, settings.group or topics.default_group, [settings.source])
    if answers or is_unattended:
        return answers
    raise LPathError(
        f"No worker has confirmed it within {ANSWER_SECONDS} s. Check that --source is spelled as in the incident, "
        "capitals too. If it is, the worker is behind or has just died, and the request waits for it: don't repeat it."
    )


def ask_workers(
    cluster: Cluster, topics: Topics, group: str, sources: Sequence[str | None], erases: bool = False
) -> tuple[list[Incident], bool]:
    """Sends a request for each source. Returns the incident messages that answer, and whether the group is empty."""
    with TopicAdmin(cluster) as admin:
        images = admin.require(topics.input, "Check --topic.")
        admin.require(topics.control, NO_CONTROL)
        incidents = admin.require(topics.incidents, NO_OUTPUT_YET)
        is_unattended = admin.is_empty(group)
    with TopicReader(cluster, [images]) as reader:
        reader.seek_back(0)
        ends, now = [end for _, end in sorted(reader.offsets.items())], now_ms()
    trigger, answers = "erase" if erases else "accept", list[Incident]()
    with TopicReader(cluster, [incidents]) as reader, closing(StreamProducer(cluster, 2**20)) as producer:
        reader.seek_back(0)
        for source in sources:
            producer.send(
                topics.control, trigger.encode(), Request(source, images.id, ends, now := now + 1, erases).encode()
            )
        producer.flush()
        deadline = time.monotonic() + (2 if is_unattended else ANSWER_SECONDS)  # a worker may be in another group
        while time.monotonic() < deadline:
            notices = [notice for record in reader.poll() if isinstance(notice := parse_notice(record.value), Incident)]
            answers += [one for one in notices if one.message.get("trigger") == trigger and one.source in sources]
            if set(sources) <= {answer.source for answer in answers}:  # each of a source's partitions may answer
                deadline = min(deadline, time.monotonic() + (OTHER_ANSWERS_SECONDS if erases and len(ends) > 1 else 0))
    return answers, is_unattended

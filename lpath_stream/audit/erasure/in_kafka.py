"""What an erasure can do and say about Kafka, which can't delete single records."""

from collections.abc import Iterator

from lpath_stream.common.wording import duration
from lpath_stream.errors import LPathError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.topic_names import Topics
from lpath_stream.operations.accept import ask_workers


def forget_sources(cluster: Cluster, topics: Topics, group: str, sources: set[str]) -> Iterator[str]:
    """Asks the workers to drop these sources' state, and yields a sentence on how that went."""
    if not sources:
        yield "No source is erased whole, so the worker keeps its state, which sums up each source's latest images."
        return
    with TopicAdmin(cluster) as admin:
        if not admin.find_if_allowed(topics.control):
            yield f"The worker keeps its state: it takes requests through {topics.control}, which is missing or denied."
            return
    answers, _ = ask_workers(cluster, topics, group, sorted(sources), erases=True)
    if confirmed := {answer.source for answer in answers}:
        yield f"The worker has dropped the state of {len(confirmed):,} of {len(sources):,} sources."
    if sources - confirmed:
        yield "No running worker confirmed that it held the rest. One that does will drop it: then run this again."


def what_remains(cluster: Cluster, topics: Topics) -> Iterator[str]:
    """Says for each topic that may still hold the records how long it keeps them."""
    trimmed = (topics.features, topics.dead_letters, topics.incidents, topics.evidence)
    others = (topics.alerts, topics.labels, topics.repartition, topics.control, topics.normal, topics.flagged)
    with TopicAdmin(cluster) as admin:
        for name in (topics.input, *trimmed, *others, topics.state):
            if not admin.find_if_allowed(name):
                continue
            try:
                kept = admin.retention_of(name)
            except LPathError:
                yield f"{name} hides its configs, so how long it keeps them is unknown."
                continue
            until = (
                "for ever" if kept is None else f"until about {duration(kept.total_seconds())} after they were written"
            )
            if name == topics.state:
                until = "until Kafka compacts it, after its segment has rolled"
            yield f"{name} keeps them {until}{', unless you run `archive --trim`' if name in trimmed else ''}."

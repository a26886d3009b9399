"""Finds out whether a worker is running and keeping up, since a log that has stopped looks just like a quiet one."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing

from lpath_stream.errors import LPathError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Consumer, Partition
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.topic_admin import TopicAdmin, TopicInfo
from lpath_stream.kafka.topic_reader import TopicReader

CHECK_SECONDS, LAGGING_SECONDS = 3.0, 30.0
ABSENT = "No worker is running, so nothing is being watched. Start one in the group {}."
LAGGING = "The worker is over {:.0f} s behind, so this page is too. {:,} records wait. Check its log, or add workers."


def worker_problems(
    cluster: Cluster, topic: str, group_of: Callable[[], str], stop: threading.Event
) -> Iterator[str | None]:
    """Yields what is wrong after each check, or None if nothing is known to be, as where an ACL hides the group."""
    while not stop.is_set():
        try:
            group = group_of()
            with TopicAdmin(cluster) as admin, closing(Consumer(cluster, group_id=group)) as consumer:
                earlier_ends: deque[tuple[float, dict[Partition, range]]] = deque()
                while not stop.is_set() and group == group_of():
                    if admin.is_empty(group):
                        yield ABSENT.format(group)
                    else:
                        yield _lag(cluster, consumer, admin.require(topic, ""), earlier_ends)
                    stop.wait(CHECK_SECONDS)
        except (BrokerError, LPathError):
            yield None
            stop.wait(CHECK_SECONDS)


def _lag(
    cluster: Cluster, consumer: Consumer, topic: TopicInfo, earlier: deque[tuple[float, dict[Partition, range]]]
) -> str | None:
    """A worker lags if it has not done what the topic held a while ago. That needs no record's own clock."""
    spans = consumer.spans(Partition(topic.name, index) for index in range(topic.partitions))
    earlier.append((now := time.monotonic(), spans))
    while len(earlier) > 1 and now - earlier[1][0] >= LAGGING_SECONDS:
        earlier.popleft()
    if now - earlier[0][0] < LAGGING_SECONDS:
        return None
    commits = consumer.committed(spans)
    done = {one: max(getattr(commits[one.partition], "offset", 0), span.start) for one, span in spans.items()}
    if not (
        undone := {one: range(done[one], span.stop) for one, span in earlier[0][1].items() if done[one] < span.stop}
    ):
        return None
    with TopicReader(cluster, [topic]) as reader:  # what is left may be only the markers of transactions
        if not any(next(reader.within(one, span), None) for one, span in undone.items()):
            return None
    return LAGGING.format(LAGGING_SECONDS, sum(max(span.stop - done[one], 0) for one, span in spans.items()))

"""The same input once more, through one worker that meets no fault."""

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.chaos.checker import Log, read_log
from benchmarks.chaos.child import Setup
from benchmarks.chaos.feed import Feed, Sent
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.stage import Stage
from lpath_stream import Bundle
from lpath_stream.log.topic_names import Topics


def run_calmly(stage: Stage, stormy: Feed, log: Log, bundles: Sequence[Bundle], folder: Path) -> Log:
    """Which record first met a new bundle is a matter of timing, so that alone is taken from the stormy `log`."""
    by_id, topics = {bundle.model_id: bundle for bundle in bundles}, Topics(f"{stormy.topics.input}-calm")
    models = {(entry["partition"], entry["offset"]): entry["model_id"] for entry in log.rows + log.dead_letters}
    queues: dict[int, deque[tuple[int, str, Sent]]] = defaultdict(deque)
    for record in stormy.stored():
        queue = queues[record.partition]
        queue.append((record.timestamp, models.get((record.partition, len(queue)), bundles[0].model_id), record))
    feed, setup = Feed(stage, topics, stormy.partitions), Setup(folder, session_timeout=30, poll_interval=300)
    with closing(feed), closing(Fleet(setup, stage.address, topics.input, bundles[0])) as fleet:
        fleet.add_worker()
        while heads := [queue[0] for queue in queues.values() if queue]:
            _, model, _ = min(heads)
            if model != fleet.wait(lambda: fleet.model_of(fleet.workers[0]), "the calm start"):
                fleet.serve(by_id[model])
                fleet.wait(lambda: fleet.model_of(fleet.workers[0]) == model, "a calm swap")  # noqa: B023
            for queue in queues.values():
                while queue and queue[0][1] == model:
                    feed.send([queue.popleft()[2]])
            fleet.wait(feed.is_consumed, "the calm run", 0.2)
        fleet.dismiss_all()
    fleet.wait(stage.transactions_have_ended, "the calm run's last transaction")
    return read_log(stage.address, topics.input)

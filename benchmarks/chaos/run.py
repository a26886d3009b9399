"""A storm from start to end, and every check of what it left."""

import itertools
import random
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import lpath_stream as api
from benchmarks.chaos.calm import run_calmly
from benchmarks.chaos.checker import (
    Log,
    differences,
    gate_violations,
    merging_violations,
    read_log,
    read_merged,
    violations,
)
from benchmarks.chaos.child import Setup
from benchmarks.chaos.faults import Faults
from benchmarks.chaos.feed import Feed
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.stage import Stage
from benchmarks.chaos.storm import Fault, Storm
from lpath_stream.errors import LPathError
from lpath_stream.log.topic_names import Topics

WORKERS, PARTITIONS = 3, 6
FIRST_RECORDS = 180


@dataclass(frozen=True)
class Outcome:
    struck: Counter[str]
    seconds_to_catch_up: dict[str, list[float]]
    log: Log
    violations: dict[str, int]
    replayed: str
    failures: list[str]
    failed_starts: list[str]


def run_chaos(
    stage: Stage,
    setup: Setup,
    bundles: Sequence[api.Bundle],
    planned: list[Fault],
    seed: int = 0,
    stop: threading.Event | None = None,
    tell: Callable[[str], None] = print,
) -> Outcome:
    """The workers start with the first of `bundles`, and each swap takes the next."""
    topics, folder, swaps = Topics(setup.folder.name), setup.folder, itertools.cycle(bundles)
    feed, failures = Feed(stage, topics, PARTITIONS, setup.is_spread), []
    records = feed.film(random.Random(seed))
    with (
        closing(feed),
        closing(Fleet(replace(setup, folder=folder / "storm"), stage.address, topics.input, next(swaps))) as fleet,
    ):
        for _ in range(WORKERS):
            fleet.add_worker()
        feed.send(itertools.islice(records, FIRST_RECORDS))
        fleet.wait(lambda: all(map(fleet.model_of, fleet.workers)) and feed.is_consumed(), "the start")
        failures += [f"Before any fault: {start}" for start in fleet.failed_starts]
        fleet.failed_starts.clear()
        fleet.wait(lambda: stage.compact_often(topics.state), "a setting")
        fleet.add_archiver(folder / "archive")
        storm = Storm(Faults(stage, fleet, feed, swaps, random.Random(seed)), records, tell)
        try:
            storm.blow(planned, stop or threading.Event())
            if setup.is_spread:
                stored = len(feed.stored())
                fleet.wait(lambda: len(read_merged(stage.address, topics.input)) >= stored, "the merging", 1)
            fleet.dismiss_all()
        except (TimeoutError, LPathError) as stall:  # what was done until then is still worth checking
            failures.append(str(stall))
            tell(f"{stall} The faults until then: {dict(storm.struck)}")
            storm.end_faults()
    fleet.wait(stage.transactions_have_ended, "the last transactions")  # an open one hides later ones
    tell("Reading every topic")
    log = read_log(stage.address, topics.input)
    tell(f"After {dict(storm.struck)}, found {log.counts()}, with the violations {violations(log)}")
    if setup.is_spread:  # the order of merging is a matter of timing, so a calm run would have other incidents
        of_state = merging_violations(log, read_merged(stage.address, topics.input))
    else:
        tell("Running the same input calmly")
        of_state = differences(log, run_calmly(stage, feed, log, bundles, folder / "calm"))
    tell("Replaying the archive")
    api.archive(topics.input, folder / "archive", bootstrap_servers=stage.address)
    for bundle in bundles:
        bundle.save(folder / "bundles" / bundle.model_id, overwrite=True)
    replayed = api.replay(folder / "bundles", folder / "archive", public_key=[fleet.public_key])
    archived = (replayed.rows, replayed.dead_letters, replayed.incidents)
    failures += fleet.unexpected_exits
    found = {
        **violations(log),
        **of_state,
        **gate_violations(stage.address, topics.input, log),
        "sent but not in the input topic": (Counter(feed.sent) - Counter(feed.stored())).total(),
        "archive unlike the topics": archived != (len(log.rows), len(log.dead_letters), len(log.incidents)),
        "archive not verified": not replayed.verified,
        "not signed": replayed.unsigned,
        "not checked by replay": replayed.unchecked_incidents + replayed.unchecked_verdicts + replayed.unordered,
        "stalls and unexpected exits": len(failures),
    }
    counts = {name: int(count) for name, count in found.items()}
    return Outcome(storm.struck, storm.seconds_to_catch_up, log, counts, str(replayed), failures, fleet.failed_starts)

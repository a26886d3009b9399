"""A short run of benchmarks/chaos, and proof that its checks and those of benchmarks/soak can fail."""

import random

import pytest

from benchmarks.chaos.checker import Log, differences, violations
from benchmarks.chaos.child import STEPS, Setup
from benchmarks.chaos.faults import KINDS
from benchmarks.chaos.fleet import start_fork_server
from benchmarks.chaos.footage import fit_bundles
from benchmarks.chaos.run import run_chaos
from benchmarks.chaos.stage import three_nodes
from benchmarks.chaos.storm import Fault, schedule
from benchmarks.soak.samples import Sample, growing

FAULTS = [
    Fault("answers lost", "offsets sent", overlaps_next=True),
    Fault("partition added", "begun", overlaps_next=True),
    Fault("transaction coordinator killed", "outputs written", overlaps_next=True),
    Fault("bundle swapped", "first output queued", overlaps_next=True),
    Fault("worker killed", "offsets sent", overlaps_next=True),
    Fault("worker frozen", "scored"),
]


@pytest.fixture(scope="module")
def chaos(kafka, tmp_path_factory):
    start_fork_server()
    bundles, folder = {name: fit_bundles(name) for name in ("camera", "default")}, tmp_path_factory.mktemp("chaos")
    with three_nodes(folder / "nodes") as stage:
        yield lambda profile, faults, *without: run_chaos(
            stage, Setup(folder / profile, without=without, is_spread=profile == "default"), bundles[profile], faults
        )


@pytest.mark.long
def test_faults_on_three_nodes_lose_and_double_nothing_and_the_checker_fails_without_fencing(chaos):
    """One test, so that one process starts the nodes."""
    outcome = chaos("camera", FAULTS)
    assert not any(outcome.violations.values()), (outcome.violations, outcome.failures)
    assert outcome.struck.total() == len(FAULTS)
    assert min(outcome.log.counts().values()) > 0
    unfenced = chaos("default", [Fault("worker frozen", "scored")] * 2, "fencing").violations
    assert unfenced["doubled"] + unfenced["merged twice"] > 0


def test_a_full_schedule_has_every_kind_of_fault_at_every_step():
    planned = schedule(1000, random.Random(0))
    for kind, count in KINDS.items():
        steps = [fault.step for fault in planned if fault.kind == kind]
        assert (len(steps), len(set(steps))) == (count, min(count, len(STEPS)))


def entry(offset, **fields):
    return {
        "id": f"t/0/{offset}",
        "partition": 0,
        "offset": offset,
        "previous_offset": offset - 1 if offset else None,
    } | fields


ROWS = [entry(0, score=0.5, is_ood=False), entry(1, score=9.0, is_ood=True)]
INCIDENT = entry(1, source="gate", kind="frozen", state="open", model_id="m", reasons=[], seal="a")
WHOLE = Log({"t/0/0": True, "t/0/1": True, "t/0/2": False}, ROWS, [entry(2)], [entry(1)], [INCIDENT])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"incidents": [INCIDENT | {"seal": "b"}]}, set()),
        ({"dead_letters": []}, {"lost"}),
        ({"rows": [ROWS[0], *ROWS]}, {"doubled", "broken links"}),
        ({"alerts": []}, {"missing alerts"}),
        ({"alerts": [entry(1)] * 2}, {"surplus alerts"}),
        ({"inputs": dict.fromkeys(WHOLE.inputs, True)}, {"good images among the dead letters"}),
        ({"incidents": []}, {"incidents of the calm run that are missing"}),
        ({"incidents": [INCIDENT] * 2}, {"incidents that the calm run lacks"}),
        ({"rows": [ROWS[0] | {"score": 0.6}, ROWS[1]]}, {"verdicts unlike the calm run's"}),
    ],
)
def test_the_checker_names_what_is_wrong_with_a_log(change, expected):
    log = WHOLE._replace(**change)
    assert {name for name, count in (violations(log) | differences(log, WHOLE)).items() if count} == expected


@pytest.mark.parametrize("name", Sample._fields)
def test_the_soak_tells_a_leak_from_a_warm_up_or_a_peak(name):
    level = Sample(500, 100, 10, 2, 30, 8)
    samples = [level._replace(**{name: 1})] * 10 + [level] * 90
    samples[50] = level._replace(**{name: 5000})
    assert growing(samples) == []
    assert growing([level._replace(**{name: getattr(level, name) * (1 + index / 50)}) for index in range(100)]) == [
        name
    ]

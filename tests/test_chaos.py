"""A short run of benchmarks/chaos, and proof that its checker can fail."""

import pytest

from benchmarks.chaos.fleet import Setup
from benchmarks.chaos.run import KINDS, Fault, run_chaos
from tests.pictures import encode, normal_images, static_images

IMAGES = [encode(image) for image in (*normal_images(45, seed=3), *static_images(5))]
FAULTS = [
    Fault("kill", "offsets sent"),
    Fault("zombie", "scored"),
    Fault("partition", "begun", overlaps_next=True),
    Fault("join", "outputs written", overlaps_next=True),
    Fault("cut", "offsets sent"),
    Fault("slow batch", "scored", overlaps_next=True),
    Fault("restart", "outputs written", overlaps_next=True),
    Fault("leave", "first output queued"),
]


@pytest.fixture
def chaos(kafka, bundle, tmp_path):
    def run(faults, without=None):
        setup = Setup(bundle, tmp_path, session_timeout=3, poll_interval=6, without=without)
        return run_chaos(setup, IMAGES, 200 * len(faults), faults, seed=0)

    return run


def test_every_kind_of_fault_loses_and_doubles_nothing(chaos):
    assert {fault.kind for fault in FAULTS} == set(KINDS)
    result = chaos(FAULTS)
    assert not any(result["violations"].values()), result
    assert result["found"]["input"] == 1600
    assert min(result["found"].values()) > 0


def test_the_checker_fails_when_zombies_are_not_fenced(chaos):
    assert chaos([Fault("slow batch", "scored"), Fault("zombie", "scored")], "fencing")["violations"]["doubled"] > 0

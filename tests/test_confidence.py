"""What the stream core makes of the model's confidence and predictions, and of the other fields."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.incidents.streams import batch_of
from lpath_stream import fit
from lpath_stream.stream import state
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.step import Stream
from tests.vectors import CLASSES, embeddings

NAMES = ["mug", "bike", "lamp", "sofa", "monitor"]


@pytest.fixture(scope="module")
def vectors():
    return fit(embeddings(400), "vectors")


def served(count, seed, confidence=0.94, classes=range(CLASSES), **fields):
    """A lamp is always hard to tell."""
    (found, labels), rng = embeddings(count, seed, classes), np.random.default_rng(seed)
    levels = np.where(labels == 2, 0.6, 1) * confidence + rng.uniform(-0.04, 0.04, count)
    return [
        (vector, {"confidence": level, "prediction": NAMES[label], "model_version": "v1", "customer": "a"} | fields)
        for vector, level, label in zip(found, levels.tolist(), labels, strict=True)
    ]


def changes(monitor, records, batch_size=10_000, restarts=False, is_merged=False, **columns):
    detector, found, parts = monitor.bundle.detector, [], {}
    stream = Stream("s", detector.name, 0)
    rows, codes = monitor.measure(np.array([vector for vector, _ in records]).view(np.uint8))
    whole = replace(batch_of(rows, 0, codes), fields=[fields for _, fields in records], **columns)
    for start in range(0, len(whole), batch_size):
        step = stream.step(whole[start : start + batch_size], detector, IncidentRules(is_merged=is_merged))
        found += [change._replace(at=start + change.at) for change in step.incidents]
        if restarts:
            for (source, number), part in state.changed_entries(step).items():
                parts.setdefault(source, {})[number] = part
            stream = state.restore(state.Head.of(stream, ""), {name: dict(own) for name, own in parts.items()})
    return found


def texts(change):
    return [reason.text for reason in change.reasons]


def test_a_fall_in_confidence_opens_and_closes_whatever_the_batches(vectors):
    records = served(300, 1) + served(100, 2, 0.45, model_version="v2") + served(600, 3)
    opening, closing = changes(vectors, records)
    assert (opening.kind, 300 < opening.at < 340, closing.state, closing.at > 400) == (
        "confidence",
        True,
        "closed",
        True,
    )
    assert abs(opening.extent.first[1] - 300) < 4
    assert texts(opening)[0].startswith("the model's mean confidence is 0.4")
    assert texts(opening)[-1] == "it began with the new model_version 'v2'"
    assert changes(vectors, records, 37, restarts=True) == [opening, closing]


def test_a_confidence_on_few_images_still_finds_the_version(vectors):
    records = served(1500, 1) + served(400, 2, 0.3, model_version="v2")
    sparse = [
        (vector, fields | ({"confidence": None} if at % 10 else {})) for at, (vector, fields) in enumerate(records)
    ]
    [opening] = changes(vectors, sparse)
    assert texts(opening)[-1] == "it began with the new model_version 'v2'"


@pytest.mark.parametrize("lead", [100, 1000])
def test_a_shift_to_a_known_class_pages_nobody_though_the_model_is_unsure_of_it(vectors, lead):
    assert changes(vectors, served(lead, 1) + served(1500, 2, classes=[2])) == []


def test_a_trifling_fall_a_rise_and_a_missing_confidence_page_nobody(vectors):
    for later in (0.985, 1.0, None):
        records = [
            (vector, {"confidence": 0.99 if at < 300 else later}) for at, (vector, _) in enumerate(served(900, 1))
        ]
        assert changes(vectors, records) == []


def test_one_unsure_scene_of_a_video_is_no_lasting_fall(vectors):
    levels = np.repeat([*np.random.default_rng(0).uniform(0.7, 1, 40), 0.3, 0.9], 30)
    records = [(vector, {"confidence": level}) for (vector, _), level in zip(served(1260, 1), levels, strict=True)]
    assert changes(vectors, records) == []


def test_drift_in_a_part_of_the_stream_says_what_the_model_makes_of_that_part_and_whose_it_is(vectors):
    records = served(1500, 1, classes=[0, 1])
    records[3:1000:10] = served(100, 2, classes=[0, 1], customer="b")
    records[1003::10] = served(50, 3, 0.8, [CLASSES], customer="b")
    [opening] = [change for change in changes(vectors, records) if change.kind == "drift"]
    summary, of_model, of_version, of_customer = texts(opening)
    assert summary.endswith("of images show something new")
    assert of_model.startswith(
        ("the model's mean confidence on them is 0.8", "the model's mean confidence on them is 0.79")
    )
    assert "against 0.94 usually, and it calls 100% of them 'monitor' (0% usually)" in of_model
    assert of_version == "no new model_version came with it"
    assert of_customer.startswith("100% of them have customer 'b', against 1")
    assert opening in changes(vectors, records, 129, restarts=True)


def test_a_version_that_came_well_before_the_onset_is_not_blamed(vectors):
    records = served(300, 1) + served(300, 2, model_version="v2") + served(40, 3, 0.94, [CLASSES], model_version="v2")
    [opening] = changes(vectors, records)
    assert texts(opening)[-1] == "no new model_version came with it"


@pytest.mark.parametrize(("ahead", "closes"), [(0, False), (10**9, True)])
def test_a_lagging_partitions_images_from_before_the_onset_close_nothing(vectors, ahead, closes):
    """Unless the onset is by a clock that is ahead, which would otherwise keep the incidents open."""
    records = served(300, 1) + served(60, 2, 0.4, [CLASSES]) + served(600, 3)
    read_at = 10**7 + np.arange(960)
    times = np.concatenate(
        [np.arange(300), 10**6 + ahead + np.arange(60), (read_at if ahead else np.arange(960))[360:]]
    )
    found = changes(vectors, records, 100, is_merged=True, timestamps=times, observed_at=read_at)
    assert sorted(change.kind for change in found) == sorted(["confidence", "drift"] * (1 + closes))


@pytest.mark.parametrize(("seconds", "expected"), [(200, []), (400, ["open", "closed"])])
def test_rows_of_another_bundle_page_once_they_outlast_a_rolling_change(vectors, seconds, expected):
    at = np.arange(700)
    is_foreign = (at % 2 == 0) & (at >= 50) & (at < 50 + seconds)
    columns = {"is_foreign": is_foreign, "is_scored": ~is_foreign, "observed_at": 1000 * (1 + at)}
    found = changes(vectors, served(700, 1), **columns)
    assert [(change.kind, change.state) for change in found] == [("mixed_bundles", one) for one in expected]
    assert changes(vectors, served(700, 1), 33, restarts=True, **columns) == found

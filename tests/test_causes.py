"""From a row's statistics and its views' surprises to a cause."""

import numpy as np
import pytest

from lpath_stream.scoring.baseline import Baseline, upper_bound
from lpath_stream.scoring.causes import Symptoms
from lpath_stream.scoring.reasons import Reason, distinct
from lpath_stream.stream.detectors.drift.events import P_VALUE_TESTS
from lpath_stream.stream.detectors.drift.reasons import drifted
from lpath_stream.stream.incidents import Extent
from tests.pictures import normal_images

QUIET = dict.fromkeys(("objects", "style", "faults", "pixels", "damage"), 1.0)
SOUND = dict.fromkeys(("fault_odds_dark", "fault_odds_glare", "fault_odds_noise", "pixel_odds_noise"), -6.0)


def diagnosis_of(values, surprises, reasons):
    columns = ({name: np.array([value]) for name, value in given.items()} for given in (values, surprises))
    return Symptoms(*columns).diagnosis(0, reasons)


def diagnosed(surprises, **values):
    odd = sorted(surprises, key=surprises.get, reverse=True)
    reasons = [Reason(view, f"{view}_statistic", "high", f"odd by {view}") for view in odd]
    return diagnosis_of(SOUND | {"log_fault_misfit": -0.2} | values, QUIET | surprises, reasons)


@pytest.mark.parametrize(
    ("surprises", "values", "cause"),
    [
        ({"style": 20, "damage": 18, "faults": 9}, {"fault_odds_dark": 7}, "dark"),
        ({"pixels": 8}, {"pixel_odds_noise": 6, "fault_odds_noise": 5.9}, "noise"),
        ({"faults": 7}, {"fault_odds_dark": 4, "fault_odds_glare": 3.9}, "other"),
        ({"faults": 7}, {"fault_odds_dark": 7, "log_fault_misfit": 0.3}, "other"),
        ({"objects": 7}, {}, "new-content"),
        ({"objects": 7, "faults": 4.7}, {"fault_odds_glare": 2}, "new-content"),
        ({"style": 8, "damage": 5.5, "pixels": 4.7}, {"pixel_odds_noise": 2}, "new-content"),
        ({"style": 12, "damage": 14, "objects": 7}, {"log_fault_misfit": 0.3}, "new-content"),
        ({"style": 12, "damage": 11}, {"log_fault_misfit": 0.3}, "other"),
    ],
    ids=[
        "a fault that other views see too",
        "both classifiers agree",
        "two faults are as likely",
        "like no copy with that fault",
        "a new object",
        "a new object that hints at a fault",
        "another camera",
        "another kind of picture",
        "damage without a name",
    ],
)
def test_the_cause(surprises, values, cause):
    found = diagnosed(surprises, **values)
    assert found.cause == cause
    assert len(found.reasons) == (len(surprises) if cause == "other" else 1)
    assert found.reasons[0].text.startswith("new content") == (cause == "new-content")


def test_a_bundle_that_learnt_no_faults_says_new_content_only_if_no_other_view_objects():
    content, blur = Reason("semantic", "gap", "high", "less familiar"), Reason("detail", "fine", "low", "blurrier")
    assert diagnosis_of({}, {"semantic": 7, "detail": 1}, [content]).cause == "new-content"
    assert diagnosis_of({}, {"semantic": 7, "detail": 6}, [content, blur]) == ("other", (content, blur))


def test_no_reason_repeats_another():
    texts = ["blurrier, with less fine detail than normal", "blurrier than normal", "darker than normal"]
    reasons = [Reason("view", f"statistic_{index}", "low", text) for index, text in enumerate(texts)]
    assert distinct([*reasons, Reason("other", "statistic_0", "low", "softer")]) == [reasons[0], reasons[2]]


def test_a_baseline_allows_for_as_many_crossings_as_the_images_that_it_is_worth():
    baseline = Baseline.fit(np.random.default_rng(0).normal(size=(400, 2)).astype(np.float32), ["a", "b"])
    doubted = baseline.with_sample_sizes(np.array([[100.0, 400], [400, 400]]), 400)

    as_if_few = upper_bound(baseline.beyond[:, 0, 0] / 4, 100)
    assert upper_bound(doubted.beyond[:, 0, 0], 400) == pytest.approx(as_if_few, abs=0.005)
    assert (doubted.beyond != baseline.beyond).sum() == 2


def test_drift_in_a_statistic_is_not_blamed_on_the_cause_of_a_normal_last_image(monitor):
    scorer = monitor.bundle.scorer
    rows = np.float32([[*v.statistics.values()] for v in monitor.score(normal_images(30, seed=6)) if v.p_value > 0.05])
    by_signals = np.full(scorer.baseline.limits.shape, 100)
    by_signals[0, 1, scorer.statistics.index("mean_red")] = 0
    lacking = np.append([100] * len(P_VALUE_TESTS), by_signals)

    assert "new-content" in [found.cause for found in scorer.diagnose(rows, np.ones(len(rows), bool))]
    assert {
        drifted(scorer, "other", Extent(1, (0.5, 1), 0, (0, 0), ()), row, lacking, 100)[1].text for row in rows
    } == {"brighter in red than normal"}

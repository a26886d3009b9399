"""Fitting and calibrating on the same rows, the tail past them, and the fusing of leads and guards."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from lpath_stream.model.fitting.splits import cross_split
from lpath_stream.scoring.scorer_fitting import CrossRows, cross_fit_scorer, find_suspects
from lpath_stream.scoring.view import ViewSpec

NAMES = list("abcdefgh")
VIEWS = [ViewSpec(name, "standard", "one-sided", [name], "none", 1 if name == "a" else 0.01) for name in NAMES]


def given(rows, trained=False):
    count = len(rows)
    return CrossRows(
        np.float32(rows), np.arange(count) % 10, np.ones(count, bool), np.broadcast_to(trained, rows.shape)
    )


def scorer_of(rows, views=VIEWS, trained=False):
    return cross_fit_scorer(dict.fromkeys(NAMES), views, given(rows, trained), {}, extrapolates=True)


@pytest.mark.parametrize(("count", "leads", "law"), [(8, 1, "normal"), (30, 2, "exponential")])
def test_the_extrapolated_rate_holds_on_average_and_within_its_range(count, leads, law):
    views = [replace(view, weight=1) for view in VIEWS[:leads]] + VIEWS[-1:]
    draw = getattr(np.random.default_rng(0), law)
    new = np.float32(draw(size=(5000, 8)))
    scorers = [scorer_of(draw(size=(count, 8)), views) for _ in range(80)]
    rates = np.array([scorer.judge(new, 0.01).is_ood.mean() for scorer in scorers])
    low, high = scorers[0].calibration.true_rate_range(0.01)
    assert 0.005 < rates.mean() < 0.015
    assert ((low - 1 / len(new) <= rates) & (rates <= high)).mean() > 0.8


def test_guards_hide_nothing_of_a_lead_and_still_raise_an_alert():
    rng = np.random.default_rng(0)
    scorer, rows = scorer_of(rng.normal(size=(250, 8))), np.float32(rng.normal(size=(2000, 8)))
    is_odd = np.arange(2000) < 1000
    rows[is_odd, 0] += 2
    assert roc_auc_score(is_odd, scorer.scores(rows)) > roc_auc_score(is_odd, rows[:, 0]) - 0.01
    assert scorer.judge(np.float32(8 * np.eye(8)), 0.01).is_ood.all()


def test_one_wild_image_in_a_guard_does_not_set_the_threshold():
    rows = np.random.default_rng(0).normal(size=(99, 8))
    rows[0, 3] = 1000
    assert scorer_of(rows).judge(np.float32(4 * np.eye(8)[:1]), 0.01).is_ood.all()


def test_values_that_a_network_flatters_do_not_make_new_images_look_odd():
    rng = np.random.default_rng(0)
    trained = np.outer(np.arange(200) % 4 > 0, np.arange(8) > 5)
    scorer = scorer_of(rng.normal(size=(200, 8)) - 20 * trained, trained=trained)
    assert scorer.judge(np.float32(rng.normal(size=(2000, 8))), 0.01).is_ood.mean() < 0.03
    assert np.abs(scorer.baseline.ranges[2]).max() < 0.5


def test_several_defects_are_suspects_and_a_clean_set_has_none():
    rows = np.random.default_rng(0).normal(size=(200, 8))
    assert not find_suspects(NAMES, VIEWS[:2], given(rows)).any()
    rows[[3, 50, 51, 199], [0, 0, 1, 0]] = 9
    assert np.flatnonzero(find_suspects(NAMES, VIEWS[:2], given(rows))).tolist() == [3, 50, 51, 199]


def test_each_scene_calibrates_once_in_one_fold_and_a_recurring_one_is_only_fitted():
    scene_of = np.append(np.repeat(np.arange(30), 3), [30] * 40)
    splits = cross_split(scene_of, 0.01, 0, 784, most_images=2000)
    assert sorted(splits.reference) == list(range(130))
    assert sorted(scene_of[splits.calibration]) == list(range(30))
    assert len(set(zip(scene_of[splits.reference], splits.folds, strict=True))) == 31
    assert not set(scene_of[splits.train]) & set(scene_of[splits.validation])


def test_a_large_set_is_fitted_on_a_bounded_part_and_calibrated_on_what_the_rate_needs():
    usual, fine = (cross_split(np.arange(5000), rate, 0, 1000, most_images=2000) for rate in (0.01, 0.001))
    assert [len(part) for splits in (usual, fine) for part in (splits.reference, splits.calibration)] == [300] * 3 + [
        999
    ]

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import beta, kstest

from lpath_stream import UsageError
from lpath_stream.scoring.calibration import Calibration, images_needed, lowest_rate
from lpath_stream.scoring.detectors import DETECTORS
from lpath_stream.scoring.scaling import QuantileMap
from lpath_stream.scoring.scorer_fitting import Reference, fit_scorer
from lpath_stream.scoring.tail import Tail
from lpath_stream.scoring.view import View, ViewSpec
from tests.rows import skewed_rows

NAMES = list("abcdef")
WORDING = {name: {"high": f"more {name}", "low": f"less {name}"} for name in NAMES}
LAYOUTS = {name: [ViewSpec("all", "standard", name, NAMES)] for name in DETECTORS if name != "one-sided"} | {
    "copod": [ViewSpec("all", "quantiles", "copod", NAMES)],
    "mahalanobis": [ViewSpec("all", "quantiles", "mahalanobis", NAMES)],
    "fused": [
        ViewSpec("first", "quantiles", "copod", NAMES[:3]),
        ViewSpec("second", "standard", "gmm", NAMES[3:5], "pca", weight=2),
    ],
}


def surprise_of(view, rows):
    return view.tail.surprise(view.score(rows))


def fitted_on(layout, reference, held_out, blank_limits=None, folds=2):
    specs = LAYOUTS[layout] if isinstance(layout, str) else layout
    return fit_scorer(WORDING, specs, Reference(reference, np.arange(len(reference)) % folds), held_out, blank_limits)[
        0
    ]


def fitted(layout, calibration=199, seed=0):
    return fitted_on(layout, skewed_rows(400, seed), skewed_rows(calibration, seed + 1000))


@pytest.fixture(scope="module", params=LAYOUTS)
def scorer(request):
    return fitted(request.param)


def test_quantile_map_makes_skewed_columns_normal():
    mapped = QuantileMap.fit(skewed_rows(5000, 4).astype(float)).apply(skewed_rows(5000, 5).astype(float))
    assert all(kstest(column, "norm").statistic < 0.04 for column in mapped.T)


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(row=arrays(np.float32, 6, elements=st.floats(0, 4, width=32) | st.floats(width=32)), size=st.integers(2, 300))
def test_a_row_gets_the_same_verdict_alone_in_any_batch_and_among_copies(scorer, row, size):
    def verdict(rows, index):
        verdicts = scorer.judge(rows, 0.01)
        return *(column[index] for column in verdicts), scorer.diagnose(rows, verdicts.is_ood)[index].reasons

    alone = verdict(row[None], 0)
    batch = skewed_rows(size, size)
    for index in (0, size // 2, size - 1):
        batch[index] = row
        assert verdict(batch, index) == alone
    copies = np.tile(row, (256, 1))
    assert all(verdict(copies, index) == alone for index in (0, 100, 255))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("column", [0, 5])
def test_a_statistic_that_is_not_finite_never_passes_as_normal(scorer, column, value):
    rows = np.ones((2, 6), np.float32)
    rows[0, column] = value
    scores, p_values, is_ood = scorer.judge(rows, 0.005)
    assert is_ood.tolist() == [True, False]
    assert np.isfinite(scores).all()
    assert p_values[0] == 1 / 200
    (reason,) = scorer.diagnose(rows, is_ood)[0].reasons
    assert (reason.statistic, reason.direction) == (NAMES[column], "not_finite")


def test_far_out_and_absurdly_far_out_do_not_tie(scorer):
    rows = np.ones((4, 6), np.float32)
    rows[:, 0] = [20, 200, 2e4, 2e8]
    assert (np.diff(scorer.scores(rows)) > 0).all()


def test_one_view_alone_raises_an_alert_and_is_named_first():
    scorer = fitted("fused", calibration=99)
    rows = np.ones((1, 6), np.float32)
    rows[0, 4] = -50
    is_ood = scorer.judge(rows, 0.01).is_ood
    reason = scorer.diagnose(rows, is_ood)[0].reasons[0]
    assert is_ood[0]
    assert vars(reason) == {"view": "second", "statistic": "e", "direction": "low", "text": "less e than normal"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_constant_statistic_ignores_rounding_and_notices_a_change(layout):
    reference, held_out = skewed_rows(400, 0), skewed_rows(199, 1)
    reference[:, 2] = held_out[:, 2] = 0.5
    scorer = fitted_on(layout, reference, held_out)
    rows = np.ones((2, 6), np.float32)
    rows[:, 2] = [0.5 + 1e-7, 0.6]
    assert scorer.judge(rows, 0.01).is_ood.tolist() == [False, True]


def test_a_view_survives_the_bundle_as_arrays(scorer):
    rows = skewed_rows(50, 7).astype(float) ** 2
    for view in scorer.views:
        columns = rows[:, : len(view.spec.statistics)]
        view.score(columns)  # builds whatever it caches
        stored = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in view.arrays().items()})
        loaded = View.from_arrays(view.spec, safetensors.numpy.load(stored))
        np.testing.assert_array_equal(surprise_of(loaded, columns), surprise_of(view, columns))


def test_surprise_is_minus_the_log_of_the_share_that_scores_higher():
    tail = Tail.fit(np.random.default_rng(0).exponential(size=20_000))
    np.testing.assert_allclose(tail.surprise(np.array([0.1, 1, 4, 12, 100])), [0.1, 1, 4, 12, 100], rtol=0.15)


@pytest.mark.parametrize("detector", ["knn", "mahalanobis"])
def test_views_share_the_false_alarms_by_weight_however_they_flatter_their_own_rows(detector):
    rng = np.random.default_rng(0)
    reference, held_out, fresh = (rng.normal(size=(n, 6)).astype(np.float32) for n in (4000, 2000, 20_000))
    specs = [
        ViewSpec("heavy", "standard", detector, NAMES[:3], weight=4),
        ViewSpec("light", "standard", "gmm", NAMES[3:]),
    ]
    scorer = fitted_on(specs, reference, held_out, folds=5)
    flagged = fresh[scorer.judge(fresh, 0.05).is_ood].astype(float)
    heavy, light = surprise_of(scorer.views[0], flagged[:, :3]), surprise_of(scorer.views[1], flagged[:, 3:])
    assert np.mean(heavy + np.log(4) > light) == pytest.approx(0.8, abs=0.1)


def test_a_one_sided_view_flags_only_high_values():
    specs = [ViewSpec("far", "standard", "one-sided", NAMES[:2], "none")]
    scorer = fitted_on(specs, skewed_rows(400, 0), skewed_rows(99, 1))
    rows = np.array([[-50] * 6, [1, 50, 1, 1, 1, 1]], np.float32)
    is_ood = scorer.judge(rows, 0.01).is_ood
    assert is_ood.tolist() == [False, True]
    assert scorer.diagnose(rows, is_ood)[1].reasons[0].text == "more b than normal"


def test_a_blank_frame_is_caught_though_a_calibration_image_lies_further_out():
    held_out = skewed_rows(99, 1)
    held_out[:3] = 1e6
    rows = np.array([[1, 1, 1, 0, 0, 1], [1, 1, 1, 0, 1, 1]], np.float32)
    scorer = fitted_on("fused", skewed_rows(400, 0), held_out, blank_limits={"d": 0, "e": 0})
    _, p_values, is_ood = scorer.judge(rows, 0.01)
    assert (p_values[0], is_ood.tolist()) == (0.01, [True, False])
    assert [reason.text for reason in scorer.diagnose(rows, is_ood)[0].reasons] == ["a blank frame"]


def test_p_value_counts_the_calibration_scores_at_or_above():
    p_values = Calibration(np.array([1.0, 2.0, 2.0, 3.0])).p_values(np.array([0.5, 2.0, np.nextafter(2, 3), 2.5, 9]))
    assert p_values.tolist() == [1, 0.8, 0.8, 0.4, 0.2]


@pytest.mark.parametrize("layout", ["copod", "knn"])
def test_the_mean_false_alarm_rate_over_calibrations_is_the_rate_set(layout):
    rates = [fitted(layout, 99, seed).judge(skewed_rows(1000, 5000 + seed), 0.05).is_ood.mean() for seed in range(100)]
    assert np.mean(rates) == pytest.approx(0.05, abs=0.007)  # three standard errors


def test_the_true_rate_follows_a_beta_law():
    assert Calibration(np.arange(99.0)).true_rate_range(0.01) == pytest.approx((0.0005, 0.03), rel=0.05)
    assert Calibration(np.arange(999.0)).true_rate_range(0.01) == pytest.approx(beta(10, 990).interval(0.9))


@pytest.mark.parametrize(("rate", "needed"), [(0.01, 99), (0.001, 999), (0.03, 33), (0.5, 1), (0.9, 1)])
def test_images_needed_for_a_rate(rate, needed):
    assert images_needed(rate) == needed


def test_the_lowest_rate_offered_can_be_kept():
    for count in range(1, 3000):
        assert 1 / (count + 1) <= lowest_rate(count) <= 1.01 / (count + 1)


def test_a_rate_below_the_smallest_p_value_is_refused():
    with pytest.raises(UsageError, match=r"needs 999 calibration images.*has 99.*0\.01 or more"):
        Calibration(np.arange(99.0)).check_rate(0.001)

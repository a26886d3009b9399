import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pyod.models.copod import COPOD
from scipy.stats import beta, kstest
from sklearn.covariance import EmpiricalCovariance
from sklearn.mixture import GaussianMixture

from lpath_stream import UsageError
from lpath_stream.scoring.calibration import Calibration, images_needed, lowest_rate
from lpath_stream.scoring.copod import Copod
from lpath_stream.scoring.mixture import Mixture
from lpath_stream.scoring.quantiles import QuantileMap
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.scoring.view import View, ViewSpec

NAMES = list("abcdef")
WORDING = {name: {"high": f"more {name}", "low": f"less {name}"} for name in NAMES}
LAYOUTS = {
    "copod": [ViewSpec("all", "quantiles", "copod", NAMES)],
    "mahalanobis": [ViewSpec("all", "quantiles", "mahalanobis", NAMES)],
    "mixture": [ViewSpec("all", "standard", "mixture", NAMES)],
    "fused": [
        ViewSpec("first", "quantiles", "copod", NAMES[:3]),
        ViewSpec("second", "standard", "mixture", NAMES[3:5]),
    ],
}


def skewed_rows(count, seed):
    rng = np.random.default_rng(seed)
    return np.exp((rng.normal(size=(count, 6)) + rng.normal(size=(count, 1))) / 3).astype(np.float32)


def fitted(layout, calibration=199, seed=0):
    return Scorer.fit(WORDING, LAYOUTS[layout], skewed_rows(400, seed), skewed_rows(calibration, seed + 1000))


@pytest.fixture(scope="module", params=LAYOUTS)
def scorer(request):
    return fitted(request.param)


@pytest.mark.parametrize("kind", ["skewed", "symmetric", "tied"])
def test_frozen_copod_gives_each_row_the_score_that_pyod_gives_it_alone(kind):
    rng = np.random.default_rng(1)
    rows = skewed_rows(360, 1).astype(float) * [1, -1, 1, -1, 1, 1]
    if kind == "symmetric":  # so that the scored row decides the sign of the skew
        rows = rng.normal(size=(360, 6))
        rows[150:300] = -rows[:150]
    if kind == "tied":
        rows = rows.round(1)
    reference, probes = rows[:300], np.vstack([rows[300:], rows[:5], rows[300:320] * 40])
    pyod = COPOD().fit(reference)
    expected = np.array([pyod.decision_function(row[None])[0] for row in probes])
    frozen = Copod.fit(reference)
    inside = ((probes >= reference.min(axis=0)) & (probes <= reference.max(axis=0))).all(axis=1)

    np.testing.assert_allclose(frozen.copula_score(probes), expected, rtol=1e-12)
    np.testing.assert_allclose(frozen.score(probes)[inside], expected[inside], rtol=1e-12)
    assert (frozen.score(probes)[~inside] > expected[~inside]).all()
    assert inside.sum() > 40
    assert (~inside).sum() >= 20


def test_mahalanobis_view_matches_scikit_learn():
    reference, probes = skewed_rows(500, 2).astype(float), skewed_rows(100, 3).astype(float) * 2
    view = View.fit(LAYOUTS["mahalanobis"][0], reference)
    covariance = EmpiricalCovariance().fit(view.scaling.apply(reference))
    expected = covariance.mahalanobis(view.scaling.apply(probes))
    np.testing.assert_allclose(view.score(probes) ** 2, expected, rtol=1e-9)


def test_mahalanobis_on_standardized_rows_is_that_of_the_rows_themselves():
    reference, probes = skewed_rows(500, 2).astype(float), skewed_rows(100, 3).astype(float) * 2
    view = View.fit(ViewSpec("all", "standard", "mahalanobis", NAMES), reference)
    np.testing.assert_allclose(view.score(probes) ** 2, EmpiricalCovariance().fit(reference).mahalanobis(probes))


def test_frozen_mixture_is_scikit_learns_log_density_but_for_a_constant():
    reference, probes = skewed_rows(1000, 2).astype(float), skewed_rows(100, 3).astype(float) * 2
    density = GaussianMixture(6, reg_covar=1e-3, random_state=0).fit(reference).score_samples(probes)
    assert np.ptp(Mixture.fit(reference).score(probes) ** 2 / 2 + density) < 1e-9


def test_quantile_map_makes_skewed_columns_normal():
    mapped = QuantileMap.fit(skewed_rows(5000, 4).astype(float)).apply(skewed_rows(5000, 5).astype(float))
    assert all(kstest(column, "norm").statistic < 0.04 for column in mapped.T)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(row=arrays(np.float32, 6, elements=st.floats(0, 4, width=32) | st.floats(width=32)), size=st.integers(2, 300))
def test_a_row_gets_the_same_verdict_alone_in_any_batch_and_among_copies(scorer, row, size):
    def verdict(rows, index):
        verdicts = scorer.judge(rows, 0.01)
        return *(column[index] for column in verdicts), scorer.reasons(rows, verdicts.is_ood)[index]

    alone = verdict(row[None], 0)
    batch = skewed_rows(size, size)
    for index in (0, size // 2, size - 1):
        batch[index] = row
        assert verdict(batch, index) == alone
    copies = np.tile(row, (256, 1))
    assert all(verdict(copies, index) == alone for index in (0, 100, 255))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("column", range(6))
def test_a_statistic_that_is_not_finite_never_passes_as_normal(scorer, column, value):
    rows = np.ones((2, 6), np.float32)
    rows[0, column] = value
    scores, p_values, is_ood = scorer.judge(rows, 0.005)
    assert is_ood.tolist() == [True, False]
    assert np.isfinite(scores).all()
    assert p_values[0] == 1 / 200
    (reason,) = scorer.reasons(rows, is_ood)[0]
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
    reason = scorer.reasons(rows, is_ood)[0][0]
    assert is_ood[0]
    assert vars(reason) == {"view": "second", "statistic": "e", "direction": "low", "text": "less e than normal"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_constant_statistic_ignores_rounding_and_notices_a_change(layout):
    reference, held_out = skewed_rows(400, 0), skewed_rows(199, 1)
    reference[:, 2] = held_out[:, 2] = 0.5
    scorer = Scorer.fit(WORDING, LAYOUTS[layout], reference, held_out)
    rows = np.ones((2, 6), np.float32)
    rows[:, 2] = [0.5 + 1e-7, 0.6]
    assert scorer.judge(rows, 0.01).is_ood.tolist() == [False, True]


def test_p_value_counts_the_calibration_scores_at_or_above():
    p_values = Calibration(np.array([1.0, 2.0, 2.0, 3.0])).p_values(np.array([0.5, 2.0, np.nextafter(2, 3), 2.5, 9]))
    assert p_values.tolist() == [1, 0.8, 0.8, 0.4, 0.2]


@pytest.mark.parametrize("layout", LAYOUTS)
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

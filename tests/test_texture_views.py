"""The views that read a large picture's luma plane."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from lpath_stream import fit

SIDE = 256


def wall(rng):
    return 128 + 150 * gaussian_filter(rng.normal(size=(SIDE, SIDE)), 2) + rng.normal(0, 2, (SIDE, SIDE))


def saved(levels):
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


@pytest.fixture(scope="module")
def walls():
    rng = np.random.default_rng(0)
    return fit([saved(wall(rng)) for _ in range(60)], epochs=1, width=2, device="cpu")


@pytest.mark.parametrize(
    ("statistic", "where", "fault"),
    [
        ("log_column_peak", np.s_[:, 101], lambda levels, rng: 255),
        ("log_row_peak", np.s_[77], lambda levels, rng: 0),
        ("log_spot_distance", np.s_[100:124, 132:156], lambda levels, rng: levels + rng.normal(0, 40, levels.shape)),
    ],
    ids=["column", "row", "spot"],
)
def test_a_small_fault_raises_its_statistic_past_every_normal_images(walls, statistic, where, fault):
    rng = np.random.default_rng(1)
    normal = [wall(rng) for _ in range(10)]
    before = [verdict.statistics[statistic] for verdict in walls.score(list(map(saved, normal)))]
    for levels in normal:
        levels[where] = fault(levels[where], rng)
    after = walls.score(list(map(saved, normal)))

    assert min(verdict.statistics[statistic] for verdict in after) > max(before) + 0.5
    assert all(verdict.is_ood for verdict in after)

"""`fit` learns which values are black and white, where no usual scale suits its images."""

import json

import numpy as np
import pytest

from lpath_stream import Monitor, UsageError
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.sources.reading import read_source
from lpath_stream.model.fitting.level_survey import settle_levels
from lpath_stream.model.fitting.settings import FitSettings
from lpath_stream.model.migrations import PREPROCESSING_OPTIONS
from tests.pictures import encode, normal_images, write_folder

GREYS = normal_images(60)[..., :1]
SHARES = (GREYS - GREYS.min()) / np.ptp(GREYS)
THERMAL = np.rint(29_000 + 1000 * SHARES).astype(np.uint16)


def learnt(images, once=False, **settings):
    again = None if once else lambda: read_source(images)
    found, items = settle_levels(FitSettings(**settings), read_source(images), again)
    assert len(list(items)) == len(images)
    return found.black_level, found.white_level


@pytest.mark.parametrize(
    ("black", "white", "dtype"),
    [
        (29_000, 30_000, np.uint16),
        (-1000, 3000, np.int16),
        (0, 10**6, np.uint32),
        (-2.1, 2.6, np.float32),
        (20, 37, np.float32),
        (290, 310, np.float64),
        (0, 1e-4, np.float32),
    ],
)
def test_a_narrow_or_unusual_range_is_learnt_and_gives_the_whole_picture(black, white, dtype):
    images = (black + (white - black) * SHARES).astype(dtype)
    levels = learnt(images)
    assert levels == pytest.approx((black, white))
    preprocessing = Preprocessing(32, 1, black_level=levels[0], white_level=levels[1])
    np.testing.assert_allclose(preprocessing.decode(images[0]), 255 * SHARES[0, ..., 0], atol=1)
    np.testing.assert_array_equal(preprocessing.decode(GREYS[0]), GREYS[0, ..., 0])


@pytest.mark.parametrize(
    "images",
    [
        GREYS // 20,
        GREYS // 20 / 255,
        (GREYS // 20).astype(int),
        SHARES,
        1.03 * SHARES,
        (4095 * SHARES).astype(np.int16),
    ],
)
def test_a_usual_scale_is_kept_where_it_loses_little(images):
    assert learnt(images) == (None, None)


def test_dead_pixels_and_stray_images_have_no_say():
    images = THERMAL.copy()
    images[:, 3, 4], images[:, :, 9] = 65_535, 0
    images[5], images[6] = 0, 60_000 * SHARES[6]
    assert learnt(images) == pytest.approx((29_000, 30_000), abs=30)
    assert learnt([*SHARES, 9 * SHARES[0]]) == (None, None)


def test_all_the_images_count_unless_they_can_be_read_only_once(monkeypatch, caplog):
    monkeypatch.setattr("lpath_stream.model.fitting.level_survey.FIRST_IMAGES", 60)
    warming = np.concatenate([THERMAL, THERMAL + 2000])
    assert (learnt(warming), learnt(THERMAL, once=True)) == ((29_000, 32_000), (29_000, 30_000))
    assert "only once" not in caplog.text
    assert learnt(warming, once=True) == (29_000, 30_000)
    assert "those of the first 60" in caplog.text


def test_a_setting_overrides_either_level():
    assert learnt(THERMAL, black_level=0) == (0, 30_000)
    assert learnt(SHARES, black_level=-1, white_level=2) == (-1, 2)
    assert learnt(THERMAL, bit_depth=16) == (None, None)
    for images, settings, message in [
        (THERMAL, {"white_level": 100}, "must be below"),
        (THERMAL, {"white_level": 31_000, "bit_depth": 16}, "Leave one kind out"),
        (GREYS, {"white_level": 100}, "no effect"),
    ]:
        with pytest.raises(UsageError, match=message):
            learnt(images, **settings)


def test_alpha_is_not_scaled_by_the_levels():
    image = np.dstack([THERMAL[0]] * 3 + [np.full((32, 32), 255, np.uint16)])
    picture = Preprocessing(32, 3, black_level=29_000, white_level=30_000).decode(image)
    np.testing.assert_allclose(picture, 255 * SHARES[0].repeat(3, 2), atol=1)


def test_a_narrow_band_is_stretched_only_where_the_bundle_knows_no_scale():
    choices = [
        Preprocessing(32, 1),
        Preprocessing(32, 1, bit_depth=16),
        Preprocessing(32, 1, **PREPROCESSING_OPTIONS[1]),
    ]
    assert [np.ptp(preprocessing.decode(encode(THERMAL[0, ..., 0]))) > 5 for preprocessing in choices] == [
        True,
        False,
        False,
    ]


@pytest.mark.long
def test_the_bundle_keeps_the_levels_so_a_cold_frame_stays_cold(cli, tmp_path):
    folder, bundle = write_folder(tmp_path / "thermal", THERMAL[..., 0]), tmp_path / "bundle"
    status, out, err = cli("fit", folder, "--out", bundle, "--epochs", 1, "--width", 2, "--device", "cpu")
    assert (status, "black at 29000 and white at 30000" in out, "Skipped" in err) == (0, True, False)
    assert json.loads((bundle / "manifest.json").read_text())["format_version"] == 3
    usual, cold = Monitor.load(bundle, device="cpu").score([THERMAL[0], THERMAL[0] - 900])
    assert usual.statistics["mean_grey"] == pytest.approx(SHARES[0].mean(), abs=0.01)
    assert (cold.is_ood, cold.statistics["mean_grey"] < 0.02) == (True, True)

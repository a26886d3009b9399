import tempfile
import tracemalloc

import numpy as np
import pytest

from lpath_stream import ImageError, Monitor, Unreadable, UsageError, evaluate, fit
from lpath_stream.images.sources import read_source
from lpath_stream.model.evaluation import separation
from lpath_stream.model.pixel_store import PixelStore
from lpath_stream.model.splits import choose_rate, split
from tests.pictures import encode, normal_images, static_images


def test_a_monitor_flags_faults_and_passes_normal_images(monitor):
    result = evaluate(
        monitor, normal_images(400, seed=9), {"static": static_images(30), "dark": normal_images(30) // 4}
    )
    assert result["false_alarm_rate"] < 0.05
    assert [found["caught"] for found in result["ood"].values()] == [1, 1]


def test_a_reason_says_what_changed(monitor):
    (verdict,) = monitor.score(np.full((32, 32, 3), 128, np.uint8))
    assert verdict.is_ood
    assert (verdict.reasons[0].view, verdict.reasons[0].direction) == ("detail", "low")


@pytest.mark.parametrize(("profile", "detector"), [("default", None), ("paper-1m", None), ("paper-1m", "mahalanobis")])
def test_200_grey_images_keep_one_percent(profile, detector, tmp_path):
    fit(normal_images(200)[..., 0], profile, epochs=2, detector=detector).save(tmp_path)
    monitor = Monitor.load(tmp_path)
    assert (monitor.false_alarm_rate, monitor.bundle.recipe.channels) == (0.01, 1)
    assert monitor.bundle.scorer.views[0].spec.detector == (detector or {"paper-1m": "copod"}.get(profile, "mixture"))
    assert all(verdict.is_ood for verdict in monitor.score(static_images(5)[..., :1]))
    assert len(monitor.score(normal_images(2))) == 2


def test_too_few_images_for_the_rate_are_refused_before_training(monkeypatch):
    monkeypatch.delattr("lpath_stream.model.fitting.train")
    with pytest.raises(UsageError, match="needs at least 1998 distinct images, and found 200"):
        fit(normal_images(200), false_alarm_rate=0.001)
    with pytest.raises(UsageError, match="at least 40 distinct images, and found 10"):
        fit(np.tile(normal_images(10), (30, 1, 1, 1)))


def test_without_a_rate_it_takes_the_nearest_that_it_can_keep_and_says_so(caplog):
    monitor = fit(normal_images(98), epochs=1)
    assert monitor.false_alarm_rate == 0.02
    assert "nearest that they can keep: 2.00%" in caplog.text
    assert monitor.score(static_images(1))[0].is_ood


@pytest.mark.parametrize("count", [40, 41, 197, 198, 200, 1000, 30_000, 1_000_000])
def test_calibration_images_are_in_no_other_stage(count):
    rate = choose_rate(count, None)
    splits = split(count, rate, seed=0)
    assert sorted(np.concatenate([splits.train, splits.validation, splits.calibration])) == list(range(count))
    assert not set(splits.calibration) & set(splits.reference)
    assert 1 / (len(splits.calibration) + 1) <= rate
    assert len(splits.train) >= 12


def test_the_same_seed_gives_the_same_model():
    first, again, other = (fit(normal_images(60), epochs=1, seed=seed, device="cpu").model_id for seed in (1, 1, 2))
    assert first == again != other


def test_the_decoded_images_are_not_held_in_memory():
    rng = np.random.default_rng(0)
    images = (rng.integers(0, 256, (32, 32, 3), dtype=np.uint8) for _ in range(5000))
    with tempfile.TemporaryFile() as file:
        store = PixelStore(file, 32)
        tracemalloc.start()
        store.fill(read_source(images))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert store.count == 5000
    assert peak < 5000 * 32 * 32 * 3 / 5


def test_fit_sees_the_pixels_that_the_worker_will():
    images = [encode(image[:, :20, 0]) for image in normal_images(4)]
    with tempfile.TemporaryFile() as file:
        store = PixelStore(file, 32)
        store.fill(read_source([*images, b"broken", images[0]]))
        assert (store.count, store.unreadable, store.duplicates) == (4, 1, 1)
        np.testing.assert_array_equal(store.read(np.array([3, 0])), [store.recipe.pixels(images[i]) for i in (3, 0)])


def test_score_raises_at_a_bad_image_and_scan_keeps_its_place(monitor):
    images = [normal_images(1)[0], b"broken", static_images(1)[0]]
    with pytest.raises(ImageError, match="Image '1'"):
        monitor.score(images)
    for batch_size in (1, 2, 256):
        good, bad, odd = monitor.scan(images, batch_size=batch_size)
        assert (good.id, odd.id, odd.is_ood) == ("0", "2", True)
        assert isinstance(bad, Unreadable)
    assert monitor.score([]) == []


def test_separation_of_known_scores():
    normal = [float(score) for score in range(100)]
    assert separation(normal, [98.5, 97.5, 200.0, -1.0]) == pytest.approx({"auroc": 0.7425, "tpr_at_1pct_fpr": 0.5})

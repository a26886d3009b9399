import re
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from lpath_stream import ImageError, Monitor, Unreadable, UsageError, evaluate, fit
from lpath_stream.inputs.faults import FAULTS
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.sources.reading import read_source
from lpath_stream.model.evaluation import separation
from lpath_stream.model.fitting.originals import Originals
from lpath_stream.model.fitting.pixel_store import PixelStore
from lpath_stream.model.fitting.plan import Plan
from tests.pictures import encode, normal_images, photo, static_images, write_folder


def test_a_monitor_flags_faults_and_passes_normal_images(monitor):
    result = evaluate(
        monitor, normal_images(400, seed=9), {"static": static_images(30), "dark": normal_images(30) // 4}
    )
    assert result["false_alarm_rate"] < 0.05
    assert [found["caught"] for found in result["ood"].values()] == [1, 1]


def test_a_reason_says_what_changed(monitor):
    (verdict,) = monitor.score(Image.fromarray(normal_images(1)[0]).filter(ImageFilter.GaussianBlur(2)))
    assert (verdict.is_ood, verdict.cause) == (True, "blur")
    assert [reason.text for reason in verdict.reasons] == ["blurrier than normal"]


@pytest.mark.parametrize(("profile", "detector"), [("default", None), ("paper-1m", None), ("paper-1m", "kNN")])
@pytest.mark.long
def test_200_grey_images_keep_one_percent(profile, detector, tmp_path):
    fit(normal_images(200)[..., 0], profile, epochs=2, width=4, detector=detector).save(tmp_path)
    monitor = Monitor.load(tmp_path)
    assert (monitor.false_alarm_rate, monitor.bundle.preprocessing.channels) == (0.01, 1)
    (path,) = (view.spec for view in monitor.bundle.scorer.views if view.spec.name == "path")
    assert path.detector == (detector or {"paper-1m": "copod"}.get(profile, "gmm")).lower()
    assert all(verdict.is_ood for verdict in monitor.score(static_images(5)[..., :1]))
    assert len(monitor.score(normal_images(2))) == 2


@pytest.mark.long
def test_blank_frames_are_caught_even_with_blank_and_wild_images_among_200():
    blanks = [np.full((32, 32, 3), colour, np.uint8) for colour in (0, 255, 128, (90, 140, 130))]
    monitor = fit([*normal_images(190), *static_images(10), *blanks], epochs=1, width=4)
    assert monitor.bundle.report.images["blank"] == 4
    verdicts = monitor.score([*blanks, encode(np.full((500, 700), 77, np.uint8), "JPEG")])
    assert {(v.cause, v.p_value, v.reasons[0].text) for v in verdicts} == {("blank", 1 / 201, "a blank frame")}


@pytest.mark.long
def test_plain_paper_is_no_blank_frame_while_it_has_its_grain():
    sheets = np.random.default_rng(0).normal(128, 0.6, (70, 320, 320)).round().astype(np.uint8)
    monitor = fit(sheets[:50], epochs=1, width=2)
    *fresh, blank = monitor.score([*sheets[50:], np.full((320, 320), 128, np.uint8)])
    assert sum(verdict.statistics["spread_grey"] == 0 for verdict in fresh) > 10
    assert sum(verdict.is_ood for verdict in fresh) < 8
    assert blank.reasons[0].text == "a blank frame"


@pytest.mark.parametrize("size", [(66_000, 2), (1, 1), (3, 500)])
def test_every_fault_takes_a_picture_of_any_shape(size):
    for fault in FAULTS.values():
        assert sorted(fault(Image.new("RGB", size, "teal"), np.random.default_rng(0)).size) == sorted(size)


@pytest.mark.long
def test_fit_lists_the_images_that_are_out_of_place(tmp_path):
    images = normal_images(200)
    images[[5, 50, 120]] = static_images(3)
    misfits = fit(write_folder(tmp_path, images), epochs=2, width=4).bundle.report.misfits
    assert sorted(Path(entry["id"]).name for entry in misfits[:3]) == ["0005.png", "0050.png", "0120.png"]


def test_the_fault_table_tells_what_is_caught_from_what_is_not(monitor, bundle, cli):
    faults = monitor.bundle.report.faults
    assert faults.keys() == FAULTS.keys()
    assert faults["noise"] == faults["blank"] == {"tried": 100, "caught": 100}
    assert faults["hflip"]["caught"] < 10
    shown = cli("inspect", bundle).out
    assert re.search(r"noise +100 of 100 +100% +caught", shown)
    assert re.search(r"hflip .* blind", shown)


@pytest.mark.long
def test_faults_are_tried_on_the_frames_of_a_generator_that_reuses_its_array():
    def frames():
        frame = np.empty((32, 32), np.uint8)
        for frame[:] in normal_images(200)[..., 0]:
            yield frame
        frame[:] = 0

    faults = fit(frames(), epochs=1, width=4).bundle.report.faults
    assert faults["hflip"]["caught"] < faults["hflip"]["tried"] / 5
    assert "dead-channel" not in faults


@pytest.mark.parametrize("size", [32, 64])
@pytest.mark.long
def test_blur_and_noise_show_in_photos_of_any_size_and_shape(size):
    rng = np.random.default_rng(0)
    photos = [encode(photo(rng), "JPEG", quality=95) for _ in range(60)]
    monitor = fit(photos, epochs=1, width=2, latent=4, input_size=size)
    faults = monitor.bundle.report.faults
    assert monitor.bundle.preprocessing == Preprocessing(size, 3, tiles=True, plane_size=128, tiles_a_side=8)
    assert faults["blur"]["caught"] == faults["noise"]["caught"] == faults["noise"]["tried"] == 15
    (verdict,) = monitor.score(FAULTS["blur"](photo(rng), rng))
    assert verdict.cause == "blur"
    scratched = photo(rng)
    scratched.paste("black", (100, 100, 101, 125))  # between the tiles
    assert size > 32 or monitor.score(scratched)[0].region.x == pytest.approx(100 / scratched.width, abs=0.13)
    assert all(np.isfinite(v.score) for v in monitor.score([static_images(1)[0, :h, :w] for h, w in [(1, 9), (20, 5)]]))


def test_too_few_images_for_the_rate_are_refused_before_training(monkeypatch):
    monkeypatch.delattr("lpath_stream.model.fitting.steps.train")
    with pytest.raises(UsageError, match="needs at least 999 distinct images, and found 200"):
        fit(normal_images(200), false_alarm_rate=0.001)
    with pytest.raises(UsageError, match="at least 40 distinct images, and found 10"):
        fit(np.tile(normal_images(10), (30, 1, 1, 1)))


@pytest.mark.long
def test_without_a_rate_it_takes_the_nearest_that_it_can_keep_and_says_so(caplog):
    monitor = fit(normal_images(98), epochs=1, width=4)
    assert monitor.false_alarm_rate == 0.0102
    assert "nearest that they can keep: 1.02%" in caplog.text
    assert monitor.score(static_images(1))[0].is_ood


@pytest.mark.long
def test_the_same_seed_gives_the_same_model():
    first, again, other = (
        fit(normal_images(60), epochs=1, width=4, seed=seed, device="cpu").model_id for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.long
def test_the_decoded_images_are_not_held_in_memory(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr("lpath_stream.model.fitting.originals.MAX_IMAGES", 100)
    images = (encode(rng.integers(0, 256, (32, 32, 3), dtype=np.uint8), "BMP") for _ in range(5000))
    Image.init()  # or the first decode would import Pillow's readers, and their code would be counted
    with tempfile.TemporaryFile() as file:
        store = PixelStore(file, Plan.of({}), Originals())
        tracemalloc.start()
        store.fill(read_source(images))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert len(store) == 5000
    assert peak < 5000 * 32 * 32 * 3 / 5


@pytest.mark.parametrize("side", [20, 90, 600])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_fit_sees_the_pixels_that_the_worker_will(side, mode):
    images = [encode(Image.fromarray(image).resize((side, side)).convert(mode), "JPEG") for image in normal_images(4)]
    with tempfile.TemporaryFile() as file:
        store = PixelStore(file, Plan.of({"profile": "semantic"}), Originals())
        store.fill(read_source([*images, b"broken", images[0]]))
        assert (len(store), store.left_out["unreadable"], store.left_out["duplicates"]) == (4, 1, 1)
        assert store.preprocessing == Preprocessing(32, len(mode), side > 32, 128 * (side > 32), 224)
        (batch,) = store.batches(np.array([3, 0]), "")
        np.testing.assert_array_equal(batch, [store.preprocessing.pixels(images[i]) for i in (3, 0)])
        np.testing.assert_array_equal(store.pictures(np.array([3, 0])), store.preprocessing.parts(batch).picture)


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


@pytest.mark.long
def test_fit_finds_a_cameras_bit_depth_though_its_first_images_are_dark():
    images = list(np.rint(normal_images(60)[..., 0] / 255 * 16383).astype(np.uint16))
    images[0] //= 40
    fitted = fit(images, epochs=1, device="cpu")
    assert fitted.bundle.preprocessing.bit_depth == 14
    dark, usual = fitted.score([images[1] // 8, images[1]])
    assert dark.statistics["mean_grey"] == pytest.approx(usual.statistics["mean_grey"] / 8, abs=0.005)
    with pytest.raises(UsageError, match=r"uses 14 bits.*bit_depth"):
        fit(iter(images), epochs=1, device="cpu")

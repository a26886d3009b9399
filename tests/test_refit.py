"""`refit`, on made-up kinds of image: a harmless one, a gross fault, and a faint one."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

import lpath_stream as api
from lpath_stream.log.labels import ImageKey, encode_labels
from lpath_stream.log.reader.archive import ArchiveLog
from tests.camera_streams import camera_monitor
from tests.logs import FORMAT_1, outputs_for, store
from tests.pictures import normal_images, static_images, write_folder


def grainy(count, seed, grain=10):
    images = normal_images(count, seed)
    return (images + np.random.default_rng(seed).normal(0, grain, images.shape)).clip(0, 255).astype(np.uint8)


def reddish(count, seed):
    return (normal_images(count, seed) + np.array([28, 0, -28])).clip(0, 255).astype(np.uint8)


def flagged(bundle, images):
    return np.mean([verdict.is_ood for verdict in api.Monitor(bundle, "cpu").score(images)])


def label(log, offsets, judgement):
    rows = api.read_log(log).sort_by("offset").take(list(offsets)).select(ImageKey._fields).to_pylist()
    ArchiveLog(log).write_labels(encode_labels([ImageKey(**row) for row in rows], judgement, "ann", datetime.now(UTC)))


@pytest.fixture(scope="module")
def refitted(monitor):
    return api.refit(monitor, fine=grainy(30, 1))


def test_a_kind_that_is_marked_fine_passes_and_others_are_still_caught(monitor, refitted):
    assert flagged(monitor, grainy(200, 2)) > 0.95
    assert flagged(refitted, grainy(200, 2)) < 0.3
    assert flagged(refitted, grainy(30, 1)) == 0
    for other in (static_images(50), grainy(50, 3, grain=25), grainy(50, 3) // 4):
        assert flagged(refitted, other) == 1
    assert flagged(refitted, normal_images(1000, 4)) == pytest.approx(
        flagged(monitor, normal_images(1000, 4)), abs=0.005
    )


def test_one_fine_image_excuses_itself_alone(monitor):
    new = api.refit(monitor, fine=grainy(1, 1))
    assert (flagged(new, grainy(1, 1)), flagged(new, grainy(50, 2))) == (0, 1)


@pytest.mark.long
def test_real_images_make_their_kind_easier_to_catch_at_the_same_rate(monitor):
    new = api.refit(monitor, real=reddish(10, 1))
    assert flagged(new, reddish(300, 2)) > flagged(monitor, reddish(300, 2)) + 0.1
    assert flagged(new, normal_images(2000, 4)) < 0.035
    assert flagged(new, static_images(50)) == 1
    assert len(new.scorer.calibration.scores) == len(monitor.bundle.scorer.calibration.scores)
    first = {
        v.reasons[0].text for v in api.Monitor(new).score(reddish(100, 2)) if v.is_ood and v.reasons[0].view == "marked"
    }
    assert "brighter in red than normal, like the images marked real" in first


def test_a_real_image_among_fine_ones_is_never_excused(refitted):
    passing = grainy(20, 2)[[not verdict.is_ood for verdict in api.Monitor(refitted).score(grainy(20, 2))]][:1]
    new = api.refit(refitted, real=passing)
    assert (new.refit.fine["images"], flagged(new, passing)) == (30, 1)


def test_a_verdict_does_not_depend_on_its_batch(monitor):
    scorer = api.refit(monitor, fine=grainy(30, 1), real=reddish(10, 1)).scorer
    rows, embeddings = monitor.measure(np.array([*map(monitor.bundle.preprocessing.pixels, grainy(40, 2))]))
    alone = [scorer.scores(rows[[at]], embeddings[[at]])[0] for at in range(40)]
    assert scorer.scores(rows, embeddings).tolist() == alone


def test_a_share_of_fine_images_opens_no_incident_and_the_log_replays(monitor, refitted, tmp_path):
    images = normal_images(800, 5)
    images[::8] = grainy(100, 6)
    before, after = outputs_for(monitor, images), outputs_for(api.Monitor(refitted), images)
    assert [any(output.topic == "t.incidents" for output in outputs) for outputs in (before, after)] == [True, False]
    refitted.save(tmp_path / "bundle")
    assert api.replay(tmp_path / "bundle", store(tmp_path / "log", after)).verified


def test_labels_in_a_log_are_learned_compared_and_taken_back(cli, bundle, monitor, tmp_path):
    log = store(tmp_path / "log", outputs_for(monitor, [*grainy(30, 1), *static_images(5)]))
    assert "This log has no labels" in cli("refit", bundle, log, "--out", tmp_path / "new").err
    label(log, range(35), "fine")
    label(log, range(30, 35), "real")
    status, out, _ = cli("refit", bundle, log, "--out", tmp_path / "new")
    record = json.loads(cli("inspect", tmp_path / "new", "--json").out)["refit"]
    assert (status, record["parent"], record["real"]) == (0, monitor.model_id, {"images": 5, "before": 5, "after": 5})
    assert 0 < record["fine"]["after"] < 12  # had they not been held out, none would be flagged
    assert f"marked fine 30 of 30 {record['fine']['after']} of 30" in " ".join(out.split())
    label(log, range(30), None)
    again = api.refit(tmp_path / "new", log)
    assert (flagged(again, grainy(30, 1)), len(again.lineage)) == (1, 3)


def test_the_comparison_counts_an_image_once_and_uses_the_saved_bundles_method(monitor, tmp_path):
    log = store(tmp_path / "log", outputs_for(monitor, [*grainy(8, 1)] * 5))
    label(log, range(40), "fine")
    counts = api.refit(monitor, log).refit.fine
    assert (counts["images"], counts["before"]) == (8, 8)
    assert counts["after"] <= 4


def test_recalibrate_leaves_out_every_copy_of_what_is_labelled_real(monitor, tmp_path):
    log = store(tmp_path / "log", outputs_for(monitor, [*grainy(20, 1), *normal_images(300, 7), *grainy(20, 1)]))
    assert flagged(api.recalibrate(monitor, log), grainy(50, 2)) < 0.5
    label(log, range(20), "real")
    new = api.recalibrate(monitor, log)
    assert (new.recalibration.rows, flagged(new, grainy(50, 2))) == (300, 1)


@pytest.mark.long
def test_labelling_every_false_alarm_fine_does_not_raise_the_rate(monitor, tmp_path):
    log = store(tmp_path / "log", outputs_for(monitor, normal_images(1000, 7)))
    old = api.recalibrate(monitor, log, false_alarm_rate=0.03)
    label(log, np.argsort(api.read_log(log).sort_by("offset")["score"].to_numpy())[-30:], "fine")
    new = api.refit(old, log)
    for bundle in (new, api.recalibrate(new, log)):
        assert flagged(bundle, normal_images(3000, 8)) == pytest.approx(0.03, abs=0.012)


def test_a_released_bundle_learns_what_is_fine_and_says_what_it_cannot(cli, tmp_path):
    folders = [write_folder(tmp_path / name, grainy(15, seed)) for seed, name in enumerate("ab")]
    real = write_folder(tmp_path / "real", static_images(5))
    flags = ("--fine", folders[0], "--fine", folders[1], "--real", real, "--out", tmp_path / "new")
    status, out, err = cli("refit", FORMAT_1 / "bundle", *flags)
    assert (status, "30 images marked fine" in out, "Recalibrate it first" in err) == (0, True, True)
    assert (flagged(tmp_path / "new", grainy(15, 1)), flagged(tmp_path / "new", static_images(5))) == (0, 1)


def test_what_cannot_be_learned_from_is_refused(monitor, tmp_path):
    other = store(tmp_path / "log", outputs_for(api.Monitor(FORMAT_1 / "bundle"), static_images(3)))
    label(other, range(3), "fine")
    for bundle, keywords, message in [
        (monitor, {}, "This needs labels"),
        (monitor, {"fine": grainy(2, 1), "real": grainy(2, 1)}, "are the same image"),
        (monitor, {"fine": [b"no image"]}, "No image of --fine could be read"),
        (monitor, {"fine": 0 * grainy(2, 1)}, "is a blank frame"),
        (monitor, {"log_dir": other}, "None of the 3 labelled images"),
        (monitor, {"log_dir": tmp_path / "nowhere"}, "There is no log"),
        (camera_monitor(), {"fine": grainy(2, 1)}, "lpath-stream accept"),
    ]:
        with pytest.raises(api.UsageError, match=message):
            api.refit(bundle, **keywords)

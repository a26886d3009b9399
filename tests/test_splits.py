import numpy as np
import pytest
from PIL import Image

from lpath_stream import UsageError, fit
from lpath_stream.model.fitting.scenes import BETWEEN_SCENES, find_scenes
from lpath_stream.model.fitting.strategies.held_out import held_out_budget, held_out_split
from lpath_stream.scoring.scorer_fitting import Reference, fit_scorer
from lpath_stream.scoring.view import ViewSpec
from tests.pictures import encode, normal_images


def choose_rate(scenes, images, asked):
    return held_out_budget(scenes, images, asked).rate(asked)


def scenes_of(images):
    return find_scenes(images.__getitem__, np.arange(len(images)))


def textures(count, side, rng):
    cells = rng.integers(40, 215, (count, side // 5, side // 5, 3), dtype=np.uint8)
    return np.stack([Image.fromarray(part).resize((side, side), Image.Resampling.BICUBIC) for part in cells])


def with_noise(images, rng):
    return rng.normal(images, 2).clip(0, 255).astype(np.uint8)


def clips(count, frames, shake, seed=0):
    rng = np.random.default_rng(seed)
    views = textures(count, 32 + shake, rng).repeat(frames, axis=0)
    corners = rng.integers(shake + 1, size=(len(views), 2))
    return with_noise([view[y : y + 32, x : x + 32] for view, (y, x) in zip(views, corners, strict=True)], rng)


@pytest.mark.parametrize(("count", "frames", "shake"), [(100, 5, 0), (100, 5, 3), (30, 50, 0), (45, 80, 2)])
def test_the_frames_of_a_clip_are_one_scene(count, frames, shake):
    scenes = scenes_of(clips(count, frames, shake)).reshape(count, frames)
    assert (scenes == scenes[:, :1]).all()
    assert len(set(scenes[:, 0])) >= 0.95 * count


@pytest.mark.parametrize(("count", "copies"), [(1000, 3), (20, 100)])
def test_near_copies_are_one_scene_in_any_order_and_in_a_large_set(count, copies):
    order = np.random.default_rng(0).permutation(count * copies)
    scenes = scenes_of(clips(count, copies, shake=0)[order])[np.argsort(order)].reshape(count, copies)
    assert (scenes == scenes[:, :1]).all()
    assert len(set(scenes[:, 0])) == count


@pytest.mark.parametrize("speed", [1, 3])
def test_one_long_pan_is_cut_into_scenes_with_frames_left_out_between(speed):
    rng = np.random.default_rng(0)
    strip = np.concatenate(textures(30, 100, rng)[:, :32], axis=1)
    scenes = scenes_of(with_noise([strip[:, left : left + 32] for left in range(0, 900 * speed, speed)], rng))
    touching = (scenes[:-1] != scenes[1:]) & (scenes[:-1] != BETWEEN_SCENES) & (scenes[1:] != BETWEEN_SCENES)
    assert 50 < scenes.max() < 100
    assert np.mean(scenes == BETWEEN_SCENES) < 0.4
    assert not touching.any()


@pytest.mark.parametrize("cameras", [1, 3, 40])
def test_the_shots_of_fixed_cameras_are_each_a_scene(cameras):
    rng = np.random.default_rng(0)
    shots = textures(cameras, 32, rng).repeat(100, axis=0) * 0.85 + textures(cameras * 100, 32, rng) * 0.15
    assert scenes_of(with_noise(shots, rng)).max() + 1 >= 0.98 * len(shots)


@pytest.mark.parametrize("frames", [1, 4])
@pytest.mark.parametrize("count", [40, 41, 197, 198, 200, 1000, 30_000])
def test_no_scene_is_in_two_splits_or_counts_twice_in_calibration(count, frames):
    scene_of = np.arange(count).repeat(frames)
    rate = choose_rate(count, len(scene_of), None)
    splits = held_out_split(scene_of, rate, 0)
    train, validation, calibration = (
        set(scene_of[part]) for part in (splits.train, splits.validation, splits.calibration)
    )

    assert len(train) + len(validation) + len(calibration) == len(train | validation | calibration)
    assert len(calibration) == len(splits.calibration) >= 1 / rate - 1
    assert not calibration & set(scene_of[splits.reference])
    assert len(set(zip(scene_of[splits.reference], splits.folds, strict=True))) == len(set(scene_of[splits.reference]))
    assert len(splits.train) >= 12


def test_a_scene_that_keeps_coming_back_is_always_trained_on():
    scene_of = np.append(np.arange(200), np.zeros(50, int))
    assert all(0 in scene_of[held_out_split(scene_of, 0.01, seed).train] for seed in range(20))


def test_the_error_says_how_many_more_images_are_enough():
    with pytest.raises(UsageError, match="Add 9 more"):
        choose_rate(scenes=140, images=400, asked=0.01)
    assert choose_rate(149, 409, 0.01) == 0.01


def test_a_few_near_copies_among_200_images_leave_the_rate_at_one_percent():
    assert choose_rate(scenes=180, images=200, asked=None) == choose_rate(180, 200, 0.01) == 0.01


@pytest.mark.long
def test_too_few_scenes_are_refused_with_the_way_out_for_fixed_cameras():
    frames = clips(12, 20, shake=0)
    with pytest.raises(UsageError, match=r"these 240 images count as 1[12].*--independent"):
        fit(frames)
    assert fit(frames, epochs=1, width=2, independent=True).false_alarm_rate == 0.01


@pytest.mark.long
def test_frames_in_a_folder_are_in_the_order_of_their_numbers(tmp_path):
    for number, frame in enumerate(clips(30, 7, shake=3)):
        (tmp_path / f"frame{number}.png").write_bytes(encode(frame))
    assert fit(tmp_path, epochs=1, width=2).bundle.report.scenes == 30


@pytest.mark.long
def test_the_rate_holds_on_new_scenes_only_because_frames_are_kept_together():
    def true_rate(seed, independent):
        frames = clips(80, 8, shake=0, seed=seed)
        splits = held_out_split(np.arange(len(frames)) if independent else scenes_of(frames), 0.1, seed)
        rows, fresh = (part[:, 8::16, 8::16, 0].reshape(-1, 4) for part in (frames, clips(100, 1, 0, seed + 100)))
        view = ViewSpec("corners", "standard", "knn", list("abcd"))
        reference = Reference(rows[splits.reference], splits.folds)
        scorer, _ = fit_scorer(dict.fromkeys("abcd"), [view], reference, rows[splits.calibration])
        return scorer.judge(fresh, 0.1).is_ood.mean()

    grouped, alone = (np.mean([true_rate(seed, independent) for seed in range(30)]) for independent in (False, True))
    assert grouped < 0.14 < 0.2 < alone  # the rate set, and two standard errors


def test_independent_images_are_each_a_scene():
    assert scenes_of(normal_images(500)).max() + 1 >= 495

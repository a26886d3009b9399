"""Fixed cameras, on the demo's made-up frames."""

import io
import tracemalloc
import zlib
from functools import cache
from itertools import islice

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from lpath_stream.demo.cameras import FRAMES_A_DAY, frames, knock, smear
from lpath_stream.errors import NewerReleaseError
from lpath_stream.inputs.descriptors import DESCRIPTOR_BYTES, descriptor_of
from lpath_stream.stream.detectors.camera.camera import Camera
from lpath_stream.stream.detectors.camera.known import KnownCameras, looks_like_fixed_camera

RATE = 0.01
FITTED = 2 * FRAMES_A_DAY
MORNING = 3 * FRAMES_A_DAY - 8
NOTHING_KNOWN = KnownCameras.fit(np.zeros((0, DESCRIPTOR_BYTES), np.uint8))


@cache
def pictures(camera="pagoda", count=5 * FRAMES_A_DAY):
    return list(islice(frames(camera), count))


@cache
def healthy():
    return descriptors(pictures())


@cache
def known():
    return KnownCameras.fit(healthy()[:FITTED])


@cache
def morning_pieces():
    camera = Camera()
    watch(camera, healthy()[FITTED:MORNING])
    return camera.changed_pieces()


@pytest.fixture
def camera():
    """A healthy camera whose next frame is MORNING."""
    return Camera.from_pieces(morning_pieces())


def descriptors(images):
    return np.array([descriptor_of(image) for image in images])


def spoiled(spoil, start=0, count=14):
    return descriptors(map(spoil, pictures()[MORNING + start :][:count]))


def watch(camera, stream, known_cameras=None, rate=RATE):
    return [camera.observe(descriptor, known_cameras or known(), rate) for descriptor in stream]


def changes(observations):
    return [(change.kind, change.opens) for seen in observations for change in seen.changes]


def first_words(observations):
    return next(change.reasons[0].words for seen in observations for change in seen.changes)


def defocus(image):
    return image.filter(ImageFilter.GaussianBlur(1.5))


def cover(image, box=(0, 0, 128, 192), colour="grey"):
    covered = image.copy()
    covered.paste(colour, box)
    return covered


def pink(image):
    return image.convert("RGB", (1.15, 0, 0, 0, 0, 0.85, 0, 0, 0, 0, 1.05, 0))


def black(image):
    return image.point(lambda level: level // 32)


def encoded(image, quality):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(quality))
    return Image.open(file)


def with_clock(image, second):
    stamped = image.copy()
    ImageDraw.Draw(stamped).text((4, 4), f"2024-05-01 12:00:{second:02}", fill="white")
    return stamped


@cache
def still_room(count=150):
    rng, room = np.random.default_rng(0), np.asarray(pictures()[0])
    noisy = (room + rng.integers(-2, 3, (*room.shape[:2], 1)) for _ in range(count))
    return descriptors(encoded(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), 85) for pixels in noisy)


@pytest.mark.parametrize("size", [(1, 1), (8, 8), (90, 700), (1920, 1080)])
def test_a_picture_of_any_size_has_a_look_that_can_be_watched(camera, size):
    descriptor = descriptor_of(pictures()[0].resize(size))
    assert (descriptor.dtype, descriptor.shape) == (np.uint8, (DESCRIPTOR_BYTES,))
    assert 0 <= watch(camera, [descriptor])[0].p_value <= 1


def test_a_known_camera_is_watched_at_once_and_its_dusks_open_nothing():
    seen = watch(Camera(), healthy()[FITTED:], KnownCameras.from_arrays(known().arrays()))
    assert not any(one.is_learning for one in seen)
    assert changes(seen) == []


def test_the_share_flagged_follows_the_rate():
    seen = watch(Camera(), healthy()[FITTED:], rate=0.1)
    assert all(one.is_ood == (one.p_value <= 0.1) == bool(one.reasons) for one in seen)
    assert 0.05 < np.mean([one.is_ood for one in seen]) < 0.2


def test_an_unseen_camera_learns_unflagged_and_is_then_watched():
    garden = pictures("garden", 112)
    seen = watch(Camera(), descriptors([*garden[:100], *map(knock, garden[100:])]))
    assert seen[0].is_learning
    assert not any(one.is_ood for one in seen if one.is_learning)
    assert changes(seen) == [("moved", True)]


@pytest.mark.parametrize("start", [-50, 150], ids=["by day", "by night"])
def test_a_camera_that_learned_in_one_light_opens_nothing_in_the_other(start):
    stream = descriptors(islice(frames("lake", start + 400, frames_a_day=400), 220))
    assert changes(watch(Camera(), stream, NOTHING_KNOWN)) == []


def test_cameras_fitted_together_are_told_apart():
    garden = descriptors(pictures("garden", 112)[:FITTED])
    in_turn = np.stack([healthy()[:FITTED], garden], axis=1).reshape(-1, DESCRIPTOR_BYTES)
    both = KnownCameras.fit(in_turn)
    assert len(both.by_key) == 2
    assert changes(watch(Camera(), [*healthy()[:3], *spoiled(knock)], both)) == [("moved", True)]


def test_only_a_steady_view_looks_like_a_fixed_camera():
    corners = np.random.default_rng(0).integers(0, 100, (40, 2)).tolist()
    assert looks_like_fixed_camera(healthy()[:FITTED])
    assert not looks_like_fixed_camera(descriptors(pictures()[0].crop((x, y, x + 90, y + 90)) for x, y in corners))


@pytest.mark.parametrize(
    ("spoil", "kind", "words"),
    [
        (knock, "moved", "shifted about 6% to the left"),
        (lambda image: image.rotate(8), "moved", "tilted about 8° anticlockwise"),
        (lambda image: image.resize(image.size, box=(21, 16, 235, 176)), "moved", "zoomed in about 20%"),
        (cover, "obstructed", "the left half"),
        (lambda image: cover(image, (0, 96, 256, 192), "white"), "obstructed", "the lower half"),
        (lambda image: cover(image, (0, 0, 256, 192)), "obstructed", "the whole view"),
        (smear, "obstructed", "the left"),
        (defocus, "blurred", "out of focus"),
        (lambda image: image.reduce(2), "blurred", "about 128 px"),
        (pink, "colour", "a pink cast"),
        (lambda image: Image.merge("RGB", image.split()[::-1]), "colour", "swapped"),
        (lambda image: image.convert("L").convert("RGB"), "colour", "stuck in grey"),
        (black, "exposure", "black"),
        (lambda image: image.point(lambda level: min(255, 200 + 2 * level)), "exposure", "burnt out"),
    ],
)
def test_a_fault_opens_one_incident_in_plain_words(camera, spoil, kind, words):
    seen = watch(camera, spoiled(spoil))
    assert changes(seen) == [(kind, True)]
    assert words in first_words(seen)


def test_a_lasting_change_of_no_other_kind_is_drift():
    camera = Camera()
    watch(camera, still_room()[:100], NOTHING_KNOWN)
    rng, room = np.random.default_rng(0), np.asarray(pictures()[0])
    tiles = room.reshape(6, 32, 8, 32, 3)[:, ::-1, :, ::-1].reshape(room.shape)  # the same light, other things
    stream = descriptors(Image.fromarray(tiles ^ rng.integers(0, 2, tiles.shape, np.uint8)) for _ in range(20))
    endless = np.tile(stream, (8, 1))
    assert "drift" in dict(changes(watch(camera, endless, NOTHING_KNOWN)))


def test_a_growing_fault_does_not_teach_itself(camera):
    stream = descriptors(knock(image, 0.06 * step / 50) for step, image in enumerate(pictures()[MORNING:][:50]))
    assert changes(watch(camera, stream)) == [("moved", True)]


def test_a_fault_is_flagged_as_long_as_it_lasts_and_closes_after_the_repair(camera):
    lasting = 2 * FRAMES_A_DAY
    faulty = watch(camera, spoiled(cover, count=lasting))
    repaired = watch(camera, healthy()[MORNING + lasting :])
    assert all(one.is_ood for one in faulty)
    assert changes(faulty) == [("obstructed", True)]
    assert changes(repaired) == [("obstructed", False)]
    assert [(at + 1, one.changes[0].frames) for at, one in enumerate(repaired) if one.changes] == [(5, 5)]


@pytest.mark.parametrize(
    ("first", "second", "kinds"),
    [
        (pink, cover, ("colour", "obstructed")),
        (knock, cover, ("moved", "obstructed")),
        (knock, defocus, ("moved", "blurred")),
        (cover, defocus, ("obstructed", "blurred")),
        (defocus, knock, ("blurred", "moved")),
        (cover, black, ("obstructed", "exposure")),
    ],
)
def test_an_open_incident_does_not_hide_a_second_fault(camera, first, second, kinds):
    stream = [*spoiled(first, count=10), *spoiled(lambda image: second(first(image)), 10, 12)]
    assert changes(watch(camera, stream)) == [(kind, True) for kind in kinds]


def test_a_knock_shows_beside_a_cover_that_stays_on_the_lens(camera):
    stream = [*spoiled(cover, count=10), *spoiled(lambda image: cover(knock(image)), 10, 12), *spoiled(cover, 22, 16)]
    assert changes(watch(camera, stream)) == [("obstructed", True), ("moved", True), ("moved", False)]


@pytest.mark.parametrize("seen", [0, 5])
def test_a_planned_move_can_be_accepted_before_it_opens(camera, seen):
    watch(camera, spoiled(knock, count=seen))
    assert camera.accept() == ()
    assert changes(watch(camera, spoiled(knock, seen, 30))) == []


def test_accept_makes_the_new_view_normal_and_the_old_one_a_fault(camera):
    watch(camera, spoiled(knock, count=10))
    assert [(change.kind, change.opens) for change in camera.accept()] == [("moved", False)]
    assert changes(watch(camera, spoiled(knock, 10, 60))) == []
    assert camera.open_kinds == ()
    assert "to the right" in first_words(watch(camera, healthy()[MORNING + 70 :]))


def test_an_accepted_freeze_does_not_open_again(camera):
    watch(camera, [healthy()[MORNING]] * 20)
    assert [change.kind for change in camera.accept()] == ["frozen"]
    assert changes(watch(camera, [healthy()[MORNING]] * 50)) == []


@pytest.mark.parametrize(
    "show",
    [lambda image, _: image, with_clock, lambda image, step: encoded(image, 70 + step * step % 23)],
    ids=["as it was", "with a running clock", "re-encoded"],
)
def test_a_frozen_picture_opens_and_closes(camera, show):
    frozen = descriptors(show(pictures()[MORNING], step) for step in range(25))
    assert changes(watch(camera, [*frozen, *healthy()[MORNING + 4 :][:8]])) == [("frozen", True), ("frozen", False)]


def test_a_still_room_is_not_frozen_even_with_four_of_each_frame():
    stream = [*still_room()[:130], *np.repeat(still_room()[130:], 4, axis=0)]
    assert changes(watch(Camera(), stream, NOTHING_KNOWN)) == []


def test_something_passing_close_in_video_opens_nothing():
    camera = Camera()
    watch(camera, still_room()[:100], NOTHING_KNOWN)
    seen = watch(camera, descriptors(cover(pictures()[0], (4 * step, 0, 4 * step + 128, 192)) for step in range(30)))
    assert any(one.is_ood for one in seen)
    assert changes(seen) == []


def test_a_camera_restored_at_every_frame_goes_on_as_one_that_never_stopped():
    stream = [*healthy()[MORNING - 56 : MORNING], *spoiled(knock), *healthy()[MORNING + 14 :][:10]]
    steady, restored, pieces = Camera(), Camera(), {}
    for descriptor in stream:
        assert watch(restored, [descriptor]) == watch(steady, [descriptor])
        written = restored.changed_pieces()
        assert len(written) <= 5
        assert len(written[0]) <= 3500
        pieces |= written
        restored = Camera.from_pieces(pieces)
    assert restored.changed_pieces().keys() == {0}  # the header alone
    assert steady.changed_pieces() == pieces


@pytest.mark.parametrize(
    "damage",
    [
        lambda pieces: {**pieces, 0: pieces[0][:-1]},
        lambda pieces: {**pieces, 1: pieces[1][:9] + bytes([pieces[1][9] ^ 1]) + pieces[1][10:]},
        lambda pieces: {**pieces, 1: pieces[2]},
        lambda pieces: {0: pieces[0]},
    ],
    ids=["cut short", "a flipped bit", "misplaced", "missing"],
)
def test_damaged_pieces_are_refused(damage):
    with pytest.raises(ValueError, match="piece"):
        Camera.from_pieces(damage(morning_pieces()))


def test_pieces_of_a_newer_release_ask_for_an_upgrade():
    newer = b"\x02" + morning_pieces()[0][1:-4]
    with pytest.raises(NewerReleaseError, match="upgrade"):
        Camera.from_pieces({0: newer + zlib.crc32(newer).to_bytes(4, "little")})


def test_a_camera_takes_at_most_270_kb():
    stream, known_cameras, camera = healthy()[FITTED:], known(), Camera()
    watch(camera, stream, known_cameras)
    pieces = camera.changed_pieces()
    tracemalloc.start()
    copies = [Camera.from_pieces(pieces) for _ in range(4)]
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sum(map(len, pieces.values())) < 270_000
    assert used / len(copies) < 270_000

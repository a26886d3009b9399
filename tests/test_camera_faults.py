"""What lies on a lens, feeds that loop or lose packets, and the changes of light that must page nobody."""

from itertools import islice

import numpy as np
import pytest
from PIL import Image

from benchmarks.cameras.feeds import in_h264
from benchmarks.cameras.lens_faults import LENS
from lpath_stream.demo.cameras import frames
from lpath_stream.stream.detectors.camera.camera import Camera
from tests.test_cameras import (
    MORNING,
    NOTHING_KNOWN,
    RATE,
    changes,
    cover,
    descriptors,
    encoded,
    first_words,
    healthy,
    morning_pieces,
    pictures,
    spoiled,
    still_room,
    watch,
)

ONE = {kind: [(kind, True), (kind, False)] for kind in ("obstructed", "frozen")}


@pytest.fixture
def camera():
    return Camera.from_pieces(morning_pieces())


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("scattered dirt", "dirt"),
        ("a small cover, dark", "part of the view is covered"),
        ("stripes", "stripes"),
        ("stripes in half of the frames", "stripes"),
    ],
)
def test_part_of_a_view_that_is_spoiled_is_one_incident(camera, name, words):
    rng = np.random.default_rng(0)
    stream = [*spoiled(lambda image: LENS[name].spoil(image, 1, rng), count=36), *healthy()[MORNING + 36 :][:24]]
    seen = watch(camera, stream)
    assert changes(seen) == ONE["obstructed"]
    assert words in first_words(seen)


def test_drops_that_are_never_in_the_same_place_are_one_incident(camera):
    rngs = map(np.random.default_rng, range(99))

    def wet(image):
        for rng in islice(rngs, 4):
            image = LENS["drops"].spoil(image, 1, rng)
        return image

    stream = [*spoiled(wet, count=12), *healthy()[MORNING + 12 :][:7], *spoiled(wet, 19, 6), *healthy()[MORNING + 25 :]]
    seen = watch(camera, stream[:48])
    assert (changes(seen), first_words(seen)) == (ONE["obstructed"], "there are drops or dirt on the lens")


def test_a_thing_that_is_put_into_the_scene_is_no_fault(camera):
    thing = pictures("garden", 112)[10].resize((70, 90))
    assert changes(watch(camera, spoiled(lambda image: cover(image, (40, 90), thing), count=24))) == []


def test_lamps_that_stay_off_are_no_cover():
    def lower_half(change):
        room, camera = np.array(pictures()[0]), Camera()
        room[96:] = change(room[96:])
        watch(camera, still_room()[:100], NOTHING_KNOWN)
        stream = descriptors(with_noise(Image.fromarray(room), seed) for seed in range(60))
        return changes(watch(camera, stream, NOTHING_KNOWN))

    assert (lower_half(lambda half: 12 + half // 40), lower_half(lambda half: 12)) == ([], [("obstructed", True)])


@pytest.mark.parametrize("count", [3, 15])
def test_frames_that_a_producer_sends_again_open_nothing(count):
    stream = [*still_room()[:120], *still_room()[120 - count :]]
    assert changes(watch(Camera(), stream, NOTHING_KNOWN)) == []


def with_noise(image, seed):
    noise = np.random.default_rng(seed).integers(-2, 3, (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def traffic(steps):
    boxes = ((step, (3 * step % 220, 60 + step // 2, 3 * step % 220 + 30, 90 + step // 2)) for step in steps)
    return [with_noise(cover(pictures()[0], box, "white"), step) for step, box in boxes]


@pytest.mark.parametrize("is_encoded_anew", [False, True])
def test_a_loop_is_one_incident_that_says_its_length(is_encoded_anew):
    rng, looped = np.random.default_rng(0), traffic(range(80, 110)) * 2
    looped = [encoded(image, rng.integers(70, 96)) for image in looped] if is_encoded_anew else looped
    stream, camera = descriptors([*traffic(range(110)), *looped, *traffic(range(110, 140))]), Camera()
    seen = [camera.observe(one, NOTHING_KNOWN, RATE, 20, 10**12 + 100 * at) for at, one in enumerate(stream)]
    assert (changes(seen), first_words(seen)) == (ONE["frozen"], "the picture is repeating its last 3 seconds")


@pytest.mark.parametrize("place", [lambda step: 40 * (step % 10 < 5), lambda step: 4 * abs(step % 30 - 15)])
def test_a_blinking_light_and_a_pendulum_are_no_loop(place):
    shown = (cover(pictures()[0], (place(step), 90, place(step) + 25, 120), "white") for step in range(170))
    stream = descriptors(map(with_noise, shown, range(170)))
    assert changes(watch(Camera(), stream, NOTHING_KNOWN)) == []


def test_a_freeze_outlasts_its_key_frames():
    stream = [*traffic(range(100)), *traffic([100]) * 100, *traffic(range(101, 150))]
    assert changes(watch(Camera(), descriptors(in_h264(stream, 25)), NOTHING_KNOWN)) == ONE["frozen"]


def test_a_first_night_may_be_black_but_not_for_over_a_day():
    day = list(islice(frames("lake", 350, frames_a_day=400), 110))
    dusk = [image.point(lambda level, step=step: int(level * 0.75**step)) for step, image in enumerate(day[-14:])]
    stream, camera = descriptors([*day[:96], *dusk, *[day[0].point(lambda level: 0)] * 90]), Camera()
    seen = [camera.observe(one, NOTHING_KNOWN, RATE, 20, 10**12 + 1_200_000 * at) for at, one in enumerate(stream)]
    assert (changes(seen[:170]), changes(seen)) == ([], [("exposure", True)])
    assert "for over a day" in first_words(seen)

"""Made-up cameras that go wrong every few dozen frames, so that some incident is always about to open or close."""

import io
import itertools
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from PIL import Image

import lpath_stream as api
from lpath_stream.demo.cameras import FRAMES_A_DAY, VIEWS, frames, knock, smear

LOOP = 2 * FRAMES_A_DAY
BAD_SHARE = 0.02
SPOILERS = {"knocked": knock, "smeared": smear}
TROUBLES = (*SPOILERS, "frozen", "broken")


@cache
def jpeg(view: str, number: int, trouble: str | None = None) -> bytes:
    frame: Image.Image = next(frames(view, number))
    (SPOILERS[trouble](frame) if trouble in SPOILERS else frame).save(file := io.BytesIO(), "JPEG", quality=75)
    return file.getvalue()


def camera(index: int, rng: random.Random) -> Iterator[tuple[bytes | None, bool]]:
    """Each message, and whether it is a whole image."""
    view, numbers = list(VIEWS)[index % len(VIEWS)], itertools.cycle(range(LOOP))
    for trouble in itertools.islice(itertools.cycle(TROUBLES), index, None):
        for state, length in ((None, rng.randint(8, 40)), (trouble, rng.randint(12, 24))):
            still = next(numbers)
            for number in itertools.islice(numbers, length):
                image = jpeg(view, still if state == "frozen" else number, state if state in SPOILERS else None)
                if state == "broken" or rng.random() < BAD_SHARE:
                    yield rng.choice([None, b"", b"no image", b'{"image": ', image[: len(image) // 2]]), False
                else:
                    yield image, True


def fit_bundles(profile: str) -> list[api.Bundle]:
    """Returns two bundles to swap between. The sources' state goes on from one to the other."""
    images = [jpeg(view, number) for view in list(VIEWS)[:2] for number in range(LOOP)]  # the third must learn
    bundle = api.fit(images, profile, epochs=1, width=2, independent=True).bundle
    return [replace(bundle, false_alarm_rate=rate) for rate in (0.05, 0.1)]

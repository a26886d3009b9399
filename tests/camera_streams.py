"""Made-up cameras, and a bundle that knows two of them."""

from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest

import lpath_stream as api
from benchmarks.incidents.streams import batch_of
from lpath_stream.demo.cameras import frames
from tests.pictures import encode

FITTED = 60


@cache
def jpegs(camera, start, count, spoil=None):
    return [
        encode(spoil(frame) if spoil else frame, "JPEG", quality=85) for frame in islice(frames(camera, start), count)
    ]


@cache
def camera_monitor():
    images = [*jpegs("pagoda", 0, FITTED), *jpegs("lake", 0, FITTED)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lpath_stream.model.fitting.fault_trial.MAX_SLOW_IMAGES", 3)
        return api.fit(images, "camera", epochs=1, width=2, device="cpu")


@cache
def _descriptors():
    preprocessing = camera_monitor().bundle.preprocessing
    return preprocessing.descriptors(np.array([preprocessing.pixels(frame) for frame in jpegs("pagoda", 96, 48)]))


def camera_batch(stream, sources, turn, wall):
    """The next records of a stream: the same frame from each of these sources, without a timestamp."""
    count = len(sources)
    batch = batch_of(np.zeros((count, len(camera_monitor().bundle.scorer.statistics)), np.float32), stream.next_offset)
    times = {"timestamps": np.full(count, -1), "observed_at": np.full(count, wall)}
    return replace(batch, sources=sources, descriptors=_descriptors()[[turn % 48] * count], **times)


def told(incidents):
    return [(incident.source, incident.kind, incident.state) for incident in incidents]

"""Embeddings of a few classes, and the messages of a serving function."""

import base64
import json

import numpy as np

DIMENSIONS, CLASSES = 48, 4
CENTRES = np.random.default_rng(0).normal(size=(CLASSES + 2, DIMENSIONS))


def embeddings(count, seed=0, classes=range(CLASSES)):
    """Returns vectors and their classes. The classes from CLASSES on are new."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(classes), count)
    return (CENTRES[labels] + 0.5 * rng.normal(size=(count, DIMENSIONS))).astype(np.float32), labels


def packed(vector):
    return base64.b64encode(np.asarray(vector, "<f4").tobytes()).decode()


def message(vector, **fields):
    return json.dumps({"embedding": packed(vector), **fields}).encode()

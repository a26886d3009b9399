"""Keys, and signed logs of two customers and of two cameras."""

import json
from functools import cache

import pytest

from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log.signing import load_signing_key, make_keys
from lpath_stream.worker.outputs.chains import Chains
from tests.camera_streams import camera_monitor, jpegs
from tests.logs import outputs_for


@pytest.fixture(scope="session", name="keys")
def keys_fixture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("old", "new"):
        make_keys(folder / name)
    return folder


def signed_outputs(monitor, key, images, **settings):
    return outputs_for(monitor, images, 7, chains=Chains(TopicInfo("t", None, 1), load_signing_key(key)), **settings)


@cache
def camera_outputs(key):
    """Three days of two cameras, which the bundle knows."""
    frames = [frame for pair in zip(jpegs("pagoda", 0, 90), jpegs("lake", 0, 90), strict=True) for frame in pair]
    return signed_outputs(camera_monitor(), key, frames, sources=["door", "gate"])


def edit_checkpoint(log, change):
    state = json.loads((log / "_checkpoint.json").read_text())
    change(state)
    (log / "_checkpoint.json").write_text(json.dumps(state))

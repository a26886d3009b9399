"""The worker, `backtest` and `replay` give the outputs that are recorded in fixtures/golden.

After a deliberate change to a rule, record them again with `RECORD_GOLDEN=1 scripts/test tests/test_golden.py`.
"""

import json
import os
from itertools import zip_longest
from pathlib import Path

import pytest
from kafka import KafkaProducer

import lpath_stream as api
from lpath_stream.demo.cameras import knock
from tests.camera_streams import jpegs
from tests.pictures import encode, normal_images, static_images

FIXTURES = Path(__file__).parent / "fixtures"
BUNDLES = {"default": FIXTURES / "format-2/bundles/small-images", "camera": FIXTURES / "format-2/bundles/camera"}
START_MS = 1_780_000_000_000
NO_IMAGE = b"no image"


def photo_sources():
    normal, static = [*map(encode, normal_images(260, seed=5))], [*map(encode, static_images(15))]
    return {
        "drifts": normal[:20] + static + normal[20:200],
        "freezes": normal[200:210] + normal[210:211] * 25 + normal[211:220],
        "breaks": normal[220:230] + [NO_IMAGE] * 15,
        None: normal[230:],
    }


def camera_sources():
    return {
        "moves": jpegs("pagoda", 0, 104) + jpegs("pagoda", 104, 14, knock) + jpegs("pagoda", 118, 8),
        "freezes": jpegs("lake", 0, 100) + jpegs("lake", 100, 1) * 24 + jpegs("lake", 101, 6),
        "breaks": jpegs("lake", 0, 3) + [NO_IMAGE] * 15,
    }


SOURCES = {"default": photo_sources, "camera": camera_sources}


def send_in_turn(sources, topic, address):
    turns = zip_longest(*([(name, value) for value in values] for name, values in sources.items()))
    records = [record for turn in turns for record in turn if record]
    with KafkaProducer(bootstrap_servers=address) as producer:
        for offset, (name, value) in enumerate(records):
            producer.send(topic, value, name and name.encode(), partition=0, timestamp_ms=START_MS + offset)


def outputs_of(bundle, sources, topic, address):
    kafka = {"topic": topic, "bootstrap_servers": address}
    send_in_turn(sources, topic, address)
    settings = {"source_from": "key", "batch_size": 50, "silent_after": 0, "device": "cpu", "exit_when_idle": 0.3}
    api.Worker(bundle, **settings, **kafka).run()
    rows, notices = api.read_log(**kafka).to_pylist(), list(api.read_alerts(follow=False, **kafka))
    backtest = api.backtest(bundle, next(iter(sources.values())), device="cpu")
    return {
        "scores": [round(row["score"], 3) for row in rows],
        "learning": sum(bool(row.get("is_learning")) for row in rows),
        "alerts": [
            f"{alert.message['offset']} {alert.source} {alert.cause}: {alert.reasons[0].text}"
            for alert in notices
            if isinstance(alert, api.Alert)
        ],
        "incidents": [
            f"{incident.message['offset']} {incident.source} {incident.kind} {incident.state}: "
            + "; ".join(reason.text for reason in incident.reasons)
            for incident in notices
            if isinstance(incident, api.Incident)
        ],
        "backtest": [*map(str, backtest.changes), str(backtest)],
        "replay": str(api.replay(bundle, **kafka)).splitlines(),
    }


@pytest.mark.parametrize("profile", BUNDLES)
def test_the_outputs_are_the_recorded_ones(profile, cluster, topics):
    found = outputs_of(BUNDLES[profile], SOURCES[profile](), topics.input, cluster.bootstrap_servers)
    file = FIXTURES / f"golden/{profile}.json"
    if os.environ.get("RECORD_GOLDEN"):
        file.write_text(json.dumps(found, indent=0) + "\n")
    recorded = json.loads(file.read_text())
    assert found.pop("scores") == pytest.approx(recorded.pop("scores"), rel=0.01, abs=0.02)  # CPUs round differently
    assert found == recorded

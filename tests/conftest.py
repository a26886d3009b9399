import gc
import logging
import os
import uuid
from typing import NamedTuple

import pytest
from filelock import FileLock

import lpath_stream
from benchmarks.untrained_mobilenet import untrained_mobilenet
from lpath_stream.cli.main import main
from lpath_stream.common.machine import usable_cores
from lpath_stream.features import contrast, fault_classifier
from lpath_stream.features.corruptions import copies
from lpath_stream.features.threads import limit_threads
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.local.jars import KafkaUnavailableError, find_kafka
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.topic_names import Topics
from lpath_stream.model.fitting.profiles import PROFILES
from tests.pictures import normal_images
from tests.programs import program
from tests.shared_broker import shared_broker

pytest.register_assert_rewrite("tests.kafka_tools")
for name in [name for name in os.environ if name.startswith("LPATH_")]:
    del os.environ[name]

# The real network would take a minute for each fit. Tests that need one name it.
PROFILES["default"].settings["embedding"] = "none"
# Most of a small fit is spent on corrupted copies. These images are simple enough for less.
fault_classifier.TRAINING = fault_classifier.TRAINING._replace(steps=150)
contrast.LEAST_STEPS, copies.MOST_COPIES_OF_ONE = 120, 3

# They go first, or one process would still be at them when the others are done.
SLOWEST_FILES = ("delivery", "security", "chaos", "demo", "stream_commands", "continuity", "worker", "operations")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def pytest_xdist_auto_num_workers(config):
    """A test with a broker waits for about half of its time, and each process costs seconds of imports."""
    return min(usable_cores() * (1 if config.option.markexpr == "not broker" else 2), 6)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "kafka" in item.fixturenames:
            item.add_marker(pytest.mark.broker)
    ranks = {name: rank for rank, name in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.stem.removeprefix("test_"), len(ranks)))


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk through all of torch


@pytest.fixture(autouse=True)
def _one_thread():
    """A command that ran in this process has given the network every core."""
    limit_threads(1)


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """The same for all of pytest-xdist's processes."""
    base = tmp_path_factory.getbasetemp()
    return base if worker_id == "master" else base.parent


@pytest.fixture(scope="session")
def bundle(shared_folder):
    path = shared_folder / "bundle"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            network = untrained_mobilenet(shared_folder / "network", narrowing=8, most_blocks=2)
            settings = {"embedding": network, "embedding_size": 128, "epochs": 2, "device": "cpu"}
            lpath_stream.fit(normal_images(600), **settings).save(path)
    return path


@pytest.fixture(scope="session")
def monitor(bundle):
    return lpath_stream.Monitor.load(bundle, device="cpu")


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process, which spares each test the import of torch."""
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    monkeypatch.setattr(logging.root, "handlers", [])

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
        return Outcome(status, *capsys.readouterr())

    yield run
    logging.getLogger("lpath_stream.worker.health.activity").setLevel(logging.NOTSET)  # `demo` quiets it


@pytest.fixture(scope="session")
def kafka():
    """Every test that uses or starts a broker asks for this, which also gives it the marker `broker`."""
    try:
        return find_kafka()
    except KafkaUnavailableError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def cluster(kafka, shared_folder):
    with shared_broker(shared_folder / "broker") as address:
        yield Cluster(address)


@pytest.fixture
def topics(cluster):
    """A new input topic with three partitions."""
    topics = Topics(f"images-{uuid.uuid4().hex[:8]}")
    with TopicAdmin(cluster) as admin:
        admin.ensure(topics.input, 3, {"retention.ms": "-1"})  # some tests send old timestamps
    return topics


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium-browser", "google-chrome")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in ("--headless", "--disable-gpu", "--disable-quic", *quiet, *as_root):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver

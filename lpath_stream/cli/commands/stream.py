"""The commands `demo`, `broker`, `send`, `run`, `doctor`, `alerts` and `accept`."""

import gc
import logging
import os
import signal
import sys
import tempfile
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import lpath_stream as api
from lpath_stream.cli import printing
from lpath_stream.cli.settings.precedence import Settings
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import usable_cores
from lpath_stream.common.wording import count
from lpath_stream.inputs.sources.settings import is_camera
from lpath_stream.settings.commands import ACCEPT, ALERTS, SEND
from lpath_stream.stream.rules import SETTLING_FRAMES
from lpath_stream.worker.settings import WORKER

log = get_logger(__name__)

MOST_THREADS = 4  # unless told otherwise; past it, more workers do better than a wider one
# A commit passes between threads a dozen times, and by default each pass may wait 5 ms for the interpreter lock.
SWITCH_SECONDS = 0.0005
YOUNG_OBJECTS = 50_000  # between collections. Under the usual 700, a batch's records are walked through again and again


def demo(settings: Settings) -> int:
    from lpath_stream.demo.story import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinds as Ctrl-C does
    if settings.log_level == "info":  # the demo prints its own progress, except for downloads
        levels = {"": logging.WARNING, ".worker.health.activity": logging.ERROR, ".kafka.local.jars": logging.INFO}
        for name, level in levels.items():
            logging.getLogger(f"lpath_stream{name}").setLevel(level)
    return 0 if run_demo(settings.out, settings.fault, settings.embedded) else 1


def broker(settings: Settings) -> int:
    from lpath_stream.kafka.local.broker import LocalBroker

    stop = stop_on_signal()
    with (
        tempfile.TemporaryDirectory(prefix="lpath-broker-") as scratch,
        LocalBroker(settings.data_dir or Path(scratch), settings.port, nodes=settings.nodes) as local,
    ):
        print(f"ready {local.address}")
        alive = list(local.nodes)
        while not stop.wait(0.2):
            for node in [node for node in alive if not node.running]:
                if not local.running:
                    raise node.failure("stopped by itself" if len(local.nodes) == 1 else "has lost too many nodes")
                log.warning("A node has stopped, and the others go on", address=node.address, log=str(node.log))
                alive.remove(node)
    return 0


def send(settings: Settings) -> int:
    if settings.dead_letters:
        sent, skipped = api.send(settings.source, **settings.keywords(SEND))
        gone = f"; the originals of {skipped:,} more are no longer in it" if skipped else ""
        print(f"Sent {count(sent, 'record')} to {settings.topic} again{gone}")
        return 1 if skipped else 0
    stop = stop_on_signal() if is_camera(settings.source) else None
    sent, skipped = api.send(settings.source, stop=stop, **settings.keywords(SEND))
    failures = f"; {skipped:,} could not be sent" if skipped else ""
    print(f"Sent {count(sent, 'image')} to {settings.topic}{failures}")
    return 1 if skipped else 0


def run(settings: Settings) -> int:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own pool would keep 30 MB more
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's products are small, and its idle threads would spin
    from lpath_stream.cli.commands.model import use_threads

    stop = stop_on_signal()
    use_threads(settings.threads or min(usable_cores(), MOST_THREADS))
    worker = api.Worker(settings.bundle, **settings.keywords(WORKER))
    if "torch" in sys.modules:  # its threads wait for each other, so they can't share cores with the decoders
        use_threads(settings.threads or max(1, min(usable_cores() // 2, MOST_THREADS)))
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()  # what is loaded by now stays, and each full collection would walk through it
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        worker.run(stop)
    finally:
        gc.unfreeze()  # or libraries report their frozen objects as leaks at exit
    return 0


def doctor(settings: Settings) -> int:
    from lpath_stream.cli.commands.model import use_threads

    use_threads(settings.threads or 1)  # a worker may be running beside it
    diagnosis = api.doctor(settings.bundle, **settings.keywords(WORKER))
    printing.print_either({"passed": diagnosis.passed, **asdict(diagnosis)}, diagnosis, settings.json)
    return 0 if diagnosis.passed else 1


def alerts(settings: Settings) -> int:
    with closing(api.read_alerts(stop=stop_on_signal(), **settings.keywords(ALERTS))) as notices:
        for notice in notices:
            printing.print_either(notice.message, notice, settings.json)
    return 0


def accept(settings: Settings) -> int:
    answers = api.accept(**settings.keywords(ACCEPT))
    if answers:
        print(*answers, f"It is watched again after at most {SETTLING_FRAMES} frames of learning.", sep="\n")
    else:
        print("No worker is running, so the name was not checked. The next one takes it, if it knows that camera.")
    return 0

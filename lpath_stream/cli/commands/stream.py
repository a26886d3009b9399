"""`demo`, `send`, `run`, `alerts` and `accept`."""

import gc
import logging
import os
import signal
import sys
from contextlib import closing

import lpath_stream as api
from lpath_stream.cli import printing
from lpath_stream.cli.settings.precedence import Settings
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.common.machine import usable_cores
from lpath_stream.common.wording import count
from lpath_stream.inputs.sources.settings import is_camera
from lpath_stream.settings.commands import ACCEPT, ALERTS, SEND
from lpath_stream.stream.rules import SETTLING_FRAMES
from lpath_stream.worker.settings import WORKER

MOST_THREADS = 4  # unless told otherwise; past it, more workers do better than a wider one
# A commit passes between threads a dozen times, and by default each pass may wait 5 ms for the interpreter lock.
SWITCH_SECONDS = 0.0005


def demo(settings: Settings) -> int:
    from lpath_stream.demo.story import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinds as Ctrl-C does
    if settings.log_level == "info":  # the demo tells its own story, but a download needs saying
        levels = {"": logging.WARNING, ".worker.health.activity": logging.ERROR, ".kafka.local.jars": logging.INFO}
        for name, level in levels.items():
            logging.getLogger(f"lpath_stream{name}").setLevel(level)
    return 0 if run_demo(settings.out, settings.fault, settings.embedded) else 1


def send(settings: Settings) -> int:
    stop = stop_on_signal() if is_camera(settings.source) else None
    sent, skipped = api.send(settings.source, stop=stop, **settings.keywords(SEND))
    print(f"Sent {count(sent, 'image')} to {settings.topic}" + f"; {skipped:,} could not be sent" * bool(skipped))
    return 1 if skipped else 0


def run(settings: Settings) -> int:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own would keep 30 MB more
    from lpath_stream.cli.commands.model import use_threads

    stop = stop_on_signal()
    use_threads(settings.threads or min(usable_cores(), MOST_THREADS))
    worker = api.Worker(settings.bundle, **settings.keywords(WORKER))
    if "torch" in sys.modules:  # its threads wait for each other, so they can't share cores with the decoders
        use_threads(settings.threads or max(1, min(usable_cores() // 2, MOST_THREADS)))
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()  # what is loaded by now stays, and each full collection would walk through it
    worker.run(stop)
    return 0


def alerts(settings: Settings) -> int:
    with closing(api.read_alerts(stop=stop_on_signal(), **settings.keywords(ALERTS))) as notices:
        for notice in notices:
            printing.print_json(notice.message) if settings.json else print(notice)
    return 0


def accept(settings: Settings) -> int:
    answers = api.accept(**settings.keywords(ACCEPT))
    if answers:
        print(*answers, f"It is watched again after at most {SETTLING_FRAMES} frames of learning.", sep="\n")
    else:
        print("No worker is running, so the name was not checked. The next one takes it, if it knows that camera.")
    return 0

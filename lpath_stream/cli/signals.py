"""Turns SIGTERM and Ctrl-C into a request to finish."""

import signal
import threading
from types import FrameType

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def stop_on_signal() -> threading.Event:
    """Returns an event that the first signal sets. A second signal ends the process at once."""
    stop = threading.Event()

    def handle(number: int, frame: FrameType | None) -> None:
        for each in STOP_SIGNALS:
            signal.signal(each, signal.SIG_DFL)
        # The interrupted code may be inside `stop.wait`, holding the lock that `set` needs.
        threading.Thread(target=stop.set, daemon=True).start()

    for each in STOP_SIGNALS:
        signal.signal(each, handle)
    return stop

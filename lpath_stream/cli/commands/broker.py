"""`broker`."""

import tempfile
from pathlib import Path

from lpath_stream.cli.settings.precedence import Settings
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.kafka.local.broker import LocalBroker


def broker(settings: Settings) -> int:
    stop = stop_on_signal()
    with (
        tempfile.TemporaryDirectory(prefix="lpath-broker-") as scratch,
        LocalBroker(settings.data_dir or Path(scratch), settings.port) as local,
    ):
        print(f"ready {local.address}")
        while not stop.wait(0.2):
            if not local.running:
                raise local.failure("stopped by itself")
    return 0

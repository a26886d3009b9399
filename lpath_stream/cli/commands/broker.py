"""`broker`."""

import tempfile
from pathlib import Path

from lpath_stream.cli.settings.precedence import Settings
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.common.loggers import get_logger
from lpath_stream.kafka.local.broker import LocalBroker

log = get_logger(__name__)


def broker(settings: Settings) -> int:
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

"""Serves /metrics, /healthz and /readyz."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer

from prometheus_client import generate_latest

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.health.watchdog import Watchdog
from lpath_stream.worker.settings import HealthConfig

log = get_logger(__name__)


@contextmanager
def serving_status(health: HealthConfig, metrics: Metrics, watchdog: Watchdog) -> Iterator[None]:
    if health.metrics_port is None:
        yield
        return
    checks: dict[str, Callable[[], str | None]] = {"/healthz": watchdog.why_unhealthy, "/readyz": watchdog.why_unready}
    metrics.ready.set_function(lambda: watchdog.why_unready() is None)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if (route := self.path.partition("?")[0]) == "/metrics":
                status, body = 200, generate_latest(metrics.registry)
            elif route in checks:
                fault = checks[route]()
                status, body = 503 if fault else 200, f"{fault or 'ok'}\n".encode()
            else:
                status, body = 404, b"The routes are /metrics, /healthz and /readyz.\n"
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def handle(self) -> None:
            with suppress(OSError):  # a scraper that hangs up is no news
                super().handle()

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in health.metrics_host else socket.AF_INET
        server_bind = TCPServer.server_bind  # HTTPServer's own waits for a reverse lookup

    try:
        server = Server((health.metrics_host, health.metrics_port), Handler)
    except OSError as error:
        raise LPathError(
            f"Can't serve metrics on {health.metrics_host}:{health.metrics_port}: {error.strerror}. "
            "Choose another --metrics-port or --metrics-host."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, name="status", daemon=True).start()
        log.info("Serving /metrics, /healthz and /readyz", host=health.metrics_host, port=server.server_address[1])
        try:
            yield
        finally:
            server.shutdown()

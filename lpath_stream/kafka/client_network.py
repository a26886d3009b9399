"""Records why kafka-python's connections fail, through its private attributes."""

import socket
import ssl
import time
from functools import partial
from typing import Any, NamedTuple

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

READ_BYTES = 2**18


class ConnectionFailure(NamedTuple):
    address: str
    is_bootstrap: bool
    error: BaseException
    mechanisms: tuple[str, ...] = ()  # of SASL, as the broker listed them

    @property
    def is_refusal(self) -> bool:
        """Returns whether the failure is in authentication or the certificate, so that retrying can't help."""
        refused = isinstance(self.error, errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError)
        return refused or "CERTIFICATE_VERIFY_FAILED" in str(self.error)


class Network:
    """Creates a client's network layer and keeps its last failure. It is passed as the `kafka_client` setting."""

    def __init__(self) -> None:
        self.failure: ConnectionFailure | None = None  # of the latest attempt to connect
        self._client: KafkaNetClient | None = None

    def __call__(self, **config: Any) -> KafkaNetClient:
        selector = NetworkSelector(**config)
        self._client = KafkaNetClient(selector, _Manager(self, selector, **config), **config)
        return self._client

    def close(self) -> None:
        """Closes the network layer. A client whose constructor fails would leave its thread and sockets behind."""
        if self._client is not None:
            self._client.close()


def last_failure(client: Any) -> ConnectionFailure | None:
    failure: ConnectionFailure | None = client.config["kafka_client"].failure
    return failure


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    closed: bool
    _mechanisms: tuple[str, ...] = ()

    def __init__(self, network: Network, selector: NetworkSelector, /, **config: Any) -> None:
        super().__init__(selector, **config)
        self._network = network

    async def _build_transport(self, node: Any, timeout_at: float) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = partial(_receive, transport._sock)
        return transport

    async def _connect(self, node: Any, conn: Any, reset_backoff_on_connect: bool, timeout_at: float) -> None:
        def give_up() -> None:  # a TLS handshake has no timeout of its own
            if not conn.init_future.is_done:
                conn.close(errors.KafkaTimeoutError("no answer"))

        async def authenticate(*arguments: Any) -> None:  # the broker hangs up, and that would hide its answer
            send = conn._send_request
            conn._send_request = lambda *request, **keywords: send(*request, **keywords).add_callback(note_mechanisms)
            try:
                await log_in(*arguments)
            except errors.BrokerResponseError as error:
                self._note(node, error)
                raise
            finally:
                del conn._send_request

        def note_mechanisms(answer: object) -> None:
            self._mechanisms = tuple(getattr(answer, "mechanisms", self._mechanisms))

        def note_outcome(_: object) -> None:
            if not (is_last_moment and conn.init_future.failed() and self._network.failure):
                self._note(node, conn.init_future.exception)

        is_last_moment = timeout_at - time.monotonic() < 1  # then its timeout would hide the real cause
        log_in = conn._sasl_authenticate
        conn._sasl_authenticate = authenticate
        self._net.call_at(timeout_at, give_up)
        conn.init_future.add_both(note_outcome)
        await super()._connect(node, conn, reset_backoff_on_connect, timeout_at)

    def _note(self, node: Any, error: BaseException | None) -> None:
        if self.closed:
            return
        address = f"{node.host}:{node.port}"
        is_bootstrap = self.cluster.is_bootstrap(node.node_id)
        failure = ConnectionFailure(address, is_bootstrap, error, self._mechanisms) if error else None
        self._network.failure = failure
        if failure and failure.is_refusal and not self.bootstrapped:  # or it would try the password for 10 s
            self.closed = True


def _receive(connection: socket.socket) -> tuple[bytes, Exception | None]:
    """Reads all available bytes.

    The client's own version reads 4 KiB a call, and drops a response that arrives together with the disconnect.
    """
    parts = []
    error = errors.KafkaConnectionError("socket disconnected")
    try:
        while part := connection.recv(READ_BYTES):
            parts.append(part)
    except (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        error = None
    except OSError as cause:
        error = errors.KafkaConnectionError(cause)
    return b"".join(parts), None if parts else error  # the next read meets the end again

"""Loopback proxies in front of our own nodes. All their traffic goes through them, so any link can be broken."""

import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from lpath_stream.kafka.local.node import HOST

CLIENT_ID_AT = 14  # in a request, after its length in two bytes


@dataclass(frozen=True)
class Link:
    caller: str  # "node-1", or the client's id
    node: str
    ends: tuple[socket.socket, socket.socket]


@dataclass(frozen=True, eq=False)
class Break:
    """As in TCP, what is sent over a broken link waits, and arrives late unless the link is cut first."""

    takes: Callable[[Link], bool]
    answers_only: bool = False


def node_name(number: int) -> str:
    return f"node-{number}"


class Network:
    def __init__(self) -> None:
        self._listeners: list[socket.socket] = []
        self._links: set[Link] = set()
        self._breaks: list[Break] = []
        self._mended = threading.Condition()

    def proxy(self, number: int, port: int) -> int:
        """Returns the port that leads to this one."""
        self._listeners.append(listener := socket.create_server((HOST, 0)))
        threading.Thread(target=self._accept, args=(listener, node_name(number), port), daemon=True).start()
        return int(listener.getsockname()[1])

    def sever(self, takes: Callable[[Link], bool], answers_only: bool = False) -> Break:
        with self._mended:
            self._breaks.append(broken := Break(takes, answers_only))
        return broken

    def mend(self, broken: Break, cut: bool) -> None:
        for link in filter(broken.takes, list(self._links) if cut else ()):
            _shut(*link.ends)
        with self._mended:
            self._breaks.remove(broken)
            self._mended.notify_all()

    def close(self) -> None:
        for listener in self._listeners:
            _shut(listener)
            listener.close()

    def _accept(self, listener: socket.socket, node: str, port: int) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(listener.accept()[0], node, port), daemon=True).start()

    def _serve(self, caller: socket.socket, node: str, port: int) -> None:
        with suppress(OSError), caller, socket.create_connection((HOST, port)) as server:
            for end in (caller, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._links.add(link := Link(_caller_of(caller.recv(256, socket.MSG_PEEK)), node, (caller, server)))
            answers = threading.Thread(target=self._copy, args=(link, True), daemon=True)
            answers.start()
            self._copy(link, False)
            answers.join()
            self._links.discard(link)

    def _copy(self, link: Link, answers: bool) -> None:
        def is_open() -> bool:
            return not any(each.takes(link) and (answers or not each.answers_only) for each in self._breaks)

        source, destination = link.ends[::-1] if answers else link.ends
        with suppress(OSError):
            while content := source.recv(2**16):
                with self._mended:
                    self._mended.wait_for(is_open)
                destination.sendall(content)
        _shut(*link.ends)


def _caller_of(request: bytes) -> str:
    """The id of each client inside a node holds the node's number, as in "raft-client-2" or "broker-2-fetcher-0"."""
    length = int.from_bytes(request[CLIENT_ID_AT - 2 : CLIENT_ID_AT])
    name = request[CLIENT_ID_AT : CLIENT_ID_AT + length].decode(errors="replace")
    number = re.search(r"(?:^|-)(\d)(?:-|$)", name)
    return node_name(int(number[1])) if number else name


def _shut(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)

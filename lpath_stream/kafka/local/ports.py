"""Ports on loopback."""

import os
import socket

from lpath_stream.errors import LPathError

HOST = "127.0.0.1"


def reserve(wanted: int) -> socket.socket:
    """Binds the port, or a free one for 0, and holds it until the returned socket is closed."""
    holder = socket.socket()
    if os.name == "posix":  # as Java does, or a port that was just closed would look taken
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        holder.bind((HOST, wanted))
    except (OSError, OverflowError) as error:
        holder.close()
        cause = error.strerror if isinstance(error, OSError) else "There is no such port"
        raise LPathError(
            f"Can't listen on {HOST}:{wanted}: {cause}. Choose another --port, or 0 for a free one."
        ) from error
    return holder


def free_port(wanted: int) -> int:
    with reserve(wanted) as holder:
        return int(holder.getsockname()[1])


def is_taken(port: int) -> bool:
    try:
        free_port(port)
    except LPathError:
        return True
    return False

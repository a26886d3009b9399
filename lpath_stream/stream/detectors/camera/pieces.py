"""Serialises a piece of a camera's state as a version byte, the bytes of its arrays, and a CRC-32."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from lpath_stream.errors import NewerReleaseError
from lpath_stream.stream.detectors.camera.summaries import Array

# Raise it with any change to the arrays' types, which are the layout: packed, and little-endian on every machine.
_VERSION = b"\x01"


def pack(arrays: Sequence[Array]) -> bytes:
    body = _VERSION + b"".join(array.tobytes() for array in arrays)
    return body + _checksum(body)


def unpack_into(arrays: Sequence[Array], pieces: Mapping[int, bytes], number: int) -> None:
    if number not in pieces:
        raise ValueError(f"piece {number} of the camera is missing")
    piece = pieces[number]
    if piece[-4:] != _checksum(piece[:-4]):
        raise ValueError(f"piece {number} of the camera is damaged")
    if piece[:1] > _VERSION:
        raise NewerReleaseError(f"version {piece[0]} of it", "A camera's stored memory")
    if len(piece) != 5 + sum(array.nbytes for array in arrays):
        raise ValueError(f"piece {number} of the camera has the wrong length")
    offset = 1
    for array in arrays:
        array[...] = np.frombuffer(piece, array.dtype, array.size, offset).reshape(array.shape)
        offset += array.nbytes


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")

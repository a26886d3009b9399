"""Decodes vectors. The usual ones need no process of their own, whose pipe would cost more than all their work."""

import hashlib
from typing import Any

from lpath_stream.errors import ImageError
from lpath_stream.inputs.messages.message_format import MessageFormat, Opened
from lpath_stream.inputs.vectors import VectorInput
from lpath_stream.worker.decoding.outcomes import INLINE, Arrival, Decoded, Outcome, Refused

MOST_BESIDE_A_VECTOR = 4096  # bytes


def decoded_vector(reader: VectorInput, given: Any, arrival: Arrival) -> Decoded:
    vector = reader.packed(given)
    return Decoded(vector, hashlib.sha256(vector).hexdigest(), (0, 0), arrival)


def decode_in_place(reader: VectorInput, format: MessageFormat, values: list[bytes | None]) -> list[Outcome] | None:
    """Decodes packed floats and short JSON, which can't crash the worker or exhaust its memory.

    It returns None for a batch that must go to the decoder processes.
    """
    most = 2 * reader.length + MOST_BESIDE_A_VECTOR
    if format.kind != "auto" or any(value and len(value) > most for value in values):
        return None

    def decode(opened: Opened) -> Outcome:
        given, address, fields = opened.image, opened.address, opened.fields
        arrival = Arrival(address, 0, 0, None, fields) if address or fields else INLINE
        try:
            if isinstance(given, ImageError):
                raise given
            return decoded_vector(reader, given, arrival)
        except ImageError as error:
            refused = Refused(error.code, error.message)
            refused.arrival = arrival
            return refused

    try:
        return list(map(decode, format.open_vectors(values, reader.length)))
    except Exception:  # a process can find out which record is to blame
        return None

"""Reads an embedding of the user's own model, which the profile `vectors` takes in place of an image."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.common.stored import stored_as
from lpath_stream.errors import ImageError
from lpath_stream.inputs.arrays import NPY_MAGIC, array_from_npy, as_array
from lpath_stream.inputs.decode import ImageLike, decode
from lpath_stream.inputs.envelope import USUAL_IMAGES, from_base64, parse_json
from lpath_stream.inputs.formats.needs import Needs
from lpath_stream.inputs.json_values import inside_wrapper
from lpath_stream.inputs.levels import Rules
from lpath_stream.inputs.preprocessing import Pixels, Preprocessing

PACKED = np.dtype("<f4")
MOST_DIMENSIONS = 16_384
HOW_TO_SEND = "give a list of numbers, or packed little-endian float32, which JSON holds in base64"


@stored_as("dimensions")
@dataclass(frozen=True)
class VectorInput:
    """Takes the place of `Preprocessing`. Its "pixels" are the bytes of the vector as float32."""

    dimensions: int
    patches: ClassVar[int] = 0

    @property
    def length(self) -> int:
        return self.dimensions * PACKED.itemsize

    def pixels(self, given: Any) -> Pixels:
        return np.frombuffer(self.packed(given), np.uint8)

    def packed(self, given: Any) -> bytes:
        vector = vector_of(given)
        if len(vector) != self.dimensions:
            packing = " (packed floats must be float32)" if isinstance(given, bytes | str) else ""
            raise ImageError(
                "bad_vector",
                f"the vector has {len(vector):,} numbers{packing}, and the bundle was fitted on {self.dimensions:,}; "
                "if the model has changed, fit on its new vectors",
            )
        if not 0 < np.vdot(vector, vector) < math.inf:  # quicker than the exact checks, but it can overflow
            _check_values(vector)
        return vector.tobytes()

    def descriptors(self, batch: Pixels) -> Pixels:
        return batch[:, :0]

    def decode_to_show(self, image: ImageLike, side: int) -> Image.Image:
        return decode(image, Needs(side), Rules())


AnyInput: TypeAlias = Preprocessing | VectorInput


def vector_of(given: Any) -> NDArray[np.float32]:
    """Takes numbers, an array, a tensor, packed floats or a .npy file, perhaps as text or in a wrapper of JSON's."""
    if isinstance(given, dict) and (inner := inside_wrapper(given)) is not None:
        given = bytes(inner) if given.get("type") == "Buffer" and _are_bytes(inner) else inner
    if isinstance(given, str):
        given = parse_json(given) if given.lstrip().startswith("[") else from_base64(given) or given
    if isinstance(given, bytes) and not given.startswith(NPY_MAGIC):
        if len(given) % PACKED.itemsize or given.startswith(USUAL_IMAGES[0]) or given[6:10] in (b"JFIF", b"Exif"):
            what = "an image" if given.startswith(USUAL_IMAGES) else f"{len(given):,} bytes"
            raise ImageError("bad_vector", f"it is {what}, and this bundle takes vectors; {HOW_TO_SEND}")
        return np.frombuffer(given, PACKED)
    array = np.empty(0, object)
    with suppress(ImageError):
        array = (array_from_npy(given) if isinstance(given, bytes) else as_array(given)).squeeze()
    if array.dtype.kind not in "iuf":
        raise ImageError("bad_vector", f"the vector holds something other than numbers, such as null; {HOW_TO_SEND}")
    if array.ndim > 1:
        raise ImageError("bad_vector", f"an array of shape {array.shape} is not one vector; give one at a time")
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, PACKED)


def _are_bytes(values: list[Any]) -> bool:
    return all(type(value) is int and 0 <= value <= 255 for value in values)


def _check_values(vector: NDArray[np.float32]) -> None:
    if not (is_finite := np.isfinite(vector)).all():
        raise ImageError(
            "bad_vector",
            f"the vector is not finite: its number {is_finite.argmin()} is {vector[is_finite.argmin()]}; "
            "check the model, and that packed floats are little-endian",
        )
    if not vector.any():
        raise ImageError("bad_vector", "the vector is all zeros, and so has no direction; check the model")

"""Reads .npy, .npz and IDX files incrementally, so they may be larger than memory."""

import gzip
import math
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from lpath_stream.errors import ImageError
from lpath_stream.inputs.arrays import BYTES_KINDS, is_stack, read_npy_header
from lpath_stream.inputs.formats.signatures import SIGNATURE_BYTES, format_of
from lpath_stream.inputs.limits import check_bytes
from lpath_stream.inputs.sources.items import File, ReadOptions, Rows
from lpath_stream.inputs.sources.pages import at

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_npy(file: File, options: ReadOptions) -> Rows:
    with file.open() as stream:
        for row, image in _read_array(stream, *read_npy_header(stream)):
            yield from at("" if row is None else f"#{row}", image)


def read_npz(file: File, options: ReadOptions) -> Rows:
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        members = archive.namelist()
        for member in members:
            name = member.removesuffix(".npy")
            with archive.open(member) as array:
                try:
                    header = read_npy_header(array)
                except ImageError:
                    if len(members) == 1:
                        raise
                    continue  # file names or other text
                if len(header.shape) < 3 and len(members) > 1 and not _starts_with_a_file(array, header.dtype):
                    continue  # labels, plain or one-hot
                for row, image in _read_array(array, *header):
                    yield from at(f"#{name}" if row is None else f"#{name}/{row}", image)


def holds_idx_images(file: File) -> bool:
    """Recognises IDX images by their header, since IDX has no fixed suffix.

    Label files have one axis, and don't count.
    """
    with _open_idx(file) as stream:
        zeros, type_code, axes = struct.unpack(">HBB", stream.read(4))
    return zeros == 0 and type_code in IDX_TYPES and axes in (3, 4)


def read_idx(file: File, options: ReadOptions) -> Rows:
    with _open_idx(file) as stream:
        _, type_code, axes = struct.unpack(">HBB", stream.read(4))
        count, *shape = struct.unpack(f">{axes}I", stream.read(4 * axes))
        dtype = np.dtype(IDX_TYPES[type_code])
        check_bytes(math.prod(shape) * dtype.itemsize)
        for row in range(count):
            yield f"#{row}", _read_values(stream, tuple(shape), dtype)


@contextmanager
def _open_idx(file: File) -> Iterator[IO[bytes] | gzip.GzipFile]:
    with file.open() as stream:
        yield gzip.GzipFile(fileobj=stream, mode="rb") if file.is_named(".gz") else stream


def _starts_with_a_file(array: IO[bytes], dtype: np.dtype[Any]) -> bool:
    start = array.tell()
    content = array.read(SIGNATURE_BYTES)
    array.seek(start)
    return (dtype.itemsize == 1 or dtype.kind in BYTES_KINDS) and format_of(content) is not None


def _read_array(
    file: IO[bytes], shape: tuple[int, ...], fortran_order: bool, dtype: np.dtype[Any]
) -> Iterator[tuple[int | None, NDArray[Any]]]:
    has_file_in_each_row = len(shape) == 1 and shape[0] > 1 and dtype.kind in BYTES_KINDS
    if not is_stack(shape) and not has_file_in_each_row:
        check_bytes(math.prod(shape) * dtype.itemsize)
        yield None, _read_values(file, shape, dtype, fortran_order)
    elif fortran_order:  # its images are interleaved, so it can only be read whole
        yield from enumerate(_read_values(file, shape, dtype, fortran_order))
    else:
        check_bytes(math.prod(shape[1:]) * dtype.itemsize)
        for row in range(shape[0]):
            yield row, _read_values(file, shape[1:], dtype)


def _read_values(
    file: IO[bytes] | gzip.GzipFile, shape: tuple[int, ...], dtype: np.dtype[Any], fortran_order: bool = False
) -> NDArray[Any]:
    size = math.prod(shape) * dtype.itemsize
    content = file.read(size)
    if len(content) < size:
        raise EOFError("it ends before its last image")
    return np.frombuffer(content, dtype).reshape(shape, order="F" if fortran_order else "C")

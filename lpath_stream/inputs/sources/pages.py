"""Splits a multi-page TIFF, an animation, a batch or an array of files into single images."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import IO

import numpy as np

from lpath_stream.errors import ImageError
from lpath_stream.inputs.arrays import NPY_MAGIC, array_from_npy, files_in
from lpath_stream.inputs.formats.opening import PAGED_FORMATS, Pages, open_pages
from lpath_stream.inputs.formats.pictures import translate_codec_errors
from lpath_stream.inputs.formats.signatures import SIGNATURE_BYTES, format_of
from lpath_stream.inputs.sources.items import Content, Rows

# A file without this chunk is a still, which a search tells far sooner than opening it would.
ANIMATION_CHUNKS = {"PNG": b"acTL", "WEBP": b"ANIM"}


def pictures_in(content: Content) -> Rows:
    """Yields each image with the suffix of its id.

    The first page has none, so its id doesn't depend on whether more follow.
    """
    if isinstance(content, bytes) and content.startswith(NPY_MAGIC):
        with suppress(ImageError):  # decoding it will say what is wrong
            content = array if len(files_in(array := array_from_npy(content))) > 1 else content
    if isinstance(content, np.ndarray):
        if files := files_in(content):
            for index, file in enumerate(files):
                yield from at(f"#{index}" if len(files) > 1 else "", file)
        elif content.ndim == 4 and len(content) > 1:
            yield from ((f"#{index}", image) for index, image in enumerate(content))
        else:
            yield "", content
    elif isinstance(content, bytes) and ANIMATION_CHUNKS.get(format_of(content) or "", b"") in content:
        yield from _pages(content, lambda: io.BytesIO(content))
    elif isinstance(content, Path) and content.is_file():
        yield from _pages(content, lambda: content.open("rb"))
    else:
        yield "", content


def at(place: str, content: Content) -> Rows:
    return ((place + within, picture) for within, picture in pictures_in(content))


def _pages(whole: Content, open_file: Callable[[], AbstractContextManager[IO[bytes]]]) -> Rows:
    with ExitStack() as opened:
        try:
            with translate_codec_errors():
                file = opened.enter_context(open_file())
                format = format_of(file.read(SIGNATURE_BYTES))
                file.seek(0)
                pages = opened.enter_context(open_pages(file, format)) if format in PAGED_FORMATS else None
                has_several = pages is not None and len(pages) > 1
        except ImageError:  # decoding it will say what is wrong
            pages = None
        if pages is not None and has_several:
            yield from ((f"#{index}" if index else "", page) for index, page in enumerate(_each(pages)))
            return
    yield "", whole


def _each(pages: Pages) -> Iterator[Content]:
    for index in range(len(pages)):
        try:
            with translate_codec_errors():
                page: Content = pages.read(index)
        except ImageError as error:
            page = error
        yield page

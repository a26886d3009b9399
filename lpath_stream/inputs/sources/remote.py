"""Reads a SOURCE in a bucket or at a URL. Each object is copied to a local file, so every kind of file works."""

import shutil
import tempfile
from collections.abc import Generator, Iterator
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import IO

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError, UnreachableError, UsageError
from lpath_stream.inputs.decode import read_file
from lpath_stream.inputs.fetching.addresses import scheme_of, shown
from lpath_stream.inputs.fetching.buckets import Bucket
from lpath_stream.inputs.fetching.fetcher import Fetcher
from lpath_stream.inputs.fetching.rules import FetchRules
from lpath_stream.inputs.sources.files import read_found
from lpath_stream.inputs.sources.items import File, Item, ReadOptions, is_hidden

log = get_logger(__name__)

# A data set or a video may be of any size, and take long.
UNLIMITED_BYTES, UNLIMITED_SECONDS = 2**63, 86_400
ATTEMPTS = 10  # a command can't go back to a commit, so it sits out a few seconds of failures
LARGE_BYTES = 16 * 2**20  # of such objects, only the next one is fetched ahead


def read_remote(place: str, options: ReadOptions) -> Iterator[Item]:
    """Returns a lazy iterator over the remote images. A wrong bucket or prefix raises at once."""
    is_url = scheme_of(place) in ("http", "https")
    # A URL's server may redirect within its own site.
    prefix = "/".join(place.partition("?")[0].split("/")[:3]) if is_url else place
    rules = FetchRules((prefix,), UNLIMITED_BYTES, UNLIMITED_SECONDS, attempts=ATTEMPTS)
    fetcher = Fetcher(rules)
    return _items(place, {place: 0} if is_url else _listed(place, rules, options), fetcher, options)


def _listed(place: str, rules: FetchRules, options: ReadOptions) -> dict[str, int]:
    """Returns the sizes of the objects that are not hidden, in the order in which a folder's files are read."""
    try:
        sizes = Bucket(place, rules).sizes()
    except ImageError as error:
        if error.code != "object_missing":
            raise UsageError(f"{shown(place)!r} can't be listed: {error}.") from None
        sizes = {}
    except OSError as error:
        raise UnreachableError(f"{shown(place)!r} can't be listed ({error}). Check the endpoint.") from None
    if not sizes:
        raise UsageError(f"There is nothing at {shown(place)!r}. Check the bucket and the prefix.")
    names = {address: address[len(place.rstrip("/")) + 1 :].split("/") for address in sizes}
    visible = [address for address, parts in names.items() if not any(map(is_hidden, parts))]
    return {address: sizes[address] for address in sorted(visible, key=lambda a: list(map(options.key, names[a])))}


def _items(place: str, sizes: dict[str, int], fetcher: Fetcher, options: ReadOptions) -> Iterator[Item]:
    skipped = []
    for is_large, addresses in groupby(sizes, lambda address: sizes[address] > LARGE_BYTES):
        for address, fetched in fetcher.in_order(addresses, str, ahead=2 if is_large else None):
            assert fetched is not None
            if isinstance(fetched, ImageError):
                yield Item(shown(address), ImageError("unreadable_file", f"it can't be fetched ({_cause(fetched)})"))
            elif not (yield from _read_copy(shown(address), fetched, options)):
                skipped.append(shown(address))
    if len(skipped) == len(sizes):
        raise UsageError(f"There are no images at {shown(place)!r}. Give a bucket's prefix, or the URL of one file.")
    if skipped:
        log.info("Skipped files that are not images", count=len(skipped), example=skipped[0])


def _read_copy(name: str, fetched: IO[bytes], options: ReadOptions) -> Generator[Item, None, bool]:
    """Yields the images in a downloaded file, and returns whether its type holds images."""
    with tempfile.TemporaryDirectory(prefix="lpath-source-") as folder:
        path = Path(folder, "copy" + "".join(PurePosixPath(name.partition("?")[0]).suffixes)[-40:])
        with path.open("wb") as copy:
            shutil.copyfileobj(fetched, copy)
        if (items := read_found(File.at(path), options)) is None:
            return False
        for item in items:  # the copy won't last, so no item may lead to it
            is_whole_file = isinstance(item.content, Path) and item.content == path
            yield Item(name + item.id.removeprefix(str(path)), _bytes_of(path) if is_whole_file else item.content)
    return True


def _bytes_of(path: Path) -> bytes | ImageError:
    try:
        return read_file(path)
    except ImageError as error:
        return error


def _cause(error: ImageError) -> str:
    """Returns an error's cause without its advice, which names settings that only the worker has."""
    return (
        "it is redirected to another site" if error.code == "address_not_allowed" else error.message.partition(";")[0]
    )

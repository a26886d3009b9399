"""Fetches objects concurrently, and decides whether a failure is the record's fault or an outage of the store."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import IO, TypeAlias, TypeVar

from lpath_stream.errors import ImageError, UnreachableError, UsageError
from lpath_stream.inputs.fetching.addresses import prefix_for, scheme_of, shown
from lpath_stream.inputs.fetching.download import (
    DeniedError,
    Download,
    Store,
    StoreRefusesError,
    TooSlowError,
    not_allowed,
)
from lpath_stream.inputs.fetching.folders import Folder
from lpath_stream.inputs.fetching.rules import PATIENCE_SECONDS, FetchRules
from lpath_stream.inputs.fetching.sites import Site

T = TypeVar("T")
Fetched: TypeAlias = IO[bytes] | ImageError

MAY_COME_LATE = ("object_missing", "object_forbidden")  # S3 says forbidden to those who may not list the bucket
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.1, 1.0


class Fetcher:
    def __init__(self, rules: FetchRules) -> None:
        self._rules = rules
        self._stores = [self._store_at(prefix) for prefix in rules.prefixes]
        self._threads = ThreadPoolExecutor(rules.concurrency, "fetch")
        self._last_good: dict[Store, str] = {}
        self._asked_to_wait: dict[Store, tuple[float, StoreRefusesError]] = {}  # until when, and in which words

    def check(self) -> None:
        """Checks at start-up that the folders exist.

        A server that is down may come back, but a missing folder is probably a mistake.
        """
        for store in self._stores:
            if isinstance(store, Folder):
                store.check()

    def in_order(
        self, entries: Iterable[T], address_of: Callable[[T], str | None], grace: float = 0, ahead: int | None = None
    ) -> Generator[tuple[T, Fetched | None], None, None]:
        """Yields each entry with its object, prefetching the next ones. An object is closed when the next is requested.

        Late objects are waited for until `grace` seconds from now. A store that is down raises UnreachableError.
        """
        until = time.monotonic() + grace
        ended = threading.Event()
        entries = iter(entries)
        window = deque[tuple[T, str | None, Future[Fetched] | None]]()
        try:
            while True:
                for entry in itertools.islice(entries, (ahead or self._rules.concurrency) - len(window)):
                    address = address_of(entry)
                    future = self._threads.submit(self._fetch, address, until, ended) if address else None
                    window.append((entry, address, future))
                if not window:
                    return
                entry, address, future = window.popleft()
                fetched = self._result(address, future, until, ended) if address and future else None
                if address and isinstance(fetched, DeniedError):
                    fetched = self._confirmed(address, fetched, [later for *_, later in window if later], ended)
                yield entry, fetched
                if not isinstance(fetched, ImageError | None):
                    fetched.close()
        finally:
            ended.set()
            for _, _, future in window:
                if future:
                    future.cancel()

    def _result(self, address: str, future: Future[Fetched], until: float, ended: threading.Event) -> Fetched:
        longest = self._rules.longest_wait + 2 * self._rules.timeout
        try:
            try:
                return future.result(longest)
            except TooSlowError:  # it shared the bandwidth with other downloads, which have ended by now
                return self._threads.submit(self._fetch, address, until, ended).result(longest)
        except TooSlowError:
            store = self._store_of(address)
            if store in self._last_good and not self._is_serving(store, self._last_good[store], ended):
                raise _outage(address, "it is too slow for the objects that it served before") from None
            message = f"it takes over {self._rules.timeout:g} s to arrive; downscale it, or raise --fetch-timeout"
            return ImageError("fetch_failed", message)
        except TimeoutError:  # such as a network drive that hangs
            raise _outage(address, "no answer") from None

    def _confirmed(
        self, address: str, denial: DeniedError, later: list[Future[Fetched]], ended: threading.Event
    ) -> Fetched:
        """A denial is the object's only if it is denied again just after another under its prefix could be read."""
        store = self._store_of(address)
        assert store
        if store not in self._last_good:
            wait(later, self._rules.longest_wait)
        if (known_good := self._last_good.get(store)) is None or not self._is_serving(store, known_good, ended):
            raise _outage(address, f"{denial.message}; no other object can be read either")
        return self._result(address, self._threads.submit(self._fetch, address, 0, ended), 0, ended)

    def _fetch(self, address: str, until: float, ended: threading.Event) -> Fetched:
        if (store := self._store_of(address)) is None:
            is_plain = ".." not in address and scheme_of(address) in ("", "file", "http", "https", "s3", "gs")
            advice = f"to allow it, add --fetch-from {prefix_for(address)}" if is_plain else "check its producer"
            return not_allowed("the address, or what it leads to,", advice)
        began = time.monotonic()
        if (asked := self._asked_to_wait.get(store)) and began < asked[0]:
            raise _outage(address, f"{asked[1]}, and it asked for a pause of {asked[1].seconds:g} s")
        pause = FIRST_PAUSE_SECONDS
        failures = 0
        known_good = None
        while True:
            try:
                file = self._attempt(store, address, ended)
                self._last_good[store] = address
                return file
            except ImageError as error:
                if error.code not in MAY_COME_LATE or time.monotonic() >= until:
                    return error
            except StoreRefusesError as error:
                failures += 1
                if error.seconds:
                    self._asked_to_wait[store] = time.monotonic() + error.seconds, error
                if error.seconds or failures >= self._rules.attempts:
                    raise _outage(address, error) from None
            except OSError as error:
                failures += 1
                if failures >= self._rules.attempts:
                    known_good = known_good or self._last_good.get(store)
                    if known_good in (None, address) or not self._is_serving(store, str(known_good), ended):
                        raise _outage(address, error) from None
                    if time.monotonic() - began >= PATIENCE_SECONDS:
                        self._last_good.pop(store, None)  # it may come from a cache, in front of a store that is down
                        return ImageError("fetch_failed", f"its store serves other objects, but fails at it ({error})")
            if ended.wait(pause):
                raise _outage(address, "nobody waits for it")
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def _attempt(self, store: Store, address: str, ended: threading.Event) -> IO[bytes]:
        download = Download(self._rules, ended)
        try:
            store.read(address, download)
        except BaseException:
            download.file.close()
            raise
        download.file.seek(0)
        return download.file

    def _is_serving(self, store: Store, address: str, ended: threading.Event) -> bool:
        try:
            self._attempt(store, address, ended).close()
        except ImageError as error:  # deleted since, or its signature has expired
            return not isinstance(error, DeniedError)
        except (OSError, TooSlowError):
            return False
        return True

    def _store_of(self, address: str) -> Store | None:
        return next((store for store in self._stores if store.holds(address)), None)

    def _store_at(self, prefix: str) -> Store:
        try:
            match scheme_of(prefix):
                case "http" | "https":
                    return Site(prefix, self._rules, lambda address: self._store_of(address) is not None)
                case "s3" | "gs":
                    from lpath_stream.inputs.fetching.buckets import Bucket  # Arrow costs each decoder 40 MB

                    return Bucket(prefix, self._rules)
            return Folder(prefix)
        except ValueError as error:
            raise UsageError(
                f"Nothing can be fetched from {shown(prefix)!r}: {error}. Give a folder, s3://BUCKET/FOLDER, "
                "gs://BUCKET/FOLDER or https://HOST/FOLDER, with no credentials and no *."
            ) from None


def _outage(address: str, cause: object) -> UnreachableError:
    return UnreachableError(f"The store of {shown(address)} fails or can't be reached ({cause}).")

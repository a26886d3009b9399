"""The process that opens the worker's messages, so that no image can crash the worker. It imports no torch."""

import hashlib
import io
import math
import mmap
import os
import pickle
import signal
import time
import traceback
import warnings
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from typing import IO, Any, NamedTuple

from PIL import Image

from lpath_stream.common.machine import keep_freed_memory, limit_memory, use_small_stacks, widen_pipe
from lpath_stream.errors import ImageError, LPathError, UnreachableError, naming_missing_packages
from lpath_stream.inputs.decode import FORMATS, further_pictures
from lpath_stream.inputs.limits import check_images, claimed_bytes
from lpath_stream.inputs.messages.message_format import MessageFormat, Opened, about_image
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.previews import Extent, preview
from lpath_stream.inputs.resampling import WORKSPACE_BYTES, reserve_workspace
from lpath_stream.inputs.vectors import AnyInput, VectorInput
from lpath_stream.worker.decoding.outcomes import (
    INLINE,
    Arrival,
    Decoded,
    Fetched,
    Further,
    Original,
    Outcome,
    Refused,
    Starved,
    images_in,
)
from lpath_stream.worker.decoding.vectors import decoded_vector

OUT_OF_MEMORY = 3  # its exit status
SPARE_BYTES = 48 * 2**20  # for a library's threads and tables, whatever the image
FURTHER_BYTES = 2**24  # of pixels beyond one image a record, after which a job leaves its other values
MAY_BE_STARVED = ("corrupt_image", "bad_record", "not_an_image")  # what libraries make of a lack of memory


class Bug(NamedTuple):
    """An exception that nothing expected. Like a crash, it may be one record's doing or every record's."""

    name: str
    traceback: str


class Job(NamedTuple):
    """No further value is begun after `seconds` of work. One that takes `cpu_seconds` ends the process."""

    preprocessing: AnyInput
    format: MessageFormat
    values: list[bytes | None]
    seconds: float
    cpu_seconds: float
    may_be_late: bool = False  # the objects that the values name
    kept_bytes: int = 0  # about so many of the fetched bytes may be handed back, to draw pictures from

    def run(self) -> list[Outcome]:
        outcomes: list[Outcome] = []
        waiting = self.format.fetching.longest_wait if self.format.fetching else 0
        deadline, work, kept, further = time.monotonic() + self.seconds + waiting, 0.0, 0, 0
        _limit_cpu_time(self.cpu_seconds)
        try:
            with closing(self._opened()) as messages:
                for opened in messages:
                    began = time.monotonic()
                    outcomes.append(self._decode(opened))
                    work += (now := time.monotonic()) - began
                    kept += len(opened.content) if opened.address else 0
                    further += self.preprocessing.length * (images_in(outcomes[-1]) - 1)
                    if work > self.seconds or now > deadline or 0 < self.kept_bytes < kept or further > FURTHER_BYTES:
                        break
                    _limit_cpu_time(self.cpu_seconds)
        except UnreachableError:
            if not outcomes:  # otherwise they are committed first
                raise
        finally:
            _limit_cpu_time(0)
        return outcomes

    def _opened(self) -> Generator[Opened, None, None]:
        if isinstance(self.preprocessing, VectorInput):
            return self.format.open_vectors(self.values, self.preprocessing.length)
        return self.format.open_all(self.values, self.may_be_late, self.preprocessing.has_descriptor)

    def _decode(self, opened: Opened) -> Outcome:
        arrival = INLINE
        if opened.address or opened.others or opened.unopened or opened.fields:
            fetched_bytes = sum(len(part.content) for part in (opened, *opened.others) if part.address)
            arrival = Arrival(opened.address, opened.unopened, fetched_bytes, None, opened.fields)
        claimed_bytes.set(0)
        try:
            if isinstance(self.preprocessing, Preprocessing):
                return self._decode_images(self.preprocessing, opened, arrival)
            if isinstance(opened.image, ImageError):
                raise opened.image
            return decoded_vector(self.preprocessing, opened.image, arrival)
        except ImageError as error:
            refused = Refused(error.code, self.format.explained(error))  # without the traceback, which holds pixels
        except MemoryError:
            refused = Starved("too_large", "")
        if refused.code in MAY_BE_STARVED and not self._has_room():
            refused = Starved("too_large", "")
        refused.arrival = arrival
        return refused

    def _decode_images(self, preprocessing: Preprocessing, opened: Opened, arrival: Arrival) -> Decoded:
        kept = Fetched(opened.content) if opened.address and self.kept_bytes else None
        first, pages = _decoded(preprocessing, opened, arrival._replace(kept=kept) if kept else arrival)
        if not (pages or opened.others):
            return first
        if preprocessing.has_descriptor:  # a camera's past is made of one frame a record
            return first._replace(arrival=first.arrival._replace(unscored_images=opened.unopened + pages))
        check_images(1 + pages + len(opened.others))
        others = []
        for index, part in enumerate(islice(opened.pictures(), 1, None), 1):
            check_images(index + 1)
            try:
                others.append(_decoded(preprocessing, part, Arrival(part.address))[0])
            except ImageError as error:
                raise about_image(error, index) from None
        return first._replace(others=tuple(others))

    def _has_room(self) -> bool:
        """Libraries report a failed allocation as damage, so they are believed only where none can have failed."""
        copies = 3 * max(len(value or b"") for value in self.values)
        try:
            mmap.mmap(-1, claimed_bytes.get() + copies + SPARE_BYTES, access=mmap.ACCESS_COPY).close()
        except OSError:
            return False
        return True


def _decoded(preprocessing: Preprocessing, opened: Opened, arrival: Arrival) -> tuple[Decoded, int]:
    """Also returns how many more pictures its file holds."""
    if isinstance(opened.image, ImageError):
        raise opened.image
    picture = preprocessing.decode(opened.image)
    pixels, digest = preprocessing.pixels_of(picture).tobytes(), hashlib.sha256(opened.content).hexdigest()
    return Decoded(pixels, digest, picture.size, arrival), further_pictures(picture)


class PreviewJob(NamedTuple):
    """Decodes again the few images that people will see, which costs less than making every image small."""

    preprocessing: AnyInput
    format: MessageFormat
    wanted: list[tuple[Original, Extent]]
    seconds: float
    cpu_seconds: float = 0

    def run(self) -> list[str | None]:
        previews, deadline = [], time.monotonic() + self.seconds
        try:
            for value, extent in self.wanted:
                _limit_cpu_time(self.cpu_seconds)
                previews.append(self._preview(value, extent))
                if time.monotonic() > deadline:
                    break
        finally:
            _limit_cpu_time(0)
        return previews

    def _preview(self, value: Original, extent: Extent) -> str | None:
        try:
            if isinstance(value, Fetched):
                image = self.format.image_of(value.content)
            else:
                _, image = self.format.open(*value) if isinstance(value, Further) else self.format.open(value)
            return preview(self.preprocessing.decode_to_show(image, math.isqrt(extent.pixels)), extent)
        except ImageError:
            if isinstance(self.preprocessing, VectorInput):  # a vector needs no picture beside it
                return None
            raise


class Probe(NamedTuple):
    """Good images: one for each reader, and one with transparency of the given side."""

    preprocessing: AnyInput
    side: int

    def run(self) -> list[Outcome]:
        if isinstance(self.preprocessing, VectorInput):
            self.preprocessing.pixels([1.0] * self.preprocessing.dimensions)
            return []
        for format, options in [*((format, {}) for format in FORMATS), ("JPEG", {"progressive": True})]:
            file = io.BytesIO()
            Image.linear_gradient("L").convert("RGB").save(file, format, **options)
            self.preprocessing.pixels(file.getvalue())
        self.preprocessing.pixels(Image.new("RGBA", (self.side, self.side), "grey"))
        return []


def serve() -> None:
    """Runs jobs until its input closes, which happens however the worker ends."""
    for number in (signal.SIGINT, signal.SIGTERM):  # the worker needs it to finish the batch in hand
        signal.signal(number, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    keep_freed_memory()
    use_small_stacks()
    reserve_workspace()
    answers = os.fdopen(os.dup(1), "wb")
    for descriptor in (1, 2):  # libtiff prints its complaints, which would spoil the pipe or a JSON log
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    tasks = os.fdopen(0, "rb")
    for pipe in (tasks, answers):
        widen_pipe(pipe.fileno())
    while tasks.peek(1):
        try:
            if memory := read_message(tasks):  # the bytes that it may take for the task that follows
                limit_memory(memory + WORKSPACE_BYTES)
            write_message(answers, _answer(read_message(tasks)))
        except MemoryError:
            os._exit(OUT_OF_MEMORY)


def _answer(task: Job | PreviewJob | Probe) -> list[Any] | LPathError | Bug:
    try:
        with naming_missing_packages():  # which stops the worker, for the record is not to blame
            return task.run()
    except MemoryError:
        raise
    except LPathError as error:
        return error
    except Exception as error:
        return Bug(type(error).__name__, traceback.format_exc())


def write_message(pipe: IO[bytes], *messages: object) -> None:
    """Each in one piece: each further read or write would have to wait for the worker's interpreter lock."""
    for content in map(pickle.dumps, messages):
        pipe.write(len(content).to_bytes(8))
        pipe.write(content)
    pipe.flush()


def read_message(pipe: IO[bytes]) -> Any:
    return pickle.loads(pipe.read(int.from_bytes(pipe.read(8))))


def _limit_cpu_time(seconds: float) -> None:
    """CPU time, since a paused or busy machine is no fault of the image. The signal ends even a loop in C."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, seconds)

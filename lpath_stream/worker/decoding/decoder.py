"""Decodes in a child process, and finds out who is to blame when that dies."""

import math
import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any, cast

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import resident_bytes
from lpath_stream.errors import ImageError, LPathError
from lpath_stream.inputs.limits import MAX_PIXELS
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.inputs.previews import Extent
from lpath_stream.inputs.vectors import AnyInput
from lpath_stream.worker.decoding.memory import DecoderSlots
from lpath_stream.worker.decoding.outcomes import Original, Outcome, Refused, Starved
from lpath_stream.worker.decoding.process import (
    MAY_BE_STARVED,
    OUT_OF_MEMORY,
    Bug,
    Job,
    PreviewJob,
    Probe,
    read_message,
    write_message,
)

log = get_logger(__name__)

# A few small files can take minutes to decode. A batch that outlasted the poll interval would never commit.
BATCH_SECONDS = 10
IMAGE_CPU_SECONDS = 30
# The same path as ours, so that it runs the same code whatever the working folder holds.
PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from lpath_stream.worker.decoding.process import serve; serve()"
KILLED = -9  # as by the kernel, when memory runs out
# OpenBLAS's idle threads would spin, and Arrow's own allocator reserves more than a decoder may have.
VARIABLES = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


class _DiedError(Exception):
    def __init__(self, status: int, bug: Bug | None = None) -> None:
        self.status, self.out_of_memory, self.bug = status, status in (OUT_OF_MEMORY, KILLED), bug
        if bug:
            super().__init__(f"an unexpected {bug.name}")
        elif self.out_of_memory:
            super().__init__("it ran out of memory, or was killed")
        elif status >= 0:
            super().__init__(f"exit status {status}")
        elif -status == signal.SIGPROF:
            super().__init__(f"it took over {IMAGE_CPU_SECONDS} s")
        else:
            super().__init__(signal.strsignal(-status))


class Decoder:
    def __init__(self, format: MessageFormat, slots: DecoderSlots | None = None, kept_bytes: int = 0) -> None:
        self._format, self._slots, self._kept_bytes = format, slots or DecoderSlots(1), kept_bytes
        self._child: subprocess.Popen[bytes] | None = None
        self._slots.decoders.append(self)

    def decode(self, preprocessing: AnyInput, values: list[bytes | None], may_be_late: bool = False) -> list[Outcome]:
        """Decodes values until the time limit, and returns at least one outcome."""
        job = Job(preprocessing, self._format, values, BATCH_SECONDS, IMAGE_CPU_SECONDS, may_be_late, self._kept_bytes)
        try:
            with self._slots.one() as memory:
                found: list[Outcome | None] = self._ask(job, memory)
                if any(isinstance(outcome, Starved) for outcome in found):
                    self.close()  # a library that failed to load would go on failing
                    found = [None if _may_be_starved(outcome) else outcome for outcome in found]
        except _DiedError as error:
            log.warning("The decoder's process died; trying this batch's images one by one", cause=str(error))
            found = [None] * len(values)
        outcomes, deadline = list[Outcome](), time.monotonic() + BATCH_SECONDS
        for value, outcome in zip(values, found, strict=False):
            if outcome is None:
                if outcomes and time.monotonic() > deadline:
                    break
                with self._slots.all(self) as memory:  # or an image could be blamed for the memory that others took
                    outcome = self._decode_alone(job._replace(values=[value]), memory)
            outcomes.append(outcome)
        return outcomes

    def previews(self, preprocessing: AnyInput, wanted: list[tuple[Original, Extent]]) -> list[str | None]:
        """As many as there was time for. No verdict waits on a picture that can't be made."""
        job = PreviewJob(preprocessing, self._format, wanted, BATCH_SECONDS, IMAGE_CPU_SECONDS)
        try:
            with self._slots.one() as memory:
                with suppress(_DiedError, ImageError):
                    return self._ask(job, memory)
                self.close()
            with self._slots.all(self) as memory:
                return self._ask(job, memory)
        except (_DiedError, LPathError) as error:
            log.warning("These images go without their pictures", count=len(wanted), cause=str(error))
            return []

    def resident_bytes(self) -> int:
        return resident_bytes(self._child.pid) if self._child else 0

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()
            self._reap()

    def _decode_alone(self, job: Job, memory: int | None) -> Outcome:
        """Decodes one image, and retries after a crash. It blames the image only if known good images still decode."""
        try:
            with suppress(_DiedError):
                return self._decode_one(job, memory)
            return self._decode_one(job, memory)
        except _DiedError as error:
            self._check_health(job.preprocessing, math.isqrt(MAX_PIXELS) if error.status == KILLED else 1, memory)
            if error.status == OUT_OF_MEMORY:
                return _too_large(memory)
            return ImageError("decoder_crashed", f"decoding it ends the decoder ({error}); save it in another format")

    def _decode_one(self, job: Job, memory: int | None) -> Outcome:
        if not isinstance(outcome := self._ask(job, memory)[0], Starved):
            return cast(Outcome, outcome)
        self.close()
        self._check_health(job.preprocessing, 1, memory)
        refused = _too_large(memory)
        refused.arrival = outcome.arrival
        return refused

    def _check_health(self, preprocessing: AnyInput, side: int, memory: int | None) -> None:
        try:
            self._ask(Probe(preprocessing, side), memory)
        except _DiedError as error:
            if error.bug:
                raise LPathError(f"The decoder failed, through no fault of an image:\n{error.bug.traceback}") from None
            cure = "Give the worker 2 GB more memory" if error.out_of_memory else "Reinstall Pillow"
            raise LPathError(f"The decoder dies on good images too ({error}). No input was skipped. {cure}.") from None

    def _ask(self, task: Job | PreviewJob | Probe, memory: int | None) -> list[Any]:
        if self._child is None:
            line = [sys.executable, "-c", PROGRAM, *sys.path]
            self._child = subprocess.Popen(
                line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | VARIABLES, start_new_session=True
            )
        assert self._child.stdin is not None
        assert self._child.stdout is not None
        try:
            write_message(self._child.stdin, memory, task)
            answer: list[Any] | LPathError | Bug = read_message(self._child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise _DiedError(self._reap()) from None
        if isinstance(answer, Bug):
            raise _DiedError(0, answer)
        if isinstance(answer, LPathError):
            raise answer
        return answer

    def _reap(self) -> int:
        child, self._child = self._child, None
        assert child is not None
        with suppress(OSError), child:  # closes the pipes, and waits
            pass
        return child.returncode


def _may_be_starved(outcome: Outcome | None) -> bool:
    return isinstance(outcome, Starved) or (isinstance(outcome, ImageError) and outcome.code in MAY_BE_STARVED)


def _too_large(memory: int | None) -> Refused:
    left = f"the {memory >> 20:,} MiB of memory that are" if memory else "the memory that is"
    return Refused("too_large", f"decoding it takes more than {left} left; downscale it, or give the worker more")

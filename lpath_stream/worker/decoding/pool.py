"""Spreads a batch over several decoder processes, which work while the worker scores the batch before."""

import itertools
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import wait as wait_for

import numpy as np

from lpath_stream.errors import UnreachableError
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.inputs.vectors import AnyInput, VectorInput
from lpath_stream.worker.decoding.decoder import BATCH_SECONDS, Decoder
from lpath_stream.worker.decoding.memory import DecoderSlots, decoders_that_fit
from lpath_stream.worker.decoding.outcomes import Outcome, arrival_of, images_in
from lpath_stream.worker.decoding.vectors import decode_in_place
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.settings import BatchLimits

# In bytes of input: what opening any image costs, and the least work that is worth a process.
IMAGE_COST, LEAST_SHARE = 2000, 200_000
MOST_SHARE_BYTES = 2**21  # of input and pixels, of which each side of the pipe holds several copies
MOST_BATCH_PIXEL_BYTES = 24 * 2**20
FIRST_REFERENCES = 64  # in a batch, while the size of their objects is unknown


class Decoding:
    """A batch that is being decoded, share by share."""

    def __init__(
        self, values: list[bytes | None], shares: list[tuple[int, Future[list[Outcome]]]], is_done: bool = False
    ) -> None:
        self.values, self._shares, self.is_done = values, shares, is_done

    def outcomes(self) -> list[Outcome]:
        """Returns the outcomes of the first values, as many as there was time for."""
        return list(itertools.chain.from_iterable(self.shares()))

    def shares(self) -> Iterator[list[Outcome]]:
        """Yields the same outcomes, each share as soon as it is decoded."""
        for index, (count, future) in enumerate(self._shares):
            if index and isinstance(future.exception(), UnreachableError):
                return
            yield future.result()
            if len(future.result()) < count:
                return

    def abandon(self) -> None:
        wait_for([future for _, future in self._shares if not future.cancel()])


class DecoderPool:
    """Owns the decoder processes, each of which starts when it is first needed."""

    def __init__(self, size: int, format: MessageFormat, metrics: Metrics, kept_bytes: int = 0) -> None:
        size = decoders_that_fit(size)
        slots = DecoderSlots(size + 1)
        self._lanes = [(Decoder(format, slots, kept_bytes), ThreadPoolExecutor(1, "decoder")) for _ in range(size)]
        self.for_previews = Decoder(format, slots)  # the others are at the next batch by then
        self._format, self._metrics, self._fetches = format, metrics, format.fetching is not None
        self._fetched_a_record: int | None = None
        self._images_a_record = 1.0

    def most_records(self, limits: BatchLimits, preprocessing: AnyInput) -> int:
        """Limits a batch's records, by their pixels, and by how many images the last batch's held and fetched."""
        images = min(limits.images, MOST_BATCH_PIXEL_BYTES // preprocessing.length)
        most = max(1, round(images / self._images_a_record))
        if self._fetches and self._fetched_a_record is None:
            return min(most, FIRST_REFERENCES)
        return min(most, max(1, limits.bytes // self._fetched_a_record)) if self._fetched_a_record else most

    def learn_sizes(self, outcomes: list[Outcome]) -> None:
        if not outcomes:
            return
        self._images_a_record = sum(map(images_in, outcomes)) / len(outcomes)
        if self._fetches:
            self._fetched_a_record = sum(arrival_of(outcome).fetched_bytes for outcome in outcomes) // len(outcomes)

    def forget_sizes(self) -> None:
        """After an outage one decoder gets a small batch, by which it can tell a bad object from a bad store."""
        self._fetched_a_record = None

    def start(self, preprocessing: AnyInput, values: list[bytes | None], may_be_late: bool = False) -> Decoding:
        began: dict[Decoder, float] = {}

        def decode(decoder: Decoder, share: list[bytes | None]) -> list[Outcome]:
            if time.monotonic() > began.setdefault(decoder, time.monotonic()) + BATCH_SECONDS:
                return []
            with self._metrics.timing("decode"):
                return decoder.decode(preprocessing, share, may_be_late)

        if not values:
            return Decoding([], [])
        if isinstance(preprocessing, VectorInput):
            with self._metrics.timing("decode"):
                outcomes = decode_in_place(preprocessing, self._format, values)
            if outcomes:
                (done := Future[list[Outcome]]()).set_result(outcomes)
                return Decoding(values, [(len(values), done)], is_done=True)
        least_cost = IMAGE_COST + (self._fetched_a_record or 0)
        costs = np.cumsum([least_cost + len(value or b"") for value in values])
        lanes = self._lanes[: math.ceil(costs[-1] / LEAST_SHARE)]
        # A decoder that fetches hides its waiting by having all its share in hand.
        held = 1 if self._fetches else costs[-1] + preprocessing.length * len(values) * self._images_a_record
        count = len(lanes) * math.ceil(held / len(lanes) / MOST_SHARE_BYTES)
        cuts = sorted(
            {0, *np.searchsorted(costs, costs[-1] * np.arange(1, count) / count, "right").tolist(), len(values)}
        )
        shares = zip(itertools.cycle(lanes), itertools.pairwise(cuts), strict=False)
        return Decoding(
            values,
            [(end - at, thread.submit(decode, decoder, values[at:end])) for (decoder, thread), (at, end) in shares],
        )

    def close(self) -> None:
        for _, thread in self._lanes:  # all first, since one may close another's decoder
            thread.shutdown(cancel_futures=True)
        for decoder, _ in self._lanes:
            decoder.close()
        self.for_previews.close()

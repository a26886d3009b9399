"""Tells what would have paged: it runs stored images through the stream core, with no Kafka."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal, Self, Unpack

from tqdm import tqdm

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.wording import count, percent, plain
from lpath_stream.errors import ImageError, LPathError
from lpath_stream.inputs.sources.reading import Item, Source
from lpath_stream.log.messages import Origin
from lpath_stream.model.monitor import AnyBundle, Monitor, as_monitor
from lpath_stream.scoring.reasons import Reason
from lpath_stream.settings.commands import BACKTEST
from lpath_stream.settings.keywords import BacktestKeywords
from lpath_stream.settings.options import DEVICE, with_defaults
from lpath_stream.stream.incidents import IncidentChange
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.step import Stream
from lpath_stream.worker.decoding.outcomes import Decoded, Outcome
from lpath_stream.worker.images import ImageBatch

log = get_logger(__name__)

BATCH_SIZE = 64
SOURCE = "backtest"


@dataclass(frozen=True)
class BacktestIncident:
    """Describes the opening or the closing of an incident."""

    id: str  # of the image that set it off
    state: Literal["open", "closed"]
    kind: str
    reasons: list[Reason]
    # As in an `Incident`, with the ids of images in place of times and records.
    cause: str | None = None
    share: float | None = None
    share_range: tuple[float, ...] | None = None
    since: str | None = None
    examples: tuple[str, ...] = ()

    @classmethod
    def of(cls, change: IncidentChange, offset: int, ids: list[str]) -> Self:
        found = cls(ids[offset], change.state, change.kind, list(change.reasons), change.cause)
        if not (extent := change.extent):
            return found
        examples = tuple(ids[at] for _, at in extent.examples)
        return replace(
            found, share=extent.share, share_range=extent.share_range, since=ids[extent.first[1]], examples=examples
        )

    def __str__(self) -> str:
        since = f"since {self.since}, " if self.since and self.state == "open" else ""
        why = "; ".join(reason.text for reason in self.reasons)
        return plain(f"{self.id}  {self.state.upper():<6}  {self.kind}: {since}{why}")


@dataclass
class Backtest:
    """Holds a backtest's counts and incidents. `str` gives its summary line."""

    images: int = 0
    alerts: int = 0
    incidents: int = 0  # opened
    learning: int = 0  # images from which a new camera learned its normal view
    unreadable: int = 0
    changes: list[BacktestIncident] = field(default_factory=list)  # each opening and each closing

    def __str__(self) -> str:
        notes = [f"{self.learning:,} spent learning"] if self.learning > 1 else []
        if self.unreadable:
            notes.append(f"{self.unreadable:,} more unreadable")
        images = count(self.images, "image") + (f" ({', '.join(notes)})" if notes else "")
        share = percent(self.alerts / max(self.images, 1))
        return f"{images}, {count(self.alerts, 'alert')} ({share}), {count(self.incidents, 'incident')}."


def backtest(
    monitor: AnyBundle,
    source: Source,
    on_change: Callable[[BacktestIncident], None] | None = None,
    *,
    device: str = DEVICE.default,
    false_alarm_rate: float | None = None,
    **keywords: Unpack[BacktestKeywords],
) -> Backtest:
    """Takes the images in order of name, as one source. The keywords are the flags of `backtest`."""
    settings = with_defaults("backtest", BACKTEST, keywords)
    rules, found = IncidentRules.of(settings), Backtest()
    monitor = as_monitor(monitor, device, false_alarm_rate)
    detector = monitor.bundle.detector
    stream = Stream(SOURCE, detector.name, since=0)
    items = tqdm(monitor.read(source, settings.every), "backtest", unit=" images", leave=False, disable=None, delay=1)
    decoded = ((item.id, _decode(monitor, item)) for item in items)
    ids: list[str] = []
    while batch := list(islice(decoded, BATCH_SIZE)):
        ids += [name for name, _ in batch]
        offsets = range(stream.next_offset, stream.next_offset + len(batch))
        origins = [Origin("", None, 0, offset, None, None, None, {}, SOURCE, False) for offset in offsets]
        images = ImageBatch.measured(monitor, origins, [None] * len(batch), [outcome for _, outcome in batch], 0)
        step = stream.step(images, detector, rules)
        found.images += int(images.is_scored.sum())
        found.unreadable += int((~images.is_scored).sum())
        found.alerts += int(step.verdicts["is_ood"].sum())
        found.learning += int((step.verdicts.get("is_learning", False) & images.is_scored).sum())
        for change in step.incidents:
            if change.state == "open":
                found.incidents += 1
            found.changes.append(BacktestIncident.of(change, offsets[change.at], ids))
            if on_change:
                on_change(found.changes[-1])
    if not found.images:
        why = "No image could be read, and the warnings say why" if found.unreadable else "The source holds no image"
        raise LPathError(f"Nothing was tested. {why}.")
    return found


def _decode(monitor: Monitor, item: Item) -> Outcome:
    try:
        return Decoded(monitor.bundle.preprocessing.pixels(item.image()).tobytes(), "", (0, 0))
    except ImageError as error:
        log.warning(f"{item.id!r} would be a dead letter: {error}", error=error.code)
        return error

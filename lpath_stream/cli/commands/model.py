"""The commands `fit`, `score`, `evaluate`, `explain`, `backtest` and `inspect`. They import torch only if needed."""

from pathlib import Path
from typing import Any

import lpath_stream as api
from lpath_stream.cli import printing
from lpath_stream.cli.bundle_summary import bundle_summary
from lpath_stream.cli.settings.precedence import Settings
from lpath_stream.common.durable import check_file_destination
from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import keep_freed_memory, usable_cores
from lpath_stream.common.stored import to_stored
from lpath_stream.common.wording import plain
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.features.threads import limit_threads, thread_count
from lpath_stream.inputs.fetching.addresses import shown
from lpath_stream.model.bundle_files import check_destination
from lpath_stream.model.fitting.settings import FIT
from lpath_stream.settings.commands import BACKTEST, TOPIC_TO_FIT

log = get_logger(__name__)


def fit(settings: Settings) -> int:
    check_destination(settings.out, settings.overwrite)
    use_threads(settings.threads)
    monitor = api.fit(settings.source, **settings.keywords((*FIT, *TOPIC_TO_FIT)))
    monitor.save(settings.out, overwrite=settings.overwrite)
    print(f"Wrote {plain(settings.out)}\n{bundle_summary(monitor.bundle.describe())}")
    return 0


def score(settings: Settings) -> int:
    # An `out` that is no Parquet file, in a shared config file or a variable, is meant for other commands.
    is_backfill = "out" in settings.flagged or str(settings.out).endswith(".parquet")
    if not (_write_rows if is_backfill else _print_verdicts)(settings):
        raise LPathError(f"No image in {shown(str(settings.source))!r} could be scored. Each line of output says why.")
    return 0


def _print_verdicts(settings: Settings) -> int:
    scored = 0
    for result in _load_monitor(settings).scan(settings.source, batch_size=settings.batch_size, every=settings.every):
        if isinstance(result, api.Verdict):
            printing.print_json(_verdict_fields(result))
            scored += 1
        else:
            printing.print_json(to_stored(result))
    return scored


def _write_rows(settings: Settings) -> int:
    from lpath_stream.operations.backfill import backfill

    check_file_destination(settings.out)
    if settings.out.suffix.lower() != ".parquet":
        raise UsageError("The name that --out gives must end in .parquet.")
    if settings.out.resolve() == Path(settings.source).resolve():
        raise UsageError("--out would replace the source. Give another name.")
    monitor = _load_monitor(settings)
    items = monitor.read(settings.source, settings.every)
    rows = backfill(monitor, items, settings.out, settings.batch_size, lambda one: printing.print_json(to_stored(one)))
    if rows:
        log.info("Wrote the feature rows", rows=rows, file=str(settings.out))
    return rows


def evaluate(settings: Settings) -> int:
    monitor = _load_monitor(settings)
    printing.print_result(
        api.evaluate(monitor, settings.normal, settings.ood), printing.evaluation_summary, settings.json
    )
    return 0


def explain(settings: Settings) -> int:
    check_file_destination(settings.out)
    if settings.out.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
        raise UsageError("The name that --out gives must end in .png, .svg, .pdf or .jpg.")
    explanation = api.explain(_load_monitor(settings), settings.source, settings.index)
    explanation.save(settings.out)
    printing.print_json(_verdict_fields(explanation.verdict))
    return 0


def backtest(settings: Settings) -> int:
    def print_change(change: api.BacktestIncident) -> None:
        fields = {name: value for name, value in vars(change).items() if value not in (None, ())}
        printing.print_either(fields | {"reasons": [*map(to_stored, change.reasons)]}, change, settings.json)

    found = api.backtest(_load_monitor(settings), settings.source, print_change, **settings.keywords(BACKTEST))
    counts = {"images": found.images, "alerts": found.alerts, "incidents": found.incidents}
    counts |= {"learning": found.learning, "unreadable": found.unreadable}
    printing.print_either(counts, found, settings.json)
    return 0


def inspect(settings: Settings) -> int:
    printing.print_result(api.Bundle.load(settings.bundle).describe(), bundle_summary, settings.json)
    return 0


def use_threads(count: int | None) -> None:
    """Sets the thread count and the allocator's options. They affect the whole process, so the Python API doesn't."""
    keep_freed_memory()
    limit_threads(count or min(thread_count(), usable_cores()))


def _load_monitor(settings: Settings) -> api.Monitor:
    bundle = api.Bundle.load(settings.bundle)
    if bundle.detector.is_adaptive and settings.command != "backtest":
        log.warning("This judges each image alone. For what the worker would say of a camera, use `backtest`.")
    use_threads(settings.threads)
    return api.Monitor(bundle, settings.device, settings.false_alarm_rate)


def _verdict_fields(verdict: api.Verdict) -> dict[str, Any]:
    fields = {"id": verdict.id, "score": verdict.score, "p_value": verdict.p_value, "is_ood": verdict.is_ood}
    region = {"region": to_stored(verdict.region)} if verdict.region else {}
    return fields | {"cause": verdict.cause, "reasons": [to_stored(reason) for reason in verdict.reasons]} | region

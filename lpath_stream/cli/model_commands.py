"""`fit`, `score`, `evaluate`, `explain` and `inspect`. torch is imported only once the arguments have been checked."""

from argparse import Namespace
from itertools import islice
from typing import TYPE_CHECKING, Any

from lpath_stream.cli import printing
from lpath_stream.cli.bundle_summary import bundle_summary
from lpath_stream.cli.commands import PROFILE_OVERRIDES
from lpath_stream.errors import ImageError, LPathError, UsageError
from lpath_stream.machine import keep_freed_memory, usable_cores
from lpath_stream.model.bundle import Bundle
from lpath_stream.model.bundle_files import check_destination
from lpath_stream.wording import plain

if TYPE_CHECKING:
    from lpath_stream.model.monitor import Monitor, Verdict


def fit(settings: Namespace) -> int:
    check_destination(settings.out, settings.overwrite)
    from lpath_stream.model import fitting

    _limit_threads(settings)
    monitor = fitting.fit(
        settings.source,
        settings.profile,
        settings.false_alarm_rate,
        epochs=settings.epochs,
        seed=settings.seed,
        device=settings.device,
        independent=settings.independent,
        **{option.name: getattr(settings, option.name) for option in PROFILE_OVERRIDES},
    )
    monitor.save(settings.out, overwrite=settings.overwrite)
    print(f"Wrote {plain(settings.out)}\n{bundle_summary(monitor.bundle.describe())}")
    return 0


def score(settings: Namespace) -> int:
    monitor = load_monitor(settings)
    from lpath_stream.model.monitor import Unreadable

    scored = 0
    for result in monitor.scan(settings.source, batch_size=settings.batch_size):
        if isinstance(result, Unreadable):
            printing.print_json(vars(result))
        else:
            printing.print_json(_verdict_fields(result))
            scored += 1
    if not scored:
        raise LPathError(f"No image in {str(settings.source)!r} could be scored. Each line of output says why.")
    return 0


def evaluate(settings: Namespace) -> int:
    monitor = load_monitor(settings)
    from lpath_stream.model import evaluation

    result = evaluation.evaluate(monitor, settings.normal, settings.ood)
    printing.print_result(result, printing.evaluation_summary, settings.json)
    return 0


def explain(settings: Namespace) -> int:
    printing.check_file_destination(settings.out)
    if settings.out.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
        raise UsageError("The name that --out gives must end in .png, .svg, .pdf or .jpg.")
    monitor = load_monitor(settings)
    from lpath_stream.audit.explanation import draw_explanation
    from lpath_stream.images.sources import read_source

    if (item := next(islice(read_source(settings.source), settings.index, None), None)) is None:
        raise UsageError(f"{str(settings.source)!r} has no image at --index {settings.index}. The first is at 0.")
    try:
        picture = monitor.bundle.recipe.decode(item.image())
    except ImageError as error:
        raise LPathError(f"The image {item.id!r} can't be read: {error}.") from error
    printing.print_json(_verdict_fields(draw_explanation(monitor, item.id, picture, settings.out)))
    return 0


def inspect(settings: Namespace) -> int:
    printing.print_result(Bundle.load(settings.bundle).describe(), bundle_summary, settings.json)
    return 0


def load_monitor(settings: Namespace) -> "Monitor":
    bundle = Bundle.load(settings.bundle)
    from lpath_stream.model.monitor import Monitor

    _limit_threads(settings)
    return Monitor(bundle, settings.device, settings.false_alarm_rate)


def _verdict_fields(verdict: "Verdict") -> dict[str, Any]:
    fields = {name: getattr(verdict, name) for name in ("id", "score", "p_value", "is_ood")}
    return fields | {"reasons": [vars(reason) for reason in verdict.reasons]}


def _limit_threads(settings: Namespace) -> None:
    from lpath_stream.features.devices import limit_threads, thread_count

    keep_freed_memory()
    limit_threads(settings.threads or min(thread_count(), usable_cores()))

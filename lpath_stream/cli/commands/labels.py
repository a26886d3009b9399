"""The commands `review`, `export`, `label` and `refit`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import lpath_stream as api
from lpath_stream.cli.bundle_summary import refit_summary
from lpath_stream.cli.settings.precedence import Settings
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.common.wording import plain
from lpath_stream.inputs.sources.items import Item, NamedSource
from lpath_stream.model.bundle_files import check_destination
from lpath_stream.model.monitor import read_for
from lpath_stream.settings.commands import EXPORT, LABEL, LOG_PLACE, REFIT, REVIEW


def review(settings: Settings) -> int:
    stop = stop_on_signal()
    with api.Review(settings.bundle, settings.log_dir, **settings.keywords(REVIEW)) as page:
        print(f"Open this link, and keep it to yourself. Ctrl-C ends it.\n\n    {page.url}\n")
        stop.wait()
    return 0


def export(settings: Settings) -> int:
    exported = api.export(settings.bundle, settings.log_dir, out=settings.out, **settings.keywords(EXPORT))
    print(f"Wrote {plain(settings.out)}, with {exported}.")
    if exported.evidence or exported.without_picture:
        print("For the originals, give --fetch-from, or --bootstrap-servers while the input topic still has them.")
    if exported.sample_id:
        print(
            "Fill in the column true_class of its metadata.csv, and give that file to `lpath-stream label --classes`."
        )
    return 0


def label(settings: Settings) -> int:
    print(api.label(settings.log_dir, classes=settings.classes, **settings.keywords(LABEL)))
    found = api.accuracy(settings.log_dir, **settings.keywords(LOG_PLACE))
    print("\n".join(map(plain, found)) or "Only a random sample gives an accuracy. Draw one with `export --random`.")
    return 0


def _items(bundle: api.Bundle, paths: list[str | Path]) -> Iterator[Item]:
    return (item for path in paths for item in read_for(bundle, path))


def refit(settings: Settings) -> int:
    check_destination(settings.out, settings.overwrite)
    parent = api.Bundle.load(settings.bundle)
    fine, real = (paths and NamedSource("", partial(_items, parent, paths)) for paths in (settings.fine, settings.real))
    keywords = settings.keywords(REFIT)
    if (fine or real) and "topic" not in settings.flagged:  # a shared config file may well name a topic
        keywords.pop("topic", None)
    bundle = api.refit(parent, settings.log_dir, fine=fine, real=real, **keywords)
    bundle.save(settings.out, settings.overwrite)
    print(f"Wrote {plain(settings.out)}\n{refit_summary(bundle.describe())}")
    return 0

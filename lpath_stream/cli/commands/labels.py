"""The commands `review` and `refit`."""

from itertools import chain

import lpath_stream as api
from lpath_stream.cli.bundle_summary import refit_summary
from lpath_stream.cli.settings.precedence import Settings
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.common.wording import plain
from lpath_stream.inputs.sources.reading import read_source
from lpath_stream.model.bundle_files import check_destination
from lpath_stream.settings.commands import REFIT, REVIEW


def review(settings: Settings) -> int:
    stop = stop_on_signal()
    with api.Review(settings.bundle, settings.log_dir, **settings.keywords(REVIEW)) as page:
        print(f"Open this link, and keep it to yourself. Ctrl-C ends it.\n\n    {page.url}\n")
        stop.wait()
    return 0


def refit(settings: Settings) -> int:
    check_destination(settings.out, settings.overwrite)
    fine, real = (paths and chain(*map(read_source, paths)) for paths in (settings.fine, settings.real))
    keywords = settings.keywords(REFIT)
    if (fine or real) and "topic" not in settings.flagged:  # a shared config file may well name a topic
        keywords.pop("topic", None)
    bundle = api.refit(settings.bundle, settings.log_dir, fine=fine, real=real, **keywords)
    bundle.save(settings.out, settings.overwrite)
    print(f"Wrote {plain(settings.out)}\n{refit_summary(bundle.describe())}")
    return 0

"""The commands `keygen`, `archive`, `replay`, `erase`, `recalibrate` and `report`."""

import lpath_stream as api
from lpath_stream.cli import printing
from lpath_stream.cli.bundle_summary import recalibration_summary
from lpath_stream.cli.settings.precedence import Settings
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.common.stored import to_stored
from lpath_stream.common.wording import count, plain
from lpath_stream.errors import LPathError
from lpath_stream.log.archive.writer import UNREADABLE
from lpath_stream.log.messages import to_json
from lpath_stream.log.signing import make_keys
from lpath_stream.model.bundle_files import check_destination
from lpath_stream.settings.commands import ARCHIVE, ERASE, RECALIBRATE, REPLAY, REPORT, WHOSE


def keygen(settings: Settings) -> int:
    public, key = make_keys(settings.out, settings.valid_from, settings.valid_until)
    print(f"Wrote the key {key.id.hex()}.")
    print(f"{plain(settings.out)} is for `run --signing-key`. Keep it secret, and away from the archive.")
    print(f"{plain(public)} is for `replay --public-key`. Keep it for as long as the log.")
    return 0


def archive(settings: Settings) -> int:
    added = api.archive(stop=stop_on_signal(), **settings.keywords(ARCHIVE))
    incidents = f", with {count(added['incidents'], 'incident message')}," if added["incidents"] else ""
    rows, dead_letters = count(added["rows"], "feature row"), count(added["dead_letters"], "dead letter")
    print(f"Added {rows} and {dead_letters}{incidents} to {plain(settings.out)}")
    if added["pictures"] or added["labels"]:
        print(f"Also {count(added['pictures'], 'picture')} of evidence and {count(added['labels'], 'label')}")
    if added["acknowledged"]:
        print(f"Acknowledged {count(added['acknowledged'], 'gap')}")
    if added["expired"] or added["trimmed"]:
        print(f"Expired {count(added['expired'], 'record')}, and freed Kafka of {count(added['trimmed'], 'offset')}")
    if added["unreadable"]:
        raise LPathError(
            f"Something other than the worker wrote {count(added['unreadable'], 'message')} to its "
            f"topics. Look in {f'{settings.out}/{UNREADABLE}'!r} to find out what."
        )
    return 0


def replay(settings: Settings) -> int:
    def show(record: dict[str, object]) -> None:
        print(to_json(record))

    on_alert, on_row = (show if wanted else None for wanted in (settings.list and not settings.rows, settings.rows))
    found = api.replay(settings.bundle, settings.log_dir, on_alert, on_row, **settings.keywords(REPLAY))
    printing.print_either({**to_stored(found), "verified": found.verified}, found, settings.json)
    return 0 if found.verified else 1


def erase(settings: Settings) -> int:
    """Only flags say what to erase: a shared config file may well have a `key` that is meant for `send`."""
    unflagged = {option.name for option in WHOSE} - settings.flagged
    keywords = {name: value for name, value in settings.keywords(ERASE).items() if name not in unflagged}
    erasure = api.erase(settings.log_dir, **keywords)
    printing.print_either(to_stored(erasure), erasure, settings.json)
    return 0


def recalibrate(settings: Settings) -> int:
    check_destination(settings.out, settings.overwrite)
    bundle = api.recalibrate(settings.bundle, settings.log_dir, **settings.keywords(RECALIBRATE))
    bundle.save(settings.out, settings.overwrite)
    print(f"Wrote {plain(settings.out)}\n{recalibration_summary(bundle.describe())}")
    return 0


def report(settings: Settings) -> int:
    found = api.report(settings.bundle, settings.log_dir, out=settings.out, **settings.keywords(REPORT))
    print(f"Wrote {plain(settings.out)}\n{found}")
    return 0 if found.verified else 1

"""Takes images' true classes from a CSV or Parquet file, and gives the model's accuracy."""

import csv
import getpass
import io
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lpath_stream.audit.accuracy import Accuracy, accuracy_of, class_text
from lpath_stream.common.field_names import REQUEST_ID
from lpath_stream.common.wording import count
from lpath_stream.errors import UsageError
from lpath_stream.log.labels import ImageKey, encode_classes
from lpath_stream.log.reader import open_log
from lpath_stream.log.reader.protocol import LogReader, readable_rows
from lpath_stream.log.schema import BULKY_COLUMNS, FEATURES
from lpath_stream.review.spreadsheets import unguarded
from lpath_stream.settings.commands import LABEL, LOG_PLACE
from lpath_stream.settings.keywords import LabelKeywords, LogPlaceKeywords, Place
from lpath_stream.settings.options import read_text, with_defaults

CLASS_COLUMNS = ("true_class", "class", "label")  # the first that a file has
MOST_ROWS = 1_000_000


class Imported(NamedTuple):
    """Counts what a file of true classes gave. `str` says it in a sentence."""

    images: int
    unmatched: int  # rows of the file whose request the log doesn't have

    def __str__(self) -> str:
        rest = f" {count(self.unmatched, 'row')} of the file matched no image." if self.unmatched else ""
        return f"{count(self.images, 'image')} got a true class.{rest}"


def label(log_dir: Place | None = None, *, classes: Place, **keywords: Unpack[LabelKeywords]) -> Imported:
    """Stores the true classes in a CSV or Parquet file, which has the columns `request_id` and `true_class`."""
    settings = with_defaults("label", LABEL, keywords)
    return import_classes(open_log(log_dir, settings), Path(classes), settings.reviewer or getpass.getuser())


def accuracy(log_dir: Place | None = None, **keywords: Unpack[LogPlaceKeywords]) -> list[Accuracy]:
    """Returns the model's accuracy by each random sample that was drawn from this log."""
    labels = open_log(log_dir, with_defaults("accuracy", LOG_PLACE, keywords)).read_labels()
    classes = labels.true_classes
    return [accuracy_of(sample, classes) for sample in sorted(labels.samples, key=lambda sample: sample.last)]


def import_classes(reader: LogReader, path: Path, reviewer: str) -> Imported:
    column, classes = _read_classes(path)
    wanted, found, matched = (
        pa.array([name for name, _ in classes], pa.string()),
        dict[ImageKey, str | None](),
        set[tuple[str, str]](),
    )
    for rows in readable_rows(reader.read((*BULKY_COLUMNS, "embedding")), FEATURES):
        if column in rows.column_names:
            names = rows[column].cast(pa.string())
            own = rows.select(ImageKey._fields).append_column("name", names).filter(pc.is_in(names, wanted))
            for *key, name in zip(*own.to_pydict().values(), strict=True):
                if entry := next((one for one in ((name, key[1]), (name, "")) if one in classes), None):
                    found[ImageKey(*key)] = classes[entry]
                    matched.add(entry)
    if not found:
        raise UsageError(
            f"No {column} of this file, such as {next(iter(classes))[0]!r}, is in the log. Check that it is the right "
            f"log, that a spreadsheet has not changed the ids, and that the worker has --field {REQUEST_ID}=PATH."
        )
    labels = reader.read_labels()
    earlier = labels.true_classes
    changed = {key: name for key, name in found.items() if earlier.get(key) != name}
    # The newest label counts, and another reviewer's clock may be ahead.
    at = max([datetime.now(UTC), *(one.labelled_at + timedelta(microseconds=1) for one in labels.classes)])
    reader.write_labels(encode_classes(changed, reviewer, at))
    return Imported(len(found), len(classes) - len(matched))


def _read_classes(path: Path) -> tuple[str, dict[tuple[str, str], str]]:
    """Returns the column that names the images, and the class of each. A row without a class is passed over."""
    classes: dict[tuple[str, str], str] = {}  # by name, and by hash if the file has it: a recreated topic reuses ids
    key = ""
    try:
        for row in _rows_of(path):
            cells = {str(name).strip().lower(): value for name, value in row.items()}
            # An export has both, and a spreadsheet can't take its `id` for a number.
            key = "id" if "image_sha256" in cells or REQUEST_ID not in cells else REQUEST_ID
            column = next((name for name in CLASS_COLUMNS if name in cells), None)
            if key not in cells or column is None:
                raise UsageError(
                    f"{path.name!r} has the columns {list(row)[:10]}. Name them {REQUEST_ID} and true_class."
                )
            name, true_class = (_text(cells[one]) for one in (key, column))
            entry = (name, _text(cells.get("image_sha256")))
            if name and true_class and classes.setdefault(entry, class_text(true_class)) != class_text(true_class):
                raise UsageError(f"{path.name!r} gives {name!r} two classes. Remove one of its rows.")
            if len(classes) > MOST_ROWS:
                raise UsageError(f"{path.name!r} has over {MOST_ROWS:,} classes. Split it.")
    except (OSError, UnicodeDecodeError, csv.Error, pa.ArrowException) as error:
        raise UsageError(
            f"{path.name!r} can't be read ({error}). Give a Parquet file, or a CSV file in UTF-8."
        ) from error
    if not classes:
        raise UsageError(f"{path.name!r} gives no image a class. Fill in its column true_class.")
    return key, classes


def _text(value: Any) -> str:
    return unguarded(value).strip() if isinstance(value, str) else "" if value != value else class_text(value)


def _rows_of(path: Path) -> Iterator[dict[str, Any]]:
    if path.suffix.lower() == ".parquet":
        for batch in pq.ParquetFile(path).iter_batches():
            yield from batch.to_pylist()
        return
    text = read_text(path)
    heading = text.partition("\n")[0]
    yield from csv.DictReader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=heading.count))

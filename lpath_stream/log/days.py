"""The one rule for a record's day. Seals, the archive's folders and replay must all agree on it."""

from datetime import datetime

import numpy as np
import pyarrow as pa

from lpath_stream.log.columns import integers
from lpath_stream.log.messages import to_milliseconds

DAY_MS = 86_400_000
LAST_DAY = 2_932_896  # 9999-12-31


def days_of(rows: pa.Table) -> list[int]:
    """Returns each row's UTC day, counted from 1970-01-01.

    A row without a timestamp is of day 0. Hive's null partition would stop pyarrow and pandas from reading an archive.
    """
    days: list[int] = (integers(rows, "timestamp", null=0) // DAY_MS).tolist()
    return days


def day_at(moment: datetime) -> int:
    return to_milliseconds(moment) // DAY_MS


def day_in(path: str) -> str | None:
    """Returns the day of a file or a folder of an archive."""
    return path.partition("date=")[2].partition("/")[0] or None


def day_text(day: int) -> str:
    """Formats a day as YYYY-MM-DD, as the archive's folders are named."""
    return str(np.datetime64(day, "D"))

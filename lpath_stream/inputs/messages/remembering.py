"""A cache for look-ups of schemas, which also keeps their failures for a while."""

import math
import time
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from lpath_stream.errors import ImageError

F = TypeVar("F", bound=Callable[..., Any])

FAILURE_SECONDS = 10  # a schema that is unknown now may be on its way to this replica of the registry
MOST_ENTRIES = 4096


def remembered(function: F) -> F:
    """Caches a lookup's results, and for a few seconds its failures too."""
    @lru_cache(MOST_ENTRIES)
    def entry_of(*arguments: Any) -> list[Any]:
        return [-math.inf, None]  # until when it holds, and the result

    @wraps(function)
    def look_up(*arguments: Any) -> Any:
        entry = entry_of(*arguments)
        if time.monotonic() >= entry[0]:
            try:
                entry[:] = math.inf, function(*arguments)
            except ImageError as error:
                entry[:] = time.monotonic() + FAILURE_SECONDS, error
        if isinstance(result := entry[1], ImageError):
            raise ImageError(result.code, result.message)
        return result

    return cast(F, look_up)

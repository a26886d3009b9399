"""Says in the log what went wrong with records: at once, and then at most once a minute for each cause."""

import math
import time
from collections import Counter

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError

log = get_logger(__name__)

QUIET_SECONDS = 60
PAST_LIMITS = {
    "sources": "A partition has more sources than --max-sources. The others share one test, which misses it when one "
    "of them freezes or falls silent. Raise --max-sources",
    "cameras": "A partition has more cameras than it can hold, and the others are taken for "
    "one. Add partitions, or check that --source-from names the camera and not the image",
    "bundles": "Other workers run another bundle, and their images are not tested for drift until all run the same",
    "label_bytes": "Keys, headers or sources are too long, and are cut in the outputs. Send shorter ones",
    "message_bytes": "Outputs were too large for their topic, and lost pictures or part of their key or headers. "
    "Raise the topic's max.message.bytes",
}
NULL_FIELDS = {
    "missing": "Messages lack the field {0}, so it is null. Check the path in --field, and their producer",
    "mistyped": "Values of the field {0} don't fit its type, or are too long, so they are null. Mend their producer "
    "or the path, or declare another type as NAME:TYPE",
}


class RateLimitedWarnings:
    def __init__(self) -> None:
        self._said_at: dict[str, float] = {}

    def note(self, errors: dict[str, ImageError], unscored_images: int, records: int) -> None:
        """Logs what went wrong in one batch. `errors` are by the record's id, and the commonest kind is told first."""
        for code, count in Counter(error.code for error in errors.values()).most_common():
            if self._is_due(code):
                name, example = next(entry for entry in errors.items() if entry[1].code == code)
                log.warning(f"A record is a dead letter: {example}", error=code, id=name, alike=f"{count} of {records}")
        if unscored_images and self._is_due("unscored_images"):
            log.warning(
                "A camera's messages hold several frames, and only the first is scored. Send each by itself",
                unscored_images=unscored_images,
            )

    def note_null_field(self, name: str, cause: str, count: int, records: int) -> None:
        if self._is_due(f"{cause} field {name}"):
            log.warning(NULL_FIELDS[cause].format(name), field=name, alike=f"{count} of {records}")

    def note_limit(self, limit: str, count: int) -> None:
        if self._is_due(f"past {limit}"):
            log.warning(PAST_LIMITS[limit], limit=limit, in_this_batch=count)

    def _is_due(self, cause: str) -> bool:
        if is_due := time.monotonic() - self._said_at.get(cause, -math.inf) >= QUIET_SECONDS:
            self._said_at[cause] = time.monotonic()
        return is_due

"""Looks schemas up by id in a registry with Confluent's REST interface, and caches them."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from typing import Any, TypeAlias, TypeVar, cast
from urllib.parse import quote
from uuid import UUID

from lpath_stream.common import web
from lpath_stream.errors import ImageError, LPathError

SchemaId: TypeAlias = int | UUID

SCHEMA_NOT_FOUND = 40403
MOST_REFERENCES = 200
THROTTLED_PAUSES = (0.25, 0.5, 1, 2, 4)  # in seconds, where the registry names none

F = TypeVar("F", bound=Callable[..., Any])

FAILURE_SECONDS = 10  # a schema that is unknown now may be on its way to this replica of the registry
MOST_ENTRIES = 4096


def cached_lookup(function: F) -> F:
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


@dataclass(frozen=True)
class Registry:
    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def check(self) -> None:
        try:
            json.loads(self._get("schemas/types"))
        except ValueError:
            raise LPathError("What answers at --schema-registry-url is no schema registry. Check the URL.") from None

    def schema(self, schema_id: SchemaId, kind: str) -> dict[str, Any]:
        path = f"schemas/{'guids' if isinstance(schema_id, UUID) else 'ids'}/{schema_id}"
        found = self._look_up(f"schema {schema_id}", path + ("?format=serialized" if kind == "PROTOBUF" else ""))
        if (actual := found.get("schemaType", "AVRO")) != kind:
            raise ImageError("bad_record", f"schema {schema_id} is {actual}, not {kind}; check --message-format")
        return found

    def referenced(self, schema: dict[str, Any], seen: set[str] | None = None) -> list[dict[str, Any]]:
        """Returns the schemas that this one refers to, each once and in dependency order."""
        found = []
        seen = set() if seen is None else seen
        for reference in schema.get("references") or []:
            subject = reference["subject"]
            version = int(reference["version"])
            if (path := f"subjects/{quote(subject, safe='')}/versions/{version}") in seen:
                continue
            seen.add(path)
            if len(seen) > MOST_REFERENCES:
                raise ImageError("bad_record", f"its schema refers to over {MOST_REFERENCES} others; flatten it")
            name = f"version {version} of {subject!r}, to which its schema refers"
            try:
                part = self._look_up(name, path)
            except ImageError:  # a soft delete hides it, and the schemas that refer to it go on being used
                part = self._look_up(name, f"{path}?deleted=true")
            found += [*self.referenced(part, seen), part]
        return found

    @cached_lookup
    def _look_up(self, name: str, path: str) -> dict[str, Any]:
        """Fetches one schema. A failure counts as the message's fault, unless the registry fails at every request."""
        try:
            found = _object_in(self._get(path))
            problem = "gives no readable"
        except web.RefusedError as error:
            if error.status == 401:
                raise
            found = _object_in(error.body) | {"schema": None}
            problem = "has no" if error.status == 404 else f"answers HTTP {error.status} for"
        if isinstance(found.get("schema"), str):
            return found
        if found.get("error_code") != SCHEMA_NOT_FOUND:
            self.check()
        advice = "its producer, --schema-registry-url and the rights of --schema-registry-username"
        raise ImageError("unknown_schema", f"the registry {problem} {name}; check {advice}")

    def _get(self, path: str) -> bytes:
        """Makes a request, and waits out rate limits, which a retry from the last commit would only hit again."""
        headers = web.basic_authorization(self.username, self.password or "") if self.username else {}
        request = ("schema registry", f"{self.url.rstrip('/')}/{path}", headers)
        for pause in THROTTLED_PAUSES:
            try:
                return web.request(*request)
            except web.ThrottledError as error:
                time.sleep(min(max(pause, error.seconds), THROTTLED_PAUSES[-1]))
        return web.request(*request)


def _object_in(answer: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(answer))
    except (ValueError, TypeError, RecursionError):
        return {}

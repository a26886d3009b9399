"""Alerts and incidents, as a subscriber gets them. `str` gives a line for people."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from lpath_stream.common.fault_names import OTHER
from lpath_stream.common.field_names import REQUEST_ID, Fields
from lpath_stream.common.wording import plain
from lpath_stream.inputs.regions import Region
from lpath_stream.log.fields import OUR_NAMES
from lpath_stream.log.messages import bytes_from_json, check_version
from lpath_stream.log.schema import REASON_FIELDS, REGION_FIELDS
from lpath_stream.scoring.reasons import Reason


@dataclass(frozen=True)
class Notice:
    """Holds the fields that alerts and incidents share."""

    id: str  # of the input record: topic/partition/offset
    timestamp: datetime | None
    key: bytes | None
    source: str | None
    reasons: list[Reason]
    message: dict[str, Any] = field(repr=False)  # all of its fields, as JSON has them

    def _line(self, what: str) -> str:
        reasons = "; ".join(reason.text for reason in self.reasons)
        return plain(f"{self.message['timestamp'] or '-'}  {self.id}  {what} {reasons}")


@dataclass(frozen=True)
class Alert(Notice):
    """One image is out of distribution."""

    score: float
    p_value: float
    region: Region | None = None
    address: str | None = None  # of an image that was fetched
    cause: str = OTHER  # a fault's name, "new-content" or "other"

    @property
    def fields(self) -> Fields:
        """Returns the values that the worker's `--field` copied from the input message."""
        return {name: value for name, value in self.message.items() if name not in OUR_NAMES}

    def __str__(self) -> str:
        key = self.message["key"]
        name = "base64:" + key["base64"] if isinstance(key, dict) else key or "-"
        address = f"{self.address}  " if self.address else ""
        request = f"{REQUEST_ID}={self.message[REQUEST_ID]}  " if self.message.get(REQUEST_ID) else ""
        return self._line(f"{name}  {address}{request}p={self.p_value:.2g}  [{self.cause}]")


@dataclass(frozen=True)
class Incident(Notice):
    """A lasting change has begun or ended. Its two messages share an `incident_id`."""

    incident_id: str
    state: Literal["open", "closed"]
    kind: str
    # They are as of the opening. `drift` has them where its tests can tell, and `confidence` has the last two.
    cause: str | None = None
    share: float | None = None
    share_range: tuple[float, ...] | None = None
    since: datetime | None = None
    examples: tuple[str, ...] = ()  # the ids of records

    def __str__(self) -> str:
        source = "" if self.source is None else f" of {self.source}"
        since = f" since {self.since:%H:%M} UTC," if self.since and self.state == "open" else ""
        if since and self.since and self.timestamp and self.since.date() != self.timestamp.date():
            since = f" since {self.since:%Y-%m-%d %H:%M} UTC,"
        return self._line(f"INCIDENT {str(self.state).upper()} {self.incident_id}  {self.kind}{source}:{since}")


def _extent(message: dict[str, Any]) -> dict[str, Any]:
    extent = {"cause": message.get("cause")}
    if message.get("share") is not None:
        extent |= {"share": float(message["share"]), "share_range": tuple(map(float, message["share_range"]))}
    if message.get("since") is not None:
        extent |= {"since": datetime.fromisoformat(message["since"]), "examples": tuple(map(str, message["examples"]))}
    return extent


def parse_notice(content: bytes | None) -> Alert | Incident | None:
    """Parses an alert or an incident, and returns None for any other message."""
    try:
        message = json.loads(content or b"", parse_constant=lambda name: None)
        check_version(message.get("schema_version"))
        reasons = [Reason(*(str(reason[part]) for part in REASON_FIELDS)) for reason in message["reasons"]]
        time = None if message["timestamp"] is None else datetime.fromisoformat(message["timestamp"])
        common = (message["id"], time, bytes_from_json(message["key"]), message["source"], reasons, message)
        if "incident_id" in message:
            return Incident(*common, message["incident_id"], message["state"], message["kind"], **_extent(message))
        region = Region(*(float(box[part]) for part in REGION_FIELDS)) if (box := message.get("region")) else None
        address = str(message["address"]) if message.get("address") else None
        cause = str(message.get("cause") or OTHER)
        return Alert(*common, float(message["score"]), float(message["p_value"]), region, address, cause)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        return None

"""Forwards incidents to a webhook, as Slack's incoming webhooks and Teams' Workflows take them."""

import html
import itertools
import json
import threading
from typing import Any
from urllib.parse import quote, urlsplit

from lpath_stream.common import web
from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import UnreachableError
from lpath_stream.log.notices import Incident

log = get_logger(__name__)

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 1.0, 60.0
ATTEMPTS_UNLESS_FOLLOWING = 6


def forward(url: str, incident: Incident, review_url: str | None, retry_forever: bool, stop: threading.Event) -> None:
    """Posts an incident, and returns only once the server has taken it."""
    link = review_url and f"{review_url.rstrip('/')}/#/incident/{quote(str(incident.incident_id), safe='')}"
    message = _for_slack(f"lpath-stream: {incident}", link)
    if not (urlsplit(url).hostname or "").endswith(".slack.com"):  # to which `attachments` means something else
        message |= _for_teams(f"lpath-stream: {incident}", link)
    body = json.dumps(message).encode()
    for attempt in itertools.count(1):
        try:
            web.request("webhook", url, {"Content-Type": "application/json"}, body)
        except UnreachableError as error:
            if not retry_forever and attempt == ATTEMPTS_UNLESS_FOLLOWING:
                raise
            seconds = min(FIRST_WAIT_SECONDS * 2 ** min(attempt - 1, 10), LONGEST_WAIT_SECONDS)
            seconds = max(seconds, error.seconds if isinstance(error, web.ThrottledError) else 0)
            log.warning(f"{error} Trying again in {seconds:g} s.", incident_id=incident.incident_id)
            if stop.wait(seconds):
                raise UnreachableError(f"Stopped before the incident {incident.incident_id} was forwarded.") from None
        else:
            return


def _for_slack(text: str, link: str | None) -> dict[str, Any]:
    """The text is escaped, so that a source's name can't ping a channel or make a link."""
    text = html.escape(text, quote=False)
    blocks = [{"type": "section", "text": {"type": "plain_text", "text": text[:3000], "emoji": False}}]
    if link:
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": f"<{link}|See before and after>"}})
        text += f"\nBefore and after: {link}"
    return {"text": text, "blocks": blocks, "mrkdwn": False, "unfurl_links": False}


def _for_teams(text: str, link: str | None) -> dict[str, Any]:
    """Makes an Adaptive Card. Unlike its TextBlock, a TextRun is not read as Markdown."""
    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text[:3000]}]}],
        "actions": [{"type": "Action.OpenUrl", "title": "See before and after", "url": link}] if link else [],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}

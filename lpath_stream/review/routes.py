"""The page's HTTP routes. They are not an interface for other programs."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from lpath_stream.common.wording import count
from lpath_stream.errors import LPathError
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.log.notices import Incident
from lpath_stream.review import alerts, incidents, pictures
from lpath_stream.review.alerts import Filter
from lpath_stream.review.index import Index, Status
from lpath_stream.review.labelling import Labeller

PAGE_SIZE, MOST_SHOWN = 48, 2000
TEXT_FILTERS = ("source", "reason", "label")


def add_routes(
    app: Flask, index: Index, labeller: Labeller, status: Status, accept: Callable[[str | None], list[Incident]] | None
) -> None:
    @app.before_request
    def check_post() -> None:
        """Requires a POST to be JSON, which no HTML form can send, and to come from this run's page."""
        body = request.get_json() if request.method == "POST" else {"run": status.run}
        if not isinstance(body, dict) or body.get("run") != status.run:
            abort(409, "This page is from before `review` was started again. Reload it.")

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/status")
    def get_status() -> dict[str, Any]:
        problems = [status.problem] if status.problem else []
        problems += [f"Passed over {what}" for what in status.damaged]
        return {
            "log": status.log,
            "is_loading": status.is_loading,
            "problems": problems,
            "images": index.fleet.images,
            "run": status.run,
            "refit_command": status.refit_command,
            "newest_alert": alerts.newest_alert(index),
            "open_incidents": index.value("SELECT count(*) FROM incidents WHERE closed IS NULL"),
            "has_pictures": bool(index.value("SELECT 1 FROM pictures LIMIT 1")),
        }

    @app.get("/api/fleet")
    def get_fleet() -> dict[str, Any]:
        return incidents.fleet(index, request.args.get("search", ""), _most())

    @app.get("/api/incidents")
    def get_incidents() -> dict[str, Any]:
        return incidents.incidents(index, request.args.get("source"), _most())

    @app.get("/api/incidents/<incident_id>")
    def get_incident(incident_id: str) -> dict[str, Any]:
        found = incidents.incident(index, incident_id) or abort(404, "This log has no such incident, or not yet.")
        command = None if accept else _accept_command(found)
        return found | {"accept_command": command}

    @app.post("/api/incidents/<incident_id>/accept")
    def post_accept(incident_id: str) -> dict[str, Any]:
        found = incidents.incident(index, incident_id)
        if not (found and accept):
            abort(400, "Only an incident of a running worker can be accepted. Start `review` with --topic.")
        if accept(_source_of(found)):
            return {"message": "Accepted. The camera learns its new view, and is then watched again."}
        return {"message": "No worker is running. The next one to start will take it."}

    @app.get("/api/groups")
    def get_groups() -> dict[str, Any]:
        return alerts.groups(index, _filter(request.args), _most())

    @app.get("/api/alerts")
    def get_alerts() -> dict[str, Any]:
        return alerts.members(index, _filter(request.args), _most())

    @app.get("/api/alerts/<int(max=1000000000000):number>")
    def get_alert(number: int) -> dict[str, Any]:
        return alerts.alert(index, number) or abort(404, "This log has no such alert.")

    @app.post("/api/labels")
    def post_labels() -> dict[str, Any]:
        body = request.get_json()
        if not isinstance(body.get("alerts"), dict) or body.get("label", "") not in ("fine", "real", None):
            abort(400, "Give the alerts, and a label: fine, real or null.")
        marked, label = labeller.mark(_filter(body["alerts"]), body["label"]), body["label"]
        done = f"Marked {count(marked, 'image')} {label}." if label else f"Cleared {count(marked, 'label')}."
        return {"changed": marked, "message": done if marked else "Nothing changed: they have their labels already."}

    @app.post("/api/undo")
    def post_undo() -> dict[str, Any]:
        undone = labeller.undo()
        return {"changed": undone, "message": f"Took back {count(undone, 'label')}." if undone else "Nothing to undo."}

    @app.get("/<any(picture, heat):kind>/<int(max=1000000000000):number>")
    def get_picture(kind: str, number: int) -> Response:
        media_type, content = pictures.file_of(index, number, kind == "heat") or abort(404)
        return Response(content, mimetype=media_type)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(LPathError)
    @app.errorhandler(OSError)
    def fail(error: Exception) -> tuple[dict[str, Any], int]:
        cause = f"Kafka failed: {error.cause}." if isinstance(error, BrokerError) else str(error)
        cure = " Check that the log's folder can be written, and has room." if isinstance(error, OSError) else ""
        return {"error": f"{cause.rstrip('.')}.{cure}"}, 503


def _source_of(incident: dict[str, Any]) -> str | None:
    return None if incident["is_unnamed"] else str(incident["source"])


def _accept_command(incident: dict[str, Any]) -> str:
    source = [] if incident["is_unnamed"] else [f"--source={incident['source']}"]
    return shlex.join(["lpath-stream", "accept", f"--topic={incident['topic']}", *source])


def _most() -> int:
    return min(max(request.args.get("most", PAGE_SIZE, int), 1), MOST_SHOWN)


def _filter(given: Mapping[str, Any]) -> Filter:
    names = [one.name for one in fields(Filter) if given.get(one.name) is not None]
    try:
        values: dict[str, Any] = {name: (str if name in TEXT_FILTERS else _whole_number)(given[name]) for name in names}
    except (ValueError, TypeError):
        abort(400, "A filter in the address is not a whole number. Clear the filters.")
    return Filter(**values)


def _whole_number(value: Any) -> int:
    return max(-(2**62), min(int(value), 2**62))

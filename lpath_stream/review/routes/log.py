"""The routes of the page itself, the fleet, the incidents and the pictures."""

import shlex
from collections.abc import Callable
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from lpath_stream.errors import LPathError, UsageError
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.log.notices import Incident
from lpath_stream.review import alerts, incidents, pictures
from lpath_stream.review.index import Index, Status
from lpath_stream.review.labelling import OutOfDateError
from lpath_stream.review.pictures import OriginalPictures
from lpath_stream.review.routes.requests import most_shown

MOST_LISTED_SOURCES = 2000


def add_page_routes(app: Flask, index: Index, status: Status, originals: OriginalPictures) -> None:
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
        problems = [problem for problem in (status.problem, status.worker_problem) if problem]
        with index.lock:
            return {
                "log": status.log,
                "is_loading": status.is_loading,
                "problems": problems + [f"Passed over {what}" for what in status.damaged],
                "images": index.fleet.images,
                "run": status.run,
                "commands": status.commands,
                "newest_alert": alerts.newest_alert(index),
                "version": index.version,
                "open_incidents": index.value("SELECT count(*) FROM incidents WHERE closed IS NULL"),
                "has_evidence": bool(index.value("SELECT 1 FROM pictures LIMIT 1")),
                "has_originals": originals.is_possible,
            }

    @app.get("/api/sources")
    def get_sources() -> list[str]:
        with index.lock:
            return sorted(filter(None, index.fleet.names))[:MOST_LISTED_SOURCES]

    @app.get("/<any(picture, heat, original):kind>/<int(max=1000000000000):number>")
    def get_picture(kind: str, number: int) -> Response:
        found = originals.get(number) if kind == "original" else pictures.file_of(index, number, kind == "heat")
        media_type, content = found or abort(404)
        return Response(content, mimetype=media_type)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(OutOfDateError)
    @app.errorhandler(UsageError)
    def explain(error: Exception) -> tuple[dict[str, Any], int]:
        return {"error": str(error)}, 400 if isinstance(error, UsageError) else 409

    @app.errorhandler(LPathError)
    @app.errorhandler(OSError)
    def fail(error: Exception) -> tuple[dict[str, Any], int]:
        cause = f"Kafka failed: {error.cause}." if isinstance(error, BrokerError) else str(error)
        cure = " Check that the log's folder can be written, and has room." if isinstance(error, OSError) else ""
        return {"error": f"{cause.rstrip('.')}.{cure}"}, 503


def add_incident_routes(
    app: Flask, index: Index, status: Status, accept: Callable[[str | None], list[Incident]] | None
) -> None:
    @app.get("/api/fleet")
    def get_fleet() -> dict[str, Any]:
        return incidents.fleet(index, status, request.args.get("search", ""), most_shown())

    @app.get("/api/incidents")
    def get_incidents() -> dict[str, Any]:
        return incidents.incidents(index, request.args.get("source"), most_shown())

    @app.get("/api/incidents/<incident_id>")
    def get_incident(incident_id: str) -> dict[str, Any]:
        found = incidents.incident(index, incident_id) or abort(404, "This log has no such incident, or not yet.")
        return found | {"accept_command": None if accept else _accept_command(found)}

    @app.post("/api/incidents/<incident_id>/accept")
    def post_accept(incident_id: str) -> dict[str, Any]:
        found = incidents.incident(index, incident_id)
        if not (found and accept):
            abort(400, "Only an incident of a running worker can be accepted. Start `review` with --topic.")
        closing = [one["incident_id"] for one in found["open_incidents"] if one["takes_accept"]]
        if incident_id not in closing or request.get_json().get("shown") != closing:
            raise OutOfDateError("Nothing was accepted: its faults have changed since they were shown. Look again.")
        if not accept(None if found["is_unnamed"] else found["source"]):
            return {"message": "No worker is running. The next one to start will take it."}
        return {"message": "Accepted. It learns what is normal now, and is then watched again."}


def _accept_command(incident: dict[str, Any]) -> str:
    source = [] if incident["is_unnamed"] else [f"--source={incident['source']}"]
    return shlex.join(["lpath-stream", "accept", f"--topic={incident['topic']}", *source])

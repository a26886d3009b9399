"""Serves the page, and keeps it up to date with the log."""

import getpass
import os
import secrets
import shlex
import socket
import threading
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, Self, Unpack

from lpath_stream.audit.replay.verification import detectors_of
from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.log.labels import Labels
from lpath_stream.log.notices import Incident
from lpath_stream.log.reader import open_log
from lpath_stream.log.reader.filtered import FilteredLog
from lpath_stream.log.reader.protocol import CaughtUp, Damage, Extract, Part
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import BULKY_COLUMNS, SNAPSHOT
from lpath_stream.log.topic_names import Topics
from lpath_stream.model.bundle_files import is_bundle
from lpath_stream.model.monitor import AnyBundle, load_bundles
from lpath_stream.operations.accept import accept
from lpath_stream.review.export import originals_for
from lpath_stream.review.index import Index, Status
from lpath_stream.review.labelling import Labeller
from lpath_stream.review.originals import Originals
from lpath_stream.review.pictures import OriginalPictures
from lpath_stream.review.worker_watch import worker_problems
from lpath_stream.settings.commands import ACCEPT, LOG_PLACE, REVIEW
from lpath_stream.settings.keywords import Place, ReviewKeywords
from lpath_stream.settings.options import with_defaults

log = get_logger(__name__)

HOST = "127.0.0.1"
MOST_REQUEST_BYTES = 2**16
POLL_SECONDS = 2.0
UNNEEDED_COLUMNS = ("look", SNAPSHOT, "salt", "group", "truncated", "seal")


class Review:
    """Serves the review page of an archive at `log_dir`, or of a `topic`. The keywords are the flags of `review`.

    The page is at `url` while it is used as a context manager.
    """

    def __init__(self, bundle: AnyBundle, log_dir: Place | None = None, **keywords: Unpack[ReviewKeywords]) -> None:
        if not (find_spec("flask") and find_spec("waitress")):
            raise UsageError("The review page needs the extra `review`: in a clone, pip install '.[review]'.")
        self._settings = with_defaults("Review", REVIEW, keywords)
        self._keywords: dict[str, Any] = dict(keywords)
        self._reader = FilteredLog(open_log(log_dir, self._settings), Selection.of_settings(self._settings))
        self._bundles = load_bundles(bundle)
        self._index = Index(detectors_of(self._bundles))
        self._reader.check()
        if log_dir and [*map(type, islice(self._reader.read(BULKY_COLUMNS), 2))] == [Extract, Part]:
            raise UsageError("These are only feature files. Give the whole folder that `archive --out` wrote.")
        commands = _commands(bundle, log_dir, self._keywords)
        if any(one.detector.is_adaptive for one in self._bundles):
            del commands["refit"]  # a camera goes by its own past
        self._status = Status(self._reader.name, not self._settings.topic, commands)
        self._pictures = OriginalPictures(self._index, self._originals())
        self._stop, self._loaded, self.url = threading.Event(), threading.Event(), ""

    def __enter__(self) -> Self:
        from flask import Flask
        from waitress.server import create_server

        from lpath_stream.review.routes.access import restrict_access
        from lpath_stream.review.routes.labels import add_label_routes
        from lpath_stream.review.routes.log import add_incident_routes, add_page_routes
        from lpath_stream.review.routes.studies import add_study_routes

        try:
            listening = socket.create_server((HOST, self._settings.port))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise UsageError(f"The port {self._settings.port} can't be used ({cause}). Give another --port.") from error
        app, token, port = Flask(__package__), secrets.token_urlsafe(24), listening.getsockname()[1]
        labeller = Labeller(self._index, self._reader, self._settings.reviewer or getpass.getuser())
        restrict_access(app, token, port)
        add_page_routes(app, self._index, self._status, self._pictures)
        add_incident_routes(app, self._index, self._status, self._accept if self._settings.topic else None)
        add_label_routes(app, self._index, labeller)
        add_study_routes(app, self._index, labeller, self._reader, self._bundles, self._originals)
        self._channels: dict[int, Any] = {}
        self._server: Any = create_server(
            app, self._channels, sockets=[listening], threads=8, max_request_body_size=MOST_REQUEST_BYTES
        )
        jobs = [self._server.run, self._read, *([self._watch_worker] if self._settings.topic else [])]
        self._threads = [threading.Thread(target=job, daemon=True) for job in jobs]
        for thread in self._threads:
            thread.start()
        self.url = f"http://{HOST}:{port}/?token={token}"
        return self

    def __exit__(self, *error: object) -> None:
        from waitress.wasyncore import close_all

        self._stop.set()
        self._server.task_dispatcher.shutdown()
        self._server.trigger.pull_trigger(lambda: close_all(self._channels))  # in its own thread
        for thread in self._threads:
            thread.join(5)
        self._pictures.close()

    def wait_until_loaded(self, timeout: float | None = None) -> bool:
        """Waits until the whole log has been read. Meanwhile the page shows what has been read so far."""
        return self._loaded.wait(timeout)

    def _read(self) -> None:
        status = self._status
        try:
            for entry in self._reader.follow(self._stop, POLL_SECONDS, UNNEEDED_COLUMNS):
                if self._stop.is_set():
                    return
                if isinstance(entry, Part):
                    self._index.add(entry)
                elif isinstance(entry, Labels):
                    self._index.add_labels(entry)
                elif isinstance(entry, Damage):
                    log.warning("Passed over a damaged part of the log", where=entry.where, cause=entry.cause)
                    status.damaged = [*status.damaged[:2], f"{entry.where}: {entry.cause}"]
                elif isinstance(entry, CaughtUp):
                    status.problem, status.is_loading = entry.problem, False
                    self._loaded.set()
        except Exception as error:
            log.error("The log can't be followed", cause=str(error), exc_info=not isinstance(error, LPathError))
            status.problem = f"The log is no longer followed: {str(error).rstrip('.')}. Start `review` again."
            status.is_loading = False
            self._loaded.set()

    def _watch_worker(self) -> None:
        settings = self._settings
        default = Topics(settings.topic, settings.output_prefix).default_group

        def group() -> str:
            return str(settings.group or self._index.worker_group or default)

        for problem in worker_problems(Cluster.of(settings), settings.topic, group, self._stop):
            self._status.worker_problem = problem

    def _originals(self) -> Originals:
        return originals_for(self._settings, self._keywords, self._bundles)

    def _accept(self, source: str | None) -> list[Incident]:
        names = {option.name for option in ACCEPT}
        return accept(source=source, **{name: value for name, value in self._keywords.items() if name in names})


def _commands(bundle: AnyBundle, log_dir: Place | None, keywords: dict[str, Any]) -> dict[str, str]:
    name = os.fspath(bundle) if isinstance(bundle, str | os.PathLike) and is_bundle(Path(bundle)) else "BUNDLE"
    place = [os.fspath(log_dir)] if log_dir else _topic_flags(keywords)
    return {
        "refit": shlex.join(["lpath-stream", "refit", name, *place, "--out", "refitted"]),
        "label": shlex.join(["lpath-stream", "label", *place, "--classes", "classes.csv"]),
    }


def _topic_flags(keywords: dict[str, Any]) -> list[str]:
    """Returns the flags with which another command reaches the same topic, except for the secrets."""
    words = []
    for option in LOG_PLACE:
        if (value := keywords.get(option.name)) is not None and not option.secret:
            words += [option.flag, str(option.parse(value))]
    return words

"""The routes of what is new, of accuracy, and of exports."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request, send_file

from lpath_stream.audit.accuracy import draw_sample
from lpath_stream.log.labels import RandomSample
from lpath_stream.log.reader.protocol import LogReader
from lpath_stream.model.bundle import Bundle
from lpath_stream.review.export import write_chosen, write_sample
from lpath_stream.review.index import Index
from lpath_stream.review.labelling import Labeller
from lpath_stream.review.originals import Originals
from lpath_stream.review.routes.requests import arguments, selection_of, whole_number
from lpath_stream.review.studies import Studies

MOST_EXPORTED = 1000  # a browser holds the file in memory
WORKING = {"is_working": True}


def add_study_routes(
    app: Flask,
    index: Index,
    labeller: Labeller,
    reader: LogReader,
    bundles: list[Bundle],
    originals: Callable[[], Originals],
) -> None:
    studies = Studies(index, reader, bundles)

    def sample_named(name: object) -> RandomSample:
        return index.samples.get(str(name)) or abort(404, "This log has no such sample.")

    @app.get("/api/new")
    def get_news() -> dict[str, Any]:
        return studies.news(selection_of(arguments("images")), request.args.get("images", 0, int)) or WORKING

    @app.get("/api/samples")
    def get_samples() -> list[dict[str, Any]]:
        with index.lock:
            samples = sorted(index.samples.values(), key=lambda sample: -sample.last)
        return [studies.accuracy(sample) for sample in samples]

    @app.post("/api/samples")
    def post_sample() -> dict[str, Any]:
        body = request.get_json()
        sample = draw_sample(reader, selection_of(body.get("images")), whole_number(body.get("count"), "count"))
        labeller.add_sample(sample)
        return {"id": sample.id}

    @app.get("/api/samples/<name>")
    def get_sample(name: str) -> dict[str, Any]:
        return studies.sample(sample_named(name)) or WORKING

    @app.get("/api/classes")
    def get_classes() -> list[str]:
        return studies.known_classes()

    @app.post("/api/export")
    def post_export() -> Response:
        body = request.get_json()
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "to-label")
            if "sample" in body:
                exported = write_sample(reader, sample_named(body["sample"]), originals(), out)
            elif 1 <= (count := whole_number(body.get("count"), "count")) <= MOST_EXPORTED:
                exported = write_chosen(reader, bundles, selection_of(body.get("images")), count, originals(), out)
            else:
                abort(400, f"The page exports 1 to {MOST_EXPORTED:,} images. For more, use `lpath-stream export`.")
            # The response closes it, and an open file outlives its folder.
            archive = Path(shutil.make_archive(str(out), "zip", scratch, out.name)).open("rb")  # noqa: SIM115
        response = send_file(archive, "application/zip")
        response.headers["Exported"] = str(exported)
        return response

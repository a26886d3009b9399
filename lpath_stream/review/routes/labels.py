"""The routes that list images and label them."""

from typing import Any

from flask import Flask, abort, request

from lpath_stream.audit.accuracy import class_text
from lpath_stream.common.wording import count
from lpath_stream.log.labels import ImageKey
from lpath_stream.review import alerts
from lpath_stream.review.index import Index
from lpath_stream.review.labelling import Labeller, Shown
from lpath_stream.review.routes.requests import arguments, filter_of, most_shown, whole_number


def add_label_routes(app: Flask, index: Index, labeller: Labeller) -> None:
    @app.get("/api/groups")
    def get_groups() -> dict[str, Any]:
        return alerts.groups(index, filter_of(arguments()), most_shown())

    @app.get("/api/images")
    def get_images() -> dict[str, Any]:
        return alerts.members(index, filter_of(arguments()), most_shown())

    @app.get("/api/images/<int(max=1000000000000):number>")
    def get_image(number: int) -> dict[str, Any]:
        return alerts.image(index, number) or abort(404, "This log has no such image.")

    @app.post("/api/labels")
    def post_labels() -> dict[str, Any]:
        body = request.get_json()
        if (label := body.get("label", "")) not in ("fine", "real", None):
            abort(400, "Give a label: fine, real or null.")
        shown = Shown(*(whole_number(body.get(name), name) for name in Shown._fields))
        marked, _, versions = labeller.mark(filter_of(body.get("images")), label, shown, str(body.get("tab")))
        done = f"Marked {count(marked, 'image')} {label}." if label else f"Cleared {count(marked, 'label')}."
        return {
            "changed": marked,
            "versions": versions,
            "message": done if marked else "Nothing changed: they were so already.",
        }

    @app.post("/api/undo")
    def post_undo() -> dict[str, Any]:
        undone, kept, versions = labeller.undo(str(request.get_json().get("tab")))
        message = f"Took back {count(undone, 'label')}." if undone or kept else "Nothing to undo in this tab."
        return {"versions": versions, "message": message + (f" Left {kept:,} that changed elsewhere." if kept else "")}

    @app.post("/api/classes")
    def post_class() -> dict[str, Any]:
        body = request.get_json()
        image, true_class = ImageKey(str(body.get("id")), str(body.get("sha"))), class_text(body.get("true_class"))
        if index.number_of(image) is None:
            abort(404, "The log no longer has this image. Give its class with `lpath-stream label`.")
        labeller.classify(image, true_class or None, body.get("shown"))
        return {"true_class": true_class or None}

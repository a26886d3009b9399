"""A fleet as small pieces of bytes, so that a batch stores only what its own cameras changed."""

import json
from typing import TypeAlias

from lpath_stream.common.stored import from_stored, to_stored
from lpath_stream.scoring.reasons import Reason
from lpath_stream.stream.cusum import Cusum
from lpath_stream.stream.detectors.camera.camera import Camera
from lpath_stream.stream.detectors.camera.memory import SLOTS
from lpath_stream.stream.fleet import CameraFleet, WatchedCamera
from lpath_stream.stream.partition import IncidentChange
from lpath_stream.stream.silence import Arrivals
from lpath_stream.stream.source_tests import KINDS

# Pieces from 0 up are the `Camera`'s. None deletes one.
Pieces: TypeAlias = dict[tuple[str | None, int], bytes | None]
ABOUT = -1


def changed_pieces(fleet: CameraFleet, run: str) -> Pieces:
    """Since the last call. `run` tells this fleet's pieces from those that earlier tests left behind."""
    pieces: Pieces = {}
    for source in fleet.changed:
        if (watched := fleet.cameras.get(source)) is None:
            pieces |= {
                (source, number): None for number in range(ABOUT, SLOTS + 1 if source in fleet.had_memory else 0)
            }
            continue
        incidents = [fleet.open[kind, source] for kind in KINDS if (kind, source) in fleet.open]
        about = {
            "run": run,
            "last_request": watched.last_request,
            "arrivals": to_stored(watched.arrivals),
            "dead_letters": watched.dead_letters.state(),
            "has_camera": watched.camera is not None,
            "is_learning": watched.is_learning,
            "open": [[i.incident_id, i.kind, [to_stored(reason) for reason in i.reasons]] for i in incidents],
        }
        pieces[source, ABOUT] = json.dumps(about, separators=(",", ":")).encode()
        if watched.camera:
            pieces |= {(source, number): piece for number, piece in watched.camera.changed_pieces().items()}
    fleet.changed, fleet.had_memory = set(), set()
    return pieces


def restore_cameras(fleet: CameraFleet, run: str, by_source: dict[str | None, dict[int, bytes]]) -> None:
    """Empties `by_source` as it goes, since it is as large as the fleet. Raises ValueError where it is damaged."""
    cameras = {}
    while by_source:
        source, pieces = by_source.popitem()
        if ABOUT not in pieces or (about := json.loads(pieces[ABOUT]))["run"] != run:
            continue
        camera = Camera.from_pieces(pieces) if about["has_camera"] else None
        arrivals, dead_letters = from_stored(Arrivals, about["arrivals"]), Cusum.from_state(about["dead_letters"])
        cameras[source] = WatchedCamera(
            tuple(about["last_request"]), arrivals, dead_letters, camera, about["is_learning"]
        )
        for name, kind, stored in about["open"]:
            reasons = tuple(from_stored(Reason, reason) for reason in stored)
            fleet.open[kind, source] = IncidentChange(0, name, "open", kind, source, reasons)
    fleet.cameras = dict(sorted(cameras.items(), key=lambda entry: entry[1].arrivals.turn))

"""Runs the checks of a single frame, in an order that gives one fault one name."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lpath_stream.inputs.descriptors import HEIGHT, STEPS_AN_OCTAVE, WIDTH
from lpath_stream.stream.detectors.camera.checks.colours import colour_reading
from lpath_stream.stream.detectors.camera.checks.comparison import Comparison
from lpath_stream.stream.detectors.camera.checks.covers import cover_reading
from lpath_stream.stream.detectors.camera.checks.lens import FEWEST_MARKS, lens_reading
from lpath_stream.stream.detectors.camera.checks.past import Past
from lpath_stream.stream.detectors.camera.checks.poses import Pose, aligned, best_pose, fits_better_nearby
from lpath_stream.stream.detectors.camera.checks.stripes import stripes_reading
from lpath_stream.stream.detectors.camera.findings import HEALTHY, Finding, Reading
from lpath_stream.stream.detectors.camera.summaries import Array, Summaries, joined, upper_median

_BLACK, _BLACK_AFTER_DUSK, _BURNT = 30, 18, 238  # luma
_LEAST_DUSK = 150  # frames of video
_MOVED = 0.022  # of the width
_IN_PLACE, _NEARLY_IN_PLACE = 0.87, 0.7  # of the expected correlation
_FOUND, _CLEAR_GAIN = 0.33, 0.1  # correlations
_BLURRED, _SIDE_EFFECT, _NOISY = 0.55, 0.35, 1.5  # octaves of detail
_SAME_LIGHT, _SIMILAR_LIGHT = 10, 15  # LOG steps
_UNRECOGNISABLE = 0.35  # similarity
_RECOGNISED = 0.25  # of the stable regions
_FEWEST_REGIONS = 3
_STILL = Reading(0, Finding("movement", 0, "the view is where it usually is"))


class Examination(NamedTuple):
    readings: dict[str, Reading]  # for each kind of fault that can be judged on this frame
    novelty: Finding
    is_clear: Array  # the regions that nothing covers


def examine(summary: Summaries, luma: Array, past: Past) -> Examination:
    """Checks a frame for each kind of fault, and adds it to `past.marks`."""
    trusted, recent, is_stuck, beside_cover, *_ = past
    readings = {"exposure": _exposure(summary, past)}
    if readings["exposure"].level >= 1:
        return Examination(readings, readings["exposure"].finding, beside_cover)
    whole = Comparison(summary, joined(trusted, recent))
    if stripes := stripes_reading(luma, whole.usual_edges):
        return Examination(readings | {"obstructed": stripes}, _novelty(whole), beside_cover)
    is_marked = past.marks.follow(summary["edges"], whole.neighbours["edges"])
    movement, comparison = _movement(whole)
    scene = comparison
    if comparison is whole and movement is not _STILL and beside_cover.any():
        movement, scene = _movement(whole.within(beside_cover))
    if summary["is_in_new_light"]:  # only a move can be told from it
        if movement:
            readings["moved"] = movement
        return Examination(readings, _novelty(whole), beside_cover)
    has_moved = movement is not None and movement.level >= 1
    cover, is_clear = cover_reading(comparison, np.zeros_like(is_stuck) if has_moved else is_stuck)
    if cover and past.is_first_day and not past.is_quick and is_clear.any() and is_marked.sum() < FEWEST_MARKS:
        cover = replace(cover, level=min(cover.level, HEALTHY))  # a first sunset hides the sky too, but gradually
    is_judged = is_clear
    if comparison is whole and (movement is None or has_moved):
        # Another scene has other colours and another sharpness.
        is_same_scene = whole.is_matched[is_clear].sum() > _RECOGNISED * whole.is_stable[is_clear].sum()
        is_judged = is_clear if is_same_scene else np.zeros_like(is_clear)
    others = {
        "moved": movement,
        "obstructed": cover,
        "blurred": _blur(comparison, is_judged, has_moved or not is_judged.all()),
        "colour": colour_reading(comparison, is_judged, has_moved, past.is_first_day),
    }
    readings |= {kind: reading for kind, reading in others.items() if reading}
    if (cover is None or cover.level < 1) and (on_lens := lens_reading(whole, luma, is_marked, readings, past)):
        readings["obstructed"] = max(on_lens, cover or on_lens, key=lambda reading: reading.level)
    left_out = "obstructed" if scene is not comparison else None
    is_explained = any(reading.level >= 1 for kind, reading in readings.items() if kind != left_out)
    if drift := _drift(scene, is_clear, is_explained=is_explained):
        readings["drift"] = drift
    return Examination(readings, _novelty(whole), is_clear)


def _exposure(summary: Summaries, past: Past) -> Reading:
    trusted, recent, *_ = past
    peak, trough = int(summary["peak"]), int(summary["trough"])
    # Judged against the camera's darkest and brightest, so that its nights are normal however black.
    is_after_dusk = (recent["peak"] > _BLACK).sum() >= 3
    dark = min(_BLACK_AFTER_DUSK if is_after_dusk else _BLACK, int(trusted["peak"].min()) / 2) / (peak + 1)
    if past.is_first_day and dark >= HEALTHY:  # its first night may be wholly black
        dusk = joined(trusted, recent)
        dusk = dusk[dusk["frame"] < summary["frame"] - _LEAST_DUSK] if past.is_quick else dusk
        dark = 0.0 if (dusk["is_in_new_light"] & (dusk["peak"] > _BLACK)).sum() >= 3 else dark
    burnt = min(255 - _BURNT, (255 - int(trusted["trough"].max())) / 2) / (256 - trough)
    if dark >= burnt:
        words = "the picture is black" if dark >= 1 else "the picture is very dark"
        return Reading(dark, Finding("brightest_level", peak, f"{words}, which this camera's usually is not"))
    return Reading(burnt, Finding("shadow_level", trough, "the picture is burnt out"))


def _movement(comparison: Comparison) -> tuple[Reading | None, Comparison]:
    """Returns the reading of movement, and the comparison for the other checks to use.

    There is no reading if the view can't be found anywhere. If it has moved, it is realigned and compared again.
    """
    edges, fit = comparison.summary["edges"], comparison.correlation / comparison.expected_correlation
    if fit > _IN_PLACE or (fit > _NEARLY_IN_PLACE and not fits_better_nearby(edges, comparison.usual_edges)):
        return _STILL, comparison
    pose, correlation = best_pose(edges, comparison.usual_edges)
    if correlation < _FOUND:
        return None, comparison
    gain = correlation - comparison.correlation
    level = min(pose.displacement() / _MOVED, gain / _CLEAR_GAIN)
    reading = Reading(level, Finding("movement", pose.displacement(), _pose_words(pose)))
    if level < 1:
        return reading, comparison
    # One long edge, such as a cover's, fits the horizon well. Undoing a real move brings back much of the scene.
    if gain < 0.45 * (comparison.expected_correlation - comparison.correlation):
        return None, comparison
    summary, in_view = aligned(comparison.summary, pose)
    realigned = Comparison(summary, comparison.remembered, in_view & comparison.in_view)
    found, in_place = int(realigned.is_matched.sum()), int((comparison.is_matched & in_view).sum())
    if found < max(_FEWEST_REGIONS, in_place, 0.35 * realigned.is_stable.sum()):
        return None, comparison
    return reading, realigned


def _pose_words(pose: Pose) -> str:
    if pose.is_mirrored or pose.is_inverted:
        return "the view is upside down" if pose.is_inverted else "the view is mirrored"
    across, down = pose.right / WIDTH, pose.down / HEIGHT
    parts = {
        f"shifted about {abs(across):.0%} to the {'right' if across > 0 else 'left'}": Pose(right=pose.right),
        f"shifted about {abs(down):.0%} {'down' if down > 0 else 'up'}": Pose(down=pose.down),
        f"tilted about {abs(pose.tilt):.0f}° {'' if pose.tilt > 0 else 'anti'}clockwise": Pose(tilt=pose.tilt),
        f"zoomed {'in' if pose.zoom > 1 else 'out'} about {abs(pose.zoom - 1):.0%}": Pose(zoom=pose.zoom),
    }
    largest = max(part.displacement() for part in parts.values())
    return "the view has " + " and ".join(
        words for words, part in parts.items() if part.displacement() >= 0.4 * largest
    )


def _blur(comparison: Comparison, is_clear: Array, is_disturbed: bool) -> Reading | None:
    side, usual_side = int(comparison.summary["side"]), int(comparison.remembered["side"].min())
    if side < 0.6 * usual_side:
        return Reading(2, Finding("longer_side", 4 * side, f"the resolution has fallen to about {4 * side} px"))
    regions = comparison.has_detail & is_clear
    if regions.sum() < _FEWEST_REGIONS:
        return None
    # A web adds coarse detail, which looks the same in proportion, but it takes no fine detail away.
    steps = min(
        int(upper_median(comparison.softening[regions])), 2 * int(upper_median(comparison.detail_lost[regions]))
    )
    lost = steps / STEPS_AN_OCTAVE
    gap = comparison.light_gap(is_clear)
    # A move or a cover softens what is left, and so does a camera's noise reduction in light that it has not met.
    allowed = _BLURRED + (_SIDE_EFFECT if is_disturbed else 0) + max(0, gap - _SIMILAR_LIGHT) / 30
    return Reading(
        lost / allowed, Finding("sharpness_lost", lost, "the picture is out of focus, or its resolution fell")
    )


def _novelty(comparison: Comparison) -> Finding:
    gaps = comparison.neighbours["colour"].astype(np.int32) - comparison.summary["colour"]
    light = float(np.sqrt((gaps * gaps).sum(axis=(1, 2)).min() / gaps[0].size)) / 60
    edges = 1 - comparison.correlation / comparison.expected_correlation
    if light > edges:
        return Finding("light_novelty", light + edges / 2, "the light is unusual for this camera")
    return Finding("edge_novelty", edges + light / 2, "less of the usual scene is visible than normal")


def _drift(comparison: Comparison, is_clear: Array, *, is_explained: bool) -> Reading | None:
    """Checks for another scene, and for noise.

    If another fault explains why the scene is hard to recognise, only noise counts.
    """
    regions = comparison.in_view & is_clear
    if comparison.has_short_history or comparison.is_stable.sum() < _FEWEST_REGIONS or not regions.any():
        return None
    similarity = float(upper_median(comparison.similarity[comparison.is_stable]))
    level = (1 - similarity) / (1 - _UNRECOGNISABLE)
    noise = comparison.noise_gained(regions)
    if noise / _NOISY > (1 if is_explained else level) and comparison.light_gap(regions) <= _SAME_LIGHT:
        return Reading(noise / _NOISY, Finding("noise_gained", noise, "the picture is much noisier than usual"))
    finding = Finding("likeness", similarity, "the scene is not the one this camera usually shows")
    return None if is_explained else Reading(level, finding)

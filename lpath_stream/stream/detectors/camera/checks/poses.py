"""Finds the shift, tilt and zoom that lay a frame over its camera's usual view."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import numpy as np

from lpath_stream.inputs.descriptors import HEIGHT, WIDTH
from lpath_stream.stream.detectors.camera.summaries import REGION_OF, REGIONS, Array, Summaries, by_region, correlations

_REACH_DOWN, _REACH_ACROSS = HEIGHT // 4, WIDTH // 4
_Y, _X = (axis.ravel() for axis in np.mgrid[:HEIGHT, :WIDTH])


@dataclass(frozen=True)
class Pose:
    """Says where the usual view now lies.

    Shifts are in the frame descriptor's pixels, and tilt in degrees clockwise.
    """

    right: float = 0
    down: float = 0
    tilt: float = 0
    zoom: float = 1
    is_mirrored: bool = False
    is_inverted: bool = False  # top to bottom

    def displacement(self) -> float:
        """Returns how far a typical point of the view has moved, as a share of the width."""
        if self.is_mirrored or self.is_inverted:
            return 0.5
        turn, growth = self.tilt * np.pi / 180, self.zoom - 1
        across, down = self.right / WIDTH, self.down / HEIGHT
        return float(np.sqrt(across * across + down * down + (turn * turn + growth * growth) / 8))


_STARTS = [
    *(Pose(tilt=tilt, zoom=zoom) for tilt, zoom in product((0, -5, 5, -10, 10), (1, 0.9, 1.1))),
    *(Pose(tilt=tilt) for tilt in (-15, 15, -20, 20, -25, 25, -30, 30)),
    *(Pose(zoom=zoom) for zoom in (0.7, 0.8, 1.2, 1.3, 1.42, 1.55)),
    Pose(is_mirrored=True),
    Pose(is_inverted=True),
    Pose(is_mirrored=True, is_inverted=True),
]
_STEPS = {"right": 0.5, "down": 0.5, "tilt": 2.0, "zoom": 0.04}
_NEARBY = [
    Pose(),
    *(Pose(**{name: getattr(Pose, name) + sign * 2 * step}) for name, step in _STEPS.items() for sign in (-1, 1)),
]
_CREPT = 0.12  # correlation


def fits_better_nearby(edges: Array, usual: Array) -> bool:
    """Returns whether a small move fits better than none, which is much faster than searching for the best pose."""
    return bool(correlations(np.stack([_resample(edges, pose) for pose in _NEARBY]), usual).argmax())


def has_crept(edges: Array, usual: Array) -> bool:
    """Tells a move that is too small to count as one: then a step one way fits better than a step the other."""
    matches = correlations(np.stack([_resample(edges, pose) for pose in _NEARBY[1:]]), usual)
    return bool(np.abs(matches[::2] - matches[1::2]).max() > _CREPT)


def best_pose(edges: Array, usual: Array) -> tuple[Pose, float]:
    """Returns the pose under which the edge maps agree best, and their correlation there."""
    matches = _at_every_shift(np.stack([_resample(edges, start) for start in _STARTS]), usual)
    index, up, left = np.unravel_index(matches.argmax(), matches.shape)
    start = _STARTS[index]
    right, down = _turn(start, float(_REACH_ACROSS - left), float(_REACH_DOWN - up))
    pose = replace(start, right=round(2 * right) / 2, down=round(2 * down) / 2)
    for scale in (1, 0.5):
        for name, step in _STEPS.items():
            tried = [replace(pose, **{name: getattr(pose, name) + sign * scale * step}) for sign in (0, -1, 1)]
            matches = correlations(np.stack([_resample(edges, near) for near in tried]), usual)
            pose = tried[matches.argmax()]
    return pose, float(matches.max())


def aligned(summary: Summaries, pose: Pose) -> tuple[Summaries, Array]:
    """Returns the summary as if the camera had not moved, and which regions are still in view."""
    corners, weights = _sampling(pose)
    sources, result = REGION_OF[corners[0]], summary.copy()
    result["edges"] = _resample(summary["edges"], pose)
    for name, values in (("colour", summary["colour"].T), ("light", summary["light"]), ("detail", summary["detail"])):
        means = by_region(values[..., sources]) * REGIONS // len(sources)
        result[name] = means.T if name == "colour" else means
    return result, by_region(weights.sum(axis=0) == 0) == 0


def _at_every_shift(edges: Array, usual: Array) -> Array:
    """Returns the `correlations` of each edge map with `usual`, as (maps, shifts down, shifts across)."""
    maps = edges.reshape(-1, HEIGHT, WIDTH).astype(np.float64)
    padded = np.pad(usual.reshape(HEIGHT, WIDTH), ((_REACH_DOWN,) * 2, (_REACH_ACROSS,) * 2)).astype(np.float64)

    def sliding_sums(windows: Array, over: Array) -> Array:
        sums = np.fft.irfft2(np.fft.rfft2(windows, over.shape).conj() * np.fft.rfft2(over), over.shape)
        return np.array(np.rint(sums[..., : 2 * _REACH_DOWN + 1, : 2 * _REACH_ACROSS + 1]))  # whole, so exact again

    energies = np.multiply.outer((maps * maps).sum(axis=(1, 2)), sliding_sums(np.ones_like(maps[0]), padded * padded))
    return np.array(sliding_sums(maps, padded) / np.sqrt(energies + 1))


def _turn(pose: Pose, x: Array | float, y: Array | float) -> Array:
    # A series, since the last bit of a library's sine differs between machines.
    angle = pose.tilt * np.pi / 180
    sine = angle * (1 - angle * angle / 6)
    cosine = np.sqrt(1 - sine * sine)
    x = -x if pose.is_mirrored else x
    y = -y if pose.is_inverted else y
    return np.array([pose.zoom * (cosine * x - sine * y), pose.zoom * (sine * x + cosine * y)])


@lru_cache(maxsize=256)
def _sampling(pose: Pose) -> tuple[Array, Array]:
    """Returns the four pixels of the frame around each pixel of the usual view, and their weights, which sum to 64."""
    centre_x, centre_y = (WIDTH - 1) / 2, (HEIGHT - 1) / 2
    x, y = _turn(pose, _X - centre_x, _Y - centre_y)
    x, y = x + centre_x + pose.right, y + centre_y + pose.down
    is_inside = (x > -0.5) & (x < WIDTH - 0.5) & (y > -0.5) & (y < HEIGHT - 0.5)
    left, across = np.divmod(np.rint(8 * x).clip(0, 8 * WIDTH - 9).astype(np.int16), 8)
    top, down = np.divmod(np.rint(8 * y).clip(0, 8 * HEIGHT - 9).astype(np.int16), 8)
    corners = top * WIDTH + left + np.array([[0], [1], [WIDTH], [WIDTH + 1]], np.int16)
    weights = np.array([(8 - across) * (8 - down), across * (8 - down), (8 - across) * down, across * down])
    return corners, np.where(is_inside, weights, 0)


def _resample(edges: Array, pose: Pose) -> Array:
    corners, weights = _sampling(pose)
    return np.array(((edges.take(corners) * weights).sum(axis=0, dtype=np.int16) + 32) >> 6)

"""Finds a new kind of content by its images being alike, where none of them is very odd by itself.

A source keeps the embeddings of its latest odd images, and groups those that are closer to each other than to any
calibration image. A later image near a group is a hit if it lies further towards that group than all the calibration
images there, which a normal image does about once in `NEIGHBOURS` times. The groups come from earlier images alone,
so looking for them does not bias the test.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.embeddings import SCALE, Embeddings, similarities
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.cusum import Evidence, in_whole_numbers

VIEW = "objects"
ODD_SURPRISE, MOST_SURPRISE = 1.6, 5.0  # the first is a p-value of 20%
CHUNK, CHUNKS = 8, 9  # the groups are formed again after each chunk of odd images, from all the full chunks
LEAST_MEMBERS, MOST_GROUPS = 4, 4
NEIGHBOURS, LEAST_REFERENCE, MOST_REFERENCE = 32, 99, 2000
REPEAT = 0.97 * SCALE**2  # the similarity of an image to a copy of itself
CONTRAST, SURPRISE_WEIGHT = 0.7, 0.05 * SCALE**2

FAR, MISS, HIT, REPEATED_HIT = range(4)  # an image's outcome
USUAL_HITS, CHANGED_HITS = 0.5, 6  # for each NEIGHBOURS images near a group
HIT_RATIO, MISS_RATIO = CHANGED_HITS / USUAL_HITS, NEIGHBOURS / (NEIGHBOURS + CHANGED_HITS - USUAL_HITS)
# The calibration images leave gaps, so each image takes back a little evidence: the more, the fewer they are.
LEAK_IMAGES, LEAK_OFFSET, LEAST_LEAK = 8, 50, 0.005
# Once the new images stop, there is no group to be near. So recovery counts every image.
LEAST_RECOVERY, HIT_RATIO_WHILE_OPEN = 0.04, 6


def evidence_by_outcome(reference_images: int) -> Evidence:
    """Returns (2, outcomes): while no incident is open, and while one is."""
    leak = max(LEAST_LEAK, LEAK_IMAGES / max(reference_images - LEAK_OFFSET, 1))
    miss = np.exp(-max(LEAST_RECOVERY, leak))
    while_open = [miss, miss, HIT_RATIO_WHILE_OPEN, HIT_RATIO_WHILE_OPEN]
    return in_whole_numbers(np.array([np.exp(-leak) * np.array([1, MISS_RATIO, HIT_RATIO, 1]), while_open]))


class Reference(NamedTuple):
    """The calibration images."""

    embeddings: NDArray[np.float32]
    surprises: Floats

    @classmethod
    def of(cls, scorer: Scorer) -> Self | None:
        kept = scorer.calibration_rows
        if kept is None or kept.embeddings is None or len(kept.rows) < LEAST_REFERENCE:
            return None
        surprises = scorer.symptoms(kept.rows, kept.view_scores).surprises.get(VIEW)
        sample = slice(None, None, -(-len(kept.rows) // MOST_REFERENCE))
        return None if surprises is None else cls(kept.embeddings[sample].astype(np.float32), surprises[sample])


class Groups(NamedTuple):
    centres: NDArray[np.float32]
    radii: NDArray[np.float32]  # the least similarity to a centre that counts as near
    directions: NDArray[np.float32]  # from the calibration images nearby, towards the group
    limits: Floats  # how far those images reach in that direction

    def outcomes(self, embeddings: NDArray[np.float32], surprises: Floats) -> NDArray[np.intp]:
        is_near = similarities(embeddings, self.centres) >= self.radii
        is_beyond = self.limits < _reach(self.directions, embeddings, surprises).T
        is_hit = (is_near & is_beyond).any(axis=1) & (surprises > ODD_SURPRISE)
        return np.where(is_hit, HIT, np.where(is_near.any(axis=1), MISS, FAR))


@dataclass(slots=True)
class OddImages:
    """Holds one source's latest odd images, in a ring of chunks that are stored apart."""

    ring: NDArray[np.float32]
    count: int = 0  # of all that were ever added
    stored_count: int = 0
    # These follow from the ring, and are worked out again after a restart.
    _groups: Groups | None = None
    _familiarity: NDArray[np.float32] | None = None  # each image's highest similarity to a calibration image

    @classmethod
    def empty(cls, length: int) -> Self:
        return cls(np.zeros((CHUNKS * CHUNK, length), np.float32))

    @classmethod
    def from_chunks(cls, chunks: Mapping[int, bytes], count: int) -> Self:
        used = [chunks[number] for number in range(min(CHUNKS, -(-count // CHUNK)))]
        found = cls.empty(len(used[0]) // CHUNK)
        found.ring[: len(used) * CHUNK] = np.frombuffer(b"".join(used), np.int8).reshape(len(used) * CHUNK, -1)
        found.count = found.stored_count = count
        return found

    def chunks(self, since: int) -> dict[int, bytes]:
        """Returns the chunks that hold the images from that count on."""
        first = max(since, self.count - len(self.ring))
        numbers = sorted({added // CHUNK % CHUNKS for added in range(first, self.count)})
        return {number: self.ring[_places(number)].astype(np.int8).tobytes() for number in numbers}

    def follow(self, embeddings: Embeddings, surprises: Floats, reference: Reference) -> NDArray[np.intp]:
        """Returns each image's outcome, and keeps the odd ones."""
        if self._familiarity is None:
            self._familiarity = similarities(self.ring, reference.embeddings).max(axis=1)
            self._form_groups(reference)
        vectors, outcomes = embeddings.astype(np.float32), np.full(len(embeddings), FAR)
        start, repeats = 0, []
        for at in np.flatnonzero(surprises > ODD_SURPRISE).tolist():
            if (self.ring @ vectors[at]).max() > REPEAT:
                repeats.append(at)
                continue
            self.ring[self.count % len(self.ring)] = vectors[at]
            self.count += 1
            if self.count % CHUNK == 0:
                judged, start = slice(start, at + 1), at + 1
                if self._groups:
                    outcomes[judged] = self._groups.outcomes(vectors[judged], surprises[judged])
                filled = _places((self.count // CHUNK - 1) % CHUNKS)
                self._familiarity[filled] = similarities(self.ring[filled], reference.embeddings).max(axis=1)
                self._form_groups(reference)
        if self._groups:
            outcomes[start:] = self._groups.outcomes(vectors[start:], surprises[start:])
        outcomes[repeats] = np.where(outcomes[repeats] == HIT, REPEATED_HIT, FAR)
        return outcomes

    def _form_groups(self, reference: Reference) -> None:
        assert self._familiarity is not None
        end = self.count - self.count % CHUNK
        chosen = np.arange(max(0, end - (CHUNKS - 1) * CHUNK), end) % len(self.ring)
        members = self.ring[chosen]
        is_close = similarities(members, members) > self._familiarity[chosen, None]
        centres: list[Floats] = []
        while len(centres) < MOST_GROUPS and (sizes := is_close.sum(axis=1)).max(initial=0) >= LEAST_MEMBERS:
            group = is_close[sizes.argmax()].copy()
            centres.append(members[group].mean(axis=0, dtype=np.float64))
            is_close[sizes.argmax()] = is_close[group] = is_close[:, group] = False
        self._groups = _groups_around(np.array(centres), reference) if centres else None


def _groups_around(means: Floats, reference: Reference) -> Groups:
    centres = _to_scale(means)
    closeness = similarities(centres, reference.embeddings)
    radii = np.partition(closeness, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS]
    is_near = closeness >= radii[:, None]
    nearby = similarities(is_near, reference.embeddings.T) / is_near.sum(axis=1, keepdims=True)
    directions = _to_scale(means - CONTRAST * nearby)
    limits = np.where(is_near, _reach(directions, *reference), -np.inf).max(axis=1)
    return Groups(centres, radii, directions, limits)


def _reach(directions: NDArray[np.float32], embeddings: NDArray[np.float32], surprises: Floats) -> Floats:
    return similarities(directions, embeddings) + SURPRISE_WEIGHT * np.minimum(surprises, MOST_SURPRISE)


def _to_scale(vectors: Floats) -> NDArray[np.float32]:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)
    return np.asarray(np.rint(SCALE * vectors / lengths), np.float32)


def _places(chunk: int) -> slice:
    return slice(chunk * CHUNK, (chunk + 1) * CHUNK)

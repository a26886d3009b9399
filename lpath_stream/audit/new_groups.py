"""Says what is new in a stretch of a log: each group of similar images that has grown, flagged or not."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.audit.pool import NEWEST, RANDOM, Pool
from lpath_stream.common.fault_names import NEW_CONTENT, OTHER, STREAM_WORDS
from lpath_stream.common.field_names import PREDICTION, as_text
from lpath_stream.log.columns import integers
from lpath_stream.model.bundle import Bundle
from lpath_stream.scoring.embeddings import Embeddings
from lpath_stream.scoring.growth import grown_groups

POOL_SIZES = {RANDOM: 3000, NEWEST: 1500}
MOST_REFERENCE, BINS, IMAGES_A_BIN, NAMED = 3000, 24, 25, 3
FITTED, EARLIER = "the fitted images", "the first half of this period"
NO_EMBEDDINGS = "Groups need the rows of a bundle of the profile default or vectors, and that bundle or its child."


class Shares(NamedTuple):
    """A group's share of the images over time."""

    start: int  # in ms
    end: int
    shares: list[float | None]  # None for a bin without images


@dataclass(frozen=True)
class NewGroup:
    members: NDArray[np.intp]  # among the pool's rows, the most typical first
    title: str
    images: int  # in the whole stretch; an estimate, unless the pool is all of it
    share: float
    against: str
    earlier_share: float
    flagged_share: float
    sources: list[tuple[str | None, float]]  # the commonest, each with its share of the group
    predictions: list[tuple[str, float]]
    confidence: float | None
    others_confidence: float | None
    over_time: Shares | None


class News(NamedTuple):
    groups: list[NewGroup]
    novelty: NDArray[np.float64]  # of each row of the pool
    note: str | None  # on what could not be looked at


def what_is_new(pool: Pool, bundles: Iterable[Bundle]) -> News:
    if not len(pool):
        return News([], np.zeros(0), None)
    bundle, is_known, embeddings = pool.embeddings(bundles)
    if bundle is None:
        return News([], np.zeros(len(pool)), NO_EMBEDDINGS)
    kept = bundle.scorer.calibration_rows
    assert kept
    assert kept.embeddings is not None
    fair = _fair_rows(pool)
    fair, fitted = fair[is_known[fair]], kept.embeddings[:: -(-len(kept.embeddings) // MOST_REFERENCE)]
    hashes, novelty = np.array(pool.values("image_sha256"), object), np.zeros(len(pool))
    groups = [_described(pool, *found, FITTED) for found in _search(embeddings, hashes, fair, fitted, novelty)]
    rest = np.setdiff1d(fair, np.concatenate([[], *(group.members for group in groups)]))
    earlier, later = np.array_split(rest[np.argsort(integers(pool.rows, "timestamp")[rest], kind="stable")], 2)
    if len(np.unique(hashes[rest].astype(str))) > len(rest) / 2:  # or the halves share their images, and are no samples
        searched = _search(embeddings, hashes, later, embeddings[earlier], novelty.copy())
        groups += [_described(pool, *found, EARLIER) for found in searched]
    others = int((~is_known).sum())
    note = (
        f"{others / len(pool):.0%} of these images were scored by another bundle, and are left out." if others else None
    )
    return News(groups, novelty, note)


def _fair_rows(pool: Pool) -> NDArray[np.intp]:
    """Leaves out the oddest and the least sure rows, which would seem to have grown, though they were only chosen."""
    return np.union1d(*(pool.first(order, size) for order, size in POOL_SIZES.items()))


def _search(
    embeddings: Embeddings,
    hashes: NDArray[np.object_],
    among: NDArray[np.intp],
    reference: Embeddings,
    novelty: NDArray[np.float64],
) -> Iterator[tuple[NDArray[np.intp], float]]:
    """Yields each group's rows and its share of the reference, and fills in `novelty`. A repeated image counts once."""
    _, firsts, image_of = np.unique(hashes[among].astype(str), return_index=True, return_inverse=True)
    growth = grown_groups(embeddings[among[firsts]], reference)
    novelty[among] = growth.novelty[image_of]
    for members, reference_share in growth.groups:
        ranks = np.full(len(firsts), -1)
        ranks[members] = np.arange(len(members))
        is_member = ranks[image_of] >= 0
        yield among[is_member][np.argsort(ranks[image_of][is_member], kind="stable")], reference_share


def _described(pool: Pool, members: NDArray[np.intp], earlier_share: float, against: str) -> NewGroup:
    is_member, group = np.isin(np.arange(len(pool)), members), pool.take(members)
    at_random = pool.first(RANDOM, POOL_SIZES[RANDOM])
    images = max(len(members), round(pool.total * float(is_member[at_random].mean())))
    ((cause, count),) = Counter(group.values("cause")).most_common(1)
    has_fault = cause in STREAM_WORDS and cause not in (NEW_CONTENT, OTHER) and 2 * count > len(members)
    return NewGroup(
        members=members,
        title=f"Images that {STREAM_WORDS[cause]}" if has_fault else "Similar images",
        images=len(members) if len(pool) == pool.total <= len(at_random) else images,
        share=images / pool.total,
        against=against,
        earlier_share=earlier_share,
        flagged_share=float(np.mean(integers(group.rows, "is_ood") > 0)),
        sources=[(name, n / len(members)) for name, n in Counter(group.values("source")).most_common(NAMED)],
        predictions=[
            (name, n / len(members))
            for name, n in Counter(map(as_text, group.values(PREDICTION))).most_common(NAMED)
            if name
        ],
        confidence=_mean(group.confidences),
        others_confidence=_mean(pool.confidences[at_random][~is_member[at_random]]),
        over_time=_over_time(pool, is_member),
    )


def _mean(values: NDArray[np.float64]) -> float | None:
    known = values[np.isfinite(values)]
    return float((known / len(known)).sum()) if len(known) else None


def _over_time(pool: Pool, is_member: NDArray[np.bool_]) -> Shares | None:
    fair = _fair_rows(pool)
    times = integers(pool.rows, "timestamp")[fair]
    if not (is_timed := times >= 0).any():
        return None
    times, is_member = times[is_timed], is_member[fair][is_timed]
    edges = np.linspace(times.min(), times.max() + 1, int(np.clip(len(times) // IMAGES_A_BIN, 2, BINS)) + 1)
    images, own = (np.histogram(chosen, edges)[0].tolist() for chosen in (times, times[is_member]))
    return Shares(
        int(edges[0]), int(edges[-1]), [n / total if total else None for n, total in zip(own, images, strict=True)]
    )

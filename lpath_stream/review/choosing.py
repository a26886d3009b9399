"""Chooses the images that are most worth labelling: those that are odd, unsure and unlike each other."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from lpath_stream.audit.accuracy import ranks_of
from lpath_stream.audit.new_groups import POOL_SIZES, what_is_new
from lpath_stream.audit.pool import ODDEST, UNSURE, Pool
from lpath_stream.log.columns import floats
from lpath_stream.model.bundle import Bundle
from lpath_stream.scoring.embeddings import SCALE

GROUP_BONUS, MOST_OF_A_GROUP = 1.0, 0.5  # the second is a share of all that are chosen
ALIKE_FROM, COPY_FROM, COPY_PENALTY = 0.6, 0.97, 10  # the first two are cosines


def pool_sizes(count: int) -> dict[str, int]:
    return POOL_SIZES | {ODDEST: max(1000, 2 * count), UNSURE: max(500, count)}


def choose(pool: Pool, bundles: Iterable[Bundle], count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Returns the chosen rows, the most valuable first, and each one's group, from 1, or 0 for none.

    An image that was sent several times is chosen once, so there may be fewer than `count`.
    """
    bundles = list(bundles)
    news, group_of = what_is_new(pool, bundles), np.zeros(len(pool), np.intp)
    for number, group in enumerate(news.groups, 1):
        group_of[group.members] = number
    signs = [-floats(pool.rows, "p_value"), -pool.confidences, np.where(news.novelty > 0, news.novelty, np.nan)]
    interest = np.mean([ranks_of(sign) for sign in signs], axis=0)
    _, is_known, embeddings = pool.embeddings(bundles)
    vectors = np.where(is_known[:, None], embeddings, 0).astype(np.float32) / SCALE
    image_of = np.unique(np.array(pool.values("image_sha256"), str), return_inverse=True)[1]

    bonus, closest, chosen = np.where(group_of > 0, GROUP_BONUS, 0), np.zeros(len(pool)), list[int]()
    while len(chosen) < count and np.isfinite(interest).any():
        penalty = np.maximum(closest - ALIKE_FROM, 0) + COPY_PENALTY * (closest > COPY_FROM)
        chosen.append(best := int((interest + bonus - penalty).argmax()))
        interest[image_of == image_of[best]] = -np.inf
        closest = np.maximum(closest, vectors @ vectors[best])
        if group_of[best] and (group_of[chosen] == group_of[best]).sum() >= MOST_OF_A_GROUP * count:
            bonus[group_of == group_of[best]] = 0
    return np.array(chosen, np.intp), group_of[chosen]

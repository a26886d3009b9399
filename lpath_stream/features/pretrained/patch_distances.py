"""Measures the distances of an image's patches from normal ones.

Vectors are (B, patches, D) and have unit length. A zero vector is padding.
"""

import math

import torch
from torch import Tensor

from lpath_stream.features.distances import Distance, MahalanobisDistance, log_root
from lpath_stream.features.pretrained.onednn import fast_linear

# A count and not a share, since a defect is no larger in a larger picture.
TOP_PATCHES = 16
MEMORY_SIZE, ROUNDS = 4096, 8
SAMPLED_PATCHES = 20_000


class PatchDistance(Distance):
    usual: Tensor  # the statistic of the median normal image

    def forward(self, vectors: Tensor) -> Tensor:
        return _top_mean(self.by_place(vectors))

    def heat(self, vectors: Tensor) -> Tensor:
        """Scales squared distances so that a normal image's top patches give 0, and twice their value gives 1."""
        return self.by_place(vectors) / (2 * self.usual).exp() - 1


class PatchMemory(PatchDistance):
    """Gives the cosine distance to the nearest patch in a memory bank of fixed size."""

    bank: Tensor

    def by_place(self, vectors: Tensor) -> Tensor:
        nearest = torch.stack([fast_linear(image, self.bank).amax(dim=1) for image in vectors])
        return (2 - 2 * nearest) * _is_patch(vectors)

    def cross_fit(self, vectors: Tensor, folds: Tensor) -> Tensor:
        """Fills the memory bank, and returns each image's out-of-fold distance.

        Each round draws the patches that the bank so far covers worst, as k-means++ does. That keeps rare normal
        patches, which a uniform sample would lose. The same products give each patch's distance from those of other
        folds, so selection and cross-fitting cost no more than scoring.
        """
        is_patch = _is_patch(vectors)
        generator = torch.Generator().manual_seed(0)
        banks = list[Tensor]()
        free = is_patch.clone()
        squares = torch.full(is_patch.shape, 4.0)
        unseen = squares.clone()
        while len(banks) < ROUNDS and (count := min(MEMORY_SIZE // ROUNDS, int(free.sum()))):
            waits = torch.empty_like(squares).exponential_(generator=generator) / (squares.square() + 1e-12)
            drawn = waits.masked_fill_(~free, math.inf).flatten().topk(count, largest=False).indices
            images = drawn // free.shape[1]
            places = drawn % free.shape[1]
            free[images, places] = False
            banks.append(vectors[images, places].float())
            for index, image in enumerate(vectors):
                cosines = fast_linear(image.float(), banks[-1])
                squares[index].clamp_(max=2 - 2 * cosines.amax(dim=1))
                cosines.index_fill_(1, (folds[images] == folds[index]).nonzero()[:, 0], -1)
                unseen[index].clamp_(max=2 - 2 * cosines.amax(dim=1))
        distances = _top_mean(unseen * is_patch)
        self.bank = torch.cat(banks)
        self.usual = distances.median()[None]
        return distances


class PatchGaussian(PatchDistance):
    """Gives the Mahalanobis distance from all normal patches, which beats a memory bank on irregular textures."""

    def __init__(self) -> None:
        super().__init__()
        self.gaussian = MahalanobisDistance()

    def fit(self, vectors: Tensor) -> None:
        images, places = _is_patch(vectors).nonzero().T
        drawn = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))[:SAMPLED_PATCHES]
        self.gaussian.fit(vectors[images[drawn], places[drawn]])

    def by_place(self, vectors: Tensor) -> Tensor:
        return ((vectors - self.gaussian.mean) @ self.gaussian.whitener).square().mean(dim=2) * _is_patch(vectors)

    def cross_fit(self, vectors: Tensor, folds: Tensor) -> Tensor:
        distances = super().cross_fit(vectors, folds)
        self.usual = distances.median()[None]
        return distances


def _is_patch(vectors: Tensor) -> Tensor:
    return vectors[..., 0].ne(0) | vectors[..., -1].ne(0)


def _top_mean(squares: Tensor) -> Tensor:
    """Averages the largest distances with weights of 1 / rank, so that both tiny and faint, wide defects count."""
    weights = 1 / torch.arange(1, TOP_PATCHES + 1, device=squares.device)
    return log_root((squares.topk(TOP_PATCHES, dim=1).values * weights).sum(dim=1) / weights.sum())

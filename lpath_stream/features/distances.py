"""Statistics that measure a vector against those of the normal images. Each gives a log distance."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

# With fewer images than dimensions, most directions would seem to have no variance.
SHRINKAGE = 0.1
LEAST_VARIANCE = 1e-6  # where all normal images give one vector, an engine's rounding is still no distance
MAX_COVARIANCE_ROWS = 20_000
# Added to a squared distance: below it there is only rounding, which a logarithm would magnify.
LEAST_SQUARE = 1e-3
STRANGEST_PATCHES, STRANGEST_CELLS = 0.01, 2
# Each cell borrows this much of its covariance from the others.
POOLING = 0.3
VECTORS_AT_ONCE = 1024


class Distance(nn.Module):
    def fit(self, vectors: Tensor) -> None:
        raise NotImplementedError

    def by_place(self, vectors: Tensor) -> Tensor:
        """(B, places, D) to squared distances, (B, places), where an image has a vector for each of its places."""
        raise NotImplementedError

    def cross_fit(self, vectors: Tensor, folds: Tensor) -> Tensor:
        """Fits on all, and gives each image's distance from the other folds: no new image will find itself."""
        distances = torch.empty(len(vectors))
        at_once = max(1, VECTORS_AT_ONCE // vectors.shape[1:-1].numel())
        for fold in set(folds.tolist()):
            self.fit(vectors[folds != fold])
            for chunk in (folds == fold).nonzero()[:, 0].split(at_once):
                distances[chunk] = self(vectors[chunk].float())
        self.fit(vectors)
        return distances


class MahalanobisDistance(Distance):
    mean: Tensor
    whitener: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("whitener", torch.empty(0))

    def fit(self, vectors: Tensor) -> None:
        vectors = vectors[:MAX_COVARIANCE_ROWS].float()
        covariance = torch.cov(vectors.T).double().reshape(vectors.shape[1], -1)
        identity = torch.eye(len(covariance), dtype=torch.float64)
        shrunk = (1 - SHRINKAGE) * covariance + (SHRINKAGE * covariance.diagonal().mean() + LEAST_VARIANCE) * identity
        self.mean, self.whitener = vectors.mean(dim=0), _whitener(shrunk)

    def forward(self, vectors: Tensor) -> Tensor:
        return log_root(((vectors - self.mean) @ self.whitener).square().mean(dim=1))


class CellDistance(MahalanobisDistance):
    """(B, cells, D): each cell is held against the same cell of the normal images, and the strangest count."""

    def fit(self, vectors: Tensor) -> None:
        vectors = vectors[:MAX_COVARIANCE_ROWS].double()
        deviations = (vectors - vectors.mean(dim=0)).transpose(0, 1)
        by_cell = deviations.mT @ deviations / len(vectors)
        pooled = (1 - POOLING) * by_cell + POOLING * by_cell.mean(dim=0) + LEAST_SQUARE * torch.eye(vectors.shape[2])
        self.mean, self.whitener = vectors.mean(dim=0).float(), _whitener(pooled)

    def by_place(self, vectors: Tensor) -> Tensor:
        return ((vectors - self.mean).transpose(0, 1) @ self.whitener).square().mean(dim=2).T

    def forward(self, vectors: Tensor) -> Tensor:
        return log_root(self.by_place(vectors).topk(STRANGEST_CELLS, dim=1).values.mean(dim=1))


class NearestDistance(Distance):
    """From a vector's direction to the nearest normal one. Of an image's patches, the strangest few count."""

    bank: Tensor

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most
        self.register_buffer("bank", torch.empty(0))

    def fit(self, vectors: Tensor) -> None:
        vectors = vectors.flatten(0, -2)
        chosen = torch.randperm(len(vectors), generator=torch.Generator().manual_seed(0))[: self._most]
        self.bank = normalize(vectors[chosen].float(), dim=1)

    def by_place(self, vectors: Tensor) -> Tensor:
        return 2 - 2 * (normalize(vectors, dim=-1) @ self.bank.T).amax(dim=-1)

    def forward(self, vectors: Tensor) -> Tensor:
        squares = self.by_place(vectors)
        if squares.ndim == 2:
            squares = squares.topk(math.ceil(STRANGEST_PATCHES * squares.shape[1]), dim=1).values.mean(dim=1)
        return log_root(squares)


def _whitener(covariance: Tensor) -> Tensor:
    identity = torch.eye(covariance.shape[-1], dtype=covariance.dtype)
    inverse: Tensor = torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), identity, upper=False)
    return inverse.mT.float().contiguous()


def log_root(squares: Tensor) -> Tensor:
    return (squares + LEAST_SQUARE).log() / 2

"""Defines statistics that compare a feature vector with those of the normal images. Most are log distances."""

import inspect
import math
import warnings

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

# With fewer images than dimensions, most directions would seem to have no variance.
SHRINKAGE = 0.1
LEAST_VARIANCE = 1e-6  # or rounding would count as distance when all normal images give the same vector
MAX_COVARIANCE_ROWS = 20_000
# Added to a squared distance: below it there is only rounding, which a logarithm would magnify.
LEAST_SQUARE = 1e-3
TOP_PATCH_SHARE = 0.01
TOP_CELLS = 2
# Each cell's covariance is shrunk by this much towards the mean of all cells.
POOLING = 0.3
VECTORS_AT_ONCE = 1024
LEAST_SPREAD = 0.02  # of one number of a vector; standardising must not magnify rounding
# A cluster's covariance is shrunk towards the overall one, which has the weight of COMMON_VECTORS vectors.
CLUSTER_SIZE, MOST_CLUSTERS, COMMON_VECTORS = 500, 8, 300
# The linear VAE's latents, and its decoder's variance in units of the vectors' mean variance.
LINEAR_LATENTS, DECODER_VARIANCE = 128, 30


class Distance(nn.Module):
    """A statistic that is fitted on the feature vectors of normal images.

    Each attribute that a subclass annotates as `Tensor` is a buffer. It is empty until it is fitted or loaded, and a
    bundle stores it under that name.
    """

    def __init__(self) -> None:
        super().__init__()
        for base in reversed(type(self).__mro__):
            for name, annotation in inspect.get_annotations(base).items():
                if annotation is Tensor:
                    self.register_buffer(name, torch.empty(0))

    def fit(self, vectors: Tensor) -> None:
        raise NotImplementedError

    def by_place(self, vectors: Tensor) -> Tensor:
        """Returns squared distances, (B, places), for images that have a vector at each place, (B, places, D)."""
        raise NotImplementedError

    def cross_fit(self, vectors: Tensor, folds: Tensor) -> Tensor:
        """Fits on all the images, and returns their out-of-fold distances, which are distributed like a new image's."""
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

    def fit(self, vectors: Tensor) -> None:
        vectors = vectors[:MAX_COVARIANCE_ROWS].float()
        covariance = torch.cov(vectors.T).double().reshape(vectors.shape[1], -1)
        identity = torch.eye(len(covariance), dtype=torch.float64)
        shrunk = (1 - SHRINKAGE) * covariance + (SHRINKAGE * covariance.diagonal().mean() + LEAST_VARIANCE) * identity
        self.mean = vectors.mean(dim=0)
        self.whitener = whitener_of(shrunk)

    def forward(self, vectors: Tensor) -> Tensor:
        return log_root(((vectors - self.mean) @ self.whitener).square().mean(dim=1))


class MixtureDistance(Distance):
    """Gives the Mahalanobis distance to the nearest of a few clusters, after standardising each feature."""

    centres: Tensor  # (clusters, 1, length), whitened
    mean: Tensor
    whiteners: Tensor  # (clusters, length, length)

    def fit(self, vectors: Tensor) -> None:
        self.mean = vectors.mean(dim=0)
        spread = vectors.std(dim=0).clamp_min(LEAST_SPREAD)
        standard = (vectors - self.mean) / spread
        common = standard.T @ standard / len(standard)
        centres = []
        whiteners = []
        for members in _clusters(standard, min(max(len(standard) // CLUSTER_SIZE, 1), MOST_CLUSTERS)):
            deviations = members - members.mean(dim=0)
            covariance = (deviations.T @ deviations + COMMON_VECTORS * common) / (len(members) + COMMON_VECTORS)
            whitener = whitener_of(covariance + SHRINKAGE * torch.eye(len(spread)))
            centres.append(members.mean(dim=0, keepdim=True) @ whitener)
            whiteners.append(whitener / spread[:, None])
        self.centres = torch.stack(centres)
        self.whiteners = torch.stack(whiteners)

    def forward(self, vectors: Tensor) -> Tensor:
        return log_root(((vectors - self.mean) @ self.whiteners - self.centres).square().mean(dim=2).amin(dim=0))


class LinearResidual(Distance):
    """Gives the paper's u for a linear VAE: the fraction of a vector's deviation that the VAE doesn't explain.

    The norms of the latents are left out, because they grow with how typical of its class an image is, and not with how
    novel it is.
    """

    mean: Tensor
    axes: Tensor

    def fit(self, vectors: Tensor) -> None:
        self.mean = vectors.mean(dim=0)
        deviations = vectors - self.mean
        covariance = (deviations.T @ deviations / len(vectors)).double()  # in float32, few vectors can give NaN
        variances, axes = (part.float() for part in torch.linalg.eigh(covariance))
        kept = variances[-LINEAR_LATENTS:].clamp_min(0)
        noise = DECODER_VARIANCE * variances.mean() + LEAST_VARIANCE
        self.axes = (axes[:, -LINEAR_LATENTS:] * (kept / (kept + noise)).sqrt()).contiguous()

    def forward(self, vectors: Tensor) -> Tensor:
        deviations = vectors - self.mean
        return 1 - (deviations @ self.axes).square().sum(dim=1) / (deviations.square().sum(dim=1) + LEAST_SQUARE)


class CellDistance(MahalanobisDistance):
    """Compares each cell of (B, cells, D) with the same cell of the normal images, and averages the top distances."""

    def fit(self, vectors: Tensor) -> None:
        vectors = vectors[:MAX_COVARIANCE_ROWS].double()
        deviations = (vectors - vectors.mean(dim=0)).transpose(0, 1)
        by_cell = deviations.mT @ deviations / len(vectors)
        pooled = (1 - POOLING) * by_cell + POOLING * by_cell.mean(dim=0) + LEAST_SQUARE * torch.eye(vectors.shape[2])
        self.mean = vectors.mean(dim=0).float()
        self.whitener = whitener_of(pooled)

    def by_place(self, vectors: Tensor) -> Tensor:
        return ((vectors - self.mean).transpose(0, 1) @ self.whitener).square().mean(dim=2).T

    def forward(self, vectors: Tensor) -> Tensor:
        return log_root(self.by_place(vectors).topk(TOP_CELLS, dim=1).values.mean(dim=1))


class NearestDistance(Distance):
    """Gives the cosine distance to the nearest normal vectors.

    For an image's patches, it averages the largest few distances.
    """

    bank: Tensor

    def __init__(self, most: int, neighbours: int = 1) -> None:
        super().__init__()
        self._most, self._neighbours = most, neighbours

    def fit(self, vectors: Tensor) -> None:
        vectors = vectors.flatten(0, -2)
        chosen = torch.randperm(len(vectors), generator=torch.Generator().manual_seed(0))[: self._most]
        self.bank = normalize(vectors[chosen].float(), dim=1)

    def by_place(self, vectors: Tensor) -> Tensor:
        cosines = normalize(vectors, dim=-1) @ self.bank.T
        if self._neighbours == 1:
            return 2 - 2 * cosines.amax(dim=-1)
        return 2 - 2 * cosines.topk(min(self._neighbours, len(self.bank)), dim=-1).values.mean(dim=-1)

    def forward(self, vectors: Tensor) -> Tensor:
        squares = self.by_place(vectors)
        if squares.ndim == 2:
            squares = squares.topk(math.ceil(TOP_PATCH_SHARE * squares.shape[1]), dim=1).values.mean(dim=1)
        return log_root(squares)


def _clusters(vectors: Tensor, count: int) -> list[Tensor]:
    from sklearn.cluster import KMeans  # only `fit` needs it

    with warnings.catch_warnings(action="ignore"):  # of fewer distinct vectors than clusters
        labels = torch.tensor(KMeans(count, n_init=1, max_iter=20, random_state=0).fit_predict(vectors.numpy()))
    return [vectors[labels == label] for label in set(labels.tolist())]


def whitener_of(covariance: Tensor) -> Tensor:
    identity = torch.eye(covariance.shape[-1], dtype=covariance.dtype)
    inverse: Tensor = torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), identity, upper=False)
    return inverse.mT.float().contiguous()


def log_root(squares: Tensor) -> Tensor:
    return (squares + LEAST_SQUARE).log() / 2

"""Fits the principal axes of a set of images, in a separable form that is fast and needs few images.

An axis is the product of a vertical pattern, a horizontal pattern and a colour, so three small matrix products replace
one large one. A full PCA then mixes the strongest of those axes, as many as the number of images supports.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

# With fewer images than this for each mixed axis, the axes would fit the training images and no others.
IMAGES_A_MIXED_AXIS = 20
MOST_MIXED = 512  # in grey; fewer in colour, where the rest of the pass costs more
HELD_VARIANCE = 0.996
MOST_SHARE = 1 / 3  # of the axes: the rest are for the residual, even where the images are mostly noise


class Axes(nn.Module):
    mean: Tensor  # (C, H, W)
    colours: Tensor  # these three are orthonormal, with the strongest pattern in the first column
    down: Tensor
    across: Tensor
    chosen: Tensor  # the products in use: first those that are mixed, then those that are axes by themselves
    places: Tensor  # of each product in `chosen`, or one past its end
    mixing: Tensor  # (products that are mixed, axes that they give)
    variances: Tensor  # along each axis

    def __init__(self) -> None:
        super().__init__()
        for name in ("mean", "colours", "down", "across", "mixing", "variances"):
            self.register_buffer(name, torch.empty(0))
        for name in ("chosen", "places"):
            self.register_buffer(name, torch.empty(0, dtype=torch.long))

    def project(self, images: Tensor) -> Tensor:
        """Maps images, (B, C, H, W), to their coordinates, (B, axes)."""
        products = self._products(images).gather(1, self.chosen.expand(images.shape[0], -1))
        mixed = len(self.mixing)
        return torch.cat([products[:, :mixed] @ self.mixing, products[:, mixed:]], dim=1)

    def restore(self, coordinates: Tensor) -> Tensor:
        mixed, alone = torch.split(coordinates, [self.mixing.shape[1], len(self.chosen) - len(self.mixing)], dim=1)
        products = torch.cat([mixed @ self.mixing.T, alone, torch.zeros_like(coordinates[:, :1])], dim=1)
        planes = products.gather(1, self.places.expand(products.shape[0], -1)).view(-1, *self.mean.shape)
        return _transform(planes, self.colours.T, self.down.T, self.across.T) + self.mean

    def fit(self, batches: Callable[[], Iterable[Tensor]], count: int | None) -> None:
        """Keeps `count` axes, or by default the fewest that hold nearly all the variance.

        It reads the images three times.
        """
        images = self._fit_patterns(batches)
        variances = torch.stack([self._products(batch).square().sum(dim=0) for batch in batches()]).sum(dim=0) / images
        variances, order = variances.sort(descending=True, stable=True)
        mixed = min(max(1, images // IMAGES_A_MIXED_AXIS), MOST_MIXED // len(self.colours))
        covariance = torch.zeros(mixed, mixed, dtype=torch.float64)
        for batch in batches():
            covariance += _scatter(self._products(batch)[:, order[:mixed]], 1) / images
        variances[:mixed], mixing = _eigen(covariance)

        ranked, ranks = variances.sort(descending=True, stable=True)
        if count is None:
            count = min(int((ranked.cumsum(0) < HELD_VARIANCE * ranked.sum()).sum()) + 1, int(MOST_SHARE * len(ranked)))
        kept = ranks[:count].sort().values
        self.mixing = mixing[:, kept[kept < mixed]]
        self.variances = variances[kept]
        self.chosen = torch.cat([order[:mixed], order[kept[kept >= mixed]]])
        self.places = torch.full_like(order, len(self.chosen))
        self.places[self.chosen] = torch.arange(len(self.chosen))

    def _fit_patterns(self, batches: Callable[[], Iterable[Tensor]]) -> int:
        """Fits the mean and the colour, vertical and horizontal patterns, and returns the number of images."""
        origin = next(iter(batches())).mean(dim=0)  # near the mean, or rounding would swamp a still scene's variance
        images = 0
        total = torch.zeros(origin.shape, dtype=torch.float64)
        scatters = [torch.zeros(side, side, dtype=torch.float64) for side in origin.shape]
        for batch in batches():
            centred = (batch - origin).contiguous()
            images = images + len(batch)
            total = total + centred.sum(dim=0)
            for axis, scatter in enumerate(scatters):
                scatter += _scatter(centred, axis + 1)
        self.mean = (origin + total / images).float().contiguous()
        self.colours, self.down, self.across = (
            _eigen(scatter - _scatter(total, axis) / images)[1] for axis, scatter in enumerate(scatters)
        )
        return images

    def _products(self, images: Tensor) -> Tensor:
        return _transform(images.contiguous() - self.mean, self.colours, self.down, self.across).flatten(1)


def _transform(planes: Tensor, colours: Tensor, down: Tensor, across: Tensor) -> Tensor:
    mixed = colours.T.expand(planes.shape[0], -1, -1).bmm(planes.flatten(2))  # five times as quick as `@`
    return down.T @ (mixed.view(planes.shape) @ across)


def _scatter(values: Tensor, axis: int) -> Tensor:
    vectors = values.movedim(axis, -1).reshape(-1, values.shape[axis])
    return vectors.T @ vectors


def _eigen(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the eigenvalues and eigenvectors, largest first."""
    variances, axes = torch.linalg.eigh(covariance)
    return variances.flip(0).clamp_min(0).float(), axes.flip(1).float().contiguous()

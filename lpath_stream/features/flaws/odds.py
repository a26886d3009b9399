"""Turns the odds of an image's patches, (B, patches), into one statistic. The odds of padding are zero."""

import torch
from torch import Tensor

from lpath_stream.features.pretrained.patch_distances import PatchDistance

TOP_PATCHES = 4
HOT_LOG_ODDS = 4  # above those of a normal image's top patches


class FlawOdds(PatchDistance):
    def forward(self, odds: Tensor) -> Tensor:
        """With the 1, low odds are all alike, and add no noise to the other statistics of the view."""
        weights = 1 / torch.arange(1, TOP_PATCHES + 1, device=odds.device)
        return ((1 + odds.topk(TOP_PATCHES, dim=1).values).log() * weights).sum(dim=1) / weights.sum()

    def heat(self, odds: Tensor) -> Tensor:
        return (((1 + odds).log() - self.usual) / HOT_LOG_ODDS).clamp_min(0)

    def cross_fit(self, odds: Tensor, folds: Tensor) -> Tensor:
        """The odds come from networks that were not trained on these images, so they are out of fold already."""
        statistics: Tensor = self(odds)
        self.usual = statistics.median()[None]
        return statistics

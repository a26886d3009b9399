"""Gives each patch's odds of holding a flaw. It sees finer detail than the embedding can afford to."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, pad

from lpath_stream.inputs.patch_grid import PATCH_SIDE

FLAW_KINDS = ("crack", "pit", "stain")
NETWORKS = 2  # each is trained on its own share of the images
CELL_SIDE = 8  # in pixels, of one output
STEM_WIDTH, BRIGHTNESS_FILTERS = 16, 3
FIRST_LOG_ODDS, LARGEST_LOG_ODDS = -3, 30


class FlawNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, STEM_WIDTH, 4, bias=False)
        self.body = nn.Sequential(
            nn.BatchNorm2d(STEM_WIDTH),
            nn.ReLU(inplace=True),
            *_layer(STEM_WIDTH, 24, stride=2),
            *_layer(24, 24),
            *_layer(24, 48, stride=2),
            *_layer(48, 48),
            *_layer(48, 48, dilation=2),
            last := nn.Conv2d(48, len(FLAW_KINDS), 1),
        )
        assert last.bias is not None
        nn.init.constant_(last.bias, FIRST_LOG_ODDS)

    def forward(self, pictures: Tensor) -> Tensor:
        """Maps (B, H, W, 3), from 0 to 255, to the log odds of each cell: (B, kinds, H / 8, W / 8)."""
        # After the logarithm, a filter that sums to zero gives the same under any exposure.
        plain, edges = self.stem.weight[:BRIGHTNESS_FILTERS], self.stem.weight[BRIGHTNESS_FILTERS:]
        kernel = torch.cat([plain, edges - edges.mean(dim=(1, 2, 3), keepdim=True)])
        planes = pad((pictures.permute(0, 3, 1, 2) / 128 + 0.1).log(), (1, 1, 1, 1), "replicate")
        log_odds: Tensor = self.body(conv2d(planes, kernel, stride=2))
        return log_odds


def patch_odds(networks: Sequence[nn.Module], picture: Tensor) -> Tensor:
    """Maps uint8 (H, W, 3) to each patch's odds of any flaw, (rows, columns), by the networks' mean log odds."""
    cells = torch.cat([network(picture[None].float()) for network in networks]).mean(dim=0, keepdim=True)
    return max_pool2d(cells, PATCH_SIDE // CELL_SIDE)[0].clamp_max(LARGEST_LOG_ODDS).exp().sum(dim=0)


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

"""Classifies which named fault the whole image has, and measures how far it is from every class."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from lpath_stream.common.fault_names import COLOUR_FAULTS, FAULT_WORDS, odds_column
from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.corruptions import named
from lpath_stream.features.corruptions.copies import Corruption
from lpath_stream.features.fault_classifier import FaultClassifier, FaultMisfit
from lpath_stream.features.group import Group, Inputs, Words
from lpath_stream.features.handcrafted import halved
from lpath_stream.features.norms import Columns

LEAST_COPIES, MOST_COPIES, MOST_FLIPS = 500, 1000, 5000  # a flip can be told only by what the pictures show
# A fault that is plain in every copy costs few false alarms, and gets a high prior. In a large picture, blur and
# compression are left to `pixels`. Many normal photos would pass for mirrored, turned or recoloured ones.
CORRUPTIONS = {
    "dark": Corruption(named.dark, LEAST_COPIES, MOST_COPIES, prior=2),
    "glare": Corruption(named.glare, LEAST_COPIES, MOST_COPIES, prior=0.3),
    "occlusion": Corruption(named.occlusion, LEAST_COPIES, MOST_COPIES, prior=0.5),
    "blur": Corruption(named.blur, LEAST_COPIES, MOST_COPIES, prior=-1),
    "noise": Corruption(named.noise, LEAST_COPIES, MOST_COPIES),
    "compression": Corruption(named.compression, LEAST_COPIES, MOST_COPIES, prior=-1.5),
    "hflip": Corruption(named.hflip, LEAST_COPIES, MOST_FLIPS, prior=-0.7),
    "vflip": Corruption(named.vflip, LEAST_COPIES, MOST_FLIPS, prior=-0.3),
    "rotated": Corruption(named.rotated, LEAST_COPIES, MOST_COPIES, prior=-2),
    "swapped-channels": Corruption(named.swapped_channels, LEAST_COPIES, MOST_COPIES, prior=-1),
    "dead-channel": Corruption(named.dead_channel, LEAST_COPIES, MOST_COPIES, prior=1.5),
}
LAYOUT_SIDE = 16
PATCH_SIDES = (2, 4, 6)  # in pixels of the layout
EXACT = 3 * len(PATCH_SIDES) + 4  # the extreme patches and the levels
DIRECT = (LAYOUT_SIDE // 2) ** 2 + EXACT


def faults(config: FeatureConfig) -> list[str]:
    return [fault for fault in CORRUPTIONS if config.network.channels == 3 or fault not in COLOUR_FAULTS]


def words(config: FeatureConfig) -> Words:
    named_odds = {
        odds_column("fault_odds", name): (FAULT_WORDS[name], f"less sign of {name}") for name in faults(config)
    }
    return {
        "fault_odds": ("more like a picture with a fault", "less like a picture with a fault"),
        **named_odds,
        "log_fault_misfit": ("less like any picture, sound or faulty", "more like a usual picture"),
    }


def measure(inputs: Inputs) -> Columns:
    layout = inputs.planes.mean(dim=1, keepdim=True)
    while layout.shape[-1] > LAYOUT_SIDE:
        layout = halved(layout)
    direct = [halved(layout).flatten(1) / 64, _extreme_patches(layout), _levels(inputs.planes.flatten(2))]
    return {
        "fault_odds": torch.cat([inputs.style, *_arrangement(inputs, layout), *direct], dim=1),
        "log_fault_misfit": inputs.style,
    }


def _arrangement(inputs: Inputs, layout: Tensor) -> list[Tensor]:
    """Returns features of the spatial layout, which reveal a flipped or rotated image."""
    if not inputs.config.has_mobilenet:
        return [layout.flatten(1) / 64]
    *early, middle, late, last = inputs.feature_maps().stages
    return [middle.quarters(), late.quarters(), last.means, *(stage.peaks() for stage in (*early, middle))]


def _extreme_patches(layout: Tensor) -> Tensor:
    """Measures how dark the darkest patch is, how bright the brightest, and how flat the flattest."""
    extremes = []
    for side in PATCH_SIDES:
        highest = max_pool2d(layout, side, 1).flatten(1)
        lowest = -max_pool2d(-layout, side, 1).flatten(1)
        extremes += [highest.amin(dim=1) + 1, 256 - lowest.amax(dim=1), (highest - lowest).amin(dim=1) + 0.5]
    return torch.stack(extremes, dim=1).log()


def _levels(channels: Tensor) -> Tensor:
    """Measures the brightest value and the weakest channel.

    Unlike an underexposed photo, a night scene has bright lamps.
    """
    peaks, means = channels.amax(dim=2) + 1, channels.mean(dim=2) + 1
    balances = (values.amin(dim=1) / values.amax(dim=1) for values in (peaks, means))
    return torch.stack([peaks.amax(dim=1), peaks.amin(dim=1), *balances], dim=1).log()


GROUP = Group(
    words,
    measure,
    distances={"fault_odds": lambda: FaultClassifier(DIRECT, EXACT), "log_fault_misfit": FaultMisfit},
    corruptions=lambda config: [CORRUPTIONS[name] for name in faults(config)],
)

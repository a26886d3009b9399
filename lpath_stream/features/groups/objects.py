"""Scores what an image shows, using the last layers of MobileNet."""

from torch.nn.functional import normalize

from lpath_stream.features.distances import LinearResidual, NearestDistance
from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.norms import Columns

WORDS = {
    "object_residual": ("less familiar things in the picture", "more familiar things in the picture"),
    "log_object_gap": ("less familiar things in the picture", "more familiar things in the picture"),
}


def measure(inputs: Inputs) -> Columns:
    stages, head = inputs.feature_maps()
    return {"object_residual": normalize(head, dim=1), "log_object_gap": stages[-1].peaks()}


GROUP = Group(
    lambda config: WORDS,
    measure,
    "large",
    {"object_residual": LinearResidual, "log_object_gap": lambda: NearestDistance(most=2048, neighbours=5)},
)

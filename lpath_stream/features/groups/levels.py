"""Measures each channel's brightness and contrast. Every row has these, since they also reveal a frozen feed."""

from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.group import Group, Inputs, Words
from lpath_stream.features.norms import Columns


def colours(config: FeatureConfig) -> tuple[str, ...]:
    return ("grey",) if config.network.channels == 1 else ("red", "green", "blue")


def words(config: FeatureConfig) -> Words:
    places = {colour: "" if colour == "grey" else f" in {colour}" for colour in colours(config)}
    means = {f"mean_{colour}": (f"brighter{place}", f"darker{place}") for colour, place in places.items()}
    return means | {f"spread_{c}": (f"more contrast{place}", f"less contrast{place}") for c, place in places.items()}


def measure(inputs: Inputs) -> Columns:
    values = inputs.planes.flatten(2)
    means = values.mean(dim=2)
    spreads = (values - means.unsqueeze(2)).square().mean(dim=2).sqrt()  # exactly 0 in a blank frame
    return {
        f"{kind}_{colour}": column / 255
        for kind, columns in {"mean": means, "spread": spreads}.items()
        for colour, column in zip(colours(inputs.config), columns.unbind(1), strict=True)
    }


GROUP = Group(words, measure, blank_limits=lambda config: {f"spread_{colour}": 0.0 for colour in colours(config)})

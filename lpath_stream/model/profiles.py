"""Presets of network and views."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from lpath_stream.errors import UsageError
from lpath_stream.features.catalog import catalog
from lpath_stream.features.config import NetworkConfig
from lpath_stream.scoring.view import DETECTORS, ViewSpec


class Method(NamedTuple):
    scaling: str
    detector: str


@dataclass(frozen=True)
class Profile:
    network: NetworkConfig
    methods: dict[str, Method]  # for each group of statistics that is a view

    def views(self, channels: int) -> list[ViewSpec]:
        return [
            ViewSpec(group, *method, [entry.name for entry in catalog(channels) if entry.group == group])
            for group, method in self.methods.items()
        ]


PROFILES = {
    "default": Profile(
        NetworkConfig(),
        {
            "path": Method("standard", "mixture"),
            "detail": Method("standard", "mixture"),
            "levels": Method("quantiles", "mahalanobis"),
        },
    ),
    "paper-1m": Profile(NetworkConfig(), {"path": Method("quantiles", "copod")}),
}


def choose_profile(name: str, detector: str | None) -> Profile:
    if name not in PROFILES:
        raise UsageError(f"There is no profile {name!r}. Choose from {', '.join(PROFILES)}.")
    profile = PROFILES[name]
    if detector is None:
        return profile
    if detector not in DETECTORS:
        raise UsageError(f"There is no detector {detector!r}. Choose from {', '.join(DETECTORS)}.")
    return replace(profile, methods={view: own._replace(detector=detector) for view, own in profile.methods.items()})

"""Presets of network and views."""

from dataclasses import dataclass, replace

from lpath_stream.errors import UsageError
from lpath_stream.features.catalog import catalog
from lpath_stream.features.config import NetworkConfig
from lpath_stream.scoring.view import DETECTORS, ViewSpec


@dataclass(frozen=True)
class Profile:
    network: NetworkConfig
    detectors: dict[str, str]  # for each group of statistics that is a view

    def views(self, channels: int) -> list[ViewSpec]:
        return [
            ViewSpec(group, detector, [entry.name for entry in catalog(channels) if entry.group == group])
            for group, detector in self.detectors.items()
        ]


PROFILES = {
    "default": Profile(NetworkConfig(), dict.fromkeys(["path", "detail", "levels"], "mahalanobis")),
    "paper-1m": Profile(NetworkConfig(), {"path": "copod"}),
}


def choose_profile(name: str, detector: str | None) -> Profile:
    if name not in PROFILES:
        raise UsageError(f"There is no profile {name!r}. Choose from {', '.join(PROFILES)}.")
    profile = PROFILES[name]
    if detector is None:
        return profile
    if detector not in DETECTORS:
        raise UsageError(f"There is no detector {detector!r}. Choose from {', '.join(DETECTORS)}.")
    return replace(profile, detectors=dict.fromkeys(profile.detectors, detector))

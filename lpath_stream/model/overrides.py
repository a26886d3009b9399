"""Settings that change a profile, and their checks."""

import math
from collections.abc import Collection
from dataclasses import replace
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, TypedDict

from lpath_stream.errors import UsageError, did_you_mean
from lpath_stream.features.config import DECODERS, NORMS, OBJECTIVES, SIZES
from lpath_stream.images.depth import BIT_DEPTHS
from lpath_stream.model.profiles import PROFILES, Profile
from lpath_stream.scoring.detectors import DETECTORS
from lpath_stream.scoring.view import SCALINGS
from lpath_stream.scoring.whitening import WHITENINGS


class Overrides(TypedDict, total=False):
    """None keeps the profile's own."""

    input_size: int | None
    width: int | None
    latent: int | None
    residual_latent: int | None
    decoder: str | None
    decoder_sigma: float | None
    objective: str | None
    norms: str | None
    norm_p: float | None
    norm_q: float | None
    scaling: str | None
    whitening: str | None
    detector: str | None
    embedding: str | PathLike[str] | None
    embedding_size: int | None
    bit_depth: int | None


ONE_SIDED = "one-sided"
CHOICES: dict[str, Collection[Any]] = {
    "profile": PROFILES,
    "input_size": SIZES,
    "bit_depth": BIT_DEPTHS,
    "decoder": DECODERS,
    "objective": OBJECTIVES,
    "norms": NORMS,
    "scaling": SCALINGS,
    "whitening": WHITENINGS,
    "detector": [name for name in DETECTORS if name != ONE_SIDED],
}
RANGES: dict[str, tuple[type, float, float]] = {
    "width": (Integral, 1, 128),
    "latent": (Integral, 1, 100_000),
    "residual_latent": (Integral, 1, 100_000),
    "embedding_size": (Integral, 32, 1024),
    "decoder_sigma": (Real, 0.001, 10),
    "norm_p": (Real, 0.05, 2),
    "norm_q": (Real, 2, 1000),
}


def choose_profile(name: str, overrides: Overrides) -> Profile:
    for key in overrides.keys() - Overrides.__annotations__.keys():
        hint = did_you_mean(key, Overrides.__annotations__) or f" Choose from {', '.join(Overrides.__annotations__)}."
        raise UsageError(f"fit has no setting {key!r}.{hint}")
    profile = PROFILES[_checked("profile", name)]
    given = {key: _checked(key, value) for key, value in overrides.items() if value is not None}
    steps = {key: given.pop(key) for key in ("scaling", "whitening", "detector") if key in given}
    # A view of distances, or of one statistic, has no use for another detector.
    open_to_change = {
        view: own for view, own in profile.methods.items() if own.detector != ONE_SIDED and not own.statistics
    }
    changed = {view: own._replace(**steps) for view, own in open_to_change.items()}
    if steps and not changed:
        raise UsageError(f"The profile {name!r} has no {next(iter(steps))} to replace. Leave that setting out.")
    profile = replace(profile, methods=profile.methods | changed, **given)
    for key, cure in _without_effect(name, profile).items():
        if key in given:
            raise UsageError(f"The setting {key} would have no effect. Leave it out, or {cure}.")
    return profile


def _without_effect(name: str, profile: Profile) -> dict[str, str]:
    rules = [
        ("semantic" in profile.methods, ("embedding", "embedding_size"), "choose the profile 'semantic'"),
        (
            "path" in profile.methods,
            ("residual_latent", "norms", "norm_p", "norm_q"),
            f"choose a profile other than {name!r}",
        ),
        (profile.decoder == "gaussian", ("decoder_sigma",), "choose the decoder 'gaussian'"),
        (profile.norms != "l2", ("norm_p", "norm_q"), "choose the norms 'lp+lq'"),
    ]
    return {key: cure for applies, keys, cure in rules if not applies for key in keys}


def _checked(key: str, value: Any) -> Any:
    if key in CHOICES:
        for choice in CHOICES[key]:
            if choice == (value.lower() if isinstance(value, str) else value):
                return choice
        listed = ", ".join(map(str, CHOICES[key]))
        raise UsageError(f"There is no {key.replace('_', ' ')} {value!r}. Choose from {listed}.")
    if key in RANGES:
        kind, least, most = RANGES[key]
        number: float = value if isinstance(value, kind) else math.nan  # type: ignore[assignment]
        if not least <= number <= most:
            noun = "a whole number" if kind is Integral else "a number"
            raise UsageError(f"The setting {key} must be {noun} from {least:g} to {most:g}, not {value!r}.")
        return int(number) if kind is Integral else float(number)
    if not isinstance(value, str | PathLike) or not fspath(value):
        raise UsageError(f"The setting {key} must be a folder or a name on the model hub, not {value!r}.")
    return fspath(value)

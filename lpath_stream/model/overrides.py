"""Settings that change a profile, and their checks."""

import math
from collections.abc import Collection
from dataclasses import replace
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, TypedDict

from lpath_stream.errors import UsageError, did_you_mean
from lpath_stream.features.config import DECODERS, NORMS, OBJECTIVES, SIZES
from lpath_stream.model.profiles import PROFILES, Method, Profile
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


ONE_SIDED = "one-sided"
CHOICES: dict[str, Collection[Any]] = {
    "profile": PROFILES,
    "input_size": SIZES,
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
    if profile.embedding is None and given.keys() & {"embedding", "embedding_size"}:
        raise UsageError(f"The profile {name!r} has no embedding. Choose the profile 'semantic'.")
    if "decoder_sigma" in given and given.get("decoder", profile.decoder) != "gaussian":
        raise UsageError("Only the decoder 'gaussian' has one sigma. Leave out decoder_sigma, or choose that decoder.")
    steps = {key: given.pop(key) for key in Method._fields if key in given}
    # A view of distances has no use for another detector: a low distance is not odd.
    changed = {view: own._replace(**steps) for view, own in profile.methods.items() if own.detector != ONE_SIDED}
    if steps and not changed:
        raise UsageError(f"The profile {name!r} has no {next(iter(steps))} to replace. Leave that setting out.")
    return replace(profile, methods=profile.methods | changed, **given)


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
    return fspath(value)

"""Converts between the versions that a bundle stores and the options of today's types.

No other code compares a bundle's version numbers. A bundle must always give the pixels and the statistics that it was
calibrated on, so each older version stands for the options that bring its behaviour back. Saving turns those options
into the version again, which keeps the model id.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

from lpath_stream.errors import NewerReleaseError

Stored: TypeAlias = dict[str, Any]
OptionsByVersion: TypeAlias = Mapping[int, Mapping[str, Any]]

FORMAT_VERSION = 3  # the newest that can be read
# Any change to the pixels that an image gives needs a new version here, and an option of `Preprocessing` that undoes
# the change for all the earlier versions.
PREPROCESSING_OPTIONS: OptionsByVersion = {
    1: {
        "applies_colour_profile": False,
        "stretches_narrow_band": False,
        "bit_depth_covers_small_integers": False,
        "truncates_16_bit_with_alpha": True,
        "always_smooths_colour": True,
        "resizes_plane_in_luma": False,
    },
    2: {},
}
# The same holds for the definition of any statistic, with an option of `FeatureConfig`.
STATISTICS_OPTIONS: OptionsByVersion = {
    1: {"spots_by_differences": True},
    2: {},
}


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise NewerReleaseError(f"the format {version}")


def upgrade(model: Stored) -> Stored:
    """Returns the content of `model.json` with each version replaced by the options that it stands for."""
    if _is_of_vectors(model):
        return model
    features = {"version": 1} | model["features"]  # version 1 of the statistics is not written
    return model | {
        "recipe": _with_options(model["recipe"], PREPROCESSING_OPTIONS, "preprocessing"),
        "features": _with_options(features, STATISTICS_OPTIONS, "statistics"),
    }


def with_versions(model: Stored) -> Stored:
    """Undoes `upgrade`. Each version goes where it has always been, since the order of keys affects the model id."""
    if _is_of_vectors(model):
        return model
    version, fields = _as_version(model["recipe"], PREPROCESSING_OPTIONS)
    entries = list(fields.items())
    entries.insert(list(fields).index("bit_depth") + 1, ("version", version))

    version, features = _as_version(model["features"], STATISTICS_OPTIONS)
    if version > 1:
        features["version"] = version
    return model | {"recipe": dict(entries), "features": features}


def oldest_format(model: Stored, report: Stored) -> int:
    """Returns the oldest format that can hold this `model.json` and `fit.json`.

    A bundle is written in that format, so that workers can be upgraded one at a time.
    """
    if _is_of_vectors(model) or "faults" in model["features"]["groups"] or "patch_side" in model["recipe"]:
        return 3
    needs_format_2 = (
        model["recipe"]["version"] > 1
        or "look" in model["recipe"]
        or "refit" in model
        or "is_fixed_camera" in report
        or "cross_fitted" in report
    )
    return 2 if needs_format_2 else 1


def _is_of_vectors(model: Stored) -> bool:
    """Such a bundle has one version so far."""
    return model["features"] is None


def _with_options(stored: Stored, options: OptionsByVersion, what: str) -> Stored:
    fields = dict(stored)
    version = fields.pop("version")
    if version > max(options):
        raise NewerReleaseError(f"version {version} of the {what}")
    return {**fields, **options[version]}


def _as_version(fields: Stored, options: OptionsByVersion) -> tuple[int, Stored]:
    """Returns the oldest version whose options are all among the fields, and the fields without those options."""
    version = min(version for version in options if options[version].items() <= fields.items())
    return version, {name: value for name, value in fields.items() if name not in options[version]}

"""What would serve a set better than its bundle does."""

from typing import Any

CAUGHT_FROM = 0.8
ONE_THING_LIKENESS = 0.7  # sets of photos have about 0.2, and those of one kind of part 0.8 or more
PIPELINE_FAULTS = ("blur", "noise", "compression", "dark")
FIXED_CAMERA = (
    "These images look like a fixed camera's. To watch the camera itself through day and night, "
    "--profile camera would serve better."
)


def advice_for(bundle: dict[str, Any]) -> list[str]:
    faults, views = bundle["fit"]["faults"], {view["name"] for view in bundle["views"]}
    missed = [name for name, trial in faults.items() if trial["caught"] < CAUGHT_FROM * trial["tried"]]
    advice = [FIXED_CAMERA] if bundle["fit"].get("is_fixed_camera") else []
    advice += [bundle["blind_spot"]] if bundle["blind_spot"] else []
    if len(views) == 1 and (names := [name for name in PIPELINE_FAULTS if name in missed]):
        advice.append(f"This bundle misses {', '.join(names)}. --profile default has views for such faults.")
    # Only in large images can a defect be small.
    shows_one_thing = bundle["fit"].get("likeness", 0) > ONE_THING_LIKENESS
    if "scratch" in missed and shows_one_thing and bundle["recipe"]["tiles"]:
        advice.append(
            f"This bundle caught {faults['scratch']['caught']} of {faults['scratch']['tried']} scratches. "
            "Its images all look like one kind of part or surface. "
            "To find small defects in those, --profile inspection would serve better."
        )
    return advice

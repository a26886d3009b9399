"""What `fit` and `inspect` say about a bundle."""

from typing import Any

from lpath_stream.common.wording import count, percent, plain

CAUGHT_FROM, BLIND_BELOW = 0.8, 0.2
ONE_THING_LIKENESS = 0.7  # sets of photos have about 0.2, and those of one kind of part 0.8 or more
PIPELINE_FAULTS = ("blur", "noise", "compression", "dark")
FIXED_CAMERA = (
    "These images look like a fixed camera's. To watch the camera itself through day and night, "
    "--profile camera would serve better."
)


def bundle_summary(bundle: dict[str, Any]) -> str:
    facts = [f"{label:<14}{value}" for label, value in _facts(bundle).items()]
    fit, advice = bundle["fit"], [line for text in advice_for(bundle) for line in ("", text)]
    tables = [*(_faults(fit) if bundle["features"] else ()), *advice, *_suspects(fit), *_misfits(bundle)]
    return "\n".join(map(plain, [*facts, *tables]))


def recalibration_summary(bundle: dict[str, Any]) -> str:
    facts = _facts(bundle)
    return "\n".join(plain(f"{label:<14}{facts[label]}") for label in ("model id", "false alarms", "recalibrated"))


def refit_summary(bundle: dict[str, Any]) -> str:
    facts = _facts(bundle)
    lines = [f"{label:<14}{facts[label]}" for label in ("model id", "false alarms", "refitted")]
    lines += ["", f"{'Flagged, of the images':<24}{'old bundle':>16}{'new bundle':>16}"]
    for label, aim in (("fine", "fewer is better"), ("real", "more is better")):
        if (counts := bundle["refit"][label])["images"]:
            before, after = (f"{counts[when]:,} of {counts['images']:,}" for when in ("before", "after"))
            lines.append(f"{'  marked ' + label:<24}{before:>16}{after:>16}   {aim}")
    lines.append("The new figures are of images held out, a fifth at a time. For what else it flags, use `evaluate`.")
    return "\n".join(map(plain, lines))


def advice_for(bundle: dict[str, Any]) -> list[str]:
    """Suggests the profiles that would suit a bundle's images better."""
    faults, views = bundle["fit"]["faults"], {view["name"] for view in bundle["views"]}
    missed = [name for name, trial in faults.items() if trial["caught"] < CAUGHT_FROM * trial["tried"]]
    advice = [FIXED_CAMERA] if bundle["fit"].get("is_fixed_camera") else []
    if bundle["blind_spot"]:
        advice.append(bundle["blind_spot"])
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


def _facts(bundle: dict[str, Any]) -> dict[str, str]:
    fit, (low, high) = bundle["fit"], bundle["true_rate_range"]
    return {
        "model id": bundle["model_id"],
        "profile": bundle["profile"],
        "false alarms": f"{percent(bundle['false_alarm_rate'])} set; this bundle's true rate is "
        f"{percent(low)} to {percent(high)} (90% range)",
        **_cameras(bundle),
        **_recalibration(bundle),
        **_refit(bundle),
        **(_of_images(bundle) if bundle["features"] else _of_vectors(bundle)),
        "fitted": f"{fit['fitted_at']}, in {fit['seconds']:g} s on {fit['device']}, seed {fit['seed']}, "
        f"lpath-stream {fit['version']}",
    } | _cross_fitted(bundle)


def _of_images(bundle: dict[str, Any]) -> dict[str, str]:
    fit, embedding = bundle["fit"], bundle["features"]["embedding"]
    images, losses = fit["images"], fit["validation_losses"]
    return {
        "input": _input(bundle["recipe"]),
        "network": _network(bundle["features"]),
        **({"embedding": f"{embedding['name']}, at {_embedded(embedding, bundle['recipe'])}"} if embedding else {}),
        "views": ", ".join(f"{view['name']} ({view['detector']})" for view in bundle["views"]),
        "fitted on": fit["source"] or "images in memory",
        "images": f"{images['train']:,} trained, {images['validation']:,} validated, "
        f"{images['calibration']:,} calibrated; {count(fit['scenes'], 'distinct scene')}",
        "left out": f"{count(images['duplicates'], 'copy', 'copies')}, {images['similar']:,} too like another, "
        f"{images['blank']:,} blank, {images['unreadable']:,} unreadable",
        "training": f"kept epoch {fit['best_epoch']} of {len(losses)}, {_kept_loss(fit)}; "
        + ("it had stopped improving" if fit["stopped_early"] else "it ran to the limit of epochs"),
    }


def _of_vectors(bundle: dict[str, Any]) -> dict[str, str]:
    fit, counts = bundle["fit"], bundle["fit"]["images"]
    classes = f"in {count(counts['classes'], 'class', 'classes')}" if counts["classes"] else "without labels"
    return {
        "input": f"vectors of {bundle['recipe']['dimensions']:,} numbers",
        "fitted on": fit["source"] or "vectors in memory",
        "vectors": f"{counts['train']:,} fitted {classes}, each judged by the others; "
        f"{count(fit['scenes'], 'distinct scene')}",
        "left out": f"{count(counts['duplicates'], 'copy', 'copies')}, {counts['unreadable']:,} unreadable",
    }


def _cross_fitted(bundle: dict[str, Any]) -> dict[str, str]:
    fit = bundle["fit"]
    if not (counts := fit.get("cross_fitted")):
        return {}
    (low, high), images, suspects = bundle["true_rate_range"], fit["images"], len(counts["suspects"])
    used = max(counts["fitted"], counts["calibrated"]) + suspects
    spare = images["train"] + images["validation"] + images["similar"] - used
    facts = {
        "images": f"{counts['fitted']:,} fitted and {counts['calibrated']:,} calibrated, each judged by the others; "
        f"{images['train']:,} trained the VAE; {count(fit['scenes'], 'distinct scene')}",
        "left out": f"{count(images['duplicates'], 'copy', 'copies')}, {count(suspects, 'suspect')}, "
        f"{spare:,} not needed, {images['blank']:,} blank, {images['unreadable']:,} unreadable",
    }
    estimate = (
        f"{percent(bundle['false_alarm_rate'])} set, as an estimate: these images are too few to prove it. If the "
        f"scores' tail is as assumed, the true rate is {percent(low)} to {percent(high)} (90% range); if heavier, more"
    )
    return facts | ({"false alarms": estimate} if bundle["rate_is_estimate"] else {})


def _embedded(embedding: dict[str, Any], preprocessing: dict[str, Any]) -> str:
    return (
        f"{preprocessing['patches']:,} patches a picture" if "patches" in preprocessing else f"{embedding['size']} px"
    )


def _cameras(bundle: dict[str, Any]) -> dict[str, str]:
    if "known_cameras" not in bundle:
        return {}
    return {
        "false alarms": f"{percent(bundle['false_alarm_rate'])} set; each camera steers to it by its own history",
        "cameras": f"{bundle['known_cameras']} known, and watched at once; any other learns from its first 100 frames",
    }


def _recalibration(bundle: dict[str, Any]) -> dict[str, str]:
    if not (recalibration := bundle["recalibration"]):
        return {}
    apart = f"; {count(len(bundle['sources']), 'source')} apart" if bundle["sources"] else ""
    rows = f"{count(recalibration['rows'], 'logged row')} of {recalibration['first']} to {recalibration['last']}"
    return {"recalibrated": f"from model {recalibration['parent']}, on {rows}{apart}"}


def _refit(bundle: dict[str, Any]) -> dict[str, str]:
    if not (refit := bundle.get("refit")):
        return {}
    labels = f"{count(refit['fine']['images'], 'image')} marked fine and {refit['real']['images']:,} marked real"
    return {"refitted": f"from model {refit['parent']}, on {labels}"}


def _input(preprocessing: dict[str, Any]) -> str:
    tiles = ", and tiles of fine detail" if preprocessing["tiles"] else ""
    kind = "grey" if preprocessing["channels"] == 1 else "colour"
    depth = f", {preprocessing['bit_depth']} bits of 16-bit images" if preprocessing["bit_depth"] else ""
    if "white_level" in preprocessing:
        black, white = preprocessing["black_level"], preprocessing["white_level"]
        depth = f", black at {black:g} and white at {white:g} unless of 8 bits"
    size, version = preprocessing["size"], preprocessing["version"]
    return f"{size} x {size} {kind}{tiles}{depth}; preprocessing version {version}"


def _kept_loss(fit: dict[str, Any]) -> str:
    return f"validation loss {min(fit['validation_losses']):.4f}" if fit["best_epoch"] else "which is the linear start"


def _network(features: dict[str, Any]) -> str:
    network = features["network"]
    second = f" and {features['residual_latent']}" if features["residual_latent"] else ""
    return (
        f"VAE of width {network['width']}, latent size {network['latent']}{second}, "
        f"{network['decoder']} decoder, {network['objective']} objective"
    )


def _faults(fit: dict[str, Any]) -> list[str]:
    if not (faults := fit["faults"]):
        return ["", "No synthetic faults were tried: no held-out image could be read again at its full size."]
    lines = ["", f"Synthetic faults on {'fitted' if 'cross_fitted' in fit else 'held-out'} images:"]
    for name, trial in sorted(faults.items(), key=lambda entry: -entry[1]["caught"]):
        share = trial["caught"] / trial["tried"]
        word = "caught" if share >= CAUGHT_FROM else "partly caught" if share >= BLIND_BELOW else "blind"
        lines.append(f"  {name:<18}{trial['caught']:>3} of {trial['tried']}  {share:>4.0%}  {word}")
    return lines


def _suspects(fit: dict[str, Any]) -> list[str]:
    if not (suspects := fit.get("cross_fitted", {}).get("suspects")):
        return []
    heading = "Left out, since they look like defects. If they are normal, add more like them, and fit again:"
    return ["", heading, *(f"  {name}" for name in suspects)]


def _misfits(bundle: dict[str, Any]) -> list[str]:
    """Lists the fitted images with the highest scores.

    It warns against removing them, since the oddest normal images set the threshold that the stated range relies on.
    """
    misfits, calibrated = bundle["fit"]["misfits"], bundle["calibration_images"]
    without = bundle["false_alarm_rate"] + len(misfits) / (calibrated + 1)
    return [
        "",
        "The fitted images that look most out of place. Remove only those that should raise an alert, and fit again:",
        *(f"  {entry['score']:>6.1f}  {entry['id']}  {entry['reason']}" for entry in misfits),
        "Keep those that are odd but normal: the stream will have their like, and the range above counts on them. "
        f"If all {len(misfits)} are normal and you remove them, expect {min(without, 1):.1%} false alarms, or more.",
    ]

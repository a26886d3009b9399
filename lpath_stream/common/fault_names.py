"""The faults that a verdict can name as its cause, in plain words, and the statistics that give their odds."""

NEW_CONTENT, BLANK, OTHER = "new-content", "blank", "other"
CLASSIFIERS = {"faults": "fault_odds", "pixels": "pixel_odds"}  # by view: the log odds of any of its faults
MISFIT = "log_fault_misfit"
FAULT_WORDS = {
    "dark": "darker",
    "glare": "more washed out by glare",
    "occlusion": "more covered up",
    "blur": "blurrier",
    "noise": "noisier",
    "compression": "more compressed",
    "hflip": "more like a mirrored picture",
    "vflip": "more like an upside-down picture",
    "rotated": "more like a picture on its side",
    "swapped-channels": "more like a picture with red and blue swapped",
    "dead-channel": "more like a picture with a dead colour channel",
    OTHER: "more like a picture with damaged pixels",
}
# A verdict's first reason, where `FAULT_WORDS` would sound less sure than the verdict is.
PLAIN_WORDS = {
    "glare": "washed out by glare",
    "occlusion": "a part of the picture is covered",
    "hflip": "mirrored",
    "vflip": "upside down",
    "rotated": "turned on its side",
    "swapped-channels": "red and blue are swapped",
    "dead-channel": "a colour channel is dead",
}
# What an incident says of the images that have its cause.
STREAM_WORDS = {
    "dark": "are too dark",
    "glare": "are washed out by glare",
    "occlusion": "are partly covered",
    "blur": "are blurred",
    "noise": "are noisy",
    "compression": "are heavily compressed",
    "hflip": "are mirrored",
    "vflip": "are upside down",
    "rotated": "are turned on their side",
    "swapped-channels": "have red and blue swapped",
    "dead-channel": "have a dead colour channel",
    BLANK: "are blank",
    NEW_CONTENT: "show something new",
    OTHER: "differ from the normal ones",
}
COLOUR_FAULTS = ("swapped-channels", "dead-channel")


def only_names_a_fault(statistic: str) -> bool:
    """Tells whether a statistic serves only to name a fault.

    Any change moves the odds of many faults, so such statistics would mislead in a chart.
    """
    return statistic == MISFIT or statistic.startswith(tuple(f"{total}_" for total in CLASSIFIERS.values()))


def odds_column(classifier: str, fault: str) -> str:
    """Names the column of one fault's log odds, such as `fault_odds_dead_channel`."""
    return f"{classifier}_{fault.replace('-', '_')}"

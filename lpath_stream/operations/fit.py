"""The public `fit`. It turns a kafka:// SOURCE into images, so that the model needn't know of Kafka."""

from typing import Any, Unpack

from lpath_stream.errors import TooFewImagesError, UsageError
from lpath_stream.inputs.sources.reading import Source
from lpath_stream.inputs.sources.settings import is_topic
from lpath_stream.inputs.sources.vectors import holds_vectors
from lpath_stream.model.fitting.profiles import VECTORS
from lpath_stream.model.fitting.settings import FitSettings
from lpath_stream.model.monitor import Monitor
from lpath_stream.settings.commands import TOPIC_TO_FIT, refuse_topic_settings
from lpath_stream.settings.keywords import FitKeywords
from lpath_stream.settings.options import with_defaults

VECTORS_ARE_NO_IMAGES = (
    "This source seems to hold vectors: give --profile vectors (profile='vectors' in Python). If its arrays are "
    "images, they are too few to fit on."
)


def fit(
    source: Source,
    profile: str = FitSettings.profile,
    false_alarm_rate: float | None = None,
    **keywords: Unpack[FitKeywords],
) -> Monitor:
    """Fits a monitor on normal images: a path, an address such as kafka://TOPIC, or the images themselves.

    The profile "vectors" takes a model's embeddings instead, with any class `labels`.
    Without a `false_alarm_rate` it takes 1%, or the nearest that so many images can keep. The keywords, such as
    `epochs`, `seed` or `device`, are the flags of `lpath-stream fit`.
    """
    for_model: dict[str, Any] = dict(keywords)
    for_topic = {option.name: for_model.pop(option.name, None) for option in TOPIC_TO_FIT}
    takes_vectors = str(profile).lower() == VECTORS
    if is_topic(source):
        from lpath_stream.operations.topic_images import topic_source

        if for_topic["vector_field"] and not takes_vectors:
            raise UsageError("--vector-field needs --profile vectors. Add that, or leave it out to fit on the images.")
        source = topic_source(str(source), with_defaults("fit", TOPIC_TO_FIT, for_topic), takes_vectors)
    else:
        refuse_topic_settings(for_topic)
    if takes_vectors:
        from lpath_stream.model.fitting.vectors import fit_vectors

        return fit_vectors(source, {"profile": profile, "false_alarm_rate": false_alarm_rate, **for_model})
    from lpath_stream.model.fitting import steps  # only images need torch

    try:
        return steps.fit(source, profile, false_alarm_rate, **for_model)
    except TooFewImagesError:
        if holds_vectors(source):  # only now, since a folder of grey frames as arrays looks the same
            raise UsageError(VECTORS_ARE_NO_IMAGES) from None
        raise

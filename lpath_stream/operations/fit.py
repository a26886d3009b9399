"""The public `fit`. It turns a kafka:// SOURCE into images, so that the model needn't know of Kafka."""

from typing import Any, Unpack

from lpath_stream.inputs.sources.reading import Source
from lpath_stream.inputs.sources.settings import is_topic
from lpath_stream.model.fitting import steps
from lpath_stream.model.fitting.settings import FitSettings
from lpath_stream.model.monitor import Monitor
from lpath_stream.settings.commands import TOPIC_TO_FIT, refuse_topic_settings
from lpath_stream.settings.keywords import FitKeywords
from lpath_stream.settings.options import with_defaults


def fit(
    source: Source,
    profile: str = FitSettings.profile,
    false_alarm_rate: float | None = None,
    **keywords: Unpack[FitKeywords],
) -> Monitor:
    """Fits a monitor on normal images: a path, an address such as kafka://TOPIC, or the images themselves.

    Without a `false_alarm_rate` it takes 1%, or the nearest that so many images can keep. The keywords, such as
    `epochs`, `seed` or `device`, are the flags of `lpath-stream fit`.
    """
    for_model: dict[str, Any] = dict(keywords)
    for_topic = {option.name: for_model.pop(option.name, None) for option in TOPIC_TO_FIT}
    if is_topic(source):
        from lpath_stream.operations.topic_images import topic_source

        source = topic_source(str(source), with_defaults("fit", TOPIC_TO_FIT, for_topic))
    else:
        refuse_topic_settings(for_topic)
    return steps.fit(source, profile, false_alarm_rate, **for_model)

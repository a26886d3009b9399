"""`fit`, for every kind of SOURCE. The model knows nothing of Kafka."""

from typing import Any

from lpath_stream.inputs.sources.reading import Source
from lpath_stream.inputs.sources.settings import is_topic
from lpath_stream.kafka.settings import CONNECTION
from lpath_stream.model.fitting import steps
from lpath_stream.model.monitor import Monitor
from lpath_stream.settings.commands import FROM_TOPIC, refuse_topic_settings
from lpath_stream.settings.options import with_defaults


def fit(source: Source, profile: str = "default", false_alarm_rate: float | None = None, **keywords: Any) -> Monitor:
    """Fit a monitor on normal images: a path, an address such as kafka://TOPIC, or the images themselves.

    Without a `false_alarm_rate` it takes 1%, or the nearest that so many images can keep. The keywords, such as
    `epochs`, `seed` or `device`, are the flags of `lpath-stream fit`.
    """
    options = (*FROM_TOPIC, *CONNECTION)
    for_topic = {option.name: keywords.pop(option.name, None) for option in options}
    if is_topic(source):
        from lpath_stream.operations.topic_images import topic_source

        source = topic_source(str(source), with_defaults("fit", options, for_topic))
    else:
        refuse_topic_settings(for_topic)
    return steps.fit(source, profile, false_alarm_rate, **keywords)

"""What `connection_options` describe, as objects."""

from argparse import Namespace
from dataclasses import fields

from lpath_stream.errors import UsageError
from lpath_stream.images.frames import FrameLayout
from lpath_stream.images.message_format import MessageFormat
from lpath_stream.images.registry import Registry
from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.security import Security


def cluster_of(settings: Namespace) -> Cluster:
    security = Security(**{field.name: getattr(settings, field.name) for field in fields(Security)})
    return Cluster(settings.bootstrap_servers, security=security)


def message_format_of(settings: Namespace) -> MessageFormat:
    if not settings.frame_shape and (settings.channel_order or settings.frame_dtype != "uint8"):
        raise UsageError("--channel-order and --frame-dtype describe raw frames. Give their --frame-shape too.")
    frame = settings.frame_shape and FrameLayout(settings.frame_shape, settings.channel_order, settings.frame_dtype)
    registry = settings.schema_registry_url and Registry(
        settings.schema_registry_url, settings.schema_registry_username, settings.schema_registry_password
    )
    return MessageFormat(settings.message_format, settings.image_field, frame, registry)

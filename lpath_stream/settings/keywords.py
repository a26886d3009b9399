"""The types of the Python API's keywords, for editors and type checkers.

Each setting's default and help are in its `Option`, and a test keeps the names and types here in step with those.
Every setting also takes its value as text, as a flag does, and None, which counts as left out.
"""

import os
from collections.abc import Mapping, Sequence, Sized
from datetime import date, timedelta
from typing import TypeAlias, TypedDict

Text: TypeAlias = str | None
Integer: TypeAlias = int | str | None
Real: TypeAlias = float | str | None
Switch: TypeAlias = bool | str | None
Duration: TypeAlias = timedelta | str | None
Moment: TypeAlias = date | str | None  # a datetime is a date too
Place: TypeAlias = str | os.PathLike[str]
FilePath: TypeAlias = Place | None
Texts: TypeAlias = Sequence[str] | None  # a str is one too
FilePaths: TypeAlias = Place | Sequence[Place] | None
Shape: TypeAlias = Sequence[int] | str | None
NamedPaths: TypeAlias = Mapping[str, str | int] | Texts
Conditions: TypeAlias = Mapping[str, object] | Texts
Other: TypeAlias = object  # a path, a Bundle or a Monitor
Labels: TypeAlias = Sized | FilePath


class ConnectionKeywords(TypedDict, total=False):
    bootstrap_servers: Texts
    security_protocol: Text
    ssl_cafile: FilePath
    ssl_certfile: FilePath
    ssl_keyfile: FilePath
    ssl_password: Text
    ssl_password_file: FilePath
    sasl_mechanism: Text
    sasl_username: Text
    sasl_password: Text
    sasl_password_file: FilePath
    oauth_token_file: FilePath
    oauth_token_url: Text
    oauth_scope: Text
    oauth_extensions: Texts


class MessageKeywords(TypedDict, total=False):
    message_format: Text
    image_field: Integer
    vector_field: Integer
    schema_registry_url: Text
    schema_registry_username: Text
    schema_registry_password: Text
    schema_registry_password_file: FilePath
    frame_shape: Shape
    channel_order: Text
    frame_dtype: Text
    yuv_standard: Text
    fetch_from: FilePaths
    fetch_max_bytes: Integer
    fetch_timeout: Real
    fetch_grace: Real
    fetch_concurrency: Integer


class TopicSourceKeywords(MessageKeywords, ConnectionKeywords, total=False):
    count: Integer
    since: Moment
    until: Moment


class FitKeywords(TopicSourceKeywords, total=False):
    epochs: Integer
    seed: Integer
    independent: Switch
    labels: Labels
    device: Text
    every: Real
    input_size: Integer
    width: Integer
    latent: Integer
    residual_latent: Integer
    decoder: Text
    decoder_sigma: Real
    objective: Text
    norms: Text
    norm_p: Real
    norm_q: Real
    scaling: Text
    whitening: Text
    detector: Text
    embedding: FilePath
    embedding_size: Integer
    patches: Integer
    bit_depth: Integer
    black_level: Real
    white_level: Real


class BacktestKeywords(TypedDict, total=False):
    every: Real
    images_between_false_incidents: Real
    frozen_after: Integer


class SendKeywords(TopicSourceKeywords, total=False):
    key: Text
    every: Real
    images_per_second: Real
    partitions: Integer
    camera_password: Text
    camera_password_file: FilePath
    dead_letters: Switch
    error: Texts
    output_prefix: Text


class WorkerKeywords(MessageKeywords, ConnectionKeywords, total=False):
    field: NamedPaths
    source_from: Text
    forward: Switch
    false_alarm_rate: Real
    thumbnails: Switch
    evidence: Switch
    metrics_port: Integer
    exit_when_idle: Real
    device: Text
    images_between_false_incidents: Real
    frozen_after: Integer
    silent_after: Real
    max_sources: Integer
    output_prefix: Text
    signing_key: FilePath
    headers: Texts
    group: Text
    delivery: Text
    session_timeout: Integer
    evidence_budget: Real
    evidence_retention: Duration
    retention: Duration
    take_over: Switch
    batch_size: Integer
    batch_bytes: Integer
    batch_wait_ms: Integer
    decoders: Integer
    source_metrics: Integer
    metrics_host: Text
    stuck_after: Real
    reload: Switch


class AlertsKeywords(ConnectionKeywords, total=False):
    output_prefix: Text
    from_beginning: Switch
    follow: Switch
    only: Text
    bookmark: FilePath
    webhook_url: Text
    webhook_url_file: FilePath
    review_url: Text


class AcceptKeywords(ConnectionKeywords, total=False):
    output_prefix: Text
    group: Text


class ArchiveKeywords(ConnectionKeywords, total=False):
    output_prefix: Text
    follow: Switch
    flush_seconds: Real
    signing_key: FilePath
    acknowledge: Text
    keep: Duration
    trim: Switch


class LogPlaceKeywords(ConnectionKeywords, total=False):
    topic: Text
    output_prefix: Text


class WhoseKeywords(LogPlaceKeywords, total=False):
    source: Texts
    key: Texts
    id: Texts
    header: Conditions
    where: Conditions


class LogKeywords(WhoseKeywords, total=False):
    since: Moment
    until: Moment


class EraseKeywords(WhoseKeywords, total=False):
    signing_key: FilePath
    dry_run: Switch
    bundles: FilePath
    group: Text


class ReportKeywords(LogKeywords, total=False):
    public_key: FilePaths


class ReplayKeywords(ReportKeywords, total=False):
    false_alarm_rate: Real
    compare: Other
    proof: FilePath


class ExportKeywords(LogKeywords, MessageKeywords, total=False):
    count: Integer
    random: Switch
    reviewer: Text


class LabelKeywords(LogPlaceKeywords, total=False):
    reviewer: Text


class RecalibrateKeywords(LogKeywords, total=False):
    per_source: Switch
    false_alarm_rate: Real


class ReviewKeywords(LogKeywords, MessageKeywords, total=False):
    port: Integer
    reviewer: Text
    group: Text


class RefitKeywords(LogKeywords, total=False):
    device: Text

"""Checks the topics, builds the worker's parts, and runs its loop."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError, UnreachableError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Commit
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.messages import MERGED
from lpath_stream.model.monitor import Monitor
from lpath_stream.worker.batch_reader import BatchReader
from lpath_stream.worker.camera_layout import CameraLayout
from lpath_stream.worker.changelog import Changelog
from lpath_stream.worker.commits import Committer
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.control import ControlTopic
from lpath_stream.worker.decoding.pool import DecoderPool
from lpath_stream.worker.encoding import Encoder
from lpath_stream.worker.fields import FieldReader
from lpath_stream.worker.group_settings import GroupSettings, check_same_detector
from lpath_stream.worker.health.activity import Activity
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.health.status_server import serving_status
from lpath_stream.worker.health.watchdog import Watchdog
from lpath_stream.worker.loop import RETRY_SECONDS, WorkerLoop
from lpath_stream.worker.outputs.chains import Chains
from lpath_stream.worker.pictures.renderer import ThumbnailRenderer
from lpath_stream.worker.preflight import logged_field_types, newest_settings, preflight, should_merge
from lpath_stream.worker.reloading import Reloader
from lpath_stream.worker.state_topic import StateTopic
from lpath_stream.worker.streams import Streams
from lpath_stream.worker.watermark import Watermark

log = get_logger(__name__)

CONNECT_TRIES = 3
STARTUP_PATIENCE_SECONDS = 300


class _TopicHasGrownError(Exception):
    """The worker must set itself up again."""


def run_worker(
    monitor: Monitor,
    cluster: Cluster,
    config: WorkerConfig,
    stop: threading.Event,
    totals: Counter[str],
    on_start: Callable[[], None] = lambda: None,
) -> None:
    """Runs until `stop` is set, and finishes the batches in hand. `totals` counts what it commits."""
    config.check_bundle(monitor.bundle)
    metrics = Metrics(config.health.source_metrics)
    with Watchdog(config.health.stuck_after) as watchdog, serving_status(config.health, metrics, watchdog):
        bundles = Reloader(monitor, config.reload_from, metrics, config.check_bundle)
        config.messages.check()
        with TopicAdmin(cluster):  # a cluster that has never answered is more likely a mistake than an outage
            patience = time.monotonic() + STARTUP_PATIENCE_SECONDS
        while True:
            try:
                _run(bundles, cluster, config, stop, totals, on_start, metrics, watchdog)
                break
            except (BrokerError, UnreachableError) as error:
                if (isinstance(error, BrokerError) and error.is_permanent) or time.monotonic() > patience:
                    raise
                log.warning("The broker failed during the start-up checks. Trying again", cause=str(error))
                if stop.wait(RETRY_SECONDS):
                    break
            except _TopicHasGrownError:
                log.info("The topic has several partitions now, so they will be merged")
                patience = time.monotonic() + STARTUP_PATIENCE_SECONDS
    log.info("Stopped", **totals)


def _run(
    bundles: Reloader,
    cluster: Cluster,
    config: WorkerConfig,
    stop: threading.Event,
    totals: Counter[str],
    on_start: Callable[[], None],
    metrics: Metrics,
    watchdog: Watchdog,
) -> None:
    monitor = bundles.current()
    detector = monitor.bundle.detector
    with ExitStack() as stack:
        hold = stack.enter_context
        checked = preflight(cluster, config, detector, stop)
        state_topic = hold(closing(StateTopic(cluster, config.topics.state, checked.partitions[config.topics.state])))
        state_topic.check_access()
        decoders = hold(closing(DecoderPool(config.decoders, config.messages, metrics, config.kept_bytes)))
        repartition = config.topics.repartition if checked.has_repartition else None
        reader = hold(closing(BatchReader(cluster, checked.input, config, repartition, checked.merge_from)))
        least_limit = min(checked.size_limits.values())
        committer = hold(closing(Committer(cluster, reader.member, config, least_limit, checked.watch)))
        _connect(committer, config.group, stop)
        control = hold(
            closing(
                ControlTopic(
                    cluster,
                    config.topics.control,
                    config.takes_requests(detector.is_adaptive),
                    bool(config.labels.source),
                )
            )
        )
        control.read()

        changelog, chains = Changelog(state_topic, checked.input, checked.orphans), Chains(checked.input, config.key)
        streams = Streams(checked.input, config.incidents, control.requests, checked.merges)
        renderer = ThumbnailRenderer(config, decoders.for_previews, metrics)
        fields = FieldReader(config, partial(logged_field_types, cluster, checked.features))
        encoder = Encoder(config, checked, changelog, chains, renderer, fields.types)
        activity = Activity(reader, streams, metrics, watchdog, totals)
        layout, watermark = CameraLayout(config.labels.source), Watermark(reader.member, config.topics.input)
        loop = WorkerLoop(
            config,
            bundles,
            reader,
            control,
            decoders,
            fields,
            streams,
            encoder,
            committer,
            activity,
            metrics,
            watchdog,
            layout,
            watermark,
        )
        hold(closing(loop))

        def restore(committed: dict[int, Commit | None]) -> None:
            """These parts run ahead of the commits, so each rewind takes them back."""
            was_single = checked.input.partitions == 1
            if was_single and should_merge(config, detector, len(reader.member.partitions_of(config.topics.input))):
                raise _TopicHasGrownError
            changelog.restore(streams.by_partition, committed)
            _check_group_settings(checked.watch, committed, streams, config.take_over)
            streams.resume(merged.offset if (merged := committed.get(MERGED)) else 0)
            layout.rewind()
            watermark.rewind()
            chains.restore(committed)
            committer.restore(committed)

        reader.before_seeking, reader.after_seeking = loop.abandon, restore
        _log_start(monitor, config)
        on_start()
        loop.run(stop)


def _check_group_settings(
    ours: GroupSettings | None, committed: dict[int, Commit | None], streams: Streams, take_over: bool
) -> None:
    """Stops a worker whose group has since taken other settings, or whose bundle can't use the state."""
    assert ours
    if (theirs := newest_settings(committed.values())) and theirs.since > ours.since:
        ours.following(theirs, others_are_running=True)
    for stream in streams.by_partition.values() if not (take_over or theirs) else ():
        if stream.sources.by_name:  # its commit came from an earlier release, or went with an earlier topic
            check_same_detector(ours.detector, stream.detector_name)


def _connect(committer: Committer, group: str, stop: threading.Event) -> None:
    """A broker that will never start a transaction looks like one that is restarting, so the tries are limited."""
    for tries_left in reversed(range(CONNECT_TRIES)):
        try:
            committer.connect()
            return
        except BrokerError as error:
            if tries_left and not (error.is_permanent or stop.is_set()):
                log.warning("The broker would not start a transaction. Trying again", cause=error.cause)
                continue
            raise LPathError(
                f"The broker would not start a transaction: {error.cause}. It must be up. It must allow Write on "
                f"transactional ids that start with '{group}.'. With fewer than three brokers, lower "
                "transaction.state.log.replication.factor and .min.isr. If it has no transactions, use "
                "--delivery at-least-once."
            ) from error


def _log_start(monitor: Monitor, config: WorkerConfig) -> None:
    log.info(
        "Started",
        topic=config.topics.input,
        group=config.group,
        delivery=config.delivery,
        model_id=monitor.model_id,
        device=monitor.device,
        rate=monitor.false_alarm_rate,
        engine=type(monitor.engine).__name__,
        **({"signing_key_id": config.key.id.hex()} if config.key else {}),
    )

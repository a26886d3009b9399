"""The worker's loop: read a batch, score it, commit it."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError, UnreachableError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.model.monitor import Monitor
from lpath_stream.worker.batch_reader import BatchReader
from lpath_stream.worker.commits import Committer
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.decoding.pool import DecoderPool
from lpath_stream.worker.health.activity import Activity
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.health.status_server import serving_status
from lpath_stream.worker.health.watchdog import Watchdog
from lpath_stream.worker.interruptions import ControlTopic, Interruptions
from lpath_stream.worker.outputs.chains import Chains
from lpath_stream.worker.pictures.illustrator import Illustrator
from lpath_stream.worker.pipeline import Pipeline
from lpath_stream.worker.preflight import preflight
from lpath_stream.worker.processing import Processor
from lpath_stream.worker.reloading import Reloader
from lpath_stream.worker.state.partitions import IncidentStates

log = get_logger(__name__)

RETRY_SECONDS, CONNECT_TRIES = 0.5, 3


def run_worker(
    monitor: Monitor,
    cluster: Cluster,
    config: WorkerConfig,
    stop: threading.Event,
    totals: Counter[str],
    on_start: Callable[[], None] = lambda: None,
) -> None:
    """Runs until `stop` is set, and finishes the batches in hand. `totals` counts what it commits."""
    metrics = Metrics()
    with ExitStack() as stack:
        hold = stack.enter_context
        watchdog = hold(Watchdog(config.health.stuck_after))
        hold(serving_status(config.health, metrics, watchdog))
        checked = preflight(cluster, config, stop)
        states = hold(closing(IncidentStates(cluster, checked.input, config.topics.state, checked.state_partitions)))
        states.topic.check_access()
        decoders = hold(closing(DecoderPool(config.decoders, config.messages, metrics, config.kept_bytes)))
        reader = hold(closing(BatchReader(cluster, checked.input, config)))
        committer = hold(closing(Committer(cluster, reader.member, config, min(checked.size_limits.values()))))
        _connect_at_start(committer, config.group, stop)
        chains, illustrator = Chains(checked.input, config.key), Illustrator(config, decoders.for_previews, metrics)
        processor = Processor(config, checked, states, chains, metrics, illustrator)
        control = hold(closing(ControlTopic(cluster, config.topics.control, processor.requests)))
        if monitor.bundle.preprocessing.has_descriptor:
            control.read()
        activity = Activity(reader, processor, watchdog, totals)
        pipeline = hold(closing(Pipeline(decoders, processor, committer, activity, watchdog)))
        reader.before_seeking, reader.after_seeking = pipeline.abandon, processor.restore
        model = {"model_id": monitor.model_id, "device": monitor.device, "rate": monitor.false_alarm_rate}
        model |= {"engine": type(monitor.engine).__name__}
        model |= {"signing_key_id": config.key.id.hex()} if config.key else {}
        log.info("Started", topic=config.topics.input, group=config.group, delivery=config.delivery, **model)
        on_start()
        bundles, interruptions = (
            Reloader(monitor, config.reload_from, metrics),
            Interruptions(control, reader, processor),
        )
        _loop(reader, interruptions, pipeline, bundles, stop)
    log.info("Stopped", **totals)


def _loop(
    reader: BatchReader, interruptions: Interruptions, pipeline: Pipeline, bundles: Reloader, stop: threading.Event
) -> None:
    committer, activity, metrics = pipeline.committer, pipeline.activity, pipeline.processor.metrics
    idle_limit = pipeline.processor.config.exit_when_idle
    while pipeline.busy or not stop.is_set():
        try:
            pipeline.watchdog.enter("read")
            if not (pipeline.busy or committer.connected):
                committer.connect()
            began = time.monotonic()
            batch = None if stop.is_set() else interruptions.idle_batch(bundles.current())
            patches = bundles.current().bundle.preprocessing.patches
            most = pipeline.decoders.most_records(pipeline.processor.config.batch.bytes)
            if not (batch or stop.is_set()) and (batch := reader.next_batch(stop, not pipeline.busy, patches, most)):
                metrics.spent("read", time.monotonic() - began)
            if not pipeline.advance(bundles.current(), batch):
                pipeline.abandon()
                reader.rewind()
            if idle_limit is not None and not pipeline.busy and activity.idle_for(idle_limit):
                return
        except (BrokerError, UnreachableError) as error:
            if isinstance(error, BrokerError) and error.is_permanent:
                raise _refusal(error.cause) from error
            cause = error.cause if isinstance(error, BrokerError) else str(error)
            log.warning("Could not go on; going back to the last commit, and trying again", cause=cause)
            metrics.retries.inc()
            with suppress(BrokerError):
                pipeline.abandon()
            reader.rewind()
            pipeline.decoders.forget_sizes()
            stop.wait(RETRY_SECONDS)
        activity.report_when_due()


def _connect_at_start(committer: Committer, group: str, stop: threading.Event) -> None:
    """A broker that will never start a transaction looks like one that is restarting, so patience has an end."""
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


def _refusal(cause: str) -> LPathError:
    return LPathError(
        f"Kafka refused the worker, and would again: {cause}. No input was skipped. Check the ACLs, that the output "
        "topics (all but the state's) are not compacted, and that the broker allows the --session-timeout. For a "
        "broker without transactions, use --delivery at-least-once."
    )

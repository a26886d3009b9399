"""The worker's loop: read a batch, score it, commit it."""

import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress

from kafka.errors import KafkaError

from lpath_stream.errors import LPathError, UnreachableError
from lpath_stream.logs import get_logger
from lpath_stream.model.monitor import Monitor
from lpath_stream.stream.activity import Activity
from lpath_stream.stream.cluster import Cluster, explain_kafka_errors, is_permanent
from lpath_stream.stream.commits import Committer
from lpath_stream.stream.decoder_pool import DecoderPool
from lpath_stream.stream.incident_states import IncidentStates
from lpath_stream.stream.intake import Intake
from lpath_stream.stream.metrics import Metrics
from lpath_stream.stream.pipeline import Pipeline
from lpath_stream.stream.preflight import preflight
from lpath_stream.stream.processing import Processor
from lpath_stream.stream.reloading import Reloader
from lpath_stream.stream.status_server import serving_status
from lpath_stream.stream.watchdog import Watchdog
from lpath_stream.stream.worker_config import WorkerConfig

log = get_logger(__name__)

RETRY_SECONDS = 0.5


def run_worker(
    monitor: Monitor,
    cluster: Cluster,
    config: WorkerConfig,
    stop: threading.Event,
    totals: Counter[str] | None = None,
) -> None:
    """Runs until `stop` is set, and finishes the batches in hand. `totals` counts what it commits."""
    totals, metrics = Counter() if totals is None else totals, Metrics()
    with ExitStack() as stack:
        own = stack.enter_context
        watchdog = own(Watchdog(config.oversight.stuck_after))
        own(serving_status(config.oversight, metrics, watchdog))
        cleared = preflight(cluster, config, stop)
        states = own(closing(IncidentStates(cluster, cleared.input, config.topics.state)))
        with explain_kafka_errors():
            states.check_access()
        decoders = own(closing(DecoderPool(config.decoders, config.messages, config.thumbnails, metrics)))
        intake = own(closing(Intake(cluster, cleared.input, config)))
        committer = own(closing(Committer(cluster, intake.consumer, config, min(cleared.size_limits.values()))))
        _connect_at_start(committer, config.group)
        processor = Processor(config, cleared, states, metrics)
        activity = Activity(intake, processor, watchdog, totals)
        pipeline = own(closing(Pipeline(decoders, processor, committer, activity, watchdog)))
        intake.before_seeking, intake.after_seeking = pipeline.abandon, states.restore
        model = {"model_id": monitor.model_id, "device": monitor.device, "rate": monitor.false_alarm_rate}
        log.info("Started", topic=config.topics.input, group=config.group, delivery=config.delivery, **model)
        _loop(intake, pipeline, Reloader(monitor, config.reload_from, metrics), config.exit_when_idle, stop)
    log.info("Stopped", **totals)


def _loop(
    intake: Intake, pipeline: Pipeline, bundles: Reloader, idle_limit: float | None, stop: threading.Event
) -> None:
    committer, activity, metrics = pipeline.committer, pipeline.activity, pipeline.processor.metrics
    while pipeline.busy or not stop.is_set():
        try:
            pipeline.watchdog.enter("read")
            if not (pipeline.busy or committer.connected):
                committer.connect()
            began = time.monotonic()
            if batch := None if stop.is_set() else intake.next_batch(stop, wait=not pipeline.busy):
                metrics.spent("read", time.monotonic() - began)
            if not pipeline.advance(bundles.current(), batch):
                pipeline.abandon()
                intake.rewind()
            if idle_limit is not None and not pipeline.busy and activity.idle_for(idle_limit):
                return
        except (KafkaError, UnreachableError) as error:
            if is_permanent(error):
                raise _refusal(error) from error
            log.warning("Could not go on; going back to the last commit, and trying again", cause=str(error))
            metrics.retries.inc()
            with suppress(KafkaError):
                pipeline.abandon()
            intake.rewind()
            stop.wait(RETRY_SECONDS)
        activity.report_when_due()


def _connect_at_start(committer: Committer, group: str) -> None:
    try:
        committer.connect()
    except KafkaError as error:
        raise LPathError(
            f"The broker would not start a transaction: {error}. It must allow Write on transactional ids that start "
            f"with '{group}.'. With fewer than three brokers, lower their transaction.state.log.replication.factor "
            "and .min.isr. If it has no transactions, use --delivery at-least-once."
        ) from error


def _refusal(error: Exception) -> LPathError:
    return LPathError(
        f"Kafka refused the worker, and would again: {error}. No input was skipped. Check the ACLs, that the output "
        "topics (all but the state's) are not compacted, and that the broker allows the --session-timeout. For a "
        "broker without transactions, use --delivery at-least-once."
    )

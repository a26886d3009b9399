"""The worker's loop: read a batch, score it, commit it."""

import threading
from collections import Counter
from contextlib import closing

from kafka.errors import KafkaError

from lpath_stream.errors import LPathError, UnreachableError
from lpath_stream.logs import get_logger
from lpath_stream.model.monitor import Monitor
from lpath_stream.stream.activity import Activity
from lpath_stream.stream.cluster import Cluster, is_permanent
from lpath_stream.stream.commits import Committer
from lpath_stream.stream.decoder import Decoder
from lpath_stream.stream.intake import Intake
from lpath_stream.stream.preflight import preflight
from lpath_stream.stream.processing import Processor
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
    """Runs until `stop` is set, and finishes the batch in hand. `totals` counts what it commits."""
    cleared = preflight(cluster, config, stop)
    with (
        Watchdog() as watchdog,
        closing(Decoder(config.messages)) as decoder,
        closing(Intake(cluster, cleared.input, config)) as intake,
        closing(Committer(cluster, intake.consumer, config, min(cleared.size_limits.values()))) as committer,
    ):
        _connect_at_start(committer, config.group)
        model = {"model_id": monitor.model_id, "device": monitor.device, "rate": monitor.false_alarm_rate}
        log.info("Started", topic=config.topics.input, group=config.group, delivery=config.delivery, **model)
        processor = Processor(monitor, decoder, config, cleared)
        activity = Activity(intake, config.topics, Counter() if totals is None else totals)
        while not stop.is_set():
            try:
                with watchdog.stage("read"):
                    if not committer.connected:
                        committer.connect()
                    batch = intake.next_batch(stop)
                if batch:
                    with watchdog.stage("score"):
                        done, outputs = processor.process(batch)
                    with watchdog.stage("commit"):
                        committer.commit(done, outputs)
                    activity.committed(done, outputs)
                    if len(done.records) < len(batch.records):
                        intake.rewind()
                if config.exit_when_idle is not None and activity.idle_for(config.exit_when_idle):
                    break
                activity.report_when_due()
            except (KafkaError, UnreachableError) as error:
                if is_permanent(error):
                    raise _refusal(error) from error
                log.warning("Could not go on; going back to the last commit, and trying again", cause=str(error))
                intake.rewind()
                stop.wait(RETRY_SECONDS)
    log.info("Stopped", **activity.totals)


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
        "topics are not compacted, and that the broker allows the --session-timeout. For a broker without "
        "transactions, use --delivery at-least-once."
    )

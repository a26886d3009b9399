"""Runs every check that the earlier ones leave possible."""

import errno
import socket
from types import SimpleNamespace
from typing import Unpack

from lpath_stream.common.machine import nvidia_driver
from lpath_stream.common.wording import percent
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.log.signing import load_signing_key
from lpath_stream.model.monitor import AnyBundle, Monitor, as_bundle, as_monitor
from lpath_stream.operations.doctor.cluster_checks import check_cluster
from lpath_stream.operations.doctor.diagnosis import Diagnosis
from lpath_stream.operations.doctor.log_checks import check_log
from lpath_stream.operations.doctor.message_checks import check_messages
from lpath_stream.settings.keywords import WorkerKeywords
from lpath_stream.settings.options import with_defaults
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.decoding.memory import memory_for_decoders, memory_warning
from lpath_stream.worker.settings import WORKER, HealthConfig


def doctor(bundle: AnyBundle, topic: str, **keywords: Unpack[WorkerKeywords]) -> Diagnosis:
    """Checks what a `Worker` with these arguments needs. It creates no topic, joins no group and commits nothing."""
    settings = with_defaults("doctor", WORKER, {"topic": topic, **keywords})
    key = settings.signing_key
    settings.signing_key = None  # it is checked separately, so that a bad key hides no other failure
    cluster, config, diagnosis = Cluster.of(settings), WorkerConfig.of(settings, None), Diagnosis()
    monitor = _check_model(diagnosis, bundle, settings)
    if key:
        with diagnosis.checking("signing"):
            diagnosis.add("signing", "ok", f"The log will be signed with the key {load_signing_key(key).id.hex()}.")
    if warning := memory_warning():
        diagnosis.add("memory", "warning", warning)
    elif left := memory_for_decoders():
        diagnosis.add("memory", "ok", f"{left >> 20:,} MiB are left for decoding.")
    _check_metrics_port(diagnosis, config.health)
    source = check_cluster(diagnosis, cluster, config, monitor.bundle.detector if monitor else None)
    if monitor and source:
        with diagnosis.checking("log"):
            check_log(diagnosis, cluster, config, source, monitor.bundle)
    with diagnosis.checking("messages"):
        config.messages.check()
        if monitor:
            config.check_bundle(monitor.bundle)
        if monitor and source:
            check_messages(diagnosis, cluster, config, source, monitor)
        else:
            diagnosis.add("messages", "skipped", "This needs the bundle and the input topic. Fix those first.")
    return diagnosis


def _check_model(diagnosis: Diagnosis, given: AnyBundle, settings: SimpleNamespace) -> Monitor | None:
    bundle = None
    with diagnosis.checking("bundle"):
        loaded = as_bundle(given)
        rate = settings.false_alarm_rate or (given if isinstance(given, Monitor) else loaded).false_alarm_rate
        loaded.check_rate(rate)
        bundle = loaded
        diagnosis.add("bundle", "ok", f"{bundle.model_id}, profile {bundle.profile}, at {percent(rate)} false alarms.")
    if bundle is None:
        diagnosis.add("device", "skipped", "This needs the bundle. Fix that first.")
        return None
    with diagnosis.checking("device"):
        monitor = as_monitor(
            given if isinstance(given, Monitor) else bundle, settings.device, settings.false_alarm_rate
        )
        if settings.device == "auto" and monitor.device == "cpu" and nvidia_driver():
            diagnosis.add("device", "warning", "An NVIDIA driver is here, but the CPU is used. --device cuda says why.")
        else:
            diagnosis.add("device", "ok", f"{monitor.device} gives the statistics that the bundle expects.")
        return monitor
    return None


def _check_metrics_port(diagnosis: Diagnosis, health: HealthConfig) -> None:
    if not (port := health.metrics_port):  # 0 picks a free one
        return
    host = health.metrics_host
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cure = "Unless this worker has it already, choose another --metrics-port."
            diagnosis.add("metrics", "warning", f"{host}:{port} is in use. {cure}")
        else:
            cure = "Choose another --metrics-port or --metrics-host."
            diagnosis.add("metrics", "failed", f"Can't serve on {host}:{port}: {error.strerror}. {cure}")
    else:
        diagnosis.add("metrics", "ok", f"{host}:{port} is free.")

"""Each contender in turn, on the same images and the same Apache Kafka. See docs/method/speed.md."""

import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.decoding import full_hd_frames
from benchmarks.figures import print_table
from benchmarks.sets import Sets, parser_for
from benchmarks.speed import parts
from benchmarks.speed.contenders import contenders, pinned, script, worker
from benchmarks.speed.inputs import BACKLOGS, Input
from benchmarks.speed.stage import Contender, Pace, Stage
from lpath_stream import fit
from lpath_stream.kafka.local.broker import LocalBroker
from lpath_stream.model.bundle import Bundle

CAMERA_FRAMES, CAMERA_BACKLOG = 450, 3000


def spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def race(stage: Stage, workload: Input, field: dict[str, Contender], rounds: int, with_latency: bool) -> None:
    topic = stage.fill(workload.messages, BACKLOGS[workload.name])
    # In turns, so that a busy moment of the machine slows all.
    runs = [
        [stage.pace(contender, topic, BACKLOGS[workload.name]) for contender in field.values()] for _ in range(rounds)
    ]
    rows = []
    for (name, contender), paces in zip(field.items(), zip(*runs, strict=True), strict=True):
        per_second, per_cpu_second, megabytes = zip(*paces, strict=True)
        found = (
            stage.latencies(contender, workload.messages, workload.black, statistics.median(per_second) / 2)
            if with_latency
            else []
        )
        latency = "{:,.0f} / {:,.0f}".format(*1000 * np.quantile(found, [0.5, 0.99])) if found else "-"
        rows.append([name, spread(per_second), spread(per_cpu_second), latency, spread(megabytes)])
    columns = ["contender", "images a second", "images a CPU-second", "ms to alert, p50 / p99", "peak MiB"]
    print_table(f"{workload.name}, {statistics.mean(map(len, workload.messages)) / 1000:.0f} KB", columns, rows)


def camera_pace(stage: Stage, workload: Input, python: object) -> Pace:
    frames = full_hd_frames(workload.sets, across=4)
    if not (path := workload.cache / "speed/camera").exists():
        fit(workload.sets.originals("cameras", "site", CAMERA_FRAMES), "camera", device="cpu").save(path)
    return stage.pace(worker(path, python=python), stage.fill(frames, CAMERA_BACKLOG, sources=3), CAMERA_BACKLOG)


def costs(stage: Stage, workload: Input, ours: Contender, python: object) -> None:
    path = workload.bundle("default")
    bundle, backlog = Bundle.load(path), 4 * BACKLOGS[workload.name]
    flops, flops_a_second = parts.floor(bundle)
    topic = stage.fill(workload.messages, backlog)
    bare, whole = (stage.pace(one, topic, backlog) for one in (script(sys.executable, "bare_consumer"), ours))
    in_four = stage.fill(workload.messages, backlog, partitions=4)
    one, two = (stage.pace(pinned(ours, *cores), in_four, backlog, 6).per_second for cores in ([0], [0, 1]))
    lone = stage.latencies(ours, workload.messages, workload.black, per_second=6)
    detectors = parts.detectors(workload.peer_files() / "rows.npy", bundle)
    camera = camera_pace(stage, workload, python)
    rows = [
        (
            f"the floor: {flops / 1e6:.1f} MFLOP at {flops_a_second / 1e9:.0f} GFLOP/s",
            f"{1e6 * flops / flops_a_second:.0f} µs",
        ),
        ("a bare decode", f"{1e6 * parts.bare_decode(workload.messages):.0f} µs"),
        ("a bare consume-and-commit", f"{1e6 / bare.per_cpu_second:.0f} µs"),
        ("the worker", f"{1e6 / whole.per_cpu_second:.0f} µs, {whole.megabytes:.0f} MiB"),
        ("with `camera`, on 1080p JPEG", f"{1e6 / camera.per_cpu_second:,.0f} µs, {camera.megabytes:.0f} MiB"),
        *((f"{name}, a batch of 64", f"{1000 * seconds:.2f} ms") for name, seconds in detectors.items()),
        ("a lone image to its alert", f"{1000 * statistics.median(lone):.0f} ms"),
        ("a bare transaction", f"{1000 * stage.bare_transaction_seconds():.0f} ms"),
        ("one worker on one core", f"{one:,.0f} images a second"),
        ("two workers on a core each", f"{two:,.0f} images a second"),
        ("from start to the first commit", f"{stage.start_up_cpu_seconds(ours, workload.messages):.1f} CPU-seconds"),
        ("an idle worker", f"{stage.idle_share(ours, workload.messages):.1%} of a core"),
        ("`--help`", f"{parts.help_seconds():.2f} s"),
    ]
    print_table("Costs", ["what", "measured"], rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--quix", type=Path, metavar="PYTHON", help="the Python that has quixstreams and onnxruntime")
    parser.add_argument(
        "--alibi", type=Path, metavar="PYTHON", help="the Python that has alibi-detect and kafka-python"
    )
    parser.add_argument("--light", type=Path, metavar="PYTHON", help="the Python of a light install, for the worker")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=[*BACKLOGS, "costs"], default=[*BACKLOGS, "costs"])
    parser.add_argument("--only", nargs="+", metavar="CONTENDER")
    parser.add_argument("--no-latency", action="store_true")
    arguments = parser.parse_args()
    for table in arguments.tables:
        workload = Input(
            "32 px PNG" if table == "costs" else table, Sets(arguments.data, arguments.fashion), arguments.cache
        )
        field = contenders(workload, arguments.quix, arguments.alibi, arguments.light)
        field = {name: line for name, line in field.items() if name.strip("`") in (arguments.only or [name.strip("`")])}
        with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder)) as broker:
            stage = Stage(broker.address)
            stage.pace(
                worker(workload.bundle("default")), stage.fill(workload.messages, 2000), 2000, 0
            )  # warms the broker's JVM
            if table == "costs":
                costs(stage, workload, field["`default`"], arguments.light or sys.executable)
            else:
                race(stage, workload, field, arguments.rounds, not arguments.no_latency)


if __name__ == "__main__":
    main()

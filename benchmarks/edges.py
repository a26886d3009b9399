"""What the log and the state cost on slow and wide topics, and with many sources. See docs/method/speed.md."""

import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.figures import print_table
from benchmarks.sets import Sets, parser_for
from benchmarks.speed.contenders import worker
from benchmarks.speed.inputs import Input
from benchmarks.speed.stage import Contender, Stage
from lpath_stream.kafka.local.broker import LocalBroker
from lpath_stream.log.signing import make_keys

BACKLOG, WIDE, MANY_SOURCES = 60_000, 200, 10_000


@dataclass(frozen=True)
class Edges:
    stage: Stage
    broker_folder: Path
    messages: list[bytes]

    def on_broker(self, group: str) -> np.typing.NDArray[np.int64]:
        """The bytes in the segment files of the feature log and of the state, with Kafka's framing and markers."""
        files = (self.broker_folder.rglob(f"{group}.{name}-*/*.log") for name in ("features", "state"))
        return np.array([sum(file.stat().st_size for file in found) for found in files])

    def backlog_bytes(self, ours: Contender) -> list[int]:
        group, _ = self.stage.trickle(ours, self.stage.fill(self.messages, 5000, 1), 5000, [], 1)
        return [round(size / 5000) for size in self.on_broker(group)]

    def live_bytes(self, ours: Contender, per_second: int, count: int, partitions: int, sources: int) -> list[int]:
        backlog = 20 * max(partitions, sources)
        topic = self.stage.fill(self.messages, backlog, partitions, sources)
        records = ((self.messages[i % len(self.messages)], str(i % sources), i % partitions) for i in range(count))
        before, after = map(self.on_broker, self.stage.trickle(ours, topic, backlog, records, per_second))
        return [round(size / count) for size in after - before]

    def cpu_ratios(self, ours: Contender, rounds: int) -> list[list[str]]:
        shapes = {
            "one partition": (1, 1),
            f"{WIDE} partitions": (WIDE, WIDE),
            f"{MANY_SOURCES:,} sources": (1, MANY_SOURCES),
        }
        topics = [self.stage.fill(self.messages, BACKLOG, *shape) for shape in shapes.values()]
        runs = [
            [self.stage.pace(ours, topic, BACKLOG, 5, 10).per_cpu_second for topic in topics] for _ in range(rounds)
        ]
        costs = [1e6 / statistics.median(paces) for paces in zip(*runs, strict=True)]
        return [[name, f"{cost:.0f}", f"{cost / costs[0]:.2f}"] for name, cost in zip(shapes, costs, strict=True)]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=["bytes", "cpu"], default=["bytes", "cpu"])
    arguments = parser.parse_args()
    workload = Input("32 px PNG", Sets(arguments.data, arguments.fashion), arguments.cache)
    flags = (workload.bundle("default"), "--source-from", "key", "--max-sources", MANY_SOURCES)
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder) / "broker") as broker:
        make_keys(key := Path(folder) / "key")
        edges, signed = (
            Edges(Stage(broker.address), Path(folder), workload.messages),
            worker(*flags, "--signing-key", key),
        )
        for name, ours in {"Unsigned": worker(*flags), "Signed": signed}.items() if "bytes" in arguments.tables else ():
            rows = [
                ["A backlog in one partition", *edges.backlog_bytes(ours)],
                # Each batch is one image, as at any slower pace, and they are enough for a snapshot of the state.
                ["One image at a time, 256 sources", *edges.live_bytes(ours, 8, 513, 1, 256)],
                [f"200 images a second over {WIDE} partitions", *edges.live_bytes(ours, 200, 6000, WIDE, WIDE)],
            ]
            print_table(f"{name}: bytes an image on the broker", ["case", "log", "state"], rows)
        if "cpu" in arguments.tables:
            columns = ["a backlog in", "µs of CPU an image", "against one partition"]
            print_table("Signed", columns, edges.cpu_ratios(signed, arguments.rounds))


if __name__ == "__main__":
    main()

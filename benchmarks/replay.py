"""`replay` on signed archives of busy and of slow topics, on one core: its pace and its peak memory.

python -m benchmarks.replay BUNDLE DATA/cifar10/test
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import psutil
import pyarrow as pa

from benchmarks.figures import print_table
from lpath_stream import Monitor
from lpath_stream.common.stored import to_stored
from lpath_stream.log.archive.checkpoint import Checkpoint
from lpath_stream.log.archive.stores import open_store
from lpath_stream.log.archive.writer import as_parquet
from lpath_stream.log.days import DAY_MS
from lpath_stream.log.feature_rows import FeatureRows
from lpath_stream.log.messages import Author, Origin, StreamId
from lpath_stream.log.row_digests import row_digests
from lpath_stream.log.schema import FEATURES, PREVIEWS
from lpath_stream.log.seals import MARK_BYTES, Chain
from lpath_stream.log.segments import feature_table
from lpath_stream.log.signing import load_signing_key, make_keys
from lpath_stream.log.stream_context import StreamContext
from lpath_stream.stream.rules import IncidentRules

PARTITIONS = 5


class Shape(NamedTuple):
    rows: int
    sources: int = 0
    batch_rows: int = 500
    day_rows: int = 250_000


SHAPES = {
    "A busy topic": Shape(10**6),
    "The same, for longer": Shape(10**7),
    "With 40 sources": Shape(10**6, 40),
    "An image a minute for a year": Shape(365 * 1440, 40, 1, 1440),
}


def scored_rows(monitor: Monitor, source: Path) -> pa.Table:
    scored = monitor.score(source)
    rows, count = np.array([list(verdict.statistics.values()) for verdict in scored], np.float32), len(scored)
    origins = [Origin("images", None, 0, 0, None, 0, b"camera", {}, None, False)] * count
    names = ("score", "p_value", "is_ood", "cause", "embedding")
    columns: dict[str, list[Any]] = {name: [getattr(verdict, name) for verdict in scored] for name in names}
    columns["reasons"] = [[to_stored(reason) for reason in verdict.reasons] for verdict in scored]
    columns["image_sha256"] = [os.urandom(32).hex() for _ in scored]
    same = {"false_alarm_rate": monitor.false_alarm_rate, "incident_tests": "", **dict.fromkeys(PREVIEWS)}
    columns |= {name: [value] * count for name, value in same.items()}
    statistics = monitor.bundle.scorer.statistics
    return feature_table(Author("group", monitor.model_id), FeatureRows(origins, statistics, rows, columns))


def write_archive(folder: Path, pool: pa.Table, shape: Shape) -> None:
    """Rows drawn from the pool, with the partitions taking turns batch by batch."""
    rng, (count, sources, run, day_rows) = np.random.default_rng(0), shape
    context = StreamContext(0, IncidentRules())
    make_keys(folder / "key")
    key = load_signing_key(folder / "key")
    chains = [Chain(StreamId("images", None, partition).name, key) for partition in range(PARTITIONS)]
    for day, start in enumerate(range(0, count, day_rows)):
        table, places = pool.take(rng.integers(len(pool), size=day_rows)), np.arange(start, start + day_rows)
        partitions, offsets = places // run % PARTITIONS, places // (run * PARTITIONS) * run + places % run
        varying = {
            "partition": partitions,
            "offset": offsets,
            "timestamp": places * DAY_MS // day_rows,
            "incident_tests": np.repeat([context.text(int(time)) for time in places[::run] * DAY_MS // day_rows], run),
            "id": np.char.add(np.char.add("images/", partitions.astype(str)), np.char.add("/", offsets.astype(str))),
            "previous_offset": np.ma.masked_less(offsets - 1, 0),
        }
        varying |= (
            {"source": (partitions + PARTITIONS * (offsets % (sources // PARTITIONS))).astype(str)} if sources else {}
        )
        for name, values in varying.items():
            table = table.set_column(table.column_names.index(name), name, pa.array(values).cast(table[name].type))
        table = table.append_column(
            "salt", pa.array([*map(bytes, rng.integers(256, size=(day_rows, 16), dtype=np.uint8))])
        )
        digests, seals = row_digests(table), []
        for first in range(0, day_rows, run):
            chain = chains[partitions[first]]._replace(at=int(offsets[first]))
            seal, chains[partitions[first]] = chain.linked(FEATURES, day, digests[first : first + run])
            seals += [seal, *[seal[:MARK_BYTES]] * (run - 1)]
        (file := folder / f"features/date={np.datetime64(day, 'D')}/part.parquet").parent.mkdir(parents=True)
        file.write_bytes(as_parquet(table.append_column("seal", pa.array(seals))))
    Checkpoint(open_store(folder)).commit({}, {})


def replay(bundle: Path, folder: Path, count: int) -> tuple[float, int]:
    line, began, peak = (
        [
            sys.executable,
            "-m",
            "lpath_stream",
            "replay",
            str(bundle),
            str(folder),
            "--json",
            f"--public-key={folder}/key.pub",
        ],
        time.monotonic(),
        0,
    )
    with subprocess.Popen(line, stdout=subprocess.PIPE, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}) as run:
        (process := psutil.Process(run.pid)).cpu_affinity([0])
        while run.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        result = json.loads(run.communicate()[0])
    if not result["verified"] or result["rows"] != count:
        raise SystemExit(f"The archive was not verified: {result}")
    return time.monotonic() - began, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("source", type=Path)
    arguments = parser.parse_args()
    pool, rows = scored_rows(Monitor.load(arguments.bundle), arguments.source), []
    for name, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            write_archive(Path(folder), pool, shape)
            seconds, peak = replay(arguments.bundle, Path(folder), shape.rows)
            query = "SELECT date, source, avg(is_ood::INT) FROM read_parquet(?, union_by_name = true) GROUP BY ALL"
            began = time.monotonic()
            duckdb.execute(query, [f"{folder}/features/*/*.parquet"]).fetchall()
            figures = (f"{seconds:.0f}", f"{peak / 2**20:.0f}", f"{time.monotonic() - began:.1f}")
        rows.append([name, f"{shape.rows:,}", *figures])
    print_table("Replay", ["log", "rows", "s to replay", "peak MiB", "s to query"], rows)


if __name__ == "__main__":
    main()

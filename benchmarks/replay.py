"""`replay` on archives of one and ten million rows, on one core: its pace and its peak memory.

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

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.figures import print_table
from lpath_stream import Monitor
from lpath_stream.audit.archive.writer import ROW_GROUP_ROWS
from lpath_stream.incidents.rules import IncidentRules
from lpath_stream.log.incident_tests import describe_tests
from lpath_stream.log.messages import Author, Origin
from lpath_stream.log.scored import Scored
from lpath_stream.log.segments import PartitionRows, feature_table

PARTITIONS, FILE_ROWS, RUN = 5, 250_000, 500
RUNS = ((10**6, 0), (10**7, 0), (10**6, 40))  # rows, and sources


def scored_rows(monitor: Monitor, source: Path) -> pa.Table:
    scorer, rate = monitor.bundle.scorer, monitor.false_alarm_rate
    rows = np.array([list(verdict.statistics.values()) for verdict in monitor.score(source)], np.float32)
    verdicts, count = scorer.judge(rows, rate), len(rows)
    origins = [Origin("images", None, 0, 0, None, 0, b"camera", {}, None, False)] * count
    digests = [os.urandom(32).hex() for _ in rows]
    images = Scored(
        origins, digests, scorer.statistics, rows, verdicts, scorer.reasons(rows, verdicts.is_ood), rate, [{}] * count
    )
    return feature_table(Author("group", monitor.model_id), [PartitionRows(images, describe_tests(0, IncidentRules()))])


def write_archive(folder: Path, pool: pa.Table, count: int, sources: int) -> None:
    """Rows drawn from the pool, with the partitions taking turns batch by batch."""
    rng = np.random.default_rng(0)
    (folder / "features/date=1970-01-01").mkdir(parents=True)
    for start in range(0, count, FILE_ROWS):
        table, places = pool.take(rng.integers(len(pool), size=FILE_ROWS)), np.arange(start, start + FILE_ROWS)
        partitions, offsets = places // RUN % PARTITIONS, places // (RUN * PARTITIONS) * RUN + places % RUN
        varying = {
            "partition": partitions,
            "offset": offsets,
            "timestamp": places,
            "id": np.char.add(np.char.add("images/", partitions.astype(str)), np.char.add("/", offsets.astype(str))),
            "previous_offset": np.ma.masked_less(offsets - 1, 0),
        }
        varying |= (
            {"source": (partitions + PARTITIONS * (offsets % (sources // PARTITIONS))).astype(str)} if sources else {}
        )
        for name, values in varying.items():
            table = table.set_column(table.column_names.index(name), name, pa.array(values).cast(table[name].type))
        file = folder / f"features/date=1970-01-01/{start:09}.parquet"
        pq.write_table(
            table,
            file,
            ROW_GROUP_ROWS,
            compression="zstd",
            use_dictionary=["model_id", "topic", "incident_tests", "source"],
            write_page_checksum=True,
        )


def replay(bundle: Path, folder: Path, count: int) -> tuple[float, int]:
    line, began, peak = (
        [sys.executable, "-m", "lpath_stream", "replay", str(bundle), str(folder), "--json"],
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
    for count, sources in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            write_archive(Path(folder), pool, count, sources)
            seconds, peak = replay(arguments.bundle, Path(folder), count)
        rows.append([f"{count:,}", sources, f"{count / seconds:,.0f}", f"{peak / 2**20:.0f}"])
    print_table("Replay", ["rows", "sources", "rows a second", "peak MiB"], rows)


if __name__ == "__main__":
    main()

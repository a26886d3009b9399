"""The review page's answers, on an archive of a million rows from 10,000 sources.

python -m benchmarks.review BUNDLE DATA/eurosat/normal DATA/eurosat/novel
"""

import argparse
import json
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.figures import print_table
from benchmarks.replay import Shape, scored_rows, write_archive
from lpath_stream import Monitor, Review

ROWS, SOURCES = 10**6, 10_000
ALERT_SHARES = (0.01, 0.5)


def measure(monitor: Monitor, folder: Path) -> Iterator[tuple[str, str]]:
    began = time.monotonic()
    with Review(monitor, folder, port=0) as review:

        def ask(path: str, body: object = None) -> tuple[Any, str]:
            url = review.url.replace("/?", f"/api/{path}{'&' if '?' in path else '?'}")
            content, start = json.dumps(body).encode() if body else None, time.monotonic()
            with urllib.request.urlopen(
                urllib.request.Request(url, content, {"Content-Type": "application/json"})
            ) as got:
                return json.load(got), f"{1000 * (time.monotonic() - start):,.0f} ms"

        while not ask("fleet")[0]["sources"]:
            time.sleep(0.1)
        yield "the first sources", f"{time.monotonic() - began:.1f} s"
        review.wait_until_loaded()
        yield "the whole log", f"{time.monotonic() - began:.1f} s"
        yield "the fleet", ask("fleet")[1]
        groups, spent = ask("groups")
        yield "the groups", spent
        yield "those of one source", ask("groups?source=77")[1]
        largest = groups["items"][0]
        yield "the largest group", ask(f"images?group={largest['group']}")[1]
        marking = {"run": ask("status")[0]["run"], "images": {"group": largest["group"]}, "label": "fine"}
        marking |= {"size": largest["size"], "version": 0}
        yield "marking it", f"{ask('labels', marking)[1]}, for {largest['unmarked']:,} alerts"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bundle", "normal", "odd"):
        parser.add_argument(name, type=Path)
    arguments, columns = parser.parse_args(), []
    monitor = Monitor(arguments.bundle)
    rows = pa.concat_tables(scored_rows(monitor, source) for source in (arguments.normal, arguments.odd))
    flagged = rows["is_ood"].to_numpy()
    for share in ALERT_SHARES:
        chances = np.where(flagged, share / flagged.sum(), (1 - share) / (~flagged).sum())
        pool = rows.take(np.random.default_rng(0).choice(len(rows), 20_000, p=chances))
        with tempfile.TemporaryDirectory() as folder:
            write_archive(Path(folder), pool, Shape(ROWS, SOURCES))
            columns.append(dict(measure(monitor, Path(folder))))
    heads = ["to get", *(f"{share:.0%} alerts" for share in ALERT_SHARES)]
    print_table("Review", heads, [[name, *(column[name] for column in columns)] for name in columns[0]])


if __name__ == "__main__":
    main()

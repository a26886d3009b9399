"""Runs the manual's examples for Ray Data and Spark as they are written, and compares them with `score`.

It needs `pip install 'ray[data]' pyspark`.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.figures import print_table
from benchmarks.vectors.embeddings import Embeddings
from lpath_stream import Monitor, fit

PAGE = Path(__file__).parents[2] / "docs/reference/batch.md"
ENGINES = {"Ray Data": "import ray", "Spark": "from pyspark"}


def report(embeddings: Embeddings) -> None:
    if not (bundle := embeddings.cache / "photos/office-0").exists():
        fit(embeddings.photos / "office/train").save(bundle)
    paths = [
        *sorted(embeddings.photos.glob("office/normal/*/*.jpg")),
        *sorted(embeddings.photos.glob("office/webcam/*/*.jpg")),
    ]
    expected = {verdict.id: verdict.is_ood for verdict in Monitor.load(bundle).score(paths)} | {"damaged": None}
    photos = pa.table({"path": list(expected), "image": [*(path.read_bytes() for path in paths), b"no image"]})
    examples, rows = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL), []
    for name, mark in ENGINES.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "bundle").symlink_to(bundle.resolve())
            pq.write_table(photos, Path(folder, "photos.parquet"))
            began = time.monotonic()
            subprocess.run(
                [sys.executable, "-c", next(code for code in examples if mark in code)], cwd=folder, check=True
            )
            seconds, verdicts = time.monotonic() - began, pq.read_table(Path(folder, "verdicts")).to_pylist()
        same = sum(row["is_ood"] == expected[row["path"]] for row in verdicts)
        rows.append([name, len(verdicts), f"{same} of {len(expected)}", f"{seconds:.0f}"])
    print_table("The examples", ["engine", "rows", "verdicts as `score` gives them", "seconds, with start-up"], rows)

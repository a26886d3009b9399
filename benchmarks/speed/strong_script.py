"""Quix Streams with exactly-once, ONNX Runtime and a Mahalanobis score. Arguments: FILES ADDRESS TOPIC GROUP."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads would spin
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from quixstreams import Application
from quixstreams.sinks import BatchingSink

from benchmarks.speed.strong_decoding import decode

BATCH_SIZE, CHUNK, PRETRAINED_CHUNK = 512, 64, 16


def main(files: str, address: str, topic: str, group: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    network, normal = (
        onnxruntime.InferenceSession(Path(files, "network.onnx"), options),
        np.load(Path(files, "rows.npy")),
    )
    side, covariance = network.get_inputs()[0].shape[1], np.cov(normal.T)
    chunk_size = CHUNK if side == 32 else PRETRAINED_CHUNK
    covariance += np.eye(len(covariance)) * (0 if side == 32 else covariance.diagonal().mean())
    mean, whitener = normal.mean(axis=0), np.linalg.cholesky(np.linalg.inv(covariance)).astype(np.float32)

    def score(rows: Any) -> Any:
        return np.linalg.norm((rows - mean) @ whitener, axis=1)

    threshold = np.quantile(score(normal), 0.99)
    settings = {
        "auto_offset_reset": "earliest",
        "commit_every": BATCH_SIZE,
        "commit_interval": 0.05,
        "consumer_poll_timeout": 0.02,
    }
    app = Application(
        address, consumer_group=group, processing_guarantee="exactly-once", state_dir=tempfile.mkdtemp(), **settings
    )

    class Scoring(BatchingSink):  # type: ignore[misc]
        """A sink is Quix's way to batch. It is flushed inside the transaction, so its alerts are part of that."""

        def write(self, batch: Any) -> None:
            for chunk in batch.iter_chunks(chunk_size):
                items = list(chunk)
                (rows,) = network.run(None, {"pictures": np.array([decode(item.value, side) for item in items])})
                for item, found in zip(items, score(rows).tolist(), strict=True):
                    if found > threshold:
                        app._producer.produce(
                            f"{group}.alerts", json.dumps({"offset": item.offset, "score": found}), item.key
                        )

    app.dataframe(app.topic(topic, value_deserializer="bytes")).sink(Scoring())
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])

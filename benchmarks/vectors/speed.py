"""The worker's pace on vectors, and what `--forward` costs on photos, from Kafka to Kafka and exactly once."""

import base64
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.figures import print_table
from benchmarks.speed.__main__ import spread
from benchmarks.speed.contenders import worker
from benchmarks.speed.stage import SECONDS, Contender, Stage
from benchmarks.vectors.embeddings import Embeddings
from lpath_stream import fit
from lpath_stream.kafka.local.broker import LocalBroker

BACKLOG, PHOTO_BACKLOG, ROUNDS = 150_000, 12_000, 3
PHOTO_SECONDS = 18  # the difference is small, and a short run's noise is not
FIELDS = ("request_id", "customer", "prediction", "confidence", "model_version")


def race(
    stage: Stage, topic: str, backlog: int, contenders: list[Contender], seconds: float = SECONDS
) -> list[list[float]]:
    """Returns each one's records a CPU-second in each round. They take turns, so that a busy moment slows all."""
    rounds = [
        [stage.pace(one, topic, backlog, seconds=seconds).per_cpu_second for one in contenders] for _ in range(ROUNDS)
    ]
    return [list(paces) for paces in zip(*rounds, strict=True)]


def messages_of(embeddings: Embeddings) -> dict[str, tuple[list[bytes], list[str]]]:
    """Returns each form of message, with the worker's flags for it."""
    normal = embeddings.of("office", "normal")
    packed = [vector.tobytes() for vector in normal.vectors]
    in_json = [{"embedding": base64.b64encode(vector).decode()} for vector in packed]
    values = [(f"r{at}", f"c{at % 7}", str(name), 0.9 + at % 97 / 1000, "v1") for at, name in enumerate(normal.classes)]
    with_fields = [one | dict(zip(FIELDS, own, strict=True)) for one, own in zip(in_json, values, strict=True)]
    forms: dict[str, tuple[list[object], list[str]]] = {
        "base64 in JSON": ([*in_json], []),
        "base64 in JSON, with five fields": ([*with_fields], [f"--field={name}={name}" for name in FIELDS]),
        "a list of numbers in JSON": ([{"embedding": vector.tolist()} for vector in normal.vectors], []),
    }
    return {"packed floats": (packed, [])} | {
        name: ([json.dumps(record).encode() for record in records], flags) for name, (records, flags) in forms.items()
    }


def report(embeddings: Embeddings) -> None:
    if not (photo_bundle := embeddings.cache / "photos/office-0").exists():
        fit(embeddings.photos / "office/train").save(photo_bundle)
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder, "broker")) as broker:
        stage, bundle, rows = Stage(broker.address), Path(folder, "bundle"), []
        fit(tuple(embeddings.of("office", "train")), "vectors").save(bundle)
        for name, (messages, flags) in messages_of(embeddings).items():
            backlog = BACKLOG * 2000 // max(2000, len(messages[0]))
            topics = (stage.fill(messages, backlog, partitions) for partitions in (1, 3))
            rows.append([name, *(spread(*race(stage, topic, backlog, [worker(bundle, *flags)])) for topic in topics)])
        print_table("Vectors of 512 floats a CPU-second", ["message", "1 partition", "3, merged"], rows)

        photos = [path.read_bytes() for path in sorted(embeddings.photos.glob("office/normal/*/*.jpg"))]
        contenders = [worker(photo_bundle), worker(photo_bundle, "--forward")]
        plain, forwarding = race(stage, stage.fill(photos, PHOTO_BACKLOG), PHOTO_BACKLOG, contenders, PHOTO_SECONDS)
        print_table("224 px JPEGs a CPU-second", ["without", "with `--forward`"], [[spread(plain), spread(forwarding)]])
        print(f"\nThe gate takes {statistics.median(plain) / statistics.median(forwarding) - 1:.1%} more CPU.")

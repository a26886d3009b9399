"""The worker's pace on images that it fetches from a slow store, against the same images in the messages.

python -m benchmarks.references DATA --tables "224 px JPEG" "2 MP JPEG"
"""

import asyncio
import multiprocessing
import os
import re
import socket
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.figures import print_table
from benchmarks.sets import Sets, parser_for
from benchmarks.speed.contenders import worker
from benchmarks.speed.inputs import BACKLOGS, Input
from benchmarks.speed.stage import Stage
from lpath_stream.kafka.local.broker import LocalBroker

WARM_UP_SECONDS = 6  # the first batches of references are small, and start only one decoder


def serve(listener: socket.socket, objects: list[bytes], latency: float) -> None:
    """As a web server and as S3. It shares the cores with the worker, so it does as little as it can."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while request := re.match(rb"(GET|HEAD) \S*/(\d+) ", await reader.readuntil(b"\r\n\r\n")):
                await asyncio.sleep(latency)
                content = objects[int(request[2])]
                head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(content)
                writer.write(head + content if request[1] == b"GET" else head)
        writer.close()

    async def run() -> None:
        await (await asyncio.start_server(answer, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(run())


@contextmanager
def slow_store(objects: list[bytes], latency: float) -> Iterator[str]:
    """Yields its URL, and points the S3 clients of this process's children at it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=serve, args=(listener, objects, latency), daemon=True)
        process.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        variables = {"ENDPOINT_URL_S3": url, "REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
        variables |= {"ACCESS_KEY_ID": "none", "SECRET_ACCESS_KEY": "none"}
        os.environ.update({f"AWS_{name}": value for name, value in variables.items()})
        try:
            yield url
        finally:
            process.kill()


def compare(stage: Stage, workload: Input, latency: float, rounds: int) -> None:
    bundle, backlog, count = workload.bundle("default"), BACKLOGS[workload.name], len(workload.messages)
    with slow_store(workload.messages, latency) as url:
        prefixes = {"http://": f"{url}/images", "s3://": "s3://images/all"}
        ways = {"in the message": (worker(bundle), stage.fill(workload.messages, backlog))}
        for name, prefix in prefixes.items():
            addresses = [f"{prefix}/{index}".encode() for index in range(count)]
            ways[name] = (worker(bundle, "--fetch-from", prefix), stage.fill(addresses, backlog))
        stage.pace(*ways["in the message"], backlog)  # warms the broker's JVM
        runs = [[stage.pace(*way, backlog, WARM_UP_SECONDS) for way in ways.values()] for _ in range(rounds)]
    paces = [[statistics.median(part) for part in zip(*way, strict=True)] for way in zip(*runs, strict=True)]
    rows = [
        [name, f"{per_second:,.0f}", f"{per_second / paces[0][0]:.0%}", f"{per_cpu_second:,.0f}", f"{megabytes:,.0f}"]
        for name, (per_second, per_cpu_second, megabytes) in zip(ways, paces, strict=True)
    ]
    size = statistics.mean(map(len, workload.messages)) / 1000
    columns = ["the image is", "images a second", "of the first", "images a CPU-second", "peak MiB"]
    print_table(f"{workload.name}, {size:.0f} KB, {1000 * latency:.0f} ms a request", columns, rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--latency-ms", type=float, default=50)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=list(BACKLOGS), default=list(BACKLOGS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder)) as broker:
        for name in arguments.tables:
            workload = Input(name, Sets(arguments.data, arguments.fashion), arguments.cache)
            compare(Stage(broker.address), workload, arguments.latency_ms / 1000, arguments.rounds)


if __name__ == "__main__":
    main()

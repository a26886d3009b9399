"""Three workers on three brokers under many faults; then checks that nothing was lost or doubled. Exits 1 if it was.

python -m benchmarks.chaos [--faults 1000] [--minutes 40] [--only "leader killed"] [--without fencing]

SIGTERM or Ctrl-C ends the faults early, and the checks still run.
"""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from benchmarks.chaos.child import GUARDS, Setup
from benchmarks.chaos.faults import KINDS
from benchmarks.chaos.fleet import start_fork_server
from benchmarks.chaos.footage import fit_bundles
from benchmarks.chaos.run import Outcome, run_chaos
from benchmarks.chaos.stage import three_nodes
from benchmarks.chaos.storm import Fault, schedule
from benchmarks.figures import print_table
from lpath_stream.cli.logging_setup import set_up_logging
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.features.threads import limit_threads

# What each guard is there for.
THREATS = {
    "fencing": Fault("worker frozen", "scored"),
    "transactions": Fault("worker killed", "outputs written"),
    "offsets-last": Fault("worker killed", "scored"),
    "state": Fault("worker killed", "scored"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--minutes", type=float, help="end the faults after so long")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS, metavar="FAULT", help=", ".join(KINDS))
    parser.add_argument("--without", choices=GUARDS, help="take a guard out, and strike only where it was")
    parser.add_argument("--profile", choices=("camera", "default"), default="camera", help="default has spread sources")
    arguments = parser.parse_args()
    began, stop, guard = time.monotonic(), stop_on_signal(), arguments.without
    if arguments.minutes:
        limit = threading.Timer(arguments.minutes * 60, stop.set)
        limit.daemon = True
        limit.start()

    def tell(news: str) -> None:
        print(f"{time.monotonic() - began:6.1f} s  {news}", file=sys.stderr, flush=True)

    set_up_logging("error", as_json=False)
    limit_threads(1)
    start_fork_server()
    folder = Path(tempfile.mkdtemp(prefix="lpath-chaos-"))
    tell(f"Fitting the bundles and starting the nodes. The logs go to {folder}")
    bundles = fit_bundles(arguments.profile)
    setup = Setup(folder / "images", without=(guard,) if guard else (), is_spread=arguments.profile == "default")
    count, rng = arguments.faults, random.Random(arguments.seed)
    planned = [THREATS[guard]] * count if guard else schedule(count, rng, arguments.only)
    with three_nodes(folder / "nodes") as stage:
        outcome = run_chaos(stage, setup, bundles, planned, arguments.seed, stop, tell)
    tell("Done")
    report(outcome)
    if any(outcome.violations.values()):
        print(f"\nFAILED. The logs and the topics are in {folder}.")
        return 1
    shutil.rmtree(folder)
    return 0


def report(outcome: Outcome) -> None:
    def catching_up(kind: str) -> list[str]:
        seconds = outcome.seconds_to_catch_up.get(kind)
        return [f"{statistics.median(seconds):.1f}", f"{max(seconds):.1f}"] if seconds else ["", ""]

    rows = [(kind, count, *catching_up(kind)) for kind, count in outcome.struck.most_common()]
    print_table(f"{outcome.struck.total():,} faults", ["fault", "count", "median seconds to catch up", "longest"], rows)
    incidents = Counter(f"incidents: {incident['kind']}" for incident in outcome.log.incidents)
    print_table("Found", ["what", "count"], (outcome.log.counts() | incidents).items())
    print_table("Violations", ["what", "count"], outcome.violations.items())
    print("", outcome.replayed, *outcome.failures, sep="\n")
    print(f"Starts that a fault failed: {len(outcome.failed_starts)}", *outcome.failed_starts[:10], sep="\n")


if __name__ == "__main__":
    sys.exit(main())

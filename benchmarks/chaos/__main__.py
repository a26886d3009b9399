"""Three workers, six partitions and many faults; then a check that nothing was lost or doubled. Exits 1 if it was.

python -m benchmarks.chaos BUNDLE DATA/cifar10/test DATA/svhn/test [--without fencing]
"""

import argparse
import json
import random
import shutil
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.chaos.fleet import GUARDS, Setup
from benchmarks.chaos.run import Fault, run_chaos, schedule
from benchmarks.figures import print_table
from benchmarks.messages import encoded_images

# What each guard is there for.
THREATS = {
    "fencing": Fault("zombie", "scored"),
    "transactions": Fault("kill", "outputs written"),
    "offsets-last": Fault("kill", "scored"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--records", type=int, default=50_000)
    parser.add_argument("--faults", type=int, default=56)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--without", choices=GUARDS, help="take a guard out, and strike only where it was")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    images = [image for source in arguments.sources for image in encoded_images(source)]
    faults = [THREATS[arguments.without]] * arguments.faults if arguments.without else schedule(arguments.faults, rng)
    setup = Setup(arguments.bundle, Path(tempfile.mkdtemp(prefix="lpath-chaos-")), without=arguments.without)
    result = run_chaos(setup, images, arguments.records, faults, arguments.seed)
    stalls = result.pop("seconds to catch up")
    rows = [
        (
            kind,
            count,
            *((round(statistics.median(stalls[kind]), 1), max(stalls[kind])) if kind in stalls else ("-", "-")),
        )
        for kind, count in Counter(fault.kind for fault in faults).most_common()
    ]
    print_table("Faults", ["kind", "count", "median seconds to catch up", "longest"], rows)
    print(json.dumps(result, indent=2))
    if any(result["violations"].values()):
        print(f"The workers' logs are in {setup.folder}.")
        return 1
    shutil.rmtree(setup.folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Runs a peer's script in an environment of its own, since peers need other versions of our libraries."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Arrays: TypeAlias = dict[str, NDArray[Any]]


def in_own_environment(python: Path | None, script: Path, arrays: Arrays) -> Arrays:
    if python is None:
        raise SystemExit(f"{script.name} needs an environment of its own. See --help.")
    with tempfile.TemporaryDirectory() as folder:
        given, taken = Path(folder, "given.npz"), Path(folder, "taken.npz")
        np.savez(given, allow_pickle=False, **arrays)
        subprocess.run([python, script, given, taken], check=True)
        with np.load(taken) as found:
            return dict(found)

"""Finished work on disk, so that a benchmark that was stopped goes on where it was."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def cached(path: Path, compute: Callable[[], Mapping[str, Any]]) -> dict[str, NDArray[Any]]:
    if not path.exists():
        arrays = compute()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            np.savez(file, **arrays)
        path.with_suffix(".part").rename(path)
    with np.load(path) as stored:
        return dict(stored)

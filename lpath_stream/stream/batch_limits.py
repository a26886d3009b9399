"""Apart from the other settings, so that the command line can show its defaults without importing NumPy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BatchLimits:
    """A batch closes at whichever of these it reaches first."""

    images: int = 512
    bytes: int = 32 * 2**20
    wait_ms: int = 0  # what arrives while one batch is scored makes the next

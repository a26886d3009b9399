"""Defines what may be fetched, and within which limits. It is separate so that --help imports no client."""

from dataclasses import dataclass

PATIENCE_SECONDS = 30  # how long to retry an object that fails while its store serves others


@dataclass(frozen=True)
class FetchRules:
    prefixes: tuple[str, ...]
    max_bytes: int = 64 * 2**20
    timeout: float = 15  # seconds for one attempt
    grace: float = 5  # seconds that an object may come later than its message
    concurrency: int = 64
    attempts: int = 2  # before suspecting an outage, since the first may use a connection that the server has closed

    @property
    def stall(self) -> float:
        """Returns the seconds without a byte after which a store counts as down."""
        return min(self.timeout, 60)

    @property
    def longest_wait(self) -> float:
        """Returns the most seconds until one object has arrived or been given up."""
        return max(self.grace, PATIENCE_SECONDS) + 2 * self.timeout

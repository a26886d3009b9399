"""What may be fetched, and within which limits. Apart, so that --help imports no client."""

from dataclasses import dataclass

PATIENCE_SECONDS = 30  # with an object that fails while its store serves others


@dataclass(frozen=True)
class FetchRules:
    prefixes: tuple[str, ...]
    max_bytes: int = 64 * 2**20
    timeout: float = 15  # seconds for one attempt
    grace: float = 5  # seconds that an object may come later than its message
    concurrency: int = 64
    attempts: int = 2  # before a store is doubted: the first may meet a connection that the server has closed

    @property
    def stall(self) -> float:
        """Seconds without a byte, after which a store is taken to be down."""
        return min(self.timeout, 60)

    @property
    def longest_wait(self) -> float:
        """For one object to come, or to be given up."""
        return max(self.grace, PATIENCE_SECONDS) + 2 * self.timeout

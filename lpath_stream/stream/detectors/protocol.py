"""What the stream core asks of a detector."""

from typing import Protocol

from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.batch import Batch, Columns
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.sources import Source, SourceLimits, Transitions


class Detector(Protocol):
    """Judges batches for one bundle. All that it remembers is in each source's `state`."""

    name: str  # the key of its state's type in `state.STATE_TYPES`
    scorer: Scorer
    # An adaptive detector judges a source by its own past. It takes `accept`, and has no use for `recalibrate`.
    is_adaptive: bool
    # The log's columns that replay needs: those of `score`, those of `observe` that it compares, and further input.
    score_columns: tuple[str, ...]
    history_columns: tuple[str, ...]
    input_columns: tuple[str, ...]

    def limits(self, rules: IncidentRules) -> SourceLimits: ...

    def score(self, batch: Batch) -> Columns:
        """Returns the columns that depend on each row alone."""

    def observe(
        self, batch: Batch, scores: Columns, records: dict[Source, list[int]], rules: IncidentRules
    ) -> tuple[Columns, Transitions]:
        """Follows each source through its records, which include its dead letters.

        Returns the columns that depend on earlier rows, and the transitions. Together with `scores`, the columns
        include `score`, `p_value` and `is_ood`. One that names causes also returns `signs.SIGNS`.
        """

    def explain(self, batch: Batch, verdicts: Columns) -> Columns:
        """Returns the further columns to log. With `verdicts`, they include `cause` and `reasons`."""

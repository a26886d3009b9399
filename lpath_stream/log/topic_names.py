"""The names of an input topic's group and outputs."""

import re
from dataclasses import dataclass

from lpath_stream.errors import UsageError

MAX_NAME_LENGTH = 249 - len(".dead-letters")
NO_OUTPUT_YET = "The worker creates it: check --topic and --output-prefix, and that `lpath-stream run` has run."


@dataclass(frozen=True)
class Topics:
    input: str
    output_prefix: str | None = None

    def __post_init__(self) -> None:
        for name in (self.input, self.prefix):
            if not re.fullmatch(rf"[A-Za-z0-9._-]{{1,{MAX_NAME_LENGTH}}}", name) or name in (".", ".."):
                raise UsageError(
                    f"{name!r} can't name a topic. Use up to {MAX_NAME_LENGTH} ASCII letters, digits, "
                    "dots, dashes and underscores."
                )
        if self.input in (*self.outputs, self.control, self.repartition, self.order):
            raise UsageError(f"The worker would read its own output, {self.input!r}. Choose another prefix.")

    @property
    def prefix(self) -> str:
        return self.output_prefix or self.input

    @property
    def default_group(self) -> str:
        return f"lpath-stream.{self.input}"

    @property
    def alerts(self) -> str:
        return f"{self.prefix}.alerts"

    @property
    def features(self) -> str:
        return f"{self.prefix}.features"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def incidents(self) -> str:
        return f"{self.prefix}.incidents"

    @property
    def state(self) -> str:
        return f"{self.prefix}.state"

    @property
    def repartition(self) -> str:
        """Names the topic that brings every partition's rows to the merged stream. Only workers read it."""
        return f"{self.prefix}.repartition"

    @property
    def order(self) -> str:
        """Names the log of the order in which the merged stream took the rows."""
        return f"{self.prefix}.order"

    @property
    def control(self) -> str:
        """Names the topic of operators' requests to the workers. Only cameras and a `confidence` field need it."""
        return f"{self.prefix}.control"

    @property
    def evidence(self) -> str:
        """Names the topic of pictures, which only a worker that keeps evidence has."""
        return f"{self.prefix}.evidence"

    @property
    def normal(self) -> str:
        """Names the topic to which `--forward` copies each input record that is not flagged."""
        return f"{self.prefix}.normal"

    @property
    def flagged(self) -> str:
        """Names the topic to which `--forward` copies the other records."""
        return f"{self.prefix}.flagged"

    @property
    def labels(self) -> str:
        """Names the topic of labels, which `review` creates with the first one."""
        return f"{self.prefix}.labels"

    @property
    def resent(self) -> str:
        """Names the topic in which `send --dead-letters` notes what it has sent again."""
        return f"{self.prefix}.resent"

    @property
    def outputs(self) -> list[str]:
        return [self.features, self.alerts, self.dead_letters, self.incidents, self.state]

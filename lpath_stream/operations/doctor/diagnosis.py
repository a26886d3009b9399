"""The result of `doctor`, and its wording."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from lpath_stream.common.wording import count, plain
from lpath_stream.errors import LPathError

Status = Literal["ok", "warning", "failed", "skipped"]
WIDTH = 110


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    message: str  # unless it is ok, the cause and the cure

    def __str__(self) -> str:
        start = f"{'FAILED' if self.status == 'failed' else self.status:<8} {self.name:<13} "
        lines = textwrap.wrap(plain(self.message), WIDTH - len(start), break_long_words=False, break_on_hyphens=False)
        return start + f"\n{' ' * len(start)}".join(lines)


@dataclass(frozen=True)
class Diagnosis:
    checks: list[Check] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Tells whether no check failed. There may still be warnings."""
        return all(check.status != "failed" for check in self.checks)

    def __str__(self) -> str:
        failures, warnings = (sum(check.status == status for check in self.checks) for status in ("failed", "warning"))
        summary = f"{count(failures, 'failure') if failures else 'No failures'}, {count(warnings, 'warning')}."
        return "\n".join([*map(str, self.checks), "", summary])

    def add(self, name: str, status: Status, message: str) -> None:
        self.checks.append(Check(name, status, message))

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """Records an error that would end a worker as a failed check, so that the other checks go on."""
        try:
            yield
        except LPathError as error:
            self.add(name, "failed", str(error))

"""What a write did with each of its rows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from graphrec.domain.schema import BatchWriteResult

type Outcome = Literal["new", "known", "updated", "dropped", "rejected"]


@dataclass(frozen=True)
class RowOutcomes:
    """The outcome of each row, in order, and the cause of each rejection by row index."""

    outcomes: list[Outcome] = field(default_factory=list)
    causes: dict[int, str] = field(default_factory=dict)

    def add_rejection(self, cause: str) -> None:
        """Record that the next row was rejected."""
        self.causes[len(self.outcomes)] = cause
        self.outcomes.append("rejected")

    def count_outcomes(self) -> BatchWriteResult:
        """Return the totals."""
        counts = Counter(self.outcomes)
        rejected = tuple(self.causes.items())
        return BatchWriteResult(counts["new"], counts["known"], counts["dropped"], rejected, counts["updated"])

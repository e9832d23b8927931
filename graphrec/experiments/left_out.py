"""Counts the events of an experiment's players that its report does not measure, by cause."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from graphrec.domain.arrays import Ints
from graphrec.domain.events import UNDATED, Events
from graphrec.domain.vocabulary import ABSENT
from graphrec.experiments.assignment import AssignmentPolicy
from graphrec.experiments.outcomes import Windows

type LeftOutCause = Literal["undated", "before_entry", "outside_days", "after_end", "held_out", "no_exchange_rate"]

_DESCRIPTIONS: dict[LeftOutCause, str] = {
    "undated": "have no time",
    "before_entry": "are dated after the start, but before their player's first request",
    "outside_days": "are dated before their player's first request of that day, or on a day that is not whole",
    "after_end": "are dated after the end of the report",
    "held_out": "are of players whom the global holdout took in",
    "no_exchange_rate": "are in a currency with no exchange rate, so they count for payers but not for revenue",
}


@dataclass(frozen=True)
class LeftOutEvents:
    """The events of players who entered that are left out for one cause."""

    cause: LeftOutCause
    description: str
    """Completes a sentence that starts with "These events"."""
    event_count: int
    purchase_count: int
    """How many of the events are purchases, in any currency."""


class LeftOutCounter:
    """Running counts over chunks of players. Events from before the start are history, and are not counted."""

    def __init__(self, assignment: AssignmentPolicy, until: int) -> None:
        """`until` is the end of the report, in microseconds."""
        self._assignment, self._until = assignment, until
        self._event_counts, self._purchase_counts = Counter[LeftOutCause](), Counter[LeftOutCause]()

    def add_events(self, events: Events, windows: Windows, held_out_windows: Windows) -> None:
        """Count the `events` outside `windows`. A refund counts against its purchase, whatever its own time."""
        is_relevant = (events.time >= self._assignment.started) | (events.time == UNDATED)
        indices = np.flatnonzero(is_relevant & ~events.type.is_in({"refund"}))
        indices = indices[windows.find_windows(events, indices) == ABSENT]
        times, is_purchase = events.time[indices], events.type.is_in({"purchase"})[indices]
        causes: list[LeftOutCause] = ["undated", "after_end", "held_out"]
        masks = [times == UNDATED, times >= self._until, held_out_windows.find_windows(events, indices) != ABSENT]
        causes.append("outside_days" if self._assignment.design == "days" else "before_entry")
        cause_indices: Ints = np.select(masks, range(len(masks)), len(masks))
        for index, cause in enumerate(causes):
            self._event_counts[cause] += int(np.count_nonzero(cause_indices == index))
            self._purchase_counts[cause] += int(np.count_nonzero(is_purchase[cause_indices == index]))

    def add_unconverted(self, purchase_count: int) -> None:
        """Count purchases whose amounts have no exchange rate."""
        self._event_counts["no_exchange_rate"] += purchase_count
        self._purchase_counts["no_exchange_rate"] += purchase_count

    def list_counts(self) -> tuple[LeftOutEvents, ...]:
        """Return the causes that have any events."""
        return tuple(
            LeftOutEvents(cause, description, self._event_counts[cause], self._purchase_counts[cause])
            for cause, description in _DESCRIPTIONS.items()
            if self._event_counts[cause]
        )

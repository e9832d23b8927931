"""Players' outcomes from the time of their enrollment in an experiment."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.durations import DAY
from graphrec.domain.events import UNDATED, Events
from graphrec.domain.history import History
from graphrec.domain.items import Items
from graphrec.domain.profiles import Profiles
from graphrec.domain.vocabulary import ABSENT
from graphrec.experiments.attribution import OfferMatcher, find_latest_rows, get_upper_bounds


@dataclass(frozen=True)
class Windows:
    """Half-open time intervals of players, in microseconds. One player's windows do not overlap."""

    player: Ints
    """Indices into the events' player vocabulary."""
    start: Ints
    end: Ints

    def __len__(self) -> int:
        return len(self.player)

    def sum_events(self, events: Events, values: Floats | Mask) -> Floats:
        """Return [windows]: the sum of the [events] `values` within each window."""
        counted = np.flatnonzero(values)
        return self.sum_by_window(self.find_windows(events, counted), values[counted])

    def find_windows(self, events: Events, indices: Ints) -> Ints:
        """Return the index of the window that contains each of the events at `indices`, or `ABSENT`."""
        times = events.time[indices]
        window = find_latest_rows(self.player, self.start, events.player.codes[indices], get_upper_bounds(times))
        return np.where(times < np.append(self.end, UNDATED)[window], window, ABSENT)

    def sum_by_window(self, window: Ints, values: Floats | Mask) -> Floats:
        """Return [windows]: the sum of `values` by their indices in `window`, from `find_windows`."""
        return np.bincount(window + 1, values, len(self) + 1)[1:].astype(np.float64)

    def get_first_times(self, events: Events, selected: Mask | Ints) -> Ints:
        """Return [windows]: the time of the player's first `selected` event, inside the window or not."""
        times = np.full(len(events.player.vocabulary), -UNDATED)
        np.minimum.at(times, events.player.codes[selected], get_upper_bounds(events.time[selected]))
        return times[self.player]


@dataclass(frozen=True)
class Outcomes:
    """The metrics' inputs, with one row per window."""

    revenue: Floats
    """From every catalogue, net of refunds whenever they came, in the operator's currency."""
    is_payer: Mask
    """Whether real money remains paid, with or without an exchange rate."""
    purchases: Floats
    """The number of purchases in the tested catalogue, in any currency."""
    impressions: Floats
    clicked: Floats
    ordered: Floats
    followed: Mask
    """Whether the window lasts to the end of day 7, so that retention is observed."""
    retained: Mask
    paid_before: Mask
    is_new: Mask
    """Whether the player had no activity earlier than one day before the window."""
    unconverted: dict[str, float]
    """Over all windows, by currency: the amounts that `revenue` leaves out for lack of an exchange rate."""
    unconverted_counts: Floats
    """The number of the purchases with such amounts."""

    @classmethod
    def from_events(
        cls, events: Events, windows: Windows, tested: Items, others: Iterable[Items], profiles: Profiles | None = None
    ) -> Self:
        """Compute the outcomes in `windows`. Revenue includes the `others` catalogues as well as `tested`.

        `profiles` select the regional price of a purchase that states no amount.
        """
        tested_history = History.from_events(events, tested, profiles)
        revenue, unconverted_counts = np.zeros((2, len(windows)))
        unconverted = []
        is_payer, paid_before = np.zeros((2, len(windows)), dtype=bool)
        for history in (tested_history, *(History.from_events(events, items, profiles) for items in others)):
            payments = history.payments
            window = windows.find_windows(history.events, payments.event)
            revenue += windows.sum_by_window(window, payments.revenue)
            is_payer |= windows.sum_by_window(window, payments.is_paid) > 0
            unconverted_counts += windows.sum_by_window(window, payments.is_unconverted)
            unconverted.append(payments.sum_unconverted(window != ABSENT))
            # Gross amounts, as a refund may follow the enrollment and so must not affect the segment.
            charged = payments.event[(payments.gross != 0) & (payments.rate != 0)]
            paid_before |= windows.get_first_times(history.events, charged) < windows.start
        is_impression, is_click, is_purchase = (
            tested_history.events.type.is_in({type}) & (tested_history.item != ABSENT)
            for type in ("impression", "click", "purchase")
        )
        matcher, impressions = OfferMatcher(tested_history), np.flatnonzero(is_impression)
        activity_events = events if tested.are_games else tested_history.events
        is_activity = ~activity_events.type.is_in({"impression", "click"})
        day_7 = Windows(windows.player, windows.start + 7 * DAY, np.minimum(windows.start + 8 * DAY, windows.end))
        followed = windows.start + 8 * DAY <= windows.end
        return cls(
            revenue=revenue,
            is_payer=is_payer,
            purchases=windows.sum_events(tested_history.events, is_purchase),
            impressions=windows.sum_events(tested_history.events, is_impression),
            clicked=windows.sum_events(
                tested_history.events, matcher.mark_sources(impressions, np.flatnonzero(is_click))
            ),
            ordered=windows.sum_events(
                tested_history.events, matcher.mark_sources(impressions, np.flatnonzero(is_purchase))
            ),
            followed=followed,
            retained=followed & (day_7.sum_events(activity_events, is_activity) > 0),
            paid_before=paid_before,
            is_new=windows.get_first_times(activity_events, is_activity) >= windows.start - DAY,
            unconverted=add_amounts(unconverted),
            unconverted_counts=unconverted_counts,
        )

    @classmethod
    def concatenate_parts(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all `parts`, in order."""
        names = (field.name for field in fields(cls) if field.name != "unconverted")
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(**arrays, unconverted=add_amounts([part.unconverted for part in parts]))


def add_amounts(parts: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the totals by currency."""
    return {code: sum(part.get(code, 0) for part in parts) for code in sorted(set[str]().union(*parts))}

"""What each player has done with each prop, over their whole history."""

from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.event_types import LOSSES
from graphrec.domain.vocabulary import ABSENT
from graphrec.props.features.recent_events import RecentEvents, compute_ages

_PURCHASE, _LOSS, _VIEW = range(3)
_GROUPS_BY_TYPE = (
    {"purchase": _PURCHASE}
    | dict.fromkeys(LOSSES, _LOSS)
    | dict.fromkeys(("view", "click", "favourite", "cart"), _VIEW)
)


class ItemHistory(NamedTuple):
    """Every array is [players, items]. An age is the time in horizons since the latest such event, or NaN."""

    purchase_counts: Ints
    purchase_ages: Floats
    loss_ages: Floats
    """Of a consumption, sale or refund."""
    view_ages: Floats
    """Of a view, click, favourite or cart event."""

    @classmethod
    def from_events(cls, recent_events: RecentEvents) -> Self:
        """Return the counts and ages for the players of `recent_events`, as of its reference times."""
        players, types = recent_events.players, recent_events.players.events.type
        shape = len(players), len(players.items)
        events = players.history.find_events_by_type(_GROUPS_BY_TYPE)
        rows, events = players.get_row_event_pairs(events[players.history.item[events] != ABSENT])
        flat_indices = rows * shape[1] + players.history.item[events]
        groups_by_code = np.array([_GROUPS_BY_TYPE.get(name, ABSENT) for name in types.vocabulary], np.int64)
        groups = groups_by_code[types.codes[events]]
        ages = np.full((3, shape[0] * shape[1]), np.nan, np.float32)
        # Of the assignments to one entry the last remains, which is that of the latest event.
        ages[groups, flat_indices] = compute_ages(
            players, recent_events.reference_times, rows, events, recent_events.vocabulary
        )
        purchase_counts = np.bincount(flat_indices[groups == _PURCHASE], minlength=ages.shape[1])
        return cls(purchase_counts.reshape(shape), *ages.reshape(3, *shape))

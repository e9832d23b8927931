"""Where a `dismiss` event counts, by the placement that it names and the placement of the request."""

from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Ints, Mask
from graphrec.domain.events import UNDATED, Events
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT

PLACEMENT_ATTRIBUTE = "placement"
SHOP_PLACEMENT = "shop"
"""The placement of a request that names none."""
POPUP_PLACEMENT = "popup"


class Dismissals(NamedTuple):
    """The dismissals that are still in force, ordered by row."""

    rows: Ints
    items: Ints
    events: Ints

    @staticmethod
    def from_players(players: Players, period: int) -> Dismissals:
        """Return those that are undated, or less than `period` microseconds before their row's `now`. It is cached."""
        return players.compute_once(_find_dismissals, period)

    def match_placement(self, events: Events, placement: str) -> Mask:
        """Return [dismissals]: True for those that name `placement`, in any letter case, or that name none."""
        is_match = ~find_placed_events(events, self.events)
        if (words := events.attributes.words.get(PLACEMENT_ATTRIBUTE)) is not None:
            spellings = {word for word in words.vocabulary if word.strip().casefold() == placement.casefold()}
            is_match |= words.select_rows(self.events).is_in(spellings)
        if placement.isdecimal() and (numbers := events.attributes.numbers.get(PLACEMENT_ATTRIBUTE)) is not None:
            is_match |= numbers[self.events] == float(placement)
        return is_match


def _find_dismissals(players: Players, period: int) -> Dismissals:
    rows, events = players.get_row_event_pairs(players.history.find_events_by_type({"dismiss"}))
    time, item = players.events.time[events], players.history.item[events]
    is_active = (item != ABSENT) & ((time == UNDATED) | (time > players.now[rows] - period))
    return Dismissals(rows[is_active], item[is_active], events[is_active])


def find_placed_events(events: Events, indices: Ints) -> Mask:
    """Return [indices]: True for the events that name a placement. One such as `3` is stored as a number."""
    is_placed = np.zeros(len(indices), dtype=bool)
    if (words := events.attributes.words.get(PLACEMENT_ATTRIBUTE)) is not None:
        is_placed |= words.codes[indices] != ABSENT
    if (numbers := events.attributes.numbers.get(PLACEMENT_ATTRIBUTE)) is not None:
        is_placed |= ~np.isnan(numbers[indices])
    return is_placed

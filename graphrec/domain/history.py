"""The events that are relevant to one catalogue, in replay order."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from graphrec.domain.arrays import Ints, Mask
from graphrec.domain.event_types import GAINS, LINK_TYPES, LOSSES, USES
from graphrec.domain.events import Events
from graphrec.domain.items import Items
from graphrec.domain.payments import NO_RETURNS, Payments, Returns, compute_payments
from graphrec.domain.profiles import Profiles
from graphrec.domain.vocabulary import CategoricalColumn


@dataclass(frozen=True)
class History:
    """Events sorted by player and then by time.

    Ties put gains before losses and parts before the items built from them, and are then ordered by id.
    """

    items: Items
    events: Events
    item: Ints
    """Each event's index in `items`, or `ABSENT`. In the games catalogue, an in-game event has its game."""
    profiles: Profiles | None = None
    """In the order of the events' vocabulary of players. They select the regional price of a purchase."""
    _index_cache: dict[frozenset[str] | str, Ints] = field(default_factory=dict, repr=False)

    @classmethod
    def from_events(cls, events: Events, items: Items, profiles: Profiles | None = None) -> Self:
        """Select the events that are relevant to `items`, and sort them."""
        is_relevant = find_catalogue_events(items.game, items.aliases, events.game, events.prop)
        if not LINK_TYPES.isdisjoint(events.type.vocabulary):
            is_relevant = is_relevant & ~events.type.is_in(LINK_TYPES)
        selected = np.flatnonzero(is_relevant)
        item_ids = events.game if items.are_games else events.prop
        item = items.find_indices([*item_ids.vocabulary, None])[item_ids.codes[selected]]
        tie_order_by_type = np.array([_get_tie_order(type) for type in events.type.vocabulary], dtype=np.int64)
        tie_order = tie_order_by_type[events.type.codes[selected]]
        depth = np.append(items.trees.depth, 0)[item]
        order = np.lexsort(
            ((tie_order << 8 | depth).astype(np.int16), events.time[selected], events.player.codes[selected])
        )
        return cls(items, events.select_rows(selected[order]), item[order], profiles)

    def select_rows(self, event_indices: Ints) -> History:
        """Return the history of the events at the ascending `event_indices`."""
        return History(self.items, self.events.select_rows(event_indices), self.item[event_indices], self.profiles)

    def find_events_by_type(self, types: Collection[str]) -> Ints:
        """Return the ascending indices of the events whose type is in `types`."""
        key = frozenset(types)
        if key not in self._index_cache:
            self._index_cache[key] = np.flatnonzero(self.events.type.is_in(key))
        return self._index_cache[key]

    def find_events_with_number(self, attribute: str) -> Ints:
        """Return the ascending indices of the events that have a numeric value for `attribute`."""
        if attribute not in self._index_cache:
            values = self.events.attributes.numbers.get(attribute, np.empty(0))
            self._index_cache[attribute] = np.flatnonzero(~np.isnan(values))
        return self._index_cache[attribute]

    @cached_property
    def payments(self) -> Payments:
        """What each purchase paid, net of refunds."""
        return compute_payments(self.events, self.item, self.items, self.profiles)

    @property
    def returns(self) -> Returns:
        """What refunds do to holdings. A history without refunds does not compute its payments."""
        return self.payments.returns if "refund" in self.events.type.vocabulary else NO_RETURNS


def find_catalogue_events(
    catalogue: str | None, aliases: Mapping[str, str], game: CategoricalColumn, prop: CategoricalColumn
) -> Mask:
    """Return a mask of the events that are relevant to a catalogue, given their `game` and `prop` columns.

    `catalogue` is None for the games, which selects the events without a prop, or a game's id, which selects all events
    of that game.
    """
    if catalogue is None:
        return ~prop.is_present
    return game.is_in({id for id in game.vocabulary if aliases.get(id, id) == catalogue})


def _get_tie_order(type: str) -> int:
    """Return the sort key among simultaneous events: gains, other types, losses, and then inventory counts."""
    if type in GAINS | USES:
        return 0
    if type in LOSSES:
        return 2
    return 3 if type == "inventory" else 1

"""The facts in players' histories that a reason may name: informative events, and what was done with a prop."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from graphrec.domain.arrays import Ints, Mask
from graphrec.domain.event_types import EVENT_TYPES, NEGATIVE_FEEDBACK_TYPES
from graphrec.domain.reasons import Reason, create_item_reason, create_reason
from graphrec.domain.vocabulary import ABSENT
from graphrec.props.features.event_rates import EventRates
from graphrec.props.features.prop_features import PropFeatures
from graphrec.props.reasons.claims import MIN_EFFECT, Cause, Claim, ClaimKind

_MIN_INDIRECT_EFFECT = 0.4
"""For an event before the latest, and for another prop. Among that many, one has a small effect by chance."""
_MAX_EVENT_RATE = 0.6
"""An event that a larger fraction of the training cutoffs have is routine."""
_MAX_EVENT_CAUSES = 3
_LOWER_BALANCE_FACTOR = 0.6


class CauseFinder:
    """Finds a bounded number of claims for each player of a batch who has an offer."""

    def __init__(self, features: PropFeatures, event_rates: EventRates, is_offered: Mask) -> None:
        """`is_offered` is [players, items]."""
        recent_events = features.recent_events
        self._features = features
        self._players = recent_events.players
        self._is_offered = is_offered
        self._has_offer = is_offered.any(axis=1)
        self._type_names = recent_events.vocabulary.types.ids
        # The following arrays have an element for each entry of `recent_events` of a player with an offer.
        entries = self._has_offer[recent_events.rows].nonzero()[0]
        self._rows, self._events = recent_events.rows[entries], recent_events.events[entries]
        self._types, self._items = recent_events.types[entries], self._players.history.item[self._events]
        column_names = (crosses.column for crosses in recent_events.vocabulary.crosses)
        crosses_by_column = dict(zip(column_names, recent_events.cross_indices[:, entries], strict=True))
        is_about_item = self._items != ABSENT
        # A subject without a cross has no effect on a score, and may be free text or a player's id.
        crosses = np.where(
            is_about_item, crosses_by_column.get("prop", ABSENT), crosses_by_column.get("subject", ABSENT)
        )
        self._has_cross = crosses != ABSENT
        self._keys = np.where(self._has_cross, len(self._type_names) + crosses, self._types)
        self._key_count = len(event_rates.overall)
        is_rare = event_rates.get_rates(self._keys, recent_events.ages[entries]) <= _MAX_EVENT_RATE
        self._is_informative: Mask = is_rare | (is_about_item & ~self._has_cross)

    def iter_event_claims(self) -> Iterator[Claim]:
        """Yield the latest informative events of the game's own types, each with all of that type and subject."""
        is_own_type = np.array([name not in EVENT_TYPES for name in self._type_names], dtype=bool)
        entries = is_own_type[self._types].nonzero()[0][::-1]
        keys = (self._rows * self._key_count + self._keys) * (len(self._players.items) + 1) + self._items
        entries = entries[np.sort(np.unique(keys[entries], return_index=True)[1])]
        entries = entries[self._is_informative[entries]]
        negated_rows = -self._rows[entries]
        ranks = np.arange(len(entries)) - negated_rows.searchsorted(negated_rows)
        entries, ranks = entries[ranks < _MAX_EVENT_CAUSES], ranks[ranks < _MAX_EVENT_CAUSES]
        events, items = self._events[entries], self._items[entries]
        has_subject = self._has_cross[entries] & (items == ABSENT)
        subjects = np.where(has_subject, self._players.events.subject.codes[events], ABSENT)
        columns = np.array([self._rows[entries], items, self._players.events.type.codes[events], subjects, ranks])
        for row, item, event_type, subject, rank in columns.T.tolist():
            cause = Cause(row, () if item == ABSENT else (item,), event_type, subject)
            min_effect = _MIN_INDIRECT_EFFECT if rank else MIN_EFFECT
            yield Claim(ClaimKind.EVENT, cause, partial(self._describe_event, cause), ABSENT, min_effect)

    def iter_item_claims(self) -> Iterator[Claim]:
        """Yield each offered prop that the player has used, and for any offer the last purchase and the latest prop.

        A prop that the player has refunded or turned down is no cause.
        """
        players, rows, items = self._players, self._rows, self._items
        is_nameable = np.array([self._get_reason_code(name) is not None for name in self._type_names], dtype=bool)
        entries = (is_nameable[self._types] & (items != ABSENT)).nonzero()[0]
        purchases = entries[self._types[entries] == 0]
        # Later entries replace earlier ones, and a purchase replaces any other type. The last column is for `ABSENT`.
        item_entries = np.full((len(players), len(players.items) + 1), ABSENT)
        last_entries = np.full((2, len(players)), ABSENT)
        for index, selected in enumerate((entries, purchases)):
            item_entries[rows[selected], items[selected]] = last_entries[index, rows[selected]] = selected
        # These are read from the whole history, since a rare type is not among the recent events.
        rejection_rows, rejections = players.get_row_event_pairs(
            players.history.find_events_by_type(NEGATIVE_FEEDBACK_TYPES)
        )
        item_entries[rejection_rows, players.history.item[rejections]] = ABSENT

        own_entries = item_entries[:, :-1][self._is_offered]
        for row, item, event_type in self._list_entries(own_entries):
            is_bought = self._features.item_history.purchase_counts[row, item] > 0
            describe = partial(self._describe_item, item, event_type, is_bought)
            yield Claim(ClaimKind.OWN_ITEM, Cause(row, (item,)), describe, item)
        other_entries = last_entries[last_entries != ABSENT]
        other_entries = item_entries[rows[other_entries], items[other_entries]]
        is_named = self._is_informative[other_entries] | (other_entries == last_entries[1, rows[other_entries]])
        for row, item, event_type in self._list_entries(other_entries[is_named]):
            describe = partial(self._describe_item, item, event_type, False)
            yield Claim(ClaimKind.OTHER_ITEM, Cause(row, (item,)), describe, ABSENT, _MIN_INDIRECT_EFFECT)

    def iter_role_claims(self) -> Iterator[Claim]:
        """Yield the role, and the role at this stage."""
        roles, role_type = self._players.role, self._players.events.type.vocabulary.find_index("role")
        for row in (self._has_offer & roles.is_present).nonzero()[0].tolist():
            role = str(roles[row])
            yield Claim(ClaimKind.ROLE, Cause(row, (), role_type), partial(create_reason, "role", role=role))
            describe = partial(create_reason, "role_stage", role=role)
            yield Claim(ClaimKind.ROLE_STAGE, Cause(row, has_role_stage=False), describe)

    def iter_balance_claims(self) -> Iterator[Claim]:
        """Yield each offer that the estimated balance covers, and that a slightly lower one would not."""
        balances, prices = self._features.balances, self._features.upgrades.remaining_prices
        is_just_covered = self._is_offered & (prices <= balances) & (prices > _LOWER_BALANCE_FACTOR * balances)
        describe = partial(create_reason, "affordable")
        for row, item in np.argwhere(is_just_covered).tolist():
            yield Claim(ClaimKind.BALANCE, Cause(row, balance_factor=_LOWER_BALANCE_FACTOR), describe, item)

    def _list_entries(self, entries: Ints) -> list[list[int]]:
        """Return the row, the item and the type of each of `entries` that is not `ABSENT`."""
        entries = entries[entries != ABSENT]
        return list(np.array([self._rows[entries], self._items[entries], self._types[entries]]).T.tolist())

    @staticmethod
    def _get_reason_code(type_name: str) -> str | None:
        return EVENT_TYPES[type_name].reason_code if type_name in EVENT_TYPES else None

    def _describe_item(self, item: int, event_type: int, is_bought_before: bool) -> Reason | None:
        if not self._players.items.is_public(item):
            return None
        if is_bought_before:
            return create_reason("bought_before")
        return create_item_reason(str(self._get_reason_code(self._type_names[event_type])), self._players.items, item)

    def _describe_event(self, cause: Cause) -> Reason | None:
        """Return None if the event's prop, or a prop whose id or name is its subject, is not public."""
        items, events = self._players.items, self._players.events
        event_type = events.type.vocabulary[cause.event_type]
        if cause.items:
            item = cause.items[0]
            return (
                create_item_reason("event_item", items, item, event_type=event_type) if items.is_public(item) else None
            )
        if cause.subject == ABSENT:
            return create_reason("event", event_type=event_type)
        subject = events.subject.vocabulary[cause.subject]
        item = items.names.index(subject) if subject in items.names else items.ids.find_index(subject)
        if item != ABSENT and not items.is_public(item):
            return None
        return create_reason("event_subject", event_type=event_type, subject=subject)

"""A possible reason, the cause that it rests on, and the copies of players without such causes."""

from collections.abc import Callable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason
from graphrec.domain.vocabulary import ABSENT
from graphrec.props.features.encoder import FeatureChanges

MIN_EFFECT = 0.2
"""The least fall of a score, in log-odds or MIML's margin, that makes a cause a reason."""


class Cause(NamedTuple):
    """What one copy of the player `row` lacks: the events that match every field that is given, if any is."""

    row: int
    items: tuple[int, ...] = ()
    event_type: int = ABSENT
    subject: int = ABSENT
    """This and `event_type` are codes of the columns of `Players.events`."""
    balance_factor: float = 1.0
    has_role_stage: bool = True
    """These two are the copy's `FeatureChanges`."""


class ClaimKind(IntEnum):
    """An offer keeps the claim of each kind that has the largest effect."""

    PARTS = auto()
    EVENT = auto()
    OWN_ITEM = auto()
    OTHER_ITEM = auto()
    ROLE = auto()
    ROLE_STAGE = auto()
    BALANCE = auto()


class Claim(NamedTuple):
    """A reason that is given for a prop if its score falls by `min_effect` without `cause`."""

    kind: ClaimKind
    cause: Cause
    create_reason: Callable[[], Reason | None]
    """Returns None if the cause may not be named."""
    item: int = ABSENT
    """The prop that the claim is about, or `ABSENT` if it may be a reason of any."""
    min_effect: float = MIN_EFFECT


def remove_causes(players: Players, causes: Sequence[Cause]) -> tuple[Players, FeatureChanges]:
    """Return a copy of its player for each of `causes`, without its events in the whole history."""
    rows, _, types, subjects, balance_factors, has_role_stage = zip(*causes, strict=True)
    rows, types, subjects = np.array([rows, types, subjects])
    # The last column of `is_item_matched` is that of `ABSENT`.
    is_item_matched = np.zeros((len(causes), len(players.items) + 1), dtype=bool)
    for copy, cause in enumerate(causes):
        if cause.items or cause.event_type != ABSENT:
            is_item_matched[copy, cause.items or slice(None)] = True
    copies, events = players.select_rows(rows).get_row_event_pairs()
    is_deleted = is_item_matched[copies, players.history.item[events]]
    matches = is_deleted.nonzero()[0]
    for codes, column in ((types, players.events.type), (subjects, players.events.subject)):
        required_codes = codes[copies[matches]]
        is_deleted[matches] &= (required_codes == ABSENT) | (required_codes == column.codes[events[matches]])
    copied_players = players.copy_rows(rows, copies[~is_deleted], events[~is_deleted])
    return copied_players, FeatureChanges(np.array(balance_factors), np.array(has_role_stage))

"""The items that a player cannot work towards, so that no reason calls them started."""

from collections.abc import Sequence

import numpy as np

from graphrec.domain.arrays import Mask
from graphrec.domain.eligibility import Filters, Rules, iter_exclusions
from graphrec.domain.exclusions import build_allowed_mask
from graphrec.domain.items import Items
from graphrec.domain.players import Players

_TEMPORARY_RULES = frozenset({"min_level", "requires", "max_impressions"})
"""The rules that a player outgrows by playing on. Filters and spending limits do not count either."""
MODEL_RULES = Rules(default_age=np.inf)
"""The rules that a scorer applies, as it does not know the operator's."""


def can_bar_items(rules: Rules | Sequence[Rules], items: Items) -> bool:
    """Return True if the operator's `rules` may bar one of `items` that `MODEL_RULES` allows."""
    if not isinstance(rules, Rules):
        return any(can_bar_items(entry, items) for entry in set(rules))
    has_age_limits = len(items.get_age_limits(tuple(rules.min_age_by_tag.items())).values) > 0
    return bool(rules.blocked or rules.reserved_items or rules.listed_only or has_age_limits)


def find_barred_items(players: Players, rules: Rules | Sequence[Rules]) -> Mask:
    """Return [players, items]: True where a rule that is not temporary excludes the item."""
    exclusions = iter_exclusions(players, rules, Filters(), spent=None)
    lasting_exclusions = (exclusion for exclusion in exclusions if exclusion.rule not in _TEMPORARY_RULES)
    return ~build_allowed_mask(lasting_exclusions, len(players), len(players.items))

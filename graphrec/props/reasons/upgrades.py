"""The reasons that relate a prop to the parts that a player holds."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from graphrec.domain.arrays import Mask
from graphrec.domain.barred_items import MODEL_RULES, find_barred_items
from graphrec.domain.items import Items
from graphrec.domain.reasons import Reason, create_item_reason, create_reason
from graphrec.domain.vocabulary import ABSENT
from graphrec.props.features.prop_features import PropFeatures
from graphrec.props.features.upgrades import UpgradeGraph
from graphrec.props.reasons.claims import Cause, Claim, ClaimKind


def iter_part_claims(graph: UpgradeGraph, features: PropFeatures, eligible: Mask, is_offered: Mask) -> Iterator[Claim]:
    """Yield a claim for each offer that is a started upgrade, or a missing part of one. The masks are [players, items].

    Its cause is the player's events about any of the upgrade's parts. Without those about the lower parts too, these
    would be held in place of what they were built into.
    """
    players, progress = features.recent_events.players, features.upgrades
    is_started = progress.completion > 0
    rows, offered_items = np.divmod(
        np.flatnonzero(is_offered & (is_started | (progress.parent_completion > 0))), len(players.items)
    )
    if not len(rows):
        return
    parents = graph.find_parents(progress.held_counts, _find_attainable_upgrades(features, eligible))
    upgrades = np.where(is_started[rows, offered_items], offered_items, parents[rows, offered_items])
    event_rows, events = players.get_row_event_pairs((players.history.item != ABSENT).nonzero()[0])
    has_events = np.zeros(eligible.shape, dtype=bool)
    has_events[event_rows, players.history.item[events]] = True
    has_events_by_row = {row: set(has_events[row].nonzero()[0].tolist()) for row in set(rows.tolist())}
    items, parts_by_upgrade = players.items, players.items.compute_once(_list_parts)
    for row, item, upgrade in np.array([rows, offered_items, upgrades]).T.tolist():
        if upgrade == ABSENT:
            continue
        parts = parts_by_upgrade[upgrade] & has_events_by_row[row]
        if upgrade == item:
            describe: Callable[[], Reason | None] = partial(_describe_held_parts, features, row, item)
        else:
            describe = partial(_describe_missing_part, items, upgrade)
            parts = parts if progress.held_counts[row, item] else parts - {item}
        if parts:
            yield Claim(ClaimKind.PARTS, Cause(row, tuple(sorted(parts))), describe, item)


def _list_parts(items: Items) -> list[frozenset[int]]:
    """Return the parts of each item, at any depth."""
    parts = items.trees.parts
    return [frozenset(indices.tolist()) for indices in np.split(parts.items, parts.starts[1:-1])]


def _find_attainable_upgrades(features: PropFeatures, eligible: Mask) -> Mask:
    """Return [players, items]: True for the started upgrades that the player can ever finish.

    That is by the catalogue and the player's own data. `RankedLists` applies the operator's rules.
    """
    players, progress = features.recent_events.players, features.upgrades
    # The usual cause of ineligibility is tested first, which mostly spares the evaluation of all rules.
    is_attainable = (progress.completion > 0) & (progress.held_counts < players.items.max_owned)
    if (is_attainable & ~eligible).any():
        is_attainable &= eligible | ~find_barred_items(players, MODEL_RULES)
    return np.asarray(is_attainable)


def _describe_missing_part(items: Items, upgrade: int) -> Reason | None:
    return create_item_reason("missing_part", items, upgrade) if items.is_public(upgrade) else None


def _describe_held_parts(features: PropFeatures, row: int, item: int) -> Reason:
    total = len(features.recent_events.players.items.rows[item].components)
    count = total - int(features.upgrades.missing_counts[row, item])
    if not count:
        return create_reason("worth_held", percent=max(round(100 * float(features.upgrades.completion[row, item])), 1))
    return create_reason("only_part_held") if total == 1 else create_reason("parts_held", count=count, total=total)

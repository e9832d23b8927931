"""Leave-one-out contributions: the fall in an item's score when a source is removed from the data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Ints
from graphrec.domain.players import Players
from graphrec.serving.context import RequestContext
from graphrec.serving.paths.friend_sources import remove_friend_item

_MIN_FRACTION_OF_SCORE = 1e-4
"""A smaller fall may be float32 rounding."""


@dataclass(frozen=True)
class Ablation:
    """What one copy of the player lacks: some of their own events, and some friends' events about the item."""

    event_indices: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    friend_ids: Collection[str] = ()


class Contribution(NamedTuple):
    """The effect of one ablation."""

    value: float = 0
    """The fall in the score, or zero if it does not fall."""
    score_without: float | None = None
    """None if the item loses its score or its eligibility."""


def compute_contributions(
    context: RequestContext, ablations: Sequence[Ablation], item: int, strategy: str, is_only_candidate: bool
) -> list[Contribution]:
    """Return the effect of each of `ablations` on the score of `item` for the only player of `context`.

    The player and the copies are scored in one batch, by the tier of `strategy` and each under its own eligibility, as
    a request would score them. So a normalization over the row is included, and the cap that a list puts on a later
    tier is not. An item that loses its score falls to zero, or to the row's lowest score if that is negative.
    """
    rows = [Ablation(), *ablations]
    copies = _copy_player(context.players, rows)
    players = remove_friend_item(copies, item, [row.friend_ids for row in rows])
    eligible = context.compute_copy_eligibility(copies)
    if is_only_candidate:
        eligible = eligible & (np.arange(eligible.shape[1]) == item)
    for tier in context.tiers:
        if tier.strategy == strategy:
            values = tier.scorer(players, eligible).values
            score, *scores_without = np.where(eligible[:, item], values[:, item], -np.inf).tolist()
            if np.isfinite(score):
                floor = float(np.min(values[0], where=np.isfinite(values[0]), initial=0))
                return [_compare_scores(score, score_without, floor) for score_without in scores_without]
    return [Contribution()] * len(ablations)


def _compare_scores(score: float, score_without: float, floor: float) -> Contribution:
    if not np.isfinite(score_without):
        return Contribution(score - floor)
    fall = score - score_without
    return Contribution(fall if fall > _MIN_FRACTION_OF_SCORE * abs(score) else 0, score_without)


def _copy_player(player: Players, ablations: Sequence[Ablation]) -> Players:
    """Return one copy of the only row of `player` for each of `ablations`, without its events."""
    start, end = int(player.starts[0]), int(player.ends[0])
    is_kept = np.ones((len(ablations), end - start), dtype=bool)
    for copy, ablation in enumerate(ablations):
        is_kept[copy, ablation.event_indices - start] = False
    copies, offsets = np.nonzero(is_kept)
    return player.copy_rows(np.zeros(len(ablations), np.int64), copies, start + offsets)

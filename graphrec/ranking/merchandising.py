"""The operator's pins, boosts and per-tag limits. They reorder a ranked list, and never add or remove an item."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from math import ceil

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.items import Items
from graphrec.domain.vocabulary import ABSENT

_RERANK_DEPTH = 2000
"""How many top-ranked items a boost or a per-tag limit may draw from."""
_SHALLOW_DEPTH_FACTOR = 3
"""With per-tag limits, how many times deeper than the boosts need a ranking is tried first."""


class ShallowRankingError(Exception):
    """Per-tag limits demoted so many items that the list may depend on those below a shallow ranking."""

    def __init__(self, merchandising: BoundMerchandising) -> None:
        """`merchandising` is the shallow variant that raises the error."""
        self.merchandising = merchandising


@dataclass(frozen=True)
class Merchandising:
    """The merchandising settings of one catalogue, by item id and tag name."""

    pins: tuple[str, ...] = ()
    """Items that lead every list in which they are eligible, in this order."""
    boosts: Mapping[str, float] = field(default_factory=dict)
    """By item id or tag, the divisor of the item's rank: 2 moves rank 10 to rank 5, and 0.5 moves it to rank 20."""
    max_per: Mapping[str, int] = field(default_factory=dict)
    """By tag group, such as developer or series, how many items of one tag are shown before the rest are demoted."""
    campaigns_by_name: Mapping[str, str] = field(default_factory=dict)
    """By item id or tag, the campaign that promotes it. An id takes precedence over a tag."""


class BoundMerchandising:
    """`Merchandising`, resolved to the item and tag indices of one catalogue."""

    def __init__(self, merchandising: Merchandising, items: Items, limits_editions: bool = True) -> None:
        """With `limits_editions`, a list has only the best-ranked edition of an item."""
        self.editions = items.editions if limits_editions and items.edition_of.nnz else None
        pin_indices = items.find_indices(merchandising.pins)
        self.pinned_items: Ints = np.array(list(dict.fromkeys(pin_indices[pin_indices >= 0])), dtype=np.int64)
        self.boost_factors: Floats = np.ones(len(items))
        factors_by_item, tag_factors = _resolve_names(items, merchandising.boosts)
        for item, factor in factors_by_item:
            self.boost_factors[item] *= factor
        for tag_mask, factor in tag_factors:
            self.boost_factors[tag_mask] *= factor
        self.campaigns_by_item: dict[int, str] = {}
        """By item index, the campaign that pins or boosts the item, or has it as exclusive."""
        item_campaigns, tag_campaigns = _resolve_names(items, merchandising.campaigns_by_name)
        for tag_mask, campaign in tag_campaigns:
            self.campaigns_by_item |= dict.fromkeys(np.flatnonzero(tag_mask).tolist(), campaign)
        self.campaigns_by_item.update(item_campaigns)
        limits_property = any(group.lower() in items.properties for group in merchandising.max_per)
        self._tags = items.tags.merge_tags(items.value_tags) if limits_property else items.tags
        self._limits_by_tag: dict[int, int] = {}
        for group, limit in merchandising.max_per.items():
            groups = {name for name in self._tags.group.vocabulary if name.casefold() == group.casefold()}
            self._limits_by_tag |= dict.fromkeys(np.flatnonzero(self._tags.group.is_in(groups)).tolist(), limit)
        self._min_factor = max(float(self.boost_factors.min(initial=1)), sys.float_info.min)
        self._max_factor = float(self.boost_factors.max(initial=1))
        self.needs_reranking = bool(self._limits_by_tag) or self._min_factor < self._max_factor
        self._is_shallow = False
        self.shallow_variant: BoundMerchandising | None = None
        """With per-tag limits, a copy that ranks fewer items. It gives the same lists, or `ShallowRankingError`."""
        if self._limits_by_tag:
            self.shallow_variant = copy(self)
            self.shallow_variant._is_shallow = True

    def get_ranking_depth(self, n: int) -> int:
        """Return how many ranked items `rerank_items` needs to give the `n` that it would from `_RERANK_DEPTH`."""
        if not self.needs_reranking:
            return n
        depth = n * self._max_factor / self._min_factor  # No boost lifts an item from below it into the top `n`.
        if self._limits_by_tag:
            depth = depth * _SHALLOW_DEPTH_FACTOR if self._is_shallow else _RERANK_DEPTH
        return max(n, ceil(min(_RERANK_DEPTH, len(self.pinned_items) + depth)))

    def rerank_items(self, ranking: Ints, pinned_count: int, n: int) -> Ints:
        """Return the indices into `ranking` of the `n` items to show. Its first `pinned_count` items do not move."""
        boost_factors = self.boost_factors[ranking[pinned_count:]]
        boosted_ranks = np.arange(1, len(ranking) - pinned_count + 1) / boost_factors
        boosted_order = np.lexsort((-boost_factors, boosted_ranks))
        order = np.concatenate((np.arange(pinned_count), pinned_count + boosted_order))
        limits = self._limits_by_tag
        if not limits:
            return order[:n]
        tag_indices, tag_offsets = self._tags.matrix.indices, self._tags.matrix.indptr
        tag_counts = defaultdict[int, int](int)
        accepted = []
        demoted = []
        for index, item in zip(order.tolist(), ranking[order].tolist(), strict=True):
            item_tags = tag_indices[tag_offsets[item] : tag_offsets[item + 1]].tolist()
            limited_tags = [tag for tag in item_tags if tag in limits]
            if index >= pinned_count and any(tag_counts[tag] >= limits[tag] for tag in limited_tags):
                demoted.append(index)
                continue
            for tag in limited_tags:
                tag_counts[tag] += 1
            accepted.append(index)
            if len(accepted) == n:
                break
        if self._is_shallow and pinned_count < n <= len(ranking) == self.get_ranking_depth(n) < _RERANK_DEPTH:
            best_missing_rank = (len(boosted_ranks) + 1) / self._max_factor
            if len(accepted) < n or boosted_ranks[accepted[-1] - pinned_count] >= best_missing_rank:
                raise ShallowRankingError(self)
        return np.array((accepted + demoted)[:n], dtype=np.int64)


def _resolve_names[Value](
    items: Items, values_by_name: Mapping[str, Value]
) -> tuple[list[tuple[int, Value]], list[tuple[Mask, Value]]]:
    """Return (item index, value) for each name that is an id, and ([items] mask, value) for each other name, a tag."""
    entries = list(zip(items.find_indices(values_by_name).tolist(), values_by_name.items(), strict=True))
    return (
        [(item, value) for item, (_, value) in entries if item != ABSENT],
        [(items.match_tag(name), value) for item, (name, value) in entries if item == ABSENT],
    )

"""Top-N selection: each list has min(n, eligible) items, and each item names the strategy that selected it.

The editions of one item count as one eligible item, and a list has only the first of them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, build_csr_matrix
from graphrec.domain.barred_items import can_bar_items, find_barred_items
from graphrec.domain.event_wording import DEFAULT_WORDING, EventWording
from graphrec.domain.item_fields import get_property_values
from graphrec.domain.offer_terms import OfferTermsBuilder
from graphrec.domain.players import Players
from graphrec.domain.prices import PriceTable
from graphrec.domain.reasons import Reason, create_reason
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.baselines import CATALOGUE_REASON
from graphrec.learning.batch_reasons import BatchReasons, explain_by_source, explain_items
from graphrec.learning.sparse_scores import SparseScores
from graphrec.learning.strategy import Scorer, Scores
from graphrec.ranking.merchandising import BoundMerchandising, ShallowRankingError
from graphrec.ranking.offers import Offer, OfferColumns

PINNED_STRATEGY = "pinned"
CATALOGUE_STRATEGY = "catalogue"


class Tier(NamedTuple):
    """A named scorer in a sequence. Each tier fills the ranks that the tiers before it left empty."""

    strategy: str
    scorer: Scorer

    @classmethod
    def from_scores(cls, strategy: str, scores: Scores) -> Tier:
        """Return a tier that yields the precomputed `scores`."""
        return cls(strategy, lambda players, eligible: scores)


class Insertion(NamedTuple):
    """A rule that moves at most one item of each list up to a fixed rank. The item keeps its own score."""

    strategy: str
    rank: int
    """Zero-based, after the pins, and before any boost applies."""
    reason: Reason
    select_items: Callable[[Players, Scores, Mask], tuple[Ints, Ints, Floats]]
    """Maps players, their scores by the first tier and their eligibility to distinct rows, their items and scores."""


class _TierScores(NamedTuple):
    strategy: str
    rows: Ints
    """The players that the tier scored, in ascending order."""
    scores: Scores

    def explain_items(self, rows: Ints, items: Ints) -> list[list[Reason]]:
        return explain_items(self.scores.reasons, self.rows.searchsorted(rows), items)

    def find_popups(self, rows: Ints, items: Ints) -> Mask | bool:
        return False if self.scores.popups is None else self.scores.popups[self.rows.searchsorted(rows), items]


class RankedLists:
    """One ranked list for each player. `item_indices`, padded with `ABSENT`, and `scores` are [players, n]."""

    def __init__(
        self,
        players: Players,
        eligible: Mask,
        tiers: Sequence[Tier],
        merchandising: BoundMerchandising | Sequence[BoundMerchandising],
        n: int,
        property_names: Sequence[str] = (),
        terms_builder: OfferTermsBuilder | None = None,
        event_wording: EventWording = DEFAULT_WORDING,
        insertion: Insertion | None = None,
    ) -> None:
        """`merchandising` is one for all players, or one for each, all with the same `limits_editions`.

        `property_names` are the item properties that each offer has. `terms_builder` is for the same `players`.
        """
        self._terms_builder = terms_builder or OfferTermsBuilder(players)
        self._event_wording = event_wording
        self._property_names = property_names
        self._players = players
        policies = merchandising if isinstance(merchandising, Sequence) else [merchandising] * len(players)
        self._editions = policies[0].editions if policies else None
        self._has_pins = any(len(policy.pinned_items) for policy in set(policies))
        self._merchandising = [policy.shallow_variant or policy for policy in policies]
        try:
            self._fill_lists(eligible, tiers, n, insertion)
        except ShallowRankingError as error:
            for policy in policies:
                if policy.shallow_variant is error.merchandising:
                    policy.shallow_variant = None  # Later requests would probably score twice too.
            self._merchandising = list(policies)
            self._fill_lists(eligible, tiers, n, insertion)

    def build_offers(self, row: int, n: int, start: int = 0) -> list[Offer]:
        """Return the offers of player `row` at the zero-based ranks from `start` up to, but excluding, `n`."""
        return self.build_offer_lists([(row, start, n, self._property_names)])[0]

    def build_offer_lists(
        self, pages: Sequence[tuple[int, int, int, Sequence[str]]], with_reasons: bool = True
    ) -> list[list[Offer]]:
        """Return the offers of each of `pages`: a row, the `start` and `n` of `build_offers`, and property names."""
        page_ranks = [range(self._lengths[row])[start:end] for row, start, end, _ in pages]
        lengths = list(map(len, page_ranks))
        rows = np.array([page[0] for page in pages], np.int64).repeat(lengths)
        ranks = np.fromiter(chain.from_iterable(page_ranks), np.int64)
        property_runs = [(length, page[3]) for length, page in zip(lengths, pages, strict=True)]
        offers = map(Offer, *self._build_columns(rows, ranks, with_reasons, property_runs), strict=True)
        return [list(islice(offers, length)) for length in lengths]

    def build_offer_columns(self, rows: Ints, ranks: Ints, with_reasons: bool = True) -> OfferColumns:
        """Return the fields of the offer at each pair of `rows` and zero-based `ranks`.

        Reasons take most of the time. Without `with_reasons`, they are empty.
        """
        return self._build_columns(rows, ranks, with_reasons, [(len(rows), self._property_names)])

    def list_warnings(self, row: int) -> tuple[str, ...]:
        """Return the warning of each tier whose strategy failed for player `row`."""
        tiers = (tier for tier in self._tier_scores if tier.scores.warnings and row in tier.rows)
        return tuple(filter(None, (tier.scores.warnings.get(int(tier.rows.searchsorted(row))) for tier in tiers)))

    def count_ordered_items(self, row: int) -> int:
        """Return how many items lead the list of `row` for a cause. The rest, of the last fallback, are in id order."""
        length = int(self._lengths[row])
        if (
            self._merchandising[row].needs_reranking
            or not length
            or self._tier_scores[-1].strategy != CATALOGUE_STRATEGY
        ):
            return length
        return int(np.count_nonzero(self._tier_indices[row, :length] < len(self._tier_scores) - 1))

    def _fill_lists(self, eligible: Mask, tiers: Sequence[Tier], n: int, insertion: Insertion | None) -> None:
        players = self._players
        depths = {policy: min(policy.get_ranking_depth(n), eligible.shape[1]) for policy in set(self._merchandising)}
        self._depths = np.array([depths[policy] for policy in self._merchandising], dtype=np.int64)
        self._tier_scores: list[_TierScores] = []
        width = max(depths.values(), default=min(n, eligible.shape[1]))
        self.item_indices = np.full((len(players), width), ABSENT, dtype=np.int64)
        self.scores = np.zeros(self.item_indices.shape)
        self._tier_indices = np.zeros(self.item_indices.shape, dtype=np.int8)
        self._lengths = np.zeros(len(players), dtype=np.int64)

        if self._has_pins:
            tiers = [Tier(PINNED_STRATEGY, self._score_pins), *tiers]
        unfilled_rows = np.arange(len(players) if width else 0)
        for tier in tiers:
            if not len(unfilled_rows):
                break
            is_every_row = len(unfilled_rows) == len(players)
            tier_players = players if is_every_row else players.select_rows(unfilled_rows)
            tier_eligible = eligible if is_every_row else eligible[unfilled_rows]
            scores = tier.scorer(tier_players, tier_eligible)
            self._append_items(tier.strategy, unfilled_rows, scores, self._exclude_listed(tier_eligible, unfilled_rows))
            short_rows = unfilled_rows[self._lengths[unfilled_rows] < self._depths[unfilled_rows]]
            unfilled_rows = short_rows[
                [self._lengths[row] < np.count_nonzero(eligible[row]) for row in short_rows.tolist()]
            ]
        if insertion and len(self._tier_scores) > self._has_pins:
            self._insert_items(insertion, self._tier_scores[self._has_pins], eligible)
        if any(policy.needs_reranking for policy in depths):
            self._rerank_lists(n)

    def _build_columns(
        self, rows: Ints, ranks: Ints, with_reasons: bool, property_runs: Sequence[tuple[int, Sequence[str]]]
    ) -> OfferColumns:
        """Each of `property_runs` is a number of consecutive offers, and the names of their properties."""
        item_indices, tier_indices = self.item_indices[rows, ranks], self._tier_indices[rows, ranks]
        terms = self._terms_builder.build_terms(rows, item_indices)
        popups = terms.allows_popup
        for index, tier in enumerate(self._tier_scores):
            is_in_tier = tier_indices == index
            popups[is_in_tier] &= tier.find_popups(rows[is_in_tier], item_indices[is_in_tier])
        reasons = self._list_reasons(rows, item_indices, tier_indices) if with_reasons else [[]] * len(rows)
        ids, names, items = self._players.items.ids.ids, self._players.items.names, item_indices.tolist()
        return OfferColumns(
            ids=[ids[item] for item in items],
            names=[names[item] for item in items],
            scores=self.scores[rows, ranks].tolist(),
            reasons=[tuple(map(str, offer_reasons)) for offer_reasons in reasons],
            strategies=[self._tier_scores[index].strategy for index in tier_indices.tolist()],
            prices=terms.price,
            currencies=terms.currency,
            popups=popups.tolist(),
            properties=list(self._iter_properties(items, terms.price_table, property_runs)),
            remaining_purchases=terms.remaining_purchases,
            resets_at=terms.resets_at,
            expires_at=terms.expires_at,
            is_affordable=terms.is_affordable,
            top_up_packs=terms.top_up_pack,
            campaigns=[
                self._merchandising[row].campaigns_by_item.get(item)
                for row, item in zip(rows.tolist(), items, strict=True)
            ],
            reason_codes=[tuple(map(Reason.to_code, offer_reasons)) for offer_reasons in reasons],
        )

    def _iter_properties(
        self, items: list[int], prices: PriceTable, runs: Sequence[tuple[int, Sequence[str]]]
    ) -> Iterator[dict[str, Any]]:
        start, now = 0, int(self._players.now.max(initial=0))
        for length, names in runs:
            run_prices = prices.select_rows(np.arange(start, start + length)) if names else None
            yield from get_property_values(self._players.items, names, items[start : start + length], now, run_prices)
            start += length

    def _list_reasons(self, rows: Ints, items: Ints, tier_indices: Ints) -> list[list[Reason]]:
        """Return the reasons to show for each offer. Each tier is asked once."""
        functions = [BatchReasons(tier.explain_items) for tier in self._tier_scores]
        all_reasons = explain_by_source(functions, tier_indices, rows, items)
        columns = rows.tolist(), items.tolist(), tier_indices.tolist()
        return list(map(self._filter_reasons, all_reasons, *columns, strict=True))

    def _filter_reasons(self, all_reasons: list[Reason], row: int, item: int, tier_index: int) -> list[Reason]:
        """Return the reasons to show, which include `CATALOGUE_REASON` only if the scorer has no other."""
        reasons = [
            self._event_wording.reword_reason(reason)
            for reason in all_reasons
            if reason is not CATALOGUE_REASON and self._is_allowed(row, reason)
        ]
        if all_reasons and not reasons:
            reasons = [CATALOGUE_REASON]
        is_pinned = self._has_pins and tier_index == 0
        is_promoted = not is_pinned and self._merchandising[row].boost_factors[item] > 1
        return [*reasons, create_reason("boosted")] if is_promoted else reasons

    def _is_allowed(self, row: int, reason: Reason) -> bool:
        """Return False if `reason` calls an upgrade started that the operator's rules bar, which no scorer knows."""
        if reason.code != "missing_part" or self._barred_items is None:
            return True
        return not self._barred_items[row, self._players.items.get_index(reason.arguments["item_id"])]

    @cached_property
    def _barred_items(self) -> Mask | None:
        rules = self._terms_builder.rules
        return find_barred_items(self._players, rules) if can_bar_items(rules, self._players.items) else None

    def _score_pins(self, players: Players, eligible: Mask) -> Scores:
        """The pins are the first tier, so `players` are all the rows."""
        pin_lists = [policy.pinned_items for policy in self._merchandising]
        offsets = np.cumsum([0, *map(len, pin_lists)])
        ranks = np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets))
        matrix = build_csr_matrix(1 - ranks * 1e-6, np.concatenate(pin_lists), offsets, eligible.shape[1])
        return SparseScores(matrix, lambda *_: [create_reason("pinned")])

    def _exclude_listed(self, eligible: Mask, rows: Ints) -> Mask:
        """Return `eligible`, [len(rows), items], without the items in the lists of `rows` and their other editions."""
        if self._tier_scores and self._lengths[rows].any():
            tier_rows, ranks = np.nonzero(self.item_indices[rows] != ABSENT)
            eligible = eligible.copy()
            listed_items = self.item_indices[rows[tier_rows], ranks]
            eligible[tier_rows, listed_items] = False
            if editions := self._editions:
                eligible[editions.find_siblings(tier_rows, listed_items)] = False
        return eligible

    def _append_items(self, strategy: str, rows: Ints, scores: Scores, candidates: Mask) -> None:
        """Append the top-scoring `candidates`, [len(rows), items], to the lists of `rows`, until those are full."""
        select = partial(scores.select_top_items, n=self.item_indices.shape[1])
        editions = self._editions
        top_items, top_values = editions.select_top_items(select, candidates) if editions else select(candidates)
        free_counts = (self._depths - self._lengths)[rows, None]
        tier_rows, tier_ranks = np.nonzero((top_items != ABSENT) & (np.arange(top_items.shape[1]) < free_counts))
        list_rows = rows[tier_rows]
        lengths = self._lengths[list_rows]
        list_ranks = lengths + tier_ranks
        values = top_values[tier_rows, tier_ranks].astype(np.float64)
        # Each strategy has its own scale, so a tier's scores are capped at the last unpinned score before them.
        follows_strategy = (lengths > 0) & (len(self._tier_scores) > self._has_pins)
        max_values = np.where(follows_strategy, self.scores[list_rows, lengths - 1], np.inf)
        self.item_indices[list_rows, list_ranks] = top_items[tier_rows, tier_ranks]
        self.scores[list_rows, list_ranks] = np.minimum(values, max_values)
        self._tier_indices[list_rows, list_ranks] = len(self._tier_scores)
        self._lengths += np.bincount(list_rows, minlength=len(self.item_indices))
        self._tier_scores.append(_TierScores(strategy, rows, scores))

    def _insert_items(self, insertion: Insertion, tier: _TierScores, eligible: Mask) -> None:
        """An inserted item replaces its own entry or that of another edition of it, or else the list's last."""
        players = self._players.select_rows(tier.rows)
        tier_rows, items, scores = insertion.select_items(players, tier.scores, eligible[tier.rows])
        families = players.items.editions.family
        for row, item, score in zip(tier.rows[tier_rows].tolist(), items.tolist(), scores.tolist(), strict=True):
            length, rank = int(self._lengths[row]), self._count_pins(row) + insertion.rank
            old_rank = np.flatnonzero(families[self.item_indices[row, :length]] == families[item]).min(initial=length)
            if rank < old_rank:
                end = min(int(old_rank), length - 1)
                entry = (self.item_indices, item), (self.scores, score), (self._tier_indices, len(self._tier_scores))
                for array, value in entry:
                    array[row, rank : end + 1] = [value, *array[row, rank:end]]
        inserted_scores = Scores(np.broadcast_to(np.float32(0), eligible.shape), lambda *_: [insertion.reason])
        self._tier_scores.append(_TierScores(insertion.strategy, np.arange(len(eligible)), inserted_scores))

    def _count_pins(self, row: int) -> int:
        return int((self._tier_indices[row, : self._lengths[row]] == 0).sum()) if self._has_pins else 0

    def _rerank_lists(self, n: int) -> None:
        for row, length in enumerate(self._lengths):
            if (policy := self._merchandising[row]).needs_reranking:
                order = policy.rerank_items(self.item_indices[row, :length], self._count_pins(row), n)
                for array in (self.item_indices, self.scores, self._tier_indices):
                    array[row, : len(order)] = array[row, order]
        self.item_indices = self.item_indices[:, :n]
        self.scores = self.scores[:, :n]
        self._lengths = np.minimum(self._lengths, n)

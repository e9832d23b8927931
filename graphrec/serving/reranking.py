"""Reranking: the caller's own items, such as search results, in one player's order."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress
from math import nan
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.item_fields import get_property_values
from graphrec.domain.vocabulary import ABSENT
from graphrec.errors import InputError
from graphrec.request_types import MAX_N, Removal, RerankedOffer, Reranking
from graphrec.serving.context import RequestContext
from graphrec.serving.options import convert_ids
from graphrec.serving.responses import add_metadata, get_leading_strategy

INELIGIBLE_STRATEGY = "ineligible"
_NUMBER_TYPES = (float, int, np.floating, np.integer, Decimal)
_UNKNOWN_REMOVALS = (Removal("unknown", "the catalogue has no such item"),)


@dataclass(frozen=True)
class RerankInput:
    """The distinct ids to rerank, by descending caller's score. Ties keep the caller's order."""

    ids: tuple[str, ...]
    scores: Floats | None
    """[ids], on any scale. Higher is better."""
    score_weight: float

    @classmethod
    def from_arguments(cls, items: Iterable[str], scores: Iterable[float] | None, score_weight: float) -> Self:
        """Validate the arguments of `Engine.rerank`. An id that is repeated counts once, with its highest score."""
        ids = convert_ids(items, "items")
        if len(ids) > MAX_N:
            raise InputError(f"items has {len(ids):,} ids. The limit is {MAX_N:,}.")
        if not 0 <= score_weight <= 1:
            raise InputError(f"score_weight must be from 0 to 1, not {score_weight}.")
        if scores is None:
            return cls(tuple(dict.fromkeys(ids)), None, score_weight)
        values = list(scores)
        if len(values) != len(ids):
            raise InputError(f"scores needs one number for each of the {len(ids):,} items, but has {len(values):,}.")
        numbers = [float(value) if isinstance(value, _NUMBER_TYPES) else nan for value in values]
        for position in np.flatnonzero(~np.isfinite(numbers)).tolist():
            raise InputError(f"scores must be finite numbers, but that of {ids[position]!r} is {values[position]!r}.")
        scores_by_id: dict[str, float] = {}
        for position in np.argsort(np.negative(numbers), kind="stable").tolist():
            scores_by_id.setdefault(ids[position], numbers[position])
        return cls(tuple(scores_by_id), np.array(list(scores_by_id.values())), score_weight)


def rerank_items(
    context: RequestContext, inputs: RerankInput, *, keep_unknown: bool, with_reasons: bool, public_only: bool
) -> Reranking:
    """Return each of `inputs.ids` once: the eligible ones in the first player's order, then the others as given.

    An unknown id raises `NotFoundError`, unless `keep_unknown`. With `public_only`, an item that is not public is
    unknown. An offer has the id that the caller gave, even if that is the alias of a merged game.
    """
    item_indices = _find_item_indices(context, inputs.ids, keep_unknown, public_only)
    known_removals = iter(context.list_removals(item_indices[item_indices != ABSENT]))
    removals = [_UNKNOWN_REMOVALS if item == ABSENT else next(known_removals) for item in item_indices.tolist()]
    is_removed = np.array(list(map(bool, removals)), dtype=bool)
    offers, warnings = _rank_eligible_items(context, inputs, item_indices, np.flatnonzero(~is_removed), with_reasons)
    strategy = get_leading_strategy(offers, context.query.strategy)
    min_score = min([0.0, *(offer.score for offer in offers)])
    offers += _build_ineligible_offers(
        context, list(compress(inputs.ids, removals)), item_indices[is_removed], filter(None, removals), min_score
    )
    reranking = Reranking(tuple(offers), strategy, context.snapshot.model_cache.number, uuid.uuid4().hex)
    return add_metadata(reranking, context, warnings)


def blend_scores(player_ranks: Ints, scores: Floats, score_weight: float) -> Floats:
    """Return [items] in [0, 1]: the weighted mean of min-max scaled `scores` and of `1 - player_ranks / items`.

    `player_ranks` count from 0. They stand in for the player's scores, since a list mixes several strategies' scales.
    The result does not change if `scores` are shifted, or multiplied by a positive number.
    """
    offsets = scores / 2 - scores.min(initial=np.inf) / 2  # Halved, so that the difference cannot overflow.
    scaled_scores = offsets / (offsets.max(initial=0) or 1)
    return np.asarray(score_weight * scaled_scores + (1 - score_weight) * (1 - player_ranks / max(len(scores), 1)))


def _find_item_indices(context: RequestContext, ids: Sequence[str], keep_unknown: bool, public_only: bool) -> Ints:
    """Return [ids]: each one's index in the catalogue, or with `keep_unknown` possibly `ABSENT`."""
    items = context.items
    item_indices = items.find_indices(ids)
    if public_only:
        is_visible = [index != ABSENT and items.is_public(index) for index in item_indices.tolist()]
        item_indices = np.where(is_visible, item_indices, ABSENT)
    if not keep_unknown:
        for position in np.flatnonzero(item_indices == ABSENT).tolist():
            items.get_index(ids[position], public_only=public_only)
    return item_indices


def _rank_eligible_items(
    context: RequestContext, inputs: RerankInput, item_indices: Ints, positions: Ints, with_reasons: bool
) -> tuple[list[RerankedOffer], tuple[str, ...]]:
    """Return the offers of the ids at `positions`, best first, and any warnings. `item_indices` is [ids].

    A player who gets the studio's own shop keeps the caller's order.
    """
    distinct_items, codes = np.unique(item_indices[positions], return_inverse=True)
    lists = context.order_items(distinct_items)
    ranks = lists.item_indices[0].argsort()[codes]
    # The items of which nothing is known tie, so that they keep the caller's order and not that of their ids.
    tied_ranks = np.minimum(ranks, 0 if context.shows_own_shop else lists.count_ordered_items(0))
    if inputs.scores is None:
        scores, order = lists.scores[0, ranks], np.argsort(tied_ranks, kind="stable")
    else:
        scores = blend_scores(tied_ranks, inputs.scores[positions], inputs.score_weight)
        order = np.lexsort((tied_ranks, -scores))
    columns = lists.build_offer_columns(np.zeros_like(order), ranks[order], with_reasons)._replace(
        ids=[inputs.ids[position] for position in positions[order].tolist()], scores=scores[order].tolist()
    )
    return list(map(RerankedOffer, *columns, strict=True)), lists.list_warnings(0)


def _build_ineligible_offers(
    context: RequestContext,
    ids: Sequence[str],
    item_indices: Ints,
    removals: Iterable[tuple[Removal, ...]],
    score: float,
) -> list[RerankedOffer]:
    """Return an offer with `score` for each of `ids`. Of an item whose index is `ABSENT`, it shows only the id."""
    items, property_names = context.items, context.query.properties
    known_indices = item_indices[item_indices != ABSENT]
    terms = context.terms_builder.build_terms(np.zeros_like(known_indices), known_indices)
    known_terms = zip(terms.price, terms.currency, terms.remaining_purchases, terms.resets_at, strict=True)
    properties = iter(
        get_property_values(items, property_names, known_indices.tolist(), context.now, terms.price_table)
    )
    offers = []
    for id, item, removed_by in zip(ids, item_indices.tolist(), removals, strict=True):
        is_known = item != ABSENT
        price, currency, remaining_purchases, resets_at = next(known_terms) if is_known else (None,) * 4
        offers.append(
            RerankedOffer(
                id=id,
                name=items.names[item] if is_known else id,
                score=score,
                reasons=(),
                strategy=INELIGIBLE_STRATEGY,
                price=price,
                currency=currency,
                remaining_purchases=remaining_purchases,
                resets_at=resets_at,
                popup=False,
                properties=next(properties) if is_known else dict.fromkeys(property_names),
                eligible=False,
                removed_by=removed_by,
            )
        )
    return offers

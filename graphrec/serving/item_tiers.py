"""The tiers of the lists that start from items, not from a player: similar items, and the list beside a cart."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from graphrec.domain.arrays import Ints, Mask
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason
from graphrec.errors import InputError
from graphrec.games.hybridrank.model import HybridRank, HybridRanker
from graphrec.games.shelves import SIMILAR_STRATEGY
from graphrec.learning.strategy import Scorer, Scores
from graphrec.ranking.top_n import Tier
from graphrec.serving.context import RequestContext
from graphrec.similarity.cart import CART_STRATEGY, score_by_cart_similarity, score_cart_items
from graphrec.similarity.item_owners import build_item_owners
from graphrec.similarity.model import SimilarityModel
from graphrec.similarity.scorer import SimilarItemScorer
from graphrec.similarity.sparse_rows import build_row_matrix


def get_similar_item_scorer(context: RequestContext) -> SimilarItemScorer:
    """Return the scorer of the `similar` strategy for the catalogue of `context`, whether it is trained or not.

    If the version lacks that strategy, its HybridRank counts are used. With no counts, only content is compared.
    """
    model_cache, items = context.snapshot.model_cache, context.items
    if model_cache.has_model(items.game, SIMILAR_STRATEGY):
        return cast(SimilarItemScorer, model_cache.get_scorer(items, SIMILAR_STRATEGY))

    def build_scorer() -> SimilarItemScorer:
        if not model_cache.has_model(items.game, "hybridrank"):
            return SimilarityModel().bind_items(items)
        hybridrank = cast(HybridRank, model_cache.get_model(items.game, "hybridrank"))
        return SimilarityModel.from_hybridrank(hybridrank, items).bind_items(items)

    return model_cache.get_cached_value((SIMILAR_STRATEGY, items.game), items, build_scorer)


def build_similar_tiers(context: RequestContext, source: int) -> list[Tier]:
    """Return the tier of the query's strategy for the item at `source`, followed by its fallbacks."""
    if context.query.strategy not in ("default", SIMILAR_STRATEGY):
        return [_build_named_tier(context, np.array([source])), *_build_fallback_tiers(context)]
    scorer = get_similar_item_scorer(context)
    family = scorer.families.list_members(source)
    fallbacks = _build_fallback_tiers(context)
    return [
        Tier(SIMILAR_STRATEGY, lambda player, eligible: scorer.score_similar_items(source, eligible[0], player)),
        # The item's other add-ons and editions come last of all.
        *(Tier(tier.strategy, partial(_score_without_items, tier.scorer, family)) for tier in fallbacks),
        fallbacks[-1],
    ]


def build_cart_tiers(context: RequestContext, cart: Ints) -> list[Tier]:
    """Return the tier of the query's strategy for the items at the indices `cart`, followed by its fallbacks."""
    strategy = context.query.strategy
    if strategy not in ("default", CART_STRATEGY, SIMILAR_STRATEGY):
        return [_build_named_tier(context, cart), *_build_fallback_tiers(context)]
    scorer = get_similar_item_scorer(context)
    tiers = [
        Tier(CART_STRATEGY, lambda player, eligible: score_cart_items(scorer, cart, eligible[0])),
        Tier(SIMILAR_STRATEGY, lambda player, eligible: score_by_cart_similarity(scorer, cart, eligible[0])),
    ]
    return [*tiers[strategy == SIMILAR_STRATEGY :], *_build_fallback_tiers(context)]


def _build_named_tier(context: RequestContext, sources: Ints) -> Tier:
    """Return the query's strategy as an item-to-item tier. Raise `NotFoundError` if it is unknown or untrained."""
    model_cache, items, strategy = context.snapshot.model_cache, context.items, context.query.strategy
    if model_cache.is_cypher_strategy(strategy):
        raise InputError(f"The Cypher strategy {strategy!r} ranks for a player, not for an item or a cart.")
    scorer: Scorer
    if strategy == "hybridrank" and items.are_games and not model_cache.has_model(None, strategy):
        scorer = model_cache.get_cached_value(strategy, items, lambda: HybridRank().bind_items(items))
    else:
        strategy, scorer = model_cache.build_tiers(items, strategy, context.snapshot.write_count)[0]
    if isinstance(scorer, HybridRanker) and len(sources) == 1:
        score_similar_games = scorer.score_similar_games
        return Tier(strategy, lambda player, _: score_similar_games(int(sources[0]), player))

    def score_items(players: Players, eligible: Mask) -> Scores:
        scores = scorer(build_item_owners(items, sources, np.zeros_like(sources), context.now), eligible)
        # The strategy's own reasons would say that the player has the source items.
        return Scores(
            scores.values,
            lambda _, item: _explain_named_score(context, sources.tolist(), item),
            warnings=scores.warnings,
        )

    return Tier(strategy, score_items)


def _explain_named_score(context: RequestContext, sources: Sequence[int], item: int) -> list[Reason]:
    scorer = get_similar_item_scorer(context)
    return max((scorer.explain_similarity(source, item) for source in sources), key=len)


def _build_fallback_tiers(context: RequestContext) -> list[Tier]:
    return context.snapshot.model_cache.build_tiers(context.items, "popular", context.snapshot.write_count)


def _score_without_items(scorer: Scorer, excluded_items: Ints, player: Players, eligible: Mask) -> Scores:
    excluded = build_row_matrix(np.ones(len(excluded_items)), excluded_items, len(player.items))
    return scorer(player, eligible).exclude_items(excluded)

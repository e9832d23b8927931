"""The store's lists other than a player's main one: similar items, the list beside a cart, and a page of shelves."""

import uuid
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from graphrec.domain.arrays import Ints, Mask
from graphrec.domain.items import Items
from graphrec.domain.reasons import create_reason
from graphrec.errors import NotFoundError
from graphrec.games.shelves import FRIENDS_TITLE, SHELF_STRATEGIES, ScoredShelf, iter_shelves
from graphrec.learning.friends import FRIENDS_STRATEGY
from graphrec.learning.strategy import Scores
from graphrec.ranking.offers import Offer
from graphrec.ranking.top_n import Tier
from graphrec.request_types import Page, Recommendations, Shelf
from graphrec.serving.context import RequestContext
from graphrec.serving.item_tiers import build_cart_tiers, build_similar_tiers, get_similar_item_scorer
from graphrec.serving.responses import build_recommendations

_FIRST_SHELF_TITLES = {
    "pinned": create_reason("shelf_featured"),
    FRIENDS_STRATEGY: FRIENDS_TITLE,
    "popular": create_reason("shelf_popular"),
    "catalogue": create_reason("shelf_catalogue"),
}
"""By the strategy of the shelf's first item."""


def find_similar_items(context: RequestContext, item_index: int, n: int) -> Recommendations:
    """Return the `n` eligible items that are most similar to the item at `item_index`, by the query's strategy."""
    return _rank_other_items(context, build_similar_tiers(context, item_index), np.array([item_index]), n)


def find_cart_items(context: RequestContext, item_indices: Ints, n: int) -> Recommendations:
    """Return the `n` eligible items that are most often bought with those at `item_indices`."""
    return _rank_other_items(context, build_cart_tiers(context, item_indices), item_indices, n)


def build_page(context: RequestContext, n: int) -> Page:
    """Return the first player's store page, with up to `n` games on each shelf and no game twice, in any edition.

    The first shelf is the player's main list, so that an untrained home and a new player have a page too.
    """
    model_cache = context.snapshot.model_cache
    items = context.items
    main_lists = context.rank_items(n)
    main_offers = main_lists.build_offers(0, n)
    warnings = list(main_lists.list_warnings(0))
    page_shelves = []
    if main_offers:
        main_title = _FIRST_SHELF_TITLES.get(main_offers[0].strategy, create_reason("shelf_personal"))
        if main_title == FRIENDS_TITLE:  # That title would be false of the fallbacks that follow.
            main_offers = [offer for offer in main_offers if offer.strategy == FRIENDS_STRATEGY]
        page_shelves.append(Shelf.from_offers(main_title, main_offers))
    unused_games = ~_build_edition_mask(items, main_offers)
    scorers = {
        name: model_cache.get_scorer(items, name) for name in SHELF_STRATEGIES if model_cache.has_model(None, name)
    }
    scorers["popular"] = next(tier.scorer for tier in context.tiers if tier.strategy == "popular")

    def score_similar_games(game: int) -> Scores:
        return get_similar_item_scorer(context).score_similar_items(game, context.eligible_mask[0] & unused_games)

    built_in_shelves = iter_shelves(context.players, context.eligible_mask, scorers, score_similar_games)
    for title, strategy, scores in chain(_iter_configured_shelves(context, warnings), built_in_shelves):
        lists = context.rank_items(n, [Tier.from_scores(strategy, scores)], candidates=unused_games, use_pins=False)
        offers = lists.build_offers(0, n)
        if offers and title not in (shelf.title for shelf in page_shelves):
            page_shelves.append(Shelf.from_offers(title, offers))
            unused_games &= ~_build_edition_mask(items, offers)
    return Page(tuple(page_shelves), model_cache.number, uuid.uuid4().hex, warnings=tuple(dict.fromkeys(warnings)))


def _iter_configured_shelves(context: RequestContext, warnings: list[str]) -> Iterator[ScoredShelf]:
    """Yield the shelves of `[[games.shelves]]`, and append to `warnings` why any of their strategies cannot serve."""
    for shelf in context.snapshot.settings.games.shelves:
        try:
            tier = context.build_strategy_tiers(shelf.strategy)[0]
        except NotFoundError as error:
            warnings.append(f"The shelf {shelf.title!r} is left out. {error}")
            continue
        scores = tier.scorer(context.players, context.eligible_mask)
        warnings += scores.warnings.values()
        yield ScoredShelf(create_reason("custom", text=shelf.title), tier.strategy, scores)


def _build_edition_mask(items: Items, offers: Sequence[Offer]) -> Mask:
    """Return [items]: True for the items of `offers` and for their other editions."""
    indices = items.find_indices(offer.id for offer in offers)
    mask = np.zeros(len(items), dtype=bool)
    mask[indices] = mask[items.editions.find_siblings(indices, indices)[1]] = True
    return mask


def _rank_other_items(context: RequestContext, tiers: list[Tier], source_indices: Ints, n: int) -> Recommendations:
    is_other_item = np.ones(len(context.items), dtype=bool)
    is_other_item[source_indices] = False
    lists = context.rank_items(n, tiers, candidates=is_other_item, use_pins=False)
    return build_recommendations(lists.build_offers(0, n), tiers[0].strategy, context.snapshot, lists.list_warnings(0))

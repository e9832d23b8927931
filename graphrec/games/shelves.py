"""The shelves of one player's store page, in order of priority for games that fit several shelves."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Mask
from graphrec.domain.event_types import FAVOURITE
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason, create_reason
from graphrec.games.cold_start import exclude_negative_feedback
from graphrec.games.content_features import find_informative_item_tags
from graphrec.games.interactions import Interactions
from graphrec.games.profile import TagInterest, find_favourite_tags
from graphrec.learning.baselines import find_popular_items
from graphrec.learning.friends import FRIENDS_STRATEGY, score_friend_items
from graphrec.learning.strategy import Scorer, Scores

FRIENDS_TITLE = create_reason("shelf_friends")
_LEADING_TITLES = {"searches": create_reason("shelf_searches"), "recent": create_reason("shelf_recent")}
_EMPTY_HISTORY_TITLES = {"searches": _LEADING_TITLES["searches"]}
_TRAILING_TITLES = {
    "editors-picks": create_reason("shelf_editors_picks"),
    "trending": create_reason("trending"),
    "location": create_reason("shelf_nearby"),
    "top-grossing": create_reason("shelf_top_sellers"),
    "popular": create_reason("shelf_popular"),
}
SHELF_STRATEGIES = (*_LEADING_TITLES, *_TRAILING_TITLES)
"""The strategies that have their own shelf, if they are trained."""
SIMILAR_STRATEGY = "similar"
"""The strategy of similar items, which fills the "Because you played" shelves."""
_SIMILARITY_SHELF_COUNT = 2

type SimilarityScorer = Callable[[int], Scores]
"""Maps a game's index to the [1, games] scores of the games that are similar to it."""


class ScoredShelf(NamedTuple):
    """A shelf's title, its strategy's name, and its scores."""

    title: Reason
    strategy: str
    scores: Scores
    """[1, games]. Only games with a finite score belong on the shelf."""


def iter_shelves(
    player: Players, eligible: Mask, scorers: Mapping[str, Scorer], score_similar_games: SimilarityScorer
) -> Iterator[ScoredShelf]:
    """Yield the non-empty shelves of one player, scoring each lazily. `scorers` holds any of the shelf strategies."""
    interactions = Interactions.from_players(player)
    for title, strategy, all_scores in _score_all_shelves(interactions, eligible, scorers, score_similar_games):
        scores = exclude_negative_feedback(all_scores, interactions)
        if (np.isfinite(scores.values) & eligible).any():
            yield ScoredShelf(title, strategy, scores)


def _score_all_shelves(
    interactions: Interactions, eligible: Mask, scorers: Mapping[str, Scorer], score_similar_games: SimilarityScorer
) -> Iterator[ScoredShelf]:
    player = interactions.players

    def score_strategies(titles: dict[str, Reason]) -> Iterator[ScoredShelf]:
        for name, title in titles.items():
            if name in scorers:
                yield ScoredShelf(title, name, scorers[name](player, eligible))

    yield from score_strategies(_LEADING_TITLES if len(interactions.player_indices) else _EMPTY_HISTORY_TITLES)
    if player.friends:
        yield ScoredShelf(FRIENDS_TITLE, FRIENDS_STRATEGY, score_friend_items(player, eligible))
    latest_favourites = interactions.recency_order[interactions.scores[interactions.recency_order] >= FAVOURITE]
    for entry in latest_favourites[:_SIMILARITY_SHELF_COUNT]:
        game = int(interactions.game_indices[entry])
        title = interactions.create_history_reason(0, game)
        yield ScoredShelf(title, SIMILAR_STRATEGY, score_similar_games(game))
    if "popular" in scorers and (tag := _find_shelf_tag(interactions)):
        scores = _restrict_to_tag(scorers["popular"](player, eligible), player.items, tag)
        yield ScoredShelf(create_reason("shelf_tag", tags=(tag.name,)), "popular", scores)
    yield from score_strategies(_TRAILING_TITLES)


def _restrict_to_tag(popularity: Scores, items: Items, tag: TagInterest) -> Scores:
    """Return the [1, games] `popularity` of the games with `tag`. Those from its mean on are called popular in it."""
    values = np.where(items.tags.match_items(f"{tag.group}:{tag.name}"), popularity.values, -np.inf)
    is_popular = find_popular_items(np.maximum(values[0], 0), min_count=0)
    reason = create_reason("popular_in_tag", tags=(tag.name,))
    return Scores(values, lambda row, game: [reason] if is_popular[game] else popularity.reasons(row, game))


def _find_shelf_tag(interactions: Interactions) -> TagInterest | None:
    """Return the first of the player's favourite tags that is informative."""
    items = interactions.players.items
    is_informative = items.compute_once(find_informative_item_tags)
    favourite_tags = find_favourite_tags(interactions)[0]
    return next(
        (tag for tag in favourite_tags if is_informative[items.tags.names.find_index(f"{tag.group}:{tag.name}")]), None
    )

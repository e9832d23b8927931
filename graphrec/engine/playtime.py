"""`engine.playtime`: ratings derived from playtime, against the live graph."""

from collections.abc import Sequence
from typing import cast

from graphrec.domain.items import Items
from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import InputError
from graphrec.games.playtime import (
    PlaytimeForecast,
    PlaytimeHistogram,
    PlaytimeModel,
    PlaytimeOverview,
    PlaytimeSums,
    build_playtime_overview,
)
from graphrec.games.playtime.model import PlaytimeScorer
from graphrec.home.home import Home
from graphrec.request_types import RecommendationRequest
from graphrec.serving.recommender import Recommender
from graphrec.store.reads import read_history_chunks


class PlaytimeFacade:
    """Star ratings and forecasts. For recommendations by percentile, request the strategy `playtime`.

    With `public_only`, a hidden or unreleased game is reported as unknown.
    """

    def __init__(self, home: Home, recommender: Recommender) -> None:
        self._home = home
        self._recommender = recommender

    def stars(self, game: str, hours: float, *, public_only: bool = False) -> int:
        """Return 1 to 5 stars, by where `hours` falls among the players of `game`."""
        return self._get_model().compute_stars(self._get_games([game], public_only), game, hours)

    def histogram(self, game: str, *, public_only: bool = False) -> PlaytimeHistogram:
        """Return the histogram of a game's log hours, with the five mixture components that define its stars."""
        return self._get_model().build_histogram(self._get_games([game], public_only), game)

    def predict(self, player: str, games: Sequence[str], *, public_only: bool = False) -> list[PlaytimeForecast]:
        """Return the predicted hours and stars of `player` for each of `games`."""
        context = self._recommender.build_context(RecommendationRequest(player))
        _check_games(context.items, games, public_only)
        scorer = cast(PlaytimeScorer, context.snapshot.model_cache.get_scorer(context.items, "playtime"))
        return scorer.predict_playtime(context.players, games)

    def overview(self, n: int = 10) -> PlaytimeOverview:
        """Return the top `n` games by owners, by hours, and by unplayed purchases, as of the latest event.

        It counts every player, and holds only a few chunks of their events at a time.
        """
        if n < 1:
            raise InputError(f"n must be at least 1, not {n}.")
        graph, games = self._home.graph, self._home.get_catalogue().games
        [[latest_time]] = graph.execute_read("read/latest_time", now=get_timestamp(), games=None)
        chunk_sums = (
            PlaytimeSums.from_players(tables.to_arrays().to_players(games, latest_time or 0))
            for tables in read_history_chunks(graph, self._home.progress, "Reading events")
        )
        return build_playtime_overview(games, chunk_sums, n)

    def _get_model(self) -> PlaytimeModel:
        return cast(PlaytimeModel, self._recommender.get_model_cache().get_model(None, "playtime"))

    def _get_games(self, ids: Sequence[str], public_only: bool) -> Items:
        games = self._home.get_catalogue().games
        _check_games(games, ids, public_only)
        return games


def _check_games(games: Items, ids: Sequence[str], public_only: bool) -> None:
    for game_id in ids:
        games.get_index(game_id, public_only=public_only)

"""Requests that differ as a game server's do: each is for another player, with its own filters, item or event."""

import random
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import urlencode
from uuid import uuid4

import orjson

from benchmarks.load_generator import HttpRequest
from graphrec import Engine
from graphrec.store.reads import iterate_event_counts

_MAX_SAMPLED_PLAYERS = 20_000
_COUNTRIES = ("US", "DE", "BR", "IN", "JP", "GB", "FR", "KR", "PL", "TR", "MX", "CA")
_PLACEMENTS = ("shop", "popup", "level-failed")
_EVENT_TYPES = ("view", "view", "impression", "click", "purchase")

type RequestFactory = Callable[[str], HttpRequest]
"""A function that returns a request for the player with the given id."""


def sample_player_ids(engine: Engine) -> list[str]:
    """Return a seeded sample of at most 20,000 player ids."""
    players = [player for player, _ in iterate_event_counts(engine.home.graph.execute_read)]
    return random.Random(0).sample(players, min(len(players), _MAX_SAMPLED_PLAYERS))


def build_recommendation_path(player: str, game: str | None, **parameters: object) -> str:
    """Return the URL path that recommends the props of `game` to `player`, or games if `game` is None."""
    return _build_path(f"/v1/recommendations/{'props' if game else 'games'}", player=player, game=game, **parameters)


def _build_path(route: str, **parameters: object) -> str:
    return f"{route}?{urlencode({name: value for name, value in parameters.items() if value is not None})}"


class Workload:
    """Seeded requests about the props of `game`, or about games if it is None, for uniformly drawn players."""

    def __init__(self, engine: Engine, game: str | None) -> None:
        self._game = game
        self._rng = random.Random(0)
        self._player_ids = sample_player_ids(engine)
        self._items = [item for item in engine.serving.read_snapshot().get_items(game).rows if item.price]

    def generate_visits(self, factories: Sequence[RequestFactory]) -> Iterator[list[HttpRequest]]:
        """Yield, without end, the requests of `factories` for one player after another."""
        while True:
            player = self._rng.choice(self._player_ids)
            yield [build_request(player) for build_request in factories]

    def build_bare_read(self, player: str) -> HttpRequest:
        return HttpRequest(_build_path("/events", player=player))

    def build_event(self, player: str) -> HttpRequest:
        item_id = self._rng.choice(self._items).id
        item = {"game": self._game, "prop": item_id} if self._game else {"game": item_id}
        event = {"id": uuid4().hex, "player": player, "type": self._rng.choice(_EVENT_TYPES), **item}
        return HttpRequest("/v1/events", orjson.dumps([event]))

    def build_plain_list(self, player: str) -> HttpRequest:
        return HttpRequest(build_recommendation_path(player, self._game))

    def build_filtered_list(self, player: str, **options: object) -> HttpRequest:
        """Return a list with a country, a placement, and a price limit that is seldom that of another request."""
        choose = self._rng.choice
        max_price = round(choose(self._items).price * self._rng.uniform(1, 3), 2)
        parameters = {"country": choose(_COUNTRIES), "placement": choose(_PLACEMENTS), "max_price": max_price}
        return HttpRequest(build_recommendation_path(player, self._game, **parameters, **options))

    def build_explanation(self, player: str, **options: object) -> HttpRequest:
        item_id = self._rng.choice(self._items).id
        return HttpRequest(_build_path("/v1/explain", player=player, game=self._game, item=item_id, **options))

    def build_plan(self, player: str) -> HttpRequest:
        prop_id = self._rng.choice(self._items).id
        return HttpRequest(_build_path("/v1/plan", player=player, game=self._game, prop=prop_id))

    def build_portrait(self, player: str) -> HttpRequest:
        return HttpRequest(_build_path("/v1/portrait", player=player))

import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.games.interactions import Interactions
from graphrec.games.two_stage.latent_order import LatentOrders
from tests.support.builders import make_event, make_games, make_players
from tests.support.synthetic_games import build_game_dataset, make_library_owners


def test_a_series_is_ordered_from_pairs_that_never_span_it():
    players = make_library_owners(*["da", "ac", "ce", "eb"] * 5, "ad")

    orders = LatentOrders.from_dataset(build_game_dataset(players))

    for quantiles in orders.quantiles:
        assert "".join(players.items.ids[game] for game in np.argsort(quantiles)) == "daceb"


def test_steps_are_measured_from_the_latest_games_and_unknown_without_them():
    orders = LatentOrders(np.array([[0.5, 0.1, 0.8]] * 2, np.float32))
    events = [make_event("purchase", "a"), make_event("purchase", "b")]
    players = make_players(make_games(*map(Item, "abc")), events, [{"id": "new"}])

    features = orders.build_features(Interactions.from_players(players), rows=np.array([0, 1]), games=np.array([2, 2]))

    for name, expected in {"step_from_latest": 0.7, "step_from_second_latest": 0.3, "latest_step": -0.4}.items():
        assert features[f"order 1/{name}"] == pytest.approx([np.nan, expected], nan_ok=True)

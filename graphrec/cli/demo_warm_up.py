"""The work that the demo does while it waits for Neo4j: importing modules, and compiling Numba kernels."""

from importlib import import_module

import pyarrow as pa

from graphrec.domain.events import Events
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.profiles import Profiles
from graphrec.domain.vocabulary import Vocabulary
from graphrec.learning.strategy import TrainingResult
from graphrec.simulator import simulate_studio
from graphrec.simulator.rpg_props import GAME

_PLAYER_COUNT = 300
"""Few, but enough for the defaults to train every stage."""
_BUDGET_SECONDS = 1


def warm_up_process() -> None:
    """Import the server, and train on a small simulated studio, since a kernel compiles on its first call."""
    import_module("graphrec.cli.http_server")
    train_small_studio()


def train_small_studio() -> list[TrainingResult]:
    """Return the default and similar items, trained on arrays for the games and then for one game's props."""
    from graphrec.strategies import TrainingOptions, fit_strategies

    tables = simulate_studio(player_count=_PLAYER_COUNT, game_count=60, day_count=8)
    event_table = tables.events.drop_columns("time").append_column("time", tables.events["time"].cast(pa.int64()))
    events = Events.from_table(event_table, Vocabulary(tuple(tables.players["id"].to_pylist())))
    results = []
    for game, item_table in ((None, tables.games), (GAME, tables.props)):
        items = Items(map(Item, item_table["id"].to_pylist()), game=game)
        players = Players.from_events(events, items, Profiles.from_table(tables.players))
        results.append(fit_strategies(players, ["default", "similar"], TrainingOptions(budget_seconds=_BUDGET_SECONDS)))
    return results

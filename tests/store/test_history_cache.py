import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from graphrec import Engine
from graphrec.store.histories import HistoryArrays
from graphrec.store.history_cache import HistoryCache
from graphrec.store.reads import read_players
from tests.conftest import DELETE_ALL_NODES
from tests.support.homes import get_connection_settings

PLAYERS = ["ann", "bob", "tablet", "phone", "é"]
GAMES = [f"g{index}" for index in range(8)]
NOW = datetime.now(UTC)
_COLUMNS = ("time", "type", "game", "prop", "subject", "value", "quantity", "amount", "currency", "text")


def list_events(histories, row):
    """Return the events of the player of `row` in order, as dictionaries without their missing values."""
    events = histories.events
    attributes = [*events.attributes.numbers.items(), *events.attributes.words.items()]
    columns = [*((name, getattr(events, name)) for name in _COLUMNS), *attributes]
    return [
        {name: value for name, column in columns if (value := column[index]) is not None and value == value}
        for index in np.flatnonzero(events.player.codes == row).tolist()
    ]


def read_cached_events(cache, graph, ids):
    _, players = cache.read_players(graph, ids)
    histories = HistoryArrays.from_encoded([players[id].profile for id in ids], [players[id].history for id in ids])
    return [list_events(histories, row) for row in range(len(ids))]


def make_views(player, ids):
    return [{"player": player, "type": "view", "game": "g0", "id": f"view-{id}"} for id in ids]


def make_random_event(rng):
    order_id = f"order-{rng.randrange(6)}"
    details = rng.choice(
        [
            {"type": "view", "game": rng.choice(GAMES), "slot": rng.choice([1, "top"])},
            {"type": "purchase", "game": rng.choice(GAMES), "id": f"{order_id}/{rng.randrange(2)}", "amount": 5},
            {"type": "refund", "text": order_id, "amount": rng.choice([2, None])},
            {"type": "bought", "game": rng.choice(GAMES)},
            {"type": "death", "game": "g0", "subject": rng.choice(PLAYERS), "level": rng.randrange(9)},
            {"type": "friend", "subject": rng.choice(PLAYERS)},
        ]
    )
    return {"player": rng.choice(PLAYERS), "time": NOW - timedelta(days=rng.randrange(40)), **details}


@pytest.mark.parametrize("seed", range(2))
def test_cached_histories_and_lists_equal_fresh_ones_after_any_change(engine, address, query, tmp_path, seed):
    rng = random.Random(seed)

    def open_engine():
        return Engine(engine.home.path, **get_connection_settings(address))

    def add_events():
        engine.add([make_random_event(rng) for _ in range(rng.choice([1, 1, 3, 40]))])

    def replace_loaded_events():
        for load in engine.data.loads():
            engine.data.undo(load.id)
        engine.load(pa.Table.from_pylist(make_views("ann", rng.sample(range(99), 2))).append_column("slot", [[1, 2]]))

    def prune_events():
        engine.data.prune("20d")
        engine.data.reset_retention_limit()

    def retype_events():
        settings_path = engine.home.path / "graphrec.toml"
        is_translated = settings_path.exists() and "acquire" in settings_path.read_text()
        settings_path.write_text(f'[event_types]\nbought = "{"wishlist" if is_translated else "acquire"}"')
        with open_engine() as other_engine:
            other_engine.status()

    def replace_graph():
        query(DELETE_ALL_NODES)
        engine.home.graph.ensure_schema()
        engine.add([{"id": id} for id in GAMES], "games")

    def add_alias():
        account, guest = rng.sample(PLAYERS, 2)
        engine.add([{"player": account, "type": "alias", "subject": guest}])

    changes = [
        replace_loaded_events,
        prune_events,
        retype_events,
        replace_graph,
        add_alias,
        lambda: engine.erase(
            rng.choice([row[0] for row in query("MATCH (player:Player) RETURN player.id ORDER BY player.id")])
        ),
        lambda: engine.add([{"id": rng.choice(PLAYERS), "age": rng.choice([10, 30])}], "players"),
        lambda: engine.add([{"id": rng.choice(GAMES), "min_age": rng.choice([12, 18])}], "games"),
    ]
    engine.add([{"id": id} for id in GAMES], "games")
    with open_engine() as server:
        for change in rng.sample(changes, len(changes)):
            for step in (add_events, change, add_events):
                step()
                ids = rng.choices(PLAYERS, k=4)
                expected = [list_events(read_players(engine.home.graph, [id]).to_tables().to_arrays(), 0) for id in ids]
                assert read_cached_events(server.home.history_cache, server.home.graph, ids) == expected
            with open_engine() as fresh:
                assert server.recommend(ids[0], now=NOW).items == fresh.recommend(ids[0], now=NOW).items


def test_only_the_newest_events_of_a_cached_history_are_read(engine, monkeypatch):
    graph, cache = engine.home.graph, HistoryCache()
    engine.add(make_views("ann", range(500)))
    cache.read_players(graph, ["ann"])
    read_counts = Counter()
    execute_read = graph.execute_read

    def count_events(name, **parameters):
        rows = execute_read(name, **parameters)
        if name == "read/player_changes":
            read_counts["queries"] += 1
            read_counts["events"] += sum(len(group[0][1]) for player in rows[0][1] for group in player[5])
        return rows

    monkeypatch.setattr(graph, "execute_read", count_events)
    assert len(read_cached_events(cache, graph, ["ann"])[0]) == 500
    assert read_counts == {"queries": 1, "events": 0}
    engine.add(make_views("ann", ["a", "b"]))
    assert len(read_cached_events(cache, graph, ["ann"])[0]) == 502
    assert read_counts == {"queries": 2, "events": 4}


def test_the_least_recently_requested_history_makes_room(engine):
    graph, cache = engine.home.graph, HistoryCache(max_bytes=35_000)
    engine.add([event for id in ("ann", "bob", "cy") for event in make_views(id, range(400))])
    engine.add(make_views("long", range(2000)))
    for id in ("ann", "bob", "ann", "cy"):
        cache.read_players(graph, [id])
    assert len(read_cached_events(cache, graph, ["long"])[0]) == 2000
    assert [id for id in ("ann", "bob", "cy", "long") if id in cache] == ["ann", "cy"]


def test_an_erased_player_leaves_the_memory_of_an_idle_process(engine, address):
    engine.add(make_views("ann", range(2)))
    with Engine(engine.home.path, **get_connection_settings(address)) as server:
        for each in (engine, server):
            each.recommend("ann")
        server.home.read_edits()
        assert "ann" in server.home.history_cache
        engine.erase("ann")
        server.home.read_edits()
        assert ["ann" in each.home.history_cache for each in (engine, server)] == [False, False]


@pytest.mark.parametrize("event_count", [5, 100])  # Neo4j stores the edges of a node with many in another way.
def test_an_event_that_is_replaced_in_cypher_counts_at_once(engine, query, event_count):
    engine.add([{"id": "g0"}, {"id": "g1"}], "games")
    engine.add(make_views("ann", range(event_count)))
    assert len(engine.recommend("ann").items) == 2
    query("MATCH (event:Event {id: 'view-2'}) DETACH DELETE event")
    query("MATCH (ann:Player) CREATE (ann)-[:DID]->(:Event {player: 'ann', id: 'order', type: 'purchase', game: 'g0'})")
    assert [offer.id for offer in engine.recommend("ann").items] == ["g1"]


def test_an_event_that_is_edited_in_cypher_counts_after_the_next_check(engine, query):
    engine.add([{"id": "g0"}, {"id": "g1"}], "games")
    engine.add(make_views("ann", [1]))
    assert len(engine.recommend("ann").items) == 2
    query("MATCH (event:Event) SET event.type = 'purchase'")
    engine.home.read_edits()
    assert [offer.id for offer in engine.recommend("ann").items] == ["g1"]

"""The paths of `explain`, checked against what Neo4j stores and against really deleting their source events."""

import json
from collections import Counter
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime

import pytest

from graphrec.engine import Engine
from graphrec.serving.paths.cypher_text import format_literal
from tests.support.homes import get_connection_settings, run_command, start_api

GAME = "emberwatch"
NOW = datetime(2030, 1, 1, tzinfo=UTC)
AWKWARD_ID = "a'b\"c\\u0027 \\' }) RETURN 1; // `é\N{ZERO WIDTH SPACE}\N{VIDEO GAME} $x"
DELETE_EVENTS = """
UNWIND $players AS player UNWIND $ids AS id MATCH (event:Event {player: player, id: id})
WITH event, properties(event) AS saved, [(event)-[:ABOUT]->(item) | elementId(item)] AS items
DETACH DELETE event RETURN saved, items"""
RESTORE_EVENTS = """
UNWIND $rows AS row MATCH (player:Player {id: row[0].player}) CREATE (player)-[:DID]->(event:Event) SET event = row[0]
WITH event, row UNWIND row[1] AS id MATCH (item) WHERE elementId(item) = id CREATE (event)-[:ABOUT]->(item)"""


@contextmanager
def delete_source_events(query, path):
    players = [node.key["id"] for node in path.nodes if node.label == "Player"]
    rows = query(DELETE_EVENTS, players=players, ids=list(path.event_ids))
    try:
        assert len(rows) == path.event_count > 0
        yield
    finally:
        query(RESTORE_EVENTS, rows=rows)


def assert_edges_are_stored_and_drawn(query, explanation):
    drawn_edges = [edge for (path,) in query(explanation.cypher) for edge in path.relationships]
    for path in explanation.paths:
        assert path.nodes[-1].key["id"] == explanation.id
        assert [{edge.start, edge.end} for edge in path.edges] == [{i, i + 1} for i in range(len(path.nodes) - 1)]
        for edge in (edge for edge in path.edges if not edge.learned):
            start, end = path.nodes[edge.start], path.nodes[edge.end]
            assert any(
                drawn.type == edge.type
                and start.label in drawn.start_node.labels
                and end.label in drawn.end_node.labels
                and start.key.items() <= dict(drawn.start_node).items()
                and end.key.items() <= dict(drawn.end_node).items()
                for drawn in drawn_edges
            ), (edge, path)


def assert_paths_are_true(engine, query, player, item, **options):
    """Check every edge of every path, and each stored source's contribution. Return the paths."""
    explanation = engine.explain(player, item, now=NOW, **options)
    if explanation.paths:
        assert_edges_are_stored_and_drawn(query, explanation)
    for path in (path for path in explanation.paths if path.event_count):
        with delete_source_events(query, path):
            offer = engine.explain(player, item, now=NOW, with_paths=False, **options).offer
        if path.score_without is None:
            assert offer is None or offer.strategy != explanation.offer.strategy
        else:
            assert offer.score < explanation.offer.score
            assert offer.score == pytest.approx(path.score_without, rel=1e-3, abs=1e-6)
            assert explanation.offer.score - offer.score == pytest.approx(path.contribution, rel=1e-2, abs=1e-6)
    return explanation.paths


def describe_path(path):
    return [path.nodes[0].name] + [
        part
        for edge, node in zip(path.edges, path.nodes[1:], strict=True)
        for part in (edge.type.lower() if edge.learned else edge.type, node.name)
    ]


@pytest.mark.parametrize(
    ("game", "strategy", "expected_kinds"),
    [
        (None, "default", {"co_ownership", "tag"}),
        (None, "hybridrank", {"tag"}),
        (None, "searches", {"search"}),
        (GAME, "default", {"key_event", "upgrade"}),
        (GAME, "miml", {"key_event"}),
    ],
)
def test_every_edge_is_stored_or_learned_and_deleting_a_source_lowers_the_score_by_its_contribution(
    studio, query, game, strategy, expected_kinds
):
    candidates = query(
        """MATCH (event:Event) WHERE event.type = $type AND (event.prop IS NULL) = ($game IS NULL)
        AND ($game IS NULL OR event.game = $game) AND event.player STARTS WITH 'p0'
        RETURN DISTINCT event.player ORDER BY event.player LIMIT 40""",
        type="search" if strategy == "searches" else "purchase",
        game=game,
    )
    kinds = Counter()
    for (player,) in candidates:
        [offer] = studio.recommend(player, game=game, strategy=strategy, n=1, now=NOW).items
        if offer.strategy == strategy:
            paths = assert_paths_are_true(studio, query, player, offer.id, game=game, strategy=strategy)
            kinds.update(path.kind for path in paths)
        if expected_kinds <= kinds.keys() and kinds.total() >= 6:
            break
    assert expected_kinds <= kinds.keys()


def test_a_purchase_and_its_plays_are_one_source_under_any_id_of_the_player(engine, query):
    tagged_games = [{"id": id, "genre": AWKWARD_ID} for id in (AWKWARD_ID, "target")]
    engine.add([*tagged_games, {"id": "other", "genre": "Racing"}], "games")
    events = [{"type": "purchase"}, {"type": "play", "value": 1}, {"type": "play", "value": 2}]
    engine.add([{"player": "guest", "game": AWKWARD_ID, **event} for event in events])
    engine.add([{"player": AWKWARD_ID, "type": "purchase", "game": "other"}])
    engine.add([{"player": AWKWARD_ID, "type": "alias", "subject": id} for id in ("guest", "tablet")])

    [path] = assert_paths_are_true(engine, query, "tablet", "target")
    assert describe_path(path) == [
        *("tablet", "ALIAS_OF", AWKWARD_ID, "ALIAS_OF", "guest", "DID", "purchase", "ABOUT", AWKWARD_ID),
        *("TAGGED", path.nodes[-2].name, "TAGGED", "target"),
    ]
    assert (path.event_count, path.contribution, path.score_without) == (3, pytest.approx(0.5), None)
    assert "guest" not in repr(engine.explain("tablet", "target", public_only=True))

    expected = json.loads(json.dumps([asdict(path)]))
    assert run_command(engine, "explain", "tablet", "target", "--json")["paths"] == expected
    assert engine.explain("tablet", "target").cypher in run_command(engine, "explain", "tablet", "target")


def test_sources_that_each_suffice_alone_share_one_contribution(engine, query):
    engine.add([{"id": id, "genre": "Puzzle"} for id in "abc"] + [{"id": "d", "genre": "Racing"}], "games")
    engine.add([{"player": "p", "type": "purchase", "game": id} for id in "ab"])
    paths = assert_paths_are_true(engine, query, "p", "c")
    assert sorted((path.nodes[2].name, path.event_count, round(path.contribution, 5)) for path in paths) == [
        ("a", 2, 1),
        ("b", 2, 1),
    ]


def test_an_event_of_the_request_is_a_learned_edge_and_a_pin_has_no_path(engine, query):
    engine.add([{"id": id, "genre": "Puzzle"} for id in "ab"] + [{"id": "c", "genre": "Racing"}], "games")
    [path] = assert_paths_are_true(engine, query, "stranger", "b", liked=["a"])
    assert describe_path(path) == ["stranger", "sent_with_request", "a", "TAGGED", "Puzzle", "TAGGED", "b"]
    engine.campaigns.put("pin", {"pins": ["b"]})
    assert engine.explain("stranger", "b", liked=["a"]).paths == ()


def test_a_path_goes_through_the_users_own_node(graph, address, query, tmp_path):
    settings = {"graph": {"item_relationships": ["IN SERIES"]}, **get_connection_settings(address)}
    with Engine(tmp_path / "first", **settings) as engine:
        engine.add([{"id": id} for id in "abc"], "games")
        engine.add([{"player": "p", "type": "purchase", "game": "a"}])
    query(
        """MATCH (a:Game {id: 'a'}), (b:Game {id: 'b'})
        CREATE (a)-[:`IN SERIES`]->(:`Game series` {name: 'Saga'})-[:`IN SERIES`]->(b)"""
    )
    with Engine(tmp_path / "second", **settings) as engine:
        [path] = assert_paths_are_true(engine, query, "p", "b")
    assert (path.kind, describe_path(path)[4:]) == ("relationship", ["a", "IN SERIES", "Saga", "IN SERIES", "b"])


def test_a_game_key_sees_no_friend_or_hidden_item_and_nobody_sees_a_private_friend(engine, query):
    engine.add([{"id": "a", "genre": "Puzzle"}, {"id": "secret-game", "genre": "Puzzle", "hidden": True}], "games")
    engine.add([{"id": "other", "genre": "Racing"}], "games")
    engine.add([{"id": "private-friend", "is_private": True}], "players")
    friends = ["first-friend", "second-friend", "private-friend"]
    engine.add([{"player": "p", "type": "friend", "subject": id} for id in friends])
    engine.add([{"player": id, "type": "purchase", "game": "a"} for id in friends])
    engine.add([{"player": "q", "type": "purchase", "game": "secret-game"}])

    paths = assert_paths_are_true(engine, query, "p", "a", strategy="friends")
    assert [(describe_path(path), path.contribution) for path in paths] == [
        (["p", "FRIEND_OF", id, "DID", "purchase", "ABOUT", "a"], 1) for id in friends[:2]
    ]
    assert [path.nodes[2].name for path in engine.explain("q", "a").paths] == ["secret-game"]
    with start_api(engine) as client:
        client.headers["Authorization"] = f"Bearer {engine.keys.create('game')[1]}"
        by_friends = client.get("/v1/explain", params={"player": "p", "item": "a", "strategy": "friends"})
        by_tags = client.get("/v1/explain", params={"player": "q", "item": "a"})
    [path] = by_friends.json()["paths"]
    assert ([node["name"] for node in path["nodes"]], path["contribution"]) == (["p", "2 friends", "a"], 2)
    assert "-friend" not in by_friends.text and "secret" not in by_tags.text
    assert len(query(by_friends.json()["cypher"])) == 2


def test_neo4j_reads_a_literal_as_the_same_text(query):
    texts = [AWKWARD_ID, "\\", "\\\\u005c'", "\\u", "line\nbreak\t\r\x7f\N{LINE SEPARATOR}", "/* */", "\U000e0001"]
    literals = ", ".join(map(format_literal, texts))
    assert "\n" not in literals
    for version in (5, 25):
        assert query(f"CYPHER {version} RETURN {literals}") == [texts]

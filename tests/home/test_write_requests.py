from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from graphrec import Engine
from graphrec.domain.source_names import SourceNames
from graphrec.errors import UnavailableError
from graphrec.home.key_scope import ForbiddenRowError
from graphrec.home.write_requests import WriteRequest, store_requests
from graphrec.ingest import ColumnOptions, Counts
from graphrec.progress import ignore_progress
from graphrec.store.demand_marks import enable_demand_marks
from graphrec.store.erasure import erase_from_graph
from graphrec.store.event_writes import EventBatch
from graphrec.store.graph import disable_queries
from graphrec.store.retention import prune_context_events
from graphrec.store.source_names import apply_source_names
from tests.support.homes import get_connection_settings

VIEW = {"player": "p", "type": "view", "game": "g", "time": 1_700_000_000}


def make_request(*records, table="events", allowed_games=None):
    return WriteRequest(list(records), ColumnOptions(table), allowed_games)


def store_and_count_commits(engine, *requests):
    count_writes = partial(engine.home.graph.execute_write, lambda transaction: transaction.write_count)
    write_count = count_writes()
    return store_requests(engine.home, requests), count_writes() - write_count


def test_new_events_with_different_columns_share_one_commit(engine, query):
    reports, commit_count = store_and_count_commits(
        engine,
        make_request(VIEW | {"id": "1"}),
        make_request(VIEW | {"id": "2", "type": "purchase", "amount": "$4", "currency": "usd"}),
        make_request(
            {"id": "3", "user_id": 7, "event": "kill", "zone": "crypt"}, {"id": "4", "user_id": 7, "event": "x"}
        ),
    )
    assert ([report.total for report in reports], commit_count) == ([Counts(new=1), Counts(new=1), Counts(new=2)], 1)
    assert query("MATCH (p:Player)-[:DID]->(e) RETURN p.id, e.type, e.amount, e.zone ORDER BY e.id") == [
        ["p", "view", None, None],
        ["p", "purchase", 4, None],
        ["7", "kill", None, "crypt"],
        ["7", "x", None, None],
    ]


def test_each_request_gets_its_own_result_in_the_order_of_arrival(engine, query):
    purchase = VIEW | {"id": "order", "type": "purchase", "amount": 5}
    results, _ = store_and_count_commits(
        engine,
        make_request(VIEW, VIEW),
        make_request(VIEW),
        make_request(purchase | {"currency": "EUR"}),
        make_request(VIEW | {"id": "beside"}, purchase | {"amount": 9}),
        make_request({"type": "view"}),
        make_request(VIEW | {"id": "forbidden"}, allowed_games=["other"]),
        make_request({"id": "p", "age": 30}, table="players"),
        make_request({"id": "p", "age": 30}, {"id": "q"}, table="players"),
        make_request(purchase, allowed_games=["g"]),
    )
    assert isinstance(results.pop(5), ForbiddenRowError)
    assert [report.total for report in results] == [
        Counts(new=2),
        Counts(known=1),
        Counts(new=1),
        Counts(new=1, rejected=1),
        Counts(rejected=1),
        Counts(updated=1),
        Counts(new=1, known=1),
        Counts(known=1),
    ]
    assert [(rejection.line, rejection.cause) for report in results for rejection in report.rejections] == [
        (1, "the player's event 'order' is already stored with amount 5.0, which conflicts with 9.0"),
        (0, "player is missing"),
    ]
    assert query("MATCH (e:Event) RETURN count(e), collect(e.amount)") == [[4, [5]]]


def test_of_two_aliases_that_make_a_cycle_the_later_to_arrive_is_rejected(engine):
    reports, _ = store_and_count_commits(
        engine,
        make_request({"player": "a", "type": "alias", "subject": "b", "time": 1_700_000_009}),
        make_request({"player": "b", "type": "alias", "subject": "a", "time": 1_700_000_001}),
    )
    assert [report.total for report in reports] == [Counts(new=1), Counts(rejected=1)]


def test_what_another_connection_changed_applies_to_the_very_next_event(engine, graph, query):
    engine.add([VIEW])
    erase_from_graph(graph, ["first"], now=1_800_000_000_000_000)
    assert engine.add([VIEW | {"player": "first"}]).total == Counts(dropped=1)
    erase_from_graph(graph, ["second"], now=1_800_000_000_000_000)
    assert engine.add([VIEW | {"player": "second"}]).total == Counts(dropped=1)
    prune_context_events(graph, 1_750_000_000_000_000, ignore_progress)
    assert engine.add([VIEW | {"type": "kill"}]).total == Counts(dropped=1)
    apply_source_names(graph, SourceNames({"peek": "click"}), "another home", ignore_progress)
    engine.add([VIEW | {"id": "peek", "type": "peek"}])
    assert query("MATCH (e:Event {id: 'peek'}) RETURN e.type") == [["click"]]


def test_threads_of_two_engines_store_and_number_each_event_once(engine, address, query, tmp_path):
    enable_demand_marks(engine.home.graph)
    with Engine(tmp_path / "other", **get_connection_settings(address)) as other, ThreadPoolExecutor(8) as pool:

        def add_purchase(number):
            event = VIEW | {"id": number // 2, "type": "purchase"}
            return (other if number % 2 else engine).add([event]).total

        assert sum(pool.map(add_purchase, range(120)), Counts()) == Counts(new=60, known=60)
    assert sorted(query("MATCH ()-[did:DID]->() RETURN did.demand_sequence")) == [[number] for number in range(1, 61)]
    assert query("MATCH (game:Game) RETURN game.gains") == [[60]]


def test_an_outage_fails_every_waiting_request_and_stores_none(engine, query):
    engine.add([VIEW])
    with disable_queries():
        results = store_requests(engine.home, [make_request(VIEW | {"id": id}) for id in "ab"])
        with pytest.raises(UnavailableError):
            engine.add([VIEW | {"id": "c"}])
    assert list(map(type, results)) == [UnavailableError] * 2
    assert query("MATCH (e:Event) RETURN count(e)") == [[1]]


def test_a_games_first_event_takes_one_query_unless_another_game_has_its_match_key(engine):
    keys = {"alone": "one", "a": "two", "b": "two", "c": "two"}
    engine.add([{"id": id, "match_key": key} for id, key in keys.items()], "games")
    graph = engine.home.graph

    def create_event(game):
        events = EventBatch([{"player": "p", "id": game, "type": "view", "game": game}], "api")
        return events.create_by_one_query(graph, graph.writer_settings)

    assert (create_event("alone").outcomes, create_event("a")) == (["new"], None)

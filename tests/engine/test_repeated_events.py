"""Events that several loads bring are neither doubled nor lost."""

import pandas as pd
import pytest

from graphrec import GraphrecError
from graphrec.ingest import pipeline

HEADER = "player,type,game,time,amount"
ORDER, OTHER_ORDER = "p,purchase,a,2025-01-01 10:00,5", "q,purchase,b,2025-01-02 10:00,7"


@pytest.fixture
def load_rows(engine, tmp_path):
    """Return a function that writes rows to a new file, loads it, and returns the counts."""

    def load_file(*rows, header=HEADER):
        path = tmp_path / f"events-{len(list(tmp_path.glob('events-*')))}.csv"
        path.write_text("\n".join([header, *rows, ""]))
        return engine.load(path).total

    return load_file


def test_an_undo_keeps_an_order_that_another_load_holds(engine, load_rows):
    load_rows(ORDER, OTHER_ORDER)
    load_rows(ORDER)
    assert engine.data.undo(engine.data.loads()[0].id) == 1
    assert [event["amount"] for event in engine.export("p").events] == [5]
    [second] = engine.data.loads()
    assert (second.events, engine.data.undo(second.id), engine.status().events) == (1, 1, 0)


def test_an_undo_keeps_an_order_that_a_live_request_also_sent(engine, load_rows):
    load_rows(ORDER, OTHER_ORDER)
    engine.add([dict(zip(HEADER.split(","), ORDER.split(","), strict=True))])
    assert (engine.data.undo(engine.data.loads()[0].id), engine.status().events) == (1, 1)


def test_loading_an_unchanged_file_again_is_the_same_load(engine, load_rows, tmp_path):
    load_rows(ORDER)
    engine.load(tmp_path / "events-0.csv")
    [load] = engine.data.loads()
    assert engine.data.undo(load.id) == 1


def test_an_undo_and_a_catalogue_update_delete_nothing_that_a_user_added(engine, load_rows, query):
    engine.add([{"id": "listed", "price": 1}], "games")
    load_rows(ORDER, OTHER_ORDER)
    query("MATCH (p:Player {id: 'p'}), (g:Game {id: 'a'}) CREATE (p)-[:WISHES]->(g)")
    query("MATCH (g:Game) WHERE g.id IN ['b', 'listed'] SET g.note = 'mine'")
    query("MATCH (e:Event {player: 'q'}) CREATE (e)-[:FLAGGED]->(:Case)")
    [load] = engine.data.loads()
    with pytest.raises(GraphrecError, match="FLAGGED relationship"):
        engine.data.undo(load.id)
    query("MATCH ()-[edge:FLAGGED]->() DELETE edge")
    assert engine.data.undo(load.id) == 2
    engine.add([{"id": "listed", "price": 2}], "games")
    assert query("MATCH ()-[edge:WISHES]->() RETURN count(edge)") == [[1]]
    assert query("MATCH (g:Game {note: 'mine'}) RETURN count(g)") == [[2]]


@pytest.mark.parametrize("column", ["coupon", "id", "currency"])
def test_an_export_with_one_more_column_repeats_its_events(engine, load_rows, column):
    load_rows(ORDER, ORDER, OTHER_ORDER)
    rows = [f"{row},X{index}" for index, row in enumerate([ORDER, ORDER, ORDER, OTHER_ORDER])]
    counts = load_rows(*rows, header=f"{HEADER},{column}")
    assert (counts.new, counts.known, engine.status().events) == (1, 3, 4)
    assert load_rows(*rows, header=f"{HEADER},{column}").known == 4
    assert load_rows(ORDER, ORDER, ORDER).known == 3


def test_rows_that_differ_in_more_than_an_added_column_are_separate_events(engine, load_rows):
    header = f"{HEADER},subject,level"
    load_rows(f"{ORDER},,", "p,kill,a,2025-01-01 10:00,,wolf,1", header=header)
    rows = [
        "p,purchase,a,2025-01-01 10:00,6,,",
        "p,kill,a,2025-01-01 10:00,,bear,1",
        "p,kill,a,2025-01-01 10:00,,wolf,2",
    ]
    assert load_rows(*rows, header=header).new == 3
    for id in ("order-1", "order-2", "1" * 32, "2" * 32):
        assert load_rows(f"{OTHER_ORDER},{id}", header=f"{HEADER},id").new == 1


def test_equal_rows_that_span_batches_are_all_stored_once(engine, load_rows, monkeypatch):
    monkeypatch.setattr(pipeline, "BATCH_ROWS", 3)
    assert load_rows(*(f"{ORDER},{index}" for index in range(20)), header=f"{HEADER},till").new == 20
    frame = pd.DataFrame([ORDER.split(",")] * 25, columns=HEADER.split(","))
    assert (engine.load(frame).total.new, engine.status().events) == (5, 25)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({"amount": 5}, {"amount": 50}, "with amount 5.0, which conflicts with 50.0"),
        ({"amount": 5, "currency": "USD"}, {"amount": 5, "currency": "JPY"}, "with currency 'USD'"),
        ({"quantity": 1}, {"quantity": 2}, "with quantity 1"),
        ({}, {"amount": 5}, "without an amount"),
    ],
)
def test_an_event_id_with_other_contents_is_reported_as_a_conflict(engine, first, second, cause):
    event = {"player": "p", "id": "order-1", "type": "purchase", "game": "a"}
    engine.add([event | first])
    assert cause in engine.add([event | second]).rejections[0].cause
    assert engine.add([event]).total.known == 1


def test_an_erased_id_is_removed_from_other_players_subjects_for_good(engine, load_rows, query):
    rows, header = (
        ["q,gift,2025-01-01,mage", "q,role,2025-01-01,mage", "mage,login,2025-01-01,"],
        "player,type,time,subject",
    )
    rows.append("q,gift,never,mage")
    engine.add([{"player": "q", "type": "view", "game": "g"}])
    load_rows(*rows, header=header)
    engine.erase("mage")
    load_rows(*rows, "r,duel,2025-01-02,mage", header=header)
    assert ["mage" in path.read_text() for path in engine.home.rejects_directory.glob("*/*.csv")] == [False, False]
    assert query("MATCH (e:Event) RETURN e.type, e.subject ORDER BY e.type") == [
        ["duel", None],
        ["gift", None],
        ["role", "mage"],
        ["view", None],
    ]

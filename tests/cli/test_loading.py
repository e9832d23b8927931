"""Loading exports through the commands and Python, into a real graph."""

import logging
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from graphrec.errors import InputError
from tests.support.homes import run_command

EVENTS_QUERY = "MATCH (event:Event) RETURN event.player, event.type, event.game, event.prop"


def test_event_rows_fill_only_what_the_catalogue_lacks_and_the_summary_says_how_they_were_read(engine, tmp_path):
    engine.add([{"id": "moss", "name": "Moss Valley"}, {"id": "fern", "price": 3}], "games")
    rows = ["ann,moss,buy,Moss,10,,x", "ann,fern,rate,Fern,20,80,x", "ann,fern,trailer,,,,x"]
    (path := tmp_path / "log.csv").write_text("\n".join(["userId,sku,action,title,price,stars,notes", *rows]))
    (empty_path := tmp_path / "empty.csv").touch()
    arguments = ["load", path, empty_path, "--map", "notes=", "--json"]
    summary = run_command(engine, *arguments, "--dry-run")["summary"]
    assert run_command(engine, *arguments)["summary"] == summary
    assert summary["sources"][0]["columns"] == {
        "userId": "player",
        "sku": "game",
        "action": "type",
        "title": "name of items that lack one",
        "price": "price of items that lack one",
        "stars": "rating of reviews",
        "notes": "ignored",
    }
    assert (summary["event_types"], summary["context_types"]) == ({"buy": "purchase", "rate": "review"}, {"trailer": 1})
    assert summary["rating_scale"].startswith("0 to 100") and "empty.csv: the file is empty" in summary["notes"][0]
    offers = {(offer.name, offer.price) for offer in engine.recommend("bob").items}
    assert offers == {("Moss Valley", 10), ("Fern", 3)}


def test_context_alone_loads_only_once_the_graph_has_something_to_learn_from(engine, query, tmp_path):
    (path := tmp_path / "telemetry.csv").write_text("player,type,game\nann,jump,moss\n")
    for load in (engine.load, engine.data.preview):
        with pytest.raises(InputError, match="nothing to learn from"):
            load(path)
    assert query(EVENTS_QUERY) == []
    engine.load(pd.DataFrame({"who": ["ann"], "sku": ["moss"]}), map={"who": "player"}, set={"type": "purchase"})
    assert engine.load(path).total.new == 1


def test_load_sync_and_add_take_the_same_options_and_store_one_event(engine, query, tmp_path, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", logging.root.handlers.copy())
    (directory := tmp_path / "exports").mkdir()
    (directory / "a.csv").write_text("who,sku,ts\nann,lamp,1767225600\n")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("CREATE TABLE a (who, sku, ts); INSERT INTO a VALUES ('ann', 'lamp', 1767225600)")
    flags = ["--map", "who=player", "--set", "game=moss", "--set", "type=purchase"]
    run_command(engine, "load", directory, "--table", "events", *flags)
    for source in (["folder", directory], ["sql", f"sqlite:///{tmp_path}/shop.db", "--table", "a"]):
        assert run_command(engine, "sync", *source, "--once", *flags).startswith("0 new, 1 already known")
    record = {"who": "ann", "sku": "lamp", "ts": 1767225600}
    assert engine.add([record], map={"who": "player"}, set={"game": "moss", "type": "purchase"}).total.known == 1
    assert query(EVENTS_QUERY) == [["ann", "purchase", "moss", "lamp"]]


def test_a_real_catalogue_in_two_files_loads_unedited_trains_and_filters_by_tag(engine, data):
    report = engine.load(data / "exports" / "kaggle")
    assert (report.tables["games"].new, report.total.rejected) == (99, 0)
    engine.train()
    offers = run_command(engine, "recommend", "ann", "--tag", "Tactical RPG", "--json")["items"]
    assert ("Blackguards", 9.99) in [(offer["name"], offer["price"]) for offer in offers]


def test_the_summary_adds_up_the_words_that_give_one_context_type(engine, tmp_path):
    (engine.home.path / "graphrec.toml").write_text('event_types.view = "context"')
    (path := tmp_path / "events.csv").write_text("player,type,game\np,view,g\np,view_event,g\np,view_event,h\np,play,g")
    assert run_command(engine, "load", path, "--dry-run", "--json")["summary"]["context_types"] == {"view_event": 3}

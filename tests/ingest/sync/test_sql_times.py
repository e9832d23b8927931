import time
from datetime import datetime

import pytest

from graphrec.ingest import Counts
from graphrec.ingest.sync import SqlTable
from graphrec.ingest.sync.sql import database
from tests.support.sync_runner import fetch_event_values, start_sync

SHORT_INTERVALS = {"every": "20ms", "lateness": "1ms"}


def parse_microseconds(text):
    return int(datetime.fromisoformat(text).timestamp()) * 1_000_000


@pytest.fixture(params=["postgres", "mariadb"])
def tokyo_database(request):
    """A URL whose sessions are at +09:00, a function that runs SQL, and the zoneless timestamp type."""
    url, execute_sql = request.getfixturevalue(request.param)
    if request.param == "postgres":
        return f"{url}?options=-c timezone%3DJST-9", execute_sql, "timestamp"
    return url, execute_sql, "datetime"


@pytest.mark.parametrize("column_type", ["{timestamp}", "varchar(30)"])
def test_a_zoneless_time_is_in_the_session_zone_and_keeps_the_id_of_its_csv_export(
    engine, tokyo_database, query, tmp_path, column_type
):
    url, execute_sql, timestamp = tokyo_database
    execute_sql(
        f"CREATE TABLE events (player text, type text, game text, time {column_type.format(timestamp=timestamp)})"
    )
    execute_sql("INSERT INTO events VALUES ('ann', 'view', 'g', '2024-01-01 09:00:00');" * 2)
    engine.sync.run(SqlTable(url, "events", cursor="time"), once=True)
    assert fetch_event_values(query, "time") == [parse_microseconds("2024-01-01T00:00Z")] * 2
    ids = fetch_event_values(query, "id")
    engine.data.undo(engine.sync.sources()[0].load)
    (export := tmp_path / "events.csv").write_text("player,type,game,time\n" + "ann,view,g,2024-01-01 09:00:00\n" * 2)
    engine.load(export)
    assert fetch_event_values(query, "id") == ids


def test_a_loader_and_a_catalogue_get_times_in_utc(engine, tokyo_database, query, tmp_path):
    url, execute_sql, timestamp = tokyo_database
    execute_sql(
        f"CREATE TABLE hits (who text, hit_at {timestamp}); INSERT INTO hits VALUES ('ann', '2024-01-01 09:00')"
    )
    execute_sql(f"CREATE TABLE games (id text, available_from date, available_until {timestamp})")
    execute_sql("INSERT INTO games VALUES ('a', '2024-01-02', '2099-01-01 09:00')")
    (loader := tmp_path / "hits.sql").write_text(
        "-- columns: who, hit_at\n-- table: events\nSELECT who AS player, 'hit' AS type, hit_at AS time FROM source"
    )
    engine.sync.run(SqlTable(url, "hits", loader=loader), once=True)
    engine.sync.run(SqlTable(url, "games"), once=True)
    assert fetch_event_values(query, "time") == [parse_microseconds("2024-01-01T00:00Z")]
    assert query("MATCH (game:Game) RETURN game.available_from, game.available_until") == [
        [parse_microseconds("2024-01-01T15:00Z"), parse_microseconds("2099-01-01T00:00Z")]
    ]


def test_a_loaders_event_ids_do_not_depend_on_the_session_zone(engine, postgres, tmp_path):
    url, execute_sql = postgres
    execute_sql("CREATE TABLE hits AS SELECT 'ann' AS who, timestamp '2024-01-01 09:00' AS hit_at")
    (loader := tmp_path / "hits.sql").write_text(
        "-- columns: who, hit_at\n-- table: events\n"
        "SELECT unnest([NULL, hit_at]) AS id, who AS player, 'hit' AS type, hit_at AS time, _row FROM source"
    )
    for zone, expected_counts in (("UTC", Counts(new=2)), ("Asia/Tokyo", Counts(known=2))):
        source = SqlTable(f"{url}?options=-c timezone%3D{zone}", "hits", loader=loader)
        assert engine.sync.run(source, once=True) == expected_counts


def test_the_url_can_set_a_mysql_sessions_zone(engine, mariadb, query):
    url, execute_sql = mariadb
    execute_sql("CREATE TABLE events AS SELECT 'ann' AS player, 'x' AS type, timestamp '2024-01-01 09:00:00' AS time")
    engine.sync.run(SqlTable(f"{url}?init_command=SET time_zone%3D'%2B01:00'", "events"), once=True)
    assert fetch_event_values(query, "time") == [parse_microseconds("2024-01-01T08:00Z")]


def test_daylight_saving_applies_and_a_time_with_a_zone_is_unchanged(engine, postgres, query):
    url, execute_sql = postgres
    execute_sql("CREATE TABLE events (player text DEFAULT 'a', type text DEFAULT 'x', time text)")
    execute_sql("INSERT INTO events (time) VALUES ('2024-03-31 01:59'), ('2024-03-31 03:00'), ('2024-07-01T12:00Z')")
    engine.sync.run(SqlTable(f"{url}?options=-c timezone%3DEurope/Berlin", "events"), once=True)
    expected_times = ["2024-03-31T00:59Z", "2024-03-31T01:00Z", "2024-07-01T12:00Z"]
    assert fetch_event_values(query, "time") == list(map(parse_microseconds, expected_times))


@pytest.mark.parametrize("column_type", ["timestamptz", "timestamp", "date"])
def test_infinity_is_no_limit_even_as_a_cursor(engine, postgres, monkeypatch, column_type):
    url, execute_sql = postgres
    monkeypatch.setattr(database, "PAGE_ROWS", 1)
    execute_sql(f"CREATE TABLE games (id text, available_from {column_type}, available_until {column_type})")
    execute_sql("""INSERT INTO games VALUES ('always', '-infinity', 'infinity'), ('never', 'infinity', 'infinity'),
               ('long', '0100-01-01 BC', '20000-01-01'), ('over', '-infinity', '-infinity')""")
    source = SqlTable(url, "games", cursor="available_until", **SHORT_INTERVALS)
    assert engine.sync.run(source, once=True) == Counts(new=4)
    execute_sql("INSERT INTO games VALUES ('later', NULL, '2999-01-01')")
    engine.sync.run(source, once=True)
    assert {offer.id for offer in engine.recommend("ann").items} == {"always", "long", "later"}


def fetch_times(query):
    return dict(query("MATCH (event:Event) RETURN toInteger(event.value), event.time"))


@pytest.mark.parametrize(("id_column", "cursor"), [("id", "id"), ("n", "n"), ("n", None)])
def test_an_undated_row_is_dated_at_receipt_after_the_backfill(engine, sqlite, query, id_column, cursor):
    url, execute_sql = sqlite
    execute_sql(f"CREATE TABLE events ({id_column}, player, type, value); INSERT INTO events VALUES (1, 'ann', 'x', 1)")
    source = SqlTable(url, "events", cursor=cursor, **SHORT_INTERVALS)
    engine.sync.run(source, once=True)
    execute_sql("INSERT INTO events VALUES (2, 'ann', 'x', 2)")
    started = time.time()
    engine.sync.run(source, once=True)
    times = fetch_times(query)
    assert times[1] is None and started <= times[2] / 1e6 <= time.time()
    assert engine.sync.run(source, once=True).new == 0
    assert engine.sync.run(source, once=True, from_start=True) == Counts(known=2)
    assert fetch_times(query) == times


@pytest.mark.parametrize("cursor", ["id", None])
def test_an_erased_players_new_row_is_stored_but_no_replayed_one(engine, sqlite, query, cursor):
    url, execute_sql = sqlite
    execute_sql("CREATE TABLE events (id, player, type, value); INSERT INTO events VALUES (1, 'ann', 'x', 1)")
    source = SqlTable(url, "events", cursor=cursor, every="20ms")
    engine.sync.run(source, once=True)
    execute_sql("INSERT INTO events VALUES (2, 'ann', 'x', 2)")
    engine.sync.run(source, once=True)
    execute_sql("INSERT INTO events VALUES (3, 'ann', 'x', 3)")  # unread at the erasure, as after a restore
    engine.erase("ann")
    with start_sync(engine, source) as wait_until:
        execute_sql("INSERT INTO events VALUES (4, 'bob', 'x', 4)")
        wait_until(lambda: fetch_event_values(query) == [4], "the other player's row to load")
        execute_sql("INSERT INTO events VALUES (5, 'ann', 'x', 5)")
        wait_until(lambda: fetch_event_values(query) == [4, 5], "the erased player's new row to load")
    engine.sync.run(source, once=True)
    engine.sync.run(source, once=True, from_start=True)
    assert fetch_event_values(query) == [4, 5]


def test_a_returning_erased_players_limits_are_stored_but_no_replayed_row(engine, sqlite, query):
    url, execute_sql = sqlite
    execute_sql("CREATE TABLE players (id, age, spending_cap, version); INSERT INTO players VALUES ('ann', 30, 500, 1)")
    source = SqlTable(url, "players", cursor="version")
    engine.sync.run(source, once=True)
    engine.erase("ann")
    assert engine.sync.run(source, once=True, from_start=True).dropped == 1
    execute_sql("UPDATE players SET age = 12, spending_cap = 5, version = 2")
    assert engine.sync.run(source, once=True).new == 1
    execute_sql("UPDATE players SET age = NULL, spending_cap = NULL, version = 3")
    assert engine.sync.run(source, once=True).updated == engine.sync.sources()[0].updated == 1
    assert query("MATCH (player:Player) RETURN player.age, player.spending_cap") == [[12, 5]]

from dataclasses import replace

import psycopg
import pytest

from graphrec.errors import InputError
from graphrec.ingest import Counts
from graphrec.ingest.sync import SqlTable
from graphrec.ingest.sync.sql import database
from tests.support.homes import run_command
from tests.support.postgres import PASSWORD
from tests.support.sync_runner import dump_sync_nodes, fetch_event_values, read_rejected_rows, start_sync

SHORT_INTERVALS = {"every": "20ms", "lateness": "1ms"}


@pytest.fixture(params=["postgres", "sqlite"])
def sql_database(request, monkeypatch):
    monkeypatch.setattr(database, "PAGE_ROWS", 2)
    return request.getfixturevalue(request.param)


def test_ties_nulls_and_identical_rows_each_load_exactly_once(engine, sql_database, query):
    url, execute_sql = sql_database
    execute_sql("CREATE TABLE events (player text, type text, time timestamptz, value int)")

    def insert_days(*days):
        times = [f"'2024-01-0{day}'" if day else "NULL" for day in days]
        rows = [f"('ann', 'x', {time}, {day})" for time, day in zip(times, days, strict=True)]
        execute_sql("INSERT INTO events VALUES " + ",".join(rows))

    source = SqlTable(url, "events", cursor="time", **SHORT_INTERVALS)
    insert_days(0, 0, 1, 2, 2, 2, 2, 3)
    assert engine.sync.run(source, once=True).new == 8
    insert_days(0, 3, 4)
    with start_sync(engine, source) as wait_until:
        wait_until(lambda: len(fetch_event_values(query)) == 11, "11 events")
        insert_days(4, 4, 0)
        wait_until(lambda: len(fetch_event_values(query)) == 14, "14 events")
    assert engine.sync.run(source, once=True, from_start=True) == Counts(known=14)
    assert fetch_event_values(query) == [0, 0, 0, 0, 1, 2, 2, 2, 2, 3, 3, 4, 4, 4]


def test_rows_that_a_loader_makes_identical_stay_apart_and_old_ones_are_not_read_again(
    engine, sql_database, query, tmp_path
):
    url, execute_sql = sql_database
    (loader := tmp_path / "hits.sql").write_text(
        "-- columns: who\n-- table: events\nSELECT who AS player, 'hit' AS type FROM source"
    )
    table = 'Odd "name"; DROP TABLE x --'
    quoted = '"Odd ""name""; DROP TABLE x --"'
    execute_sql(f'CREATE TABLE {quoted} ("Row %s:n" int, who text)')
    source = SqlTable(url, table, cursor="Row %s:n", loader=loader, **SHORT_INTERVALS)
    for number in range(5):
        execute_sql(f"INSERT INTO {quoted} VALUES ({number}, 'ann')")
        counts = engine.sync.run(source, once=True)
        assert counts.new == 1 and counts.known <= 2
    assert engine.sync.run(source, once=True, from_start=True) == Counts(known=5)


@pytest.mark.parametrize("cursor", [None, "changed"])
def test_a_catalogue_row_that_changes_and_changes_back_is_updated(engine, sql_database, query, cursor):
    url, execute_sql = sql_database
    execute_sql(
        "CREATE TABLE shop (sku text, cents int, changed int); INSERT INTO shop VALUES ('a', 100, 1), ('b', 900, 2)"
    )
    select = "SELECT sku AS id, cents / 100 AS price, changed FROM shop WHERE sku NOT LIKE ':x%' -- all"
    price_query = "MATCH (g:Game) RETURN g.price ORDER BY g.id"
    with start_sync(engine, SqlTable(url, query=select, cursor=cursor, into="games", **SHORT_INTERVALS)) as wait_until:
        for changed, price in enumerate((1, 2, 1), 3):
            execute_sql(f"UPDATE shop SET cents = {price}00, changed = {changed if cursor else 1} WHERE sku = 'a'")
            wait_until(lambda: query(price_query) == [[price], [9]], f"the price {price}")  # noqa: B023


@pytest.mark.parametrize("cursor", ["id", "time"])
def test_a_row_that_commits_long_after_later_ones_and_a_restart_is_not_missed(
    engine, postgres_url, postgres, query, cursor
):
    url, execute_sql = postgres
    execute_sql(
        "CREATE TABLE events (id serial, player text DEFAULT 'a', type text, time timestamptz DEFAULT now(), value int)"
    )
    source = SqlTable(url, "public.events", cursor=cursor, **SHORT_INTERVALS)
    with psycopg.connect(postgres_url) as slow_connection:
        [(early_id,)] = slow_connection.execute("SELECT 0")  # it has begun, but has no transaction id until it writes
        for value in (2, 3, 4):
            execute_sql(f"INSERT INTO events (type, value) VALUES ('x', {value})")
            assert engine.sync.run(source, once=True).new == 1
        slow_connection.execute(f"INSERT INTO events (id, type, value) VALUES ({early_id}, 'x', 1)")
    runs = [engine.sync.run(source, once=True) for _ in range(3)]
    assert (fetch_event_values(query), runs[-1]) == ([1, 2, 3, 4], Counts(known=1))


def test_a_row_within_the_lateness_loads_and_a_bad_one_is_rejected_once(engine, sqlite, query):
    url, execute_sql = sqlite
    execute_sql(
        "CREATE TABLE events (id, player, type, value); INSERT INTO events VALUES (8,'a','x','bad'), (9,'a','x',9)"
    )
    with start_sync(engine, SqlTable(url, "events", cursor="id", every="20ms")) as wait_until:
        wait_until(lambda: fetch_event_values(query) == [9], "the valid row to load")
        execute_sql("INSERT INTO events VALUES (1, 'a', 'x', 1)")
        wait_until(lambda: fetch_event_values(query) == [1, 9], "the late row to load")
    assert read_rejected_rows(engine).count('"events","8",') == 1


def test_a_row_dated_far_ahead_hides_no_later_one(engine, postgres, query):
    url, execute_sql = postgres
    execute_sql("CREATE TABLE games (id text, at timestamp); INSERT INTO games VALUES ('ahead', '2999-01-01')")
    for game in "abc":
        execute_sql(f"INSERT INTO games VALUES ('{game}', now())")
        engine.sync.run(SqlTable(url, "games", cursor="at", **SHORT_INTERVALS), once=True)
    assert engine.status().games == 4


def test_a_table_that_is_emptied_and_renumbered_is_read_again(engine, sqlite, query):
    url, execute_sql = sqlite
    execute_sql("CREATE TABLE events (n, player, type); INSERT INTO events VALUES (7, 'a', 'x')")
    with start_sync(engine, SqlTable(url, "events", cursor="n", **SHORT_INTERVALS)) as wait_until:
        wait_until(lambda: query("MATCH (c:Cursor {key: 'floor'}) RETURN c"), "the watermark to be saved")
        execute_sql("DELETE FROM events; INSERT INTO events VALUES (1, 'b', 'x'), (2, 'c', 'x')")
        wait_until(lambda: fetch_event_values(query, "player") == ["a", "b", "c"], "the renumbered rows to load")


def test_an_unavailable_database_is_retried(engine, postgres_url, postgres, query, caplog):
    url, execute_sql = postgres
    execute_sql("CREATE DATABASE away")
    with psycopg.connect(postgres_url.removesuffix("postgres") + "away") as connection:
        connection.execute("CREATE TABLE events AS SELECT 'a' AS player, 'x' AS type, 1 AS value")
    with start_sync(engine, SqlTable(url.removesuffix("postgres") + "away", "events", **SHORT_INTERVALS)) as wait_until:
        wait_until(lambda: fetch_event_values(query) == [1], "the first row to load")
        execute_sql("ALTER DATABASE away ALLOW_CONNECTIONS false")
        execute_sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'away'")
        wait_until(
            lambda: engine.sync.sources()[0].state == "waiting" and "not currently accepting" in caplog.text,
            "the outage to be reported",
        )
        execute_sql("ALTER DATABASE away ALLOW_CONNECTIONS true")
        with psycopg.connect(postgres_url.removesuffix("postgres") + "away") as connection:
            connection.execute("INSERT INTO events VALUES ('a', 'x', 2)")
        wait_until(
            lambda: fetch_event_values(query) == [1, 2] and engine.sync.sources()[0].state == "running",
            "the source to recover",
        )


def test_permanent_errors_raise_with_their_cause(engine, sql_database):
    url, execute_sql = sql_database
    execute_sql("CREATE TABLE events (player text, type text); CREATE TABLE other (a int)")
    source = SqlTable(url, "events")
    invalid_sources = {
        "nothing": replace(source, table="nothing"),
        "no column when": replace(source, cursor="when"),
        "cannot be the player's id": replace(source, cursor="player"),
        "--into": replace(source, table="other"),
        "either a table or a query": replace(source, query="SELECT 1"),
        "refused": SqlTable(url, query="DELETE FROM events RETURNING *"),
        "does not exist|no SQLite file": replace(source, url=url + "x"),
        "should look like": replace(source, url="not a URL"),
    }
    for cause, invalid_source in invalid_sources.items():
        with pytest.raises(InputError, match=cause):
            engine.sync.run(invalid_source)


def test_the_password_comes_from_the_environment_or_a_file_and_shows_nowhere(
    engine, postgres_url, postgres, query, monkeypatch, tmp_path
):
    url, execute_sql = postgres
    execute_sql("CREATE TABLE events AS SELECT 'a' AS player, 'x' AS type")
    monkeypatch.setenv("GRAPHREC_SQL_PASSWORD", f"{PASSWORD}-wrong")
    for source_url, cause in (
        (postgres_url, "out of the URL"),
        (f"{url}?password={PASSWORD}", "out of"),
        (url, "authentication"),
    ):
        with pytest.raises(InputError, match=cause) as raised:
            engine.sync.run(SqlTable(source_url, "events"))
        assert PASSWORD not in str(raised.value) + dump_sync_nodes(query)
    monkeypatch.delenv("GRAPHREC_SQL_PASSWORD")
    (tmp_path / "secret").write_text(PASSWORD + "\n")
    monkeypatch.setenv("GRAPHREC_SQL_PASSWORD_FILE", str(tmp_path / "secret"))
    assert run_command(engine, "sync", "sql", url, "--table", "events", "--once").startswith("1 new")

from dataclasses import replace

import pytest

from graphrec.errors import InputError
from graphrec.ingest.sync import SqlTable
from tests.support.sync_runner import fetch_event_values, start_sync

CREATE_EVENTS = "CREATE TABLE events (id serial, player text DEFAULT 'ann', type text DEFAULT 'jump', value int)"


@pytest.mark.parametrize(
    ("mistake", "expected_message"),
    [
        ("password", "Access denied.*1045.*GRAPHREC_SQL_PASSWORD"),
        ("database", "shopx.*1044"),
        ("table", "none.*1146"),
        ("column", "Unknown column.*1054"),
        ("syntax", "syntax.*1064"),
        ("option", "no_such_option"),
    ],
)
def test_a_mistake_ends_the_source_with_its_cause(engine, mariadb, monkeypatch, mistake, expected_message):
    url, execute_sql = mariadb
    execute_sql(CREATE_EVENTS)
    monkeypatch.setattr("graphrec.ingest.sync.runner._ONCE_RETRY_TIMEOUT_SECONDS", 0.1)  # a retry then fails quickly
    if mistake == "password":
        monkeypatch.setenv("GRAPHREC_SQL_PASSWORD", "wrong")
    source = {
        "password": SqlTable(url, "events"),
        "database": SqlTable(url + "x", "events"),
        "table": SqlTable(url, "none"),
        "column": SqlTable(url, query="SELECT player, kind FROM events"),
        "syntax": SqlTable(url, query="SELECT FROM"),
        "option": SqlTable(url + "?no_such_option=1", "events"),
    }[mistake]
    with pytest.raises(InputError, match=expected_message) as raised:
        engine.sync.run(source, once=True)
    assert ("PASSWORD" in str(raised.value)) == (mistake == "password")


@pytest.mark.parametrize("scheme", ["mysql", "mariadb"])
def test_a_url_needs_no_driver_name_and_a_password_may_be_any_text(engine, mariadb, monkeypatch, scheme):
    url, execute_sql = mariadb
    execute_sql(f"{CREATE_EVENTS}; INSERT INTO events (value) VALUES (1), (2)")
    execute_sql("CREATE OR REPLACE USER other IDENTIFIED BY '密码é'; GRANT SELECT ON shop.* TO other")
    monkeypatch.setenv("GRAPHREC_SQL_PASSWORD", "密码é")
    url = url.replace("mysql+pymysql://reader", f"{scheme}://other")
    source = SqlTable(url, query="SELECT * FROM events WHERE player LIKE 'a%'", cursor="id")
    assert engine.sync.run(source, once=True).new == 2


def test_a_killed_connection_and_a_closed_port_are_retried(engine, mariadb, query, caplog, unused_port):
    url, execute_sql = mariadb
    execute_sql(f"{CREATE_EVENTS}; INSERT INTO events (value) VALUES (1)")
    source = SqlTable(url, "events", cursor="id", every="20ms")
    with start_sync(engine, source) as wait_until:
        wait_until(lambda: fetch_event_values(query) == [1], "the first row to load")
        execute_sql("KILL USER reader; INSERT INTO events (value) VALUES (2)")
        wait_until(
            lambda: fetch_event_values(query) == [1, 2] and "is unavailable" in caplog.text, "the source to reconnect"
        )
    with start_sync(engine, replace(source, url=f"mysql://reader@127.0.0.1:{unused_port}/shop")) as wait_until:
        wait_until(lambda: caplog.text.count("(error 2003)") > 1, "two failed connection attempts")


def test_a_zero_date_is_read_as_null(engine, mariadb, query):
    url, execute_sql = mariadb
    execute_sql("CREATE TABLE games (id text, available_until datetime); INSERT INTO games VALUES ('a', '0000-00-00')")
    engine.sync.run(SqlTable(url, "games"), once=True)
    assert [offer.id for offer in engine.recommend("ann").items] == ["a"]

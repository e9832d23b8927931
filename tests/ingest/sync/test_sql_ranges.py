import pytest

from graphrec.ingest import Counts
from graphrec.ingest.sync import SqlTable
from graphrec.ingest.sync.sql import database
from tests.support.sync_runner import fetch_event_values, start_sync


@pytest.fixture(autouse=True)
def _use_small_pages(monkeypatch):
    monkeypatch.setattr(database, "PAGE_ROWS", 20)


def advance_watermark(engine, source):
    """Run twice: the first run creates a checkpoint, and the second advances the watermark to it."""
    for _ in range(2):
        engine.sync.run(source, once=True)


def insert_values(execute_sql, values, columns="value"):
    execute_sql(f"INSERT INTO events ({columns}) VALUES " + ", ".join(f"({value})" for value in values))


@pytest.mark.parametrize(("kept_count", "added_count"), [(49, 1), (47, 2), (47, 3), (5, 45), (0, 60)])
def test_rows_with_reused_rowids_are_loaded(engine, sqlite, query, kept_count, added_count):
    url, execute_sql = sqlite
    execute_sql("CREATE TABLE events (id INTEGER PRIMARY KEY, player DEFAULT 'ann', type DEFAULT 'x', value)")
    insert_values(execute_sql, range(50))
    source = SqlTable(url, "events", cursor="id", lateness="1ms")
    advance_watermark(engine, source)
    execute_sql(f"DELETE FROM events WHERE id > {kept_count}")
    insert_values(execute_sql, range(50, 50 + added_count))
    counts = engine.sync.run(source, once=True)
    assert (counts.new, counts.rejected, fetch_event_values(query)) == (added_count, 0, list(range(50 + added_count)))
    assert engine.sync.run(source, once=True, from_start=True) == Counts(known=kept_count + added_count)


def test_a_reused_rowid_with_another_time_is_another_event(engine, sqlite, query):
    url, execute_sql = sqlite
    execute_sql("CREATE TABLE events (id INTEGER PRIMARY KEY, player DEFAULT 'ann', type DEFAULT 'x', time)")
    for day in ("'2024-01-01'", "'2024-01-02'"):
        execute_sql(f"DELETE FROM events; INSERT INTO events (time) VALUES ({day})")
        assert engine.sync.run(SqlTable(url, "events"), once=True) == Counts(new=1)


@pytest.mark.parametrize("outlier_count", [1, 30])
@pytest.mark.parametrize("database_name", ["sqlite", "postgres", "mariadb"])
def test_cursor_values_far_too_high_hide_no_later_row(engine, query, request, database_name, outlier_count):
    url, execute_sql = request.getfixturevalue(database_name)
    execute_sql("CREATE TABLE events (player char(1) DEFAULT 'a', type char(1) DEFAULT 'x', value int)")
    outliers = list(range(1_000_000, 1_000_000 + outlier_count))
    insert_values(execute_sql, [*range(50), *outliers])
    source = SqlTable(url, "events", cursor="value", every="20ms", lateness="1ms")
    advance_watermark(engine, source)
    insert_values(execute_sql, [50])
    counts = engine.sync.run(source, once=True)
    assert counts.new == 1 and counts.known < 50
    assert engine.sync.run(source, once=True) == Counts(known=1)


def test_a_running_source_finds_a_row_below_its_watermark(engine, sqlite, query):
    url, execute_sql = sqlite
    execute_sql("CREATE TABLE events (player DEFAULT 'a', type DEFAULT 'x', value)")
    insert_values(execute_sql, [1, 999])
    with start_sync(engine, SqlTable(url, "events", cursor="value", every="20ms", lateness="1ms")) as wait_until:
        wait_until(lambda: query("MATCH (cursor:Cursor {key: 'floor', position: '999'}) RETURN 1"), "the watermark")
        insert_values(execute_sql, [2])
        wait_until(lambda: fetch_event_values(query) == [1, 2, 999], "the row below the watermark to load")


def test_merged_ranges_find_a_late_row_and_ignore_a_new_column(engine, sqlite, query, monkeypatch):
    monkeypatch.setattr(database, "PAGE_ROWS", 1)
    url, execute_sql = sqlite
    execute_sql("CREATE TABLE events (player DEFAULT 'a', type DEFAULT 'x', value)")
    insert_values(execute_sql, range(0, 280, 2))
    source = SqlTable(url, "events", cursor="value", lateness="1ms")
    advance_watermark(engine, source)
    insert_values(execute_sql, [3])
    assert engine.sync.run(source, once=True).new == 1
    execute_sql("ALTER TABLE events ADD COLUMN subject")
    assert engine.sync.run(source, once=True) == Counts(known=1)


def test_a_source_resumes_from_a_stored_watermark_without_ranges(engine, sqlite, query):
    url, execute_sql = sqlite
    execute_sql("CREATE TABLE events (player DEFAULT 'a', type DEFAULT 'x', value)")
    insert_values(execute_sql, [1, 5, 9])
    source = SqlTable(url, "events", cursor="value", lateness="1ms")
    advance_watermark(engine, source)
    query("MATCH (cursor:Cursor) WHERE NOT cursor.key IN ['floor', 'mark'] DELETE cursor")
    assert engine.sync.run(source, once=True) == Counts(known=1)
    insert_values(execute_sql, [2])
    assert engine.sync.run(source, once=True).new == 1

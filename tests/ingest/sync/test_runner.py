import os
import signal
import subprocess
import sys

import pytest

from graphrec.engine import Engine
from graphrec.errors import InputError
from graphrec.ingest import Counts
from graphrec.ingest.sync import Folder, KafkaTopic, SqlTable
from tests.support.homes import build_environment, get_connection_settings, run_command
from tests.support.polling import wait_until
from tests.support.sync_runner import fetch_event_values, read_rejected_rows, start_sync


@pytest.fixture
def directory(tmp_path):
    (directory := tmp_path / "exports").mkdir()
    (directory / "events.csv").write_text("player,type,value\nann,jump,1\nann,jump,2\n")
    return directory


def test_each_run_is_one_load_that_can_be_undone_and_read_again(engine, directory, query):
    engine.sync.run(Folder(directory), once=True)
    [status] = engine.sync.sources()
    assert (status.name, status.state, status.new, status.lag) == (f"folder:{directory}", "stopped", 2, 0)
    assert [(load.id, load.source) for load in engine.data.loads()] == [(status.load, status.name)]
    assert engine.data.undo(status.load) == 2
    assert engine.sync.run(Folder(directory), once=True) == Counts()
    assert engine.sync.run(Folder(directory), once=True, from_start=True) == Counts(new=2)
    assert run_command(engine, "sync", "status", "--json")[0]["new"] == 4
    assert "stopped" in run_command(engine, "sync", "status")


def test_a_stored_source_without_updated_and_lost_counts_reads_as_zero(engine, directory, query):
    engine.sync.run(Folder(directory), once=True)
    query("MATCH (source:Source) REMOVE source.updated, source.lost")
    assert [(status.new, status.updated, status.lost) for status in engine.sync.sources()] == [(2, 0, 0)]
    engine.sync.run(Folder(directory), once=True)
    assert query("MATCH (source:Source) RETURN source.updated, source.lost") == [[0, 0]]


def test_a_running_source_goes_back_to_the_cursors_of_a_graph_that_was_replaced(engine, directory, query):
    with start_sync(engine, Folder(directory, every="20ms")) as wait_for_sync:
        wait_for_sync(
            lambda: query("MATCH (c:Cursor) RETURN c") and engine.sync.sources()[0].state == "running",
            "the first cursor to be saved",
        )
        query("MATCH (s:Source), (n:Event|Cursor) SET s.saves = 0 DETACH DELETE n")
        (directory / "events-2.csv").write_text("player,type,value\nann,jump,3\n")
        wait_for_sync(lambda: fetch_event_values(query) == [1, 2, 3], "both files to load")


def test_an_idle_source_takes_no_write_lock_and_a_dead_one_shows_as_silent(engine, directory, graph, query):
    engine.sync.run(Folder(directory), once=True)
    graph.execute_write(lambda transaction: engine.sync.run(Folder(directory), once=True))
    query("MATCH (s:Source) SET s.stopped = false, s.heartbeat = 0")
    assert engine.sync.sources()[0].state == "silent"


def test_the_retention_setting_prunes_old_context_events(engine, address, directory, query):
    (directory / "events.csv").write_text("player,type,game,time\nann,jump,g,2020-01-01\nann,purchase,g,2020-01-01\n")
    with Engine(engine.home.path, retention="30d", **get_connection_settings(address)) as pruning_engine:
        assert pruning_engine.sync.run(Folder(directory), once=True).new == 2
    assert fetch_event_values(query, "type") == ["purchase"]


def test_no_write_path_saves_an_erased_players_rejected_rows(engine, directory):
    (directory / "events.csv").write_text("player,type,value\nZoë K,x,bad\nZoë K,x,1,2\nbob,x,bad\n")
    (directory / "events.jsonl").write_text(
        '{"player":"ann","type":"view","game":"g"}\n{"player":"Zo\\u00eb K","type":}\n'
    )
    (directory / "players.csv").write_text("id,age\nZoë K,-1\n")
    engine.load(directory)
    assert engine.erase("Zoë K").set_aside_rows == 4
    assert engine.load(directory).total.rejected == engine.sync.run(Folder(directory), once=True).rejected == 5
    assert engine.add([{"player": "Zoë K", "type": "x", "value": "bad"}, {"player": ["Zoë K"]}]).set_aside is None
    assert "Zo" not in read_rejected_rows(engine) and read_rejected_rows(engine).count("bob") == 3


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_command_cleanly(engine, directory, query, signal_number):
    arguments = [sys.executable, "-m", "graphrec", "sync", "folder", str(directory)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, env=os.environ | build_environment(engine), **pipes) as process:
        try:
            wait_until(
                lambda: fetch_event_values(query) or process.poll() is not None, "the command to store events or exit"
            )
        finally:
            process.send_signal(signal_number)
        stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stdout[:6], "Traceback" in stderr) == (0, "2 new,", False)
    assert engine.sync.sources()[0].state == "stopped"


@pytest.mark.parametrize(
    ("source", "module", "extra"),
    [(KafkaTopic("t", "127.0.0.1:1"), "confluent_kafka", "kafka"), (SqlTable("sqlite:///x", "t"), "sqlalchemy", "sql")],
)
def test_a_missing_extra_names_its_pip_install(engine, monkeypatch, source, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install 'graphrec\[{extra}\]'"):
        engine.sync.run(source)

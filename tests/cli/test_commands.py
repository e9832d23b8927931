import socket
import subprocess
import sys

import pytest

from tests.support.homes import run_command, run_subprocess

GAME = "emberwatch"


def test_help_imports_nothing_heavy():
    script = "import sys, graphrec.cli; print(*{'numpy', 'neo4j', 'pydantic', 'rich', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"


def test_a_character_outside_the_output_encoding_is_escaped(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "games.csv").write_text("id,name\ng,Café\n", encoding="utf-8")
    result = run_subprocess(engine, "load", "--dry-run", tmp_path / "games.csv")
    assert (result.returncode, "Caf\\xe9" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "expected_advice"),
    [
        (["load", "absent.csv"], "no file or directory absent.csv"),
        (["recommend", "--all"], "--out FILE"),
        (["train", "--horizon", "soon"], "write it like"),
        (["db", "stop"], "does not manage"),
    ],
)
def test_an_error_is_one_line_that_says_what_to_do(engine, arguments, expected_advice):
    result = run_subprocess(engine, *arguments)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert expected_advice in result.stderr


def test_a_port_in_use_is_reported_before_any_work(engine):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run_subprocess(engine, "serve", "--port", listener.getsockname()[1])
    assert (result.returncode, "already in use" in result.stderr) == (1, True)


def test_a_dry_run_shows_rows_and_stores_nothing(engine, tmp_path):
    file = tmp_path / "events.csv"
    file.write_text("Player;Type;Game;Time\n007;Purchase;a;1700000000\n")
    assert "2023-11-14 22:13:20" in run_command(engine, "load", file, "--dry-run")
    assert run_command(engine, "load", file, "--dry-run", "--json")["samples"][0]["rows"][0]["player"] == "007"
    assert run_command(engine, "status", "--json")["events"] == 0
    assert run_command(engine, "load", file, "--json")["new"] == 1
    assert [load["events"] for load in run_command(engine, "loads", "list", "--json")] == [1]


def test_names_reach_the_terminal_as_plain_text(engine):
    engine.add([{"id": "a", "name": "[red]Anvil[/red]\x1b[2J"}], "games")
    assert "[red]Anvil[/red] [2J" in run_command(engine, "recommend", "p")


def test_every_read_command_prints_text_and_json(studio):
    prop = studio.recommend("p0001", game=GAME).items[0]
    game = studio.playtime.overview().most_played[0]
    expected_outputs = {
        ("recommend", "p0001", "--game", GAME): prop.name,
        ("similar", game.game): studio.similar(game.game).items[0].name,
        ("shelves", "p0001"): "Because you",
        ("explain", "p0001", prop.id, "--game", GAME): prop.reasons[0],
        ("plan", "p0001", prop.id, "--game", GAME): prop.name,
        ("portrait", "p0001"): "tastes",
        ("status",): "hybridrank",
        ("playtime", "stars", game.game, 100000): "5",
        ("playtime", "predict", "p0001", game.game): game.name,
        ("playtime", "histogram", game.game): game.name,
        ("playtime", "overview"): game.name,
        ("players", "export", "p0001"): "purchase",
    }
    for arguments, expected_text in expected_outputs.items():
        assert expected_text in run_command(studio, *arguments), arguments
        assert expected_text in str(run_command(studio, *arguments, "--json")), arguments

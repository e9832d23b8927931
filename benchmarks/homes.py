"""Homes for the real data sets: one per data set, reused by later benchmarks."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import neo4j

from benchmarks.measuring import SubprocessRun, run_python
from graphrec import Engine
from graphrec.domain.players import Players
from graphrec.settings import SETTINGS_FILE_NAME
from tests.support.histories import read_all_histories

HOMES_DIRECTORY = Path(os.environ.get("GRAPHREC_BENCHMARK_HOMES") or Path(tempfile.gettempdir(), "graphrec-benchmarks"))
INPUT_FILES = {
    "lol": [("lol/game", "native")],
    "steam": [("steam/train.csv", "steam-200k"), ("steam/steam.csv", "steam-store")],
    "amazon": [("amazon/events.csv", "native")],
    "calendar": [("calendar/store", "native")],
    "movies": [("movies/events.csv.gz", "native")],
    "friends": [("friends/events.csv", "native"), ("friends/friends.csv", "native")],
}
DEFAULT_AGE = 18
"""The Steam catalogue has age limits, and its players have no ages."""


def get_data_path(path: str) -> Path:
    """Return `path` resolved against GRAPHREC_DATA. Exit if that variable is not set."""
    if not (data_directory := os.environ.get("GRAPHREC_DATA")):
        raise SystemExit("Set GRAPHREC_DATA to the directory of the real data sets.")
    return Path(data_directory, path)


def build_command_environment(engine: Engine) -> dict[str, str]:
    """Return the environment variables for a subprocess that uses the home of `engine`."""
    return os.environ | {"GRAPHREC_HOME": str(engine.home.path), "GRAPHREC_RULES__DEFAULT_AGE": str(DEFAULT_AGE)}


def create_neo4j_driver(engine: Engine) -> neo4j.Driver:
    """Return a new Neo4j driver for the database of `engine`."""
    address = engine.home.graph.address
    return neo4j.GraphDatabase.driver(address.uri, auth=(address.username, address.password))


def run_command(engine: Engine, *arguments: object) -> SubprocessRun:
    """Run `graphrec` with `arguments` on the home of `engine`, and return its duration, peak memory and output."""
    return run_python("-m", "graphrec", *arguments, environment=build_command_environment(engine))


@contextmanager
def open_benchmark_home(name: str, *, fresh: bool = False) -> Iterator[Engine]:
    """Yield an engine on the benchmark home `name`, which is deleted first if `fresh`. Stop its Neo4j on exit."""
    if "NEO4J_URI" in os.environ:
        raise SystemExit("Unset NEO4J_URI: the benchmarks write to their own databases.")
    if fresh and (HOMES_DIRECTORY / name).exists():
        Engine(HOMES_DIRECTORY / name).data.stop()
        shutil.rmtree(HOMES_DIRECTORY / name)
    with Engine(HOMES_DIRECTORY / name, rules={"default_age": DEFAULT_AGE}) as engine:
        try:
            yield engine
        finally:
            engine.data.stop()


@contextmanager
def open_data_set(name: str, *, trained: bool = False) -> Iterator[Engine]:
    """Yield an engine with the data set `name` loaded, and with a serving model if `trained`."""
    with open_benchmark_home(name) as engine:
        marker_file = engine.home.path / "loaded"
        if not marker_file.exists():
            for path, loader in INPUT_FILES[name]:
                run_command(engine, "load", get_data_path(path), "--loader", loader)
            marker_file.touch()
        if trained and engine.home.models.get_serving_version() is None:
            run_command(engine, "train", *(["--horizon", "5m"] if name == "lol" else []))
        yield engine


@contextmanager
def open_data_set_copy(name: str) -> Iterator[Engine]:
    """Yield an engine on a copy of the trained data set `name`, for a benchmark that writes to it."""
    with open_data_set(name, trained=True) as engine:
        source_directory = engine.home.path
    with tempfile.TemporaryDirectory(dir=HOMES_DIRECTORY) as directory:
        shutil.copytree(source_directory, directory, dirs_exist_ok=True)
        Path(directory, SETTINGS_FILE_NAME).write_text(f"rules.default_age = {DEFAULT_AGE}\n")
        with open_benchmark_home(Path(directory).name) as engine:
            yield engine


def read_all_players(engine: Engine, game: str | None = None) -> Players:
    """Return all players' histories over the games, or over the props of `game`."""
    histories = read_all_histories(engine.home.graph)
    return histories.to_players(engine.serving.read_snapshot().get_items(game), now=None)

"""The data and model for `graphrec demo`."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time
from pathlib import Path

from graphrec.cli.demo_shop import DemoShop, is_demo_shop_set_up, set_up_demo_shop, simulate_demo_shop
from graphrec.cli.demo_warm_up import warm_up_process
from graphrec.engine import Engine
from graphrec.errors import InputError
from graphrec.settings import SETTINGS_FILE_NAME
from graphrec.simulator import add_friendships, simulate_studio
from graphrec.simulator.catalogue import list_franchises
from graphrec.simulator.tables import concatenate_tables
from graphrec.store.files import write_atomically
from graphrec.store.server.config import QUICK_START_FLAGS

_PLAYER_COUNT = 900
"""Enough for every model to learn, and few enough for a Neo4j that has just started to load in seconds."""
_SOURCE_NAME = "simulated-studio"
_STORED_LIST_LENGTH = 5
_SETTINGS = """[graph]
item_relationships = ["IN_FRANCHISE"]

[[games.shelves]]
title = "More from your franchises"
strategy = "same-franchise"
"""
EXAMPLE_COMMANDS = (
    "graphrec shelves p0001",
    "graphrec recommend p0001 --strategy same-franchise",
    "graphrec recommend p0001 --game emberwatch",
    "graphrec recommend f0001 --game lantern-isles --placement shop --country BR",
    "graphrec campaigns list",
    "graphrec revenue --game lantern-isles",
    "graphrec browser",
)


def prepare_demo(engine: Engine) -> None:
    """Load and train a simulated studio, with a store and two live games, unless an earlier run has done so.

    The simulated history ends on the date of the first run, which is stored in the home's `demo` file.
    """
    home = engine.home
    with ThreadPoolExecutor(1, "graphrec-demo-warm-up") as pool:
        warm_up = None
        if home.owns_server and not (home.path / "neo4j").exists():
            warm_up = pool.submit(warm_up_process)
            home.server.start(home.progress, extra_flags=QUICK_START_FLAGS)
        end = datetime.combine(_ensure_marker(engine), time(), UTC)
        if is_demo_shop_set_up(engine):  # It comes last, so an interrupted run is repeated.
            return
        shop = _load_demo(engine, end)
        if warm_up:
            warm_up.result()
    engine.train()
    engine.recommend_all(n=_STORED_LIST_LENGTH, write_graph=True)
    set_up_demo_shop(engine, shop)


def _ensure_marker(engine: Engine) -> date:
    """Mark the home as a demo's, and return its history's end date. Raise `InputError` if it holds other data."""
    marker = engine.home.path / "demo"
    status = engine.status()
    stored_date = _read_marker(marker)
    end_date = stored_date or _find_demo_load_date(engine)
    if (status.players or status.games) and end_date is None:
        raise InputError(
            f"The graph of {engine.home.path} already holds data, which the demo would mix with its own. "
            "Set GRAPHREC_HOME to a new directory."
        )
    end_date = end_date or datetime.now(UTC).date()
    if stored_date is None:
        _write_file(marker, end_date.isoformat())
    return end_date


def _load_demo(engine: Engine, end: datetime) -> DemoShop:
    home = engine.home
    seed = home.settings.seed
    home.progress("Simulating a studio")
    studio = add_friendships(simulate_studio(seed, _PLAYER_COUNT, end=end), seed)
    shop = simulate_demo_shop(seed, end)
    with tempfile.TemporaryDirectory() as temporary_directory:
        source_directory = Path(temporary_directory, _SOURCE_NAME)
        concatenate_tables(studio, shop.tables).write_parquet(source_directory)
        engine.load(source_directory)
    home.graph.execute_unlocked_write("demo/franchises", franchises=list_franchises(studio.games))
    if not (home.path / "strategies/same-franchise.cypher").exists():
        engine.strategies.add_example("same-franchise")
    if not (home.path / SETTINGS_FILE_NAME).exists():
        _write_file(home.path / SETTINGS_FILE_NAME, _SETTINGS)
    return shop


def _write_file(path: Path, text: str) -> None:
    try:
        write_atomically(path, text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _read_marker(marker: Path) -> date | None:
    """Return the end date of the simulated history, or None if `marker` is missing or damaged."""
    try:
        return date.fromisoformat(marker.read_text().strip())
    except OSError, ValueError:
        return None


def _find_demo_load_date(engine: Engine) -> date | None:
    """Return the day of the demo's first load, which recovers a damaged marker."""
    if not (engine.home.path / "demo").is_file():
        return None
    loads = engine.data.loads()
    return min((load.started.date() for load in loads if Path(load.source).name == _SOURCE_NAME), default=None)

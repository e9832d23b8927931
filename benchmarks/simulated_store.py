"""The simulated store that the benchmarks of large inputs share: loaded and trained once, and reused by later runs.

python -m benchmarks.simulated_store [PLAYERS]    # builds it, and the store of a tenth of its size
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.homes import HOMES_DIRECTORY, open_benchmark_home, run_command
from benchmarks.measuring import SubprocessRun
from graphrec import Engine, simulator

FULL_PLAYER_COUNT = 1_000_000
_PLAYERS_PER_GAME = 10
_EVENTS_PER_PLAYER = 9
"""Besides the acquisition of the game that everyone owns."""


@dataclass(frozen=True)
class SimulatedStore:
    """A loaded and trained home. At full size it has a million players, 100,000 games and ten million events."""

    engine: Engine
    player_count: int
    setup_runs: dict[str, SubprocessRun]
    """The runs of `load` and `train`. Empty if an earlier run of the benchmarks built the home."""

    @property
    def game_count(self) -> int:
        return self.player_count // _PLAYERS_PER_GAME

    def read_column(self, table: str, column: str) -> pa.ChunkedArray:
        """Return the values of `column` in the input file of `table`, without nulls."""
        return pq.read_table(self.engine.home.path / "files" / f"{table}.parquet", columns=[column])[column].drop_null()


@contextmanager
def open_simulated_store(player_count: int) -> Iterator[SimulatedStore]:
    """Yield the store of `player_count` players, which is built first unless it exists."""
    name = f"store-{player_count}"
    marker_file = HOMES_DIRECTORY / name / "trained"
    with open_benchmark_home(name, fresh=not marker_file.exists()) as engine:
        setup_runs = {}
        if not marker_file.exists():
            _write_input_files(engine.home.path / "files", player_count)
            run_command(engine, "db", "start")
            setup_runs["load"] = run_command(engine, "load", engine.home.path / "files")
            setup_runs["train"] = run_command(engine, "train")
            marker_file.touch()
        run_command(engine, "db", "start")
        yield SimulatedStore(engine, player_count, setup_runs)


def _write_input_files(output_directory: Path, player_count: int) -> None:
    """Write the store's tables, and one more of events, by which every player owns the first game."""
    tables = simulator.simulate_store(
        player_count, player_count // _PLAYERS_PER_GAME, _EVENTS_PER_PLAYER * player_count
    )
    tables.write_parquet(output_directory)
    acquisition = {"type": "acquire", "game": tables.games["id"][0], "time": pc.min(tables.events["time"])}
    columns = {name: pa.repeat(value, player_count) for name, value in acquisition.items()}
    pq.write_table(pa.table({"player": tables.players["id"], **columns}), output_directory / "events-gifts.parquet")


if __name__ == "__main__":
    full_count = int(sys.argv[1]) if sys.argv[1:] else FULL_PLAYER_COUNT
    for count in (full_count // 10, full_count):
        with open_simulated_store(count) as store:
            for step, run in store.setup_runs.items():
                print(f"{count:,} players: {step}: {run.seconds:.0f} s, {run.peak_mb:,.0f} MB", flush=True)

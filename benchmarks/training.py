"""The time and memory of `train` on lol, and the memory of the commands that read every event, at two data sizes."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.homes import build_command_environment, get_data_path, open_benchmark_home, open_data_set, run_command
from benchmarks.measuring import BenchmarkResult, SubprocessRun, run_python
from graphrec import simulator

_RELEASE_TRAINING_SECONDS = 134
_MAX_TRAINING_MB = 2000
_MAX_MEMORY_GROWTH = 1.5
_SAMPLE_EVENT_COUNT = 80_000
"""`train.sample`, just under each catalogue's events at the smaller size, so that both sizes are over the bound."""
_COMMANDS = (
    "evaluate --strategy slim",
    "evaluate --game lol --horizon 5m --strategy item-cf",
    "bundles --game lol",
    "playtime overview",
)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    """Yield the results. The model of lol that is trained here stays in service for the later groups."""
    with open_data_set("lol") as engine:
        engine.status()  # Starts Neo4j, which is not part of the measurement.
        run = run_command(engine, "train", "--horizon", "5m")
    remark = "Beside the release's recorded time."
    yield BenchmarkResult("lol: train", run.seconds, _RELEASE_TRAINING_SECONDS, 2, run.peak_mb, remark=remark)
    yield BenchmarkResult("lol: train, memory", run.peak_mb, _MAX_TRAINING_MB, 1, run.peak_mb, "MB", "Beside a limit.")

    tenth_runs, full_runs = (run_commands(tenths) for tenths in (1, 10))
    for command, tenth, full in zip(_COMMANDS, tenth_runs, full_runs, strict=True):
        remark = f"Beside a tenth of the events. {full.seconds:.0f} s and {tenth.seconds:.0f} s."
        yield BenchmarkResult(command, full.peak_mb, tenth.peak_mb, 1 / _MAX_MEMORY_GROWTH, full.peak_mb, "MB", remark)


def run_commands(tenths: int) -> list[SubprocessRun]:
    """Load `tenths` tenths of two million events, half of them lol's and half simulated, and run `_COMMANDS`."""
    with open_benchmark_home("reports", fresh=True) as engine, tempfile.TemporaryDirectory() as temporary_directory:
        store_directory, lol_directory = (Path(temporary_directory, name) for name in ("store", "lol"))
        simulator.simulate_store(10_000 * tenths, 2_000, 100_000 * tenths).write_parquet(store_directory)
        lol_directory.mkdir()
        for table in get_data_path("lol/game").glob("*.csv"):
            shutil.copy(table, lol_directory)
        events = pq.read_table(get_data_path("lol/game/events-finished.parquet"))
        player_indices = pc.dictionary_encode(events["player"].combine_chunks()).indices.to_numpy()
        pq.write_table(events.filter(player_indices % 20 < tenths), lol_directory / "events.parquet")
        for directory in (store_directory, lol_directory):
            run_command(engine, "load", directory)
        environment = build_command_environment(engine) | {"GRAPHREC_TRAIN__SAMPLE": str(_SAMPLE_EVENT_COUNT)}
        return [run_python("-m", "graphrec", *command.split(), environment=environment) for command in _COMMANDS]

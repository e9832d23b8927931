"""Large inputs: a simulated store of a million players beside a tenth of it, and a player with a long history.

python -m benchmarks.growth [PLAYERS]

The rows of `audiences` and `store_pages` are measured here too, on the same store.
"""

import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import audiences, store_pages
from benchmarks.homes import get_data_path, open_data_set_copy, run_command
from benchmarks.load_generator import LoadTestResult, run_load_test
from benchmarks.measuring import BenchmarkResult, SubprocessRun, time_call, track_peak_memory
from benchmarks.simulated_store import FULL_PLAYER_COUNT, SimulatedStore, open_simulated_store
from benchmarks.workloads import build_recommendation_path, sample_player_ids
from graphrec import Engine
from graphrec.cli.server_process import ServerProcess, spawn_server
from graphrec.simulator import END

_MAX_MEMORY_MB = 6000
_RELEASE_BATCH_SECONDS = 431
"""`recommend --all` at full size in the release 5ca285f, on another machine."""
_PEER_PLAYER_COUNT = 5_000
_HEAVY_PLAYER = "heavy-player"
_HEAVY_PLAYER_EVENT_COUNT = 10_000


def run_benchmarks(player_count: int = FULL_PLAYER_COUNT) -> Iterator[BenchmarkResult]:
    """Yield the results for the store of `player_count` players, and then those of a heavy player's props on lol."""
    with open_simulated_store(player_count // 10) as tenth:
        tenth_runs = tenth.setup_runs | {"recommend --all": _recommend_to_all(tenth)}
    with open_simulated_store(player_count) as store:
        batch_run = _recommend_to_all(store)
        yield from _compare_with_tenth(store.setup_runs | {"recommend --all": batch_run}, tenth_runs)
        yield from _compare_batch_with_peers(store, batch_run)
        yield from audiences.compare_with_batch(store, batch_run)
        yield from store_pages.compare_latencies(store)
        yield from measure_heavy_player(store.engine, None, store.engine.home.path / "files" / "events.parquet")
    with open_data_set_copy("lol") as engine:
        yield from measure_heavy_player(engine, "lol", min(get_data_path("lol/game").glob("events*.parquet")))


def _recommend_to_all(store: SimulatedStore) -> SubprocessRun:
    output_file = store.engine.home.path / "lists.parquet"
    return run_command(store.engine, "recommend", "--all", "--out", output_file, "--now", END.isoformat())


def _compare_with_tenth(
    runs: dict[str, SubprocessRun], tenth_runs: dict[str, SubprocessRun]
) -> Iterator[BenchmarkResult]:
    for step, run in runs.items():
        if tenth_run := tenth_runs.get(step):
            remark = "Beside ten times a tenth's."
            yield BenchmarkResult(f"store: {step}", run.seconds, 10 * tenth_run.seconds, 1, run.peak_mb, remark=remark)
    peak_mb = max(run.peak_mb for run in runs.values())
    yield BenchmarkResult(
        f"store: memory of {', '.join(runs)}", peak_mb, _MAX_MEMORY_MB, 1, peak_mb, "MB", "Beside a limit."
    )


def _compare_batch_with_peers(store: SimulatedStore, run: SubprocessRun) -> Iterator[BenchmarkResult]:
    label = "store: recommend --all"
    if store.player_count == FULL_PLAYER_COUNT:
        remark = "Beside the release on another machine."
        yield BenchmarkResult(label, run.seconds, _RELEASE_BATCH_SECONDS, 3, run.peak_mb, remark=remark)
    remark = f"Beside implicit's top ten from factors in memory: its time for {_PEER_PLAYER_COUNT:,} players, scaled."
    yield BenchmarkResult(label, run.seconds, _time_peer_lists(store), 1, run.peak_mb, remark=remark)


def _time_peer_lists(store: SimulatedStore) -> float:
    """Return the seconds that `implicit` takes to rank the games for all players. No factor's value changes that."""
    from implicit.cpu.als import AlternatingLeastSquares

    rng = np.random.default_rng(0)
    holdings = sparse.csr_matrix(sparse.eye_array(_PEER_PLAYER_COUNT, store.game_count))
    with threadpool_limits(1, "blas"):  # As implicit requires, since it has its own threads.
        peer = AlternatingLeastSquares()
        peer.user_factors = rng.standard_normal((_PEER_PLAYER_COUNT, peer.factors), np.float32)
        peer.item_factors = rng.standard_normal((store.game_count, peer.factors), np.float32)
        seconds, _ = time_call(lambda: peer.recommend(np.arange(_PEER_PLAYER_COUNT), holdings, N=10))
    return seconds * store.player_count / _PEER_PLAYER_COUNT


def measure_heavy_player(engine: Engine, game: str | None, events_file: Path) -> Iterator[BenchmarkResult]:
    """Yield the latency of a player whose history is the start of `events_file`, and its effect on other players'.

    The lists are of the props of `game`, or with None of games.
    """
    events = pa.table(next(pq.ParquetFile(events_file).iter_batches(_HEAVY_PLAYER_EVENT_COUNT)))
    events = events.select([name for name in events.column_names if name not in ("id", "player")])
    engine.load(events.append_column("player", pa.repeat(_HEAVY_PLAYER, len(events))))
    player_ids = [id for id in sample_player_ids(engine) if id != _HEAVY_PLAYER]
    heavy_path, *paths = (build_recommendation_path(id, game) for id in (_HEAVY_PLAYER, *player_ids))
    with spawn_server(engine, GRAPHREC_TRAIN__EVERY="never") as api, track_peak_memory(api.process.pid) as peak:
        run_load_test(api.client, [heavy_path, *paths[::-1]], 4, seconds=6)
        heavy = run_load_test(api.client, [heavy_path], 1, seconds=2)
        usual = run_load_test(api.client, paths[::2], 1, seconds=6)
        contended = _run_contended_load_test(api, heavy_path, paths[1::2])
    label = f"{'props' if game else 'games'}: a player of {len(events):,} events"
    remark = "Beside a usual player."
    yield BenchmarkResult(label, heavy.median_ms, usual.median_ms, 1 / 3, peak.mb, "ms", remark)
    remark = "Beside the same without that player, who asks once a second."
    yield BenchmarkResult(f"{label}: others' p99", contended.p99_ms, usual.p99_ms, 1 / 1.5, peak.mb, "ms", remark)


def _run_contended_load_test(api: ServerProcess, heavy_path: str, paths: list[str]) -> LoadTestResult:
    """Return a load test of `paths`, during which `heavy_path` is requested once per second."""
    stop_event = threading.Event()

    def request_periodically() -> None:
        while not stop_event.wait(1):
            api.client.get(heavy_path).raise_for_status()

    thread = threading.Thread(target=request_periodically)
    thread.start()
    try:
        return run_load_test(api.client, paths, 1, seconds=6)
    finally:
        stop_event.set()
        thread.join()


if __name__ == "__main__":
    for result in run_benchmarks(*map(int, sys.argv[1:])):
        print(result, flush=True)

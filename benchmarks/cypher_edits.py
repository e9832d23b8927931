"""What following changes of the catalogue, by graphrec and in Cypher, costs on a simulated one under live writes.

python -m benchmarks.cypher_edits [GAME_COUNT]
"""

import sys
import threading
import time
from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np
import pyarrow as pa

from benchmarks.homes import create_neo4j_driver, open_benchmark_home
from benchmarks.measuring import BenchmarkResult, time_call, track_peak_memory
from graphrec import Engine
from graphrec.home.edit_checks import CHECK_INTERVAL_SECONDS

_TAGS_PER_GAME = 8
_ROUND_COUNT = 30
_EDIT_DEADLINE_SECONDS = 60


def _build_games(game_count: int) -> pa.Table:
    tag_codes = np.random.default_rng(0).zipf(1.3, (game_count, _TAGS_PER_GAME)) % 500
    ids = [f"game-{index}" for index in range(game_count)]
    tags = [[f"tag-{code}" for code in codes] for codes in tag_codes.tolist()]
    return pa.table({"id": ids, "name": ids, "price": np.full(game_count, 9.99), "tags": tags})


def _add_view(engine: Engine, index: int) -> None:
    engine.add([{"id": str(index), "player": f"player-{index}", "type": "view", "game": "game-1"}])


def _time_list(engine: Engine) -> float:
    return time_call(lambda: engine.recommend("player-0"))[0]


def run_benchmarks(game_count: int = 100_000) -> Iterator[BenchmarkResult]:
    """Yield the cost of a check after graphrec's own writes, and the delay and the list latency after an edit."""
    with open_benchmark_home("cypher-edits", fresh=True) as engine, track_peak_memory() as peak:
        engine.load(_build_games(game_count))
        _add_view(engine, 0)
        first_list_seconds = _time_list(engine)
        write_seconds, check_seconds, list_seconds = [], [], []
        for index in range(1, _ROUND_COUNT):
            write_seconds.append(time_call(partial(_add_view, engine, index))[0])
            check_seconds.append(time_call(engine.home.read_edits)[0])
            list_seconds.append(_time_list(engine))
        label = f"a check for edits among {game_count:,} games, beside one event's write"
        yield BenchmarkResult(label, median(check_seconds), median(write_seconds), 0.5, peak.mb)

        change_seconds = []
        for price in range(1, 4):
            engine.add([{"id": "game-2", "price": price}], "games")
            change_seconds.append(_time_list(engine))
        label = "the first list after a change of a price, beside the first of the process"
        yield BenchmarkResult(label, median(change_seconds), first_list_seconds, 10, peak.mb)

        with create_neo4j_driver(engine) as driver:
            driver.execute_query("MATCH (game:Game {id: 'game-0'}) SET game.hidden = true")
        comparison = threading.Thread(target=engine.home.read_edits)
        start_time = time.perf_counter()
        comparison.start()
        busy_list_seconds = [_time_list(engine)]
        while comparison.is_alive():
            time.sleep(0.02)
            busy_list_seconds.append(_time_list(engine))
        delay_seconds = CHECK_INTERVAL_SECONDS + 2 * (time.perf_counter() - start_time)
        if not engine.home.get_catalogue().games.hidden.any():
            raise SystemExit("The edit did not count.")
        label = "the longest delay of an edit: one pause and two comparisons"
        yield BenchmarkResult(label, delay_seconds, _EDIT_DEADLINE_SECONDS, 1, peak.mb)
        label = "a list during a comparison, beside one at other times"
        remark = f"The slowest took {max(busy_list_seconds):.2f} s."
        yield BenchmarkResult(label, median(busy_list_seconds), median(list_seconds), 0.5, peak.mb, remark=remark)


if __name__ == "__main__":
    for result in run_benchmarks(*map(int, sys.argv[1:])):
        print(result, flush=True)

"""A store's other lists compared with a player's list. The group `growth` measures them on 100,000 games."""

import random
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator

import pyarrow as pa

from benchmarks.measuring import BenchmarkResult, time_call, track_peak_memory
from benchmarks.simulated_store import SimulatedStore

_CART_SIZE = 3
_RERANKED_COUNT = 200
_WARM_UP_ROUNDS = 100
_MEASURED_ROUNDS = 300
_LIST = "a player's list of 10"


def compare_latencies(store: SimulatedStore) -> Iterator[BenchmarkResult]:
    """Yield the median latency of `similar`, `cart` and `rerank`, each beside that of `recommend`.

    Each round times every call for one player, in a random order, so that a change of load affects all calls alike.
    The game of a page and those of a cart are drawn in proportion to their events, as traffic is. Half of the items to
    rerank are drawn that way, and half uniformly, as a search also finds games that nobody owns.
    """
    rng = random.Random(0)
    engine = store.engine
    players, all_games = store.read_column("players", "id"), store.read_column("games", "id")
    event_games = store.read_column("events", "game")

    def draw_ids(population: pa.ChunkedArray, count: int, drawn: dict[str, None]) -> dict[str, None]:
        while len(drawn) < count:
            drawn[rng.choice(population).as_py()] = None
        return drawn

    def build_calls() -> dict[str, Callable[[], object]]:
        [player] = draw_ids(players, 1, {})
        cart = list(draw_ids(event_games, _CART_SIZE, {}))
        matches = list(draw_ids(all_games, _RERANKED_COUNT, draw_ids(event_games, _RERANKED_COUNT // 2, {})))
        scores = [rng.expovariate() for _ in matches]
        return {
            _LIST: lambda: engine.recommend(player),
            "similar": lambda: engine.similar(cart[0], player=player),
            f"cart of {_CART_SIZE}": lambda: engine.cart(cart, player=player),
            f"rerank of {_RERANKED_COUNT}": lambda: engine.rerank(matches, scores=scores, player=player),
        }

    seconds_by_label = defaultdict[str, list[float]](list)
    with track_peak_memory() as peak:
        for _ in range(_WARM_UP_ROUNDS + _MEASURED_ROUNDS):
            calls = build_calls()
            for label in rng.sample(list(calls), len(calls)):
                seconds_by_label[label].append(time_call(calls[label])[0])
    median_ms = {label: 1000 * statistics.median(seconds_by_label[label][_WARM_UP_ROUNDS:]) for label in calls}
    list_ms = median_ms.pop(_LIST)
    for label, ms in median_ms.items():
        yield BenchmarkResult(f"{store.game_count:,} games: {label}", ms, list_ms, 1, peak.mb, "ms", f"Beside {_LIST}.")

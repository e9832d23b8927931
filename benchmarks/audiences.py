"""How many of the next week's buyers an audience holds, and its time and memory beside `recommend --all`.

python -m benchmarks.audiences quality

The group `growth` measures the time and the memory.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.homes import open_benchmark_home, run_command
from benchmarks.measuring import BenchmarkResult, SubprocessRun
from benchmarks.simulated_store import SimulatedStore
from graphrec.simulator import END
from graphrec.simulator.free_to_play_props import GAME, IDS, IS_PACK, IS_SKIN
from graphrec.simulator.scenarios import simulate_free_to_play

_TOP_FRACTION = 0.05
_MIN_LIFT = 5
_QUALITY_PLAYER_COUNT = 4_000
_MAX_MEMORY_MB = 2_000


def compare_with_batch(store: SimulatedStore, batch_run: SubprocessRun) -> Iterator[BenchmarkResult]:
    """Yield the time and the peak memory of the cheapest and the costliest audience, beside `recommend --all`."""
    game_ids = pc.value_counts(store.read_column("events", "game")).sort("descending", by="counts").field("values")
    common_id = store.read_column("games", "id")[0]  # Everyone owns it, so it has no audience.
    game_ids = game_ids.filter(pc.not_equal(game_ids, common_id))
    cases = (
        ("the best seller", game_ids[0], 1_000),
        ("the median game", game_ids[len(game_ids) // 2], round(_TOP_FRACTION * store.player_count)),
    )
    options = ("--out", store.engine.home.path / "audience.csv", "--now", END.isoformat())
    for description, game, n in cases:
        run = run_command(store.engine, "audience", game.as_py(), "-n", n, *options)
        label = f"audience: {n:,} of {store.player_count:,} players for {description}"
        yield BenchmarkResult(label, run.seconds, batch_run.seconds, 1, run.peak_mb, remark="Beside recommend --all.")
        yield BenchmarkResult(f"{label}: memory", run.peak_mb, _MAX_MEMORY_MB, 1, run.peak_mb, "MB", "Beside a limit.")


def measure_quality(seed: int = 0) -> bool:
    """Print the lift of each kind of prop in the simulated free-to-play game. Return True if each meets its target.

    Every active player buys boosters at the same odds, so no ranking reaches `_MIN_LIFT` for them. They are shown
    beside hindsight: the players who turn out to play most in that week.
    """
    tables, simulation = simulate_free_to_play(seed, _QUALITY_PLAYER_COUNT)
    next_events = _restore_guest_ids(simulation.simulate_days(day_count=7))
    buyers = defaultdict[str, set[str]](set)
    for event in next_events:
        if event["type"] == "purchase":
            buyers[event["prop"]].add(event["player"])
    n = round(_TOP_FRACTION * _QUALITY_PLAYER_COUNT)
    with open_benchmark_home("audience-quality", fresh=True) as engine:
        tables.write_parquet(engine.home.path / "files")
        engine.load(engine.home.path / "files")
        engine.train(strategies=["default", "popular"])
        audiences = {prop: engine.audience(prop, game=GAME, n=n, now=END) for prop in IDS}

    def compute_lift(player_ids_by_prop: Mapping[str, Sequence[str]]) -> float:
        found_count = sum(len(buyers[prop].intersection(ids)) for prop, ids in player_ids_by_prop.items())
        return found_count / sum(len(buyers[prop]) for prop in player_ids_by_prop) / _TOP_FRACTION

    lifts = {}
    boosters = IDS[~IS_PACK & ~IS_SKIN]
    for kind, props in {"packs": IDS[IS_PACK], "skins": IDS[IS_SKIN], "boosters": boosters, "all props": IDS}.items():
        lifts[kind] = compute_lift({prop: audiences[prop]["player"].to_pylist() for prop in props})
        expected_count = sum(pc.sum(audiences[prop]["score"]).as_py() for prop in props)
        found_count = lifts[kind] * _TOP_FRACTION * sum(len(buyers[prop]) for prop in props)
        print(
            f"{kind}: the top 5% hold {lifts[kind]:.1f} times their share of the next week's buyers. "
            f"That is {found_count:.0f} buyers, and their scores add up to {expected_count:.0f}."
        )
    most_active = Counter(event["player"] for event in next_events if event["type"] == "play").most_common(n)
    print(f"boosters, with hindsight: {compute_lift(dict.fromkeys(boosters, tuple(dict(most_active)))):.1f}.")
    return min(lifts["packs"], lifts["skins"], lifts["all props"]) >= _MIN_LIFT


def _restore_guest_ids(events: pa.Table) -> list[dict[str, Any]]:
    """Return `events` as rows, with a player who signs in among them under the guest id that the engine knows."""
    rows = events.select(["player", "type", "prop", "subject"]).to_pylist()
    guest_ids = {row["player"]: row["subject"] for row in rows if row["type"] == "alias"}
    return [row | {"player": guest_ids.get(row["player"], row["player"])} for row in rows]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["quality", *seed]:
            sys.exit(0 if measure_quality(*map(int, seed)) else 1)
        case _:
            raise SystemExit(__doc__)

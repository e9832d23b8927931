"""How often the holdout's 95% interval covers the planted gain of the simulated free-to-play game.

python -m benchmarks.holdout [RUNS [PLAYERS ...]]    the report's code on arrays, beside a plain Welch interval
python -m benchmarks.holdout live [PLAYERS]          one run through Neo4j and real requests

The true gain is a run's revenue minus that of the same simulation without offers.
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from datetime import timedelta
from itertools import batched
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import ttest_ind

from benchmarks.homes import open_benchmark_home
from graphrec import Engine
from graphrec.domain.arrays import Floats
from graphrec.domain.catalogue import Catalogue
from graphrec.domain.currencies import Currencies
from graphrec.domain.durations import DAY
from graphrec.domain.eligibility import Filters
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.domain.timestamps import get_timestamp
from graphrec.experiments.holdout import HOLDOUT_NAME, Holdout, compute_entrant_values
from graphrec.experiments.results import ConfidenceInterval
from graphrec.experiments.revenue_totals import RevenueTotals
from graphrec.experiments.sales import RevenueScope
from graphrec.request_types import RankingQuery, RecommendationRequest, Recommendations
from graphrec.simulator import END, simulate_free_to_play
from graphrec.simulator.free_to_play_props import GAME, IDS, IS_PACK
from graphrec.simulator.free_to_play_simulation import FreeToPlaySimulation
from graphrec.store.experiments import FirstEntry
from graphrec.store.histories import HistoryTables
from tests.support.shared_batch import recommend_in_one_batch

DAY_COUNT = 14
SCHEDULES = ((0.02, 0.02), (0.05, 0.05), (0.2, 0.2), (0.05, 0.2))
"""The holdout's fraction in the first week, and in the second."""
RATES = {"USD": 1.0, "BRL": 0.18, "JPY": 0.007, "PLN": 0.26}
PACKS = IDS[IS_PACK].tolist()
START_TIME = get_timestamp(END)

type Entries = dict[str, FirstEntry]


def get_account(player: str) -> str:
    """Return the account that the simulated id `player` signs in to."""
    return player.removeprefix("guest-")


def select_payments(events: pa.Table) -> pa.Table:
    """Return the real-money purchases among `events`, under their accounts' ids, with times in microseconds."""
    payments = events.filter(pc.field("currency").isin(list(RATES)))
    columns = {name: payments[name] for name in ("type", "game", "prop", "amount", "currency")}
    accounts = pa.array(map(get_account, payments["player"].to_pylist()), pa.string())
    return pa.table({"player": accounts, "time": payments["time"].cast(pa.int64()), **columns})


def compute_amounts(payments: pa.Table) -> Floats:
    """Return each payment in US dollars."""
    return payments["amount"].to_numpy() * np.array([RATES[code] for code in payments["currency"].to_pylist()])


def simulate_outcomes(simulation: FreeToPlaySimulation) -> tuple[list[pa.Table], Entries]:
    """Return the payments with every pack offered for the first 0, 1 and 2 weeks, and each account's first request."""
    entries: Entries = {}

    def offer_packs(players: list[str]) -> list[list[str]]:
        for player in players:
            entries.setdefault(get_account(player), FirstEntry(START_TIME, player))
        return [PACKS] * len(players)

    never = deepcopy(simulation).simulate_days(day_count=DAY_COUNT)
    first_week = simulation.simulate_days(offer_packs, 7)
    second_weeks = (deepcopy(simulation).simulate_days(policy, 7) for policy in (None, offer_packs))
    outcomes = [never, *(pa.concat_tables([first_week, second_week]) for second_week in second_weeks)]
    return list(map(select_payments, outcomes)), entries


def apply_holdout(outcomes: Sequence[pa.Table], entries: Entries, schedule: Sequence[float]) -> pa.Table:
    """Return each player's payments from the outcome that a holdout with the rising fractions `schedule` gives them.

    Simulated players do not affect each other, so this equals a simulation of that holdout.
    """
    week_counts = np.searchsorted(schedule, compute_entrant_values(entries, entries), side="right")
    accounts = pa.array(list(entries))
    return pa.concat_tables(
        payments.filter(pc.field("player").isin(accounts.filter(week_counts == week_count)))
        for week_count, payments in enumerate(outcomes)
    )


def compute_interval(payments: pa.Table, entries: Entries, schedule: Sequence[float]) -> ConfidenceInterval | None:
    """Return the interval of the gain that the revenue report gives."""
    games = Items([Item(GAME)], currencies=Currencies("USD", RATES))
    catalogue = Catalogue(games, {GAME: {id: Item(id) for id in IDS}})
    changes = [(START_TIME + index * 7 * DAY, fraction) for index, fraction in enumerate(schedule)]
    totals = RevenueTotals(catalogue, RevenueScope(), Holdout.from_changes(changes))
    totals.add_players(HistoryTables(pa.table({"id": list(entries)}), payments).to_arrays(), {HOLDOUT_NAME: entries})
    gain = totals.build_report().gain
    assert gain is not None
    return gain.interval


def compute_welch_interval(payments: pa.Table, entries: Entries, fraction: float) -> ConfidenceInterval:
    """Return Welch's interval for the difference per player, times the number of players outside the holdout."""
    player_indices = pc.index_in(payments["player"], pa.array(list(entries))).to_numpy()
    revenue = np.bincount(player_indices, compute_amounts(payments), len(entries))
    is_held_out = compute_entrant_values(entries, entries) < fraction
    other, held = revenue[~is_held_out], revenue[is_held_out]
    low, high = ttest_ind(other, held, equal_var=False).confidence_interval()
    return ConfidenceInterval(*(len(other) * value for value in (other.mean() - held.mean(), low, high)))


def describe_coverage(runs: Sequence[tuple[ConfidenceInterval | None, float]]) -> str:
    """Return how often the intervals of (interval, true gain) pairs cover the truth, and lie wholly above zero.

    A run without an interval is left out of both.
    """
    covered = [interval.low <= truth <= interval.high for interval, truth in runs if interval]
    above_zero = [interval.low > 0 for interval, _ in runs if interval]
    if not covered:
        return "no interval"
    return f"covers {np.mean(covered):.1%} of {len(covered)}, above zero in {np.mean(above_zero):.1%}"


def measure_coverage(run_count: int, player_count: int) -> None:
    """Print the coverage for each of `SCHEDULES`, with the planted gain and with none."""
    runs = defaultdict(list)
    lifts, payer_counts = [], []
    for seed in range(run_count):
        _, simulation = simulate_free_to_play(seed, player_count, DAY_COUNT, later_day_count=DAY_COUNT)
        outcomes, entries = simulate_outcomes(simulation)
        control = outcomes[0]
        control_revenue = compute_amounts(control).sum()
        payer_counts.append(len(control["player"].unique()))
        for schedule in SCHEDULES:
            payments = apply_holdout(outcomes, entries, schedule)
            true_gain = compute_amounts(payments).sum() - control_revenue
            lifts.append(true_gain / control_revenue)
            for case, case_payments, truth in (("planted gain", payments, true_gain), ("no gain", control, 0.0)):
                runs[schedule, case, "graphrec"].append((compute_interval(case_payments, entries, schedule), truth))
                if len(set(schedule)) == 1:
                    runs[schedule, case, "Welch"].append(
                        (compute_welch_interval(case_payments, entries, schedule[0]), truth)
                    )
    print(
        f"{player_count:,} simulated players, {np.mean(payer_counts):,.0f} of whom pay in {DAY_COUNT} days; "
        f"the planted gain is {np.mean(lifts):+.0%}"
    )
    for (schedule, case, method), results in runs.items():
        fractions = ", then ".join(f"{fraction:.0%}" for fraction in dict.fromkeys(schedule))
        print(f"  holdout {fractions}, {case}, {method}: {describe_coverage(results)}", flush=True)


def simulate_live_day(engine: Engine, simulation: FreeToPlaySimulation, day: int) -> pa.Table:
    """Simulate one day on which every active player asks `engine` for packs. Store and return its events."""
    query = RankingQuery.from_arguments(GAME, filters=Filters(candidates=PACKS), now=END + timedelta(day))

    def fetch_offers(players: list[str]) -> list[list[str]]:
        offers = []
        for batch in batched(players, 100, strict=False):
            for response in recommend_in_one_batch(engine, [RecommendationRequest(id, query) for id in batch]):
                assert isinstance(response, Recommendations), response
                offers.append([offer.id for offer in response.items])
        return offers

    events = simulation.simulate_days(fetch_offers)
    engine.load(events)
    return events


def measure_live_run(player_count: int) -> None:
    """Print the report of one closed loop through Neo4j, beside the true revenue and gain."""
    tables, simulation = simulate_free_to_play(0, player_count, DAY_COUNT, later_day_count=DAY_COUNT)
    control = select_payments(deepcopy(simulation).simulate_days(day_count=DAY_COUNT))
    with (
        open_benchmark_home("holdout", fresh=True) as home_engine,
        Engine(home_engine.home.path, rates=RATES) as engine,
        tempfile.TemporaryDirectory() as table_directory,
    ):
        tables.write_parquet(Path(table_directory))
        engine.load(table_directory)
        engine.experiments.set_holdout(0.2, now=END)
        days = [select_payments(simulate_live_day(engine, simulation, day)) for day in range(DAY_COUNT)]
        report = engine.revenue(start_time=END)
    revenue = compute_amounts(pa.concat_tables(days)).sum()
    assert report.gain is not None
    print(f"Reported revenue {report.total.revenue:,.2f}, true {revenue:,.2f}")
    print(f"{report.gain.verdict} The true gain is {revenue - compute_amounts(control).sum():+,.2f}.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["live"]:
        measure_live_run(int(sys.argv[2]) if sys.argv[2:] else 5000)
    else:
        for size in map(int, sys.argv[2:] or ["2000", "10000"]):
            measure_coverage(int(sys.argv[1]) if sys.argv[1:] else 200, size)

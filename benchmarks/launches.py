"""Launches in a simulated closed loop: each list changes what is bought, and each purchase changes the next lists.

python -m benchmarks.launches [SEEDS]    the serving code on arrays, for props and for games
python -m benchmarks.launches live       one launch of props through Neo4j and real requests

A launch is measured by the fraction of its fans, among those who lack it, who have it in their top five. Revenue is
the simulator's expectation, given the lists. The exit code is 1 if a target is missed.
"""

import sys
import tempfile
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.homes import open_benchmark_home
from graphrec import Engine
from graphrec.domain.catalogue import Catalogue
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.learning.demand.baseline import attach_baseline
from graphrec.learning.demand.estimation import DemandEstimator
from graphrec.learning.demand.events import DemandEvents
from graphrec.learning.strategy import Model
from graphrec.ranking.live_demand import LiveDemand
from graphrec.request_types import MAX_N, RankingQuery, RecommendationRequest
from graphrec.serving.context import RequestContext, ServingSnapshot
from graphrec.serving.model_cache import ModelCache
from graphrec.settings import LaunchSettings
from graphrec.simulator.launch_shop import GAME, LIST_LENGTH, STEPS_PER_DAY, Launch, LaunchSimulation
from graphrec.store.histories import HistoryTables
from graphrec.store.model_registry import CatalogueManifest, ModelVersion
from graphrec.strategies import TrainingOptions, fit_strategies
from tests.support.replay import build_players
from tests.support.shared_batch import recommend_in_one_batch

MIN_HIT_REACH = 0.8
MAX_FLOP_RATIO = 0.5
"""A flop has sunk once its reach is at most this fraction of its reach at launch."""
MAX_REVENUE_LOSS = 0.01
FLOP_DAY_COUNT = 3
REVENUE_DAY_COUNT = 3
SWITCHED_OFF = LaunchSettings(follow_demand=False, exploration_share=0)

type ListSource = Callable[[list[str]], Sequence[Sequence[str]]]


class ArrayShop:
    """Serves the lists of `simulation` from its tables. `engine` supplies only the settings, and starts no Neo4j."""

    def __init__(self, engine: Engine, simulation: LaunchSimulation, models: dict[str, Model] | None = None) -> None:
        """Without `models`, they are trained on the events so far."""
        self._engine = engine
        self.simulation = simulation
        self.launch_settings = LaunchSettings()
        if models is None:
            players = build_players(simulation.build_tables(), simulation.game)
            models = attach_baseline(fit_strategies(players, ["default", "popular"], TrainingOptions()), players).models
        self._models = models
        version = ModelVersion(1, 0, 0, 0, (CatalogueManifest(simulation.game, {name: name for name in models}),))
        strategies = engine.serving.get_model_cache().custom_strategies
        self._model_cache = ModelCache(version, lambda _, name: models[name], models.__getitem__, strategies)

    def fork_shop(self, launches: Sequence[Launch], settings: LaunchSettings) -> ArrayShop:
        """Return an independent copy with the same models, in which `launches` go on sale."""
        shop = ArrayShop(self._engine, deepcopy(self.simulation), self._models)
        shop.simulation.launch_items(launches)
        shop.launch_settings = settings
        return shop

    def list_offers(self, player_ids: list[str], n: int = LIST_LENGTH) -> list[list[str]]:
        """Return the ids in the top `n` of each of `player_ids`, which ascend."""
        simulation, tables = self.simulation, self.simulation.build_tables()
        players = build_players(tables, simulation.game)
        items = players.items
        rows = {row.id: row for row in items.rows}
        catalogue = Catalogue(Items([Item(GAME)]), {GAME: rows}) if simulation.game else Catalogue(items, {})
        settings = self._engine.home.settings.model_copy(update={"launches": self.launch_settings})
        snapshot = ServingSnapshot(
            catalogue, self._model_cache, settings, None, None, (), partial(read_demand, players)
        )
        events = tables.events.filter(pc.field("player").isin(player_ids))
        events = events.set_column(2, "time", events["time"].cast(pa.int64()))
        histories = HistoryTables(pa.table({"id": player_ids}), events).to_arrays()
        context = RequestContext(snapshot, histories, RankingQuery(simulation.game, now=simulation.now))
        return [[items.ids[item] for item in row] for row in context.rank_items(n).item_indices.tolist()]

    def run_days(self, day_count: int, featured_item: str | None = None) -> float:
        """Simulate `day_count` days, and return their expected revenue. `featured_item` takes every last position."""

        def list_shown_offers(player_ids: list[str]) -> list[list[str]]:
            lists = self.list_offers(player_ids)
            return [ids if featured_item in (None, *ids) else [*ids[:-1], featured_item] for ids in lists]

        revenue_before = self.simulation.expected_revenue
        for _ in range(day_count * STEPS_PER_DAY):
            self.simulation.simulate_step(list_shown_offers)
        return self.simulation.expected_revenue - revenue_before

    def measure_reach(self, launch: Launch) -> float:
        """Return the reach of `launch` now."""
        return measure_reach(self.simulation, self.list_offers, launch)

    def measure_rank(self, launch: Launch) -> float:
        """Return the median rank of `launch` among its fans who lack it."""
        lists = self.list_offers(self.simulation.list_fans(launch), MAX_N)
        return float(np.median([ids.index(launch) + 1 for ids in lists]))


def read_demand(players: Players, model_cache: ModelCache, items: Items, now: int) -> LiveDemand:
    """Return the demand that the events of `players` show, as a server would read it from the graph."""
    baseline = model_cache.get_demand_baseline(items.game)
    estimator = DemandEstimator.from_baseline(baseline, items)
    sales, impressions = (
        events.select_rows((events.time > baseline.end_time) & ~np.isin(events.time, baseline.seen_times))
        for events in (DemandEvents.from_sales(players), DemandEvents.from_types(players, {"impression"}))
    )
    return LiveDemand.from_events(
        estimator,
        sales.select_sales(),
        impressions,
        lambda samples: [estimator.fit_profile(players, sample.account, sample) for sample in samples],
    )


def measure_reach(simulation: LaunchSimulation, list_offers: ListSource, launch: Launch) -> float:
    """Return the fraction of the fans of `launch` who lack it, and have it in their top five."""
    return float(np.mean([launch in offers for offers in list_offers(simulation.list_fans(launch))]))


def measure_seed(engine: Engine, seed: int, for_games: bool) -> dict[str, float]:
    """Return the figures of one simulated shop, by label."""
    trained = ArrayShop(engine, LaunchSimulation(seed, for_games))
    figures = {}
    shop = trained.fork_shop(["hit"], SWITCHED_OFF)
    shop.run_days(1)
    figures["hit, day 1, switched off"] = shop.measure_reach("hit")
    shop = trained.fork_shop(["hit"], LaunchSettings())
    shop.run_days(1)
    figures["hit, day 1"] = shop.measure_reach("hit")
    figures["hit, day 1, other players"] = measure_other_reach(shop)
    shop = ArrayShop(engine, shop.simulation)
    figures["hit, trained"] = shop.measure_reach("hit")
    shop.run_days(1)
    figures["hit, a day after training"] = shop.measure_reach("hit")

    shop = trained.fork_shop(["modest-hit"], LaunchSettings())
    for day in (1, 2):
        shop.run_days(1)
        figures[f"modest hit, day {day}"] = shop.measure_reach("modest-hit")

    shop = trained.fork_shop(["flop"], LaunchSettings())
    figures["flop, at launch"] = shop.measure_reach("flop")
    figures["flop's rank, at launch"] = shop.measure_rank("flop")
    shop.run_days(1, featured_item="flop")
    figures["flop, featured for a day"] = shop.measure_reach("flop")
    figures["flop's rank, featured for a day"] = shop.measure_rank("flop")
    shop = trained.fork_shop(["flop"], LaunchSettings())
    shop.run_days(FLOP_DAY_COUNT)
    figures[f"flop, never featured, day {FLOP_DAY_COUNT}"] = shop.measure_reach("flop")

    exploration_only = LaunchSettings(follow_demand=False)
    for label, launches, settings in (
        ("no launch", [], LaunchSettings()),
        ("exploring a flop and an ordinary item", ["flop", "ordinary"], exploration_only),
    ):
        revenue, reference = (
            trained.fork_shop(launches, arm).run_days(REVENUE_DAY_COUNT) for arm in (settings, SWITCHED_OFF)
        )
        figures[f"revenue loss, {label}"] = 1 - revenue / reference
    return figures


def measure_other_reach(shop: ArrayShop) -> float:
    """Return the fraction of another style's fans who have the hit in their top five."""
    return float(np.mean(["hit" in offers for offers in shop.list_offers(shop.simulation.list_fans("flop"))]))


def list_misses(figures: dict[str, float]) -> list[str]:
    """Return the labels of the figures of one seed that miss their target."""
    is_met = {label: figures[label] >= MIN_HIT_REACH for label in ("hit, day 1", "hit, trained")}
    is_met["flop, featured for a day"] = (
        figures["flop, featured for a day"] <= MAX_FLOP_RATIO * figures["flop, at launch"]
    )
    is_met |= {label: loss < MAX_REVENUE_LOSS for label, loss in figures.items() if label.startswith("revenue loss")}
    return [label for label, is_label_met in is_met.items() if not is_label_met]


def run_on_arrays(seed_count: int) -> bool:
    """Print each figure for each seed, and return True if all meet their targets."""
    has_misses = False
    with tempfile.TemporaryDirectory() as directory, Engine(directory) as engine:
        for catalogue_name in ("props", "games"):
            runs = [measure_seed(engine, seed, catalogue_name == "games") for seed in range(seed_count)]
            for label in runs[0]:
                miss_count = sum(label in list_misses(figures) for figures in runs)
                has_misses |= miss_count > 0
                values = " ".join(format(figures[label], ".0f" if "rank" in label else ".1%") for figures in runs)
                print(
                    f"{catalogue_name}, {label}: {values}{f', MISSED in {miss_count}' * (miss_count > 0)}", flush=True
                )
    return not has_misses


def run_through_neo4j() -> bool:
    """Print the reach of a hit and a flop during their first day and after training. Return True if the hit holds."""
    simulation = LaunchSimulation(0, for_games=False)
    with open_benchmark_home("launches", fresh=True) as engine:

        def list_offers(player_ids: list[str]) -> list[list[str]]:
            query = RankingQuery(GAME, now=simulation.now)
            requests = [RecommendationRequest(id, n=LIST_LENGTH, query=query) for id in player_ids]
            return [[offer.id for offer in response.items] for response in recommend_in_one_batch(engine, requests)]

        def report_reach(label: str) -> float:
            hit, flop = (measure_reach(simulation, list_offers, launch) for launch in ("hit", "flop"))
            print(f"{label}: hit {hit:.0%}, flop {flop:.0%}", flush=True)
            return hit

        simulation.build_tables().write_parquet(engine.home.path / "simulated")
        engine.load(engine.home.path / "simulated")
        engine.train()
        simulation.launch_items(["hit", "flop"])
        engine.add(simulation.build_tables().props.to_pylist(), "props")
        for step in range(STEPS_PER_DAY):
            report_reach(f"hour {step * 24 // STEPS_PER_DAY}")
            engine.add(simulation.simulate_step(list_offers).to_pylist())
        first_day_reach = report_reach("hour 24")
        engine.models.promote(engine.train().number)
        return min(first_day_reach, report_reach("trained")) >= MIN_HIT_REACH


if __name__ == "__main__":
    argument = sys.argv[1] if len(sys.argv) > 1 else "5"
    sys.exit(not (run_through_neo4j() if argument == "live" else run_on_arrays(int(argument))))

"""Keeps the live demand of each catalogue current. It is computed again only when the events that count change."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphrec.domain.items import Items
from graphrec.learning.demand.baseline import DemandBaseline
from graphrec.learning.demand.estimation import DemandEstimator
from graphrec.learning.demand.events import DemandEvents
from graphrec.learning.demand.traits import TRAIT_TYPES, BuyerProfile
from graphrec.ranking.live_demand import LiveDemand
from graphrec.serving.model_cache import ModelCache
from graphrec.store.demand_log import DemandLog
from graphrec.store.demand_marks import DemandVersion, enable_demand_marks
from graphrec.store.graph import Graph
from graphrec.store.reads import read_account_events

_TRAIT_PROPERTIES = ("id", "type", "time", "game", "prop", "subject")

type DemandSource = Callable[[ModelCache, Items, int], LiveDemand | None]
"""Maps a model version, a catalogue and a time to the live demand, or to None if the model has no baseline."""


def read_demand(
    graph: Graph, version: DemandVersion, model_cache: ModelCache, items: Items, now: int
) -> LiveDemand | None:
    """Return the demand in `items` at `now`, for a request that has seen the graph at `version`."""
    tracker = _get_tracker(model_cache, items)
    return tracker.read_demand(graph, version, items, now) if tracker else None


def get_latest_demand(model_cache: ModelCache, items: Items, now: int) -> LiveDemand | None:
    """Return the demand in `items` that was read last, whatever `now` is. It serves while Neo4j is unavailable."""
    tracker = _get_tracker(model_cache, items)
    return tracker.get_latest_demand(items) if tracker else None


@dataclass(frozen=True)
class FixedDemandSource:
    """The `DemandSource` of a batch, which has one catalogue and one time."""

    demand: LiveDemand | None

    def __call__(self, model_cache: ModelCache, items: Items, now: int) -> LiveDemand | None:
        """Return `demand`."""
        return self.demand


class _DemandTracker:
    """The demand in one catalogue since the training of one model. Thread-safe."""

    def __init__(self, baseline: DemandBaseline) -> None:
        self._baseline = baseline
        self._lock = threading.Lock()
        self._log: DemandLog | None = None
        self._estimator: tuple[Items, DemandEstimator] | None = None
        self._sales: tuple[DemandEvents, DemandEvents] | None = None
        """A window of the log, and its `select_sales`."""
        self._latest: tuple[tuple[object, ...], LiveDemand] | None = None
        """The objects from which the latest demand was computed, and that demand."""
        self._profiles: dict[bytes, tuple[set[int], BuyerProfile]] = {}
        """By the sales from which it was fitted, each rising item's profile, with the accounts of those sales."""

    def get_latest_demand(self, items: Items) -> LiveDemand | None:
        latest = self._latest  # Without the lock, whose holder may be waiting for Neo4j.
        return latest[1] if latest and latest[0][0] is items else None

    def read_demand(self, graph: Graph, version: DemandVersion, items: Items, now: int) -> LiveDemand:
        with self._lock:
            if self._estimator is None or self._estimator[0] is not items:
                if self._estimator is None or self._estimator[0].tags is not items.tags:
                    self._profiles = {}  # A profile depends on the items' ids and tags alone.
                self._estimator = items, DemandEstimator.from_baseline(self._baseline, items)
            estimator = self._estimator[1]
            log, sales, impressions = self._read_events(graph, version, items, now)
            inputs = items, sales, impressions, self._profiles
            if self._latest is None or any(new is not old for new, old in zip(inputs, self._latest[0], strict=True)):
                if self._sales is None or self._sales[0] is not sales:
                    self._sales = sales, sales.select_sales()
                fit_profiles = partial(self._fit_profiles, graph, log, items, estimator)
                demand = LiveDemand.from_events(estimator, self._sales[1], impressions, fit_profiles)
                self._latest = (items, sales, impressions, self._profiles), demand
            return self._latest[1]

    def _read_events(
        self, graph: Graph, version: DemandVersion, items: Items, now: int
    ) -> tuple[DemandLog, DemandEvents, DemandEvents]:
        if version.sequence is None:  # The model was trained on another graph.
            enable_demand_marks(graph)
        log = self._log
        changed_accounts = log.read_changes(graph, version, now) if log and log.is_for_catalogue(items) else None
        if log and changed_accounts is not None and (windows := log.select_windows(now)):
            if any(changed_accounts & accounts for accounts, _ in self._profiles.values()):
                self._profiles = {
                    key: entry for key, entry in self._profiles.items() if not changed_accounts & entry[0]
                }
            return log, *windows
        self._log, self._profiles = None, {}
        log = self._log = DemandLog.from_graph(graph, self._baseline, items, version, now)
        windows = log.select_windows(now)
        assert windows is not None
        return log, *windows

    def _fit_profiles(
        self, graph: Graph, log: DemandLog, items: Items, estimator: DemandEstimator, samples: Sequence[DemandEvents]
    ) -> list[BuyerProfile]:
        """Return the profile of each of `samples`. Only the buyers of those that are not cached are read."""
        samples_by_key = {np.stack(sample[:3]).tobytes(): sample for sample in samples}
        profiles = {key: self._profiles[key] for key in samples_by_key.keys() & self._profiles.keys()}
        if missing := {key: sample for key, sample in samples_by_key.items() if key not in profiles}:
            accounts = np.unique(np.concatenate([sample.account for sample in missing.values()]))
            ids = [log.account_ids[account] for account in accounts.tolist()]
            histories = read_account_events(
                graph.execute_read, ids, TRAIT_TYPES, not items.are_games, _TRAIT_PROPERTIES
            )
            players = histories.to_players(items, None)
            for key, sample in missing.items():
                profile = estimator.fit_profile(players, accounts.searchsorted(sample.account), sample)
                profiles[key] = set(sample.account.tolist()), profile
        self._profiles = profiles
        return [profiles[key][1] for key in samples_by_key]


def _get_tracker(model_cache: ModelCache, items: Items) -> _DemandTracker | None:
    baseline = model_cache.get_demand_baseline(items.game)
    if baseline is None:
        return None
    return model_cache.get_cached_value(("demand", items.game), None, partial(_DemandTracker, baseline))

"""The request path. A batch of tasks shares one graph query, and those of one catalogue share one scoring pass."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from graphrec.campaigns.definition import Campaign
from graphrec.campaigns.storage import LiveCampaigns
from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import GraphrecError, UnavailableError
from graphrec.experiments.enrollment import ArmAssignment, ExperimentEnrollment
from graphrec.home.home import Home
from graphrec.request_types import VISITOR_ID, RecommendationRequest
from graphrec.serving.context import RequestContext, ServingSnapshot
from graphrec.serving.demand_tracker import DemandSource, get_latest_demand, read_demand
from graphrec.serving.model_cache import ModelCache
from graphrec.serving.model_reloader import ModelReloader
from graphrec.serving.tasks import DeferredResult, PolicyScope, ServingTask
from graphrec.store.encoded_history import EncodedHistory
from graphrec.store.graph import Graph
from graphrec.store.histories import HistoryArrays
from graphrec.store.history_cache import StoredPlayer
from graphrec.store.nodes import NodeColumns

MAX_BATCHED_EVENTS = 3000
"""A player with more events than this is processed outside the batch."""
_VISITOR = StoredPlayer({"id": VISITOR_ID})

type TaskOutcome[Result] = Result | DeferredResult[Result] | GraphrecError


class _BatchInputs(NamedTuple):
    snapshot: ServingSnapshot
    players: Mapping[str, StoredPlayer]


class Recommender:
    """Processes the requests of one home. `migrate_model` retrains the serving version if its format is outdated."""

    def __init__(self, home: Home, migrate_model: Callable[[], object]) -> None:
        self._home = home
        self._reloader = ModelReloader(home, migrate_model)
        self._live_campaigns = LiveCampaigns()
        self.enrollment = ExperimentEnrollment(home)

    def get_model_cache(self) -> ModelCache:
        """Return the cache of the serving version. Outside a server, an outdated version is first migrated."""
        return self._reloader.get_model_cache(needs_model=True)

    @contextmanager
    def run_background_tasks(self) -> Iterator[None]:
        """For a server: warm up new models and write experiment enrollments on threads, so that no request waits."""
        self._reloader.disable_migration()
        with self._reloader.reload_in_background(), self.enrollment.flush_in_background():
            yield

    def warm_up_server(self) -> None:
        """For a server: load the catalogue, the model and demand, and compile kernels, so that no request waits."""
        self._reloader.disable_migration()
        self._home.live_catalogue.load_from_graph(self._home.graph)
        snapshot = self.read_snapshot()
        self._reloader.warm_up_models(snapshot.model_cache)
        for game in (None, *snapshot.catalogue.games_with_props):
            snapshot.get_demand(snapshot.get_items(game), get_timestamp())

    def read_snapshot(self, needs_model: bool = False) -> ServingSnapshot:
        """Return the current catalogue, model and settings. With `needs_model`, an outdated model is migrated."""
        return self._read_inputs([], needs_model).snapshot

    def build_context(self, request: RecommendationRequest, needs_model: bool = True) -> RequestContext:
        """Return the context of `request` with its campaigns, outside the holdout and any experiment.

        Pass `needs_model=False` if nothing is ranked.
        """
        return self._build_single_context(self._read_inputs([request], needs_model), request, "campaigns")

    def build_store_context(self, request: RecommendationRequest) -> RequestContext:
        """Return the context of a list that experiments do not cover. It enrols a player of the holdout."""
        return self._build_single_context(self._read_inputs([request], needs_model=True), request, "holdout")

    def build_dry_run_context(
        self, request: RecommendationRequest, campaigns: tuple[Campaign, ...] | None = None
    ) -> RequestContext:
        """Return the context that a `ListTask` would rank in, and enrol nobody. `campaigns` replace the stored ones."""
        inputs = self._read_inputs([request], needs_model=True)
        if campaigns is not None:
            inputs = inputs._replace(snapshot=replace(inputs.snapshot, campaigns=campaigns))
        return self._build_single_context(inputs, request, "dry_run")

    def run_task[Result](self, task: ServingTask[Result]) -> Result:
        """Return the result of one task, or raise its error."""
        query, prefetched_query = task.request.query, None
        if query.strategy != "default":
            strategies = self._reloader.get_model_cache(needs_model=False).custom_strategies
            prefetched_query = strategies.prefetch_query(query.strategy, query.game, task.request.player)
        inputs = self._read_inputs([task.request], task.needs_model)
        if prefetched_query:
            inputs = inputs._replace(snapshot=replace(inputs.snapshot, prefetched_query=prefetched_query))
        return self._finish_task(inputs, task)

    def run_tasks(self, tasks: Sequence[ServingTask[Any]]) -> list[TaskOutcome[Any]]:
        """Return the outcome of each of `tasks`, in order. The error of one task fails no other.

        A task is deferred if its player has over `MAX_BATCHED_EVENTS` events, or if Cypher must score it.
        """
        needs_model = any(task.needs_model for task in tasks)
        inputs = self._read_inputs([task.request for task in tasks], needs_model, MAX_BATCHED_EVENTS)
        outcomes: list[TaskOutcome[Any]] = [None] * len(tasks)
        indices_by_key = defaultdict(list)
        for index, task in enumerate(tasks):
            request = task.request
            history = _get_player(inputs, request).history
            if history is None:
                outcomes[index] = DeferredResult(partial(self.run_task, task))
            elif len(history) > MAX_BATCHED_EVENTS:
                outcomes[index] = DeferredResult(partial(self._finish_task, inputs, task))
            else:
                indices_by_key[type(task), request.query.game, request.query.now, request.player is None].append(index)
        for indices in indices_by_key.values():
            group_outcomes = self._run_group(inputs, [tasks[index] for index in indices])
            for index, outcome in zip(indices, group_outcomes, strict=True):
                outcomes[index] = outcome
        return outcomes

    def _finish_task[Result](self, inputs: _BatchInputs, task: ServingTask[Result]) -> Result:
        return task.compute_result(self._build_single_context(inputs, task.request, task.policy_scope))

    def _run_group(self, inputs: _BatchInputs, tasks: Sequence[ServingTask[Any]]) -> list[TaskOutcome[Any]]:
        """Return the outcomes of `tasks`, which are of one type, catalogue and time."""
        try:
            contexts = self._build_contexts(inputs, [task.request for task in tasks], tasks[0].policy_scope)
        except GraphrecError as error:
            return [error] * len(tasks)
        outcomes: dict[int, TaskOutcome[Any]] = {}
        for rows, context in contexts:
            outcomes |= zip(rows, _compute_outcomes(context, [tasks[row] for row in rows]), strict=True)
        return [outcomes[row] for row in range(len(tasks))]

    def _build_single_context(
        self, inputs: _BatchInputs, request: RecommendationRequest, scope: PolicyScope
    ) -> RequestContext:
        [(_, context)] = self._build_contexts(inputs, [request], scope)
        return context

    def _build_contexts(
        self, inputs: _BatchInputs, requests: Sequence[RecommendationRequest], scope: PolicyScope
    ) -> list[tuple[Sequence[int], RequestContext]]:
        """Return (indices, their context) for each group of `requests` that can be ranked together."""
        players = [_get_player(inputs, request) for request in requests]
        histories = HistoryArrays.from_encoded(
            [{**player.profile, **request.profile} for player, request in zip(players, requests, strict=True)],
            list(map(_add_request_events, players, requests, strict=True)),
        )
        context = RequestContext(inputs.snapshot, histories, requests[0].query, requests)
        if scope == "none":
            return [(range(len(requests)), context)]
        fields = context.player_fields  # First, as an unknown catalogue enrols nobody.
        assignments: list[ArmAssignment | None] = [None] * len(requests)
        if scope == "holdout":
            assignments = [self.enrollment.assign_holdout(request, inputs.players) for request in requests]
        elif scope != "campaigns":
            assignments = self.enrollment.assign_requests(requests, inputs.players, fields, scope == "experiments")
        self.enrollment.flush_if_synchronous()
        return [(rows.tolist(), group) for rows, group in context.split_by_policy(assignments)]

    def _read_inputs(
        self, requests: Sequence[RecommendationRequest], needs_model: bool, max_event_count: int | None = None
    ) -> _BatchInputs:
        """Read the snapshot and the requests' players. Without players, the cached catalogue covers a Neo4j outage."""
        home = self._home
        settings = home.settings  # First, since a change of the settings may replace the live catalogue.
        player_ids = {request.player for request in requests if request.player is not None}
        graph: Graph | None
        write_count: int | None
        demand_source: DemandSource
        try:
            graph = home.graph
            version, players = home.history_cache.read_players(graph, player_ids, max_event_count)
            catalogue = home.live_catalogue.get_catalogue(graph, version.revision)
            self.enrollment.refresh_experiments(version.revision)
            campaigns = self._live_campaigns.get_campaigns(graph, version.revision)
            friend_reader = home.friend_reader if any(player.has_friends for player in players.values()) else None
            write_count = version.write_count
            demand_source = partial(read_demand, graph, version.demand_version)
        except UnavailableError:
            catalogue = home.live_catalogue.latest_catalogue
            if player_ids or not len(catalogue.games):
                raise
            campaigns = self._live_campaigns.latest_campaigns
            graph = write_count = friend_reader = None
            players = {}
            demand_source = get_latest_demand
            needs_model = False  # A migration needs Neo4j.
        model_cache = self._reloader.get_model_cache(needs_model)
        snapshot = ServingSnapshot(
            catalogue, model_cache, settings, write_count, friend_reader, campaigns, demand_source, graph
        )
        return _BatchInputs(snapshot, players)


def _get_player(inputs: _BatchInputs, request: RecommendationRequest) -> StoredPlayer:
    return _VISITOR if request.player is None else inputs.players[request.player]


def _add_request_events(player: StoredPlayer, request: RecommendationRequest) -> EncodedHistory:
    """Return the player's stored events plus those of `request`. Of those that share an id, the first counts."""
    assert player.history is not None
    if not request.events:
        return player.history
    events_by_id = {event["id"]: event for event in reversed(request.events)}
    return player.history.add_events(NodeColumns.group_by_properties(events_by_id.values()))


def _compute_outcomes(context: RequestContext, tasks: Sequence[ServingTask[Any]]) -> Sequence[TaskOutcome[Any]]:
    """Return the outcomes of `tasks`, the rows of `context`. A group that fails is halved, to isolate the fault."""
    rows = range(len(tasks))
    if context.snapshot.model_cache.is_cypher_strategy(context.query.strategy):
        return [DeferredResult(partial(tasks[row].compute_result, context.select_rows([row]))) for row in rows]
    try:
        return type(tasks[0]).compute_results(context, tasks)
    except GraphrecError as error:
        if len(tasks) == 1 or isinstance(error, UnavailableError):
            return [error] * len(tasks)
    halves = list(rows[: len(rows) // 2]), list(rows[len(rows) // 2 :])
    return [
        outcome
        for half in halves
        for outcome in _compute_outcomes(context.select_rows(half), [tasks[row] for row in half])
    ]

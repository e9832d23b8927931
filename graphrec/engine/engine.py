"""The facade behind every command and endpoint. Heavy libraries are imported on first use."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import pyarrow as pa

from graphrec.domain.durations import parse_duration
from graphrec.domain.plans import PurchasePlan
from graphrec.domain.schema import TableName
from graphrec.domain.timestamps import get_timestamp
from graphrec.engine.data import DataFacade
from graphrec.errors import InputError
from graphrec.home import privacy
from graphrec.home.home import Home
from graphrec.home.keys import Keys
from graphrec.home.status import ModelStatus, Status, get_status
from graphrec.progress import Progress, ignore_progress
from graphrec.request_types import (
    DEFAULT_SCORE_WEIGHT,
    Explanation,
    Page,
    RankingObjective,
    RankingQuery,
    RecommendationRequest,
    Recommendations,
    Reranking,
)
from graphrec.serving.explanation import ExplanationTask
from graphrec.serving.options import RequestOptions, build_list_request, convert_ids
from graphrec.serving.recommender import Recommender
from graphrec.serving.responses import add_metadata, build_list_page
from graphrec.serving.tasks import ListTask, PlanTask, PortraitTask
from graphrec.settings import Settings
from graphrec.training.migration import describe_migration, find_outdated_version, migrate_serving_version

if TYPE_CHECKING:
    from graphrec.engine.campaigns import CampaignsFacade
    from graphrec.engine.evaluation import EvaluationFacade
    from graphrec.engine.experiments import ExperimentsFacade
    from graphrec.engine.explore import ExploreFacade
    from graphrec.engine.models import ModelsFacade
    from graphrec.engine.playtime import PlaytimeFacade
    from graphrec.engine.strategies import StrategiesFacade
    from graphrec.engine.sync import SyncFacade
    from graphrec.experiments.revenue_results import RevenueReport
    from graphrec.games.profile import PlayerProfile
    from graphrec.ingest import LoadReport
    from graphrec.props.bundles import BundleSuggestion


class Engine:
    """One home's graph and models. Safe to share between threads."""

    def __init__(
        self,
        home: str | Path | None = None,
        *,
        progress: Progress = ignore_progress,
        retry_timeout: float = 30,
        **settings: Any,
    ) -> None:
        """`home` defaults to GRAPHREC_HOME, and `settings` override the environment and graphrec.toml.

        While Neo4j is unavailable, a call retries for `retry_timeout` seconds, and then raises `UnavailableError`.
        """
        self.home = Home(Settings.from_home(home, **settings), progress, retry_timeout, settings)
        self.serving = Recommender(self.home, partial(migrate_serving_version, self.home))
        self.data = DataFacade(self.home)
        self.keys = Keys(self.home)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. The home's Neo4j keeps running until `data.stop()`."""
        self.home.close()

    @cached_property
    def models(self) -> ModelsFacade:
        """The stored versions of the model."""
        from graphrec.engine.models import ModelsFacade

        return ModelsFacade(self.home)

    @cached_property
    def strategies(self) -> StrategiesFacade:
        """The strategies that requests can name, and the examples in Cypher."""
        from graphrec.engine.strategies import StrategiesFacade

        return StrategiesFacade(self.home, self.serving)

    @cached_property
    def playtime(self) -> PlaytimeFacade:
        """Star ratings and forecasts from playtime."""
        from graphrec.engine.playtime import PlaytimeFacade

        return PlaytimeFacade(self.home, self.serving)

    @cached_property
    def sync(self) -> SyncFacade:
        """Live sources of events and catalogue rows."""
        from graphrec.engine.sync import SyncFacade

        return SyncFacade(self.home)

    @cached_property
    def campaigns(self) -> CampaignsFacade:
        """Pins, blocks and rules for some players, placements and times."""
        from graphrec.engine.campaigns import CampaignsFacade

        return CampaignsFacade(self.home, self.serving)

    @cached_property
    def experiments(self) -> ExperimentsFacade:
        """Experiments on live traffic."""
        from graphrec.engine.experiments import ExperimentsFacade

        return ExperimentsFacade(self.home, self.serving)

    @cached_property
    def evaluation(self) -> EvaluationFacade:
        """Offline evaluation and its reports."""
        from graphrec.engine.evaluation import EvaluationFacade

        return EvaluationFacade(self.home, self.serving)

    @cached_property
    def explore(self) -> ExploreFacade:
        """Read-only views of the graph, and diagnostics."""
        from graphrec.engine.explore import ExploreFacade

        return ExploreFacade(self.home, self.serving)

    def load(
        self,
        *sources: Any,
        loader: str | Path | None = None,
        table: TableName | None = None,
        map: Mapping[str, str] | None = None,
        set: Mapping[str, object] | None = None,
        split: Mapping[str, str] | None = None,
    ) -> LoadReport:
        """Load files and directories, or one pandas, Polars or Arrow frame. Return the counts, errors and summary.

        Valid rows are stored, and invalid rows are written to the rejects directory. Where the column names do not
        settle it, `table` names the table, `map` renames columns, `set` gives columns a constant, and `split` gives
        the separators of list columns.
        """
        from graphrec.home import loading
        from graphrec.ingest import ColumnOptions

        return loading.load_sources(self.home, sources, loader, ColumnOptions.from_arguments(table, map, set, split))

    def add(
        self,
        records: Iterable[Mapping[str, Any]],
        table: TableName = "events",
        *,
        map: Mapping[str, str] | None = None,
        set: Mapping[str, object] | None = None,
        split: Mapping[str, str] | None = None,
    ) -> LoadReport:
        """Store live events, or catalogue or player rows, and return the counts. The next request sees them.

        `map`, `set` and `split` are as for `load`.
        """
        from graphrec.home.write_requests import WriteRequest, add_records
        from graphrec.ingest import ColumnOptions

        return add_records(self.home, WriteRequest(list(records), ColumnOptions.from_arguments(table, map, set, split)))

    def train(
        self, *, horizon: str | None = None, strategies: Sequence[str] = (), spark: str | None = None
    ) -> ModelStatus:
        """Fit every strategy that the data allows, or only `strategies`, and return the new model version.

        `horizon`, such as "5m", applies to props. With `spark`, a master's address, its executors read the graph and
        process the shards.
        """
        return self.models.train(parse_duration(horizon) if horizon else None, strategies, spark)

    def recommend(
        self,
        player: str | None = None,
        *,
        game: str | None = None,
        n: int = 10,
        offset: int = 0,
        strategy: str = "default",
        by: RankingObjective = "chance",
        with_reasons: bool = True,
        **options: Unpack[RequestOptions],
    ) -> Recommendations:
        """Return the top `n` games for a player, or with `game`, the top `n` props of that game.

        `offset` skips that many items, for a further page. `options` are `placement`, `filters`, `properties`, `now`,
        and `liked`, `events` and `profile`. The last three apply to this request only. They are added to the player's
        stored data, or without `player`, describe a visitor. Reasons take most of the time of a list of props, and
        `with_reasons=False` leaves them empty.
        """
        request = build_list_request(
            self.home.settings, player, n, game, strategy, by, offset, with_reasons=with_reasons, **options
        )
        return self.serving.run_task(ListTask(request))

    def recommend_all(
        self,
        *,
        game: str | None = None,
        n: int = 10,
        offset: int = 0,
        strategy: str = "default",
        by: RankingObjective = "chance",
        players: Iterable[str] | None = None,
        players_file: str | Path | None = None,
        columns: Sequence[str] = (),
        out: str | Path | None = None,
        spark: str | None = None,
        write_graph: bool = False,
        **options: Unpack[RequestOptions],
    ) -> pa.Table:
        """Return the lists of all players, or of the ids in `players` or `players_file`. An erased player gets none.

        The table has the columns player, rank, item and score, and then `columns`: any of name, price, currency,
        reasons, strategy, popup and the item properties. `options` are those of `recommend`, except `liked` and
        `events`. With `out`, a .csv or .parquet file, the rows are streamed to that file, and the returned table is
        empty. With `spark`, a master's address, its executors read and score. With `write_graph`, the lists also
        replace those players' RECOMMENDED edges to this catalogue.
        """
        from graphrec.serving import batch, batch_output

        request = build_list_request(self.home.settings, None, n, game, strategy, by, offset, **options)
        player_ids = batch.collect_player_ids(players, players_file)
        snapshot = self.serving.read_snapshot(needs_model=True)
        return batch_output.export_lists(self.home, snapshot, request, player_ids, columns, out, spark, write_graph)

    def audience(
        self,
        item: str,
        *,
        game: str | None = None,
        n: int = 1000,
        conditions: Mapping[str, Any] | str | None = None,
        holdout_fraction: float = 0,
        now: datetime | None = None,
        out: str | Path | None = None,
        spark: str | None = None,
    ) -> pa.Table:
        """Return the `n` players most likely to buy `item` from `now` on: a game, or with `game`, a prop.

        Only players who meet `conditions` and may be offered the item count. The table has the columns player, rank,
        score, last_seen and holdout, which is True for about `holdout_fraction` of them. With `out`, a .csv or
        .parquet file, it is also written there. It reads the whole graph, with `spark` on that master's executors.
        """
        from graphrec.audiences.request import AudienceRequest
        from graphrec.audiences.selection import select_audience

        request = AudienceRequest(item, game, n, conditions, holdout_fraction, get_timestamp(now))
        return select_audience(self.home, self.serving.read_snapshot(needs_model=True), request, out, spark)

    def similar(
        self,
        item: str | None = None,
        *,
        game: str | None = None,
        n: int = 10,
        offset: int = 0,
        player: str | None = None,
        strategy: str = "default",
        public_only: bool = False,
        **options: Unpack[RequestOptions],
    ) -> Recommendations:
        """Return the `n` items most similar to `item`: a game, or with `game`, a prop. `game` alone also names a game.

        With `player`, they are eligible for that player. `options` are those of `recommend`. With `public_only`, as for
        a game key, a hidden or unreleased item is reported as unknown.
        """
        from graphrec.serving import store_page

        if item is None:
            item, game = game, None
        if item is None:
            raise InputError("Name the item whose similar items are to be listed: a game, or a prop with its game.")
        request = build_list_request(self.home.settings, player, n, game, strategy, offset=offset, **options)
        context = self.serving.build_store_context(request).restore_query()
        item_index = context.items.get_index(item, public_only=public_only)
        return build_list_page(context, request, partial(store_page.find_similar_items, context, item_index))

    def cart(
        self,
        items: Iterable[str],
        *,
        game: str | None = None,
        n: int = 10,
        offset: int = 0,
        player: str | None = None,
        strategy: str = "default",
        public_only: bool = False,
        **options: Unpack[RequestOptions],
    ) -> Recommendations:
        """Return the `n` items that are most often bought with `items`, which are games, or with `game`, its props.

        `items` count as held, and are not offered. The other parameters are those of `similar`.
        """
        from graphrec.serving import cart, store_page

        item_ids = list(dict.fromkeys(convert_ids(items, "items")))
        request = cart.add_cart_items(
            build_list_request(self.home.settings, player, n, game, strategy, offset=offset, **options), item_ids
        )
        context = self.serving.build_store_context(request).restore_query()
        item_indices = cart.get_cart_indices(context.items, item_ids, public_only)
        return build_list_page(context, request, partial(store_page.find_cart_items, context, item_indices))

    def rerank(
        self,
        items: Iterable[str],
        *,
        scores: Iterable[float] | None = None,
        score_weight: float = DEFAULT_SCORE_WEIGHT,
        game: str | None = None,
        player: str | None = None,
        strategy: str = "default",
        by: RankingObjective = "chance",
        keep_unknown: bool = False,
        with_reasons: bool = False,
        public_only: bool = False,
        **options: Unpack[RequestOptions],
    ) -> Reranking:
        """Return each of `items` once, in the player's order. Ineligible ones come last, with the rules that apply.

        `scores`, one for each item and on any scale, are blended in with `score_weight`, from 0 to 1. An unknown item
        raises `NotFoundError`, or with `keep_unknown` is ineligible. Offers have reasons only `with_reasons`, which
        takes longer. The other parameters are those of `similar`.
        """
        from graphrec.serving import reranking

        inputs = reranking.RerankInput.from_arguments(items, scores, score_weight)
        context = self.serving.build_store_context(
            build_list_request(self.home.settings, player, game=game, strategy=strategy, by=by, **options)
        )
        return reranking.rerank_items(
            context, inputs, keep_unknown=keep_unknown, with_reasons=with_reasons, public_only=public_only
        )

    def shelves(self, player: str | None = None, *, n: int = 10, **options: Unpack[RequestOptions]) -> Page:
        """Return a store page: titled shelves of up to `n` games each, with no game twice.

        `options` are those of `recommend`.
        """
        from graphrec.serving import store_page

        context = self.serving.build_store_context(build_list_request(self.home.settings, player, n, **options))
        if context.shows_own_shop:
            return add_metadata(Page((), context.snapshot.model_cache.number, uuid.uuid4().hex), context)
        return add_metadata(store_page.build_page(context, n), context)

    def explain(
        self,
        player: str,
        item: str,
        *,
        game: str | None = None,
        strategy: str = "default",
        by: RankingObjective = "chance",
        with_paths: bool = True,
        public_only: bool = False,
        **options: Unpack[RequestOptions],
    ) -> Explanation:
        """Return the rules that exclude `item` from a player's list, or else its rank, reasons and paths.

        `item` is a game, or with `game`, a prop. Finding the paths takes most of the time, and `with_paths=False` skips
        it. The other parameters are those of `similar`.
        """
        request = build_list_request(self.home.settings, player, game=game, strategy=strategy, by=by, **options)
        return self.serving.run_task(ExplanationTask(request, item, public_only, with_paths))

    def plan(
        self, player: str, prop: str, *, game: str, now: datetime | None = None, public_only: bool = False
    ) -> PurchasePlan:
        """Return the parts of `prop` that a player holds, the missing ones in buying order, and the remaining price.

        With `public_only`, as for a game key, a hidden or unreleased prop is reported as unknown or left out.
        """
        request = RecommendationRequest(player, RankingQuery.from_arguments(game, now=now))
        return self.serving.run_task(PlanTask(request, prop, public_only))

    def bundles(self, game: str, *, n: int = 10, within: str = "10m") -> list[BundleSuggestion]:
        """Return sets of props that players often buy less than `within` apart. Reads every player, in chunks."""
        from graphrec.props.bundles import suggest_bundles
        from graphrec.store.reads import read_history_chunks

        max_interval = parse_duration(within)
        items = self.serving.read_snapshot().get_items(game)
        chunks = read_history_chunks(self.home.graph, self.home.progress, "Reading events")
        shards = (tables.to_arrays().to_players(items, now=None) for tables in chunks)
        return suggest_bundles(items, shards, max_interval, n)

    def portrait(self, player: str) -> PlayerProfile:
        """Return a player's preferred tags, spending level, region and activity."""
        return self.serving.run_task(PortraitTask(RecommendationRequest(player)))

    def revenue(
        self,
        *,
        game: str | None = None,
        start_time: datetime | str | None = None,
        end_time: datetime | str | None = None,
    ) -> RevenueReport:
        """Return real money by day, item, placement and campaign, and the gain over the global holdout.

        It covers `game` and its props, or everything, from `start_time` until before `end_time`. Reads the whole graph.
        """
        from graphrec.experiments.revenue_data import load_revenue_report

        self.serving.enrollment.flush_entries()
        return load_revenue_report(self.home, game, start_time, end_time)

    def export(self, player: str) -> privacy.PlayerData:
        """Return all stored data of one player."""
        return privacy.export_player(self.home, player)

    def erase(self, player: str) -> privacy.ErasureResult:
        """Delete a player permanently, and return the counts. No replay or restore into this home reverses that."""
        return privacy.erase_player(self.home, player)

    def status(self) -> Status:
        """Return the graph's counts and the serving model. An outdated model has a note, and is not migrated."""
        home_status = get_status(self.home)
        model = home_status.model
        outdated_version = find_outdated_version(self.home)
        if model is None or not model.parts or outdated_version is None:
            return home_status
        *other_parts, last_part = model.parts
        last_part = replace(last_part, notes=(*last_part.notes, describe_migration(self.home, outdated_version)))
        return replace(home_status, model=replace(model, parts=(*other_parts, last_part)))

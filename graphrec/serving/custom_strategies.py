"""The strategies that the operator supplies, in Cypher or as plug-ins. A failure is recorded, and never raised."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphrec.domain.arrays import Mask
from graphrec.domain.durations import SECOND
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason
from graphrec.errors import UnavailableError
from graphrec.home.home import Home
from graphrec.learning.strategy import Scorer, Scores
from graphrec.learning.strategy_error import StrategyError
from graphrec.plugins.model import PluginModel
from graphrec.serving.cypher_files import CypherFiles
from graphrec.serving.cypher_scores import CypherScorer, ItemScores, parse_columns
from graphrec.settings import CypherSettings
from graphrec.store.graph import Graph
from graphrec.store.strategy_failures import StrategyFailureLog
from graphrec.store.user_queries import QueryColumns, QueryTimeoutError, UserQuery

log = logging.getLogger(__name__)


class _QueryCall(NamedTuple):
    query: UserQuery
    game: str | None
    player: str | None
    limits: CypherSettings

    def fetch_columns(self, graph: Graph) -> QueryColumns:
        """Return one row more than the limit if there is one, which shows that rows were cut off."""
        parameters = {"player": self.player, "game": self.game}
        return self.query.fetch_columns(graph, parameters, self.limits.timeout, self.limits.max_rows + 1)


class _RunningQuery(NamedTuple):
    call: _QueryCall
    future: Future[QueryColumns]
    lock: threading.Lock
    """Held until the query ends."""


class PrefetchedQuery(NamedTuple):
    """The Cypher strategy `strategy`, whose query is already running for one player."""

    strategy: str
    bind_items: Callable[[Items], Scorer]
    """Its scorer uses the running query if it would make the same call, which for a guest id it would not."""


class CustomStrategies(ABC):
    """Builds the scorers of Cypher strategies, and guards those of plug-ins."""

    failure_log: StrategyFailureLog

    @abstractmethod
    def get_limits(self) -> CypherSettings:
        """Return the limits of one query."""

    @abstractmethod
    def list_cypher_names(self) -> list[str]:
        """Return the names of the Cypher strategies."""

    @abstractmethod
    def is_cypher_strategy(self, name: str) -> bool:
        """Return True if `name` is that of a Cypher strategy."""

    @abstractmethod
    def bind_cypher_strategy(self, name: str, items: Items) -> Scorer:
        """Return the scorer of the Cypher strategy `name` for the catalogue `items`."""

    @abstractmethod
    def read_checked_query(self, name: str, game: str | None) -> UserQuery:
        """Return the query of the Cypher strategy `name`. Raise `StrategyError` if its plan is not acceptable."""

    def prefetch_query(self, name: str, game: str | None, player: str | None) -> PrefetchedQuery | None:
        """Start the query of `name` for `player`, or return None if it is no Cypher strategy that can be started."""
        return None

    def detach_queries(
        self, names: Iterable[str], game: str | None, call_with_graph: Callable[..., Any]
    ) -> BatchStrategies:
        """Return the Cypher strategies among `names` as they are now, for the workers of a batch."""
        queries = {name: self.read_checked_query(name, game) for name in names if self.is_cypher_strategy(name)}
        return BatchStrategies(queries, self.get_limits(), call_with_graph, self.failure_log)

    def bind_plugin_model(self, model: PluginModel, items: Items, model_number: int | None) -> Scorer:
        """Return the scorer of `model` for `items`. If the plug-in fails, it gives warnings in place of scores."""
        scorer = model.bind_items(items)

        def score_players(players: Players, eligible: Mask) -> Scores:
            try:
                with self._record_failure(str(model_number)):
                    scores = scorer(players, eligible)
            except StrategyError as error:
                values = np.broadcast_to(np.float32(-np.inf), eligible.shape)
                warnings = dict.fromkeys(range(len(players)), error.format_warning())
                return Scores(values, lambda *_: [], warnings=warnings)
            return scores.replace_reasons(partial(get_reasons, scores))

        def get_reasons(scores: Scores, row: int, item: int) -> list[Reason]:
            """The list is ranked by now, so a failure costs only the reason."""
            with suppress(StrategyError), self._record_failure(str(model_number)):
                return scores.reasons(row, item)
            return []

        return score_players

    @contextmanager
    def _record_failure(self, version: str) -> Iterator[None]:
        try:
            yield
        except StrategyError as error:
            if self.failure_log.record_failure(error, version) and log.hasHandlers():
                log.error("strategy failed", extra={"strategy": error.strategy, "why": str(error)})
            raise


class HomeStrategies(CustomStrategies):
    """For requests: the home's current files, with a deadline that holds even if Neo4j cannot stop a query.

    After a timeout, a strategy runs one query at a time until one ends in time, so it cannot occupy every thread.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self.files = CypherFiles.from_home(home.path)
        self.failure_log = StrategyFailureLog.from_home(home.path)
        self._checked_queries: dict[str, UserQuery] = {}
        self._slow_query_locks: dict[UserQuery, threading.Lock] = {}

    def get_limits(self) -> CypherSettings:
        """Return the home's current `[cypher]` settings."""
        return self._home.settings.cypher

    def list_cypher_names(self) -> list[str]:
        """Return the sorted names that have a file now."""
        return list(filter(self.is_cypher_strategy, self.files.list_names()))

    def is_cypher_strategy(self, name: str) -> bool:
        """Return True if the home has a file for `name` now. The usual names cost no system call."""
        return name not in ("default", "popular") and self.files.has_strategy(name)

    def bind_cypher_strategy(self, name: str, items: Items, prefetched: _RunningQuery | None = None) -> Scorer:
        """Return a scorer that reads the file each time it runs."""
        return CypherScorer(partial(self.read_scores, name, items, prefetched=prefetched))

    def read_checked_query(self, name: str, game: str | None) -> UserQuery:
        """Return the query of the Cypher strategy `name`. Raise `StrategyError` if its plan is not acceptable."""
        query = self.files.read_query(name)
        if self._checked_queries.get(name) != query:
            with self._record_failure(query.text):
                query.check_plan(self._home.graph, {"player": "", "game": game})
            self._checked_queries[name] = query
        return query

    def read_scores(
        self, name: str, items: Items, player: str | None, prefetched: _RunningQuery | None = None
    ) -> ItemScores:
        """Return the scores of the Cypher strategy `name` for a player, or record and raise a `StrategyError`."""
        try:
            query = self.read_checked_query(name, items.game)
            with self._record_failure(query.text):
                return self.run_query(query, items, player, prefetched)
        except UnavailableError:
            raise StrategyError(name, "Neo4j does not answer") from None

    def run_query(
        self, query: UserQuery, items: Items, player: str | None, prefetched: _RunningQuery | None = None
    ) -> ItemScores:
        """Return the scores of a result of `read_checked_query` for a player, or raise `StrategyError`."""
        limits = self.get_limits()
        call = _QueryCall(query, items.game, player, limits)
        running = prefetched if prefetched and prefetched.call == call else self._start_query(call)
        try:
            columns = running.future.result(limits.timeout / SECOND)
        except TimeoutError, QueryTimeoutError:
            self._slow_query_locks.setdefault(query, running.lock)
            raise QueryTimeoutError.from_timeout(query.name, limits.timeout) from None
        self._slow_query_locks.pop(query, None)
        return parse_columns(query.name, columns, limits.max_rows, items)

    def prefetch_query(self, name: str, game: str | None, player: str | None) -> PrefetchedQuery | None:
        """Start the last checked query of `name`, if any, so that Neo4j runs it while the player is read."""
        query = self._checked_queries.get(name)
        if query and query not in self._slow_query_locks:
            with suppress(QueryTimeoutError):
                running = self._start_query(_QueryCall(query, game, player, self.get_limits()))
                return PrefetchedQuery(name, partial(self.bind_cypher_strategy, name, prefetched=running))
        return None

    def _start_query(self, call: _QueryCall) -> _RunningQuery:
        graph = self._home.graph
        lock = self._slow_query_locks.get(call.query) or threading.Lock()
        if not lock.acquire(blocking=False):
            raise QueryTimeoutError.from_timeout(call.query.name, call.limits.timeout)
        future: Future[QueryColumns] = Future()

        def run_query() -> None:
            try:
                columns = call.fetch_columns(graph)
            except Exception as error:
                lock.release()
                future.set_exception(error)
            else:
                lock.release()
                future.set_result(columns)

        threading.Thread(target=copy_context().run, args=(run_query,), name="graphrec-cypher", daemon=True).start()
        return _RunningQuery(call, future, lock)


@dataclass(frozen=True)
class BatchStrategies(CustomStrategies):
    """For a batch: checked queries, which can be sent to Spark's workers."""

    queries: Mapping[str, UserQuery]
    limits: CypherSettings
    call_with_graph: Callable[..., Any]
    """As in `ShardedGraph`."""
    failure_log: StrategyFailureLog

    def get_limits(self) -> CypherSettings:
        """Return `limits`."""
        return self.limits

    def read_checked_query(self, name: str, game: str | None) -> UserQuery:
        """Return the query that was checked when the batch began."""
        return self.queries[name]

    def list_cypher_names(self) -> list[str]:
        """Return the names of `queries`."""
        return list(self.queries)

    def is_cypher_strategy(self, name: str) -> bool:
        """Return True if `name` was a Cypher strategy when the batch began."""
        return name in self.queries

    def bind_cypher_strategy(self, name: str, items: Items) -> Scorer:
        """Return a scorer that uses one connection for all the players that it is given."""
        query = self.queries[name]

        def read_scores(graph: Graph, player: str | None) -> ItemScores:
            with self._record_failure(query.text):
                columns = _QueryCall(query, items.game, player, self.limits).fetch_columns(graph)
                return parse_columns(name, columns, self.limits.max_rows, items)

        def score_players(graph: Graph, players: Players, eligible: Mask) -> Scores:
            return CypherScorer(partial(read_scores, graph))(players, eligible)

        return partial(self.call_with_graph, score_players)

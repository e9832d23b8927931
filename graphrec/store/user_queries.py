"""Checking and running the query of a Cypher strategy, which the operator wrote: read-only, and within limits."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import neo4j
from neo4j.exceptions import Neo4jError

from graphrec.domain.durations import SECOND, format_duration
from graphrec.learning.strategy_error import StrategyError
from graphrec.store.graph import Graph

_REQUIRED_COLUMNS = ("item", "score")
_FORBIDDEN_OPERATOR_PREFIXES = ("LoadCSV", "Show", "Terminate", "Transaction")
"""Plan operators that Neo4j counts as reads, although they reach outside the graph or the transaction."""
_PLANNING_TIMEOUT_SECONDS = 60
_MAX_DETAIL_LENGTH = 200


class QueryColumns(NamedTuple):
    """The values that a query returned, by column, with their types unchecked. An absent column is all None."""

    item: Sequence[Any]
    score: Sequence[Any]
    reason: Sequence[Any]


class QueryTimeoutError(StrategyError):
    """The query ran for longer than `cypher.timeout`."""

    @classmethod
    def from_timeout(cls, strategy: str, timeout: int) -> QueryTimeoutError:
        """Return the error for a `timeout` in microseconds."""
        return cls(strategy, f"it exceeded the timeout of {format_duration(timeout)} (`cypher.timeout`)")


@dataclass(frozen=True)
class UserQuery:
    """The text of the Cypher strategy `name`."""

    name: str
    text: str

    def check_plan(self, graph: Graph, parameters: dict[str, Any]) -> None:
        """Plan the query without running it. Raise `StrategyError` unless it only reads, and has the right columns."""

        def explain_query(session: neo4j.Session) -> tuple[tuple[str, ...], neo4j.ResultSummary]:
            with self._translate_errors(_PLANNING_TIMEOUT_SECONDS * SECOND):
                result = session.run(neo4j.Query(f"EXPLAIN {self.text}", timeout=_PLANNING_TIMEOUT_SECONDS), parameters)
                return result.keys(), result.consume()

        columns, summary = graph.run_read_session(explain_query, fetch_size=1)
        if summary.query_type in ("w", "rw"):
            raise StrategyError(self.name, "it writes, and a strategy is read-only")
        if summary.query_type != "r":
            raise StrategyError(self.name, "it administers Neo4j or its schema, and a strategy is read-only")
        for operator in _iter_operators(summary.plan or {}):
            if operator.startswith(_FORBIDDEN_OPERATOR_PREFIXES):
                cause = "it uses LOAD CSV, IN TRANSACTIONS, SHOW or TERMINATE, and a strategy only reads the graph"
                raise StrategyError(self.name, cause, f"Its plan has the operator {operator}.")
        detail = f"It returns {', '.join(f'`{name}`' for name in columns) or 'nothing'}."
        for name in _REQUIRED_COLUMNS:
            if name not in columns:
                raise StrategyError(self.name, f"it returns no column `{name}`", detail)
        if not set(columns) <= set(QueryColumns._fields):
            raise StrategyError(self.name, "it returns a column other than `item`, `score` and `reason`", detail)

    def fetch_columns(self, graph: Graph, parameters: dict[str, Any], timeout: int, max_rows: int) -> QueryColumns:
        """Return the first `max_rows` rows. `timeout` is in microseconds."""

        def run_query(session: neo4j.Session) -> QueryColumns:
            with self._translate_errors(timeout):
                result = session.run(neo4j.Query(self.text, timeout=timeout / SECOND), parameters)
                records = result.fetch(max_rows)
                result.consume()
            columns = dict(zip(result.keys(), zip(*records, strict=True), strict=False))
            return QueryColumns(*(columns.get(name, (None,) * len(records)) for name in QueryColumns._fields))

        return graph.run_read_session(run_query, fetch_size=max_rows)

    @contextmanager
    def _translate_errors(self, timeout: int) -> Iterator[None]:
        """Raise `StrategyError` for a fault of the query, which must not be retried as an outage is."""
        try:
            yield
        except Neo4jError as error:
            title = error.code.rpartition(".")[2]
            detail = error.message.partition("\n")[0]
            if len(detail) > _MAX_DETAIL_LENGTH:  # A syntax error's position is at the end.
                detail = f"{detail[: _MAX_DETAIL_LENGTH // 2]} ... {detail[-_MAX_DETAIL_LENGTH // 2 :]}"
            if title.startswith("TransactionTimedOut"):
                raise QueryTimeoutError.from_timeout(self.name, timeout) from None
            if title == "SyntaxError":
                raise StrategyError(self.name, "it has a syntax error", detail) from None
            is_query_fault = error.code.split(".")[2] in ("Statement", "Procedure") or "Memory" in title
            if is_query_fault or title == "Forbidden":
                raise StrategyError(self.name, f"Neo4j reported {title}", detail) from None
            raise


def _iter_operators(plan: Mapping[str, Any]) -> Iterator[str]:
    yield plan.get("operatorType", "").partition("@")[0]
    for child in plan.get("children", ()):
        yield from _iter_operators(child)

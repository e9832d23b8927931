"""Reasons that are computed for many scores at once, so that a batch pays for each array operation only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphrec.domain.arrays import Ints
from graphrec.domain.reasons import Reason
from graphrec.learning.strategy import ReasonFunction


@dataclass(frozen=True)
class BatchReasons:
    """A `ReasonFunction` that is cheaper for each score when it is given many."""

    explain_items: Callable[[Ints, Ints], list[list[Reason]]]
    """Maps the rows and the items of one score or more, both [scores], to the reasons of each."""

    def __call__(self, row: int, item: int) -> list[Reason]:
        """Return the reasons of the score of player `row` for `item`."""
        return self.explain_items(np.array([row]), np.array([item]))[0]


def explain_items(reasons: ReasonFunction, rows: Ints, items: Ints) -> list[list[Reason]]:
    """Return the `reasons` of each pair of `rows` and `items`, both [scores], in one call if they allow it."""
    if isinstance(reasons, BatchReasons) and len(rows):
        return reasons.explain_items(rows, items)
    return list(map(reasons, rows.tolist(), items.tolist(), strict=True))


def explain_by_source(
    functions: Sequence[ReasonFunction], sources: Ints, rows: Ints, items: Ints
) -> list[list[Reason]]:
    """Return the reasons of each pair of `rows` and `items` by the function at its entry of `sources`, [scores]."""
    return map_by_source([partial(explain_items, function) for function in functions], sources, rows, items)


def map_by_source[Result](
    functions: Sequence[Callable[..., list[Result]]], sources: Ints, *columns: Ints
) -> list[Result]:
    """Return one result for each of `sources`, which index `functions`. Each gets its own entries of all `columns`."""
    source_list: list[int] = sources.tolist()
    distinct_sources = set(source_list)
    if len(distinct_sources) == 1:
        return functions[source_list[0]](*columns)
    results = {}
    for source in distinct_sources:
        is_selected = sources == source
        results[source] = iter(functions[source](*[column[is_selected] for column in columns]))
    return [next(results[source]) for source in source_list]

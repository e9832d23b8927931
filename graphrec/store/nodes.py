"""Node properties in the driver's columnar form, and their conversion to Arrow."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from typing import Any, Self

import pyarrow as pa

from graphrec.domain.attributes import NUMBERS_COLUMN, WORDS_COLUMN
from graphrec.domain.encoded_rows import EncodedRows

type Properties = dict[str, Any]


@dataclass(frozen=True)
class NodeColumns:
    """Nodes stored as one list per property, and iterated as one dictionary per node. None is a missing property."""

    columns: Mapping[str, list[Any]]

    @classmethod
    def group_by_properties(cls, nodes: Iterable[Mapping[str, Any]]) -> list[Self]:
        """Return the nodes in order, with one group for each run of nodes that have the same properties."""
        groups = []
        for names, run in groupby(nodes, frozenset):
            group = list(run)
            groups.append(cls({name: [node[name] for node in group] for name in names}))
        return groups

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[Properties]:
        for values in zip(*self.columns.values(), strict=True):
            yield {name: value for name, value in zip(self.columns, values, strict=True) if value is not None}

    def filter_by_property(self, name: str, values: Container[Any]) -> NodeColumns:
        """Return the nodes whose property `name` is in `values`."""
        mask = [value in values for value in self.columns[name]]
        return NodeColumns({name: list(compress(column, mask)) for name, column in self.columns.items() if any(mask)})


def build_node_table(groups: Sequence[NodeColumns], fixed: Mapping[str, pa.DataType]) -> pa.Table:
    """Return all the groups' nodes in order. Properties not in `fixed` are in `NUMBERS_COLUMN` and `WORDS_COLUMN`."""
    values: dict[str, list[Any]] = {}
    row_count = 0
    for nodes in groups:
        for name in filter(fixed.__contains__, nodes.columns):
            column_values = values.setdefault(name, [])
            column_values += [None] * (row_count - len(column_values))
            column_values += nodes.columns[name]
        row_count += len(nodes)
    for column_values in values.values():
        column_values += [None] * (row_count - len(column_values))
    columns = {name: pa.array(column, fixed[name]) for name, column in values.items()}
    attributes = EncodedRows.from_groups((nodes.columns for nodes in groups), fixed).read_attributes(())
    for name, entries in ((NUMBERS_COLUMN, attributes.numbers.entries), (WORDS_COLUMN, attributes.words.entries)):
        if entries.names:
            columns[name] = entries.to_arrow()
    return pa.table(columns)

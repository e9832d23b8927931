"""The columns of a catalogue, each built from one field of all its rows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from graphrec.domain.arrays import Sparse
from graphrec.domain.item_row import Item
from graphrec.domain.labels import Labels, Tags
from graphrec.domain.properties import (
    ColumnValues,
    PropertyColumn,
    PropertyValue,
    format_property_value,
    get_value_type,
)
from graphrec.domain.vocabulary import Vocabulary


def get_field_values(rows: Sequence[Item], field: str) -> list[Any]:
    """Return [rows]: each one's `field`."""
    return list(map(attrgetter(field), rows))


def build_column(rows: Sequence[Item], field: str, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return [rows]: each one's `field` as `dtype`. None is NaN, and an empty tuple is False."""
    return np.fromiter(map(attrgetter(field), rows), dtype, len(rows))


def build_labels(rows: Sequence[Item], field: str) -> Labels:
    """Return the labels in the `field` of each of `rows`, with their names sorted."""
    names = Vocabulary(tuple(sorted(set(chain.from_iterable(get_field_values(rows, field))))))
    return Labels(names, build_count_matrix(rows, field, names).sign().astype(np.float32))


def build_count_matrix(rows: Sequence[Item], field: str, names: Vocabulary) -> Sparse:
    """Return [rows, names]: how often each name is in the `field` of each row."""
    cells = get_field_values(rows, field)
    columns = names.find_indices(chain.from_iterable(cells))
    row_indices = np.arange(len(rows), dtype=np.int32).repeat(list(map(len, cells))) if len(columns) else columns
    return sparse.csr_array((np.ones(len(columns), np.int64), (row_indices, columns)), shape=(len(rows), len(names)))


def build_property_columns(rows: Sequence[Item]) -> dict[str, PropertyColumn]:
    """Return, by sorted name, each loaded column that has a typed value or a text, with the type chosen for it."""
    cells: defaultdict[str, list[tuple[int, PropertyValue]]] = defaultdict(list)
    columns: defaultdict[str, ColumnValues] = defaultdict(ColumnValues)
    for index, row in enumerate(rows):
        for name, value in row.properties.items():
            cells[name].append((index, value))
            columns[name].by_type[get_value_type(value)].add(value)
        for name, digest in row.content_digests.items():
            columns[name].by_type["text"].add(digest)
    for row in rows if columns else ():
        for name in row.tags.keys() & columns.keys():
            columns[name].by_type["tags"].update(row.tags[name])
    return {name: PropertyColumn.from_cells(columns[name].choose_type(), cells[name]) for name in sorted(columns)}


def build_tags(rows: Sequence[Item], properties: Mapping[str, PropertyColumn]) -> Tags:
    """Return the tags of `rows`, whose `build_property_columns` are `properties`."""
    return Tags.from_entries(_iter_tag_entries(rows, properties), len(rows))


def _iter_tag_entries(rows: Sequence[Item], properties: Mapping[str, PropertyColumn]) -> Iterator[tuple[int, str, str]]:
    types = {name: column.type for name, column in properties.items()}
    for index, row in enumerate(rows):
        for group, names in row.tags.items():
            if types.get(group) != "text":
                yield from ((index, group, name) for name in names)
        for group, value in row.properties.items():
            if types[group] == "tags":
                yield index, group, format_property_value(value)

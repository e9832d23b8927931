"""Typed item properties: the catalogue columns that are neither built in nor tags.

Each cell is stored by its own type. A column's type is chosen from all the cells of a catalogue, so it depends on
neither the order nor the batches in which they were loaded.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.timestamps import get_timestamp

type PropertyValue = bool | int | float | str
"""A text is a date or a UTC time if it matches `ISO_DATE`, and otherwise a URL."""
type ColumnType = Literal["number", "date", "boolean", "url", "text", "tags"]

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:T[\d:.]+Z)?")

_TYPES_BY_PRECEDENCE: tuple[ColumnType, ...] = ("date", "number", "boolean", "url", "text", "tags")
_MAX_EXACT_VALUES = 32
"""A number column with more distinct values than this is cut into bands for models."""
_BAND_COUNT = 10


def get_value_type(value: PropertyValue) -> ColumnType:
    """Return the type of one stored value."""
    if isinstance(value, str):
        return "date" if ISO_DATE.fullmatch(value) else "url"
    return "boolean" if isinstance(value, bool) else "number"


def format_property_value(value: PropertyValue) -> str:
    """Return `value` as the text of a tag: 3.0 is "3", and True is "true"."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


class ColumnValues:
    """The distinct values of one catalogue column, by type."""

    def __init__(self) -> None:
        self.by_type: defaultdict[ColumnType, set[Hashable]] = defaultdict(set)

    def choose_type(self) -> ColumnType:
        """Return the type with the most distinct values, so that a frequent placeholder cannot decide it."""
        return max(_TYPES_BY_PRECEDENCE, key=lambda column_type: len(self.by_type[column_type]))


@dataclass(frozen=True)
class PropertyColumn:
    """One typed column of a catalogue, stored sparsely."""

    type: ColumnType
    item_indices: Ints
    """[entries], ascending: the items that have a number, a date or a boolean, whichever `type` is."""
    values: Floats
    """[entries]: a date is in microseconds, and a boolean is 0 or 1."""

    @classmethod
    def from_cells(cls, column_type: ColumnType, cells: Sequence[tuple[int, PropertyValue]]) -> Self:
        """Build from (item index, value) pairs. Values of another type than `column_type` are omitted."""
        cells = [cell for cell in cells if column_type != "url" and get_value_type(cell[1]) == column_type]
        values = [get_timestamp(datetime.fromisoformat(cell)) if isinstance(cell, str) else cell for _, cell in cells]
        return cls(column_type, np.array([index for index, _ in cells], np.int32), np.array(values, np.float64))

    def to_dense(self, item_count: int) -> Floats:
        """Return [items]: the values, with NaN for an item that has none."""
        values = np.full(item_count, np.nan)
        values[self.item_indices] = self.values
        return values

    def label_values(self, use_bands: bool) -> list[str]:
        """Return [entries]: each value as text. With `use_bands`, a date is its year and many numbers are deciles."""
        if self.type == "date":
            times = self.values.astype(np.int64).astype("datetime64[us]")
            return list(map(str, times.astype("datetime64[Y]" if use_bands else "datetime64[D]")))
        distinct_values, codes = np.unique(self.values, return_inverse=True)
        if use_bands and len(distinct_values) > _MAX_EXACT_VALUES:
            starts = np.unique(np.quantile(self.values, np.arange(_BAND_COUNT) / _BAND_COUNT, method="lower"))
            codes = starts.searchsorted(self.values, side="right") - 1
            labels = [f"from {format_property_value(start)}" for start in starts.tolist()]
        else:
            distinct_values = distinct_values.astype(bool if self.type == "boolean" else float)
            labels = list(map(format_property_value, distinct_values.tolist()))
        return [labels[code] for code in codes.tolist()]


def iter_property_tags(columns: Mapping[str, PropertyColumn], use_bands: bool) -> Iterator[tuple[int, str, str]]:
    """Yield (item index, column name, label) for each entry of `columns`, labelled by `label_values`."""
    for name, column in columns.items():
        for index, label in zip(column.item_indices.tolist(), column.label_values(use_bands), strict=True):
            yield index, name, label

"""The sources of the NumPy columns of events and profiles, and the conversion of Arrow columns."""

from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.attributes import Attributes
from graphrec.domain.vocabulary import CategoricalColumn


class ColumnSource(Protocol):
    """Rows whose columns can be read as arrays. A column that the source lacks has only missing values."""

    def read_categorical(self, name: str) -> CategoricalColumn:
        """Return the string column `name`."""

    def read_floats(self, name: str) -> Floats:
        """Return the column `name` as float64, with NaN for a missing value."""

    def read_integers(self, name: str, fill_value: int) -> Ints:
        """Return the column `name` as int64, with `fill_value` for a missing value."""

    def read_attributes(self, fixed_names: Container[str]) -> Attributes:
        """Return the columns that are not among `fixed_names`."""


class TableColumns(NamedTuple):
    """An Arrow table as a `ColumnSource`."""

    table: pa.Table

    def read_categorical(self, name: str) -> CategoricalColumn:
        """Return the string column `name`."""
        return read_categorical_column(self.table, name)

    def read_floats(self, name: str) -> Floats:
        """Return the column `name` as float64, with NaN for a null."""
        if self.table.schema.get_field_index(name) < 0:
            return get_nan_column(self.table.num_rows)
        values: Floats = _read_array(self.table, name, pa.float64()).to_numpy(zero_copy_only=False)
        return values

    def read_integers(self, name: str, fill_value: int) -> Ints:
        """Return the column `name` as int64, with `fill_value` for a null."""
        if self.table.schema.get_field_index(name) < 0:
            return np.full(self.table.num_rows, fill_value, dtype=np.int64)
        column = _read_array(self.table, name, pa.int64())
        values: Ints = (column.fill_null(fill_value) if column.null_count else column).to_numpy()
        return values

    def read_attributes(self, fixed_names: Container[str]) -> Attributes:
        """Return the columns that are not among `fixed_names`."""
        return Attributes.from_table(self.table, fixed_names)


def read_categorical_column(table: pa.Table, name: str) -> CategoricalColumn:
    """Return the string column `name`, all null if `table` lacks it."""
    if table.schema.get_field_index(name) < 0:
        return CategoricalColumn.create_nulls(table.num_rows)
    return CategoricalColumn.from_arrow(_read_array(table, name, pa.string()))


@lru_cache(maxsize=256)
def get_nan_column(length: int) -> Floats:
    """Return a read-only column of NaN, broadcast from one value so that it allocates no memory."""
    return np.broadcast_to(np.nan, length)


def select_rows(values: Floats, rows: Ints) -> Floats:
    """Return `values[rows]`. A broadcast NaN column stays broadcast."""
    return get_nan_column(len(rows)) if values.strides == (0,) else values[rows]


def _read_array(table: pa.Table, name: str, data_type: pa.DataType) -> pa.Array:
    chunks = table[name]
    column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    return column if column.type == data_type else column.cast(data_type)

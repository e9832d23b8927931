"""Rows of texts and numbers as sparse NumPy columns, which are compact in a cache and quick to concatenate."""

import sys
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, count
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.attributes import Attributes, NumberColumns, WordColumns
from graphrec.domain.columns import get_nan_column
from graphrec.domain.sparse_entries import SparseEntries
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn, Vocabulary

_INTEGER_COLUMN = "time"
"""Float64 would round the microseconds of a time after the year 2255."""
_COLUMN_OVERHEAD_BYTES = 350
_STRING_OVERHEAD_BYTES = 56


class _SparseColumn(NamedTuple):
    rows: Ints
    """Ascending."""
    values: Any
    """[rows]: numbers, or indices into `strings`."""
    strings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class EncodedRows:
    """A `ColumnSource` of `row_count` rows. One name may have both numbers and words."""

    row_count: int
    numbers: Mapping[str, _SparseColumn]
    words: Mapping[str, _SparseColumn]

    @classmethod
    def from_groups(cls, groups: Iterable[Mapping[str, list[Any]]], skipped_names: Container[str] = ()) -> Self:
        """Encode the rows of `groups`, which have one list for each column. Only texts and numbers are kept."""
        runs: defaultdict[str, list[tuple[int, list[Any]]]] = defaultdict(list)
        row_count = 0
        for group in groups:
            for name, values in group.items():
                if name not in skipped_names:
                    runs[name].append((row_count, values))
            row_count += len(next(iter(group.values()), ()))
        all_rows = np.arange(row_count, dtype=_get_index_type(row_count))
        numbers, words = {}, {}
        for name, name_runs in runs.items():
            values = list(chain.from_iterable([run for _, run in name_runs]))
            is_dense = len(values) == row_count
            rows = all_rows if is_dense else np.concatenate([all_rows[row : row + len(run)] for row, run in name_runs])
            value_types = set(map(type, values))
            if str in value_types:
                word_rows, texts = _select_types(rows, values, value_types, {str})
                words[sys.intern(name)] = _SparseColumn(word_rows, *_encode_strings(texts))
            if int in value_types or float in value_types:
                number_rows, amounts = _select_types(rows, values, value_types, {int, float})
                is_integer = name == _INTEGER_COLUMN and float not in value_types
                array = np.array(amounts, np.int64 if is_integer else np.float64)
                numbers[sys.intern(name)] = _SparseColumn(number_rows, array)
        return cls(row_count, numbers, words)

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all `parts`, in order."""
        if len(parts) == 1:
            return parts[0]
        *first_rows, row_count = accumulate((part.row_count for part in parts), initial=0)
        numbers = _concatenate_columns([part.numbers for part in parts], first_rows)
        return cls(row_count, numbers, _concatenate_columns([part.words for part in parts], first_rows))

    def count_bytes(self) -> int:
        """Return an estimate of the memory that the columns use."""
        return sum(
            _COLUMN_OVERHEAD_BYTES
            + rows.nbytes
            + values.nbytes
            + _STRING_OVERHEAD_BYTES * len(strings)
            + sys.getsizeof("".join(strings))
            for rows, values, strings in chain(self.numbers.values(), self.words.values())
        )

    def read_categorical(self, name: str) -> CategoricalColumn:
        """Return the words of the column `name`, with a null where a row has none."""
        if (column := self.words.get(name)) is None:
            return CategoricalColumn.create_nulls(self.row_count)
        return CategoricalColumn(self._fill_column(column, ABSENT, np.int32), Vocabulary(column.strings))

    def read_floats(self, name: str) -> Floats:
        """Return the numbers of the column `name` as float64, with NaN where a row has none."""
        column = self.numbers.get(name)
        return get_nan_column(self.row_count) if column is None else self._fill_column(column, np.nan, np.float64)

    def read_integers(self, name: str, fill_value: int) -> Ints:
        """Return the numbers of the column `name` as int64, with `fill_value` where a row has none."""
        if (column := self.numbers.get(name)) is None:
            return np.full(self.row_count, fill_value, np.int64)
        return self._fill_column(column, fill_value, np.int64)

    def read_attributes(self, fixed_names: Container[str]) -> Attributes:
        """Return the columns that are not among `fixed_names`."""
        numbers = {
            name: (rows.astype(np.int32), pa.array(values.astype(np.float64, copy=False)))
            for name, (rows, values, _) in self.numbers.items()
            if name not in fixed_names
        }
        words = {
            name: (rows.astype(np.int32), pa.array(strings, pa.string()).take(codes))
            for name, (rows, codes, strings) in self.words.items()
            if name not in fixed_names
        }
        return Attributes(
            NumberColumns(SparseEntries.from_columns(numbers, self.row_count)),
            WordColumns(SparseEntries.from_columns(words, self.row_count)),
        )

    def _fill_column[Scalar: np.generic](
        self, column: _SparseColumn, fill_value: float, dtype: type[Scalar]
    ) -> np.typing.NDArray[Scalar]:
        if len(column.rows) == self.row_count:
            return np.asarray(column.values, dtype)
        values = np.full(self.row_count, fill_value, dtype)
        values[column.rows] = column.values
        return values


def _get_index_type(length: int) -> type[np.signedinteger[Any]]:
    return np.int16 if length < 2**15 else np.int32


def _select_types(rows: Ints, values: list[Any], value_types: set[type], types: set[type]) -> tuple[Ints, list[Any]]:
    """Return the `rows` and the `values`, whose types are `value_types`, of those values that have one of `types`."""
    if value_types <= types:
        return rows, values
    indices = [index for index, value in enumerate(values) if type(value) in types]
    return rows[indices], [values[index] for index in indices]


def _encode_strings(strings: list[str]) -> tuple[Ints, tuple[str, ...]]:
    """Return the code of each of `strings`, and the distinct ones in order of first occurrence."""
    codes_by_string: defaultdict[str, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(codes_by_string.__getitem__, strings), _get_index_type(len(strings)), len(strings))
    return codes, tuple(codes_by_string)


def _concatenate_columns(
    parts: Sequence[Mapping[str, _SparseColumn]], first_rows: Sequence[int]
) -> dict[str, _SparseColumn]:
    """The number of NumPy calls depends on the number of names, and not on that of `parts`."""
    entries = defaultdict(list)
    for first_row, columns in zip(first_rows, parts, strict=True):
        for name, column in columns.items():
            entries[name].append((first_row, *column))
    merged_columns = {}
    for name, name_entries in entries.items():
        offsets, row_arrays, value_arrays, vocabularies = zip(*name_entries, strict=True)
        lengths = np.array(list(map(len, row_arrays)))
        rows = np.concatenate(row_arrays) + np.array(offsets, np.int32).repeat(lengths)
        values = np.concatenate(value_arrays)
        strings: tuple[str, ...] = ()
        if vocabularies[0]:
            codes, strings = _encode_strings(list(chain.from_iterable(vocabularies)))
            values = codes[values + np.array([0, *accumulate(map(len, vocabularies[:-1]))]).repeat(lengths)]
        merged_columns[name] = _SparseColumn(rows, values, strings)
    return merged_columns

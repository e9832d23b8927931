"""The attributes of events or players, stored sparsely: memory follows the values, not rows times names."""

from abc import abstractmethod
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.sparse_entries import EntryChunk, SparseEntries, read_entry_chunks
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn

NUMBERS_COLUMN, WORDS_COLUMN = "\0numbers", "\0words"
"""The Arrow columns that hold each row's attributes, as a list of (name, value). No attribute can have these names."""
_MAX_SHARED_ROWS = 100_000
"""Up to this size, a table's dense column is built once for all its selections. A larger one is searched for each."""


@dataclass(frozen=True, eq=False)
class AttributeColumns[Column](Mapping[str, Column]):
    """Maps each name, in sorted order, to a dense column, which is built on first access and then cached.

    To visit every attribute use `iter_sparse`, since `items` and `values` would build every dense column.
    """

    entries: SparseEntries
    """Of the whole table, whatever rows are selected."""
    _selection: Ints | None = None
    """The index in the entries' table of each row here, or None for all its rows."""
    _table: Self | None = None
    """The columns of all rows, which this was selected from."""
    _value_cache: dict[str, Column] = field(default_factory=dict)
    """Each name's values. Shared by all selections."""
    _dense_cache: dict[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.entries.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries.names)

    def __contains__(self, name: object) -> bool:
        return name in self.entries.names

    def __getitem__(self, name: str) -> Column:
        if name not in self._dense_cache:
            self._dense_cache[name] = self._build_dense(name)
        return self._dense_cache[name]

    def select_rows(self, row_indices: Ints) -> Self:
        """Return the columns of these rows, which may repeat. No value is copied."""
        if not self:
            return self
        selection = row_indices if self._selection is None else self._selection[row_indices]
        return type(self)(self.entries, selection, self._table or self, self._value_cache)

    def get_dense(self, names: Iterable[str]) -> dict[str, Column]:
        """Return the dense columns of those of `names` that exist."""
        return {name: self[name] for name in names if name in self}

    def iter_sparse(self, min_count: int = 1) -> Iterator[tuple[str, Ints, Column]]:
        """Yield (name, row indices, those rows' values) for each attribute that at least `min_count` rows have."""
        if not self:
            return
        offsets, rows = self.entries.offsets, self.entries.row_indices
        if self._selection is None:
            entries = np.arange(len(rows))
        else:
            selected = self.entries.row_major_index[self._selection]
            order = selected.data.argsort(kind="stable")
            entries, rows = selected.data[order], np.arange(selected.shape[0]).repeat(np.diff(selected.indptr))[order]
        bounds = entries.searchsorted(offsets)
        for code in np.flatnonzero(np.diff(bounds) >= min_count).tolist():
            span = slice(bounds[code], bounds[code + 1])
            values = self._gather_values(self._get_values(code), entries[span] - offsets[code])
            yield self.entries.names[code], rows[span], values

    def _build_dense(self, name: str) -> Column:
        if (code := self.entries.names.find_index(name)) == ABSENT:
            raise KeyError(name)
        rows, row_count = self._selection, self.entries.row_count
        if rows is not None and self._table and row_count <= _MAX_SHARED_ROWS:
            return self._take_rows(self._table[name], rows)
        start, end = self.entries.offsets[code : code + 2]
        present = self.entries.row_indices[start:end]
        if rows is None:
            indices = np.full(row_count, ABSENT)
            indices[present] = np.arange(len(present))
        else:
            indices = present.searchsorted(rows.astype(present.dtype))
            indices[present.take(indices, mode="clip") != rows] = ABSENT
        return self._gather_values(self._get_values(code), indices)

    def _get_values(self, code: int) -> Column:
        name = self.entries.names[code]
        if name not in self._value_cache:
            start, end = self.entries.offsets[code : code + 2].tolist()
            self._value_cache[name] = self._convert_values(self.entries.values[start:end])
        return self._value_cache[name]

    @abstractmethod
    def _convert_values(self, values: pa.Array) -> Column: ...

    @abstractmethod
    def _take_rows(self, column: Column, rows: Ints) -> Column: ...

    @abstractmethod
    def _gather_values(self, values: Column, indices: Ints) -> Column:
        """Return `values[indices]`, with a missing value for each `ABSENT`."""


class NumberColumns(AttributeColumns[Floats]):
    """A missing number is NaN."""

    def _convert_values(self, values: pa.Array) -> Floats:
        return np.asarray(values)

    def _take_rows(self, column: Floats, rows: Ints) -> Floats:
        return column[rows]

    def _gather_values(self, values: Floats, indices: Ints) -> Floats:
        return np.where(indices == ABSENT, np.nan, values[indices])


class WordColumns(AttributeColumns[CategoricalColumn]):
    """A missing word is `ABSENT`."""

    def _convert_values(self, values: pa.Array) -> CategoricalColumn:
        return CategoricalColumn.from_arrow(values)

    def _take_rows(self, column: CategoricalColumn, rows: Ints) -> CategoricalColumn:
        return column.select_rows(rows)

    def _gather_values(self, values: CategoricalColumn, indices: Ints) -> CategoricalColumn:
        return CategoricalColumn(np.where(indices == ABSENT, ABSENT, values.codes[indices]), values.vocabulary)


@dataclass(frozen=True)
class Attributes:
    """The columns that have no fixed meaning, by name. One name may have both numbers and words."""

    numbers: NumberColumns
    words: WordColumns

    @classmethod
    def from_table(cls, table: pa.Table, fixed: Container[str]) -> Self:
        """Read `NUMBERS_COLUMN`, `WORDS_COLUMN`, and each other column that is not in `fixed` as one attribute."""
        number_chunks: list[EntryChunk] = []
        word_chunks: list[EntryChunk] = []
        for name in table.column_names:
            if name in (NUMBERS_COLUMN, WORDS_COLUMN):
                (number_chunks if name == NUMBERS_COLUMN else word_chunks).extend(read_entry_chunks(table[name]))
            elif name not in fixed:
                column = table[name].combine_chunks()
                is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
                values = column.drop_null().cast(pa.float64() if is_numeric else pa.string())
                chunk = EntryChunk([name], np.zeros(len(values), np.int32), np.flatnonzero(column.is_valid()), values)
                (number_chunks if is_numeric else word_chunks).append(chunk)
        return cls(
            NumberColumns(SparseEntries.from_chunks(number_chunks, len(table))),
            WordColumns(SparseEntries.from_chunks(word_chunks, len(table))),
        )

    def select_rows(self, rows: Ints) -> Attributes:
        """Return the attributes of these rows, which may repeat."""
        return Attributes(self.numbers.select_rows(rows), self.words.select_rows(rows))

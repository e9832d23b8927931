"""The values of many sparse columns of one type, and their conversion to and from Arrow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphrec.domain.arrays import Ints, Sparse
from graphrec.domain.vocabulary import Vocabulary


class EntryChunk(NamedTuple):
    """Entries in row order. `name_codes` are indices into `names`."""

    names: list[str]
    name_codes: Ints
    row_indices: Ints
    values: pa.Array


@dataclass(frozen=True)
class SparseEntries:
    """One entry for each value of a table, sorted by column name and then by row."""

    names: Vocabulary
    offsets: Ints
    """[names + 1]: the index of each name's first entry."""
    row_indices: Ints
    values: pa.Array
    row_count: int

    @staticmethod
    def from_columns(columns: Mapping[str, tuple[Ints, pa.Array]], row_count: int) -> SparseEntries:
        """Build from each name's ascending row indices and its values."""
        if not columns:
            return _EMPTY
        names = tuple(sorted(columns))
        row_arrays, value_arrays = zip(*map(columns.__getitem__, names), strict=True)
        offsets = np.array([0, *accumulate(map(len, row_arrays))])
        rows, values = np.concatenate(row_arrays), pa.concat_arrays(value_arrays)
        return SparseEntries(Vocabulary(names), offsets, rows, values, row_count)

    @staticmethod
    def from_chunks(chunks: Sequence[EntryChunk], row_count: int) -> SparseEntries:
        """Merge `chunks`. Names that have no entry are dropped."""
        if not (chunks := [chunk for chunk in chunks if len(chunk.values)]):
            return _EMPTY
        used = {chunk.names[code] for chunk in chunks for code in np.bincount(chunk.name_codes).nonzero()[0].tolist()}
        names = Vocabulary(tuple(sorted(used)))
        code_type = np.min_scalar_type(len(names))  # NumPy sorts 8-bit and 16-bit integers in linear time.
        codes = np.concatenate(
            [names.find_indices(chunk.names).astype(code_type)[chunk.name_codes] for chunk in chunks]
        )
        order = codes.argsort(kind="stable")
        return SparseEntries(
            names,
            codes[order].searchsorted(np.arange(len(names) + 1, dtype=code_type)),
            np.concatenate([chunk.row_indices for chunk in chunks])[order],
            pa.concat_arrays([chunk.values for chunk in chunks]).take(order),
            row_count,
        )

    @cached_property
    def row_major_index(self) -> Sparse:
        """[rows, names] of entry indices."""
        entries = np.arange(len(self.row_indices))
        return sparse.csc_array((entries, self.row_indices, self.offsets), (self.row_count, len(self.names))).tocsr()

    def to_arrow(self) -> pa.Array:
        """Return each row's entries as a list of (name, value), which `read_entry_chunks` reads back."""
        index = self.row_major_index
        names = pa.DictionaryArray.from_arrays(index.indices.astype(np.int32), pa.array(self.names.ids, pa.string()))
        entries = pa.StructArray.from_arrays([names, self.values.take(index.data)], ["name", "value"])
        return pa.ListArray.from_arrays(index.indptr.astype(np.int32), entries)


_EMPTY = SparseEntries(Vocabulary(), np.zeros(1, np.int64), np.empty(0, np.int32), pa.nulls(0), 0)


def read_entry_chunks(column: pa.ChunkedArray) -> Iterator[EntryChunk]:
    """Yield the entries of a column that `SparseEntries.to_arrow` built."""
    first_row = 0
    for chunk in column.chunks:
        names, values = chunk.flatten().flatten()
        if len(names.dictionary) > len(names):  # A slice keeps the dictionary of the whole table.
            names = names.dictionary_decode().dictionary_encode()
        row_indices = np.repeat(np.arange(first_row, first_row + len(chunk), dtype=np.int32), np.diff(chunk.offsets))
        yield EntryChunk(names.dictionary.to_pylist(), names.indices.to_numpy(), row_indices, values)
        first_row += len(chunk)

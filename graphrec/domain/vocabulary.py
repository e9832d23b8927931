"""String ids, and the integer indices that represent them in arrays."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Self

import numpy as np
import pyarrow as pa

from graphrec.domain.arrays import Ints, Mask

ABSENT = -1


@dataclass(frozen=True)
class Vocabulary:
    """An ordered set of string ids."""

    ids: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __getitem__(self, index: int) -> str:
        return self.ids[index]

    def __contains__(self, id: object) -> bool:
        return id in self._index_by_id

    def find_index(self, id: str | None) -> int:
        """Return the index of `id`, or `ABSENT` if it is unknown."""
        return self._index_by_id.get(id, ABSENT)

    def find_indices(self, ids: Iterable[str | None]) -> Ints:
        """Return the int32 index of each id, or `ABSENT` for an unknown one."""
        return np.fromiter(map(self._index_by_id.get, ids, repeat(ABSENT), strict=False), np.int32)

    def build_mask(self, ids: Iterable[str]) -> Mask:
        """Return [ids of the vocabulary]: True for those in `ids`. Unknown ids are ignored."""
        mask = np.zeros(len(self) + 1, dtype=bool)
        mask[self.find_indices(ids)] = True
        return mask[:-1]

    @cached_property
    def _index_by_id(self) -> dict[str | None, int]:
        return {id: index for index, id in enumerate(self.ids)}


@dataclass(frozen=True)
class CategoricalColumn:
    """A column of strings, stored as indices into a vocabulary. A null is `ABSENT`."""

    codes: Ints
    vocabulary: Vocabulary

    @classmethod
    def from_values(cls, strings: Iterable[str | None]) -> Self:
        """Encode `strings`. The vocabulary is in order of first occurrence."""
        return cls.from_arrow(pa.array(strings, pa.string()))

    @classmethod
    def from_arrow(cls, column: pa.Array) -> Self:
        """Encode an Arrow string array. The vocabulary is in order of first occurrence."""
        encoded = column.dictionary_encode()
        codes = encoded.indices.fill_null(ABSENT) if encoded.null_count else encoded.indices
        return cls(codes.to_numpy(), Vocabulary(tuple(encoded.dictionary.to_pylist())))

    @classmethod
    def from_rows(cls, strings: Iterable[str]) -> Self:
        """Give each of `strings` a code of its own, even if it repeats. So two rows can be copies of one player."""
        vocabulary = Vocabulary(tuple(strings))
        return cls(np.arange(len(vocabulary), dtype=np.int32), vocabulary)

    @staticmethod
    @lru_cache(maxsize=256)
    def create_nulls(length: int) -> CategoricalColumn:
        """Return a read-only column of nulls, broadcast from one value so that it allocates no memory."""
        return CategoricalColumn(np.broadcast_to(np.int32(ABSENT), length), Vocabulary())

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> str | None:
        code = self.codes[row]
        return None if code == ABSENT else self.vocabulary[code]

    def select_rows(self, rows: Ints) -> CategoricalColumn:
        """Return the values at the indices `rows`."""
        return (
            CategoricalColumn(self.codes[rows], self.vocabulary)
            if self.vocabulary
            else CategoricalColumn.create_nulls(len(rows))
        )

    def map_values(self, function: Callable[[str], str]) -> CategoricalColumn:
        """Return the column with `function` applied to each distinct value. Values that become equal share a code."""
        if (values := tuple(map(function, self.vocabulary))) == self.vocabulary.ids:
            return self
        return CategoricalColumn.from_values([*values, None]).select_rows(self.codes)

    def fill_nulls(self, value: str | None) -> CategoricalColumn:
        """Return the column with `value` in place of each null."""
        return CategoricalColumn.from_values([*self.vocabulary, value]).select_rows(self.codes)

    def replace_rows(self, mask: Mask, other: CategoricalColumn) -> CategoricalColumn:
        """Return the column with the values of `other`, a column of the same length, where `mask` is True."""
        vocabulary = Vocabulary(tuple(dict.fromkeys((*self.vocabulary, *other.vocabulary))))
        return CategoricalColumn(np.where(mask, other.get_codes_in(vocabulary), self.codes), vocabulary)

    def get_codes_in(self, vocabulary: Vocabulary) -> Ints:
        """Return each row's index in `vocabulary`, or `ABSENT` for a null or a value that it lacks."""
        return vocabulary.find_indices([*self.vocabulary, None]).take(self.codes)

    def is_in(self, strings: Collection[str]) -> Mask:
        """Return [rows]: True where the value is in `strings`."""
        return np.array([text in strings for text in self.vocabulary] + [False]).take(self.codes)

    @property
    def is_present(self) -> Mask:
        """[rows]: True where the value is not null."""
        mask: Mask = self.codes != ABSENT
        return mask

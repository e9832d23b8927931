"""Item labels: tags, and the countries, platforms and roles that an item is restricted to."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Ints, Mask, Sparse
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn, Vocabulary


@dataclass(frozen=True)
class Labels:
    """A sparse relation between items and label names."""

    names: Vocabulary
    matrix: Sparse
    """[items, names] of ones."""

    def match_items(self, name: str) -> Mask:
        """Return [items]: True for the items that have the label `name`, in any letter case."""
        return self.match_any([name])

    def match_any(self, names: Iterable[str]) -> Mask:
        """Return [items]: True for the items that have any of the labels `names`, in any letter case."""
        mask = np.zeros(self.matrix.shape[0], dtype=bool)
        for column in {column for name in names for column in self._columns_by_name.get(name.casefold(), ())}:
            mask[self._csc_matrix.indices[self._csc_matrix.indptr[column] : self._csc_matrix.indptr[column + 1]]] = True
        return mask

    def match_values(self, values: CategoricalColumn) -> tuple[Mask, Ints]:
        """Return [masks, items], True for the items with a label, and the index of the mask of each of `values`.

        Values match in any letter case. A null has a mask of its own, which matches no item.
        """
        codes = sorted(set(values.codes.tolist()))
        masks = np.zeros((len(codes), self.matrix.shape[0]), dtype=bool)
        for mask, code in zip(masks, codes, strict=True):
            if code != ABSENT and (name := values.vocabulary[code].casefold()) in self._columns_by_name:
                if name not in self._masks_by_name:
                    self._masks_by_name[name] = self.match_items(name)
                mask[:] = self._masks_by_name[name]
        return masks, np.searchsorted(codes, values.codes)

    @cached_property
    def has_any_label(self) -> Mask:
        """[items]: True for the items that have at least one label."""
        return np.asarray(np.diff(self.matrix.indptr) > 0)

    def _get_lookup_names(self, column: int) -> Iterable[str]:
        return (self.names[column],)

    @cached_property
    def _masks_by_name(self) -> dict[str, Mask]:
        return {}

    @cached_property
    def _csc_matrix(self) -> Sparse:
        return self.matrix.tocsc()

    @cached_property
    def _columns_by_name(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column in range(len(self.names)):
            for name in self._get_lookup_names(column):
                columns[name.casefold()].append(column)
        return columns


@dataclass(frozen=True)
class Tags(Labels):
    """Labels whose `names` are "group:name". `match_items` also accepts a bare name, of any group."""

    group: CategoricalColumn
    name: tuple[str, ...]

    @classmethod
    def from_entries(cls, entries: Iterable[tuple[int, str, str]], item_count: int) -> Self:
        """Build from (item index, group, name) entries, with the tags sorted by "group:name"."""
        indices_by_tag: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for index, group, name in entries:
            indices_by_tag[group, name].append(index)
        rows = np.fromiter(chain.from_iterable(indices_by_tag.values()), np.int32)
        columns = np.repeat(np.arange(len(indices_by_tag)), np.fromiter(map(len, indices_by_tag.values()), int))
        return cls._from_coordinates(list(indices_by_tag), rows, columns, item_count)

    def merge_tags(self, other: Tags) -> Self:
        """Return the union of these tags and `other`, which are of the same items."""
        parts = [(tags.group[column] or "", name) for tags in (self, other) for column, name in enumerate(tags.name)]
        rows, columns = sparse.hstack([self.matrix, other.matrix]).nonzero()
        return self._from_coordinates(parts, rows, columns, self.matrix.shape[0])

    @classmethod
    def _from_coordinates(cls, parts: list[tuple[str, str]], rows: Ints, columns: Ints, item_count: int) -> Self:
        """`columns` are indices into `parts`, which are (group, name) pairs that may repeat."""
        full_names = [f"{group}:{name}" for group, name in parts]
        parts_by_name = dict(zip(full_names, parts, strict=True))
        names = Vocabulary(tuple(sorted(parts_by_name)))
        coordinates = (rows, names.find_indices(full_names)[columns])
        matrix = sparse.csr_array((np.ones(len(rows), np.float32), coordinates), shape=(item_count, len(names)))
        group = CategoricalColumn.from_values([parts_by_name[tag][0] for tag in names])
        return cls(names, matrix.sign(), group, tuple(parts_by_name[tag][1] for tag in names))

    def _get_lookup_names(self, column: int) -> Iterable[str]:
        return self.names[column], self.name[column]

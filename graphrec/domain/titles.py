"""Item titles as arrays of words and of word prefixes. A series, its editions and its add-ons share a prefix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.arrays import Ints, Mask


def normalize_titles(names: Sequence[str]) -> pa.Array:
    """Return `names` in lower case, without apostrophes and trademark signs, and with one space between words."""
    titles = pc.utf8_lower(pa.array(names, pa.string()))
    titles = pc.replace_substring_regex(titles, r"['\x{2019}]|\((tm|r)\)", "")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(titles, r"[^\pL\pM\pN]+", " "))


@dataclass(frozen=True)
class TitleWords:
    """The words of some titles, in order. Each array is [words of all titles]."""

    title_indices: Ints
    positions: Ints
    """The word's index in its title."""
    codes: Ints
    """The word's index in `vocabulary`."""
    vocabulary: pa.Array

    @classmethod
    def from_titles(cls, titles: pa.Array) -> Self:
        """Split the result of `normalize_titles`. An empty title has no words."""
        word_lists = pc.split_pattern(pc.if_else(pc.equal(titles, ""), None, titles), " ")
        words = word_lists.flatten().dictionary_encode()
        title_indices = word_lists.value_parent_indices().to_numpy()
        positions = np.arange(len(words)) - np.searchsorted(title_indices, title_indices)
        return cls(title_indices, positions, words.indices.to_numpy(), words.dictionary)

    @cached_property
    def prefix_codes(self) -> Ints:
        """[words]: a code from 0 for the title up to and including the word. Equal prefixes have equal codes."""
        rng = np.random.default_rng(0)
        word_keys = rng.integers(2**64, size=len(self.vocabulary), dtype=np.uint64)
        position_keys = rng.integers(2**64, size=self.positions.max(initial=0) + 1, dtype=np.uint64) | np.uint64(1)
        terms = word_keys[self.codes] * position_keys[self.positions]
        sums = np.cumsum(terms)
        hashes = sums - (sums - terms)[np.arange(len(terms)) - self.positions]
        return np.asarray(pa.array(hashes).dictionary_encode().indices.to_numpy())

    @property
    def is_last(self) -> Mask:
        """[words]: True for the last word of each title."""
        return np.asarray(np.diff(self.title_indices, append=-1) != 0)

    def match_words(self, pattern: str) -> Mask:
        """Return [words]: True where the whole word matches the RE2 `pattern`."""
        matches = pc.match_substring_regex(self.vocabulary, f"^(?:{pattern})$")
        return np.asarray(matches.to_numpy(zero_copy_only=False)[self.codes])

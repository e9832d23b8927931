"""Word counts of long texts, with words identified by their hashes, so that no Python code runs for each word."""

from collections.abc import Sequence
from functools import cache
from typing import Any
from unicodedata import category

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Ints, Sparse
from graphrec.jit import compile_kernel

_HASH_BUCKET_COUNT = 1 << 22

# Character classes. An ideograph belongs to a script that has no spaces between words.
_SEPARATOR, _LETTER, _IDEOGRAPH = 0, 1, 2
_IDEOGRAPH_RANGES = ((0x0E00, 0x0F00), (0x2E80, 0xA000))
_WORD_CATEGORIES = "LMN"
"""Unicode's letters, numbers, and combining marks such as the vowel signs of Hindi."""
_TAG_START, _TAG_END, _SLASH, _LOWER_A, _LOWER_Z = map(ord, "<>/az")
_MAX_MARKUP_LENGTH = 500


def count_hashed_words(texts: Sequence[str]) -> Sparse:
    """Return [texts, hash buckets] counts of case-folded words, and of character pairs in scripts without spaces.

    HTML tags are skipped. Stored models hold bucket numbers, so changing the hash needs a new model format.
    """
    folded_texts = [text.casefold() for text in texts]
    code_points = np.frombuffer("".join(folded_texts).encode("utf-32-le", "replace"), np.uint32)
    offsets = np.cumsum([0, *map(len, folded_texts)])
    buckets, row_offsets = _hash_words(code_points, offsets, _build_character_classes())
    shape = (len(texts), _HASH_BUCKET_COUNT)
    counts = sparse.csr_array((np.ones(len(buckets), np.float32), buckets, row_offsets), shape=shape)
    counts.sum_duplicates()
    return counts.copy()  # The copy releases the buffers, which have an element for each character.


@cache
def _build_character_classes() -> Ints:
    """Return the class of each code point below 65,536. The last is a separator, and stands for all higher ones."""
    classes = np.array([category(chr(code_point))[0] in _WORD_CATEGORIES for code_point in range(1 << 16)], np.int8)
    for start, end in _IDEOGRAPH_RANGES:
        classes[start:end] *= _IDEOGRAPH
    return classes


@compile_kernel
def _hash_words(code_points: Any, offsets: Ints, classes: Ints) -> tuple[Ints, Ints]:
    """Return each word's FNV-1a hash bucket, and each text's offset into them. `offsets` delimits the texts."""
    buckets = np.empty(len(code_points), np.int32)
    row_offsets = np.zeros(len(offsets), np.int32)
    count = 0
    for row in range(len(offsets) - 1):
        index, end = offsets[row], offsets[row + 1]
        while index < end:
            character_class = classes[min(code_points[index], len(classes) - 1)]
            stop = index + 1
            if character_class == _SEPARATOR:
                following = code_points[stop] if stop < end else _TAG_END
                if code_points[index] == _TAG_START and (following == _SLASH or _LOWER_A <= following <= _LOWER_Z):
                    for tag_end in range(stop, min(end, index + _MAX_MARKUP_LENGTH)):
                        if code_points[tag_end] == _TAG_END:
                            stop = tag_end
                            break
                index = stop
                continue
            limit = end if character_class == _LETTER else min(end, index + 2)
            while stop < limit and classes[min(code_points[stop], len(classes) - 1)] == character_class:
                stop += 1
            word_hash = 2166136261
            for position in range(index, stop):
                word_hash = ((word_hash ^ int(code_points[position])) * 16777619) & 0xFFFFFFFF
            buckets[count] = (word_hash ^ (word_hash >> 22)) % _HASH_BUCKET_COUNT
            count += 1
            index = stop if character_class == _LETTER else index + 1
        row_offsets[row + 1] = count
    return buckets[:count], row_offsets

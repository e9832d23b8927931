"""Content features of games: tokenized text, tags, TF-IDF vectors and their nearest neighbors."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Ints, Mask, Sparse
from graphrec.domain.items import Items
from graphrec.domain.row_entries import list_row_entries
from graphrec.domain.titles import TitleWords, normalize_titles
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn, Vocabulary
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import binarize_matrix, compute_idf, count_column_entries, filter_entries
from graphrec.learning.sparse_products import compute_top_k_product, normalize_rows, scale_matrix, to_csr32

PRICE_BAND = "price band"
AGE_RATING = "age rating"
CATEGORY_GROUPS = frozenset({"category", "categories", "genre", "genres"})
_PRICE_BANDS = ("free", "budget", "low price", "mid price", "full price")
_WORD_PATTERN = re.compile(r"[^\W_]+")
_MAX_TEXT_LENGTH = 2000
_MAX_TITLE_PREFIX_WORDS = 6
_INFORMATIVE_FRACTION_RANGE = (0.2, 0.6)
_MAX_INFORMATIVE_FREQUENCY_RATIO = 6
"""An informative tag is on at most the fraction `this / tags in its group` of the items, within the range above."""
_ALWAYS_INFORMATIVE_ITEM_COUNT = 3
_MAX_DOCUMENT_FREQUENCY = 2000
"""The neighbor search ignores terms of more games than this: they are expensive and carry little information."""


def tokenize_text(text: str) -> list[str]:
    """Return the case-folded words in the first 2,000 characters of `text`."""
    return _WORD_PATTERN.findall(text[:_MAX_TEXT_LENGTH].casefold())


def build_vocabulary(documents: Iterable[Iterable[str]]) -> Vocabulary:
    """Return the sorted distinct terms of `documents`."""
    return Vocabulary(tuple(sorted({term for document in documents for term in document})))


def build_term_matrix(documents: Sequence[Iterable[str]], vocabulary: Vocabulary) -> Sparse:
    """Return the binary [documents, vocabulary] matrix. Terms outside `vocabulary` are ignored."""
    distinct_terms = [sorted(set(document)) for document in documents]
    rows = np.repeat(np.arange(len(documents)), [len(terms) for terms in distinct_terms])
    columns = vocabulary.find_indices(term for terms in distinct_terms for term in terms)
    coordinates = (rows[columns != ABSENT], columns[columns != ABSENT])
    shape = (len(documents), len(vocabulary))
    return to_csr32(sparse.csr_array((np.ones(len(coordinates[0])), coordinates), shape=shape))


def compute_tf_idf(matrix: Sparse) -> Sparse:
    """Return `matrix` [documents, terms] with columns multiplied by their IDF, and rows scaled to unit L2 norm."""
    return normalize_rows(scale_matrix(matrix, column_factors=compute_idf(matrix)))


def build_title_vectors(names: Sequence[str]) -> Sparse:
    """Return the [names, terms] TF-IDF vectors, of unit norm.

    A title's terms are its words and its prefixes, since a series and its add-ons share a prefix.
    """
    words = TitleWords.from_titles(normalize_titles(names))
    is_in_prefix = words.positions < _MAX_TITLE_PREFIX_WORDS
    rows = np.append(words.title_indices, words.title_indices[is_in_prefix])
    terms = np.append(words.codes, len(words.vocabulary) + words.prefix_codes[is_in_prefix])
    shape = (len(names), terms.max(initial=0) + 1)
    return compute_tf_idf(binarize_matrix(sparse.csr_array((np.ones(len(rows)), (rows, terms)), shape=shape)))


def find_informative_item_tags(items: Items) -> Mask:
    """Return `find_informative_tags` for the catalogue's own tags."""
    return find_informative_tags(items, items.tags.matrix, items.tags.group)


def find_informative_tags(items: Items, matrix: Sparse, groups: CategoricalColumn) -> Mask:
    """Return [tags]: True for the columns of `matrix`, [items, tags], that a reason may name.

    That excludes a price band, an age rating, a band of a typed property, and a tag of over a fifth of the tagged
    items. In a group of few tags, which cannot be rare, the limit rises to three fifths.
    """
    typed_groups = {name for name, column in items.properties.items() if column.type != "tags"}
    is_band = groups.is_in({PRICE_BAND, AGE_RATING, *typed_groups})
    tagged_count = np.count_nonzero(matrix @ ~is_band)
    group_sizes = np.bincount(groups.codes)[groups.codes]
    max_fractions = np.clip(_MAX_INFORMATIVE_FREQUENCY_RATIO / group_sizes, *_INFORMATIVE_FRACTION_RANGE)
    max_counts = np.maximum(max_fractions * tagged_count, _ALWAYS_INFORMATIVE_ITEM_COUNT)
    return np.asarray(~is_band & (count_column_entries(matrix) <= max_counts))


@register_type("derived_tags")
@dataclass(frozen=True)
class DerivedTags:
    """A tag group computed in training, such as review keywords. Game `game_ids[i]` has the tag `names[i]`."""

    group: str
    game_ids: tuple[str, ...]
    names: tuple[str, ...]


@dataclass(frozen=True)
class TagFeatures:
    """The games' tags: the catalogue's, bands of typed properties and of prices, age ratings and any `DerivedTags`."""

    matrix: Sparse
    """Binary [games, tags]."""
    groups: CategoricalColumn
    """[tags]: each tag's group."""
    names: tuple[str, ...]
    is_informative: Mask
    """[tags]: True for the tags for which a reason may call two games similar."""
    is_nameable: Mask
    """[tags]: those of them that a reason may quote. A derived tag, such as a reviewer's word, is not the studio's."""

    @classmethod
    def from_items(cls, items: Items, derived_tags: Iterable[DerivedTags] = ()) -> Self:
        """Return the tag features of `items`. Derived tags of games that are not in `items` are ignored."""
        tags = items.feature_tags
        matrices = [tags.matrix]
        names = list(tags.name)
        groups = [tags.group[tag] for tag in range(len(names))]
        extra_groups = [_assign_price_bands(items), _assign_age_ratings(items)]
        extra_groups += [(extra.group, items.find_indices(extra.game_ids), list(extra.names)) for extra in derived_tags]
        for group, games, tag_names in extra_groups:
            column = CategoricalColumn.from_values(tag_names)
            is_present = games != ABSENT
            coordinates = (games[is_present], column.codes[is_present])
            shape = (len(items), len(column.vocabulary))
            matrices.append(sparse.csr_array((np.ones(is_present.sum()), coordinates), shape=shape))
            names += column.vocabulary
            groups += [group] * len(column.vocabulary)
        matrix = to_csr32(sparse.hstack(matrices, format="csr"))
        group_column = CategoricalColumn.from_values(groups)
        is_informative = find_informative_tags(items, matrix, group_column)
        is_nameable = is_informative & (np.arange(len(names)) < len(tags.name))
        return cls(matrix, group_column, tuple(names), is_informative, is_nameable)

    @cached_property
    def vectors(self) -> Sparse:
        """The [games, tags] TF-IDF vectors, each of unit norm."""
        return compute_tf_idf(self.matrix)

    @cached_property
    def informative_names(self) -> list[str | None]:
        """[tags]: each tag's name, or None if a reason may not name it."""
        return [name if is_named else None for name, is_named in zip(self.names, self.is_nameable, strict=True)]

    def get_game_tags(self, game: int) -> Ints:
        """Return the indices of the tags of `game`."""
        return np.asarray(self.matrix.indices[self.matrix.indptr[game] : self.matrix.indptr[game + 1]])

    def find_shared_tags(self, game: int, others: Ints) -> Ints:
        """Return the indices of the nameable tags of `game` that any of the games `others` has."""
        tags = np.intersect1d(self.get_game_tags(game), self.matrix.indices[list_row_entries(self.matrix, others)[1]])
        return np.asarray(tags[self.is_nameable[tags]])

    def get_category_indices(self) -> Ints:
        """Return the indices of the tags that are categories or genres."""
        return np.flatnonzero(self.groups.is_in(CATEGORY_GROUPS))


def find_nearest_neighbors(vectors: Sparse, top_k: int) -> Sparse:
    """Return [vectors, vectors] with each unit row's `top_k` highest cosines with others, without frequent terms."""
    is_rare = count_column_entries(vectors) <= _MAX_DOCUMENT_FREQUENCY
    postings = filter_entries(vectors, is_rare[vectors.indices]).T.tocsr()
    return compute_top_k_product(vectors, postings, top_k, include_diagonal=False)


def _assign_price_bands(items: Items) -> tuple[str, Ints, list[str]]:
    """Return the group, the priced games and their bands: free, or the price quartile within the game's currency."""
    games = np.flatnonzero(items.price >= 0)
    prices = items.price[games]
    currencies = items.currency.codes[games]
    bands = np.zeros(len(games), dtype=np.int64)
    for currency in np.unique(currencies[prices > 0]):
        mask = (currencies == currency) & (prices > 0)
        bands[mask] = 1 + np.searchsorted(np.quantile(prices[mask], [0.25, 0.5, 0.75]), prices[mask])
    return PRICE_BAND, games, [_PRICE_BANDS[band] for band in bands]


def _assign_age_ratings(items: Items) -> tuple[str, Ints, list[str]]:
    games = np.flatnonzero(items.min_age >= 0)
    return AGE_RATING, games, [f"{age:g}+" if age else "all ages" for age in items.min_age[games].tolist()]

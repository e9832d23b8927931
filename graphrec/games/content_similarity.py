"""One cosine between games over their tags, titles, descriptions and embeddings, and nearest neighbors by it."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.games.content_features import TagFeatures
from graphrec.learning.content_vectors import ContentVectors
from graphrec.learning.embedding_index import find_embedding_neighbors
from graphrec.learning.grouped_products import compute_pair_products
from graphrec.learning.sparse import (
    count_column_entries,
    filter_entries,
    get_entry_rows,
    replace_values,
)
from graphrec.learning.sparse_products import (
    compute_top_k_product,
    normalize_rows,
    prune_rows,
    scale_matrix,
    to_csr32,
)

_TITLE_WEIGHT = 0.6
_MAKER_WEIGHT = 0.6
_MAX_GAMES_PER_MAKER = 10
_MAX_MAKERS_PER_GAME = 2
_UNINFORMATIVE_TAGS_WEIGHT = 0.3
"""The weight of a game's tag vector if it has only such tags as a price band."""
_MAX_GAMES_PER_TERM = 500
"""The neighbor search reads only the games in which a term weighs most, which bounds the cost of a frequent term."""
_CANDIDATES_PER_NEIGHBOR = 2
_MIN_INFORMATIVE_COSINE = 0.1


class ContentKind(IntEnum):
    """What a term of a content vector comes from."""

    UNINFORMATIVE = 0
    """A tag that no reason may name."""
    TAGS = 1
    MAKER = 2
    """A tag of a group with few tags per game and few games per tag, such as the developer or the series."""
    TITLE = 3
    DESCRIPTION = 4
    EMBEDDING = 5


@dataclass(frozen=True)
class ContentSimilarity:
    """The games' content vectors. Each kind of content is a block of columns, and the tags come first."""

    vectors: Sparse
    """[games, terms], with unit norm and sorted column indices."""
    term_kinds: Ints
    """[terms]: each one's `ContentKind`."""

    @classmethod
    def from_blocks(cls, tags: TagFeatures, content: ContentVectors | None, titles: Sparse | None) -> Self:
        """Join the vectors of the same games. Tags, description and embedding weigh the same, and `titles` less.

        With `titles`, makers are a block of their own too, so that a rare developer does not outweigh a game's genres.
        """
        is_maker = _find_maker_tags(tags) & (titles is not None)
        tag_vectors, maker_vectors = (
            normalize_rows(filter_entries(tags.vectors, mask[tags.vectors.indices])) for mask in (~is_maker, is_maker)
        )
        tag_weights = np.where(tags.matrix @ (tags.is_informative & ~is_maker), 1, _UNINFORMATIVE_TAGS_WEIGHT)
        blocks = {ContentKind.TAGS: scale_matrix(tag_vectors, row_factors=tag_weights) + _MAKER_WEIGHT * maker_vectors}
        if content:
            blocks[ContentKind.DESCRIPTION] = content.descriptions
            blocks[ContentKind.EMBEDDING] = sparse.csr_array(content.embeddings)
        if titles is not None:
            blocks[ContentKind.TITLE] = _TITLE_WEIGHT * titles
        term_kinds = np.repeat(np.array(list(blocks), np.int8), [block.shape[1] for block in blocks.values()])
        term_kinds[np.flatnonzero(is_maker)] = ContentKind.MAKER
        term_kinds[np.flatnonzero(~tags.is_informative)] = ContentKind.UNINFORMATIVE
        return cls(normalize_rows(sparse.hstack(list(blocks.values()), format="csr")).sorted_indices(), term_kinds)

    def find_neighbors(self, games: Ints, target_weights: Floats, top_k: int) -> Sparse:
        """Return [games, games]: for each of the ascending `games`, its `top_k` highest `cosine * target_weights`.

        `target_weights` is [games], and zero for a game that is not a neighbor. No game is its own. The search is
        approximate in a large catalogue, and the values are exact.
        """
        game_count = self.vectors.shape[0]
        queries = _drop_zeros(scale_matrix(self.vectors, row_factors=np.isin(np.arange(game_count), games)))
        targets = _drop_zeros(scale_matrix(self.vectors, row_factors=target_weights))
        is_embedding = self.term_kinds == ContentKind.EMBEDDING
        postings = prune_rows(filter_entries(targets, ~is_embedding[targets.indices]).T, _MAX_GAMES_PER_TERM)
        candidate_count = _CANDIDATES_PER_NEIGHBOR * top_k
        pairs = compute_top_k_product(queries, postings, candidate_count, include_diagonal=False)
        if is_embedding.any():
            query_rows, target_rows = (normalize_rows(rows[:, is_embedding]).toarray() for rows in (queries, targets))
            pairs = to_csr32(pairs + find_embedding_neighbors(query_rows, target_rows, candidate_count))
            pairs = filter_entries(pairs, get_entry_rows(pairs) != pairs.indices)
        cosines = self.compute_partial_cosines(pairs).sum(axis=1)
        return prune_rows(replace_values(pairs, cosines * target_weights[pairs.indices]), top_k)

    def compute_partial_cosines(self, pairs: Sparse) -> Floats:
        """Return [entries, kinds]: each `ContentKind`'s part of the cosine at the entries of `pairs` [games, games]."""
        return compute_pair_products(self.vectors, self.term_kinds, len(ContentKind), pairs)


def find_main_kinds(partial_cosines: Floats) -> Ints:
    """Return [entries]: the informative `ContentKind` that adds most to each cosine, if those add 0.1 together.

    Otherwise the kind is `UNINFORMATIVE`. `partial_cosines` is [entries, kinds].
    """
    informative_parts = partial_cosines[:, ContentKind.TAGS :]
    is_similar = informative_parts.sum(axis=1) >= _MIN_INFORMATIVE_COSINE
    return np.asarray((informative_parts.argmax(axis=1) + ContentKind.TAGS) * is_similar, np.int8)


def _find_maker_tags(tags: TagFeatures) -> Mask:
    """Return [tags]: True for those of the groups that `ContentKind.MAKER` describes."""
    groups = tags.groups.codes
    tag_counts = np.bincount(groups)
    entry_counts = np.bincount(groups, count_column_entries(tags.matrix))
    has_few_per_game = entry_counts <= _MAX_MAKERS_PER_GAME * tags.matrix.shape[0]
    has_many_tags = tag_counts > _MAX_GAMES_PER_MAKER
    return np.asarray((has_few_per_game & has_many_tags & (entry_counts <= _MAX_GAMES_PER_MAKER * tag_counts))[groups])


def _drop_zeros(matrix: Sparse) -> Sparse:
    return filter_entries(matrix, matrix.data != 0)

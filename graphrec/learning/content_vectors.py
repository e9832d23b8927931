"""Unit vectors of items' descriptions and of the user's embeddings, whose dot products are cosines.

Training reads all of them from the store. A stored model reads only those that are new or have changed since.
"""

from dataclasses import dataclass, replace
from itertools import batched
from typing import Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.contents import DESCRIPTION, EMBEDDING
from graphrec.domain.items import Items
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import count_column_entries
from graphrec.learning.sparse_products import compute_reciprocal, normalize_rows, prune_rows, scale_matrix, to_csr32
from graphrec.learning.word_hashing import count_hashed_words

_CHUNK_SIZE = 1000
_MAX_TERMS_PER_TEXT = 48
_MAX_DIMENSIONS = 64
_MAX_PCA_ROWS = 5000
_POWER_ITERATIONS = 4
_MEAN_SHRINKAGE = 10
"""The embeddings' mean is shrunk as if by this many zero vectors, so that centring cannot oppose a few close items."""


@register_type("description_encoder")
@dataclass(frozen=True)
class DescriptionEncoder:
    """The TF-IDF vocabulary of a catalogue's descriptions. Both arrays are [terms]."""

    buckets: Ints
    """Each term's hash bucket."""
    idf: Floats

    @classmethod
    def fit(cls, counts: Sparse) -> Self:
        """Fit on [texts, hash buckets] `counts`. Words of one text only, and of over half of the texts, are omitted."""
        text_count = counts.shape[0]
        frequencies = count_column_entries(counts)
        buckets = np.flatnonzero((frequencies > 1) & (frequencies <= max(text_count / 2, 2)))
        return cls(buckets, np.log((text_count + 1) / frequencies[buckets]).astype(np.float32))

    def encode_counts(self, counts: Sparse) -> Sparse:
        """Return [texts, terms]: each text's 48 highest weights `(1 + log(count)) * IDF`, with unit norm."""
        weights = to_csr32(counts[:, self.buckets])
        weights.data = 1 + np.log(weights.data)
        weights = prune_rows(scale_matrix(weights, column_factors=self.idf), _MAX_TERMS_PER_TEXT)
        return normalize_rows(weights.sorted_indices())


@register_type("embedding_encoder")
@dataclass(frozen=True)
class EmbeddingEncoder:
    """Centres embeddings, and reduces those of over 64 dimensions to their principal components."""

    mean: Floats
    """[embedding length]"""
    basis: Floats
    """[embedding length, dimensions], with orthonormal columns."""

    @classmethod
    def fit(cls, items: Items) -> Self:
        """Fit on at most 5,000 embeddings of `items`, by randomized power iteration (Halko et al., 2011)."""
        indices = np.flatnonzero(items.has_embedding)
        sample = _normalize_dense_rows(items.read_embeddings(indices[:: 1 + len(indices) // _MAX_PCA_ROWS]))
        mean = sample.sum(axis=0) / (len(sample) + _MEAN_SHRINKAGE)
        if items.embedding_length <= _MAX_DIMENSIONS:
            return cls(mean, np.eye(items.embedding_length, dtype=np.float32))
        sample -= mean
        basis: Floats = np.random.default_rng(0).standard_normal((items.embedding_length, _MAX_DIMENSIONS), np.float32)
        for _ in range(_POWER_ITERATIONS):
            basis = np.linalg.qr(sample.T @ (sample @ basis)).Q
        return cls(mean, basis)

    def encode_items(self, items: Items, indices: Ints) -> Floats:
        """Return [indices, dimensions]: the embeddings of those `items`, with unit norm. A zero vector stays zero."""
        vectors = np.zeros((len(indices), self.basis.shape[1]), np.float32)
        for start in range(0, len(indices), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            embeddings = _normalize_dense_rows(items.read_embeddings(indices[chunk]))
            vectors[chunk] = (embeddings - self.mean * embeddings.any(axis=1, keepdims=True)) @ self.basis
        return _normalize_dense_rows(vectors)


@register_type("content_vectors")
@dataclass(frozen=True)
class ContentVectors:
    """The vectors of a catalogue's items, and the encoders that made them. An item without a value has a zero row."""

    descriptions: Sparse
    """[items, terms], with sorted column indices. There are no terms if no item has a description."""
    embeddings: Floats
    """[items, dimensions]. There are no dimensions if no item has an embedding."""
    description_digests: Ints
    """[items]: the digest of each encoded description, or `ABSENT`."""
    embedding_digests: Ints
    description_encoder: DescriptionEncoder
    embedding_encoder: EmbeddingEncoder

    @classmethod
    def fit(cls, items: Items) -> Self:
        """Return the vectors of `items`. This reads every description and embedding from the store."""
        described = np.flatnonzero(items.has_description)
        description_encoder = DescriptionEncoder(np.zeros(0, np.int64), np.zeros(0, np.float32))
        descriptions = sparse.csr_array((0, 0), dtype=np.float32)
        if len(described):
            counts = _count_description_words(items, described)
            description_encoder = DescriptionEncoder.fit(counts)
            descriptions = description_encoder.encode_counts(counts)
        embedding_encoder = EmbeddingEncoder.fit(items)
        embeddings = np.zeros((len(items), embedding_encoder.basis.shape[1]), np.float32)
        embeddings[items.has_embedding] = embedding_encoder.encode_items(items, np.flatnonzero(items.has_embedding))
        return cls(
            _build_selection(described, np.arange(len(described)), (len(items), len(described))) @ descriptions,
            embeddings,
            _list_digests(items, DESCRIPTION, items.has_description),
            _list_digests(items, EMBEDDING, items.has_embedding),
            description_encoder,
            embedding_encoder,
        )._sort_terms()

    def align_items(self, items: Items) -> Self:
        """Return the vectors of the live `items`. Only values that were not encoded before are read from the store.

        All are fitted again if the catalogue has gained its first descriptions, or embeddings of another length.
        """
        has_first_descriptions = items.has_description.any() and (self.description_digests == ABSENT).all()
        if has_first_descriptions or items.embedding_length != len(self.embedding_encoder.mean):
            return self.fit(items)

        description_digests = _list_digests(items, DESCRIPTION, items.has_description)
        selection, changed = _match_digests(description_digests, self.description_digests)
        descriptions = selection @ self.descriptions
        if len(changed):
            vectors = self.description_encoder.encode_counts(_count_description_words(items, changed))
            descriptions += _build_selection(changed, np.arange(len(changed)), (len(items), len(changed))) @ vectors

        embedding_digests = _list_digests(items, EMBEDDING, items.has_embedding)
        selection, changed = _match_digests(embedding_digests, self.embedding_digests)
        embeddings = selection @ self.embeddings
        embeddings[changed] = self.embedding_encoder.encode_items(items, changed)
        return replace(
            self,
            descriptions=descriptions,
            embeddings=embeddings,
            description_digests=description_digests,
            embedding_digests=embedding_digests,
        )._sort_terms()

    def _sort_terms(self) -> Self:
        return replace(self, descriptions=to_csr32(self.descriptions.sorted_indices()))


def _count_description_words(items: Items, indices: Ints) -> Sparse:
    chunks = batched(indices.tolist(), _CHUNK_SIZE, strict=False)
    return sparse.vstack([count_hashed_words(items.read_texts(DESCRIPTION, chunk)) for chunk in chunks], format="csr")


def _list_digests(items: Items, column: str, has_value: Mask) -> Ints:
    digests = np.full(len(items), ABSENT, np.int64)
    digests[has_value] = [items.rows[index].content_digests[column] for index in np.flatnonzero(has_value).tolist()]
    return digests


def _match_digests(digests: Ints, known_digests: Ints) -> tuple[Sparse, Ints]:
    """Return the [digests, known_digests] matrix that selects an equal digest's row, and the indices without one."""
    is_known = np.isin(digests, known_digests) & (digests != ABSENT)
    order = np.argsort(known_digests)
    known_rows = order[known_digests.searchsorted(digests[is_known], sorter=order)]
    selection = _build_selection(np.flatnonzero(is_known), known_rows, (len(digests), len(known_digests)))
    return selection, np.flatnonzero(~is_known & (digests != ABSENT))


def _build_selection(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Sparse:
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def _normalize_dense_rows(rows: Floats) -> Floats:
    norms = np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    return (rows * compute_reciprocal(norms)).astype(np.float32)

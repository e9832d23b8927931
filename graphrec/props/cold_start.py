"""Content similarity between props, which lets a prop with few or no sales use the weights of similar ones."""

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.domain.items import Items
from graphrec.learning.content_vectors import ContentVectors
from graphrec.learning.metrics import select_top_k
from graphrec.learning.sparse import compute_idf
from graphrec.learning.sparse_products import compute_dense_product, normalize_rows
from graphrec.props.features.encoder import iter_batches

_NEIGHBOR_COUNT = 8
_SIMILARITY_EXPONENT = 4
_MIN_SOURCE_MATURITY = 0.5
_PRICE_BAND_COUNT = 6


def build_content_features(items: Items) -> Sparse:
    """Return [items, content features] with unit-length rows: tags, roles, children, parents, kind and price band.

    A feature is weighted by its inverse document frequency, and is dropped if only one item has it. The vectors of the
    description and of the embedding each weigh as much as all of those features.
    """
    log_prices = np.log1p(np.fmax(items.price, 0))
    band_edges = np.unique(np.quantile(log_prices, np.linspace(0, 1, _PRICE_BAND_COUNT + 1)[1:-1]))
    price_bands = _encode_one_hot(np.searchsorted(band_edges, log_prices))
    children = (items.components + items.contains).sign()
    kinds = _encode_one_hot(items.kind.codes)
    blocks = [items.feature_tags.matrix, items.roles.matrix, children, children.T, kinds, price_bands]
    indicators = sparse.hstack(blocks, format="csr", dtype=np.float32)
    shared = indicators[:, np.flatnonzero(indicators.sum(axis=0) > 1)]
    weighted = shared @ sparse.diags_array(compute_idf(shared).astype(np.float32))
    content = ContentVectors.fit(items)
    vectors = [normalize_rows(weighted.tocsr()), content.descriptions, sparse.csr_array(content.embeddings)]
    return normalize_rows(sparse.hstack(vectors, format="csr", dtype=np.float32))


def compute_neighbor_weights(items: Items, item_labels: Ints, maturities: Floats) -> Sparse:
    """Return [items, labels] weights that express each prop as a weighted mean of sold props.

    `item_labels` is each item's label, or `ABSENT` if it is unsold. A sold prop's weight on its own label is its value
    in `maturities`, [labels]. The rest is on its nearest neighbors by content, among the props with a maturity of at
    least one half. A prop that is similar to none has only its own label, or an empty row if it is unsold.
    """
    own_weights = np.append(maturities, 0)[item_labels]
    source_items = np.flatnonzero(own_weights >= _MIN_SOURCE_MATURITY)
    young_items = np.flatnonzero(own_weights < 1)
    rows, columns, weights = [], [], []
    has_neighbors = np.zeros(len(items), dtype=bool)
    vectors = build_content_features(items)
    for batch in iter_batches(len(young_items), items):
        batch_items = young_items[batch]
        similarities = compute_dense_product(vectors[batch_items], vectors[source_items].T)
        is_neighbor = (similarities > 0) & (batch_items[:, np.newaxis] != source_items)
        nearest = select_top_k(similarities, is_neighbor, _NEIGHBOR_COUNT)
        batch_rows, ranks = np.nonzero(nearest >= 0)
        neighbors = nearest[batch_rows, ranks]
        batch_weights = similarities[batch_rows, neighbors] ** _SIMILARITY_EXPONENT
        batch_weights /= np.bincount(batch_rows, batch_weights)[batch_rows]
        rows.append(batch_items[batch_rows])
        columns.append(item_labels[source_items[neighbors]])
        weights.append(batch_weights * (1 - own_weights[rows[-1]]))
        has_neighbors[rows[-1]] = True
    own_weights[~has_neighbors] = 1
    sold_items = np.flatnonzero((item_labels >= 0) & (own_weights > 0))
    coordinates = np.concatenate([*rows, sold_items]), np.concatenate([*columns, item_labels[sold_items]])
    values = np.concatenate([*weights, own_weights[sold_items]], dtype=np.float32)
    return sparse.csr_array((values, coordinates), shape=(len(items), len(maturities)))


def _encode_one_hot(codes: Ints) -> Sparse:
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))

"""Catalogues whose items have descriptions and embeddings, for tests on arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from graphrec.domain.contents import DESCRIPTION, EMBEDDING, compute_content_digest, encode_embedding
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items


def build_items_with_contents(
    rows: Iterable[Item],
    descriptions: Mapping[str, str] | None = None,
    embeddings: Mapping[str, Sequence[float]] | None = None,
) -> Items:
    """Return the games `rows`, with `descriptions` and `embeddings` by game id."""
    embeddings = embeddings or {}
    contents = {
        DESCRIPTION: descriptions or {},
        EMBEDDING: {id: encode_embedding(vector) for id, vector in embeddings.items()},
    }

    def add_digests(row: Item) -> Item:
        digests = {name: compute_content_digest(by_id[row.id]) for name, by_id in contents.items() if row.id in by_id}
        return replace(row, content_digests=digests, embedding_length=len(embeddings.get(row.id, ())) or None)

    return Items(map(add_digests, rows), content_reader=lambda name, keys: [contents[name].get(key.id) for key in keys])

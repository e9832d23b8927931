"""The stored model of the `similar` strategy."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.domain.items import Items
from graphrec.domain.title_links import infer_title_links
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.hybridrank.model import HybridRank
from graphrec.games.lift import LiftedPairs
from graphrec.learning.content_vectors import ContentVectors
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import get_entry_rows, replace_values
from graphrec.learning.sparse_products import to_csr32
from graphrec.similarity.affinity import compute_affinity
from graphrec.similarity.content import ItemContent
from graphrec.similarity.families import ItemFamilies
from graphrec.similarity.scorer import ItemUsage, SimilarItemScorer, SimilarityConfig


@register_type("similarity_model")
@dataclass(frozen=True)
class SimilarityModel:
    """What players' histories say about the items `ids`. `SimilarityModel()` is untrained, and scores by content."""

    ids: tuple[str, ...] = ()
    owner_counts: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """[items]"""
    affinity: Sparse = field(default_factory=lambda: sparse.csr_array((0, 0), dtype=np.float32))
    """[items, items], as `compute_affinity` defines it."""
    basket_affinity: Sparse | None = None
    """For props: the affinity within one visit to the shop. With None, `affinity` serves."""
    lifted_pairs: LiftedPairs | None = None
    """The pairs for which a reason may name the source."""
    played_counts: Floats | None = None
    """For games: [items] owners who have hours in the game."""
    hub_factors: Floats | None = None
    """[items]: below 1 for an item that would otherwise be in too many lists."""
    add_on_of: Ints | None = None
    """For games: [items] base games that titles and co-ownership suggest, or `ABSENT`."""
    content_vectors: ContentVectors | None = None
    config: SimilarityConfig = field(default_factory=SimilarityConfig)

    @classmethod
    def from_hybridrank(cls, model: HybridRank, items: Items) -> Self:
        """Return an untuned model from the counts of `model`, for a version that was trained without `similar`."""
        pair_counts = sparse.csr_array((len(model.ids), len(model.ids)), dtype=np.float32)
        for action_counts in model.cooccurrence:
            pair_counts = pair_counts.maximum(action_counts)
        # HybridRank counts events, so one player can add more than 1 to a pair.
        limits = np.minimum(model.popularity[get_entry_rows(pair_counts)], model.popularity[pair_counts.indices])
        pair_counts = to_csr32(replace_values(pair_counts, np.minimum(pair_counts.data, limits)))
        names = [items.names[index] if index != ABSENT else "" for index in items.find_indices(model.ids).tolist()]

        def count_shared_owners(first: Ints, second: Ints) -> Floats:
            return np.asarray(pair_counts[first, second]) if len(first) else np.zeros(0)

        add_on_of = infer_title_links(names, model.popularity, count_shared_owners).add_on_of
        affinity = compute_affinity(pair_counts, model.popularity)
        # With no hub factors, a prior of popularity would put a few games in too many lists.
        return cls(
            model.ids,
            model.popularity,
            affinity,
            lifted_pairs=model.lifted_pairs,
            add_on_of=add_on_of,
            config=SimilarityConfig(popularity_power=0),
        )

    def bind_items(self, items: Items) -> SimilarItemScorer:
        """Return the scorer for the live catalogue `items`, whose content counts as it is now."""
        return self.bind_content(items, ItemContent.from_items(items, self.content_vectors))

    def bind_content(self, items: Items, content: ItemContent) -> SimilarItemScorer:
        """Return the scorer for the catalogue `items`, given its `content`."""
        is_unchanged = self.ids == items.ids.ids
        live_indices = np.arange(len(items)) if is_unchanged else items.find_indices(self.ids)
        present = np.flatnonzero(live_indices != ABSENT)
        entries = (np.ones(len(present), np.float32), (live_indices[present], present))
        selection = sparse.csr_array(entries, shape=(len(items), len(self.ids)))

        def align_matrix(matrix: Sparse) -> Sparse:
            return to_csr32(matrix if is_unchanged else selection @ matrix @ selection.T)

        owner_counts = selection @ self.owner_counts
        affinity = align_matrix(self.affinity)
        usage = ItemUsage(
            owner_counts,
            np.zeros(len(items)) if self.played_counts is None else selection @ self.played_counts,
            np.ones(len(items)) if self.hub_factors is None else np.exp(selection @ np.log(self.hub_factors)),
            affinity,
            affinity if self.basket_affinity is None else align_matrix(self.basket_affinity),
            align_matrix(self.lifted_pairs.matrix) if self.lifted_pairs else sparse.csr_array(affinity.shape),
        )
        add_on_of = np.full(len(items), ABSENT)
        if self.add_on_of is not None:
            add_on_of[live_indices[present]] = np.append(live_indices, ABSENT)[self.add_on_of[present]]
        families = ItemFamilies.from_items(items, owner_counts, add_on_of)
        return SimilarItemScorer(items, usage, content, families, self.config)

"""What is bought together with the items of a cart: the sum of their affinities, and their add-ons."""

import numpy as np

from graphrec.domain.arrays import Ints, Mask, get_row_indices
from graphrec.domain.reasons import Reason, create_item_reason
from graphrec.learning.strategy import Scores
from graphrec.similarity.scorer import SimilarItemScorer
from graphrec.similarity.sparse_rows import build_sparse_scores, get_matrix_row

CART_STRATEGY = "bought-together"
_PROMOTED_ADD_ON_COUNT = 3
"""This many add-ons lead the list. Any others are ranked by their affinity alone."""
_ADD_ON_AFFINITY = 1e-3
"""Added for an add-on, so that it has a score before anyone has bought it."""
_MAX_SIMILARITY_SOURCES = 3
_OTHER_FAMILY_FACTOR = 0.25
"""For the editions and add-ons of a game outside the cart, which would otherwise fill the ranks beside that game."""


def score_cart_items(scorer: SimilarItemScorer, cart: Ints, allowed: Mask) -> Scores:
    """Return the [1, items] scores of the `allowed` items, [items], for the items at the indices `cart`."""
    items, families = scorer.items, scorer.families
    rows = [get_matrix_row(scorer.usage.basket_affinity, item) for item in cart.tolist()]
    add_on_rows = [families.list_add_ons(item) for item in cart.tolist()]
    rows += [(add_ons, np.full(len(add_ons), _ADD_ON_AFFINITY)) for add_ons in add_on_rows]
    targets, terms = map(np.concatenate, zip(*rows, strict=True))
    row_indices = np.repeat(np.arange(len(rows)), [len(row_targets) for row_targets, _ in rows])
    is_retained = allowed[targets] & ~np.isin(families.base_edition[targets], families.base_edition[cart])
    targets, terms, row_indices = targets[is_retained], terms[is_retained], row_indices[is_retained]
    indices, codes = np.unique(targets, return_inverse=True)
    values = np.bincount(codes, terms, len(indices)).astype(np.float64)
    is_add_on_term = row_indices >= len(cart)
    add_ons = np.unique(codes[is_add_on_term])
    is_other_family = families.base_game[indices] != indices
    is_other_family[add_ons] = False
    values[is_other_family] *= _OTHER_FAMILY_FACTOR
    promoted = add_ons[np.argsort(-values[add_ons], kind="stable")[:_PROMOTED_ADD_ON_COUNT]]
    values[promoted] += values.max(initial=0)

    def explain_score(item: int) -> list[Reason]:
        entries = np.flatnonzero(targets == item)
        reasons = []
        if len(add_on_entries := entries[is_add_on_term[entries]]):
            base = cart[row_indices[add_on_entries[0]] - len(cart)]
            # A link that only titles suggest may join two games of a series.
            code = "add_on" if len(get_row_indices(items.requires, item)) else "goes_with"
            reasons.append(create_item_reason(code, items, base))
        purchase_entries = entries[~is_add_on_term[entries]]
        sources = cart[row_indices[purchase_entries[np.argsort(-terms[purchase_entries], kind="stable")]]].tolist()
        # The affinity of props is by visit, which the lift among all of a player's purchases does not describe.
        if not items.are_games and sources:
            reasons.append(create_item_reason("bought_together", items, sources[0]))
        elif (source := next((source for source in sources if scorer.is_lifted(source, item)), None)) is not None:
            reasons.append(create_item_reason("chosen_together", items, source))
        return reasons or [scorer.explain_weak_link(sources[0], item)]

    return build_sparse_scores(values, indices, len(items), explain_score)


def score_by_cart_similarity(scorer: SimilarItemScorer, cart: Ints, allowed: Mask) -> Scores:
    """Return [1, items]: the highest similarity of each `allowed` item to one of the last items of `cart`.

    Each source's scores are divided by their maximum, so that every source has a share of the list.
    """
    sources = cart[-_MAX_SIMILARITY_SOURCES:].tolist()
    values = np.concatenate([scorer.score_similar_items(source, allowed).values for source in sources])
    values /= values.max(axis=1, initial=1e-9, keepdims=True)
    return Scores(
        values.max(axis=0, keepdims=True),
        lambda _, item: scorer.explain_similarity(sources[values[:, item].argmax()], item),
    )

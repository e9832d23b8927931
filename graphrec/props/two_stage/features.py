"""The reranker's input: the first stage's top props for each player, and their named features."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.items import Items
from graphrec.jit import compile_loop_kernel
from graphrec.learning.metrics import select_top_k
from graphrec.learning.sparse_products import CsrArrays, get_csr_arrays
from graphrec.props.features.encoder import FeatureEncoder
from graphrec.props.features.prop_features import PropFeatures
from graphrec.props.features.upgrades import build_neighborhood_matrix
from graphrec.props.two_stage.calibration import compute_sigmoid
from graphrec.props.two_stage.first_stage import FirstStageScorer
from graphrec.props.two_stage.friend_features import add_friend_candidates, build_friend_matrices
from graphrec.props.two_stage.reranker import BASE_FEATURE, NamedPropFeatures

CANDIDATE_COUNT = 12
_MAX_DISTANCE = 3
"""The distance given to a prop that is more than two upgrade edges from every held prop."""
_MAX_EVENT_AGE_FEATURES = 12
_UPGRADE_FEATURE_NAMES = (
    "completion",
    "missing_component_count",
    "parent_completion",
    "parent_probability",
    "affordable_ancestor_probability",
    "unaffordable_ancestor_probability",
    "ancestor_probability",
    "component_probability",
    "descendant_probability",
    "upgrade_depth",
    "distance_to_holdings",
    "recently_lost_part_count",
    "pagerank",
)


class PropCandidates(NamedTuple):
    """Pairs of a player row and an item to rerank. Every array is [candidates]."""

    rows: Ints
    items: Ints
    features: NamedPropFeatures


class _Selection(NamedTuple):
    player_rows: Ints
    """The rows of the `PropFeatures` that are reranked."""
    rows: Ints
    """[candidates]: the index in `player_rows`."""
    items: Ints
    pairs: Ints
    """[candidates]: the index in a flattened [players, items] array of the `PropFeatures`."""


class PropFeatureBuilder:
    """Selects candidates and computes their features, for one catalogue."""

    def __init__(self, first_stage: FirstStageScorer, items: Items, uses_friends: bool = False) -> None:
        """With `uses_friends`, the props that friends bought are candidates too, and give further features."""
        self._uses_friends = uses_friends
        self._first_stage = first_stage
        self._items = items
        self._use_upgrades = first_stage.encoder.vocabulary.flags.chains and items.components.nnz > 0
        components = items.components.astype(np.float32)
        descendants = (components + components @ components + components @ components @ components).sign()
        neighborhoods = [build_neighborhood_matrix(items, distance) for distance in range(1, _MAX_DISTANCE)]
        # Each of these [items, items] matrices weighs one of the `inputs` of `_compute_upgrade_features`.
        relations = [
            components.T,
            components,
            descendants,
            descendants.T,
            descendants.T,
            descendants,
            first_stage.pagerank.T,
            *neighborhoods,
        ]
        self._relations = get_csr_arrays(sparse.vstack(relations, format="csr"))
        self._relation_inputs = np.array([0, 0, 0, 1, 2, 3, 4, *[4] * len(neighborhoods)])
        self._prices = np.fmax(items.price, 0)
        self._is_durable = items.kind.is_in({"durable"})
        self._player_feature_names = _list_player_feature_names(first_stage.encoder)

    def build_candidates(
        self, features: PropFeatures, scores: Floats, eligible: Mask, player_rows: Ints | None = None
    ) -> PropCandidates:
        """Return each player's top `CANDIDATE_COUNT` eligible props by the first stage's `scores`, with features.

        With `player_rows`, which ascend, the other arrays and the result are for only those rows of `features`.
        """
        player_rows = np.arange(len(scores)) if player_rows is None else player_rows
        is_allowed = eligible & self._first_stage.is_scorable
        top_items = select_top_k(scores, is_allowed, CANDIDATE_COUNT)
        friend_matrices = {}
        if self._uses_friends:
            friend_matrices = build_friend_matrices(features.recent_events.players, player_rows)
            top_items = add_friend_candidates(top_items, friend_matrices, is_allowed)
        rows, ranks = np.divmod(np.flatnonzero(top_items >= 0), top_items.shape[1])
        items, feature_rows = top_items[rows, ranks], player_rows[rows]
        selection = _Selection(player_rows, rows, items, feature_rows * len(self._items) + items)
        best_candidates = rows.searchsorted(rows)
        probabilities = compute_sigmoid(scores) * eligible
        log_odds = scores[rows, items]
        margins = self._first_stage.compute_miml_margins(features, feature_rows, items)
        history, pairs = features.item_history, selection.pairs
        columns: NamedPropFeatures = {
            BASE_FEATURE: log_odds,
            "first_stage_rank": ranks,
            "log_odds_minus_best": log_odds - log_odds[best_candidates],
            "miml_margin": margins,
            "miml_margin_minus_best": margins - margins[best_candidates],
            "miml_margin_minus_log_odds": margins - log_odds,
            "total_probability": probabilities.sum(axis=1)[rows],
            "price": self._items.price[items],
            "sales_count": self._first_stage.sales_counts[items],
            "is_durable": self._is_durable[items],
            "label": self._first_stage.nearest_labels[items],
            **self._compute_price_features(features, probabilities, selection, ranks),
            "held_count": features.upgrades.held_counts.take(pairs),
            "purchase_count": history.purchase_counts.take(pairs),
            "purchase_age": history.purchase_ages.take(pairs),
            "loss_age": history.loss_ages.take(pairs),
            "view_age": history.view_ages.take(pairs),
            **self._compute_upgrade_features(features, probabilities, selection),
            **self._get_player_features(features, feature_rows),
            **{name: matrix[rows, items] for name, matrix in friend_matrices.items()},
        }
        return PropCandidates(rows, items, columns)

    def _compute_price_features(
        self, features: PropFeatures, probabilities: Floats, selection: _Selection, ranks: Ints
    ) -> NamedPropFeatures:
        prices, (player_rows, rows, items, pairs) = self._prices, selection
        remaining_prices = features.upgrades.remaining_prices.take(pairs)
        balances = features.balances.take(pairs)
        costs = np.fmax(features.upgrades.remaining_prices[player_rows], 0)
        expected_costs = probabilities * costs
        expected_spending = expected_costs.sum(axis=1)
        # The props compete for one balance: the main purchase, and the candidates that rank higher, are paid for first.
        surpluses = balances - remaining_prices
        is_affordable = features.balances[player_rows] >= costs
        main_costs = (costs * is_affordable)[rows, expected_costs.argmax(axis=1)[rows]]
        ranked_costs = np.zeros((len(costs), ranks.max(initial=0) + 1))
        ranked_costs[rows, ranks] = (expected_costs * is_affordable)[rows, items]
        higher_ranked_costs = (ranked_costs.cumsum(axis=1) - ranked_costs)[rows, ranks]
        purchase_counts = features.item_history.purchase_counts[player_rows]
        mean_prices = (purchase_counts * prices).sum(axis=1) / np.maximum(purchase_counts.sum(axis=1), 1)
        return {
            "remaining_price": remaining_prices,
            "balance_minus_remaining_price": surpluses,
            "surplus_after_main_purchase": surpluses - main_costs,
            "surplus_after_higher_ranks": surpluses - higher_ranked_costs,
            "balance_to_remaining_price": balances / (np.abs(remaining_prices) + 1e-6),
            "balance_minus_expected_spending": balances - expected_spending[rows],
            "mean_purchase_price_to_price": (mean_prices[rows] + 1e-6) / (prices[items] + 1e-6),
        }

    def _compute_upgrade_features(
        self, features: PropFeatures, probabilities: Floats, selection: _Selection
    ) -> NamedPropFeatures:
        """Return `_UPGRADE_FEATURE_NAMES`, as zeros if upgrades are unused: a later catalogue may gain or lose them."""
        player_rows, rows, items, pairs = selection
        if not self._use_upgrades:
            return dict.fromkeys(_UPGRADE_FEATURE_NAMES, np.zeros(len(rows)))
        upgrades = features.upgrades
        is_affordable = features.balances[player_rows] >= upgrades.remaining_prices[player_rows]
        is_held = upgrades.held_counts[player_rows] > 0
        is_recently_lost = features.item_history.loss_ages[player_rows] < 1
        inputs = [
            probabilities,
            probabilities * is_affordable,
            probabilities * ~is_affordable,
            is_recently_lost,
            is_held,
        ]
        sums = np.zeros((len(self._relation_inputs), len(rows)), np.float32)
        _sum_related_items(self._relations, self._relation_inputs, np.array(inputs, np.float32), rows, items, sums)
        parents, components, descendants, affordable_ancestors, unaffordable_ancestors, lost_parts, pagerank = sums[:7]
        return {
            "completion": upgrades.completion.take(pairs),
            "missing_component_count": upgrades.missing_counts.take(pairs),
            "parent_completion": upgrades.parent_completion.take(pairs),
            "parent_probability": parents,
            "affordable_ancestor_probability": affordable_ancestors,
            "unaffordable_ancestor_probability": unaffordable_ancestors,
            "ancestor_probability": affordable_ancestors + unaffordable_ancestors,
            "component_probability": components,
            "descendant_probability": descendants,
            "upgrade_depth": self._items.trees.depth[items],
            "distance_to_holdings": _MAX_DISTANCE - is_held[rows, items] - (sums[7:] > 0).sum(axis=0),
            "recently_lost_part_count": lost_parts,
            "pagerank": pagerank / np.maximum(is_held.sum(axis=1, dtype=np.float32), 1)[rows],
        }

    def _get_player_features(self, features: PropFeatures, rows: Ints) -> NamedPropFeatures:
        numeric = features.numeric
        event_ages = numeric.event_ages[:, :_MAX_EVENT_AGE_FEATURES]
        matrix = np.concatenate([numeric.balances, numeric.progression, event_ages, numeric.activity[:, -3:]], axis=1)
        return dict(zip(self._player_feature_names, matrix.T.take(rows, axis=1), strict=True))


def _list_player_feature_names(encoder: FeatureEncoder) -> list[str]:
    """Return the names of the `NumericFeatures` columns that `_get_player_features` selects, in order."""
    currencies = [estimator.currency for estimator in encoder.balance_estimators]
    return [
        *(f"balance[{currency!r}]" for currency in currencies),
        "stage",
        "last_purchase_age",
        *(f"{name}[{currency!r}]" for name in ("income", "holdings_value", "wealth") for currency in currencies),
        *(f"event_age[{event_type!r}]" for event_type in encoder.vocabulary.types.ids[:_MAX_EVENT_AGE_FEATURES]),
        "last_event_age",
        "total_held_count",
        "durable_held_count",
    ]


@compile_loop_kernel
def _sum_related_items(
    relations: CsrArrays, input_indices: Ints, inputs: Floats, rows: Ints, items: Ints, sums: Floats
) -> None:
    """Set `sums[r, c]` to the product of row `items[c]` of relation r and `inputs[input_indices[r], rows[c]]`.

    `relations` is the [items, items] matrices, stacked vertically, and `inputs` is [inputs, players, items].
    """
    starts, related_items, weights = relations
    for relation in range(len(sums)):
        for candidate in range(len(rows)):
            values = inputs[input_indices[relation], rows[candidate]]
            matrix_row = relation * len(values) + items[candidate]
            total = np.float32(0)
            for entry in range(starts[matrix_row], starts[matrix_row + 1]):
                total += weights[entry] * values[related_items[entry]]
            sums[relation, candidate] = total

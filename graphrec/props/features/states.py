"""One categorical feature for each pair of a player and a prop, called its state.

    state = 1 + affordability bin + _AFFORDABILITY_BIN_COUNT * relation,  or INELIGIBLE

The relation is the prop's position in the player's upgrades, or the player's purchases and views of it.
"""

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.jit import compile_loop_kernel
from graphrec.props.features.item_history import ItemHistory
from graphrec.props.features.prop_features import PropFeatures
from graphrec.props.features.upgrades import UpgradeProgress

INELIGIBLE = 0
_AFFORDABILITY_BIN_COUNT = 11
_AFFORDABLE_BIN = 7
"""The lowest bin in which the balance covers the price."""
_RELATION_COUNT = 11
(
    _UNRELATED,
    _PART_OF_STARTED_UPGRADE,
    _PART_OF_ADVANCED_UPGRADE,
    _UPGRADE_STARTED,
    _UPGRADE_ADVANCED,
    _UPGRADE_READY,
    _PURCHASED,
    _PURCHASED_REPEATEDLY,
    _PURCHASED_LAST,
    _VIEWED,
    _VIEWED_RECENTLY,
) = range(_RELATION_COUNT)
STATE_COUNT = 1 + _AFFORDABILITY_BIN_COUNT * _RELATION_COUNT
_ADVANCED_COMPLETION = np.float32(0.35)


def compute_states(features: PropFeatures, eligible: Mask) -> Ints:
    """Return int8 [players, items] states, with `INELIGIBLE` where `eligible` is False."""
    smoothing = np.float32(features.price_smoothing)
    remaining_prices = np.maximum(features.upgrades.remaining_prices, 0)
    log_ratios = np.log((features.balances + smoothing) / (remaining_prices + smoothing))
    # The bins have a width of 0.25, and bin 0 is for an unknown ratio.
    bins = np.minimum(np.maximum(4 * log_ratios + _AFFORDABLE_BIN, 1), _AFFORDABILITY_BIN_COUNT - 1)
    states: Ints = np.fmax(bins, 0).astype(np.int8, order="C")
    _add_relations(
        features.upgrades, features.item_history, np.fmin.reduce(features.item_history.purchase_ages, axis=1), states
    )
    states *= eligible
    return states


@compile_loop_kernel
def _add_relations(upgrades: UpgradeProgress, history: ItemHistory, last_purchase_ages: Floats, states: Ints) -> None:
    """Turn each affordability bin in `states` into the state of an eligible prop."""
    for row in range(len(states)):
        for item in range(states.shape[1]):
            completion, parent_completion = upgrades.completion[row, item], upgrades.parent_completion[row, item]
            purchase_age, view_age = history.purchase_ages[row, item], history.view_ages[row, item]
            if view_age < 1 and not purchase_age <= view_age:
                relation = _VIEWED_RECENTLY
            elif completion > 0 and upgrades.missing_counts[row, item] == 0:
                relation = _UPGRADE_READY
            elif completion > 0:
                relation = _UPGRADE_ADVANCED if completion > _ADVANCED_COMPLETION else _UPGRADE_STARTED
            elif parent_completion > 0:
                is_advanced = parent_completion > _ADVANCED_COMPLETION
                relation = _PART_OF_ADVANCED_UPGRADE if is_advanced else _PART_OF_STARTED_UPGRADE
            elif purchase_age == last_purchase_ages[row]:
                relation = _PURCHASED_LAST
            elif history.purchase_counts[row, item]:
                relation = _PURCHASED_REPEATEDLY if history.purchase_counts[row, item] > 1 else _PURCHASED
            else:
                relation = _VIEWED if view_age >= 1 else _UNRELATED
            states[row, item] += 1 + _AFFORDABILITY_BIN_COUNT * relation

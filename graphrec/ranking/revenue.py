"""Ranking by expected revenue: the probability of a purchase times the price."""

import numpy as np

from graphrec.domain.arrays import Floats, Mask
from graphrec.domain.player_prices import iter_price_groups
from graphrec.domain.players import Players
from graphrec.errors import InputError
from graphrec.learning.strategy import Scores
from graphrec.ranking.top_n import Tier


def build_revenue_tier(tier: Tier) -> Tier:
    """Return a tier that ranks by purchase probability times price. Items that earn nothing go to the next tier."""

    def score_revenue(players: Players, eligible: Mask) -> Scores:
        scores = tier.scorer(players, eligible)
        if not scores.is_calibrated:
            raise InputError(f"{tier.strategy!r} gives no probabilities here, so it cannot rank by expected revenue.")
        prices = _convert_prices(players)
        has_price = prices > 0
        values = np.where(has_price, scores.values * np.where(has_price, prices, 1), -np.inf)
        return Scores(values, scores.reasons, scores.popups)

    return Tier(tier.strategy, score_revenue)


def _convert_prices(players: Players) -> Floats:
    """Return [players, items] prices in the operator's currency. A single-currency shop needs no exchange rate."""
    converted = np.empty((len(players), len(players.items)))
    for group in iter_price_groups(players):
        rates, has_price = group.get_rates(players), group.table.price > 0
        has_one_currency = len(np.unique(group.table.currency.codes[has_price])) <= 1
        needs_rates = not has_one_currency or (rates[has_price] > 0).any()
        converted[group.rows] = group.get_prices() * (rates if needs_rates else 1)
    return converted

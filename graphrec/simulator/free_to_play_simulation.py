"""The day-by-day simulation of the free-to-play game, with guests, a few big spenders and players who lapse."""

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.durations import DAY, HOUR, MINUTE
from graphrec.simulator import free_to_play_props as props
from graphrec.simulator.free_to_play_props import GAME, IDS, IS_PACK, IS_SKIN, PRICE
from graphrec.simulator.population import CITIES, PlayerDemographics
from graphrec.simulator.sampling import sample_bernoulli, sample_columns
from graphrec.simulator.tables import EventTableBuilder, OfferPolicy, make_string_array

OFFER_EFFECT = 0.5
"""The planted effect: an offer raises the odds that its prop is bought in that session by this fraction."""
GUEST_PREFIX = "guest-"
"""A guest id is this prefix, followed by the id of the account that the player later signs in to."""
_ATTRIBUTE_TYPES = {"level": pa.int32(), "balance_gems": pa.int32(), "placement": pa.string()}
_LEVELS_PER_SESSION = 2
_GEMS_PER_LEVEL = 15
_GUEST_FRACTION = 0.3
_SPENDER_FRACTION = 0.2
_POPUP_PROBABILITY = 0.15
_SECOND_CHANCE = props.INDEX_BY_ID["second-chance"]


class FreeToPlaySimulation:
    """The game from the timestamp `start`, in microseconds. Players join during the first `join_day_count` days.

    No random number depends on the offers. So two simulations with one seed and different offer policies differ only
    by the offers' effect, and the difference between their revenues is the true gain.
    """

    def __init__(
        self, rng: np.random.Generator, population: PlayerDemographics, start: int, join_day_count: int
    ) -> None:
        self._rng = rng
        self._start = start
        self._day_index = 0
        count = len(population)
        # A player's events use the id at their own index once signed in, and the guest id at index + count before.
        self._ids = np.concatenate([population.ids, GUEST_PREFIX + population.ids])
        local_prices = [[props.get_local_price(prop, city[0]) for prop in range(len(IDS))] for city in CITIES]
        self._prices_by_city = np.array([[price for price, _ in row] for row in local_prices])
        self._currencies_by_city = make_string_array([currency for _, currency in row] for row in local_prices)
        self._city = population.city
        self._join_day = rng.integers(join_day_count, size=count)
        self._lapse_day = self._join_day + rng.lognormal(2.8, 1.3, count)
        self._play_probability = rng.beta(3, 2, count)
        self._session_offset = rng.integers(20 * HOUR, size=count)
        self._is_guest = rng.random(count) < _GUEST_FRACTION
        self._purchase_odds = _generate_purchase_odds(rng, count)
        self._is_sold_out = np.zeros((count, len(IDS)), bool)
        self._gems = np.zeros(count, np.int64)
        self._level = np.ones(count, np.int64)
        self._clock = np.zeros(count, np.int64)
        self._event_builder = EventTableBuilder(self._ids, _ATTRIBUTE_TYPES)

    def simulate_days(self, offer_policy: OfferPolicy | None = None, day_count: int = 1) -> pa.Table:
        """Simulate the next `day_count` days and return their events.

        `offer_policy` gets the guest id of a player not signed in. A player with no offers gets no impressions.
        """
        self._event_builder = EventTableBuilder(self._ids, _ATTRIBUTE_TYPES)
        for _ in range(day_count):
            self._simulate_day(offer_policy)
            self._day_index += 1
        return self._event_builder.build_table(self._start + self._day_index * DAY)

    def _simulate_day(self, offer_policy: OfferPolicy | None) -> None:
        rng = self._rng
        is_new = self._join_day == self._day_index
        is_returning = (self._join_day < self._day_index) & (self._day_index < self._lapse_day)
        players = np.flatnonzero(sample_bernoulli(rng, self._play_probability * is_returning) | is_new)
        self._is_sold_out[:, props.RESETS_DAILY] = False
        day_start = self._start + self._day_index * DAY
        self._clock[players] = day_start + self._session_offset[players] + rng.integers(HOUR, size=len(players))
        session_start = self._clock[players]
        self._record_events("install", players[is_new[players]])
        self._sign_in_guests(players[self._is_guest[players] & ~is_new[players] & (rng.random(len(players)) < 0.5)])
        is_offered = self._show_offers(players, offer_policy)
        for _ in range(_LEVELS_PER_SESSION):
            has_failed = self._play_level(players)
            odds = self._purchase_odds[players] * (1 + OFFER_EFFECT * is_offered)
            odds[:, _SECOND_CHANCE] *= 8 * has_failed
            # Players top up when they are short of gems.
            top_up_factor = np.where(self._gems[players, None] < 250, 1.0, 0.5)
            self._simulate_purchases(players, odds * IS_PACK * top_up_factor)
            self._simulate_purchases(players, odds * ~IS_PACK * (self._gems[players, None] >= PRICE))
        self._record_events("play", players, value=((self._clock[players] - session_start) / HOUR).round(2))

    def _sign_in_guests(self, players: Ints) -> None:
        guest_ids = self._ids[self._get_id_indices(players)]
        self._is_guest[players] = False
        self._event_builder.add("alias", players, self._clock[players], subject=guest_ids)

    def _show_offers(self, players: Ints, offer_policy: OfferPolicy | None) -> Mask:
        """Return [players, props]: the offers. Some sessions also show the first one as a pop-up, which is closed."""
        has_popup = self._rng.random(len(players)) < _POPUP_PROBABILITY
        is_offered = np.zeros((len(players), len(IDS)), bool)
        if offer_policy is None or not len(players):
            return is_offered
        first_offer = np.full(len(players), -1)
        for row, offered_ids in enumerate(offer_policy(self._ids[self._get_id_indices(players)].tolist())):
            offers = [props.INDEX_BY_ID[id] for id in offered_ids if id in props.INDEX_BY_ID]
            is_offered[row, offers] = True
            first_offer[row] = offers[0] if offers else -1
        is_offered &= ~self._is_sold_out[players]
        rows, offer = np.nonzero(is_offered)
        self._record_events("impression", players[rows], prop=IDS[offer], placement="shop")
        has_popup &= (first_offer >= 0) & is_offered[np.arange(len(players)), first_offer]
        for event_type in ("impression", "dismiss"):
            self._record_events(event_type, players[has_popup], prop=IDS[first_offer[has_popup]], placement="popup")
        return is_offered

    def _play_level(self, players: Ints) -> Mask:
        """Return [players]: True for those who failed the level."""
        self._clock[players] += self._rng.integers(2 * MINUTE, 8 * MINUTE, size=len(players))
        has_failed = self._rng.random(len(players)) < 0.3
        self._level[players] += ~has_failed
        self._gems[players] += _GEMS_PER_LEVEL * ~has_failed
        self._record_events_with_state(np.where(has_failed, "level_failed", "level_won").astype(object), players)
        return has_failed

    def _simulate_purchases(self, players: Ints, odds: Floats) -> None:
        """Let each of `players` buy at most one prop. `odds`, [players, props], are against buying nothing."""
        choice = sample_columns(self._rng, np.column_stack([odds * ~self._is_sold_out[players], np.ones(len(players))]))
        players, prop = players[choice < len(IDS)], choice[choice < len(IDS)]
        self._is_sold_out[players, prop] = (props.HAS_PURCHASE_LIMIT | IS_SKIN)[prop]
        self._gems[players] += np.where(IS_PACK, props.GRANTED_GEMS, -PRICE.astype(np.int64))[prop]
        city = self._city[players]
        amount, currency = self._prices_by_city[city, prop], self._currencies_by_city[city, prop]
        self._record_events_with_state("purchase", players, prop=IDS[prop], amount=amount, currency=currency)

    def _get_id_indices(self, players: Ints) -> Ints:
        return players + len(self._is_guest) * self._is_guest[players]

    def _record_events(self, event_type: ArrayLike, players: Ints, **columns: ArrayLike) -> None:
        self._clock[players] += MINUTE // 6
        self._event_builder.add(event_type, self._get_id_indices(players), self._clock[players], game=GAME, **columns)

    def _record_events_with_state(self, event_type: ArrayLike, players: Ints, **columns: ArrayLike) -> None:
        self._record_events(
            event_type, players, level=self._level[players], balance_gems=self._gems[players], **columns
        )


def _generate_purchase_odds(rng: np.random.Generator, player_count: int) -> Floats:
    """Return [players, props]: the odds of a purchase after a level.

    A fifth of the players are open to paying. Their budgets are log-normal, and a larger one means both more frequent
    purchases and larger packs. Each player prefers the skins of one style.
    """
    budget = rng.lognormal(1.0, 1.2, player_count)[:, None]
    pack_odds = props.POPULARITY * np.exp(-(np.log(PRICE / budget) ** 2)) * IS_PACK
    payment_odds = np.where(rng.random((player_count, 1)) < _SPENDER_FRACTION, 0.04 * np.sqrt(budget), 0.0005)
    pack_odds *= payment_odds / pack_odds.sum(axis=1, keepdims=True)
    has_style = rng.integers(len(props.STYLES), size=(player_count, 1)) == props.STYLE
    gem_odds = props.POPULARITY * np.where(IS_SKIN, np.where(has_style, 0.3, 0.02), 0.02)
    odds: Floats = np.where(IS_PACK, pack_odds, gem_odds)
    return odds

"""A shop of games or of props in which a hit, a flop or an ordinary item can be launched, three hours at a time."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from graphrec.domain.arrays import Ints
from graphrec.domain.durations import DAY, HOUR, MINUTE
from graphrec.domain.timestamps import get_timestamp
from graphrec.simulator.population import generate_population
from graphrec.simulator.sampling import sample_columns
from graphrec.simulator.tables import (
    EMPTY_PROPS_TABLE,
    END,
    TIMESTAMP_TYPE,
    EventTableBuilder,
    OfferPolicy,
    SimulatedTables,
    make_string_array,
)

type Launch = Literal["hit", "modest-hit", "flop", "ordinary"]

GAME = "launch-pad"
STEPS_PER_DAY = 8
LIST_LENGTH = 5
_STYLES = ("Coral", "Ember", "Moonlit", "Moss")
_LAUNCHES: dict[Launch, tuple[float, int, str]] = {
    "hit": (5.0, 0, "Limited"),
    "modest-hit": (2.0, 0, "Limited"),
    "flop": (0.0, 1, _STYLES[1]),
    "ordinary": (0.3, 2, _STYLES[2]),
}
"""By launch: its purchase odds relative to the best old item's, the index of its buyers' style, and its style tag.

Without offers, the hit has the odds of the best old item at rank 1, and no old item shares its tag. The flop has the
tag of an existing style, but never sells.
"""
_VISIT_PROBABILITY = 0.4 / STEPS_PER_DAY
_OTHER_STYLE_FACTOR = 0.05
_PURCHASE_ODDS = 0.15
"""The mean odds of a purchase in a visit with no offers, for a player who owns nothing."""
_OFFER_EFFECTS = 4 / np.arange(1, LIST_LENGTH + 1)
"""By position, the fraction by which an offer raises the odds of its item."""
_STEP = DAY // STEPS_PER_DAY


class LaunchSimulation:
    """Players who each favour one style, and buy each item at most once. The history ends at `END`.

    No random number depends on the offers or the launches, so two runs with one seed differ only by their effect.
    """

    def __init__(self, seed: int, for_games: bool, player_count: int = 3000, day_count: int = 28) -> None:
        self._rng = rng = np.random.default_rng([seed, 5])
        self.game = None if for_games else GAME
        self._population = generate_population(rng, player_count)
        self.now = get_timestamp(END) - day_count * DAY
        """In microseconds."""
        self.expected_revenue = 0.0
        """The sum, over the visits so far, of each item's price times the probability of its purchase."""
        self._old_count = old_count = 160 if for_games else 48
        self._ids = make_string_array([*(f"item-{index:03}" for index in range(old_count)), *_LAUNCHES])
        self._index_by_id = {id: index for index, id in enumerate(self._ids)}
        launch_appeals, launch_styles, launch_tags = zip(*_LAUNCHES.values(), strict=True)
        old_styles = np.arange(old_count) % len(_STYLES)
        self._item_styles = np.append(old_styles, launch_styles)
        self._tags = make_string_array([*(_STYLES[style] for style in old_styles), *launch_tags])
        self._prices = np.append(rng.choice([2.99, 4.99, 9.99], old_count), [4.99] * len(_LAUNCHES))
        self._player_styles = rng.integers(len(_STYLES), size=player_count)
        appeals = rng.lognormal(0, 0.6, old_count)
        is_fan = self._player_styles[:, None] == self._item_styles
        odds = np.append(appeals, appeals.max() * np.array(launch_appeals)) * np.where(is_fan, 1, _OTHER_STYLE_FACTOR)
        self._odds = odds * _PURCHASE_ODDS / odds[:, :old_count].sum(axis=1).mean()
        self._is_owned = np.zeros(odds.shape, bool)
        self._launch_times: dict[int, int] = {}
        self._events = [self._generate_step_events(None) for _ in range(day_count * STEPS_PER_DAY)]

    def launch_items(self, launches: Sequence[Launch]) -> None:
        """Put the items whose ids are `launches` on sale from `now`."""
        self._launch_times |= {self._index_by_id[id]: self.now for id in launches}

    def simulate_step(self, offer_policy: OfferPolicy) -> pa.Table:
        """Simulate the next three hours, in which each visitor sees `LIST_LENGTH` offers, and return the events."""
        self._events.append(self._generate_step_events(offer_policy))
        return self._events[-1]

    def list_fans(self, launch: Launch) -> list[str]:
        """Return the ids of the players whom the item `launch` is for, and who do not own it."""
        item = self._index_by_id[launch]
        return list(self._population.ids[(self._player_styles == self._item_styles[item]) & ~self._is_owned[:, item]])

    def build_tables(self) -> SimulatedTables:
        """Return the items that are on sale, the players, and all events so far."""
        items = self._list_items_on_sale()
        catalogue = pa.table(
            {
                "id": self._ids[items],
                "price": self._prices[items],
                "currency": ["USD"] * len(items),
                "style": self._tags[items],
                "available_from": pa.array(map(self._launch_times.get, items.tolist()), TIMESTAMP_TYPE),
            }
        )
        games, props = catalogue, EMPTY_PROPS_TABLE
        if self.game:
            games, props = pa.table({"id": [GAME]}), catalogue.append_column("game", pa.repeat(GAME, len(items)))
        return SimulatedTables(games, props, self._population.build_table(), pa.concat_tables(self._events))

    def _list_items_on_sale(self) -> Ints:
        return np.array([*range(self._old_count), *self._launch_times])

    def _generate_step_events(self, offer_policy: OfferPolicy | None) -> pa.Table:
        players = np.flatnonzero(self._rng.random(len(self._population)) < _VISIT_PROBABILITY)
        times = self.now + self._rng.integers(1, _STEP - HOUR // 6, size=len(players))
        builder = EventTableBuilder(self._population.ids, {})
        builder.add("session_start", players, times, **({"game": GAME} if self.game else {}))
        is_on_sale = np.isin(np.arange(len(self._ids)), self._list_items_on_sale())
        odds = self._odds[players] * is_on_sale * ~self._is_owned[players]
        if offer_policy and len(players):
            lists = offer_policy(self._population.ids[players].tolist())
            entries = [
                (row, rank, self._index_by_id[id]) for row, ids in enumerate(lists) for rank, id in enumerate(ids)
            ]
            rows, ranks, items = np.array(entries).T
            odds[rows, items] *= 1 + _OFFER_EFFECTS[ranks]
            builder.add("impression", players[rows], times[rows] + 1, **self._build_item_columns(items))
        self.expected_revenue += float((odds @ self._prices / (1 + odds.sum(axis=1))).sum())
        choices = sample_columns(self._rng, np.column_stack([np.ones(len(players)), odds])) - 1
        buyers, times, items = (array[choices >= 0] for array in (players, times, choices))
        self._is_owned[buyers, items] = True
        prices = self._prices[items]
        builder.add(
            "purchase", buyers, times + 2 * MINUTE, amount=prices, currency="USD", **self._build_item_columns(items)
        )
        self.now += _STEP
        return builder.build_table(self.now)

    def _build_item_columns(self, items: Ints) -> dict[str, ArrayLike]:
        return {"game": GAME, "prop": self._ids[items]} if self.game else {"game": self._ids[items]}

"""The real-money purchases of a chunk of players, each with the placement and campaign of its offer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.catalogue import Catalogue
from graphrec.domain.event_types import ITEM_TYPES
from graphrec.domain.events import UNDATED, Events
from graphrec.domain.history import History
from graphrec.domain.items import Items
from graphrec.domain.properties import format_property_value
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn
from graphrec.experiments.attribution import OfferMatcher
from graphrec.store.histories import HistoryArrays

_RELEVANT_TYPES = {"purchase", "refund", "impression", "click"}


@dataclass(frozen=True)
class RevenueScope:
    """The purchases that a report covers: those of `game` and its props, in a half-open period in microseconds.

    None is no limit. Undated purchases are covered only if the period has no limit at all.
    """

    game: str | None = None
    start_time: int | None = None
    end_time: int | None = None

    def covers_times(self, times: Ints) -> Mask:
        """Return True for each of `times` that is in the period."""
        if self.start_time is None and self.end_time is None:
            return np.ones(len(times), dtype=bool)
        is_started = times > UNDATED if self.start_time is None else times >= self.start_time
        return is_started if self.end_time is None else is_started & (times < self.end_time)


@dataclass(frozen=True)
class Sales:
    """One row for each real-money purchase in one catalogue. Amounts are in the operator's currency."""

    items: Items
    player: Ints
    """Indices into the events' vocabulary of players."""
    time: Ints
    item: Ints
    """Indices into `items`, or `ABSENT` for a top-up."""
    revenue: Floats
    """Net of refunds."""
    refunds: Floats
    is_paid: Mask
    """False for a purchase that was refunded in full."""
    follows_offer: Mask
    placement: CategoricalColumn
    campaign: CategoricalColumn
    unconverted: dict[str, float]
    """By currency, the amounts that `revenue` leaves out for lack of an exchange rate."""

    @classmethod
    def from_history(cls, history: History, scope: RevenueScope) -> Self:
        """Select the purchases in `scope`, and attribute each to the impression or click that it follows.

        A purchase that has a `request_id`, `placement` or `campaign` of its own also follows an offer.
        """
        events, payments = history.events, history.payments
        is_selected = (payments.gross != 0) & (payments.rate != 0) & scope.covers_times(events.time[payments.event])
        if scope.game is not None and history.items.are_games:
            is_selected &= history.item[payments.event] == history.items.get_index(scope.game)
        purchases = payments.event[is_selected]

        is_dated_item = (history.item != ABSENT) & (events.time != UNDATED)
        impressions, clicks, offers = (
            np.flatnonzero(events.type.is_in(types) & is_dated_item)
            for types in ({"impression"}, {"click"}, {"impression", "click"})
        )
        matcher = OfferMatcher(history)
        source = np.full(len(events), ABSENT)
        source[clicks] = matcher.find_sources(impressions, clicks)
        item_purchases = purchases[is_dated_item[purchases]]
        source[item_purchases] = matcher.find_sources(offers, item_purchases)
        request_id, placement, campaign = (
            _inherit_values(_get_text_attribute(events, name), purchases, source)
            for name in ("request_id", "placement", "campaign")
        )
        return cls(
            items=history.items,
            player=events.player.codes[purchases],
            time=events.time[purchases],
            item=history.item[purchases],
            revenue=payments.revenue[is_selected],
            refunds=np.nan_to_num((payments.gross - payments.net) * payments.rate)[is_selected],
            is_paid=payments.is_paid[is_selected],
            follows_offer=(source[purchases] != ABSENT)
            | request_id.is_present
            | placement.is_present
            | campaign.is_present,
            placement=placement.map_values(lambda name: name.strip().lower()),
            campaign=campaign,
            unconverted=payments.sum_unconverted(is_selected),
        )


def iter_sales(histories: HistoryArrays, catalogue: Catalogue, scope: RevenueScope) -> Iterator[Sales]:
    """Yield the sales of the games, and of the props of each game in `scope` for which `histories` has a purchase."""
    events = histories.events.select_rows(np.flatnonzero(histories.events.type.is_in(_RELEVANT_TYPES)))
    game_codes = events.game.codes[events.type.is_in({"purchase"}) & events.prop.is_present & events.game.is_present]
    source_ids = (events.game.vocabulary[code] for code in np.unique(game_codes).tolist())
    games = sorted({catalogue.aliases.get(id, id) for id in source_ids})
    for items in (catalogue.games, *(catalogue.get_props(game) for game in games if scope.game in (None, game))):
        if items is not None:
            yield Sales.from_history(History.from_events(events, items, histories.profiles), scope)


def find_players_in_scope(events: Events, catalogue: Catalogue, scope: RevenueScope) -> Mask:
    """Return [players]: True for those who could have paid for the game of `scope`, or for all if it names none.

    They have an event that names the game, or if the store sells it, one about any game. Impressions and clicks do not
    count, since the holdout may have fewer of them.
    """
    player_count = len(events.player.vocabulary)
    if scope.game is None:
        return np.ones(player_count, dtype=bool)
    is_counted = events.game.is_in(set(catalogue.get_source_game_ids(scope.game)))
    games = catalogue.games
    if scope.game not in catalogue.games_with_props or games.price[games.get_index(scope.game)] > 0:
        is_counted |= events.type.is_in(ITEM_TYPES) & ~events.prop.is_present
    is_counted &= ~events.type.is_in({"impression", "click"})
    return np.bincount(events.player.codes[is_counted], minlength=player_count) > 0


def _get_text_attribute(events: Events, name: str) -> CategoricalColumn:
    """Return [events]: the attribute `name` as text, since one that looks like a number is stored as a number."""
    words = events.attributes.words.get(name, CategoricalColumn.create_nulls(len(events)))
    if (numbers := events.attributes.numbers.get(name)) is None:
        return words
    distinct, codes = np.unique(numbers, return_inverse=True)
    texts = CategoricalColumn.from_values(map(format_property_value, distinct.tolist())).select_rows(codes)
    return words.replace_rows(~np.isnan(numbers), texts)


def _inherit_values(column: CategoricalColumn, rows: Ints, source: Ints) -> CategoricalColumn:
    """Return [rows]: each row's value, or else that of its `source`, a click, or else of that click's impression."""
    codes, source = np.append(column.codes, ABSENT), np.append(source, ABSENT)
    for _ in range(2):
        rows = np.where(codes[rows] == ABSENT, source[rows], rows)
    return CategoricalColumn(codes[rows], column.vocabulary)

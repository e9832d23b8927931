"""The real-money payments of a batch of players, on games and on every game's props."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.catalogue import Catalogue
from graphrec.domain.events import Events
from graphrec.domain.history import History
from graphrec.domain.payments import Payments
from graphrec.domain.vocabulary import ABSENT


class RealPayments(NamedTuple):
    """One entry for each purchase on which real money remains paid, in no particular order."""

    player: Ints
    """Indices into the events' vocabulary of players."""
    time: Ints
    revenue: Floats
    """Net of refunds, in the operator's currency. It is 0 where `is_unconverted`."""
    is_unconverted: Mask
    """True where the amount or its exchange rate is unknown."""


_NO_PAYMENTS = RealPayments(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0), np.empty(0, bool))


def collect_real_payments(events: Events, catalogue: Catalogue, known_history: History) -> RealPayments:
    """Return the payments among `events`, over all catalogues.

    `known_history` is the history of the same events in one catalogue, whose ledger is reused.
    """
    purchases = np.flatnonzero(events.type.is_in({"purchase"}))
    if not len(purchases):
        return _NO_PAYMENTS
    amounts, currency = events.amount[purchases], events.currency.select_rows(purchases)
    if "refund" not in events.type.vocabulary and (currency.is_present & ~np.isnan(amounts)).all():
        # With no refunds, and an amount and a currency on every purchase, no catalogue is needed.
        rates = catalogue.games.currencies.get_rates(currency, events.time[purchases])
        return _select_real_payments(Payments(purchases, currency, amounts, amounts, rates), events)
    ledgers = [
        _select_real_payments(history.payments, history.events)
        for history in _iter_histories(events, purchases, catalogue, known_history)
    ]
    return RealPayments(*map(np.concatenate, zip(_NO_PAYMENTS, *ledgers, strict=True)))


def _iter_histories(events: Events, purchases: Ints, catalogue: Catalogue, known_history: History) -> Iterator[History]:
    """Yield a history with the purchases and refunds of each catalogue in which one of `purchases` was made."""
    game_codes = np.where(events.prop.is_present, events.game.codes, ABSENT)[purchases]
    game_ids = [None if code == ABSENT else events.game.vocabulary[code] for code in sorted(set(game_codes.tolist()))]
    for game in dict.fromkeys(id and catalogue.aliases.get(id, id) for id in game_ids):
        if game == known_history.items.game:
            yield known_history
        elif (items := catalogue.games if game is None else catalogue.get_props(game)) is not None:
            money_events = events.select_rows(np.flatnonzero(events.type.is_in({"purchase", "refund"})))
            yield History.from_events(money_events, items, known_history.profiles)


def _select_real_payments(payments: Payments, events: Events) -> RealPayments:
    is_paid = payments.is_paid
    paid_events = payments.event[is_paid]
    values = (payments.net * payments.rate)[is_paid]
    is_unconverted = np.isnan(values)
    values[is_unconverted] = 0
    return RealPayments(events.player.codes[paid_events], events.time[paid_events], values, is_unconverted)

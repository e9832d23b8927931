"""An event log as columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from graphrec.domain import columns
from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.attributes import Attributes
from graphrec.domain.schema import EVENT_COLUMNS
from graphrec.domain.vocabulary import CategoricalColumn, Vocabulary

UNDATED = -(2**62)
"""The time of an event that has none. It sorts first, and any real time minus it still fits 64 bits."""


@dataclass(frozen=True)
class Events:
    """One row per event. A missing number is NaN, and a missing time is `UNDATED`."""

    player: CategoricalColumn
    time: Ints
    type: CategoricalColumn
    game: CategoricalColumn
    prop: CategoricalColumn
    subject: CategoricalColumn
    value: Floats
    quantity: Floats
    amount: Floats
    currency: CategoricalColumn
    text: CategoricalColumn
    attributes: Attributes

    @classmethod
    def from_table(cls, table: pa.Table, players: Vocabulary | None = None) -> Self:
        """Build from any of `EVENT_COLUMNS`, with other columns as attributes. Times are microseconds.

        Row order is the final tie-breaker between events, so rows should be sorted by id. `players` may include players
        who have no events, and defaults to the table's players, sorted.
        """
        source = columns.TableColumns(table)
        player = source.read_categorical("player")
        if players is None:
            players = Vocabulary(tuple(sorted(player.vocabulary)))
        return cls.from_columns(source, CategoricalColumn(player.get_codes_in(players), players))

    @classmethod
    def from_columns(cls, source: columns.ColumnSource, player: CategoricalColumn) -> Self:
        """Build from the columns of `source`, as `from_table` does. `player` has the player of each row."""
        return cls(
            player=player,
            time=source.read_integers("time", UNDATED),
            type=source.read_categorical("type"),
            game=source.read_categorical("game"),
            prop=source.read_categorical("prop"),
            subject=source.read_categorical("subject"),
            value=source.read_floats("value"),
            quantity=source.read_floats("quantity"),
            amount=source.read_floats("amount"),
            currency=source.read_categorical("currency"),
            text=source.read_categorical("text"),
            attributes=source.read_attributes(EVENT_COLUMNS),
        )

    def __len__(self) -> int:
        return len(self.time)

    @property
    def units(self) -> Ints:
        """Each event's quantity, which defaults to 1."""
        return self.get_units(slice(None))

    def get_units(self, rows: Ints | slice) -> Ints:
        """Return `units[rows]`, without computing the others."""
        quantities = self.quantity[rows]
        return np.where(np.isnan(quantities), 1, quantities).astype(np.int64)

    def select_rows(self, rows: Ints) -> Events:
        """Return the events at the indices `rows`."""
        return Events(
            player=self.player.select_rows(rows),
            time=self.time[rows],
            type=self.type.select_rows(rows),
            game=self.game.select_rows(rows),
            prop=self.prop.select_rows(rows),
            subject=self.subject.select_rows(rows),
            value=columns.select_rows(self.value, rows),
            quantity=columns.select_rows(self.quantity, rows),
            amount=columns.select_rows(self.amount, rows),
            currency=self.currency.select_rows(rows),
            text=self.text.select_rows(rows),
            attributes=self.attributes.select_rows(rows),
        )

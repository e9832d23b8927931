"""Conversion of simulated tables to domain objects, without a database."""

from dataclasses import fields

import numpy as np
import pyarrow as pa

from graphrec.domain.durations import parse_duration
from graphrec.domain.eligibility import Rules, compute_eligibility
from graphrec.domain.events import Events
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.profiles import Profiles
from graphrec.domain.vocabulary import Vocabulary
from graphrec.simulator import SimulatedTables

ITEM_FIELDS = {field.name for field in fields(Item)} - {"tags"}


def build_players(tables: SimulatedTables, game: str | None = None) -> Players:
    """Return the players' histories over the games, or over the props of `game`."""
    rows = _cast_timestamps_to_microseconds(tables.props if game else tables.games).to_pylist()
    ids = Vocabulary(tuple(tables.players["id"].to_pylist()))
    events = Events.from_table(_cast_timestamps_to_microseconds(tables.events), ids)
    return Players.from_events(events, Items(map(_make_item, rows), game=game), Profiles.from_table(tables.players))


def compute_eligible_purchase_fraction(players: Players) -> float:
    """Return the fraction of purchases that were eligible just before they happened, ignoring dismissals."""
    rows, events = players.get_row_event_pairs(players.history.find_events_by_type({"purchase"}))
    earlier_players = players.truncate_histories(rows, players.events.time[events] - 1)
    is_eligible = compute_eligibility(earlier_players, Rules(dismissal_period=0))
    return is_eligible[np.arange(len(rows)), players.history.item[events]].mean()


def _make_item(row):
    values = {
        name: tuple(value) if isinstance(value, list) else value for name, value in row.items() if value is not None
    }
    if "duration" in values:
        values["duration"] = parse_duration(values["duration"])
    tags = {group: values[group] for group in values.keys() - ITEM_FIELDS - {"game"}}
    tags = {group: (names,) if isinstance(names, str) else names for group, names in tags.items()}
    return Item(**{name: values[name] for name in values.keys() & ITEM_FIELDS}, tags=tags)


def _cast_timestamps_to_microseconds(table):
    return table.cast(
        pa.schema(
            (field.name, pa.int64() if pa.types.is_timestamp(field.type) else field.type) for field in table.schema
        )
    )

"""The schema of validated rows, which ingestion yields and a writer consumes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import pyarrow as pa

type TableName = Literal["games", "props", "prices", "players", "events"]

_TEXT, _NUMBER, _COUNT, _NAMES = pa.string(), pa.float64(), pa.int64(), pa.list_(pa.string())
_MICROSECONDS = pa.int64()

EVENT_COLUMNS = {
    "player": _TEXT,
    "id": _TEXT,
    "type": _TEXT,
    "time": _MICROSECONDS,
    "game": _TEXT,
    "prop": _TEXT,
    "subject": _TEXT,
    "value": _NUMBER,
    "quantity": _COUNT,
    "amount": _NUMBER,
    "currency": _TEXT,
    "text": _TEXT,
}
_ITEM_COLUMNS = {
    "id": _TEXT,
    "name": _TEXT,
    "price": _NUMBER,
    "currency": _TEXT,
    "sale_price": _NUMBER,
    "sale_from": _MICROSECONDS,
    "sale_until": _MICROSECONDS,
    "contains": _NAMES,
    "requires": _NAMES,
    "min_age": _NUMBER,
    "max_purchases": _COUNT,
    "purchase_period": _TEXT,
    "currency_grants": _NAMES,
    "countries": _NAMES,
    "excluded_countries": _NAMES,
    "platforms": _NAMES,
    "available_from": _MICROSECONDS,
    "available_until": _MICROSECONDS,
    "hidden": pa.bool_(),
    "edition_of": _NAMES,
    "description": _TEXT,
    "embedding": pa.list_(pa.float32()),
}
ITEM_TIME_COLUMNS = ("sale_from", "sale_until", "available_from", "available_until")
TIME_COLUMNS = ("time", *ITEM_TIME_COLUMNS)
"""The columns that hold a timestamp, in any table."""
GAME_COLUMNS = _ITEM_COLUMNS | {"match_key": _TEXT, "uses_up_parts": pa.bool_()}
PROP_COLUMNS = _ITEM_COLUMNS | {
    "game": _TEXT,
    "kind": _TEXT,
    "max_owned": _COUNT,
    "components": _NAMES,
    "roles": _NAMES,
    "min_level": _NUMBER,
    "duration": _MICROSECONDS,
}
PRICE_COLUMNS = {
    "game": _TEXT,
    "prop": _TEXT,
    "country": _NAMES,
    "platform": _NAMES,
    "price": _NUMBER,
    "currency": _TEXT,
    "sale_price": _NUMBER,
    "sale_from": _MICROSECONDS,
    "sale_until": _MICROSECONDS,
}
PLAYER_COLUMNS = {
    "id": _TEXT,
    "age": _NUMBER,
    "country": _TEXT,
    "platform": _TEXT,
    "latitude": _NUMBER,
    "longitude": _NUMBER,
}
SPENDING_CAP = "spending_cap"
"""The player attribute that replaces the general cap: a number, or text that `spending.split_money` reads."""

RESTRICTIONS = frozenset(
    {"hidden", "min_age", "countries", "platforms", "available_from", "available_until", "requires"}
    | {"roles", "min_level", "max_owned", "age", "country", "platform"}
    | {"excluded_countries", "max_purchases", "purchase_period"}
)
"""The columns of games, props and players that an empty cell leaves unchanged, as clearing one would lift a limit."""
MATCH_COLUMNS = ("player", "type", "game", "prop", "time")
"""The columns in which a row of an export must equal a stored event to repeat it under another id."""
CONTENT_ID = re.compile("[0-9a-f]{32}")
"""The form of an event id that graphrec derived from the event's content."""

# Optional bookkeeping columns of a batch. No source column has these names, as those are in lower case.
CLEARED = "CLEARED"
"""Games, props and players: the names of the `RESTRICTIONS` that the row clears explicitly."""
RECEIVED = "RECEIVED"
"""Players: when a live source produced the row, in microseconds."""
MATCH_KEY = "MATCH_KEY"
"""Events of an export: a hash of `MATCH_COLUMNS`, valid within one process."""
OCCURRENCE = "OCCURRENCE"
"""Events of an export: how many earlier rows of it have the same `MATCH_KEY`. Null if only the id may match."""
BOOKKEEPING_COLUMNS = (CLEARED, RECEIVED, MATCH_KEY, OCCURRENCE)


class ItemKey(NamedTuple):
    """The key of a game, or of a prop of `game`."""

    game: str | None
    id: str


@dataclass(frozen=True)
class Batch:
    """Rows of one table, written in one transaction.

    Events have every one of `EVENT_COLUMNS`, `id` filled in, and `attributes`: a JSON object of numbers and texts, or
    null. They are written fastest when a player's events lie together.

    Games, props and players have only the columns that the source supplied, and a null clears what is stored,
    except in `RESTRICTIONS`. Players may have `attributes`, where a JSON null clears one. Any further column of games
    or props holds lists of tags, or structs in which one of the fields `number`, `date`, `boolean`, `url`, `text` and
    `tags` is not null.

    Prices have every one of `PRICE_COLUMNS`. A row stands for each pair of its countries and platforms, where null is
    any, and a null `price` removes those pairs.

    Types, kinds and platforms are in lower case, countries and currencies in upper case. A part or content that is
    needed twice is listed twice.
    """

    table: TableName
    rows: pa.Table
    loader: str = "native"
    rejected_items: tuple[ItemKey, ...] = ()
    """The games or props to withhold, because their rows were rejected."""
    fills_missing: bool = False
    """Games and props: set only a name or price that an item lacks, and neither list nor release the item."""
    renamed_columns: tuple[str, ...] = ()
    """Games and props: the source's names of the columns that were renamed. Tags stored under them are removed."""
    has_content_ids: bool = False
    """Events: True if graphrec derived every id from its row's content, so that an equal id implies equal content."""
    row_numbers: Sequence[int] = ()
    """The `_row` of each of `rows` in its source. A writer that changes `rows` does not keep it current."""


@dataclass(frozen=True)
class BatchWriteResult:
    """The row counts from writing a batch. `rejected` has the index in the batch and the cause of each rejected row."""

    new: int = 0
    known: int = 0
    dropped: int = 0
    """Rows of erased players, and context events older than the retention window."""
    rejected: tuple[tuple[int, str], ...] = ()
    updated: int = 0
    """Catalogue or player rows that changed what was stored. `known` rows changed nothing."""
    unlisted_items: tuple[ItemKey, ...] = ()
    """Prices: the items that they name and that no catalogue row lists."""

    def merge_result(self, other: BatchWriteResult, row_indices: Sequence[int]) -> BatchWriteResult:
        """Return the totals after `other`, a later write of the rows `row_indices`, whose rejections it replaces."""
        written_rows = set(row_indices)
        rejected = {row: cause for row, cause in self.rejected if row not in written_rows}
        rejected |= {row_indices[index]: cause for index, cause in other.rejected}
        counts = (self.new + other.new, self.known + other.known, self.dropped + other.dropped)
        updated, unlisted_items = self.updated + other.updated, self.unlisted_items + other.unlisted_items
        return BatchWriteResult(*counts, tuple(sorted(rejected.items())), updated, unlisted_items)


def get_supplied_values(row: dict[str, Any]) -> dict[str, Any]:
    """Return the values that a catalogue or player row of a `Batch` sets, with None for one that it clears."""
    unchanged = RESTRICTIONS.difference(row.get(CLEARED) or ())
    if row.get("max_purchases") is not None:
        unchanged -= {"purchase_period"}  # Beside a limit, an empty period means a lifetime.
    return {
        name: value
        for name, value in row.items()
        if name not in BOOKKEEPING_COLUMNS and not (value is None and name in unchanged)
    }


class Writer(Protocol):
    """A destination for batches."""

    def __call__(self, batch: Batch) -> BatchWriteResult:
        """Return the counts once `batch` is committed. The call is idempotent and thread-safe."""

"""The columns of each table, and the normalisation of column names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

import pyarrow as pa

from graphrec.domain.schema import EVENT_COLUMNS, GAME_COLUMNS, PLAYER_COLUMNS, PRICE_COLUMNS, PROP_COLUMNS, TableName
from graphrec.ingest import limits

ROW = "_row"
"""The column that maps a row to its line or message. Loaders pass it through."""
REJECT = "_reject"
"""The column in which a loader gives its own cause for rejecting a row."""
ATTRIBUTES = "attributes"
CLEAR = "<clear>"
"""The cell that removes a stored restriction, as an empty cell does not. A JSON null is read as this."""

TABLES: Mapping[TableName, Mapping[str, pa.DataType]] = {
    "games": GAME_COLUMNS,
    "props": PROP_COLUMNS,
    "prices": PRICE_COLUMNS,
    "players": PLAYER_COLUMNS,
    "events": EVENT_COLUMNS,
}
"""Each table's column types, in the order in which the tables are loaded."""
REQUIRED: Mapping[TableName, tuple[str, ...]] = {
    "games": ("id",),
    "props": ("id", "game"),
    "prices": ("game", "price", "currency"),
    "players": ("id",),
    "events": ("player", "type"),
}
WITH_ATTRIBUTES: tuple[TableName, ...] = ("players", "events")

_RESERVED_NAMES = {ROW, "load"}


@lru_cache(maxsize=4096)
def normalize_column_name(raw_name: str) -> str:
    """Return the normalised name: `Sale Price` becomes `sale_price`. A reserved name gets the prefix `source_`."""
    name = re.sub(r"[\s.\-]+", "_", raw_name.strip()).lower()
    if len(name) > limits.COLUMN_NAME_LENGTH or len(raw_name) > limits.ID_LENGTH:  # The cache retains `raw_name`.
        raise ValueError(f"the column name {name[:40]!r}... is over {limits.COLUMN_NAME_LENGTH} characters")
    if not name.isprintable():
        raise ValueError(f"the column name {name!r} is not printable text")
    return f"source_{name.lstrip('_')}" if name in _RESERVED_NAMES else name


def normalize_column_names(raw_names: Iterable[str]) -> list[str]:
    """Return the normalised names. An unnamed column, such as a saved row index, stays unnamed.

    Raise `ValueError` for duplicate names or too many columns.
    """
    names = [normalize_column_name(name) for name in raw_names]
    if len(names) > limits.COLUMNS:
        raise ValueError(f"there are over {limits.COLUMNS} columns")
    if len(set(names)) < len(names):
        for name, count in Counter(names).items():
            if name and count > 1:
                raise ValueError(f"two columns are named {name}")
    return names


def require_columns(required: Sequence[str], names: Collection[str]) -> None:
    """Raise `ValueError` if one of `required` is not among `names`."""
    if missing := [name for name in required if name not in names]:
        raise ValueError(f"there is no column {' or '.join(missing)} among {format_column_names(names)}")


def format_column_names(names: Collection[str]) -> str:
    """Return the first 20 of `names` for an error message."""
    return ", ".join([name for name in names if name and name != ROW][:20]) or "(none)"

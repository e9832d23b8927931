"""Models that describe the records of each table in the OpenAPI document. They are derived from the table schema.

No request is validated against them: `ingest` does that, and also reads other spellings, such as "19,99" for a price.
"""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, create_model

from graphrec.api.parameters import MAX_RECORDS
from graphrec.domain.event_types import EVENT_TYPES
from graphrec.domain.item_row import ItemKind
from graphrec.domain.schema import SPENDING_CAP, TIME_COLUMNS, TableName
from graphrec.ingest.schema import REQUIRED, TABLES

_EventTypeName: Any = StrEnum("EventType", {name: name for name in EVENT_TYPES})  # type: ignore[misc]
_EventTypeName.__doc__ = """The event types that have a built-in meaning.

`purchase` and `acquire` gain an item, with and without payment; `refund`, `sell` and `consume` lose it; `inventory`
states how many are held. `install`, `play` and `playtime` show that a game is owned. `impression` says that an offer
was shown. `role` sets the player's role, and `alias` joins a guest's id to the player. The rest show interest, its
lack, or friendship.
"""

_JSON_TYPES: dict[pa.DataType, Any] = {
    pa.string(): str,
    pa.float64(): float,
    pa.int64(): int,
    pa.bool_(): bool,
    pa.list_(pa.string()): list[str],
    pa.list_(pa.float32()): list[float],
}
_COLUMN_JSON_TYPES: dict[str, Any] = {
    **dict.fromkeys(TIME_COLUMNS, datetime | float),
    "duration": str | float,
    "kind": ItemKind,
    "type": _EventTypeName | str,
}
"""The columns whose stored type does not say how JSON gives them."""

_DESCRIPTIONS = {
    "id": "Your own id for it. An event's is unique within its player, and a prop's within its game.",
    "name": "What players see.",
    "price": "The regular price.",
    "currency": "An ISO 4217 code such as USD, or an in-game currency such as GOLD.",
    "sale_price": "The price from `sale_from` until `sale_until`.",
    "sale_from": "When the sale starts.",
    "sale_until": "When the sale ends.",
    "contains": "The items of a bundle. List one twice if it comes twice.",
    "requires": "Items that must be held first, such as an add-on's base game.",
    "min_age": "The lowest age at which it is offered.",
    "max_purchases": "How often a player may buy it in each `purchase_period`.",
    "purchase_period": "When `max_purchases` resets: day, week, month, or a duration such as 12h. By default, never.",
    "currency_grants": 'The in-game money that a pack gives, such as "500 GEMS".',
    "countries": "It is offered only in these countries.",
    "excluded_countries": "It is not offered in these countries.",
    "platforms": "It is offered only on these platforms.",
    "available_from": "When it is first offered.",
    "available_until": "When it is no longer offered.",
    "hidden": "If true, it is never offered.",
    "edition_of": "The id of the base game or prop.",
    "description": "Text for the content models.",
    "embedding": "A vector of your own for the content models, of the same length for every item.",
    "match_key": "Two sources' games whose keys pair one to one are read as one game.",
    "uses_up_parts": "Whether gaining a prop uses up its components. True unless set.",
    "game": "The game's id.",
    "kind": "If it is not set, it is inferred from the events.",
    "max_owned": "How many a player may hold. 1 for a durable unless set.",
    "components": "The props that it is built from. List one twice if it is needed twice.",
    "roles": "It is offered only to players with one of these roles.",
    "min_level": "The lowest level at which it is offered.",
    "duration": "How long a rental lasts: 7d, 1h30m, P7D, or a number of seconds.",
    "prop": "The prop's id. It needs `game`.",
    "country": "By ISO 3166 code or by name.",
    "platform": "Such as windows or ios, in any letter case.",
    "age": "In years.",
    "latitude": "In degrees.",
    "longitude": "In degrees.",
    "player": "The id of the player who did it.",
    "type": "A built-in type, or any other word for game context, such as boss_killed.",
    "time": "ISO 8601, or epoch seconds or milliseconds. By default, the time of receipt.",
    "subject": "What else it is about: a role, a boss, or for friend, unfriend and alias, the other player's id.",
    "value": "Hours for play (one session) and playtime (in all), or the rating of a review.",
    "quantity": "How many were gained or lost, or for inventory, are held.",
    "amount": "What was paid in all, in `currency`.",
    "text": "The query of a search, or the text of a review.",
}
_EVENT_ATTRIBUTES: dict[str, tuple[Any, str]] = {
    "level": (float, "The player's level."),
    "balance": (float, "The player's in-game money. For several currencies, send `balance_gems` and the like."),
    "placement": (str, "Where the item was shown, such as shop or popup."),
    "request_id": (str, "The `request_id` of the list that showed the item."),
    "campaign": (str, "The `campaign` of the offer."),
}
"""The type and description of the attributes that have a built-in meaning."""
_OTHER_ITEM_KEYS = "Any other key is a tag group, such as `genre`, or a property, such as `image_url`."


def _create_record_model(
    name: str, table: TableName, summary: str, attributes: dict[str, tuple[Any, str]], omitted_column: str | None = None
) -> type[BaseModel]:
    """Return the model of a record of `table`: its required columns, its other columns, and then `attributes`."""
    columns = {
        column: (_COLUMN_JSON_TYPES.get(column) or _JSON_TYPES[data_type], _DESCRIPTIONS[column])
        for column, data_type in TABLES[table].items()
        if column != omitted_column
    }
    required: dict[str, Any] = {}
    optional: dict[str, Any] = {}
    for column, (json_type, description) in (columns | attributes).items():
        if column in REQUIRED[table]:
            is_nullable = column == "price"  # A null removes a regional price.
            required[column] = (json_type | None if is_nullable else json_type, Field(description=description))
        else:
            optional[column] = (json_type | None, Field(None, description=description))
    config = ConfigDict(extra="allow", defer_build=True)
    return create_model(name, __doc__=summary, __config__=config, **required, **optional)


RECORD_MODELS: dict[TableName, type[BaseModel]] = {
    "events": _create_record_model(
        "Event",
        "events",
        "What a player did. With an `id` or a `time`, a repeat is stored once. Any other key is an attribute.",
        _EVENT_ATTRIBUTES,
    ),
    "players": _create_record_model(
        "Player",
        "players",
        "A player's profile. Any other key is an attribute.",
        {SPENDING_CAP: (float | str, 'Replaces the general spending cap, such as 50 or "50 EUR".')},
    ),
    "games": _create_record_model("Game", "games", f"A game of the store. {_OTHER_ITEM_KEYS}", {}),
    "props": _create_record_model("Prop", "props", f"An item sold inside a game. {_OTHER_ITEM_KEYS}", {}),
    "prices": _create_record_model("Price", "prices", "An item's price in some countries or on some platforms.", {}),
}
INLINE_EVENT_MODEL = _create_record_model(
    "InlineEvent",
    "events",
    "An event of the request's player. `game` defaults to the request's. Any other key is an attribute.",
    _EVENT_ATTRIBUTES,
    omitted_column="player",
)


def describe_records(model: type[BaseModel]) -> Any:
    """Return the type of one request's list of `model` records."""
    return Annotated[list[model], Field(max_length=MAX_RECORDS)]  # type: ignore[valid-type]


_Player: Any = RECORD_MODELS["players"]
_Event: Any = RECORD_MODELS["events"]


class PlayerExport(BaseModel):
    """All stored data about a player. `player` and `events` can be sent or loaded again."""

    player: _Player
    events: list[_Event]
    experiments: list[dict[str, Any]] = Field(description="The player's entries, each with its experiment and time.")
    aliases: list[_Player] = Field(description="The profile stored under each of the player's guest ids.")

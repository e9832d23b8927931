"""One player's profile, holdings and latest events."""

import heapq
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from math import isnan

from graphrec.domain.catalogue import Catalogue
from graphrec.domain.event_types import ITEM_TYPES
from graphrec.domain.events import UNDATED
from graphrec.domain.hours import compute_playtime_hours
from graphrec.domain.players import Players
from graphrec.domain.timestamps import get_timestamp, to_datetime
from graphrec.errors import NotFoundError
from graphrec.home.home import Home
from graphrec.serving.recommender import Recommender
from graphrec.store.joined_records import join_aliases
from graphrec.store.nodes import Properties
from graphrec.store.reads import read_stored_records

MAX_TIMELINE_EVENTS = 200
_NON_DETAIL_PROPERTIES = frozenset({"id", "load", "player", "time", "type", "game", "prop"})


@dataclass(frozen=True)
class PlayerMatch:
    """One result of a player search. `events` is the event count."""

    id: str
    events: int
    country: str | None
    platform: str | None


@dataclass(frozen=True)
class ItemReference:
    """The id and display name of a game or prop."""

    id: str
    name: str


@dataclass(frozen=True)
class HeldItem:
    """An item that a player holds, with its quantity and hours played."""

    id: str
    name: str
    count: int
    hours: float


@dataclass(frozen=True)
class TimelineEvent:
    """One event for display. `details` has its other properties, sorted by name."""

    time: datetime | None
    type: str
    game: ItemReference | None
    prop: ItemReference | None
    details: tuple[tuple[str, str | float], ...]


@dataclass(frozen=True)
class PlayerDetail:
    """A player's profile, with their holdings and latest events in one catalogue."""

    profile: tuple[tuple[str, str | float], ...]
    events: int
    """The player's total event count."""
    last_seen: datetime | None
    shops: tuple[ItemReference, ...]
    """The games that sell props, the one with most of the player's events first."""
    holdings: tuple[HeldItem, ...]
    timeline: tuple[TimelineEvent, ...]
    """The latest first."""
    aliases: tuple[str, ...]
    """The player's other ids. For a guest id, the canonical one is first."""
    friend_count: int
    level: float | None
    """With `role`, the latest value that the player's events in the game give. None for the games, or if unknown."""
    role: str | None


def read_player_detail(home: Home, serving: Recommender, player: str, game: str | None) -> PlayerDetail:
    """Return the details of `player` among games, or among the props of `game` if it is given."""
    stored = read_stored_records(home.graph, player)
    if stored is None:
        raise NotFoundError(f"There is no player {player!r}. Search by the start of an id.")
    account = stored.get_canonical_id(player)
    records = join_aliases(stored, [account])
    events = list(records.iterate_events())
    snapshot = serving.read_snapshot()
    catalogue = snapshot.catalogue
    items = snapshot.get_items(game)

    def get_game_id(event: Properties) -> str | None:
        return catalogue.aliases.get(event["game"], event["game"]) if "game" in event else None

    def is_in_timeline(event: Properties) -> bool:
        """In-game events of a game that sells props belong to the timeline of its props."""
        if game is not None:
            return get_game_id(event) == items.game
        return "prop" not in event and (event["type"] in ITEM_TYPES or get_game_id(event) not in games_with_props)

    event_counts = Counter(map(get_game_id, events))
    games_with_props = sorted(catalogue.games_with_props, key=lambda id: -event_counts[id])
    timeline_events = filter(is_in_timeline, events)
    latest_events = heapq.nlargest(
        MAX_TIMELINE_EVENTS, timeline_events, key=lambda event: (event.get("time", UNDATED), event["id"])
    )
    players = records.to_arrays().to_players(items, get_timestamp())
    level = float(players.get_latest_number("level")[0])
    return PlayerDetail(
        profile=tuple(sorted(pair for pair in records.profiles[account].items() if pair[0] != "id")),
        events=len(events),
        last_seen=max((to_datetime(event["time"]) for event in events if "time" in event), default=None),
        shops=tuple(_build_game_reference(catalogue, id) for id in games_with_props),
        holdings=_list_holdings(players),
        timeline=tuple(_build_timeline_event(catalogue, event) for event in latest_events),
        aliases=tuple(id for id in stored.profiles if id != player),
        friend_count=home.graph.execute_read("links/friend_count", player=account)[0][0],
        level=None if items.are_games or isnan(level) else level,
        role=None if items.are_games else players.role[0],
    )


def _list_holdings(player: Players) -> tuple[HeldItem, ...]:
    items = player.items
    counts = player.holdings
    hours_played = compute_playtime_hours(player).toarray()[0]
    holdings = (
        HeldItem(items.ids[item], items.names[item], count, float(hours_played[item]))
        for item, count in zip(counts.indices.tolist(), counts.data.tolist(), strict=True)
    )
    return tuple(sorted(holdings, key=lambda holding: (-holding.hours, holding.name)))


def _build_timeline_event(catalogue: Catalogue, event: Properties) -> TimelineEvent:
    game, prop = event.get("game"), event.get("prop")
    row = catalogue.prop_rows.get(game, {}).get(prop) if game and prop else None
    return TimelineEvent(
        time=to_datetime(event["time"]) if "time" in event else None,
        type=event["type"],
        game=_build_game_reference(catalogue, game) if game else None,
        prop=ItemReference(prop, (row and row.name) or prop) if prop else None,
        details=tuple(sorted(pair for pair in event.items() if pair[0] not in _NON_DETAIL_PROPERTIES)),
    )


def _build_game_reference(catalogue: Catalogue, id: str) -> ItemReference:
    games = catalogue.games
    index = games.find_indices([id])[0]
    return ItemReference(id, id) if index < 0 else ItemReference(games.ids[index], games.names[index])

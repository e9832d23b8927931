"""Replies of the Steam store (appdetails) and Web API (GetOwnedGames) as graphrec's rows, fetched or saved as files."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from graphrec.ingest import limits
from graphrec.ingest.loader import Loader
from graphrec.ingest.readers.blocks import RowBlock, UnreadableRow
from graphrec.ingest.readers.records import build_record_blocks, parse_json

APP_LOADER = "steam-app"

type SteamRecord = dict[str, Any]

_REPLY_START = re.compile(
    r'\s*\{\s*(?:"\d+"\s*:\s*\{\s*"(?:success|data)"|"response"\s*:\s*\{\s*(?:\}|"(?:game_count|total_count|games)"))'
)
_STEAM_ID = re.compile(r"(?<!\d)\d{17}(?!\d)")
_PLAYTIME_GROWTH_FACTOR = 1.1
"""A playtime total is stored again once it has grown by about this factor: 1,000 hours give at most 73 events."""


def iter_library_events(player: str, games: Iterable[Mapping[str, Any]]) -> Iterator[SteamRecord]:
    """Yield the purchase and playtime events of the `games` in a GetOwnedGames reply.

    Steam gives no times. Being undated, the events also cannot restore a player who is erased during a request.
    """
    for game in games:
        app = int(game["appid"])
        event = {"player": player, "game": app}
        hours = float(game.get("playtime_forever") or 0) / 60
        yield event | {"id": f"steam/{app}", "type": "purchase"}
        if hours > 0:
            level = int(math.log(1 + hours, _PLAYTIME_GROWTH_FACTOR))
            yield event | {"id": f"steam/{app}/{level}", "type": "playtime", "value": round(hours, 3)}


def split_app_details(entries: Iterable[tuple[str, Any]]) -> tuple[list[SteamRecord], list[SteamRecord]]:
    """Return the records for `APP_LOADER`, and the games rows that hide each app that is delisted or not sold there.

    `entries` are the (app id, entry) pairs of an appdetails reply.
    """
    entries = [(app, entry) for app, entry in entries if isinstance(entry, dict)]
    return (
        [{"appid": app, "data": entry["data"]} for app, entry in entries if entry.get("data")],
        [{"id": app, "hidden": True} for app, entry in entries if entry.get("success") is False],
    )


def is_steam_reply(record: str, loader: Loader) -> bool:
    """Return True if the JSON text `record` starts like a reply, and `loader` is not one with its own input format."""
    return (not loader.selects or loader.name == APP_LOADER) and bool(_REPLY_START.match(record))


class SavedReplyParser:
    """Converts the replies in one file to blocks of games and events."""

    def __init__(self, path: Path, player: str | None) -> None:
        """A library does not name its `player`, which defaults to a Steam id in `path`, and then to the file's stem."""
        steam_id = _STEAM_ID.search(f"{path.name}/{path.absolute().parent.name}")
        self._player = player or (steam_id[0] if steam_id else Path(path.name.removesuffix(".gz")).stem)
        self._has_library = False

    def build_blocks(self, replies: Iterable[tuple[int, str]]) -> Iterator[RowBlock]:
        """Yield the blocks of `replies`, which are (line number, JSON text) pairs."""
        details, games, events, unreadable, notes = [], [], [], [], []
        for line, text in replies:
            try:
                reply = parse_json(text, limits.DOCUMENT_LENGTH)
                if "response" not in reply:
                    listed, hidden = split_app_details(reply.items())
                    details += [(line, record) for record in listed]
                    games += [(line, record) for record in hidden]
                    continue
                library = self._get_library(reply)
                events += [(line, event) for event in iter_library_events(self._player, library)]
                games += [(line, {"id": game["appid"], "name": game["name"]}) for game in library if "name" in game]
                notes.append(
                    f"this Steam library is read as that of the player {self._player}"
                    if library
                    else "this Steam library is empty; the profile may be private"
                )
            except (ValueError, OverflowError, KeyError, TypeError, AttributeError) as error:
                unreadable.append(UnreadableRow(line, f"it is not a usable Steam reply: {error}", [text.strip()]))
        for block in build_record_blocks(details, None):
            unreadable += block.unreadable
            if block.rows is not None:
                yield from (RowBlock(*output) for output in _get_app_loader().transform_rows(block.rows))
        yield from build_record_blocks(games, "games")
        yield from build_record_blocks(events, "events")
        yield RowBlock("events" if self._has_library else "games", None, unreadable, notes=notes)

    def _get_library(self, reply: SteamRecord) -> list[SteamRecord]:
        if self._has_library:
            raise ValueError("a library does not name its player, so each needs a file of its own")
        self._has_library = True
        return list(reply["response"].get("games", ()))


@cache
def _get_app_loader() -> Loader:
    return Loader.from_name(APP_LOADER)

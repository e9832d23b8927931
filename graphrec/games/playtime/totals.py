"""Playtime totals of a data set, with its most owned, most played and most often unplayed games."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.hours import compute_playtime_hours
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.learning.sparse import count_column_entries, count_row_entries


@dataclass(frozen=True)
class GameTotals:
    """One game's owner count and total hours."""

    game: str
    name: str
    owners: int
    hours: float
    unplayed: int
    """The number of owners with no hours."""


@dataclass(frozen=True)
class PlaytimeOverview:
    """Ownership and playtime totals over all players."""

    players: int
    """The number of players who own at least one game."""
    games: int
    """The number of games with at least one owner."""
    copies: int
    unplayed_copies: int
    never_played_games: int
    """The number of games with owners but no hours."""
    hours: float
    most_owned: tuple[GameTotals, ...]
    most_played: tuple[GameTotals, ...]
    most_unplayed: tuple[GameTotals, ...]


@dataclass(frozen=True)
class PlaytimeSums:
    """The aggregates behind an overview. Those of disjoint sets of players add up, so no history need be kept."""

    player_count: int
    """The number of players who own at least one game."""
    owner_counts: Ints
    """[games], as are the next two."""
    hours: Floats
    unplayed_counts: Ints

    @classmethod
    def from_players(cls, players: Players) -> Self:
        """Return the sums over `players`."""
        owned = players.holdings
        played = compute_playtime_hours(players)
        owner_counts = count_column_entries(owned)
        unplayed_counts = owner_counts - (owned * played).count_nonzero(axis=0)
        return cls(int(np.count_nonzero(count_row_entries(owned))), owner_counts, played.sum(axis=0), unplayed_counts)


def build_playtime_overview(items: Items, shard_sums: Iterable[PlaytimeSums], n: int = 20) -> PlaytimeOverview:
    """Return the totals of `shard_sums`, which are over the games `items`, with up to `n` games in each top list."""
    player_count = 0
    owners, unplayed = np.zeros((2, len(items)), np.int64)
    game_hours = np.zeros(len(items))
    for sums in shard_sums:
        player_count += sums.player_count
        owners += sums.owner_counts
        game_hours += sums.hours
        unplayed += sums.unplayed_counts

    def select_top_games(metric: Floats | Ints) -> tuple[GameTotals, ...]:
        return tuple(
            GameTotals(
                items.ids[game], items.names[game], int(owners[game]), float(game_hours[game]), int(unplayed[game])
            )
            for game in np.argsort(-metric, kind="stable")[:n]
            if metric[game] > 0
        )

    return PlaytimeOverview(
        players=player_count,
        games=int(np.count_nonzero(owners)),
        copies=int(owners.sum()),
        unplayed_copies=int(unplayed.sum()),
        never_played_games=int(np.count_nonzero(owners[game_hours == 0])),
        hours=float(game_hours.sum()),
        most_owned=select_top_games(owners),
        most_played=select_top_games(game_hours),
        most_unplayed=select_top_games(unplayed),
    )

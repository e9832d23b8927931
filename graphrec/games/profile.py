"""A summary of one player: favourite tags, spending level, region and activity."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from graphrec.domain.arrays import Floats, compute_row_offsets
from graphrec.domain.durations import DAY
from graphrec.domain.events import UNDATED
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.row_entries import list_row_entries
from graphrec.games.interactions import Interactions
from graphrec.learning.sparse import compute_idf, count_row_entries

type SpendingLevel = Literal["none", "low", "medium", "high", "unknown"]
type ActivityLevel = Literal["unknown", "active", "occasional", "lapsed"]

_MAX_FAVOURITE_TAGS = 8
_MAX_ACTIVE_IDLE_TIME = 7 * DAY
_MAX_OCCASIONAL_IDLE_TIME = 60 * DAY
# Spending thresholds, in multiples of the catalogue's median price.
_MIN_MEDIUM_SPENDING = 3
_MIN_HIGH_SPENDING = 15


@dataclass(frozen=True)
class TagInterest:
    """A player's interest in one tag."""

    group: str
    name: str
    share: float
    """The fraction of the player's interest that is in games with this tag."""


@dataclass(frozen=True)
class PlayerProfile:
    """A player's favourite tags, spending, region and activity."""

    tastes: tuple[TagInterest, ...]
    """The player's tags, most distinctive first."""
    spent: float
    """The amount spent on games and top-ups, in the operator's currency and net of refunds."""
    spending: SpendingLevel
    country: str | None
    platform: str | None
    activity: ActivityLevel
    games_owned: int
    hours_played: float
    unconverted: dict[str, float]
    """By currency, the amounts that `spent` omits because there is no exchange rate."""


def build_player_profiles(players: Players) -> list[PlayerProfile]:
    """Return the profile of each row of `players`."""
    interactions = Interactions.from_players(players)
    payments = players.history.payments
    hours = interactions.sum_by_player(interactions.hours).tolist()
    owned_counts = count_row_entries(players.holdings).tolist()
    profiles = []
    for row, tastes in enumerate(find_favourite_tags(interactions)):
        is_own_payment = (payments.event >= players.starts[row]) & (payments.event < players.ends[row])
        amount_spent = float(payments.revenue[is_own_payment].sum())
        unconverted = payments.sum_unconverted(is_own_payment)
        profiles.append(
            PlayerProfile(
                tastes=tastes,
                spent=round(amount_spent, 2),
                spending="unknown" if unconverted else _classify_spending(players.items, amount_spent),
                country=players.profiles.country[row],
                platform=players.profiles.platform[row],
                activity=_classify_activity(int(players.last_event_time[row]), int(players.now[row])),
                games_owned=owned_counts[row],
                hours_played=round(hours[row], 1),
                unconverted=unconverted,
            )
        )
    return profiles


def find_favourite_tags(interactions: Interactions) -> list[tuple[TagInterest, ...]]:
    """Return each player's top tags, ordered by fraction of interest times IDF.

    The interest in a game is `score / 5 * (1 + log(1 + hours))`.
    """
    items = interactions.players.items
    tags = items.tags
    interest = interactions.compute_interest()
    entries, tag_entries = list_row_entries(tags.matrix, interactions.catalogue_indices)
    entry_tags = tags.matrix.indices[tag_entries]
    keys, codes = np.unique(interactions.player_indices[entries] * len(tags.names) + entry_tags, return_inverse=True)
    rows, player_tags = np.divmod(keys, max(len(tags.names), 1))
    fractions = np.bincount(codes, interest[entries], len(keys)) / interactions.sum_by_player(interest)[rows]
    order = np.lexsort((-fractions * items.compute_once(_compute_tag_idf)[player_tags], rows))
    top_entries = (
        order[start:end][:_MAX_FAVOURITE_TAGS] for start, end in pairwise(compute_row_offsets(rows, len(interactions)))
    )
    return [
        tuple(
            TagInterest(tags.group[tag] or "", tags.name[tag], round(fraction, 3))
            for tag, fraction in zip(player_tags[top].tolist(), fractions[top].tolist(), strict=True)
        )
        for top in top_entries
    ]


def _compute_tag_idf(items: Items) -> Floats:
    return compute_idf(items.tags.matrix)


def _compute_median_price(items: Items) -> float | None:
    prices = items.price * items.get_rates()
    return float(np.median(prices[prices > 0])) if (prices > 0).any() else None


def _classify_spending(items: Items, amount_spent: float) -> SpendingLevel:
    if amount_spent <= 0:
        return "none"
    median_price = items.compute_once(_compute_median_price) or amount_spent
    if amount_spent >= _MIN_HIGH_SPENDING * median_price:
        return "high"
    return "medium" if amount_spent >= _MIN_MEDIUM_SPENDING * median_price else "low"


def _classify_activity(last_event_time: int, now: int) -> ActivityLevel:
    if last_event_time == UNDATED:
        return "unknown"
    if now - last_event_time <= _MAX_ACTIVE_IDLE_TIME:
        return "active"
    return "occasional" if now - last_event_time <= _MAX_OCCASIONAL_IDLE_TIME else "lapsed"

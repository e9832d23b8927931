"""Validation of the liked items, events and profile that a request includes."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from cachetools import LRUCache, cached

from graphrec.domain.player_fields import SYNTHETIC_ATTRIBUTE
from graphrec.domain.source_names import SourceNames
from graphrec.domain.timestamps import get_timestamp
from graphrec.request_types import VISITOR_ID, RankingQuery, RecommendationRequest
from graphrec.store.nodes import Properties

_MAX_CACHED_PROFILES = 4096


def build_request(
    player: str | None,
    query: RankingQuery,
    n: int,
    liked: Sequence[str] = (),
    events: Sequence[Mapping[str, Any]] = (),
    profile: Mapping[str, Any] | None = None,
    source_names: SourceNames | None = None,
) -> RecommendationRequest:
    """Return a request whose `events` and `profile` are validated as in a load.

    `source_names` translates `events`. Each id in `liked` becomes a `favourite` event, and is excluded from the list.
    """
    player_id = player or VISITOR_ID
    valid_profile = {**_validate_profile(profile), "id": player_id} if profile else {}
    if not (liked or events):
        return RecommendationRequest(player, query, n, profile=valid_profile)
    from graphrec.ingest.attribute_names import check_attribute_name_count

    check_attribute_name_count(events, "events")
    item_column = "game" if query.game is None else "prop"
    favourites = [
        {"type": "favourite", "game": query.game, item_column: item_id, "id": f"liked-{index}"}
        for index, item_id in enumerate(liked)
    ]

    def validate_events(
        rows: Sequence[Mapping[str, Any]], names: SourceNames, time: int | None
    ) -> Sequence[Properties]:
        completed_rows = [{"game": query.game, **row, "player": player_id} for row in rows]
        return _validate_rows(completed_rows, "events", names, time) if rows else ()

    valid_events = validate_events(events, source_names or SourceNames(), get_timestamp())
    # Favourites stay undated, so that a list does not depend on the time of the request.
    valid_favourites = [event | {SYNTHETIC_ATTRIBUTE: 1} for event in validate_events(favourites, SourceNames(), None)]
    filters = replace(query.filters, exclude=(*query.filters.exclude, *liked))
    return RecommendationRequest(
        player, replace(query, filters=filters), n, (*valid_events, *valid_favourites), valid_profile
    )


def _get_profile_key(profile: Mapping[str, Any]) -> str:
    return repr(dict(profile))


@cached(LRUCache(_MAX_CACHED_PROFILES), _get_profile_key, threading.Lock())
def _validate_profile(profile: Mapping[str, Any]) -> Properties:
    """Return the stored form of `profile`. It is cached, as requests repeat a few countries, platforms and ages."""
    return _validate_rows([{**profile, "id": VISITOR_ID}], "players", SourceNames(), None)[0]


def _validate_rows(
    rows: Sequence[Mapping[str, Any]], table: Literal["events", "players"], names: SourceNames, time: int | None
) -> tuple[Properties, ...]:
    from graphrec.home.loading import validate_inline_rows  # It imports DuckDB, which most lists do not need.

    return validate_inline_rows(rows, table, names, time)

"""The options that every kind of list takes, and the parsing of them that the interfaces share."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, TypedDict

from graphrec.domain.eligibility import Filters
from graphrec.errors import InputError
from graphrec.request_types import RankingObjective, RankingQuery, RecommendationRequest
from graphrec.serving.validation import build_request
from graphrec.settings import Settings

MAX_NAMES = 100
"""The limit on the properties or columns of one request."""


class RequestOptions(TypedDict, total=False):
    """The keyword arguments that `Engine.recommend`, `similar`, `cart`, `rerank`, `shelves` and `explain` share."""

    filters: Filters | None
    liked: Sequence[str]
    """Ids that count as the player's favourites, and are not offered."""
    events: Sequence[Mapping[str, Any]]
    """Counted as the player's, and not stored."""
    profile: Mapping[str, Any] | None
    """Player columns, such as `country`, `platform` and `age`, that replace the stored ones."""
    properties: Sequence[str]
    """The names of the item properties to return with each offer."""
    now: datetime | None
    """The time that rules go by. By default, the wall clock."""
    placement: str | None
    """Where the list is shown, such as "shop" or "popup". It selects campaigns, experiments and dismissals."""


def build_list_request(
    settings: Settings,
    player: str | None,
    n: int = 10,
    game: str | None = None,
    strategy: str = "default",
    by: RankingObjective = "chance",
    offset: int = 0,
    *,
    filters: Filters | None = None,
    liked: Sequence[str] = (),
    events: Sequence[Mapping[str, Any]] = (),
    profile: Mapping[str, Any] | None = None,
    properties: Sequence[str] = (),
    now: datetime | None = None,
    placement: str | None = None,
    with_reasons: bool = True,
) -> RecommendationRequest:
    """Return the validated request for `n` items. The keyword parameters are `with_reasons` and `RequestOptions`."""
    query = RankingQuery.from_arguments(game, strategy, by, filters, now, placement)
    if properties:
        query = replace(query, properties=split_names(properties, "properties"))
    request = build_request(
        player, query, n, [liked] if isinstance(liked, str) else liked, events, profile, settings.source_names
    )
    return replace(request, offset=offset, with_reasons=with_reasons) if offset or not with_reasons else request


def build_profile(country: str | None, platform: str | None, age: float | None) -> dict[str, Any]:
    """Return the given values as the `profile` of a request."""
    columns = {"country": country, "platform": platform, "age": age}
    return {name: value for name, value in columns.items() if value is not None}


def split_names(names: str | Iterable[str], parameter: str) -> tuple[str, ...]:
    """Return the distinct names in `names`, whose entries may be comma-separated. `parameter` is for the error."""
    entries = [names] if isinstance(names, str) else names
    distinct_names = tuple(
        dict.fromkeys(filter(None, (name.strip() for entry in entries for name in entry.split(","))))
    )
    if len(distinct_names) > MAX_NAMES:
        raise InputError(f"{parameter} has {len(distinct_names):,} names. The limit is {MAX_NAMES}.")
    return distinct_names


def convert_ids(ids: str | Iterable[str], parameter: str) -> list[str]:
    """Return `ids` as a list, or one id as a list of one. Raise `InputError`, naming `parameter`, for a non-string."""
    id_list = [ids] if isinstance(ids, str) else list(ids)
    for id in id_list:
        if not isinstance(id, str):
            raise InputError(f"An id in {parameter} is text: write {str(id)!r}, not {id!r}.")
    return id_list


def parse_item_conditions(conditions: str | Mapping[str, Any] | None) -> Any:
    """Return `conditions`, decoded if it is JSON text. `Filters` checks the decoded value."""
    return decode_json(conditions, "item_conditions") if isinstance(conditions, str) else conditions


def decode_json(document: str, subject: str) -> Any:
    """Return the decoded `document`. Raise `InputError`, naming `subject`, for invalid JSON or a repeated key."""
    try:
        decoded = json.loads(document)
        check_unique_keys(document, subject)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{subject} is not valid JSON: {error}.") from None
    return decoded


def check_unique_keys(document: str | bytes | bytearray, subject: str) -> None:
    """Raise `InputError`, naming `subject`, if an object of the valid JSON `document` has a key twice.

    A JSON decoder would keep only the last value. Objects inside arrays are not checked.
    """
    pending = [json.loads(document, object_pairs_hook=tuple)]
    while pending:
        if isinstance(pairs := pending.pop(), tuple):
            for key, count in Counter(key for key, _ in pairs).items():
                if count > 1:
                    raise InputError(f"{subject} has the key {key[:100]!r} {count} times, but it takes one value.")
            pending += (value for _, value in pairs)

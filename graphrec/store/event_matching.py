"""Deciding whether an incoming event is one that is already stored, and whether the two conflict."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from graphrec.domain.event_types import MEANINGFUL_TYPES
from graphrec.domain.schema import CONTENT_ID, EVENT_COLUMNS, MATCH_COLUMNS
from graphrec.domain.source_names import SOURCE_TYPE
from graphrec.store.nodes import Properties

ITEM_COLUMNS = ("type", "game", "prop")
DETAIL_COLUMNS = ("amount", "currency", "quantity", "subject", "value", "text")
"""Two events differ in one of these only if both give it. `time` is not compared, as a retry may be dated anew."""


def describe_conflict(event: Properties, stored: Properties) -> str | None:
    """Return why `event` cannot be a repeat of `stored`, or None if it can."""
    if stored["type"] == event.get(SOURCE_TYPE):  # It was stored before its word was translated.
        stored = stored | {"type": event["type"]}
    prefix = f"the player's event {stored['id']!r} is already stored"
    if any(event.get(name) != stored.get(name) for name in ITEM_COLUMNS):
        type, game, prop = map(stored.get, ITEM_COLUMNS)
        return f"{prefix} as {type!r}" + (f" of prop {prop!r}" if prop else "") + (f" in game {game!r}" if game else "")
    if event.get("amount") is not None and stored.get("amount") is None:
        return f"{prefix} without an amount, which conflicts with {event['amount']!r}"
    # A source may report a growing total under one id.
    names = (name for name in DETAIL_COLUMNS if (event["type"], name) != ("playtime", "value"))
    if name := _find_difference(event, stored, names):
        return f"{prefix} with {name} {stored[name]!r:.60}, which conflicts with {event[name]!r:.60}"
    return None


def match_by_content(
    events: Mapping[int, Properties],
    occurrences: Mapping[int, int],
    stored_events: Iterable[Properties],
    matched_keys: Collection[tuple[str, str]],
) -> dict[int, Properties]:
    """Return, by row, the stored event that each of `events` repeats under another id, as in a wider export.

    `events` are all of a batch's rows that have an entry in `occurrences`, their `OCCURRENCE` column. `matched_keys`
    are the (player, id) keys of stored events that the batch names by id. A stored event matches at most one row.
    """
    candidates, rows_by_key = defaultdict(list), defaultdict(list)
    types_by_word = {event[SOURCE_TYPE]: event["type"] for event in events.values() if SOURCE_TYPE in event}
    for stored in sorted(stored_events, key=lambda stored: stored["id"]):
        key = tuple(map(stored.get, MATCH_COLUMNS))
        candidates[key].append(stored)
        if SOURCE_TYPE not in stored and (translated_type := types_by_word.get(stored["type"])):
            candidates[tuple(map((stored | {"type": translated_type}).get, MATCH_COLUMNS))].append(stored)
    for row, event in events.items():
        rows_by_key[tuple(map(event.get, MATCH_COLUMNS))].append(row)
    matches = {}
    for key in candidates.keys() & rows_by_key.keys():
        unmatched = [stored for stored in candidates[key] if (stored["player"], stored["id"]) not in matched_keys]
        # Each equal row in an earlier batch of the same export accounts for one stored event.
        reserved_count = min(occurrences[row] for row in rows_by_key[key])
        for row in rows_by_key[key]:
            is_matched_by_id = (events[row]["player"], events[row]["id"]) in matched_keys
            if len(unmatched) > reserved_count and not is_matched_by_id:
                index = next(
                    (i for i, stored in enumerate(unmatched) if _is_possible_duplicate(events[row], stored)), None
                )
                if index is not None:
                    matches[row] = unmatched.pop(index)
    return matches


def _is_possible_duplicate(event: Properties, stored: Properties) -> bool:
    """Return True if one has a content-derived id and no detail differs. Context events also compare attributes."""
    if not (CONTENT_ID.fullmatch(event["id"]) or CONTENT_ID.fullmatch(stored["id"])):
        return False
    attributes = () if event["type"] in MEANINGFUL_TYPES else event.keys() - {*EVENT_COLUMNS, "load"}
    return _find_difference(event, stored, (*DETAIL_COLUMNS, *attributes)) is None


def _find_difference(event: Properties, stored: Properties, names: Iterable[str]) -> str | None:
    """Return the first of `names` for which both have a value and the values differ."""
    pairs = ((name, (event.get(name), stored.get(name))) for name in names)
    return next((name for name, values in pairs if None not in values and values[0] != values[1]), None)

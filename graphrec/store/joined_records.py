"""Joining the stored records of a player's ids into one profile and one history."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from graphrec.domain.profiles import CANONICAL_ID
from graphrec.store.event_matching import describe_conflict
from graphrec.store.histories import PlayerRecords
from graphrec.store.nodes import NodeColumns, Properties

type _EventKey = tuple[str, str]


def join_aliases(records: PlayerRecords, ids: Iterable[str]) -> PlayerRecords:
    """Return the records of `ids`, each with the profile and the events of all the ids of its player.

    `records` has each stored id's own profile and events, for `ids` and their aliases. An id that it lacks is omitted.
    """
    alias_groups = records.alias_groups
    if not alias_groups:
        return records
    profiles = {id: join_profiles(records, id) for id in ids if id in records.profiles}
    requested_ids = defaultdict(list)
    for id in profiles:
        for stored_id in alias_groups[id] if id in alias_groups else (id,):
            requested_ids[stored_id].append(id)
    new_event_ids = _resolve_shared_ids(records.groups, alias_groups)
    groups = [_reassign_events(group, requested_ids, new_event_ids) for group in records.groups]
    return PlayerRecords(profiles, [group for group in groups if len(group)], alias_groups)


def join_profiles(records: PlayerRecords, id: str) -> Properties:
    """Return the profile of `id`, in which each column comes from the first of its player's ids that has it."""
    if id not in records.alias_groups:
        return records.profiles[id]
    ids = records.alias_groups[id]
    profile = {name: value for stored_id in reversed(ids) for name, value in records.profiles[stored_id].items()}
    return profile if id == ids[0] else profile | {"id": id, CANONICAL_ID: ids[0]}


def _resolve_shared_ids(
    groups: Sequence[NodeColumns], alias_groups: Mapping[str, Sequence[str]]
) -> dict[_EventKey, str | None]:
    """Return, by (stored player id, event id), a new id for each event whose id another event of its player has.

    The new id is None for a repeat of that event. Otherwise it starts with the old one, as the id of a line of a
    transaction does.
    """
    locations = defaultdict(list)
    for group in groups:
        for row, (player, id) in enumerate(zip(group.columns["player"], group.columns["id"], strict=True)):
            if player in alias_groups:
                locations[alias_groups[player][0], id].append((group.columns, row))
    new_ids: dict[_EventKey, str | None] = {}
    for (account, id), event_locations in locations.items():
        if len(event_locations) == 1:
            continue
        events = [{name: values[row] for name, values in columns.items()} for columns, row in event_locations]
        events.sort(key=lambda event: ("amount" not in event, alias_groups[account].index(event["player"])))
        distinct_events = events[:1]
        for event in events[1:]:
            # Two totals of playtime under one id may differ, and equal ones count once anyway.
            if event["type"] == "playtime" or all(describe_conflict(event, other) for other in distinct_events):
                distinct_events.append(event)
                new_ids[event["player"], id] = f"{id}/{event['player']}"
            else:
                new_ids[event["player"], id] = None
    return new_ids


def _reassign_events(
    events: NodeColumns, requested_ids: Mapping[str, list[str]], new_event_ids: Mapping[_EventKey, str | None]
) -> NodeColumns:
    """Return a copy of each of `events` for each requested id of its player, with its new event id if it has one."""
    rows, players, ids = [], [], []
    for row, key in enumerate(zip(events.columns["player"], events.columns["id"], strict=True)):
        if (id := new_event_ids.get(key, key[1])) is not None:
            for player in requested_ids[key[0]]:
                rows.append(row)
                players.append(player)
                ids.append(id)
    columns = events.columns
    if rows != list(range(len(events))):
        columns = {name: [values[row] for row in rows] for name, values in columns.items()}
    return NodeColumns({**columns, "player": players, "id": ids})

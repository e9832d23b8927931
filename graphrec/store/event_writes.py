"""Idempotent event writes: under the write lock, look up the stored events, then create the others."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import Any

import orjson
import pyarrow as pa

from graphrec.domain.event_types import LINK_TYPES, MEANINGFUL_TYPES
from graphrec.domain.schema import EVENT_COLUMNS
from graphrec.domain.source_names import SOURCE_TYPE
from graphrec.errors import DatabaseError
from graphrec.store.alias_edges import find_alias_cycles
from graphrec.store.erasure import hash_player_ids, read_erasure_times
from graphrec.store.event_creation import build_creation_parameter
from graphrec.store.event_matching import DETAIL_COLUMNS, ITEM_COLUMNS, describe_conflict, match_by_content
from graphrec.store.event_tallies import select_tallied_events, update_tallies
from graphrec.store.game_matching import match_games_by_events
from graphrec.store.graph import Graph, NamedQuery, Rows, WriterSettings, WriteTransaction
from graphrec.store.loads import Load
from graphrec.store.nodes import Properties
from graphrec.store.player_links import select_link_events, update_links
from graphrec.store.row_outcomes import RowOutcomes
from graphrec.store.source_names import translate_stored_events

type _EventKey = tuple[str, str]
type _ComparedValues = tuple[Any, ...]
type _LoadIds = str | list[str] | None

_CREATE_QUERY = "write/create_events"
_MAX_LOADS_PER_EVENT = 8
"""An event in more loads belongs to none, so that daily exports of a full history stop rewriting it."""


@dataclass(frozen=True)
class _StoredState:
    """What the graph holds that concerns a batch. By default it holds nothing."""

    values: Mapping[_EventKey, _ComparedValues] = field(default_factory=dict)
    matches: Mapping[int, Properties] = field(default_factory=dict)
    """By row, the stored event that it repeats under another id."""
    cyclic_rows: Container[int] = ()
    erased_at: Mapping[str, int] = field(default_factory=dict)
    pruned_before: int | None = None


@dataclass(frozen=True)
class _WritePlan:
    """What a write does with the events of a batch."""

    result: RowOutcomes = field(default_factory=RowOutcomes)
    new_events: dict[_EventKey, Properties] = field(default_factory=dict)
    existing_keys: list[_EventKey] = field(default_factory=list)
    translated_events: dict[_EventKey, Properties] = field(default_factory=dict)


class EventBatch:
    """Events to write in one transaction, each as its node properties."""

    def __init__(
        self, events: list[Properties], source: str, load: Load | None = None, occurrences: Sequence[int | None] = ()
    ) -> None:
        """`source` is that of the events' `Arrival`, and `load` is None for live requests.

        For an export, `occurrences` is its column `OCCURRENCE`.
        """
        self._events, self._source, self._load = events, source, load
        self._occurrences = {row: count for row, count in enumerate(occurrences) if count is not None}
        self._keys: list[_EventKey] = [(event["player"], event["id"]) for event in events]
        self._ids_by_player = _group_ids(self._keys)
        self._named_ids = {*self._ids_by_player, *(event["subject"] for event in events if "subject" in event)}
        self._compared_names = _select_compared_names(set[str]().union(*events))
        self._expected_plan = _WritePlan()
        self._expected_parameter: dict[str, Any] = {}

    def prepare_creation(
        self, settings: WriterSettings, is_alone: bool = False, untallied_props: Sequence[tuple[str, str]] = ()
    ) -> NamedQuery | None:
        """Plan, without the lock, for a graph that has `settings` and none of the events.

        Return the query that checks this and creates them, or None if the plan needs checks that it does not make.
        """
        plan = self._expected_plan = self._plan_write(_StoredState(pruned_before=settings.pruned_before))
        self._expected_parameter = build_creation_parameter(list(plan.new_events.values()), self._source)
        if (
            self._occurrences
            or plan.translated_events
            or plan.result.causes
            or "dropped" in plan.result.outcomes
            or any(event["type"] == "alias" for event in self._events)
        ):
            return None
        assumed = {
            "settings": ["" if value is None else value for value in settings],
            "unerased_hashes": list(hash_player_ids(settings.erasure_keys, self._named_ids)),
            "is_alone": is_alone,
            "untallied_props": untallied_props,
        }
        return NamedQuery(_CREATE_QUERY, {"batch": self._expected_parameter | {"assumed": assumed}})

    def create_by_one_query(self, graph: Graph, settings: WriterSettings) -> RowOutcomes | None:
        """Create the events and return their outcomes, if that is all that `write_events` would do under `settings`.

        Otherwise, and if the graph's settings have changed, store nothing and return None.
        """
        reviews, trades = select_tallied_events(self._events)
        if reviews or self._load or select_link_events(self._events):
            return None
        props = list({(event["game"], event["prop"]) for event in trades})
        query = self.prepare_creation(settings, is_alone=True, untallied_props=props)
        return self._expected_plan.result if query and graph.execute_self_locking_write(query) else None

    def write_events(self, transaction: WriteTransaction) -> RowOutcomes:
        """Create the new events, add this load to the stored ones, and return each event's outcome.

        The transaction may have opened with the query from `prepare_creation`.
        """
        expected_events = list(self._expected_plan.new_events.values())
        if transaction.opening_rows:
            self._complete_creation(transaction, expected_events, transaction.opening_rows)
            return self._expected_plan.result
        values, loads = self._read_stored(transaction)
        erased_at = read_erasure_times(transaction, self._named_ids)
        matches = self._match_by_content(transaction, values)
        loads |= {(stored["player"], stored["id"]): stored.get("load") for stored in matches.values()}
        cyclic_rows = self._find_alias_cycles(transaction, values, erased_at)
        plan = self._plan_write(
            _StoredState(values, matches, cyclic_rows, erased_at, transaction.settings.pruned_before)
        )
        if events := [_remove_erased_subject(event, erased_at) for event in plan.new_events.values()]:
            is_expected = events == expected_events
            batch = self._expected_parameter if is_expected else build_creation_parameter(events, self._source)
            self._complete_creation(transaction, events, transaction.run_update(_CREATE_QUERY, batch=batch))
        self._add_load(transaction, loads, plan.existing_keys)
        translate_stored_events(transaction, plan.translated_events)
        return plan.result

    def _plan_write(self, state: _StoredState) -> _WritePlan:
        plan = _WritePlan()
        outcomes = plan.result.outcomes
        for row, (key, event) in enumerate(zip(self._keys, self._events, strict=True)):
            if (values := state.values.get(key)) is not None:
                is_equal = values == tuple(map(event.get, self._compared_names))
                stored = event if is_equal else dict(zip(self._compared_names, values, strict=True), id=key[1])
            elif key in plan.new_events:
                stored = plan.new_events[key]
            elif row in state.matches:
                stored = state.matches[row]
                key = (stored["player"], stored["id"])
            else:
                if row in state.cyclic_rows:
                    plan.result.add_rejection(_describe_cycle(event))
                elif _is_dropped(event, state.erased_at, state.pruned_before):
                    outcomes.append("dropped")
                else:
                    outcomes.append("new")
                    plan.new_events[key] = event
                continue
            if stored is not event and (conflict := describe_conflict(event, stored)):
                plan.result.add_rejection(conflict)
                continue
            plan.existing_keys.append(key)
            is_translated = stored["type"] == event.get(SOURCE_TYPE)
            outcomes.append("updated" if is_translated and key not in plan.translated_events else "known")
            if is_translated:
                plan.translated_events[key] = event
        return plan

    def _complete_creation(self, transaction: WriteTransaction, events: list[Properties], query_rows: Rows) -> None:
        """Update what depends on the new `events`, for which `write/create_events` returned `query_rows`."""
        [[stored_players, rematched_ids]] = query_rows
        update_tallies(transaction, added=events, stored_players=set(stored_players))
        match_games_by_events(transaction, rematched_ids)
        update_links(transaction, added=events)
        if self._load:
            self._load.record_events(transaction, len(events))

    def _add_load(
        self, transaction: WriteTransaction, loads: Mapping[_EventKey, _LoadIds], keys: Iterable[_EventKey]
    ) -> None:
        """Preserve the stored events in `keys`, whose `load` properties are `loads`, if another load is undone."""
        ids_by_group = defaultdict[tuple[str, tuple[str, ...]], list[str]](list)
        for player, id in keys:
            if (load_ids := loads.get((player, id))) and not _is_preserved(load_ids, self._load):
                ids_by_group[player, (load_ids,) if isinstance(load_ids, str) else tuple(load_ids)].append(id)
        groups = [
            (player, ids, [*load_ids, self._load.id] if self._load and len(load_ids) < _MAX_LOADS_PER_EVENT else None)
            for (player, load_ids), ids in ids_by_group.items()
        ]
        if groups:
            transaction.run_update("write/event_loads", groups=groups)
            if self._load:
                self._load.record_events(transaction, 0)

    def _read_stored(
        self, transaction: WriteTransaction
    ) -> tuple[dict[_EventKey, _ComparedValues], dict[_EventKey, _LoadIds]]:
        """Return the compared values and the `load` property of the stored events, by key."""
        values_by_key: dict[_EventKey, _ComparedValues] = {}
        loads_by_key: dict[_EventKey, _LoadIds] = {}
        for player, (ids, loads, *values) in _read_stored_columns(
            transaction.run_query, self._ids_by_player, self._compared_names
        ):
            keys = list(zip(repeat(player), ids))
            loads_by_key |= zip(keys, loads, strict=True)
            values_by_key |= zip(keys, zip(*values, strict=True), strict=True)
        return values_by_key, loads_by_key

    def _match_by_content(
        self, transaction: WriteTransaction, stored_keys: Container[_EventKey]
    ) -> dict[int, Properties]:
        times = defaultdict(set)
        for row in self._occurrences:
            if (key := self._keys[row]) not in stored_keys:
                times[key[0]].add(self._events[row]["time"])
        players = [(player, list(player_times)) for player, player_times in times.items()]
        stored = transaction.run_query("write/events_at", players=players)[0][0] if players else []
        if not stored:
            return {}
        matched_keys = {key for key in self._keys if key in stored_keys}
        events = {row: self._events[row] for row in self._occurrences}
        return match_by_content(events, self._occurrences, stored, matched_keys)

    def _find_alias_cycles(
        self, transaction: WriteTransaction, stored_keys: Container[_EventKey], erased_at: Mapping[str, int]
    ) -> set[int]:
        """Return the rows of the new `alias` events that would close a cycle."""
        aliases = {
            row: event
            for row, event in enumerate(self._events)
            if event["type"] == "alias"
            and self._keys[row] not in stored_keys
            and not _is_dropped(event, erased_at, None)
        }
        cycles = find_alias_cycles(transaction, aliases.values())
        return {row for row, event in aliases.items() if (event["player"], event["subject"]) in cycles}


def plan_event_creation(graph: Graph) -> None:
    """Have Neo4j plan the creation of events. Otherwise each of the first writers spends seconds on that."""
    with suppress(DatabaseError):  # A server on a read-only database still answers lists.
        graph.plan_query(_CREATE_QUERY, batch={})


def is_event_stored(graph: Graph, row: pa.Table) -> bool:
    """Return True if an event with the key of the one validated `row` is stored. Acquires no lock."""
    player, id = row["player"][0].as_py(), row["id"][0].as_py()
    return any(id in ids for _, (ids, _) in _read_stored_columns(graph.execute_read, {player: [id]}, []))


def are_events_unchanged(graph: Graph, rows: pa.Table, load: Load | None, has_content_ids: bool) -> bool:
    """Return True if all the validated `rows` are stored, and `load` would change nothing. Acquires no lock.

    With `has_content_ids`, an equal id implies equal content, so only the type is read and compared.
    """
    names = ["type"] if has_content_ids else _select_compared_names(_select_filled_columns(rows))
    players, ids, *columns = (rows[name].to_pylist() for name in ("player", "id", *names))
    unchanged_rows: set[tuple[Any, ...]] = set()
    for player, (stored_ids, loads, *values) in _read_stored_columns(
        graph.execute_read, _group_ids(zip(players, ids, strict=True)), names
    ):
        are_preserved = map(_is_preserved, loads, repeat(load))
        unchanged_rows.update(compress(zip(repeat(player), stored_ids, *values), are_preserved))
    return unchanged_rows.issuperset(zip(players, ids, *columns, strict=True))


def _group_ids(keys: Iterable[_EventKey]) -> dict[str, list[str]]:
    ids_by_player = defaultdict(list)
    for player, id in keys:
        ids_by_player[player].append(id)
    return ids_by_player


def _select_compared_names(filled_names: Container[str]) -> list[str]:
    return [*ITEM_COLUMNS, *(name for name in DETAIL_COLUMNS if name in filled_names)]


def _read_stored_columns(
    run_query: Callable[..., Rows], ids_by_player: Mapping[str, list[str]], names: Sequence[str]
) -> Rows:
    """Return [player, [ids, loads, *columns `names`]] for at least the stored events among `ids_by_player`."""
    players = list(ids_by_player.items())
    return list(run_query("write/known_events", players=players, names=["id", "load", *names])[0][0])


def _is_preserved(load_ids: _LoadIds, load: Load | None) -> bool:
    """Return True if only an undo of `load` can delete a stored event whose `load` property is `load_ids`."""
    if load_ids is None or load is None:
        return load_ids is None
    return load.id == load_ids if isinstance(load_ids, str) else load.id in load_ids


def _describe_cycle(alias: Properties) -> str:
    account, guest = alias["player"], alias["subject"]
    return f"this alias would make a cycle: player {account!r} is already an alias of its subject {guest!r}"


def _is_dropped(event: Properties, erased_at: Mapping[str, int], pruned_before: int | None) -> bool:
    """Return True for an event that an erasure would have deleted, or a context event that retention would prune."""
    if erased_at:
        ids = (event["player"], event["subject"]) if event["type"] in LINK_TYPES else (event["player"],)
        if any(_precedes_erasure(event, erased_at.get(id)) for id in ids):
            return True
    is_old = pruned_before is not None and event.get("time", pruned_before) < pruned_before
    return is_old and event["type"] not in MEANINGFUL_TYPES


def _remove_erased_subject(event: Properties, erased_at: Mapping[str, int]) -> Properties:
    """Return `event` as `erase/subjects` would have left it."""
    if erased_at and event["type"] != "role" and _precedes_erasure(event, erased_at.get(event.get("subject", ""))):
        return {name: value for name, value in event.items() if name != "subject"}
    return event


def _precedes_erasure(event: Properties, erasure_time: int | None) -> bool:
    return erasure_time is not None and event.get("time", erasure_time) <= erasure_time


def build_event_properties(rows: pa.Table, load: Load | None) -> list[Properties]:
    """Return each row's node properties: its attributes, its non-null columns and the id of `load`."""
    events: list[Properties] = [orjson.loads(text) if text else {} for text in rows["attributes"].to_pylist()]
    for name, values in _select_filled_columns(rows).items():
        for event, value in zip(events, values.to_pylist(), strict=True):
            if value is not None:
                event[name] = value
    if load:
        for event in events:
            event["load"] = load.id
    return events


def _select_filled_columns(rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Return those of the `EVENT_COLUMNS` of `rows` that have a value."""
    columns = zip(rows.schema.names, rows.columns, strict=True)
    return {name: values for name, values in columns if name in EVENT_COLUMNS and values.null_count < len(values)}

"""Experiment entries in the graph. An entry is attached to its player's node, so erasure deletes it too."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from graphrec.store.erasure import read_erasure_times
from graphrec.store.graph import Graph, Rows, WriteTransaction
from graphrec.store.histories import HistoryArrays
from graphrec.store.reads import chunk_players, read_players


class ExperimentEntry(NamedTuple):
    """A player's first request in an experiment, with their country and platform at that time."""

    player: str
    day: int
    """In the alternating-day design, a player has one entry for each day with a request. Otherwise it is 0."""
    time: int
    country: str | None
    platform: str | None


class FirstEntry(NamedTuple):
    """The earliest entry in an experiment over all of a player's ids."""

    time: int
    player: str
    """The id that entered, which decides the arm."""


class StoredDefinitions(NamedTuple):
    """The experiments and the global holdout as they are stored. Times are in microseconds."""

    experiments: Sequence[tuple[str, int, int | None]]
    """(plan as JSON, start time, stop time), oldest first."""
    holdout_changes: Sequence[tuple[int, float]]
    """(time, new fraction), oldest first."""


def read_definitions(run_query: Callable[..., Rows]) -> StoredDefinitions:
    """Return the experiments and the global holdout, by `run_query` of a graph or of a transaction."""
    return StoredDefinitions(*run_query("experiments/list")[0])


def read_first_entries(graph: Graph, ids: Sequence[str], names: Sequence[str]) -> dict[str, dict[str, FirstEntry]]:
    """Return, for each of the experiments `names`, the earliest entry of those of the players `ids` who have one."""
    entries: dict[str, dict[str, FirstEntry]] = {name: {} for name in names}
    if ids and names:
        for id, name, *entry in graph.execute_read("experiments/first_entries", ids=ids, names=names)[0][0]:
            entries[name][id] = FirstEntry(*entry)
    return entries


def write_entries(graph: Graph, by_experiment: Mapping[str, Sequence[ExperimentEntry]]) -> None:
    """Store the entries, except those that precede their player's erasure."""

    def write_in_transaction(transaction: WriteTransaction) -> None:
        for name, entries in by_experiment.items():
            erased_at = read_erasure_times(transaction, {entry.player for entry in entries})
            entry_rows = [
                list(entry)
                for entry in entries
                if entry.player not in erased_at or entry.time > erased_at[entry.player]
            ]
            transaction.run_update("experiments/enter", name=name, entries=entry_rows)

    graph.execute_write(write_in_transaction)


def read_entrants(graph: Graph, name: str) -> Iterator[tuple[HistoryArrays, list[ExperimentEntry]]]:
    """Yield (histories, entries) for the players in experiment `name`, in chunks. With no players, yield one empty
    chunk. A player with several ids appears once, under the id that entered first.
    """
    rows = graph.execute_read("experiments/entries", name=name)[0][0]
    entries = {
        player: _keep_earliest_by_day([ExperimentEntry(player, *entry) for entry in player_entries])
        for player, _, player_entries in rows
    }
    event_counts = sorted((player, event_count) for player, event_count, _ in rows)
    for players in list(chunk_players(event_counts)) or [[]]:
        yield (
            read_players(graph, players).to_arrays(),
            [entry for player in players for entry in entries[player]],
        )


def _keep_earliest_by_day(entries: Sequence[ExperimentEntry]) -> list[ExperimentEntry]:
    latest_first = sorted(
        entries, key=lambda entry: (entry.time, entry.country or "", entry.platform or ""), reverse=True
    )
    return sorted({entry.day: entry for entry in latest_first}.values())

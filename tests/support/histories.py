"""Reading a whole graph's histories at once, which graphrec itself does only shard by shard."""

from graphrec.progress import ignore_progress
from graphrec.store.histories import HistoryTables
from graphrec.store.reads import read_history_chunks


def read_all_histories(graph):
    """Return the histories of all players, in id order."""
    return HistoryTables.from_chunks(read_history_chunks(graph, ignore_progress, "Reading events")).to_arrays()

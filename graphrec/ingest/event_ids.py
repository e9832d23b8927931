"""Ids for events that have none. They are stored, so their derivation must never change.

An id is the first 128 bits of SHA-256 over the event's normalised columns, joined by NUL (which no column may hold;
a null is empty), followed for a duplicate by NUL and its ordinal among the identical rows of its file or message.
"""

import secrets
from collections.abc import Sequence
from hashlib import sha256
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.arrays import Ints
from graphrec.domain.schema import CONTENT_ID, MATCH_COLUMNS, MATCH_KEY, OCCURRENCE
from graphrec.ingest.source_columns import restore_source_names
from graphrec.ingest.validation.column import format_array, get_array

_HASHED_COLUMNS = (
    "player",
    "type",
    "time",
    "game",
    "prop",
    "subject",
    "value",
    "quantity",
    "amount",
    "currency",
    "text",
    "attributes",
)
_MAX_KEYS_IN_MEMORY = 2_000_000
_EMPTY_TEXT, _SEPARATOR = pa.scalar(""), pa.scalar("\0")


class DuplicateCounter:
    """Counts how often each row of one source has occurred, in 8 bytes a row, mostly on disk."""

    def __init__(self) -> None:
        self._memory_run: Ints = np.empty(0, np.int64)
        self._disk_runs: list[Ints] = []

    def compute_ordinals(self, keys: Ints) -> Ints:
        """Return, for each of `keys`, the number of equal keys before it in this call and all earlier calls."""
        order = np.argsort(keys, kind="stable")
        sorted_keys = keys[order]
        preceding_counts = np.arange(len(keys)) - sorted_keys.searchsorted(sorted_keys)
        for run in (*self._disk_runs, self._memory_run):
            if len(run):
                first_indices = run.searchsorted(sorted_keys)
                matched_indices = np.flatnonzero(run[np.minimum(first_indices, len(run) - 1)] == sorted_keys)
                preceding_counts[matched_indices] += (
                    run.searchsorted(sorted_keys[matched_indices], side="right") - first_indices[matched_indices]
                )
        self._add_keys(sorted_keys)
        ordinals = np.empty_like(preceding_counts)
        ordinals[order] = preceding_counts
        return ordinals

    def _add_keys(self, sorted_keys: Ints) -> None:
        # A stable sort merges two sorted runs in linear time.
        self._memory_run = np.sort(np.concatenate([self._memory_run, sorted_keys]), kind="stable")
        if len(self._memory_run) >= _MAX_KEYS_IN_MEMORY:
            with TemporaryFile() as file:
                self._memory_run.tofile(file)
                self._disk_runs.append(np.memmap(file, np.int64, "r"))
            self._memory_run = np.empty(0, np.int64)


def fill_missing_ids(
    events: pa.Table,
    duplicate_counter: DuplicateCounter,
    message_numbers: Ints | None = None,
    discriminators: pa.Array | None = None,
) -> pa.Table:
    """Return `events` with each missing id derived from the row's content.

    Rows with different `message_numbers` are not duplicates of each other. `discriminators` are hashed as one more
    column, to distinguish identical rows that are never read together. Both have one entry for each event.
    """
    if not events["id"].null_count:
        return events
    is_missing = events["id"].is_null().combine_chunks()
    rows = events.filter(is_missing) if is_missing.false_count else events
    extra_columns = [] if discriminators is None else [discriminators.filter(is_missing)]
    contents = _join_columns(restore_source_names(rows), _HASHED_COLUMNS, *extra_columns)
    joined_digests = bytearray().join([sha256(content).digest() for content in contents])
    digests = np.frombuffer(joined_digests, np.int64).reshape(-1, 4)
    keys = (
        digests[:, 0]
        if message_numbers is None
        else digests[:, 0] ^ message_numbers[is_missing.to_numpy(zero_copy_only=False)]
    )
    ordinals = duplicate_counter.compute_ordinals(keys)
    for row in np.flatnonzero(ordinals):
        digests[row] = np.frombuffer(sha256(b"%b\0%d" % (contents[row], ordinals[row])).digest(), np.int64)
    return _set_digest_ids(events, is_missing, digests[:, :2].tobytes())


class ExportIdAssigner:
    """Assigns ids to one file's or frame's events, block by block, so the writer can match them to stored events."""

    def __init__(self) -> None:
        self._identical_rows = DuplicateCounter()
        self._matching_rows = DuplicateCounter()

    def __call__(self, events: pa.Table, row_numbers: Ints) -> pa.Table:
        """Return `events` with each missing id filled in and, if any has a time, `MATCH_KEY` and `OCCURRENCE`."""
        events_with_ids = fill_missing_ids(events, self._identical_rows)
        if events["time"].null_count == len(events):
            return events_with_ids
        keys = np.fromiter(map(hash, _join_columns(events, MATCH_COLUMNS)), np.int64, len(events))
        # An id of the source's own that looks like a derived one could not be told from it once stored.
        is_ambiguous = pc.match_substring_regex(events["id"], f"^{CONTENT_ID.pattern}$").fill_null(False)
        is_matched_by_id = pc.or_(is_ambiguous, events["time"].is_null()).to_numpy()
        occurrences = pa.array(self._matching_rows.compute_ordinals(keys), mask=is_matched_by_id)
        return events_with_ids.append_column(MATCH_KEY, pa.array(keys)).append_column(OCCURRENCE, occurrences)


def apply_receipt_time(events: pa.Table, timestamps: pa.Array) -> pa.Table:
    """Return `events` with each missing time taken from `timestamps`: UTC microseconds, one for each event.

    An event with neither a time nor an id gets a random id, so it is new however often it is sent.
    """
    if events["id"].null_count and events["time"].null_count:
        needs_random_id = pc.and_(events["id"].is_null(), events["time"].is_null()).combine_chunks()
        if needs_random_id.true_count:
            events = _set_digest_ids(events, needs_random_id, secrets.token_bytes(16 * needs_random_id.true_count))
    return fill_missing_times(events, timestamps)


def fill_missing_times(events: pa.Table, timestamps: pa.Array) -> pa.Table:
    """Return `events` with each missing time taken from `timestamps`: UTC microseconds, one for each event."""
    if not (missing_count := events["time"].null_count):
        return events
    times = timestamps if missing_count == len(events) else pc.coalesce(events["time"], timestamps)
    return events.set_column(events.schema.get_field_index("time"), "time", times)


def _join_columns(rows: pa.Table, names: Sequence[str], *extra_columns: pa.Array) -> list[bytes]:
    """Return each row's values as text, joined by NUL."""
    arrays = (get_array(rows, name) for name in names)
    columns = [format_array(values) if values.null_count < len(values) else _EMPTY_TEXT for values in arrays]
    joined = pc.binary_join_element_wise(*columns, *extra_columns, _SEPARATOR, null_handling="replace")
    return list(joined.cast(pa.binary()).to_numpy(zero_copy_only=False).tolist())


def _set_digest_ids(events: pa.Table, mask: pa.Array, digests: bytes) -> pa.Table:
    """Return `events` with the ids at `mask` set to the hexadecimal form of consecutive 16-byte `digests`."""
    count = len(digests) // 16
    offsets = pa.py_buffer(np.arange(count + 1, dtype=np.int32) * 32)
    ids = pa.StringArray.from_buffers(count, offsets, pa.py_buffer(digests.hex().encode()))
    if mask.false_count:
        ids = pc.replace_with_mask(events["id"].combine_chunks(), mask, ids)
    return events.set_column(events.schema.get_field_index("id"), "id", ids)

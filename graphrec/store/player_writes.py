"""Merging player rows into the stored profiles."""

from collections import defaultdict
from collections.abc import Sequence

import orjson
import pyarrow as pa

from graphrec.domain.schema import get_supplied_values
from graphrec.store.erasure import read_erasure_times
from graphrec.store.graph import WriteTransaction
from graphrec.store.nodes import Properties
from graphrec.store.row_outcomes import RowOutcomes


def build_player_properties(rows: pa.Table) -> list[Properties]:
    """Return each row's supplied columns and attributes. A value of None clears the property."""
    return [orjson.loads(row.pop("attributes", None) or "{}") | get_supplied_values(row) for row in rows.to_pylist()]


def write_players(
    transaction: WriteTransaction, rows: Sequence[Properties], received_times: Sequence[int | None]
) -> RowOutcomes:
    """Merge `rows` into their profiles, in order.

    An erased player's row is dropped unless its entry in `received_times`, in microseconds, is after the erasure.
    """
    ids = list({row["id"] for row in rows})
    erased_at = read_erasure_times(transaction, ids)
    profiles = {profile["id"]: profile for profile in transaction.run_query("read/profiles", ids=ids)[0][0]}
    result = RowOutcomes()
    changes = defaultdict[str, Properties](dict)
    for row, time in zip(rows, received_times, strict=True):
        id = row["id"]
        profile = profiles.get(id)
        if id in erased_at and (time is None or time <= erased_at[id]):
            result.outcomes.append("dropped")
        elif profile is not None and all(profile.get(name) == value for name, value in row.items()):
            result.outcomes.append("known")
        else:
            result.outcomes.append("new" if profile is None else "updated")
            profiles[id] = (profile or {}) | row
            changes[id] |= row
    if changes:
        transaction.run_update("write/players", rows=list(changes.values()))
    return result

"""Second ids for events whose own id may belong to another event, such as the purchases of one transaction."""

from dataclasses import replace

import pyarrow.compute as pc

from graphrec.domain.schema import MATCH_KEY, OCCURRENCE, Batch, BatchWriteResult, Writer

FALLBACK_ID = "_fallback_id"
"""The column in which a loader gives the id under which an event is stored if its `id` conflicts."""


def write_with_fallback_ids(write: Writer, batch: Batch) -> BatchWriteResult:
    """Write `batch`, then write each rejected event that has a `FALLBACK_ID` again under that id. Return the totals.

    The writer finds the conflict, so it does not matter in which block, file or message the other event came.
    """
    if FALLBACK_ID not in batch.rows.schema.names:
        return write(batch)
    fallback_ids, rows = batch.rows[FALLBACK_ID], batch.rows.drop_columns(FALLBACK_ID)
    result = write(replace(batch, rows=rows))
    retry_indices = [index for index, _ in result.rejected if fallback_ids[index].is_valid]
    if not retry_indices:
        return result
    rows = rows.set_column(rows.column_names.index("id"), "id", pc.cast(fallback_ids, rows["id"].type))
    rows = rows.select([name for name in rows.column_names if name not in (MATCH_KEY, OCCURRENCE)])
    return result.merge_result(write(replace(batch, rows=rows.take(retry_indices))), retry_indices)

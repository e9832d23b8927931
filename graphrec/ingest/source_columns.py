"""The columns in which validated events keep the names that `SourceNames` translated."""

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.source_names import SOURCE_GAME, SOURCE_TYPE
from graphrec.ingest.schema import ATTRIBUTES


def restore_source_names(events: pa.Table) -> pa.Table:
    """Return `events` with `type` and `game` as the source gave them, so that no translation changes a derived id."""
    for name, source_name in (("type", SOURCE_TYPE), ("game", SOURCE_GAME)):
        if source_name in events.schema.names:
            events = events.set_column(events.column_names.index(name), name, events[source_name])
    return events


def remove_refund_signs(types: pa.Array, amounts: pa.Array) -> pa.Array:
    """Return `amounts` with the absolute value where the entry of `types` is `refund`."""
    return pc.if_else(pc.equal(types, "refund"), pc.abs(amounts), amounts)


def merge_source_columns(events: pa.Table) -> pa.Table:
    """Return `events`, which have their ids, without those columns, and with each translated word as an attribute."""
    source_columns = [name for name in events.schema.names if name in (SOURCE_TYPE, SOURCE_GAME)]
    if SOURCE_TYPE in source_columns:
        encoded = events[SOURCE_TYPE].combine_chunks().dictionary_encode()
        prefixes = [orjson.dumps({SOURCE_TYPE: word}).decode()[:-1] for word in encoded.dictionary.to_pylist()]
        suffixes = pc.binary_replace_slice(events[ATTRIBUTES], 0, 1, ",").fill_null("}")
        merged = pc.binary_join_element_wise(pa.array(prefixes, pa.string()).take(encoded.indices), suffixes, "")
        attributes = pc.if_else(pc.equal(events["type"], events[SOURCE_TYPE]), events[ATTRIBUTES], merged)
        amounts = remove_refund_signs(events["type"], events["amount"])
        for name, values in ((ATTRIBUTES, attributes), ("amount", amounts)):
            events = events.set_column(events.column_names.index(name), name, values)
    return events.drop_columns(source_columns)

"""How the type words of a load were read, for its summary."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.source_names import SOURCE_TYPE


def count_type_words(events: pa.Table) -> Counter[tuple[str, str]]:
    """Return the number of validated `events` by (the source's word, the stored type)."""
    if SOURCE_TYPE not in events.column_names:
        return Counter({(row["values"],) * 2: row["counts"] for row in pc.value_counts(events["type"]).to_pylist()})
    pairs = pc.value_counts(pc.binary_join_element_wise(events[SOURCE_TYPE], events["type"], "\0")).to_pylist()
    return Counter({tuple(row["values"].split("\0")): row["counts"] for row in pairs})

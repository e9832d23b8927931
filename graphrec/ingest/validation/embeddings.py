"""Parsing an item's embedding from a list, from JSON text, or from separated numbers."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.arrays import Floats
from graphrec.ingest.validation.column import InputColumn, is_null_spelling

MAX_EMBEDDING_LENGTH = 16_384

_BRACKETS_AND_QUOTES = str.maketrans(dict.fromkeys("[](){}\"'", " "))
_SEPARATORS = str.maketrans(dict.fromkeys(",;|", " "))
_DECIMAL_COMMAS = re.compile(r"\d[;|]|\d +[-\d]")
"""Another separator than the comma, so that commas mark decimals, as in `0,1;0,25`."""
_EMPTY_ENTRY = re.compile(r"[,;|]\s*[,;|]")


def parse_embeddings(column: InputColumn) -> pa.Array:
    """Return `column` as lists of float32. An empty list is null. The writer checks that their lengths agree."""
    vectors = _cast_number_lists(column.values)
    if vectors is None:
        vectors = column.parse_cells(_parse_embedding_text, pa.list_(pa.float32()))
    lengths = pc.list_value_length(vectors)
    column.reject_rows(pc.greater(lengths, MAX_EMBEDDING_LENGTH), f"has over {MAX_EMBEDDING_LENGTH:,} numbers")
    has_invalid_number = np.zeros(len(vectors), bool)
    is_finite = np.isfinite(vectors.flatten().to_numpy(zero_copy_only=False))
    has_invalid_number[np.repeat(np.arange(len(vectors)), lengths.fill_null(0).to_numpy())[~is_finite]] = True
    column.reject_rows(pa.array(has_invalid_number), "has an entry that is not a finite number")
    return pc.if_else(pc.greater(lengths, 0), vectors, None)


def _cast_number_lists(values: pa.Array) -> pa.Array | None:
    """Return `values` as lists of float32 if they are lists of numbers, and otherwise None."""
    if not isinstance(values.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return None
    entry_type = values.type.value_type
    is_number = pa.types.is_floating(entry_type) or pa.types.is_integer(entry_type)
    return values.cast(pa.list_(pa.float32()), safe=False) if is_number else None


def _parse_embedding_text(cell: str) -> Floats | None:
    if is_null_spelling(cell) or cell.strip().lower() == "nan":
        return None
    text = cell.translate(_BRACKETS_AND_QUOTES)
    if "." not in text and _DECIMAL_COMMAS.search(text):
        text = text.replace(",", ".")
    try:
        if _EMPTY_ENTRY.search(text):
            raise ValueError(text)
        with np.errstate(over="ignore"):
            return np.array(text.translate(_SEPARATORS).split(), np.float64).astype(np.float32)
    except ValueError:
        raise ValueError("is not a list of numbers, such as [0.12, -0.5] or 0.12;-0.5") from None

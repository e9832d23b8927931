"""Arrow tables as blocks of bounded decoded size. A dictionary lets a small table decode to gigabytes of text."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import batched

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.arrays import Ints
from graphrec.domain.schema import TableName
from graphrec.ingest import limits
from graphrec.ingest.readers.blocks import BLOCK_ROWS, RowBlock, UnreadableRow
from graphrec.ingest.schema import ROW
from graphrec.ingest.validation.column import format_array

BLOCK_BYTES = 16 << 20
BLOCK_CELLS = 1_000_000
_VALUE_BYTES = 4
"""What each value costs besides its content."""
_MAX_SAVED_CELL_BYTES = 4096
_OVERSIZED_ROWS_PER_BLOCK = 100


def split_into_blocks(table: TableName | None, rows: pa.Table) -> Iterator[RowBlock]:
    """Yield `rows`, which have `_row`, decoded, in blocks of about `BLOCK_BYTES` at most.

    A row of over `limits.ROW_LENGTH` bytes is never decoded. It is yielded as unreadable.
    """
    max_rows = max(min(BLOCK_ROWS, BLOCK_CELLS // max(rows.num_columns - 1, 1)), 1)
    for offset in range(0, len(rows), max_rows):
        window = rows[offset : offset + max_rows]
        cell_sizes = {name: _measure_column(window[name]) for name in window.column_names if name != ROW}
        row_sizes = sum(cell_sizes.values(), np.zeros(len(window), np.int64))
        is_oversized = row_sizes > limits.ROW_LENGTH
        ends = np.cumsum(row_sizes)
        start = 0
        while start < len(window):
            if is_oversized[start]:
                end = start + int(np.append(is_oversized[start:], False).argmin())
                for indices in batched(range(start, end), _OVERSIZED_ROWS_PER_BLOCK, strict=False):
                    yield RowBlock(
                        table, None, [_describe_oversized_row(window, cell_sizes, index) for index in indices]
                    )
            else:
                end = max(int(ends.searchsorted(ends[start] - row_sizes[start] + BLOCK_BYTES, "right")), start + 1)
                yield RowBlock(table, _replace_nans(_decode_rows(window[start:end])))
            start = end


def _replace_nans(rows: pa.Table) -> pa.Table:
    """Return `rows` with a null for each NaN in a float column, which is how pandas and NumPy mark a missing value."""
    for index, column in enumerate(rows.columns):
        if pa.types.is_floating(column.type) and pc.any(is_nan := pc.is_nan(column)).as_py():
            rows = rows.set_column(index, rows.column_names[index], pc.if_else(is_nan, None, column))
    return rows


def _decode_rows(rows: pa.Table) -> pa.Table:
    """Return `rows` without dictionaries or string views. Arrow cannot `take` from views, so they are cast first."""
    for keeps_dictionaries in (True, False):
        schema = pa.schema([_decode_field(field, keeps_dictionaries) for field in rows.schema])
        if schema != rows.schema:
            # Copied first, as casting a slice of a list column can decode other rows too.
            columns = [pa.concat_arrays(column.chunks) for column in rows.columns]
            rows = pa.table(columns, rows.column_names).cast(schema)
    return rows


def _decode_field(field: pa.Field, keeps_dictionaries: bool) -> pa.Field:
    data_type = field.type
    decode = partial(_decode_field, keeps_dictionaries=keeps_dictionaries)
    if pa.types.is_dictionary(data_type):
        value_type = decode(field.with_type(data_type.value_type)).type
        data_type = (
            pa.dictionary(data_type.index_type, value_type, data_type.ordered) if keeps_dictionaries else value_type
        )
    elif pa.types.is_string_view(data_type):
        data_type = pa.large_string()
    elif pa.types.is_binary_view(data_type):
        data_type = pa.large_binary()
    elif pa.types.is_struct(data_type):
        data_type = pa.struct(map(decode, data_type))
    elif pa.types.is_map(data_type):
        data_type = pa.map_(decode(data_type.key_field), decode(data_type.item_field))
    elif pa.types.is_list(data_type):
        data_type = pa.list_(decode(data_type.value_field))
    elif pa.types.is_large_list(data_type):
        data_type = pa.large_list(decode(data_type.value_field))
    elif pa.types.is_fixed_size_list(data_type):
        data_type = pa.list_(decode(data_type.value_field), data_type.list_size)
    return field.with_type(data_type)


def _describe_oversized_row(rows: pa.Table, cell_sizes: dict[str, Ints], index: int) -> UnreadableRow:
    """Large cells are written as `...`, which is not JSON, so that the row cannot be loaded again without them."""
    members = []
    for name, sizes in cell_sizes.items():
        value = "..."
        if sizes[index] <= _MAX_SAVED_CELL_BYTES:
            cell = _decode_rows(rows.select([name])[index : index + 1])[name].combine_chunks()
            value = json.dumps(format_array(cell)[0].as_py())
        members.append(f"{json.dumps(name)}:{value}")
    largest = max(cell_sizes, key=lambda name: cell_sizes[name][index])
    cause = f"the row is over {limits.ROW_LENGTH >> 20} MB; its largest cell is {largest}"
    return UnreadableRow(rows[ROW][index].as_py(), cause, ["{" + ",".join(members) + "}"])


def _measure_column(column: pa.ChunkedArray) -> Ints:
    return np.concatenate([_measure_values(chunk) for chunk in column.chunks])


def _measure_values(values: pa.Array) -> Ints:
    """Return each value's decoded size in bytes, without decoding it."""
    data_type = values.type
    sizes = np.full(len(values), _VALUE_BYTES, np.int64)
    if values.null_count == len(values):
        return sizes
    if isinstance(data_type, pa.BaseExtensionType):
        return _measure_values(values.storage)
    if pa.types.is_dictionary(data_type):
        entry_sizes = pa.array(_measure_values(values.dictionary))
        return np.asarray(entry_sizes.take(values.indices).fill_null(_VALUE_BYTES))
    if pa.types.is_struct(data_type):
        for field, child in zip(data_type, values.flatten(), strict=True):
            sizes += len(field.name) + _measure_values(child)
    elif pa.types.is_map(data_type):
        return _measure_values(values.view(pa.list_(data_type.field(0))))
    elif isinstance(
        values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray | pa.ListViewArray | pa.LargeListViewArray
    ):
        lengths = np.asarray(pc.list_value_length(values).fill_null(0))
        if not lengths.any():
            return sizes
        entry_sizes = _measure_values(values.flatten())
        sizes[lengths > 0] += np.add.reduceat(entry_sizes, (np.cumsum(lengths) - lengths)[lengths > 0])
    elif data_type in (pa.string_view(), pa.binary_view()):
        # Each view is four 32-bit integers, and the first is its length.
        lengths = np.frombuffer(values.buffers()[1], np.int32)[4 * values.offset :: 4][: len(values)]
        sizes += lengths * np.asarray(values.is_valid())
    elif data_type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(
        data_type
    ):
        sizes += np.asarray(pc.binary_length(values).fill_null(0))
    return sizes

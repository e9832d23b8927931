"""Parquet in bounded memory, however far its dictionaries, runs and compression expand."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from graphrec.domain.schema import TableName
from graphrec.ingest import limits
from graphrec.ingest.readers.blocks import BLOCK_ROWS, RowBlock, number_rows
from graphrec.ingest.readers.row_sizes import BLOCK_BYTES, BLOCK_CELLS, split_into_blocks
from graphrec.ingest.schema import normalize_column_names
from graphrec.ingest.source_schema import SourceSchema

_MAX_DICTIONARY_BYTES = 128 << 20
"""Arrow keeps every distinct value of a column chunk that it reads as a dictionary."""
_MAX_UNMEASURED_ROWS = 256
"""Rows in a batch whose decoded size the metadata does not bound."""
_MAX_AVERAGE_CELL_BYTES = 256 << 10
_MAX_REPEATED_LIST_ENTRIES, _MAX_LIST_ENTRIES_PER_BYTE = 20_000_000, 100


class ParquetReader:
    """Reads one file. Text stays dictionary-encoded until its rows have been split into blocks of bounded size."""

    def __init__(self, stream: IO[bytes], source_schema: SourceSchema) -> None:
        self._stream = stream
        file = pq.ParquetFile(stream)
        self._metadata = file.metadata
        normalize_column_names(file.schema_arrow.names)  # Raises for duplicate names or too many.
        self._table: TableName | None = source_schema.read_header(file.schema_arrow.names)
        self.row_count: int = self._metadata.num_rows

    def read_blocks(self, skipped_rows: int) -> Iterator[RowBlock]:
        """Yield the rows after the first `skipped_rows`, in order. `_row` counts from 1."""
        rows_read = 0
        for table in self._read_tables():
            rows = number_rows(table, rows_read + 1)[max(skipped_rows - rows_read, 0) :]
            rows_read += len(table)
            yield from split_into_blocks(self._table, rows)

    def _read_tables(self) -> Iterator[pa.Table]:
        """Small batches are joined, since each block costs a transaction."""
        batches: list[pa.RecordBatch] = []
        row_count = byte_count = 0
        for index in range(self._metadata.num_row_groups):
            for batch in self._read_row_group(index):
                batch.validate(full=True)
                is_full = row_count + len(batch) > BLOCK_ROWS or byte_count + batch.nbytes > BLOCK_BYTES
                if batches and (is_full or batch.schema != batches[0].schema):
                    yield pa.Table.from_batches(batches)
                    batches, row_count, byte_count = [], 0, 0
                batches.append(batch)
                row_count, byte_count = row_count + len(batch), byte_count + batch.nbytes
        if batches:
            yield pa.Table.from_batches(batches)

    def _read_row_group(self, index: int) -> Iterator[pa.RecordBatch]:
        group = self._metadata.row_group(index)
        if not group.num_rows:
            return
        chunks = [group.column(column_index) for column_index in range(group.num_columns)]
        _check_row_group(chunks, group.num_rows)
        dictionary_columns, is_measured, byte_count = [], True, 0
        for column_index, chunk in enumerate(chunks):
            byte_count += (
                chunk.total_uncompressed_size + chunk.num_values * self._metadata.schema.column(column_index).length
            )
            if chunk.physical_type != "BYTE_ARRAY":
                continue
            is_delta_encoded = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
            if is_delta_encoded or chunk.total_uncompressed_size > _MAX_DICTIONARY_BYTES:
                is_measured = False
            elif any(encoding.endswith("DICTIONARY") for encoding in chunk.encodings):
                dictionary_columns.append(column_index)
        block_count = max(byte_count / BLOCK_BYTES, sum(chunk.num_values for chunk in chunks) / BLOCK_CELLS, 1)
        max_rows = max(min(int(group.num_rows / block_count), BLOCK_ROWS if is_measured else _MAX_UNMEASURED_ROWS), 1)
        file = pq.ParquetFile(
            self._stream,
            metadata=self._metadata,
            read_dictionary=dictionary_columns,
            pre_buffer=False,
            buffer_size=1 << 20,
        )
        for batch in file.iter_batches(max_rows if is_measured else 1, [index], use_threads=False):
            if not is_measured:
                file.reader.set_batch_size(
                    max(min(len(batch) * BLOCK_BYTES // max(batch.nbytes, 1), 2 * len(batch), max_rows), 1)
                )
            yield batch


def _check_row_group(chunks: list[pq.ColumnChunkMetaData], row_count: int) -> None:
    """Arrow decompresses a page whole and decodes a list whole, so these are refused from the metadata."""
    entry_count = sum(chunk.num_values - row_count for chunk in chunks)
    stored_bytes = sum(chunk.total_compressed_size for chunk in chunks)
    if entry_count > max(_MAX_REPEATED_LIST_ENTRIES, stored_bytes * _MAX_LIST_ENTRIES_PER_BYTE):
        raise ValueError(
            f"a row group of {stored_bytes:,} bytes expands to {entry_count:,} list entries; "
            f"write row groups of at most {_MAX_REPEATED_LIST_ENTRIES:,} entries"
        )
    for chunk in chunks:
        if chunk.total_uncompressed_size > max(limits.DOCUMENT_LENGTH, row_count * _MAX_AVERAGE_CELL_BYTES):
            raise ValueError(
                f"the column {chunk.path_in_schema[:128]} has {chunk.total_uncompressed_size >> 20:,} MB in "
                f"{row_count:,} rows; its cells may average at most {_MAX_AVERAGE_CELL_BYTES >> 10} KB"
            )

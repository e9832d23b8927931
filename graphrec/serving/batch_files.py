"""Batch lists and audiences as a CSV or Parquet file."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.errors import InputError
from graphrec.ranking.result_table import LIST_SEPARATOR, REASON_CODES_TYPE, ResultRow
from graphrec.serving.batch import LISTS_SCHEMA
from graphrec.store.outputs import OutputKind, read_prefix


@dataclass(frozen=True)
class TableFile:
    """A kind of output file, which is recognized by its `leading_columns`. It overwrites only a file of its kind."""

    description: str
    leading_columns: pa.Schema

    def check_target(self, path: Path) -> None:
        """Raise `InputError` if `write_tables` would refuse `path`."""
        if path.suffix.lower() not in (".csv", ".parquet"):
            raise InputError(f"Cannot tell what to write to {path}. Name a file that ends in .csv or .parquet.")
        self._output_kind.check_target(path)

    def write_tables(self, tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
        """Write `tables`, which have `schema`, atomically as CSV or Parquet, according to the suffix of `path`."""
        import pyarrow.csv
        import pyarrow.parquet

        self.check_target(path)
        writer_class = pyarrow.parquet.ParquetWriter
        if path.suffix.lower() == ".csv":
            writer_class = pyarrow.csv.CSVWriter
            tables, schema = map(_format_csv_cells, tables), _format_csv_cells(schema.empty_table()).schema
        with self._output_kind.open_output(path) as temporary_path, writer_class(str(temporary_path), schema) as writer:
            for table in tables:
                writer.write_table(table)

    @property
    def _output_kind(self) -> OutputKind:
        return OutputKind(self.description, self._is_own_file)

    def _is_own_file(self, path: Path) -> bool:
        import pyarrow.parquet

        if read_prefix(path).startswith(",".join(f'"{name}"' for name in self.leading_columns.names).encode()):
            return True
        return list(pyarrow.parquet.read_schema(path))[: len(self.leading_columns)] == list(self.leading_columns)


LISTS_FILE = TableFile("an earlier output of `recommend --all`", LISTS_SCHEMA)


def format_csv(table: pa.Table) -> bytes:
    """Return `table` as the content of a CSV file in which a spreadsheet runs no cell as a formula."""
    import pyarrow.csv

    stream = io.BytesIO()
    pyarrow.csv.write_csv(_format_csv_cells(table), stream)
    return stream.getvalue()


def _format_reason_codes(codes: list[ResultRow]) -> str:
    """Return `codes` as the JSON that a response has."""
    for code in codes:
        code["arguments"] = {name: value for name, value in code["arguments"].items() if value is not None}
    return orjson.dumps(codes).decode()


def _format_csv_cells(table: pa.Table) -> pa.Table:
    """Return `table` with each list joined as text, and with the formula escaping applied to every text and name."""
    from graphrec.ingest.rejects import escape_cell

    columns = {}
    for name in table.column_names:
        column = table[name].combine_chunks()
        if column.type == REASON_CODES_TYPE:
            column = pa.array(map(_format_reason_codes, column.to_pylist()), pa.string())
        elif pa.types.is_list(column.type):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), LIST_SEPARATOR)
        if pa.types.is_string(column.type):
            encoded = column.dictionary_encode()
            column = pa.array(map(escape_cell, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
        columns[escape_cell(name)] = column
    return pa.table(columns)

"""Reading one file as blocks. Its format is detected from its content, and Parquet also from its suffix."""

import gzip
import shutil
import zlib
from collections.abc import Generator, Iterator
from itertools import filterfalse, islice
from pathlib import Path
from tempfile import TemporaryFile

import pyarrow as pa

from graphrec.ingest import limits
from graphrec.ingest.readers.blocks import FileError, RowBlock
from graphrec.ingest.readers.delimited import DelimitedParser
from graphrec.ingest.readers.json_lines import JsonParser, looks_like_json
from graphrec.ingest.readers.parquet import ParquetReader
from graphrec.ingest.readers.text import LineReader
from graphrec.ingest.readers.workbook import read_workbook_blocks
from graphrec.ingest.schema import ROW
from graphrec.ingest.source_schema import SourceSchema

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNSUPPORTED_FORMATS = {
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"\xfd7zX": "compressed with xz; unpack it, or use gzip",
}


class SourceFile:
    """An incremental reader of one file: each call of `read_blocks` yields the rows that earlier calls did not."""

    def __init__(self, path: Path, source_schema: SourceSchema) -> None:
        self.path = path
        self._source_schema = source_schema
        self._line_reader = LineReader(path)
        self._parser: DelimitedParser | JsonParser | None = None
        self._leading_lines: list[str] = []
        self.completed_line_count = 0
        self.fraction_read = 0.0
        self.has_ended = False
        """Whether the last row has been yielded. If the file grows after that, it needs a new reader."""

    @property
    def has_partial_row(self) -> bool:
        """Whether the file ends in a row that may be only partly written."""
        has_buffered_input = (
            self._line_reader.partial_line
            or self._line_reader.has_gzip_trailer is False
            or (self._parser and self._parser.has_partial_row)
        )
        return bool(has_buffered_input) and not self.has_ended

    def read_blocks(self, final: bool = True) -> Generator[RowBlock]:
        """Yield the blocks of unread rows. Raise `FileError` if the file cannot be read.

        Unless `final`, the file may still be growing, and a last row that may be incomplete is left for a later call.
        """
        try:
            with self.path.open("rb") as file:
                magic = file.read(4)
            if magic in _UNSUPPORTED_FORMATS:
                raise ValueError(f"it is {_UNSUPPORTED_FORMATS[magic]}")
            if magic in _WORKBOOK_MAGIC:  # It cannot be appended to, so it is always read whole.
                yield from read_workbook_blocks(self.path, self._source_schema)
                self.has_ended = True
            elif magic == b"PAR1" or self.path.name.lower().endswith((".parquet", ".parquet.gz")):
                yield from self._read_parquet(is_gzipped=magic.startswith(b"\x1f\x8b"))
            else:
                yield from self._read_text(final)
        except (OSError, EOFError, ValueError, zlib.error, pa.ArrowException) as error:
            raise FileError(f"{self.path}: {getattr(error, 'strerror', None) or error}") from None

    def _read_text(self, final: bool) -> Iterator[RowBlock]:
        for lines in self._line_reader.read_lines(final):
            self.fraction_read = self._line_reader.fraction_read
            yield from self._parse_lines(lines, final=False)
        if final or self._is_complete():
            yield from self._parse_lines(self._line_reader.flush_partial_line(), final=True)
            self.has_ended = True

    def _is_complete(self) -> bool:
        if self._line_reader.has_gzip_trailer is not None:
            return self._line_reader.has_gzip_trailer
        parser = self._parser
        partial_line = self._line_reader.partial_line
        if parser is None and looks_like_json(partial_line):
            parser = JsonParser(self._source_schema, partial_line, self.path)
        return isinstance(parser, JsonParser) and parser.is_completed_by(partial_line)

    def _parse_lines(self, lines: list[str], final: bool) -> Iterator[RowBlock]:
        if self._parser is None:
            lines = self._leading_lines = self._leading_lines + lines
            first_lines = list(islice(filterfalse(str.isspace, lines), 2))  # the first may be a comment
            if not first_lines:
                if sum(map(len, lines)) > limits.RECORD_LENGTH:
                    raise ValueError(f"it starts with over {limits.RECORD_LENGTH >> 20} MB of blank lines")
                return
            json_line = next(filter(looks_like_json, first_lines), None)
            self._parser = (
                JsonParser(self._source_schema, json_line, self.path)
                if json_line
                else DelimitedParser(self._source_schema)
            )
            self._leading_lines = []
        yield from self._parser.parse_lines(lines, final)
        self.completed_line_count = self._parser.completed_line_count

    def _read_parquet(self, is_gzipped: bool) -> Iterator[RowBlock]:
        with TemporaryFile() if is_gzipped else self.path.open("rb") as stream:
            if is_gzipped:  # Parquet is read from its end
                with gzip.open(self.path) as gzip_file:
                    if not gzip_file.peek(4).startswith(b"PAR1"):
                        raise ValueError("the gzip file does not hold Parquet")
                    shutil.copyfileobj(gzip_file, stream)
            reader = ParquetReader(stream, self._source_schema)
            for block in reader.read_blocks(self.completed_line_count):
                self.completed_line_count = (
                    block.unreadable[-1].row if block.rows is None else block.rows[ROW][-1].as_py()
                )
                self.fraction_read = self.completed_line_count / reader.row_count
                yield block

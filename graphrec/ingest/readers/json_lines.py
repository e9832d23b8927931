"""Parsing JSON: one record a line, or, in smaller files, a list of records or records that span several lines."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from graphrec.domain.schema import TableName
from graphrec.ingest import limits
from graphrec.ingest.readers.blocks import RowBlock
from graphrec.ingest.readers.records import build_record_blocks, parse_json
from graphrec.ingest.readers.steam_replies import SavedReplyParser, is_steam_reply
from graphrec.ingest.schema import normalize_column_names
from graphrec.ingest.source_schema import SourceSchema

_RECORD_SEPARATOR = re.compile(r"[\s,\[\]]*")
_SAMPLE_RECORD_COUNT = 1000
_BLOCK_RECORDS = 50_000
_BLOCK_CHARACTERS = 8 << 20
_MAX_SCANNED_CHARACTERS = 4 * limits.RECORD_LENGTH
"""How far the end of a document's record is looked for. Finding it builds the record, at up to 25 bytes a character."""


def looks_like_json(line: str) -> bool:
    """Return True if `line` starts like a JSON object or a list of objects."""
    return bool(re.match(r'\s*(\{\s*(["}]|$)|\[\s*([{\]]|$))', line))


class JsonParser:
    """Parses lines into blocks. A file that is not one record a line is buffered, and parsed when it ends."""

    def __init__(self, source_schema: SourceSchema, first_line: str, path: Path) -> None:
        self._path = path
        self._steam_parser: SavedReplyParser | None = None
        self._source_schema = source_schema
        self._table: TableName | None = None
        self._has_detected_table = False
        self._document: list[str] | None = [] if re.match(r"\s*(\[|\{\s*$)", first_line) else None
        self.completed_line_count = 0

    @property
    def has_partial_row(self) -> bool:
        """Whether the file is buffered as one document."""
        return self._document is not None

    def is_completed_by(self, partial_line: str) -> bool:
        """Return True if `partial_line` completes the buffered text. Unlike CSV, truncated JSON is never valid."""
        try:
            return _count_records("".join([*(self._document or ()), partial_line])) > 0
        except ValueError:
            return False

    def parse_lines(self, lines: list[str], final: bool) -> Iterator[RowBlock]:
        """Yield the blocks of the records that `lines` complete. `final` means that no more lines follow."""
        records: Iterable[tuple[int, str]]
        if self._document is None:
            records = [
                (row, line) for row, line in enumerate(lines, self.completed_line_count + 1) if not line.isspace()
            ]
            self.completed_line_count += len(lines)
            self._detect_table(records)
        else:
            self._document.append("".join(lines))
            if sum(map(len, self._document)) > limits.DOCUMENT_LENGTH:
                raise ValueError(f"JSON of over {limits.DOCUMENT_LENGTH >> 20} MB must be written one record a line")
            if not final:
                return
            document = "".join(self._document)
            self._document = [document]
            self._detect_table(_iter_document_records(document))
            _count_records(document)  # A syntax error anywhere stops the file before its first block.
            records = _iter_document_records(document)
        for batch in _batch_records(records):
            if self._steam_parser:
                yield from self._steam_parser.build_blocks(batch)
            else:
                yield from build_record_blocks(batch, self._table, self._source_schema)

    def _detect_table(self, records: Iterable[tuple[int, str]]) -> None:
        if not self._has_detected_table and (sample := list(islice(records, _SAMPLE_RECORD_COUNT))):
            if is_steam_reply(sample[0][1], self._source_schema.loader):
                self._steam_parser = SavedReplyParser(
                    self._path, dict(self._source_schema.options.constants).get("player")
                )
            else:
                self._table = self._source_schema.read_header(_collect_keys(sample))
            self._has_detected_table = True


def _batch_records(records: Iterable[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    batch, character_count = [], 0
    for record in records:
        batch.append(record)
        character_count += len(record[1])
        if len(batch) == _BLOCK_RECORDS or character_count > _BLOCK_CHARACTERS:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch


def _count_records(document: str) -> int:
    return sum(1 for _ in _iter_document_records(document))


def _collect_keys(records: list[tuple[int, Any]]) -> list[str]:
    keys: dict[str, str] = {}
    errors = []
    for line, record in records:
        try:
            if isinstance(fields := parse_json(record), dict):
                keys |= zip(normalize_column_names(fields), fields, strict=True)
        except ValueError as error:
            errors.append(f"no record can be read; on line {line}, {error}")
    if errors and not keys:
        raise ValueError(errors[0])
    return list(keys.values())


def _iter_document_records(document: str) -> Iterator[tuple[int, str]]:
    """Yield the starting line number and the text of each record in `document`."""
    decoder = json.JSONDecoder()
    line = 1
    start = end = 0
    window, window_start = "", 0
    while (separator := _RECORD_SEPARATOR.match(document, end)) and separator.end() < len(document):
        line += document.count("\n", start, separator.end())
        start = separator.end()
        if not window or start - window_start > _MAX_SCANNED_CHARACTERS:
            window, window_start = document[start : start + 2 * _MAX_SCANNED_CHARACTERS], start
        try:
            end = window_start + decoder.raw_decode(window, start - window_start)[1]
        except json.JSONDecodeError as error:
            error_index = window_start + error.pos
            # `JSONDecodeError` has no code, so only its message shows that the window ended inside a string.
            is_truncated = error.msg.startswith("Unterminated string") or error_index - start >= limits.RECORD_LENGTH
            if is_truncated and window_start + len(window) < len(document):
                raise ValueError(f"the record on line {line} is over {limits.RECORD_LENGTH >> 20} MB") from None
            error_line = line + document.count("\n", start, error_index)
            raise ValueError(f"line {error_line} is not valid JSON: {error.msg}") from None
        except RecursionError:
            raise ValueError(f"the record on line {line} is nested too deeply") from None
        yield line, document[start:end]

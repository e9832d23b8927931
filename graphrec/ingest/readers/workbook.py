"""Reading Excel workbooks. Each sheet is parsed as the CSV file that it would be saved as, with one line a row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain, islice
from pathlib import Path

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    CellErrorType,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from graphrec.ingest.readers.blocks import RowBlock
from graphrec.ingest.readers.delimited import DelimitedParser
from graphrec.ingest.readers.header import MAX_HEADER_LINE, find_header
from graphrec.ingest.readers.xlsx_scan import CellsByRow, describe_damage, scan_xlsx
from graphrec.ingest.schema import TABLES
from graphrec.ingest.source_schema import SourceSchema
from graphrec.ingest.table_inference import infer_table_from_name
from graphrec.ingest.validation.column import DecimalMark, format_value

_BLOCK_CELLS = 500_000
_MAX_EXACT_NUMBER = 10**15
"""Excel keeps 15 significant digits, and replaces the others with zeros."""


def read_workbook_blocks(path: Path, source_schema: SourceSchema) -> Iterator[RowBlock]:
    """Yield the blocks of the visible sheets that hold a table, catalogue first, and a note for each other sheet.

    Raise `ValueError` if the workbook is damaged or too large, or if no sheet has a table.
    """
    sheets, notes = _open_sheets(path)
    table_sheets = [sheet for sheet in sheets if len(sheets) == 1 or sheet.contains_table(source_schema)]
    if sheets and not table_sheets:
        names = ", ".join(sheet.name for sheet in sheets)
        raise ValueError(f"no sheet has a row that names the required columns: {names}")
    notes += [
        f"the sheet {sheet.name} was ignored, as no row of it names the required columns"
        for sheet in sheets
        if sheet not in table_sheets
    ]
    readers = [sheet.read_blocks(source_schema) for sheet in table_sheets]
    tables = [(first_block, blocks) for blocks in readers for first_block in islice(blocks, 1)]
    tables.sort(key=lambda table: list(TABLES).index(table[0].table or "events"))
    for first_block, blocks in tables:
        yield from chain([first_block], blocks)
    if notes:
        yield RowBlock(None, notes=notes)


class _Sheet:
    """One worksheet, as lines of CSV."""

    def __init__(self, sheet: CalamineSheet, unsaved_formulas: CellsByRow) -> None:
        self.name = sheet.name
        self._sheet = sheet
        self._unsaved_formulas = unsaved_formulas
        self._row_errors: dict[int, str] = {}

    def contains_table(self, workbook_schema: SourceSchema) -> bool:
        """Return True if the sheet is named after a table, or one of its first rows could be a header."""
        schema = workbook_schema.for_sheet(self.name)
        header = find_header(list(islice(self._iter_lines(), MAX_HEADER_LINE)), schema)
        return bool(infer_table_from_name(self.name) or (header and schema.accepts_header(header.names)))

    def read_blocks(self, workbook_schema: SourceSchema) -> Iterator[RowBlock]:
        """Yield the sheet's blocks. A row with an error value or an unsaved formula is unreadable."""
        parser = DelimitedParser(workbook_schema.for_sheet(self.name), self._row_errors)
        try:
            for lines in batched(self._iter_lines(), max(_BLOCK_CELLS // self._sheet.width, 100), strict=False):
                for block in parser.parse_lines(list(lines), final=True):
                    yield replace(block, sheet=self.name, decimal_mark=DecimalMark.PLAIN)
        except ValueError as error:
            raise ValueError(f"sheet {self.name}: {error}") from None

    def _iter_lines(self) -> Iterator[str]:
        for row, values in enumerate(self._sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
            for value in values:
                if isinstance(value, CellError) and value.type != CellErrorType.NA:
                    self._row_errors[row] = f"a cell holds the error {value.value}"
            if row in self._unsaved_formulas:
                self._row_errors[row] = (
                    f"the formula in column {self._unsaved_formulas[row][0]} has no saved result; "
                    "open the workbook in a spreadsheet and save it"
                )
            yield _format_line(values)


def _open_sheets(path: Path) -> tuple[list[_Sheet], list[str]]:
    """Return the visible worksheets that are not empty, and a note for each hidden one."""
    with path.open("rb") as file:
        unsaved_formulas = scan_xlsx(file) if file.peek(2).startswith(b"PK") else {}
        file.seek(0)
        try:
            with CalamineWorkbook.from_filelike(file) as workbook:
                worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
                names = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
                sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        except PasswordError:
            raise ValueError("the workbook has a password; save a copy without it") from None
        except KeyboardInterrupt, SystemExit:
            raise
        except BaseException as error:  # A panic in calamine is no `Exception`, and its class cannot be imported.
            raise ValueError(describe_damage(error)) from None
    notes = [f"the hidden sheet {sheet.name} was ignored" for sheet in worksheets if sheet.name not in names]
    return [_Sheet(sheet, unsaved_formulas.get(sheet.name, {})) for sheet in sheets if sheet.height], notes


def _format_line(values: Sequence[object]) -> str:
    """Return a row as one line of CSV. Every cell is quoted, so that no other separator can be detected."""
    return '"' + '","'.join([_format_cell(value).replace('"', '""') for value in values]) + '"'


def _format_cell(value: object) -> str:
    """Return a cell's text. A number that may have lost digits gets an exponent, for which an id is rejected."""
    if isinstance(value, str):
        return value
    if isinstance(value, CellError):
        return ""
    if isinstance(value, float):
        if value.is_integer() and _MAX_EXACT_NUMBER <= value <= 2**53 and value % 10:
            return str(int(value))
        return f"{value:.15g}"
    return format_value(value) or ""

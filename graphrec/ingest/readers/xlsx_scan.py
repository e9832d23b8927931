"""A streaming pass over an .xlsx file, for what calamine does not report: expanded size and unsaved formulas."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import PurePosixPath
from string import digits
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat

from graphrec.ingest import limits

type CellsByRow = dict[int, list[int]]
"""Column numbers by row number. Both count from 1."""

_WORKBOOK_PART = "xl/workbook.xml"
_RELATIONSHIPS_PART = "xl/_rels/workbook.xml.rels"
_STRINGS_PART = "xl/sharedstrings.xml"
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    LookupError,
    ValueError,
    ElementTree.ParseError,
    expat.ExpatError,
)


class _UnsupportedWorkbookError(ValueError):
    """The file is intact, but too large or in another format."""


def describe_damage(error: BaseException) -> str:
    """Return the message for a workbook on which a parser raised `error`."""
    return f"the workbook is damaged or only partly written ({str(error)[:200]})"


def scan_xlsx(file: IO[bytes]) -> dict[str, CellsByRow]:
    """Return, by sheet name, the cells that have a formula and no saved result.

    Raise `ValueError` if `file` is no intact .xlsx package, or exceeds `limits.WORKBOOK_BYTES` or `WORKBOOK_CELLS`.
    """
    try:
        with zipfile.ZipFile(file) as archive:
            parts = {part.filename.lower().replace("\\", "/"): part for part in archive.infolist()}
            if _WORKBOOK_PART not in parts:
                raise _UnsupportedWorkbookError(
                    "it is a zip archive, or a workbook in another format; unpack it, or save it as .xlsx"
                )
            _check_size(sum(part.file_size for part in archive.infolist()))
            if name := archive.testzip():  # This also finds a part that is larger than it claims.
                raise zipfile.BadZipFile(f"{name} fails its checksum")
            scanner = _CellScanner()
            if _STRINGS_PART in parts:
                scanner.scan_strings(archive.open(parts[_STRINGS_PART]))
            sheet_parts = _iter_sheet_parts(
                archive.read(parts[_WORKBOOK_PART]), archive.read(parts[_RELATIONSHIPS_PART])
            )
            return {name: scanner.scan_sheet(archive.open(parts[part_name])) for name, part_name in sheet_parts}
    except _UnsupportedWorkbookError:
        raise
    except _DAMAGE_ERRORS as error:
        raise ValueError(describe_damage(error)) from None


def _check_size(byte_count: int) -> None:
    if byte_count > limits.WORKBOOK_BYTES:
        raise _UnsupportedWorkbookError(
            f"the workbook expands to over {limits.WORKBOOK_BYTES >> 20} MB; save its sheets as CSV"
        )


def _iter_sheet_parts(workbook_xml: bytes, relationships_xml: bytes) -> Iterator[tuple[str, str]]:
    """Yield each sheet's name, and the lowercase name of its part in the package."""
    targets = {element.get("Id"): element.get("Target", "") for element in ElementTree.fromstring(relationships_xml)}
    for sheet in ElementTree.fromstring(workbook_xml).iterfind("{*}sheets/{*}sheet"):
        relationship_id = next((value for name, value in sheet.items() if name.endswith("}id")), None)
        path = PurePosixPath("/xl", targets[relationship_id].removeprefix("xl/"))
        yield sheet.get("name", ""), str(path)[1:].lower()


class _CellScanner:
    """Expat handlers that total the cells and the shared text of a workbook's sheets."""

    def __init__(self) -> None:
        self._string_lengths: list[int] = []
        self._character_count = self._cell_count = 0
        self._row = self._column = self._height = self._width = 0
        self._cell_type = self._cell_text = ""
        self._has_formula = self._is_in_value = False
        self._unsaved_formulas: CellsByRow = {}

    def scan_strings(self, part: IO[bytes]) -> None:
        """Record the length of each string in the shared strings `part`."""
        lengths = self._string_lengths

        def start_element(tag: str, attributes: dict[str, str]) -> None:
            if _get_local_name(tag) == "si":
                lengths.append(0)

        def add_text(text: str) -> None:
            if lengths:
                lengths[-1] += len(text)

        _parse_part(part, start_element, add_text)

    def scan_sheet(self, part: IO[bytes]) -> CellsByRow:
        """Add the sheet in `part` to the totals, and return its cells that have a formula and no saved result."""
        self._row = self._height = self._width = 0
        self._unsaved_formulas = defaultdict(list)
        _parse_part(part, self._start_element, self._add_text)
        self._end_cell()
        self._cell_count += self._height * self._width
        return dict(self._unsaved_formulas)

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        name = _get_local_name(tag)
        self._is_in_value = name in ("v", "t")
        if name in ("v", "is"):
            if self._row > self._height or self._column > self._width:
                self._extend_area()
        elif name == "f":
            self._has_formula = True
        elif name == "row":
            self._end_cell()
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        elif name == "c":
            self._end_cell()
            self._cell_type = attributes.get("t", "")
            if reference := attributes.get("r"):
                letters = reference.rstrip(digits)
                self._row, self._column = int(reference[len(letters) :]), _parse_column_letters(letters[:8])
            else:
                self._column += 1

    def _add_text(self, text: str) -> None:
        if self._is_in_value and not self._cell_text:
            self._cell_text = text

    def _end_cell(self) -> None:
        if self._cell_text:
            if self._cell_type == "s":
                self._character_count += self._string_lengths[int(self._cell_text)]
                _check_size(self._character_count)
        elif self._has_formula and self._cell_type != "str":  # A text formula's saved result may be empty.
            self._unsaved_formulas[self._row].append(self._column)
        self._cell_text, self._has_formula = "", False

    def _extend_area(self) -> None:
        self._height, self._width = max(self._height, self._row), max(self._width, self._column)
        if self._cell_count + self._height * self._width > limits.WORKBOOK_CELLS:
            raise _UnsupportedWorkbookError(
                f"the workbook spans over {limits.WORKBOOK_CELLS:,} cells, with a sheet of at least {self._height:,} "
                f"rows and {self._width:,} columns; delete stray cells, or save its sheets as CSV"
            )


def _parse_part(
    part: IO[bytes], start_element: Callable[[str, dict[str, str]], None], add_text: Callable[[str], None]
) -> None:
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.CharacterDataHandler = start_element, add_text
    with part:
        parser.ParseFile(part)


@lru_cache(maxsize=256)
def _get_local_name(tag: str) -> str:
    return tag.rpartition(":")[2]


@lru_cache(maxsize=1024)
def _parse_column_letters(letters: str) -> int:
    """Return the column's number: 1 for A, and 27 for AA."""
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper())))

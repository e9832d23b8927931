"""Lists in a cell: JSON or Python lists, and entries separated by `;`, `|` or commas.

A column that uses `;` is split only there, and one that uses `|` is not split at commas.
"""

import ast
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.ingest import limits
from graphrec.ingest.validation.column import ColumnParser, InputColumn, format_array, format_value

_ID_COLUMNS = frozenset({"contains", "requires", "components"})
_LIST_COLUMN = re.compile(r"(.*_)?((tag|genre|keyword|theme|platform|role|language|feature|mode)s?|categor(y|ies))")
_NAME_COLUMN = re.compile(r"(.*_)?(name|title|series|franchise|collection|author|artist|director|location|address)")
"""The columns whose single values often contain a comma and a space."""

_HTML_ENTITY = r"&(?:amp;)*(?:[a-zA-Z]{2,8}|#\d{1,6});"
_SEMICOLON = re.compile(rf"{_HTML_ENTITY}|(?P<separator>;)")
_PIPE = re.compile(r"(?P<separator>\|)")
_SEMICOLON_LIST = r"^[^;.&]{1,40}(;[^;.&]{1,40})+;?$"
_LEGAL_SUFFIX = (
    r"inc|incorporated|llc|llp|lp|ltd|ltda|lda|co|corp|gmbh|ug|ag|kg|ab|oy|as|aps|plc|pty|pte|pvt|sa|sl|slu|sas|sarl|"
    r"srl|sro|bv|nv|kk|ooo|jsc|jr|sr|the|sp z oo|s de rl|de cv"
)
_SUFFIX_ENTRY = re.compile(rf"(?:(?:{_LEGAL_SUFFIX})\b ?)+(?:\(.*\))?|(?:inc|llc|ltd)\b.*", re.IGNORECASE)
_COMMA = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|(?<![\d,])\d{1,3}(?:,\d{3})+(?!\d)|(?P<separator>,)")
"""A comma is no separator inside brackets or between digit groups."""
_PROSE = re.compile(r", (?:and|or|but|&|\d{4}\b)|[!?]$|[a-z]{4}\.$|(?:^|,) ?(?:[^\s,]+ ){6}")
_SLUG = re.compile(r" ?(?:[^\sA-Z]+|[^\s\d_]*[\d_]\S*)")
"""An id that cannot be part of a title: it has no space, and has a digit, an underscore or no capital."""
_QUOTED_ENTRY = re.compile(r"""u?(?:'(?:[^'\\\n]|\\[\\'"ntxuU])*'|"(?:[^"\\\n]|\\[\\'"ntxuU])*")""")
_QUOTED_ENTRIES = re.compile(rf"(?:[\s,]|nan|NaN|None|{_QUOTED_ENTRY.pattern})*+")
_UNKNOWN_ESCAPE = re.compile(r"""\\[^\\'"ntxuU]""")
_BRACKETED_LIST = re.compile(r"\[([^\[\],]*,[^\[\]]*)\]|\{([^{}:]*)\}")


@dataclass(frozen=True)
class ListSplitter:
    """Splits the cells of one column into entries."""

    separator: str = ";"
    contains_ids: bool = False
    splits_spaced_commas: bool = True
    """Whether a comma that a space follows separates entries too."""

    @classmethod
    def from_column(cls, column: InputColumn) -> Self:
        """Return the splitter for the separator that `column` uses."""
        cells = format_array(column.values)
        cells = cells.filter(pc.invert(pc.match_substring_regex(cells, r"""^\[u?["'{].*\]$""")))
        if pc.match_substring(pc.replace_substring_regex(cells, _HTML_ENTITY, ""), ";").true_count:
            return cls()
        is_single_valued = bool(_NAME_COLUMN.fullmatch(column.name)) or (
            column.has_semicolon_lists and not _LIST_COLUMN.fullmatch(column.name)
        )
        separator = "|" if pc.match_substring(cells, "|").true_count else ","
        return cls(separator, column.name in _ID_COLUMNS, not is_single_valued)

    def split_cell(self, cell: str) -> list[str]:
        """Return the entries of `cell`. Those of a JSON or Python list are unchanged, and others are stripped."""
        entries = parse_list_literal(cell)
        if entries is None:
            entries = [entry.strip() for entry in self._split_text(cell)]
        if len(entries) > limits.LIST_LENGTH:
            raise ValueError(f"has over {limits.LIST_LENGTH:,} entries")
        if not self.contains_ids:
            entries = [_get_entry_name(entry) for entry in entries]
        if any(isinstance(entry, list | tuple | set | dict) for entry in entries):
            raise ValueError("must be a plain list of texts or numbers")
        return [format_value(entry) or "" for entry in entries]

    def _split_text(self, cell: str) -> list[str]:
        if self.separator != ",":
            return _split_at_separators(_SEMICOLON if self.separator == ";" else _PIPE, cell)
        if match := _BRACKETED_LIST.fullmatch(cell):
            return [entry.strip(' "') for entry in _split_at_separators(_COMMA, match[1] or match[2])]
        if self.contains_ids and all(map(_SLUG.fullmatch, cell.split(","))):
            return cell.split(",")
        splits_spaced_commas = self.splits_spaced_commas and not self.contains_ids and not _PROSE.search(cell)
        first, *others = _split_at_separators(_COMMA, cell)
        entries = [[first]]
        for part in others:
            is_suffix = _SUFFIX_ENTRY.fullmatch(part.replace(".", "").strip())
            if is_suffix or (part.startswith(" ") and not splits_spaced_commas):
                entries[-1].append(part)
            else:
                entries.append([part])
        return [",".join(parts) for parts in entries]


def build_list_parser(parse: Callable[[str], str | None]) -> ColumnParser:
    """Return a parser that splits each cell and applies `parse` to each entry. An empty list becomes null."""

    def parse_column(column: InputColumn) -> pa.Array:
        splitter = ListSplitter.from_column(column)

        def parse_entries(cell: str) -> list[str] | None:
            return [entry for entry in map(parse, splitter.split_cell(cell)) if entry is not None] or None

        return column.parse_cells(parse_entries, pa.list_(pa.string()))

    return parse_column


def has_semicolon_lists(columns: Iterable[pa.Array]) -> bool:
    """Return True if a cell of one of the unparsed `columns` is a list that `;` separates."""
    return any(
        pc.match_substring_regex(values, _SEMICOLON_LIST).true_count
        for values in columns
        if pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    )


def _split_at_separators(pattern: re.Pattern[str], cell: str) -> list[str]:
    """Split `cell` where `pattern` matches its group `separator`. Its other matches protect their text."""
    indices = [match.start() for match in pattern.finditer(cell) if match["separator"]]
    return [cell[start + 1 : end] for start, end in zip([-1, *indices], [*indices, len(cell)], strict=True)]


def parse_list_literal(cell: str) -> list[object] | None:
    """Return the entries of a list as JSON, Python or NumPy writes it, or None if `cell` is not one."""
    if cell[:1] + cell[-1:] not in ("[]", "()", "{}"):
        return None
    with suppress(orjson.JSONDecodeError):
        return entries if isinstance(entries := orjson.loads(cell), list) else None
    if len(cell) > limits.TEXT_LENGTH:
        return None
    # NumPy writes no commas, and Python would join such strings into one. Quoted entries are therefore read singly.
    if _QUOTED_ENTRIES.fullmatch(cell[1:-1]):
        with suppress(SyntaxError, ValueError):
            return [ast.literal_eval(entry) for entry in _QUOTED_ENTRY.findall(cell)]
    if cell.startswith("[") and not _UNKNOWN_ESCAPE.search(cell):
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return entries if isinstance(entries := ast.literal_eval(cell), list) else None
    return None


def _get_entry_name(entry: object) -> object:
    """Return the label of an entry such as {"id": 1, "name": "Action"}, and any other entry as it is."""
    return entry.get("name", entry.get("description", entry)) if isinstance(entry, dict) else entry

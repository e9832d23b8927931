"""Reading a file that selects players: one id a line, a JSON list of ids, or a table that has a column of ids."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from itertools import dropwhile
from pathlib import Path

import orjson

from graphrec.errors import InputError
from graphrec.ingest.column_names import rank_columns
from graphrec.ingest.loader import Loader
from graphrec.ingest.readers.sources import SourceFile
from graphrec.ingest.readers.text import read_text
from graphrec.ingest.rejects import unescape_cell
from graphrec.ingest.schema import ROW
from graphrec.ingest.source_schema import SourceSchema
from graphrec.ingest.validation.column import format_array, format_value, parse_identifier, quote_value

_ID_COLUMN_RANK = 1.5
"""A column `id` ranks after names such as `user_id`, and before names such as `username`."""
_JSON_ID_LIST = re.compile(r'\s*\[\s*["\d]')
_PREAMBLE = re.compile(r"# |sep=")
"""A comment, or Excel's separator line, above the ids of a file that has no header."""
_WHOLE_FLOAT = re.compile(r"^(\d+)\.0+$")
_HEADER_ADVICE = "Give one id a line, or a header that names the column of ids player, user_id or id"


def read_player_ids(path: Path) -> list[str]:
    """Return the distinct ids in the file at `path`, in order. Blank ids are skipped.

    Raise `InputError` for a row that cannot be read, since its player would silently get no list, or if there is no id.
    """
    ids: dict[str | None, None] = {}
    for location, cell in dropwhile(lambda entry: _PREAMBLE.match(entry[1]), _iter_id_cells(path)):
        try:
            ids[parse_identifier(cell)] = None
        except ValueError as error:
            raise InputError(f"{path}:{location}: the player {quote_value(cell)} {error}.") from None
    if not any(ids):
        raise InputError(f"{path} has no player id. {_HEADER_ADVICE}.")
    return [id for id in ids if id]


def remove_id_formatting(id: str) -> str:
    """Return `id` in NFC, without surrounding spaces, formula escaping, or the `.0` of an integer saved as a float."""
    return _WHOLE_FLOAT.sub(r"\1", unescape_cell(unicodedata.normalize("NFC", id.strip())))


class _PlayerListSchema(SourceSchema):
    """Makes the readers accept any table that has a column of player ids, or that has only one column."""

    def count_known_columns(self, names: Collection[str]) -> int:
        return len(_rank_id_columns(names))

    def accepts_header(self, names: Collection[str]) -> bool:
        return bool(_rank_id_columns(names))

    def resolve_table(self, names: Collection[str]) -> None:
        self.header_names.update(names)
        _find_id_column(names)


def _iter_id_cells(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number of each row or entry, and its id cell, which is "" if it is null."""
    if path.suffix.lower() == ".json" and path.is_file() and _JSON_ID_LIST.match(text := read_text(path)):
        try:
            yield from enumerate((format_value(entry) or "" for entry in orjson.loads(text)), start=1)
        except orjson.JSONDecodeError as error:
            raise InputError(f"{path} is not valid JSON: {error}.") from None
        return
    schema = _PlayerListSchema(Loader(columns=("player",), headerless=True))
    for block in SourceFile(path, schema).read_blocks():
        for row in block.unreadable:
            advice = f" {_HEADER_ADVICE}." if schema.header_names == {"player"} else ""
            raise InputError(f"{path}:{row.row}: {row.cause}.{advice}")
        if block.rows is not None:
            cells = format_array(block.rows[_find_id_column(block.rows.column_names)].combine_chunks())
            yield from zip(block.rows[ROW].to_pylist(), cells.fill_null("").to_pylist(), strict=True)


def _rank_id_columns(names: Collection[str]) -> dict[str, float]:
    return {**rank_columns(names, "player"), **({"id": _ID_COLUMN_RANK} if "id" in names else {})}


def _find_id_column(names: Collection[str]) -> str:
    """Return the one of the normalised `names` that holds the ids. Raise `ValueError` if none does, or two compete."""
    names = [name for name in names if name and name != ROW]
    ranks = _rank_id_columns(names)
    best_names = [name for name, rank in ranks.items() if rank == min(ranks.values())] or names
    if len(best_names) != 1:
        raise ValueError(
            f"cannot tell which column has the players' ids, of {', '.join(best_names[:20])}; name it player"
        )
    return best_names[0]

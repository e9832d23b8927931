"""The catalogue on disk, so that a new process need not read and build it.

The cache directory is safe to delete.
"""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from graphrec.domain.arrays import Ints
from graphrec.domain.catalogue import Catalogue
from graphrec.domain.contents import ContentReader
from graphrec.domain.currencies import Currencies
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.domain.labels import Labels, Tags
from graphrec.domain.prices import PriceTable, RegionalPrices
from graphrec.domain.properties import PropertyColumn
from graphrec.learning.serialization import register_type
from graphrec.store.archives import ARCHIVE_READ_ERRORS, read_archive, write_archive
from graphrec.store.graph import Revision

MIN_CACHED_GAME_COUNT = 2000
"""The minimum game count for the disk cache. A smaller catalogue is read from the graph as quickly."""
_FORMAT = 7
"""Part of the file name. Increment it when an attribute of `Items`, or a field of its values, changes."""
_CACHE_FILE_NAME = re.compile(r"\d+-[0-9a-f-]{36}(-\d+){1,2}\.(npz|json)")

register_type("price_table")(PriceTable)
register_type("regional_prices")(RegionalPrices)
register_type("labels")(Labels)
register_type("tags")(Tags)
register_type("property_column")(PropertyColumn)


class CacheKey(NamedTuple):
    """All that a catalogue depends on. A cached one is used only if its key is equal."""

    revision: Revision
    foreign_write_count: int | None
    relationship_types: tuple[str, ...]


@register_type("serialized_items")
@dataclass(frozen=True)
class _SerializedItems(Sequence[Item]):
    """Items as concatenated JSON documents, each parsed on access. Most are never accessed."""

    offsets: Ints
    text: NDArray[np.uint8]

    @classmethod
    def from_items(cls, rows: Sequence[Item]) -> Self:
        text = bytearray()  # Each result of `orjson.dumps` keeps a buffer of several kilobytes, so none is retained.
        offsets = [0]
        for row in rows:
            text += orjson.dumps(row)
            offsets.append(len(text))
        return cls(np.array(offsets), np.frombuffer(text, np.uint8))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        document = self.text[self.offsets[index] : self.offsets[index + 1]]
        return Item(**_convert_lists_to_tuples(orjson.loads(document.data)))


def write_catalogue_cache(directory: Path, key: CacheKey, catalogue: Catalogue) -> None:
    """Replace the cache in `directory` with `catalogue`, unless it is small. Write errors are ignored."""
    if len(catalogue.games) >= MIN_CACHED_GAME_COUNT:
        games = catalogue.games.dump_arrays() | {"rows": _SerializedItems.from_items(catalogue.games.rows)}
        props = {game: _SerializedItems.from_items(list(rows.values())) for game, rows in catalogue.prop_rows.items()}
        with suppress(OSError):
            directory.mkdir(exist_ok=True)
            for file in directory.iterdir():
                if _CACHE_FILE_NAME.fullmatch(file.name):
                    file.unlink(missing_ok=True)
            write_archive(directory / _get_file_stem(key), (games, props))


def read_catalogue_cache(
    directory: Path, key: CacheKey, currencies: Currencies, content_reader: ContentReader | None = None
) -> Catalogue | None:
    """Return the cached catalogue of `key`, or None if it is missing or corrupt."""
    try:
        arrays, props = read_archive(directory / _get_file_stem(key))
    except ARCHIVE_READ_ERRORS:
        return None
    games = Items.load_arrays(arrays, currencies, content_reader)
    return Catalogue(games, {game: {row.id: row for row in rows} for game, rows in props.items()})


def _get_file_stem(key: CacheKey) -> str:
    checksum = zlib.crc32(orjson.dumps([key.foreign_write_count, key.relationship_types]))
    return f"{_FORMAT}-{key.revision.epoch}-{key.revision.number}-{checksum}"


def _convert_lists_to_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _convert_lists_to_tuples(entry) for name, entry in value.items()}
    return tuple(value) if isinstance(value, list) else value

"""The players table as columns."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from graphrec.domain import columns
from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.attributes import Attributes
from graphrec.domain.countries import normalize_country
from graphrec.domain.schema import PLAYER_COLUMNS
from graphrec.domain.vocabulary import CategoricalColumn, Vocabulary

CANONICAL_ID = "canonicalId"
"""The column that has the account's id, in a profile that was read by a guest id. Source columns are in lower case."""
PROFILE_COLUMNS = PLAYER_COLUMNS | {CANONICAL_ID: pa.string()}


@dataclass(frozen=True)
class Profiles:
    """One row per player. A missing number is NaN."""

    id: CategoricalColumn
    canonical_id: CategoricalColumn
    """The id that stands for all the ids of the player. It differs from `id` only if that is a guest id."""
    age: Floats
    country: CategoricalColumn
    platform: CategoricalColumn
    latitude: Floats
    longitude: Floats
    attributes: Attributes

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """Build from `id` and any other of `PROFILE_COLUMNS`, with further columns as attributes."""
        source = columns.TableColumns(table)
        return cls.from_columns(source, source.read_categorical("id"))

    @classmethod
    def from_columns(cls, source: columns.ColumnSource, ids: CategoricalColumn) -> Self:
        """Build from the columns of `source`, as `from_table` does. `ids` has the id of each row."""
        account_ids = source.read_categorical(CANONICAL_ID)
        return cls(
            id=ids,
            canonical_id=ids.replace_rows(account_ids.is_present, account_ids) if account_ids.vocabulary else ids,
            age=source.read_floats("age"),
            country=source.read_categorical("country").map_values(normalize_country),
            platform=source.read_categorical("platform"),
            latitude=source.read_floats("latitude"),
            longitude=source.read_floats("longitude"),
            attributes=source.read_attributes(PROFILE_COLUMNS),
        )

    @classmethod
    def from_ids(cls, players: Vocabulary) -> Self:
        """Return profiles that have only the ids in `players`."""
        return cls.from_table(pa.table({"id": pa.array(players.ids, pa.string())}))

    def __len__(self) -> int:
        return len(self.id)

    def select_rows(self, rows: Ints) -> Profiles:
        """Return the profiles at the indices `rows`."""
        return Profiles(
            id=self.id.select_rows(rows),
            canonical_id=self.canonical_id.select_rows(rows),
            age=columns.select_rows(self.age, rows),
            country=self.country.select_rows(rows),
            platform=self.platform.select_rows(rows),
            latitude=columns.select_rows(self.latitude, rows),
            longitude=columns.select_rows(self.longitude, rows),
            attributes=self.attributes.select_rows(rows),
        )

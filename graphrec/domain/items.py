"""A catalogue as arrays: all the games, or one game's props."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import batched, chain
from operator import attrgetter
from typing import Any, Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.conditions import ItemMinimums, ItemSets
from graphrec.domain.contents import DESCRIPTION, EMBEDDING, EMBEDDING_DTYPE, Content, ContentReader
from graphrec.domain.currencies import Currencies
from graphrec.domain.currency_grants import split_currency_grant
from graphrec.domain.editions import Editions
from graphrec.domain.events import UNDATED
from graphrec.domain.item_columns import (
    build_column,
    build_count_matrix,
    build_labels,
    build_property_columns,
    build_tags,
    get_field_values,
)
from graphrec.domain.item_row import LINK_FIELDS, Item
from graphrec.domain.labels import Labels, Tags
from graphrec.domain.prices import PriceTable, RegionalPrices
from graphrec.domain.properties import (
    PropertyColumn,
    iter_property_tags,
)
from graphrec.domain.ratings import STARS
from graphrec.domain.reset_calendar import ResetCalendar
from graphrec.domain.result_cache import ResultCache
from graphrec.domain.schema import ItemKey
from graphrec.domain.timestamps import get_timestamp
from graphrec.domain.trees import ItemTrees
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn, Vocabulary
from graphrec.errors import NotFoundError

MIN_GAINING_PLAYERS = 3
"""How many players must gain an unlisted item before it is offered beside listed ones, as its id may be a typo."""
UNLIMITED = np.iinfo(np.int64).max
_CONTENT_CHUNK_SIZE = 1000
_TAG_ATTRIBUTES = ("ids", "tags", "value_tags", "feature_tags", "properties")


class Items(ResultCache):
    """Items in the order of their ids, which is the order of every array's item axis. A missing number is NaN."""

    rating_scale: int = STARS
    """For games, the highest rating of the home's scale. `LiveCatalogue` sets it, and the disk cache omits it."""
    calendar: ResetCalendar = ResetCalendar()
    """When purchase limits reset. It is set and omitted like `rating_scale`, and props take it from the games."""

    def __init__(
        self,
        rows: Iterable[Item],
        *,
        game: str | None = None,
        uses_up_parts: bool = True,
        aliases: Mapping[str, str] | None = None,
        currencies: Currencies | None = None,
        content_reader: ContentReader | None = None,
        calendar: ResetCalendar = calendar,
    ) -> None:
        """`game` is the game whose props these are, or None for games. `aliases` maps to canonical game ids.

        `content_reader` supplies the values of the rows' `content_digests`. Without it, no item has any.
        """
        by_id = {row.id: row for row in rows}
        links = (filter(None, map(attrgetter(field), by_id.values())) for field in LINK_FIELDS)
        linked = set(chain.from_iterable(chain.from_iterable(links)))
        by_id |= {id: Item(id, listed=False) for id in linked if id not in by_id}
        self.game = game
        self.uses_up_parts = uses_up_parts
        self.aliases = aliases or {}
        self.currencies = currencies or Currencies()
        self.content_reader = content_reader
        self.calendar = calendar
        self.ids = Vocabulary(tuple(sorted(by_id)))
        self.rows: Sequence[Item] = tuple(map(by_id.__getitem__, self.ids))
        rows = self.rows
        self.names = tuple([row.name or row.id for row in rows])

        self.listed: Mask = build_column(rows, "listed", bool)
        self.hidden: Mask = build_column(rows, "hidden", bool)
        self.rejected: Mask = build_column(rows, "rejected", bool)
        self.unconfirmed: Mask = ~(self.listed | build_column(rows, "is_established", bool)) & self.listed.any()
        kind = CategoricalColumn.from_values(get_field_values(rows, "effective_kind"))
        self.kind = kind.map_values(lambda name: "durable" if self.are_games and name == "consumable" else name)
        self.price: Floats = build_column(rows, "price")
        self.currency = CategoricalColumn.from_values(get_field_values(rows, "currency"))
        self.sale_price: Floats = build_column(rows, "sale_price")
        self.sale_from: Floats = build_column(rows, "sale_from")
        self.sale_until: Floats = build_column(rows, "sale_until")
        price_texts = get_field_values(rows, "regional_prices")
        self.regional_prices = RegionalPrices.from_texts(price_texts, self.own_prices) if any(price_texts) else None
        self.available_from: Floats = build_column(rows, "available_from")
        self.available_until: Floats = build_column(rows, "available_until")
        self.min_age: Floats = build_column(rows, "min_age")
        self.min_level: Floats = build_column(rows, "min_level")
        self.duration: Floats = np.where(kind.is_in({"rental"}), build_column(rows, "duration"), np.nan)
        is_single = kind.is_in({"durable", "rental"}) | self.are_games
        self.max_owned = _fill_limits(rows, "max_owned", np.where(is_single, 1, UNLIMITED))
        self.max_purchases = _fill_limits(rows, "max_purchases", np.full(len(rows), UNLIMITED))
        self.has_purchase_limits = bool((self.max_purchases != UNLIMITED).any())
        self.purchase_period = CategoricalColumn.from_values(get_field_values(rows, "purchase_period"))
        self.has_currency_grants: Mask = build_column(rows, "currency_grants", bool)

        self.countries = build_labels(rows, "countries")
        self.excluded_countries = build_labels(rows, "excluded_countries")
        self.platforms = build_labels(rows, "platforms")
        self.roles = build_labels(rows, "roles")
        # Each is [items, items]: how many of the column's item the row's item is built from, contains or requires.
        self.components = build_count_matrix(rows, "components", self.ids)
        self.contains = build_count_matrix(rows, "contains", self.ids)
        self.requires: Sparse = build_count_matrix(rows, "requires", self.ids).sign()
        self.edition_of = build_count_matrix(rows, "edition_of", self.ids)

        self.has_description = np.array([DESCRIPTION in row.content_digests for row in rows], dtype=bool)
        embedding_lengths = get_field_values(rows, "embedding_length")
        lengths = Counter(filter(None, embedding_lengths))
        self.embedding_length: int = max(lengths, key=lengths.__getitem__, default=0)
        self.has_embedding = np.array([length == self.embedding_length for length in embedding_lengths], dtype=bool)

    def reuse_tags(self, previous: Items) -> None:
        """Take the tags and the typed properties that `previous` has built, if they are of equal ids and values.

        They take most of the time to build, and a change of a price or of availability leaves them as they are.
        """
        get_values = attrgetter("tags", "properties", "content_digests")
        pairs = zip(self.rows, previous.rows, strict=True)
        if self.ids == previous.ids and all(new is old or get_values(new) == get_values(old) for new, old in pairs):
            vars(self).update({name: getattr(previous, name) for name in _TAG_ATTRIBUTES if name in vars(previous)})

    def dump_arrays(self) -> dict[str, Any]:
        """Return the attributes that `load_arrays` takes, by name.

        Cached properties are omitted, except `tags` and `properties`, whose computation would read every row.
        """
        names = [
            name for name in vars(self) if name not in ("currencies", "content_reader") and not hasattr(Items, name)
        ]
        return {name: getattr(self, name) for name in (*names, "tags", "properties")}

    @classmethod
    def load_arrays(
        cls, arrays: Mapping[str, Any], currencies: Currencies, content_reader: ContentReader | None = None
    ) -> Self:
        """Return the items whose `dump_arrays` gave `arrays`, without reading their rows."""
        items = cls((), currencies=currencies, content_reader=content_reader)
        vars(items).update(arrays)
        return items

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def are_games(self) -> bool:
        """True for the games catalogue, and False for a game's props."""
        return self.game is None

    @property
    def default_currency(self) -> str | None:
        """The currency of a price that names none: the operator's for a game, in-game money (None) for a prop."""
        return self.currencies.operator if self.are_games else None

    def get_rates(self, now: int = UNDATED) -> Floats:
        """Return [items]: the rate of each item's currency, as `Currencies.get_rates` defines it."""
        return self.own_prices.get_rates(self.currencies, self.default_currency, now)

    def is_public(self, index: int) -> bool:
        """Return False for an item that is hidden, rejected or, by the wall clock, not released yet."""
        return not (self.hidden[index] or self.rejected[index] or self.available_from[index] > get_timestamp())

    def get_public_name(self, index: int) -> str:
        """Return the name to use in a reason, which players read: a placeholder if the item is not public."""
        return self.names[index] if self.is_public(index) else "another game" if self.are_games else "another item"

    def get_index(self, id: str, *, public_only: bool = False) -> int:
        """Return the index of an item. Raise `NotFoundError` if it is unknown, or with `public_only` not public."""
        index = int(self.find_indices([id])[0])
        if index == ABSENT or (public_only and not self.is_public(index)):
            description = f"game {id!r}" if self.are_games else f"prop {id!r} in {self.game!r}"
            raise NotFoundError(f"There is no {description}. Items are named by their ids.")
        return index

    def find_indices(self, ids: Iterable[str | None]) -> Ints:
        """Return the index of each id, or `ABSENT`. A merged game is found under either of its ids."""
        aliases = self.aliases if self.are_games else {}
        return self.ids.find_indices(id and aliases.get(id, id) for id in ids)

    def build_mask(self, ids: Iterable[str]) -> Mask:
        """Return [items]: True for the items in `ids`. Unknown ids are ignored."""
        return self.ids.build_mask(self.ids[index] for index in self.find_indices(ids) if index >= 0)

    def get_prices(self, now: int | Ints) -> Floats:
        """Return the items' own prices, whatever the region, at `now`, which broadcasts against [items]."""
        return self.own_prices.get_prices(now)

    def get_regional_prices(self, country: str | None, platform: str | None) -> PriceTable:
        """Return the [items] prices in `country` on `platform`."""
        if (regional := self.regional_prices) is None:
            return self.own_prices
        return regional.get_region_table(regional.find_region(country, platform))

    def iter_regions(
        self, country: CategoricalColumn, platform: CategoricalColumn
    ) -> Iterator[tuple[Ints | slice, PriceTable]]:
        """Yield the rows of `country` and `platform` that share a region, with the [items] prices there."""
        if self.regional_prices is None:
            yield slice(None), self.own_prices
            return
        for region, rows in self.regional_prices.group_by_region(country, platform):
            yield rows, self.regional_prices.get_region_table(region)

    def read_texts(self, name: str, indices: Iterable[int]) -> list[str]:
        """Return the text in the column `name`, such as the description, of each of `indices`, or "" for none.

        This queries the store, so it is for training and for the few items that a model or a response needs.
        """
        return [text if isinstance(text, str) else "" for text in self._read_contents(name, indices)]

    def read_embeddings(self, indices: Iterable[int]) -> Floats:
        """Return float32 [indices, embedding_length], zero for an item without one. This queries the store."""
        indices = list(indices)
        embeddings = np.zeros((len(indices), self.embedding_length), np.float32)
        for embedding, content in zip(embeddings, self._read_contents(EMBEDDING, indices), strict=True):
            if isinstance(content, bytes) and len(content) == embedding.nbytes:
                embedding[:] = np.frombuffer(content, EMBEDDING_DTYPE)
        return embeddings

    def match_tag(self, tag: str) -> Mask:
        """Return [items]: True for the items that have `tag`, or for "name:value" that value of a typed property."""
        name = tag.partition(":")[0].lower()
        mask = self.tags.match_items(tag)
        return mask | self.value_tags.match_items(tag) if ":" in tag and name in self.properties else mask

    def get_age_limits(self, min_age_by_tag: tuple[tuple[str, float], ...]) -> ItemMinimums:
        """Return the minimum ages: the highest of an item's own, its tags' and those of all that it contains."""
        return self.compute_once(Items._compute_age_limits, min_age_by_tag)

    def _compute_age_limits(self, min_age_by_tag: tuple[tuple[str, float], ...]) -> ItemMinimums:
        ages = self.min_age
        for tag, age in min_age_by_tag:
            ages = np.where(self.match_tag(tag), np.fmax(ages, age), ages)
        if self.contains.nnz:
            ages = np.fmax.reduceat(ages[self.trees.grants.items], self.trees.grants.starts[:-1])
        return ItemMinimums.from_minimums(ages)

    @cached_property
    def own_prices(self) -> PriceTable:
        """[items]: the prices that hold where no regional price does."""
        return PriceTable(self.price, self.currency, self.sale_price, self.sale_from, self.sale_until)

    @cached_property
    def has_start_times(self) -> bool:
        """Whether any item has an `available_from`."""
        return not np.isnan(self.available_from).all()

    @cached_property
    def has_end_times(self) -> bool:
        """Whether any item has an `available_until`."""
        return not np.isnan(self.available_until).all()

    @cached_property
    def barred_countries(self) -> Labels:
        """The `excluded_countries` of each item and of all that it contains."""
        excluded = self.excluded_countries
        return Labels(excluded.names, (self._grant_matrix @ excluded.matrix).sign())

    @cached_property
    def granted_amounts(self) -> dict[str | None, Floats]:
        """By currency, [items]: how much of it each item grants, with all that it contains."""
        amounts: defaultdict[str | None, Floats] = defaultdict(lambda: np.zeros(len(self)))
        for index in np.flatnonzero(self.has_currency_grants).tolist():
            for entry in self.rows[index].currency_grants:
                with suppress(ValueError):  # An edit in Cypher is not validated.
                    amount, currency = split_currency_grant(entry)
                    amounts[currency or self.default_currency][index] += amount
        return {currency: self._grant_matrix @ own_amounts for currency, own_amounts in amounts.items()}

    @cached_property
    def pack_indices(self) -> Ints:
        """The ascending indices of the items that grant some currency."""
        return np.flatnonzero(sum(self.granted_amounts.values(), np.zeros(len(self))))

    @cached_property
    def is_consumable(self) -> Mask:
        """[items]: True for consumables, and for bundles that contain no durable or rental."""
        is_consumable = self.kind.is_in({"consumable"})
        if self.are_games:
            return is_consumable
        has_lasting_content = self._grant_matrix @ self.kind.is_in({"durable", "rental"}) > 0
        has_content = (np.diff(self.contains.indptr) > 0) | self.has_currency_grants
        return np.asarray(is_consumable | (has_content & ~has_lasting_content))

    @cached_property
    def _grant_matrix(self) -> Sparse:
        """[items, items]: `trees.grants` as a matrix of counts."""
        starts, items, counts = self.trees.grants
        return sparse.csr_array((counts, items, starts), shape=(len(self), len(self)), copy=True)

    @cached_property
    def editions(self) -> Editions:
        """The families of editions."""
        return Editions.from_matrix(self.edition_of)

    @cached_property
    def edition_extras(self) -> ItemSets:
        """What each edition contains beyond its base item, which makes it an upgrade."""
        return self.editions.find_extra_contents(self.contains, self.kind.is_in({"durable"}))

    @cached_property
    def trees(self) -> ItemTrees:
        """The upgrade trees and bundle contents."""
        return ItemTrees.from_matrices(self.components, self.contains)

    @cached_property
    def level_limits(self) -> ItemMinimums:
        """The minimum player levels."""
        return ItemMinimums.from_minimums(self.min_level)

    @cached_property
    def prerequisites(self) -> ItemSets:
        """The items that each item requires."""
        return ItemSets.from_matrix(self.requires)

    @cached_property
    def durable_contents(self) -> ItemSets:
        """The durables that each bundle grants."""
        grants = self.trees.grants
        count = len(self)
        bundle = np.repeat(np.arange(count), np.diff(grants.starts))
        is_durable = (grants.items != bundle) & self.kind.is_in({"durable"})[grants.items]
        coordinates = (bundle[is_durable], grants.items[is_durable])
        return ItemSets.from_matrix(sparse.csr_array((grants.counts[is_durable], coordinates), (count, count)))

    @cached_property
    def tags(self) -> Tags:
        """The items' tags, each named "group:name". A number or a date in a column of tags is a tag too."""
        return build_tags(self.rows, self.properties)

    @cached_property
    def value_tags(self) -> Tags:
        """The exact values of the number, date and boolean properties, as tags."""
        return Tags.from_entries(iter_property_tags(self.properties, use_bands=False), len(self))

    @cached_property
    def feature_tags(self) -> Tags:
        """For models: `tags`, and the typed properties as tags, with dates as years and many numbers as deciles."""
        if not any(len(column.values) for column in self.properties.values()):
            return self.tags
        return self.tags.merge_tags(Tags.from_entries(iter_property_tags(self.properties, use_bands=True), len(self)))

    @cached_property
    def properties(self) -> dict[str, PropertyColumn]:
        """By name, each loaded column that has a typed value or a text, with the type chosen for it."""
        return build_property_columns(self.rows)

    def list_source_ids(self, game: str) -> list[str]:
        """Return the ids under which data of the canonical id `game` is stored: itself, and then its aliases."""
        return [game, *self._aliases_by_game.get(game, ())]

    @cached_property
    def _aliases_by_game(self) -> dict[str, list[str]]:
        aliases: dict[str, list[str]] = {}
        for alias, game in self.aliases.items():
            aliases.setdefault(game, []).append(alias)
        return aliases

    def _read_contents(self, name: str, indices: Iterable[int]) -> Iterator[Content | None]:
        """Yield each item's value. That of a merged game, or of its prop, may be stored under the game's alias."""
        for chunk in batched(indices, _CONTENT_CHUNK_SIZE, strict=False):
            keys = {
                ItemKey(None, game) if self.game is None else ItemKey(game, self.ids[index]): index
                for index in chunk
                if name in self.rows[index].content_digests
                for game in reversed(self.list_source_ids(self.game or self.ids[index]))
            }
            contents = self.content_reader(name, list(keys)) if keys and self.content_reader else []
            by_index = {index: content for index, content in zip(keys.values(), contents, strict=False) if content}
            yield from map(by_index.get, chunk)


def _fill_limits(rows: Sequence[Item], field: str, limits: Ints) -> Ints:
    """Return the default `limits`, [rows], with each row's own `field` where it has one."""
    for index, limit in enumerate(get_field_values(rows, field)):
        if limit is not None:
            limits[index] = limit
    return limits

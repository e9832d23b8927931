"""Prices as columns, and the regional price rows that replace an item's own price in a country or on a platform."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain import columns
from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.currencies import Currencies
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn

PRICE_FIELDS = ("price", "currency", "sale_price", "sale_from", "sale_until")
"""The item columns that a regional price row replaces."""
PRICE_LINE_FIELDS = ("country", "platform", *PRICE_FIELDS)
"""The fields of each line of `Item.regional_prices`, which `FIELD_SEPARATOR` separates. A missing one is empty."""
FIELD_SEPARATOR = "|"
_NUMBER = r"\d+(?:\.\d+)?(?:e[+-]?\d\d?\d?)?"
_PRICE_LINE = rf"^[^|]*\|[^|]*\|{_NUMBER}\|[^|]+\|(?:{_NUMBER})?\|(?:-?{_NUMBER})?\|(?:-?{_NUMBER})?$"
_MAX_CACHED_INDICES = 32_000_000
"""Regions times items: the limit on the resolved regions that one catalogue keeps, at 4 bytes each."""
_MAX_CACHED_PRICES = 2_000_000
"""The same for whole price tables, at up to 44 bytes each."""


@dataclass(frozen=True)
class PriceTable:
    """The `PRICE_FIELDS` as arrays of one length. A missing number is NaN, and times are microseconds."""

    price: Floats
    currency: CategoricalColumn
    sale_price: Floats
    sale_from: Floats
    sale_until: Floats

    def select_rows(self, rows: Ints) -> PriceTable:
        """Return the entries at the indices `rows`."""
        sale_columns = (columns.select_rows(values, rows) for values in self._sale_columns)
        return PriceTable(self.price[rows], self.currency.select_rows(rows), *sale_columns)

    @property
    def may_have_sales(self) -> bool:
        """False for a selection from a table that has no sale price, whose column is then broadcast."""
        return self.sale_price.strides != (0,)

    def find_sales(self, now: int | Ints) -> Mask:
        """Return True where a sale is running. `now` broadcasts against the entries."""
        return ~(np.isnan(self.sale_price) | (now < self.sale_from) | (now >= self.sale_until))

    def get_prices(self, now: int | Ints) -> Floats:
        """Return the sale price during a sale, and otherwise the price. `now` broadcasts against the entries."""
        if not (self.may_have_sales or np.ndim(now) > 1):
            return self.price
        return np.where(self.find_sales(now), self.sale_price, self.price)

    def get_cached_prices(self, now: int) -> Floats:
        """Return `get_prices(now)`, which must not be modified. It is computed again once a sale begins or ends."""
        period = int(self._sale_times.searchsorted(now, side="right"))
        if (prices := self._prices_by_period.get(period)) is None:
            self._prices_by_period.clear()
            prices = self._prices_by_period[period] = self.get_prices(now)
        return prices

    def list_currencies(self) -> list[str | None]:
        """Return each entry's currency, or None where it names none."""
        ids = self.currency.vocabulary.ids
        return [None if code == ABSENT else ids[code] for code in self.currency.codes.tolist()]

    def get_rates(self, currencies: Currencies, default_currency: str | None, now: int) -> Floats:
        """Return the rate of each entry's currency, or of `default_currency` for a null, as `Currencies` defines it."""
        codes, vocabulary = self.currency.codes, self.currency.vocabulary
        used_codes = np.flatnonzero(np.bincount(codes + 1)) - 1
        rates = np.zeros(len(vocabulary) + 1)
        used_currencies = CategoricalColumn(used_codes, vocabulary).fill_nulls(default_currency)
        rates[used_codes] = currencies.get_rates(used_currencies, now)
        return rates[codes]

    @cached_property
    def _sale_times(self) -> Floats:
        """The ascending times at which any sale begins or ends."""
        return np.unique(np.concatenate([times[~np.isnan(times)] for times in (self.sale_from, self.sale_until)]))

    @cached_property
    def _prices_by_period(self) -> dict[int, Floats]:
        return {}

    @cached_property
    def _sale_columns(self) -> tuple[Floats, ...]:
        """The three sale columns. One without a value is broadcast, so that selecting from it copies nothing."""
        return tuple(
            np.broadcast_to(np.nan, len(values)) if np.isnan(values).all() else values
            for values in (self.sale_price, self.sale_from, self.sale_until)
        )


@dataclass(frozen=True)
class RegionalPrices:
    """The regional price rows of one catalogue. Equal lines, as of a price tier, are stored once."""

    table: PriceTable
    """The items' own prices, followed by the distinct lines."""
    country: CategoricalColumn
    """[distinct lines]: null for every country."""
    platform: CategoricalColumn
    """[distinct lines]: null for every platform."""
    item_indices: Ints
    """[price rows]: the item of each row."""
    line_indices: Ints
    """[price rows]: the index of each row among the distinct lines."""

    @classmethod
    def from_texts(cls, texts: Sequence[str | None], own_prices: PriceTable) -> Self:
        """Parse each item's `Item.regional_prices`. A malformed line, as an edit in Cypher may leave, is ignored."""
        item_lines = pc.split_pattern(pa.array(texts, pa.large_string()), "\n")
        encoded = item_lines.flatten().dictionary_encode()
        is_valid = pc.match_substring_regex(encoded.dictionary, _PRICE_LINE)
        cells = pc.split_pattern(encoded.dictionary.filter(is_valid), FIELD_SEPARATOR).flatten().cast(pa.string())
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
        width = len(PRICE_LINE_FIELDS)
        fields = {name: cells.take(np.arange(index, len(cells), width)) for index, name in enumerate(PRICE_LINE_FIELDS)}

        def append_numbers(name: str) -> Floats:
            numbers = fields[name].cast(pa.float64()).to_numpy(zero_copy_only=False)
            return np.concatenate((getattr(own_prices, name), numbers))

        own_currencies = pa.array([*own_prices.currency.vocabulary, None], pa.string())
        own_currencies = own_currencies.take(own_prices.currency.codes % len(own_currencies))
        currency = CategoricalColumn.from_arrow(pa.concat_arrays([own_currencies, fields["currency"]]))
        table = PriceTable(append_numbers("price"), currency, *map(append_numbers, PRICE_FIELDS[2:]))
        valid_mask = is_valid.to_numpy(zero_copy_only=False)
        line_indices = np.where(valid_mask, valid_mask.cumsum() - 1, ABSENT).astype(np.int32)[encoded.indices]
        item_indices = np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(item_lines.offsets))
        is_kept = line_indices != ABSENT
        country, platform = (CategoricalColumn.from_arrow(fields[name]) for name in ("country", "platform"))
        return cls(table, country, platform, item_indices[is_kept], line_indices[is_kept])

    def find_region(self, country: str | None, platform: str | None) -> tuple[int, int]:
        """Return the key of `resolve_region`. A country or platform that no row names counts as unknown."""
        return self.country.vocabulary.find_index(country), self.platform.vocabulary.find_index(platform)

    def group_by_region(
        self, country: CategoricalColumn, platform: CategoricalColumn
    ) -> Iterator[tuple[tuple[int, int], Ints | slice]]:
        """Yield each region among the rows of `country` and `platform` with its rows, as a slice if it has all."""
        country_codes = country.get_codes_in(self.country.vocabulary)
        platform_codes = platform.get_codes_in(self.platform.vocabulary)
        regions = set(zip(country_codes.tolist(), platform_codes.tolist(), strict=True))
        for region in sorted(regions):
            is_member = (country_codes == region[0]) & (platform_codes == region[1])
            yield region, slice(None) if len(regions) == 1 else np.flatnonzero(is_member)

    def resolve_region(self, region: tuple[int, int]) -> Ints:
        """Return [items]: the index in `table` of each item's price in `region`. The result is cached.

        A row for both the country and the platform wins, then one for the country, for the platform, and for neither.
        """
        if (indices := self._indices_by_region.get(region)) is None:
            item_count = len(self.table.price) - len(self.country)
            has_country, has_platform = self.country.is_present, self.platform.is_present
            is_match = (~has_country | (self.country.codes == region[0])) & (
                ~has_platform | (self.platform.codes == region[1])
            )
            rows = np.flatnonzero(is_match[self.line_indices])
            specificity = (2 * has_country + has_platform).astype(np.int8)
            rows = rows[specificity[self.line_indices[rows]].argsort(kind="stable")]
            indices = np.arange(item_count, dtype=np.int32)
            indices[self.item_indices[rows]] = item_count + self.line_indices[rows]  # The last assignment holds.
            if len(self._indices_by_region) * item_count >= _MAX_CACHED_INDICES:
                self._indices_by_region.clear()
            self._indices_by_region[region] = indices
        return indices

    def get_region_table(self, region: tuple[int, int]) -> PriceTable:
        """Return the [items] prices in `region`. The result is cached."""
        if (table := self._tables_by_region.get(region)) is None:
            table = self.table.select_rows(self.resolve_region(region))
            if len(self._tables_by_region) * len(table.price) >= _MAX_CACHED_PRICES:
                self._tables_by_region.clear()
            self._tables_by_region[region] = table
        return table

    @cached_property
    def _tables_by_region(self) -> dict[tuple[int, int], PriceTable]:
        return {}

    @cached_property
    def _indices_by_region(self) -> dict[tuple[int, int], Ints]:
        return {}

"""One row of a catalogue, as it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from graphrec.domain.properties import PropertyValue

type ItemKind = Literal["durable", "consumable", "rental", "bundle"]

LINK_FIELDS = ("components", "contains", "requires", "edition_of")
"""The fields of `Item` that name other items."""


@dataclass(frozen=True, slots=True)
class Item:
    """One game or prop. Times and durations are microseconds. A link that is needed twice is listed twice."""

    id: str
    listed: bool = True
    """False for an item that only events or other items name."""
    rejected: bool = False
    """True from a rejected catalogue row that may have restricted the item until a row for it is accepted."""
    is_established: bool = False
    """For an unlisted item, whether `MIN_GAINING_PLAYERS` players have gained it."""
    name: str | None = None
    price: float | None = None
    currency: str | None = None
    sale_price: float | None = None
    sale_from: int | None = None
    sale_until: int | None = None
    regional_prices: str | None = None
    """One line of `prices.PRICE_LINE_FIELDS` for each row of the prices table. Of two for one region, the last wins."""
    max_purchases: int | None = None
    purchase_period: str | None = None
    """A result of `parse_purchase_period`."""
    currency_grants: tuple[str, ...] = ()
    """The in-game money that it gives, as entries such as "500 GEMS"."""
    available_from: int | None = None
    available_until: int | None = None
    hidden: bool = False
    min_age: float | None = None
    countries: tuple[str, ...] = ()
    excluded_countries: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    contains: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    edition_of: tuple[str, ...] = ()
    """At most one id: the base item."""
    tags: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Names by group."""
    properties: Mapping[str, PropertyValue] = field(default_factory=dict)
    """Numbers, dates, booleans and URLs, by column."""
    content_digests: Mapping[str, int] = field(default_factory=dict)
    """By column, the digest of each stored text and of the embedding. `Items` reads their values on demand."""
    embedding_length: int | None = None

    # Games only.
    match_key: str | None = None
    matched_by: str | None = None
    """The loader that gave the match key."""
    merged_id: str | None = None
    """The id of another source's game that is merged into this one."""
    uses_up_parts: bool = True

    # Props only.
    kind: ItemKind | None = None
    is_repurchased: bool = False
    """Whether players buy it again while they still have it."""
    max_owned: int | None = None
    components: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    min_level: float | None = None
    duration: int | None = None

    @property
    def effective_kind(self) -> ItemKind:
        """`kind`, or if that is None, the kind that the other columns and repeat purchases imply."""
        if self.kind or self.contains or self.duration:
            return self.kind or ("bundle" if self.contains else "rental")
        is_repeatable = self.purchase_period or self.currency_grants or (self.max_purchases or 0) > 1
        return "consumable" if self.is_repurchased or is_repeatable else "durable"

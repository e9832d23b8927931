"""The entries of a list, as a response has them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from graphrec.domain.reasons import ReasonCode


@dataclass(frozen=True)
class Offer:
    """One recommended game or prop."""

    id: str
    name: str
    score: float
    reasons: tuple[str, ...]
    strategy: str
    price: float | None
    """The current price in the player's region, including any sale."""
    currency: str | None
    popup: bool
    """Whether a prop is worth interrupting the player for."""
    properties: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The item properties that the request names. A value is None if the item has none."""
    remaining_purchases: int | None = None
    """How many more the player may buy in the current period, if the item has a limit."""
    resets_at: datetime | None = None
    """When the purchase limit next gives purchases back."""
    expires_at: datetime | None = None
    """The first known end of this offer: of the item's availability, of its sale, or of the campaign that offers it."""
    is_affordable: bool | None = None
    """Whether the player's balance covers it. None if the balance or the price is unknown."""
    top_up_pack: str | None = None
    """If the balance does not cover it, the id of the cheapest pack on offer that grants the shortfall."""
    campaign: str | None = None
    """The campaign that pins or boosts it, or has it as exclusive."""
    reason_codes: tuple[ReasonCode, ...] = ()
    """The code and the arguments of each of `reasons`, in the same order."""


class OfferColumns(NamedTuple):
    """Several offers, as one list for each field of `Offer`, in that order."""

    ids: Sequence[str]
    names: Sequence[str]
    scores: Sequence[float]
    reasons: Sequence[tuple[str, ...]]
    strategies: Sequence[str]
    prices: Sequence[float | None]
    currencies: Sequence[str | None]
    popups: Sequence[bool]
    properties: Sequence[Mapping[str, Any]]
    remaining_purchases: Sequence[int | None]
    resets_at: Sequence[datetime | None]
    expires_at: Sequence[datetime | None]
    is_affordable: Sequence[bool | None]
    top_up_packs: Sequence[str | None]
    campaigns: Sequence[str | None]
    reason_codes: Sequence[tuple[ReasonCode, ...]]

"""The request and response types of the engine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Self

import pyarrow as pa

from graphrec.domain.eligibility import Filters
from graphrec.domain.reasons import Reason, ReasonCode
from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import InputError
from graphrec.ranking.offers import Offer
from graphrec.ranking.result_table import OFFER_SCHEMA, ResultRow, TabularResult, build_offer_rows
from graphrec.ranking.score_paths import ScorePath
from graphrec.store.histories import PlayerRecords
from graphrec.store.nodes import Properties

MAX_N = 1000
MAX_CART_ITEMS = 100
MAX_PLACEMENT_LENGTH = 64
DEFAULT_SCORE_WEIGHT = 0.5
"""The weight of the caller's scores in a reranking. The player's order has the rest."""
VISITOR_ID = "graphrec:visitor"
"""The player id of a request that names no player. It is never looked up or stored."""
EMPTY_VISITOR_RECORDS = PlayerRecords({VISITOR_ID: {"id": VISITOR_ID}})
_ELIGIBILITY_SCHEMA = pa.schema([*OFFER_SCHEMA, ("eligible", pa.bool_()), ("removed_by", pa.list_(pa.string()))])

RankingObjective = Literal[
    "chance", "revenue"
]  # A `type` statement would become a $ref in the query parameters' schema.


@dataclass(frozen=True)
class RankingQuery:
    """The parameters of a request that do not depend on the player."""

    game: str | None = None
    """None for games, or the game whose props are ranked."""
    strategy: str = "default"
    by: RankingObjective = "chance"
    filters: Filters = field(default_factory=Filters)
    now: int | None = None
    """In microseconds since the epoch. None for the current time."""
    properties: tuple[str, ...] = ()
    """The names of the item properties that each offer has."""
    placement: str | None = None
    """Where the list is shown, such as "shop" or "popup", in lower case."""

    @classmethod
    def from_arguments(
        cls,
        game: str | None = None,
        strategy: str = "default",
        by: RankingObjective = "chance",
        filters: Filters | None = None,
        now: datetime | None = None,
        placement: str | None = None,
    ) -> Self:
        """Return the query for the arguments of `Engine.recommend`."""
        timestamp = get_timestamp(now) if now else None
        placement = None if placement is None else normalize_placement(placement)
        return cls(game, strategy, by, filters or Filters(), timestamp, placement=placement)


def normalize_placement(placement: str) -> str:
    """Return `placement` in lower case, without surrounding spaces. Raise `InputError` if it is not a short name."""
    if not (isinstance(placement, str) and 1 <= len(placement.strip()) <= MAX_PLACEMENT_LENGTH):
        raise InputError(
            f"A placement is a name of 1 to {MAX_PLACEMENT_LENGTH} characters, such as 'shop', not {placement!r:.80}."
        )
    return placement.strip().lower()


@dataclass(frozen=True)
class RecommendationRequest:
    """A request for the top `n` items of one player or visitor."""

    player: str | None
    """None for a visitor, of whom only `events` and `profile` are known."""
    query: RankingQuery = field(default_factory=RankingQuery)
    n: int = 10
    events: tuple[Properties, ...] = ()
    """Counted as the player's for this request, and not stored."""
    profile: Mapping[str, str | float] = field(default_factory=dict)
    """Player columns that apply to this request only, such as the platform in use."""
    offset: int = 0
    """How many of the top items to skip, for a further page."""
    with_reasons: bool = True
    """False leaves the offers' `reasons` and `reason_codes` empty."""

    def __post_init__(self) -> None:
        if not isinstance(self.player, str | None):
            raise InputError(f"A player's id is text: write {str(self.player)!r}, not {self.player!r}.")
        if not 1 <= self.n <= MAX_N:
            raise InputError(f"n must be from 1 to {MAX_N}, not {self.n}.")
        if not 0 <= self.offset <= MAX_N - self.n:
            raise InputError(
                f"offset must be from 0 to {MAX_N - self.n}, as a list ends at rank {MAX_N}, not {self.offset}."
            )
        if self.query.by not in ("chance", "revenue"):
            raise InputError(f"Lists are ranked by 'chance' or by 'revenue', not by {self.query.by!r}.")


@dataclass(frozen=True, kw_only=True)
class ListResponse(TabularResult):
    """What shaped a list, besides its strategy."""

    campaigns: tuple[str, ...] = ()
    """The names of the campaigns that applied to the request, the highest priority first."""
    experiment: str | None = None
    arm: str | None = None
    show_own_shop: bool = False
    """The player sees the studio's own shop, so nothing is recommended: show what you did before."""
    holdout: bool = False
    """The player is in the global holdout."""
    warnings: tuple[str, ...] = ()
    """Names each strategy that failed, so that its fallbacks answered, and what is wrong in the request's `events`."""


@dataclass(frozen=True)
class Recommendations(ListResponse):
    """One ranked list, best first."""

    items: tuple[Offer, ...]
    strategy: str
    """The strategy of the first item that is not pinned. Each item also names its own."""
    model: int | None
    """The number of the serving model, or None before any training."""
    request_id: str
    offset: int = 0
    """How many items of the list precede `items`."""

    def _build_rows(self) -> tuple[pa.Schema, list[ResultRow]]:
        return OFFER_SCHEMA, [row | {"rank": row["rank"] + self.offset} for row in build_offer_rows(self.items)]


@dataclass(frozen=True)
class Shelf(TabularResult):
    """One titled row of a store page."""

    title: str
    items: tuple[Offer, ...]
    title_code: ReasonCode | None = None
    """The code and the arguments of `title`."""

    @classmethod
    def from_offers(cls, title: Reason, offers: Iterable[Offer]) -> Self:
        """Return the shelf of `offers`, with the text and the code of `title`."""
        return cls(str(title), tuple(offers), title.to_code())

    def _build_rows(self) -> tuple[pa.Schema, list[ResultRow]]:
        return OFFER_SCHEMA, build_offer_rows(self.items)


@dataclass(frozen=True)
class Page(ListResponse):
    """A store page: shelves on which no game appears twice."""

    shelves: tuple[Shelf, ...]
    model: int | None
    request_id: str

    def _build_rows(self) -> tuple[pa.Schema, list[ResultRow]]:
        rows = [{"shelf": shelf.title, **row} for shelf in self.shelves for row in build_offer_rows(shelf.items)]
        return OFFER_SCHEMA.insert(0, pa.field("shelf", pa.string())), rows


@dataclass(frozen=True)
class Removal:
    """An eligibility rule that excludes an item, and the reason as a phrase."""

    rule: str
    why: str
    campaign: str | None = None
    """The campaign that blocks the item, sets the rule, or has the item as exclusive."""
    facts: str | None = None
    """In an explanation, the values that the rule compared, such as "level 6 against 12"."""


@dataclass(frozen=True)
class RankedItem:
    """An item's position in a player's list, from 1, and its score by `strategy`."""

    rank: int
    id: str
    name: str
    score: float
    strategy: str


@dataclass(frozen=True)
class Explanation(ListResponse):
    """Why an item is or is not in a player's list."""

    id: str
    name: str
    eligible: bool
    removed_by: tuple[Removal, ...]
    rank: int | None
    """Its rank in the player's list, from 1. None if it is removed, or ranks below `MAX_N`."""
    offer: Offer | None
    """Its score and reasons, unless it is removed."""
    paths: tuple[ScorePath, ...] = ()
    """The paths behind the score, the largest contribution first."""
    cypher: str | None = None
    """A query that returns the stored parts of `paths`, for Neo4j Browser. None without paths."""
    pinned_by: str | None = None
    """The campaign that pins the item."""
    last_shown: RankedItem | None = None
    """The tenth item of the player's list, to compare scores with. None unless the item is eligible and ranks lower."""

    def _build_rows(self) -> tuple[pa.Schema, list[ResultRow]]:
        offer_row = build_offer_rows([self.offer])[0] if self.offer else {}
        row = {**offer_row, **vars(self), "removed_by": _list_rules(self.removed_by)}
        return _ELIGIBILITY_SCHEMA, [row]


@dataclass(frozen=True)
class RerankedOffer(Offer):
    """One of the caller's items. An ineligible one has no reasons, and the rules that exclude it in `removed_by`."""

    eligible: bool = True
    removed_by: tuple[Removal, ...] = ()


@dataclass(frozen=True)
class Reranking(ListResponse):
    """The caller's items, each once: the eligible ones best first, and then the others."""

    items: tuple[RerankedOffer, ...]
    strategy: str
    """The strategy of the first eligible item that is not pinned."""
    model: int | None
    request_id: str

    def _build_rows(self) -> tuple[pa.Schema, list[ResultRow]]:
        rows = [row | {"removed_by": _list_rules(row["removed_by"])} for row in build_offer_rows(self.items)]
        return _ELIGIBILITY_SCHEMA, rows


def _list_rules(removals: tuple[Removal, ...]) -> list[str]:
    return list(dict.fromkeys(removal.rule for removal in removals))

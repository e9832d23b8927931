"""The parameters that the routes which rank items share, declared once."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from graphrec.api.parameters import MAX_RECORDS, Amount, Id, IdList, ShortIdList
from graphrec.api.records import INLINE_EVENT_MODEL, describe_records
from graphrec.domain.eligibility import Filters
from graphrec.domain.timestamps import get_timestamp
from graphrec.request_types import RankingObjective
from graphrec.serving.options import RequestOptions, build_profile, parse_item_conditions

Objective = Annotated[RankingObjective, Field(description="Rank by purchase probability, or by expected revenue.")]
StrategyName = Annotated[
    Id, Field(description="One of `GET /v1/strategies`. Only `default` takes part in experiments.")
]
RuleTime = Annotated[
    datetime | None,
    Field(
        description="The time at which rules are applied. By default, the wall clock. Only an admin key may look ahead."
    ),
]


def _wrap_text(value: object) -> object:
    """Return a text as a list of one entry, and any other value unchanged."""
    return [value] if isinstance(value, str) else value


class SharedParameters(BaseModel):
    """The player or visitor, and the filters. An unknown name is rejected, since ignoring it would drop a filter."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    player: Id | None = Field(None, description="Leave it out for a visitor.", examples=["p0001"])
    placement: Id | None = Field(None, description="Where the list is shown, such as shop, popup or level-failed.")
    liked: ShortIdList = Field((), description="Items that a visitor likes. They are not offered back.")
    country: Id | None = Field(None, description="Replaces the player's stored country.")
    platform: Id | None = Field(None, description="Replaces the player's stored platform.")
    age: Amount | None = Field(None, description="Replaces the player's stored age.")
    exclude: IdList = Field((), description="Items to leave out.")
    candidates: IdList | None = Field(None, description="Choose only among these items.")
    tag: ShortIdList = Field((), description='Items must have all of these tags, each "name" or "group:name".')
    any_tag: ShortIdList = Field((), description="Items must have at least one of these tags.")
    without_tag: ShortIdList = Field((), description="Items must have none of these tags.")
    min_price: Amount | None = Field(None, description="The lowest price, inclusive.")
    max_price: Amount | None = Field(None, description="The highest price, inclusive.")
    currency: Id | None = Field(
        None, description="Alone, only items priced in it. With a price limit, that limit's currency."
    )
    item_conditions: str | dict[str, Any] | None = Field(
        None, description='A JSON object of conditions on item properties, such as {"critic_score": {"min": 80}}.'
    )
    properties: Annotated[ShortIdList, BeforeValidator(_wrap_text)] = Field(
        (), description="Item properties to return, repeated or comma-separated."
    )
    now: RuleTime = None

    def to_engine_options(self, public_only: bool) -> RequestOptions:
        """Return the parameters other than `player` as keyword arguments of the engine's methods."""
        filters = Filters(
            exclude=self.exclude,
            candidates=self.candidates,
            tags=self.tag,
            any_tags=self.any_tag,
            without_tags=self.without_tag,
            min_price=self.min_price,
            max_price=self.max_price,
            currency=self.currency,
            item_conditions=parse_item_conditions(self.item_conditions),
        )
        return {
            "filters": filters,
            "liked": self.liked,
            "events": self.events if isinstance(self, InlineHistory) else (),
            "profile": build_profile(self.country, self.platform, self.age),
            "properties": self.properties,
            "placement": self.placement,
            "now": restrict_time(self.now, public_only),
        }


class InlineHistory(BaseModel):
    """Events that are sent with a request."""

    events: Annotated[
        list[dict[str, Any]],
        Field(max_length=MAX_RECORDS),
        BeforeValidator(lambda events: events, json_schema_input_type=describe_records(INLINE_EVENT_MODEL)),
    ] = Field(
        [],
        description="Counted for this request, and not stored. With no player they are the whole history, "
        "and a list of games or props is answered even while Neo4j is unavailable.",
    )


def restrict_time(now: datetime | None, public_only: bool) -> datetime | None:
    """Return `now`, or with `public_only` None in place of a future time, which would reveal unreleased offers."""
    return None if public_only and now is not None and get_timestamp(now) > get_timestamp() else now

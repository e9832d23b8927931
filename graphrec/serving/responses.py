"""Building a list's response from its offers."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from graphrec.experiments.overrides import OWN_SHOP
from graphrec.ranking.offers import Offer
from graphrec.ranking.top_n import PINNED_STRATEGY
from graphrec.request_types import ListResponse, RecommendationRequest, Recommendations
from graphrec.serving.context import RequestContext, ServingSnapshot
from graphrec.serving.event_checks import list_event_warnings


def build_recommendations(
    offers: Iterable[Offer], requested_strategy: str, snapshot: ServingSnapshot, warnings: tuple[str, ...] = ()
) -> Recommendations:
    """Return `offers` as a response with a new request id. An empty list reports `requested_strategy`."""
    items = tuple(offers)
    strategy = get_leading_strategy(items, requested_strategy)
    return Recommendations(items, strategy, snapshot.model_cache.number, uuid.uuid4().hex, warnings=warnings)


def rank_requests(context: RequestContext) -> list[Recommendations]:
    """Return the list of each of the requests of `context`."""
    requests = context.requests
    if context.shows_own_shop:
        return [build_own_shop_response(context, row) for row in range(len(requests))]
    lists = context.rank_items(max(request.offset + request.n for request in requests))
    responses = {}
    for with_reasons in {request.with_reasons for request in requests}:
        pages = [
            (row, request.offset, request.offset + request.n, request.query.properties)
            for row, request in enumerate(requests)
            if request.with_reasons == with_reasons
        ]
        for (row, offset, _, _), offers in zip(pages, lists.build_offer_lists(pages, with_reasons), strict=True):
            response = build_recommendations(offers, context.query.strategy, context.snapshot, lists.list_warnings(row))
            responses[row] = add_metadata(response, context, row=row, offset=offset)
    return [responses[row] for row in range(len(requests))]


def build_own_shop_response(context: RequestContext, row: int = 0) -> Recommendations:
    """Return the empty list that tells the caller of `row` to show the studio's own shop."""
    return add_metadata(build_recommendations((), OWN_SHOP, context.snapshot), context, row=row)


def build_list_page(
    context: RequestContext, request: RecommendationRequest, rank_items: Callable[[int], Recommendations]
) -> Recommendations:
    """Return the ranks that `request` asks for, of the list that `rank_items` gives for a length."""
    if context.shows_own_shop:
        return build_own_shop_response(context)
    response = rank_items(request.offset + request.n)
    return add_metadata(response, context, items=response.items[request.offset :], offset=request.offset)


def add_metadata[Response: ListResponse](
    response: Response, context: RequestContext, warnings: tuple[str, ...] = (), row: int = 0, **other_fields: Any
) -> Response:
    """Return `response` with the campaigns, arm and warnings of `row`, further `warnings`, and `other_fields`."""
    policy = context.policies[row]
    assignment = policy.assignment
    if context.requests and (events := context.requests[row].events):
        warnings = (*warnings, *list_event_warnings(events, context.items))
    return replace(
        response,
        campaigns=policy.campaign_names,
        experiment=assignment.experiment if assignment else None,
        arm=assignment.arm if assignment else None,
        show_own_shop=context.shows_own_shop,
        holdout=assignment is not None and assignment.is_holdout,
        warnings=(*context.warnings, *response.warnings, *warnings),
        **other_fields,
    )


def get_leading_strategy(offers: Sequence[Offer], requested_strategy: str) -> str:
    """Return the strategy of the first of `offers` that is not pinned, or `requested_strategy` if there are none."""
    unpinned_strategies = (offer.strategy for offer in offers if offer.strategy != PINNED_STRATEGY)
    return next(unpinned_strategies, PINNED_STRATEGY if offers else requested_strategy)

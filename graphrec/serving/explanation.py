"""Why an item is or is not in a player's list."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from graphrec.domain.vocabulary import ABSENT
from graphrec.ranking.offers import Offer
from graphrec.ranking.top_n import RankedLists
from graphrec.request_types import MAX_N, Explanation, RankedItem
from graphrec.serving.context import RequestContext
from graphrec.serving.item_lookup import get_item_index
from graphrec.serving.removal_facts import add_facts
from graphrec.serving.responses import add_metadata
from graphrec.serving.tasks import DeferredResult, ServingTask

_USUAL_LIST_LENGTH = 10


@dataclass(frozen=True)
class ExplanationTask(ServingTask[Explanation]):
    """The rules that exclude `item` from the request's list, or else its rank and its offer."""

    item: str
    public_only: bool = False
    """Whether a hidden or unreleased item is reported as unknown, as for a game key."""
    with_paths: bool = True
    policy_scope = "dry_run"
    needs_model = True

    @classmethod
    def compute_results(
        cls, context: RequestContext, tasks: Sequence[Self]
    ) -> list[Explanation | DeferredResult[Explanation]]:
        """Return the explanations. Paths are deferred, since each takes many scorings and several queries."""
        items = [get_item_index(context.items, task.item, task.public_only) for task in tasks]
        is_offered = context.eligible_mask[np.arange(len(tasks)), items] & (not context.shows_own_shop)
        rows = np.flatnonzero(is_offered).tolist()
        offered = _explain_offers(context.select_rows(rows), [items[row] for row in rows]) if rows else []
        results: dict[int, Explanation | DeferredResult[Explanation]] = dict(zip(rows, offered, strict=True))
        for row, explanation in zip(rows, offered, strict=True):
            if tasks[row].with_paths:
                from graphrec.serving.paths import add_paths

                arguments = explanation, context.select_rows([row]), tasks[row].public_only
                results[row] = DeferredResult(partial(add_paths, *arguments))
        return [
            results.get(row) or _explain_removal(context.select_rows([row]), items[row], task.public_only)
            for row, task in enumerate(tasks)
        ]


def _explain_removal(context: RequestContext, item: int, public_only: bool) -> Explanation:
    """Return why the only player of `context` is not offered `item`."""
    [removals] = context.list_removals(np.array([item]))
    removals = add_facts(removals, context, item, public_only) if removals else ()
    if context.shows_own_shop:
        removals = (context.policy.describe_own_shop(), *removals)
    context.order_items(np.array([], int)).build_offers(0, 0)  # Raises for an unknown strategy or property.
    id, name = context.items.ids[item], context.items.names[item]
    pinned_by = context.policy.find_pinning_campaign(id)
    return add_metadata(Explanation(id, name, False, removals, None, None, pinned_by=pinned_by), context)


def _explain_offers(context: RequestContext, items: Sequence[int]) -> list[Explanation]:
    """Return the rank and the offer of each row's entry of `items`, which is eligible."""
    lists = context.rank_items(MAX_N)
    ranked_rows, indices = np.nonzero(lists.item_indices == np.array(items)[:, None])
    ranks = dict(zip(ranked_rows.tolist(), indices.tolist(), strict=True))
    pages = [(row, rank, rank + 1, context.queries[row].properties) for row, rank in ranks.items()]
    offers = dict(zip(ranks, lists.build_offer_lists(pages), strict=True))
    if rows := [row for row in range(len(items)) if row not in ranks]:
        offers |= zip(rows, _offer_items_alone(context.select_rows(rows), [items[row] for row in rows]), strict=True)
    explanations, last_shown_by_row = [], _find_last_shown(lists)
    for row in range(len(items)):
        [offer], rank = offers[row], ranks[row] + 1 if row in ranks else None
        last_shown = last_shown_by_row.get(row) if rank is None or rank > _USUAL_LIST_LENGTH else None
        pinned_by = context.policies[row].find_pinning_campaign(offer.id)
        explanation = Explanation(
            offer.id, offer.name, True, (), rank, offer, pinned_by=pinned_by, last_shown=last_shown
        )
        explanations.append(add_metadata(explanation, context, lists.list_warnings(row), row))
    return explanations


def _offer_items_alone(context: RequestContext, items: Sequence[int]) -> list[list[Offer]]:
    """Return each row's list in which its entry of `items` is the only candidate."""
    candidates = np.arange(len(context.items)) == np.array(items)[:, None]
    pages = [(row, 0, 1, query.properties) for row, query in enumerate(context.queries)]
    return context.rank_items(1, candidates=candidates).build_offer_lists(pages)


def _find_last_shown(lists: RankedLists) -> dict[int, RankedItem]:
    """Return, by row, the item at the usual list's last rank. A row whose list is shorter has none."""
    rows = np.flatnonzero(lists.item_indices[:, _USUAL_LIST_LENGTH - 1 : _USUAL_LIST_LENGTH] != ABSENT)
    last = lists.build_offer_columns(rows, np.full(len(rows), _USUAL_LIST_LENGTH - 1), with_reasons=False)
    entries = zip(last.ids, last.names, last.scores, last.strategies, strict=True)
    return {row: RankedItem(_USUAL_LIST_LENGTH, *entry) for row, entry in zip(rows.tolist(), entries, strict=True)}

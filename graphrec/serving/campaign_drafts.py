"""A campaign before it is stored: checking it against the graph, counting its players, and previewing their lists."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

import numpy as np

from graphrec.campaigns.definition import Campaign
from graphrec.domain.items import Items
from graphrec.domain.player_conditions import check_item_ids, match_player_conditions, parse_player_conditions
from graphrec.domain.timestamps import get_timestamp, to_datetime
from graphrec.errors import InputError, NotFoundError
from graphrec.experiments.overrides import OWN_SHOP, OverridesPlan
from graphrec.home.home import Home
from graphrec.progress import ignore_progress
from graphrec.request_types import RankingQuery, RecommendationRequest, Recommendations
from graphrec.serving.context import RequestContext, ServingSnapshot
from graphrec.serving.options import convert_ids
from graphrec.serving.recommender import Recommender
from graphrec.serving.responses import rank_requests
from graphrec.serving.strategy_check import check_strategy
from graphrec.store.graph import Graph
from graphrec.store.player_columns import validate_player_conditions
from graphrec.store.reads import read_history_chunks

MAX_PREVIEW_PLAYERS = 100
_SAMPLE_SIZE = 5


@dataclass(frozen=True)
class CampaignReach:
    """How many players meet a campaign's conditions."""

    player_count: int
    total_player_count: int
    """All players, or for a game's props, those with an event in that game."""
    sample_ids: tuple[str, ...]
    """The first few of those who meet them."""


@dataclass(frozen=True)
class CampaignPreview:
    """One player's list under the stored campaigns, and with a draft among them."""

    player: str
    applies: bool
    before: Recommendations
    after: Recommendations


def check_campaign(campaign: Campaign, snapshot: ServingSnapshot, graph: Graph) -> None:
    """Raise `InputError`, naming it, for a game, item, tag, tag group, field or strategy that does not exist."""
    try:
        items = snapshot.get_items(campaign.game)
        for field in ("pins", "blocks", "exclusive_items"):
            check_item_ids(getattr(campaign, field), items, field)
        check_tags(campaign, items)
        validate_player_conditions(graph, campaign.conditions, items)
        if campaign.strategy != OWN_SHOP and (campaign.strategy, campaign.by) != ("default", "chance"):
            check_strategy(snapshot, campaign.game, campaign.strategy, campaign.by)
    except (InputError, NotFoundError) as error:
        raise InputError(f"The campaign {campaign.name!r} is invalid. {error}") from None


def check_tags(plan: OverridesPlan, items: Items) -> None:
    """Raise `InputError` for a boost, a minimum age or a `max_per` limit that matches nothing in `items`."""
    for name in plan.boosts:
        if not (items.build_mask([name]).any() or items.match_tag(name).any()):
            raise InputError(f"boosts: no item has the id or the tag {name[:128]!r}.")
    for tag in plan.rules.min_age_by_tag:
        if not items.match_tag(tag).any():
            raise InputError(f"rules.min_age_by_tag: no item has the tag {tag[:128]!r}.")
    groups = sorted({name.casefold() for name in (*items.tags.group.vocabulary, *items.properties)})
    for group in plan.max_per:
        if group.casefold() not in groups:
            raise InputError(f"max_per: there is no column {group[:128]!r}. There are: {', '.join(groups) or 'none'}.")


def count_reach(campaign: Campaign, home: Home, snapshot: ServingSnapshot, now: datetime | None) -> CampaignReach:
    """Return how many stored players meet the campaign's conditions at `now`, whatever its period and placements."""
    player_count = total_count = 0
    sample_ids: list[str] = []
    for matching_ids, chunk_count in _iter_matching_players(campaign, home, snapshot, get_timestamp(now)):
        player_count += len(matching_ids)
        total_count += chunk_count
        sample_ids += matching_ids[: _SAMPLE_SIZE - len(sample_ids)]
    return CampaignReach(player_count, total_count, tuple(sample_ids))


def _iter_matching_players(
    campaign: Campaign, home: Home, snapshot: ServingSnapshot, now: int
) -> Iterator[tuple[list[str], int]]:
    """Yield, for each chunk of players, the ids that meet the conditions, and how many are players of the catalogue."""
    conditions = parse_player_conditions(campaign.conditions)
    for tables in read_history_chunks(home.graph, ignore_progress, "Matching players"):
        context = RequestContext(snapshot, tables.to_arrays(), RankingQuery(campaign.game, now=now))
        players = context.players
        is_player = (players.ends > players.starts) | context.items.are_games
        rows = np.flatnonzero(is_player & match_player_conditions(conditions, context.player_fields))
        yield [players.profiles.id.vocabulary[row] for row in rows.tolist()], int(is_player.sum())


def preview_campaign(
    draft: Campaign,
    home: Home,
    recommender: Recommender,
    players: Iterable[str] | None,
    n: int,
    placement: str | None,
    now: datetime | None,
) -> list[CampaignPreview]:
    """Return the lists of `players` under the stored campaigns, and with `draft` in place of the one of its name.

    A draft that is stored already is compared with its absence.
    Without `now`, a draft that starts later is shown at its start to those who meet its conditions at present, since
    their days since the last event would otherwise have grown by then.
    """
    snapshot = recommender.read_snapshot()
    present = to_datetime(get_timestamp(now))
    if players is None:
        chunks = _iter_matching_players(draft, home, snapshot, get_timestamp(present))
        players = islice((id for ids, _ in chunks for id in ids), _SAMPLE_SIZE)
    player_ids = list(dict.fromkeys(convert_ids(players, "players")))
    if len(player_ids) > MAX_PREVIEW_PLAYERS:
        raise InputError(f"A preview takes at most {MAX_PREVIEW_PLAYERS} players, not {len(player_ids):,}.")
    time = max(present, draft.start_time) if draft.start_time and now is None else present
    query = RankingQuery.from_arguments(draft.game, now=time, placement=placement or next(iter(draft.placements), None))
    other_campaigns = tuple(campaign for campaign in snapshot.campaigns if campaign.name != draft.name)
    previous_campaigns = other_campaigns if draft in snapshot.campaigns else snapshot.campaigns

    def rank_list(request: RecommendationRequest, campaigns: tuple[Campaign, ...]) -> Recommendations:
        return rank_requests(recommender.build_dry_run_context(request, campaigns))[0]

    previews = []
    for player in player_ids:
        request = RecommendationRequest(player, query, n)
        player_draft = draft
        if time > present:
            present_request = replace(request, query=replace(query, now=get_timestamp(present)))
            player_draft = _resolve_conditions(draft, recommender.build_context(present_request), time)
        after = rank_list(request, (*other_campaigns, player_draft))
        previews.append(
            CampaignPreview(player, draft.name in after.campaigns, rank_list(request, previous_campaigns), after)
        )
    return previews


def _resolve_conditions(draft: Campaign, context: RequestContext, time: datetime) -> Campaign:
    """Return `draft` without conditions, which applies at `time` only if the player of `context` meets them."""
    is_match = match_player_conditions(parse_player_conditions(draft.conditions), context.player_fields)[0]
    return draft.model_copy(update={"conditions": {}} if is_match else {"conditions": {}, "end_time": time})

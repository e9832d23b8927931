"""Which campaigns of one catalogue apply to each player of a batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphrec.campaigns.definition import Campaign
from graphrec.domain.arrays import Floats, Mask
from graphrec.domain.condition_matcher import ConditionMatcher
from graphrec.domain.durations import DAY
from graphrec.domain.items import Items
from graphrec.domain.player_conditions import PlayerConditions, parse_player_conditions
from graphrec.domain.player_fields import DAY_FIELDS, PlayerFields
from graphrec.domain.timestamps import get_timestamp
from graphrec.experiments.overrides import Overrides

_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class ScheduledCampaign:
    """A campaign in the form that serving uses. Times are in microseconds, and item ids are canonical."""

    name: str
    placements: tuple[str, ...]
    conditions: PlayerConditions
    start_time: int
    end_time: int
    overrides: Overrides
    exclusive_items: frozenset[str]
    blocks: frozenset[str]
    pins: tuple[str, ...]
    promoted_items: tuple[str, ...]

    @classmethod
    def from_campaign(cls, campaign: Campaign, items: Items) -> Self:
        """Convert `campaign`, whose catalogue is `items`."""
        aliases = items.aliases if items.are_games else {}

        def resolve_ids(ids: Iterable[str]) -> tuple[str, ...]:
            return tuple(aliases.get(id, id) for id in ids)

        return cls(
            campaign.name,
            campaign.placements,
            parse_player_conditions(campaign.conditions),
            get_timestamp(campaign.start_time) if campaign.start_time else -_NEVER,
            get_timestamp(campaign.end_time) if campaign.end_time else _NEVER,
            Overrides.from_plan(campaign),
            frozenset(resolve_ids(campaign.exclusive_items)),
            frozenset(resolve_ids(campaign.blocks)),
            resolve_ids(campaign.pins),
            resolve_ids(campaign.promoted_items),
        )

    def compute_end_times(self, fields: PlayerFields) -> Floats | float:
        """Return when it stops applying to the players of `fields` if no event arrives: one time, or [rows].

        It holds only for the players who meet its conditions. The time is infinite if it never stops.
        """
        end_times: Floats | float = np.inf if self.end_time == _NEVER else self.end_time
        for condition in self.conditions:
            if condition.field in DAY_FIELDS and (condition.values or condition.maximum is not None):
                days = fields.get_numbers(condition.field)
                last_days = np.full(len(days), condition.maximum, np.float64)
                for day in sorted(map(float, condition.values or ())):
                    last_days[((day <= days) & (days < day + 1)) | (last_days == day)] = day + 1
                end_times = np.minimum(end_times, np.rint(fields.players.now + (last_days - days) * DAY))
        return end_times


class CampaignSchedule:
    """The campaigns of one catalogue, by descending priority and then by name, compiled into arrays."""

    def __init__(self, campaigns: Iterable[Campaign], items: Items) -> None:
        """Of `campaigns`, those of other catalogues than `items` are left out."""
        own_campaigns = [
            campaign
            for campaign in campaigns
            if (campaign.game and items.aliases.get(campaign.game, campaign.game)) == items.game
        ]
        own_campaigns.sort(key=lambda campaign: (-campaign.priority, campaign.name))
        self.campaigns = [ScheduledCampaign.from_campaign(campaign, items) for campaign in own_campaigns]
        self.exclusive_items = frozenset[str]().union(*(campaign.exclusive_items for campaign in self.campaigns))
        self._start_times = np.array([campaign.start_time for campaign in self.campaigns], dtype=np.int64)
        self._last_start_time = int(self._start_times.max(initial=-_NEVER))
        self._end_times = np.array([campaign.end_time for campaign in self.campaigns], dtype=np.int64)
        self._is_everywhere = np.array([not campaign.placements for campaign in self.campaigns], dtype=bool)
        self._masks_by_placement: dict[str | None, Mask] = {}
        for index, campaign in enumerate(self.campaigns):
            for placement in campaign.placements:
                self._masks_by_placement.setdefault(placement, self._is_everywhere.copy())[index] = True
        self._matcher = ConditionMatcher([campaign.conditions for campaign in self.campaigns], items)
        self._blocks_everyone = np.array([bool(c.blocks and not c.conditions) for c in self.campaigns], dtype=bool)

    def match_players(self, fields: PlayerFields, placements: Sequence[str | None], now: int) -> Mask:
        """Return [rows, campaigns]: True where the campaign applies to the player, in the row's placement at `now`."""
        is_live = (self._start_times <= now) & (now < self._end_times)
        is_placed = np.array(list(map(self._get_placement_mask, placements)), bool).reshape(-1, len(self.campaigns))
        is_match: Mask = is_placed & self._matcher.match_players(fields, is_live & is_placed.any(axis=0))
        return is_match

    def list_upcoming_blocks(self, placement: str | None, now: int) -> list[ScheduledCampaign]:
        """Return the campaigns that start after `now`, and will then block items for every player in `placement`."""
        if now >= self._last_start_time:
            return []
        is_upcoming = self._blocks_everyone & (self._start_times > now) & self._get_placement_mask(placement)
        return [self.campaigns[index] for index in np.flatnonzero(is_upcoming).tolist()]

    def _get_placement_mask(self, placement: str | None) -> Mask:
        return self._masks_by_placement.get(placement, self._is_everywhere)

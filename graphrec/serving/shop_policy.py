"""The rules and merchandising of a list: the home's settings, then an experiment's arm, then the campaigns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import compress

import numpy as np

from graphrec.campaigns.definition import Campaign
from graphrec.campaigns.merging import merge_campaigns
from graphrec.campaigns.schedule import CampaignSchedule
from graphrec.domain.arrays import Floats
from graphrec.domain.eligibility import Rules
from graphrec.domain.items import Items
from graphrec.domain.player_fields import PlayerFields
from graphrec.experiments.enrollment import ArmAssignment
from graphrec.experiments.overrides import OWN_SHOP
from graphrec.ranking.merchandising import BoundMerchandising, Merchandising
from graphrec.request_types import RankingQuery, Removal
from graphrec.settings import Settings

_MAX_CACHED_ITEM_SLOTS = 2_000_000
"""Bounds the cached policies times the catalogue's size, as a policy has arrays over all items."""
_MIN_CACHED_POLICIES, _MAX_CACHED_POLICIES = 16, 2048
_MAX_CACHED_PLACEMENTS = 16
_SETTINGS_BY_RULE = {
    "unlisted": {"listed_only"},
    "dismissed": {"dismissal_period", "dismiss_consumables"},
    "max_impressions": {"max_impressions", "impression_period"},
    "spending_cap": {"spending_cap", "spending_period"},
    "max_price_ratio": {"max_price_ratio"},
    "min_age": {"default_age", "min_age_by_tag"},
}
"""By the name of an eligibility rule, the `[rules]` settings that it reads."""


class ShopPolicies:
    """The policies of one catalogue, while its items, the settings and the campaigns stay the same."""

    def __init__(self, items: Items, settings: Settings, campaigns: Sequence[Campaign]) -> None:
        self.schedule = CampaignSchedule(campaigns, items)
        cache_size = np.clip(_MAX_CACHED_ITEM_SLOTS // (len(items) + 1), _MIN_CACHED_POLICIES, _MAX_CACHED_POLICIES)
        self.get_policy = lru_cache(int(cache_size))(partial(ShopPolicy, items, settings, self.schedule))
        """Takes the last two arguments of `ShopPolicy`."""


class ShopPolicy:
    """The merged settings for one arm, or none, and one set of campaigns."""

    def __init__(
        self,
        items: Items,
        settings: Settings,
        schedule: CampaignSchedule,
        assignment: ArmAssignment | None,
        campaign_mask: bytes,
    ) -> None:
        """`campaign_mask` has a nonzero byte for each campaign of `schedule` that applies. It may be empty for none."""
        self._items, self._schedule = items, schedule
        self._campaigns = campaigns = list(compress(schedule.campaigns, campaign_mask))
        self.assignment = assignment
        self.campaign_names = tuple(campaign.name for campaign in campaigns)
        game = items.game
        self._arm_query = assignment.overrides.query if assignment else {}
        if assignment:
            settings = assignment.overrides.override_settings(settings, game)
        self._base_blocks = settings.get_merchandising(game).blocks
        self._campaign_query = {}
        if campaigns:
            overrides = merge_campaigns(campaigns, settings, game)
            settings, self._campaign_query = overrides.override_settings(settings, game), overrides.query
        self._shop = settings.get_merchandising(game)
        self._unlocked_items = frozenset[str]().union(*(campaign.exclusive_items for campaign in campaigns))
        reserved_items = self._schedule.exclusive_items - self._unlocked_items
        self.rules = replace(settings.get_rules(game), reserved_items=reserved_items)
        self.get_rules = lru_cache(_MAX_CACHED_PLACEMENTS)(partial(_set_placement, self.rules))
        """Takes a placement or None, and returns `rules` for it."""
        self._merchandising: dict[tuple[bool, bool], BoundMerchandising] = {}

    def override_query(self, query: RankingQuery) -> RankingQuery:
        """Return `query` with the arm's `strategy` and `by`, or else its own, or else those of the campaigns."""
        campaign_values = {
            name: value
            for name, value in self._campaign_query.items()
            if getattr(query, name) == getattr(RankingQuery, name)
        }
        values = campaign_values | self._arm_query
        return replace(query, **values) if values else query

    def get_merchandising(self, use_pins: bool, limits_editions: bool) -> BoundMerchandising:
        """Return the boosts and limits, and with `use_pins` the pins. `limits_editions` keeps one edition of each."""
        key = use_pins, limits_editions
        if key not in self._merchandising:
            campaigns_by_name = {name: c.name for c in reversed(self._campaigns) for name in c.promoted_items}
            shop = self._shop
            merchandising = Merchandising(shop.pins if use_pins else (), shop.boosts, shop.max_per, campaigns_by_name)
            self._merchandising[key] = BoundMerchandising(merchandising, self._items, limits_editions)
        return self._merchandising[key]

    def find_pinning_campaign(self, item_id: str) -> str | None:
        """Return the name of the first campaign that pins the item with the canonical `item_id`."""
        return next((campaign.name for campaign in self._campaigns if item_id in campaign.pins), None)

    def compute_end_times(self, fields: PlayerFields, placement: str | None, now: int) -> dict[str, Floats | float]:
        """Return, by item id, when campaigns stop offering it: microseconds, for all rows or as [rows], or infinity.

        An exclusive item ends with the last campaign that offers it, and any item when a campaign starts to block it.
        """
        end_times: dict[str, Floats | float] = {}
        for campaign in self._campaigns if self._unlocked_items else ():
            if campaign.exclusive_items:
                times = campaign.compute_end_times(fields)
                for id in campaign.exclusive_items:
                    end_times[id] = np.maximum(end_times[id], times) if id in end_times else times
        for campaign in self._schedule.list_upcoming_blocks(placement, now):
            for id in campaign.blocks:
                end_times[id] = np.minimum(end_times.get(id, np.inf), campaign.start_time)
        return end_times

    def attribute_removal(self, removal: Removal, item_id: str) -> Iterator[Removal]:
        """Yield `removal` of the item with the canonical `item_id`, once for each campaign that is behind it."""
        if removal.rule == "exclusive":
            for campaign in self._schedule.campaigns:
                if item_id in campaign.exclusive_items:
                    reason = f"it is exclusive to the campaign {campaign.name}, which does not apply"
                    yield Removal(removal.rule, reason, campaign.name)
        elif removal.rule == "blocked":
            names = [campaign.name for campaign in self._campaigns if item_id in campaign.blocks]
            yield from (Removal(removal.rule, f"the campaign {name} blocks it", name) for name in names)
            if not names or self._items.ids.find_index(item_id) in self._items.find_indices(self._base_blocks):
                yield removal
        else:
            setting_names = _SETTINGS_BY_RULE.get(removal.rule, set())
            name = next((c.name for c in self._campaigns if setting_names & c.overrides.rules.keys()), None)
            yield (
                Removal(removal.rule, f"{removal.why}, by the rules of the campaign {name}", name) if name else removal
            )

    def describe_own_shop(self) -> Removal:
        """Return why a request whose strategy is `OWN_SHOP` gets no list."""
        if self.assignment and self.assignment.overrides.shows_own_shop:
            arm = f"the arm {self.assignment.arm} of the experiment {self.assignment.experiment}"
            group = "the global holdout" if self.assignment.is_holdout else arm
            return Removal("own_shop", f"the player is in {group}, which gets the studio's own shop")
        name = next(c.name for c in self._campaigns if c.overrides.query.get("strategy") == OWN_SHOP)
        return Removal("own_shop", f"the campaign {name} shows the studio's own shop", name)


def _set_placement(rules: Rules, placement: str | None) -> Rules:
    return rules if placement is None else replace(rules, placement=placement)

"""The demand that the default model was trained on. Live demand is measured against it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.durations import DAY
from graphrec.domain.events import UNDATED
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import Vocabulary
from graphrec.learning.demand.events import DemandEvents
from graphrec.learning.demand.traits import list_traits
from graphrec.learning.serialization import register_type
from graphrec.learning.strategy import Model, Scorer, TrainingResult
from graphrec.learning.unsampled import NO_SHARDS, UnsampledShards

MIN_BUYERS = 5
"""The minimum number of buyers from which an item's demand is estimated."""
PRIOR_SALE_COUNT = 20
"""Added to the denominator of a share, so that a few sales in a low-volume shop do not give an item most of it."""
_RECENT_PERIOD = 14 * DAY
_MIN_RECENT_SALES = 1000
_ALL_TIME_WEIGHT = 0.1
"""The weight, in an item's share, of its sales at any time."""
_MAX_SAMPLED_SALES = 2000
_OUTLIER_PLAYER_COUNT = 4
_OUTLIER_PLAYER_FRACTION = 0.05
"""This many players, and this fraction of the last day's, may have clocks that are ahead."""
_MAX_LOG_GAP = 30 * DAY
"""Last events after a longer gap are outliers too, for up to `_OUTLIER_PLAYER_FRACTION` of all players."""


@register_type("demand_baseline")
@dataclass(frozen=True)
class DemandBaseline:
    """Each item's share of the sales in the last weeks of the training log, and who made those purchases."""

    end_time: int
    """Live demand is read from the events after this time. It is just before the end of the log."""
    seen_times: Ints
    """The ascending times of the sales and impressions after `end_time` that the log has, which do not count again."""
    sales_per_visit: float
    """The number of sales for each day on which a player has an event, at most 1."""
    ids: tuple[str, ...]
    """The items that were not hidden. The next five arrays are aligned with them."""
    shares: Floats
    """An item's fraction of the sales since its launch."""
    recent_counts: Ints
    """The number of sales on which its share rests."""
    buyer_counts: Ints
    exposure_counts: Ints
    """The number of (player, day) pairs with an impression of it."""
    item_frequencies: Floats
    """The fraction of the recent sales whose buyer had the item."""
    tags: tuple[str, ...]
    tag_frequencies: Floats
    roles: Vocabulary
    role_frequencies: Floats

    @classmethod
    def fit(cls, players: Players, shards: UnsampledShards = NO_SHARDS) -> Self:
        """Return the baseline of the training sample `players`. Only `seen_times` includes the unsampled `shards`."""
        items = players.items
        end_time = _find_end_time(players)
        list_times = partial(_list_demand_times, end_time)
        seen_times = np.unique(np.concatenate([list_times(players), *shards.map(list_times, "Dating the log's end")]))
        sales = DemandEvents.from_sales(players).select_sales()
        buyer_counts = np.bincount(sales.item, minlength=len(items))
        start_time = min(end_time - _RECENT_PERIOD, int(sales.time[-_MIN_RECENT_SALES:].min(initial=end_time)))
        recent = sales.select_rows(sales.time >= start_time)
        recent_counts = np.bincount(recent.item, minlength=len(items))
        first_times = np.where(buyer_counts >= MIN_BUYERS, sales.find_first_times(len(items)), np.nan)
        launch_times = np.nan_to_num(np.fmin(get_launch_times(items), first_times), nan=UNDATED)
        totals = len(recent.time) - recent.time.searchsorted(launch_times)
        all_time_shares = (buyer_counts + 1) / (len(sales.time) + len(items))
        shares = recent_counts / (totals + PRIOR_SALE_COUNT)
        shares += _ALL_TIME_WEIGHT * (all_time_shares - shares)
        roles = _list_roles(players)
        item_frequencies, tag_frequencies, role_frequencies = _compute_trait_frequencies(players, recent, roles)
        exposure_counts = DemandEvents.from_types(players, {"impression"}).count_daily_accounts(len(items))
        visible = np.flatnonzero(~items.hidden)
        return cls(
            end_time,
            seen_times,
            min(len(recent.time) / (_count_visits(players, start_time) + 1), 1),
            tuple(items.ids[index] for index in visible.tolist()),
            shares[visible],
            recent_counts[visible],
            buyer_counts[visible],
            exposure_counts[visible],
            item_frequencies[visible],
            items.tags.names.ids,
            tag_frequencies,
            roles,
            role_frequencies,
        )


@register_type("model_with_baseline")
@dataclass(frozen=True)
class ModelWithBaseline:
    """The default model as it is stored: with the baseline of the same training, so that both have one version."""

    model: Model
    baseline: DemandBaseline

    def bind_items(self, items: Items) -> Scorer:
        """Return the scorer of `model`, which does not follow live demand."""
        return self.model.bind_items(items)


def attach_baseline(result: TrainingResult, players: Players, shards: UnsampledShards = NO_SHARDS) -> TrainingResult:
    """Return `result` with its default model, if it has one, joined to the baseline of the same `players`."""
    if "default" not in result.models:
        return result
    model = ModelWithBaseline(result.models["default"], DemandBaseline.fit(players, shards))
    return replace(result, models=result.models | {"default": model})


def get_launch_times(items: Items) -> Floats:
    """Return [items]: `available_from`, or else the date property `release_date`, or NaN."""
    release_date = items.properties.get("release_date")
    if release_date is None or release_date.type != "date":
        return items.available_from
    return np.where(np.isnan(items.available_from), release_date.to_dense(len(items)), items.available_from)


def _find_end_time(players: Players) -> int:
    """Return the latest of the players' last event times, without those of clocks that may be ahead."""
    times = np.sort(players.events.time[players.ends[players.ends > players.starts] - 1])
    if not len(times):
        return UNDATED
    first_outlier = len(times) - int(_OUTLIER_PLAYER_FRACTION * len(times))
    if len(gaps := np.flatnonzero(np.diff(times[first_outlier - 1 :]) > _MAX_LOG_GAP)):
        times = times[: first_outlier + gaps[0]]
    times = times[: len(times) - min(_OUTLIER_PLAYER_COUNT, len(times) // 2)]
    last_day_count = np.count_nonzero(times > times[-1] - DAY)
    return int(times[-1 - int(_OUTLIER_PLAYER_FRACTION * last_day_count)])


def _list_demand_times(after: int, players: Players) -> Ints:
    parts = DemandEvents.from_sales(players), DemandEvents.from_types(players, {"impression"})
    return np.unique(np.concatenate([part.time[part.time > after] for part in parts]))


def _list_roles(players: Players) -> Vocabulary:
    """Return the roles that several players have. A rarer one might be a player's id."""
    role = players.role
    codes = np.flatnonzero(np.bincount(role.codes[role.is_present]) >= MIN_BUYERS)
    return Vocabulary(tuple(sorted(role.vocabulary[code] for code in codes.tolist())))


def _count_visits(players: Players, start_time: int) -> int:
    """Return the number of distinct (player, day) pairs from `start_time` on."""
    is_recent = players.events.time >= start_time
    player_codes, days = players.events.player.codes[is_recent], players.events.time[is_recent] // DAY
    return int(np.count_nonzero(np.diff(player_codes, prepend=-1) | np.diff(days, prepend=days[:1])))


def _compute_trait_frequencies(players: Players, sales: DemandEvents, roles: Vocabulary) -> list[Floats]:
    """Return, for items, tags and `roles`, the fraction of `sales` whose buyer had each trait just before."""
    order = np.lexsort((sales.item, sales.account))
    sample = sales.select_rows(order[:: 1 + len(order) // _MAX_SAMPLED_SALES])
    buyers = replace(players, friends=None).truncate_histories(sample.account, np.maximum(sample.time - 1, UNDATED))
    offsets = np.cumsum([len(players.items), len(players.items.tags.names), len(roles)])
    counts = np.bincount(list_traits(buyers, roles)[1], minlength=offsets[-1])
    return np.split((counts + 1) / (len(buyers) + 2), offsets[:-1])

"""Which items a player may be offered. Every list of games or props is filtered here before its top N is taken."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.conditions import ItemMinimums, ItemSets
from graphrec.domain.dismissals import SHOP_PLACEMENT, Dismissals, find_placed_events
from graphrec.domain.durations import DAY
from graphrec.domain.exclusions import Coordinates, ExclusionMask, build_allowed_mask
from graphrec.domain.field_conditions import Condition, parse_conditions
from graphrec.domain.item_fields import match_condition
from graphrec.domain.items import MIN_GAINING_PLAYERS, Items
from graphrec.domain.labels import Labels
from graphrec.domain.player_prices import get_broadcast_times, iter_price_groups
from graphrec.domain.players import Players
from graphrec.domain.price_rules import check_currency, check_price_limits, check_price_ratio, check_spending_cap
from graphrec.domain.prices import PRICE_FIELDS
from graphrec.domain.purchase_limits import CountedPurchases
from graphrec.domain.row_entries import list_row_entries
from graphrec.domain.spending import get_spending_caps
from graphrec.domain.vocabulary import CategoricalColumn


@dataclass(frozen=True)
class Rules:
    """The operator's rules for one catalogue. Periods are microseconds."""

    blocked: frozenset[str] = frozenset()
    reserved_items: frozenset[str] = frozenset()
    """The ids that are exclusive to campaigns of which none applies."""
    placement: str | None = None
    """Where the list is shown, which decides the dismissals that count. None is the shop."""
    listed_only: bool = False
    dismissal_period: int = 30 * DAY
    dismiss_consumables: bool = False
    """Whether a dismissal also takes a consumable out of the shop."""
    max_impressions: int | None = None
    impression_period: int = DAY
    spending_cap: float | None = None
    """In the operator's currency. A player's own `spending_cap` attribute overrides it."""
    spending_period: int = 30 * DAY
    max_price_ratio: float | None = None
    """The limit on a real-money price, as a multiple of the player's largest payment or else of the cheapest pack."""
    default_age: float | None = None
    """The age to assume for a player who has none. With None, such a player is offered no item with a `min_age`."""
    min_age_by_tag: Mapping[str, float] = field(default_factory=dict, hash=False)
    """The minimum age of every item that has the tag, which is "name" or "group:name" in any letter case."""


_TRAINING_RULES = Rules(default_age=np.inf)
"""A log shows what players of unknown age could buy, so training does not withhold age-rated items from them."""


@dataclass(frozen=True)
class Filters:
    """The item filters of one request. A tag is "name" or "group:name", in any letter case."""

    exclude: Sequence[str] = ()
    candidates: Sequence[str] | None = None
    tags: Sequence[str] = ()
    """An item must have all of these."""
    without_tags: Sequence[str] = ()
    min_price: float | None = None
    max_price: float | None = None
    currency: str | None = None
    """The currency of the price limits, or without limits the currency that an item must be priced in.

    With None, each item's price is compared in its own currency.
    """
    item_conditions: Mapping[str, Any] | tuple[Condition, ...] | None = ()
    """Conditions on properties, tag groups and built-in columns, such as `{"critic_score": {"min": 80}}`."""
    any_tags: Sequence[str] = ()
    """An item must have at least one of these, unless there are none."""

    def __post_init__(self) -> None:
        """Convert sequences to tuples, so that equal filters compare and hash as equal."""
        for name in ("exclude", "candidates", "tags", "without_tags", "any_tags"):
            if (names := getattr(self, name)) is not None:
                object.__setattr__(self, name, (names,) if isinstance(names, str) else tuple(names))
        object.__setattr__(self, "item_conditions", parse_conditions(self.item_conditions, "item_conditions"))


_NO_FILTERS = Filters()


def compute_eligibility(
    players: Players,
    rules: Rules | Sequence[Rules] | None = None,
    filters: Filters | Sequence[Filters] | None = None,
    spent: Floats | None = None,
    max_payment: Floats | None = None,
) -> Mask:
    """Return [players, items]: True where the item may be offered to the player.

    `rules` and `filters` are each one value for all players, or one for each. Without `rules`, the training rules
    apply. `spent` is each player's spending in the cap's period, and `max_payment` their largest payment or 0. Both
    are in the operator's currency, over all catalogues, and None skips their rule.
    """
    exclusions = iter_exclusions(players, rules or _TRAINING_RULES, filters or _NO_FILTERS, spent, max_payment)
    return build_allowed_mask(exclusions, len(players), len(players.items))


def apply_filters(players: Players, eligible: Mask, filters: Filters | Sequence[Filters]) -> Mask:
    """Return a copy of `eligible`, [players, items], without what `filters` exclude, or itself if they are empty."""
    exclusions = list(_iter_filter_exclusions(players, filters))
    return eligible & build_allowed_mask(exclusions, *eligible.shape) if exclusions else eligible


def iter_exclusions(
    players: Players,
    rules: Rules | Sequence[Rules],
    filters: Filters | Sequence[Filters],
    spent: Floats | None,
    max_payment: Floats | None = None,
) -> Iterator[ExclusionMask]:
    """Yield the exclusions of each applicable rule. The parameters are those of `compute_eligibility`."""
    shared_rules = rules if isinstance(rules, Rules) else _remove_placements(rules)
    rule_groups = _group_players(players, shared_rules)
    for group_rules, rows, group in rule_groups:
        yield from _map_rows(_check_availability(group, group_rules), rows)
    yield from _check_holdings(players)
    yield from _check_purchase_limits(players)
    uses_placements = "dismiss" in players.events.type.vocabulary
    for group_rules, rows, group in _group_players(players, rules) if uses_placements else rule_groups:
        yield from _map_rows(_check_feedback(group, group_rules), rows)
    yield from _iter_filter_exclusions(players, filters)
    for group_rules, rows, group in rule_groups:
        if spent is not None:
            caps = get_spending_caps(group, group_rules.spending_cap)
            yield from _map_rows(check_spending_cap(group, caps, spent[rows]), rows)
        if (ratio := group_rules.max_price_ratio) is not None and max_payment is not None:
            on_sale = build_allowed_mask(_check_availability(group, group_rules), len(group), len(group.items))
            yield from _map_rows(check_price_ratio(group, ratio, max_payment[rows], on_sale), rows)


def _iter_filter_exclusions(players: Players, filters: Filters | Sequence[Filters]) -> Iterator[ExclusionMask]:
    for group_filters, rows, group in _group_players(players, filters):
        yield from _map_rows(_check_filters(group, group_filters), rows)


def _remove_placements(rules: Sequence[Rules]) -> list[Rules]:
    """Return each of `rules` without its placement, which only dismissals depend on."""
    unplaced_rules = {entry: replace(entry, placement=None) for entry in set(rules)}
    return [unplaced_rules[entry] for entry in rules]


def _group_players[Value: (Rules, Filters)](
    players: Players, values: Value | Sequence[Value]
) -> list[tuple[Value, Ints | slice, Players]]:
    """Return each distinct one of `values`, with the rows of `players` that have it and those players."""
    if not isinstance(values, Sequence):
        return [(values, slice(None), players)]
    rows_by_value: dict[Value, list[int]] = {}
    for row, value in enumerate(values):
        rows_by_value.setdefault(value, []).append(row)
    if len(rows_by_value) == 1:
        return [(values[0], slice(None), players)]
    row_arrays = {value: np.array(rows) for value, rows in rows_by_value.items()}
    return [(value, rows, players.select_rows(rows)) for value, rows in row_arrays.items()]


def _map_rows(exclusions: Iterable[ExclusionMask], rows: Ints | slice) -> Iterator[ExclusionMask]:
    return (exclusion.map_rows(rows) for exclusion in exclusions)


def _check_availability(players: Players, rules: Rules) -> Iterator[ExclusionMask]:
    return chain(_check_catalogue(players, rules), _check_audience(players, rules))


def _check_catalogue(players: Players, rules: Rules) -> Iterator[ExclusionMask]:
    items = players.items
    yield ExclusionMask("hidden", "the catalogue hides it", items.hidden)
    yield ExclusionMask("rejected", "its catalogue row was rejected", items.rejected)
    if items.has_start_times:
        is_early = get_broadcast_times(players) < items.available_from
        yield ExclusionMask("not_yet_available", "it is not on offer yet", is_early)
    if items.has_end_times:
        is_late = get_broadcast_times(players) >= items.available_until
        yield ExclusionMask("no_longer_available", "its offer has ended", is_late)
    if rules.blocked:
        yield ExclusionMask("blocked", "the operator blocks it", items.build_mask(rules.blocked))
    if rules.reserved_items:
        reason = "it is exclusive to a campaign that does not apply"
        yield ExclusionMask("exclusive", reason, items.build_mask(rules.reserved_items))
    if rules.listed_only:
        yield ExclusionMask("unlisted", "the catalogue does not list it", ~items.listed)
    else:
        reason = f"the catalogue does not list it, and fewer than {MIN_GAINING_PLAYERS} players have gained it"
        yield ExclusionMask("unlisted", reason, items.unconfirmed)


def _check_audience(players: Players, rules: Rules) -> Iterator[ExclusionMask]:
    """Yield the audience exclusions. An unknown country, platform, role or level excludes nothing."""
    items, profiles = players.items, players.profiles
    yield from _check_labels("country", "it is not sold in the player's country", profiles.country, items.countries)
    if items.excluded_countries.names:
        is_barred, mask_indices = items.barred_countries.match_values(profiles.country)
        reason = "the player's country is among its excluded_countries"
        yield ExclusionMask("country", reason, is_barred, mask_indices=mask_indices)
    yield from _check_labels("platform", "it is not on the player's platform", profiles.platform, items.platforms)
    age_limits = items.get_age_limits(tuple(rules.min_age_by_tag.items()))
    if len(age_limits.values):
        yield from _check_minimums("min_age", "the player is too young for it", profiles.age, age_limits)
        assumed_age = np.where(np.isnan(profiles.age), rules.default_age or 0, np.nan)
        reason = "it has an age limit, the player's age is unknown, and rules.default_age does not meet the limit"
        yield from _check_minimums("min_age", reason, assumed_age, age_limits)
    if not items.are_games and items.roles.names:
        yield from _check_labels("role", "it is not for the player's role", players.role, items.roles)
    if not items.are_games and len(items.level_limits.values):
        levels = players.get_latest_number("level")
        yield from _check_minimums("min_level", "the player's level is too low", levels, items.level_limits)


def _check_labels(rule: str, reason: str, values: CategoricalColumn, allowed: Labels) -> Iterator[ExclusionMask]:
    """Exclude the items that have `allowed` labels, but not the player's entry of `values`, unless that is null."""
    if allowed.names and values.vocabulary:
        is_match, mask_indices = allowed.match_values(values)
        is_match[mask_indices[~values.is_present]] = True
        yield ExclusionMask(rule, reason, allowed.has_any_label > is_match, mask_indices=mask_indices)


def _check_minimums(rule: str, reason: str, values: Floats, minimums: ItemMinimums) -> Iterator[ExclusionMask]:
    if unmet := minimums.find_unmet(values):
        is_unmet, mask_indices = unmet
        yield ExclusionMask(rule, reason, is_unmet, mask_indices=mask_indices)


def _check_holdings(players: Players) -> Iterator[ExclusionMask]:
    items, holdings = players.items, players.holdings
    yield ExclusionMask("max_owned", "nobody may hold it", items.compute_once(_find_unholdable_items))
    at_limit = _get_coordinates(holdings, holdings.data >= items.max_owned[holdings.indices])
    yield ExclusionMask("owned", "the player already holds as many as they may", at_limit)
    if items.edition_of.nnz:
        siblings = items.editions.find_siblings(*_get_coordinates(holdings, holdings.data > 0))
        holdings = items.editions.add_base_items(holdings)  # An edition stands for its base item from here on.
        reason = "the player owns another edition of it, and it contains nothing more"
        yield ExclusionMask("edition_owned", reason, _remove_upgrades(siblings, holdings, items))
    if items.requires.nnz:
        reason = "the player lacks something that it requires"
        unlocked = _find_complete_sets(holdings, items.prerequisites)
        yield ExclusionMask("requires", reason, items.prerequisites.counts > 0, exceptions=unlocked)
    if items.contains.nnz:
        owned = _find_complete_sets(holdings, items.durable_contents)
        yield ExclusionMask("bundle_owned", "the player owns all of its durable contents", owned)


def _find_unholdable_items(items: Items) -> Mask:
    return np.asarray(items.max_owned == 0)


def _check_purchase_limits(players: Players) -> Iterator[ExclusionMask]:
    items = players.items
    if items.has_purchase_limits:
        yield ExclusionMask("max_purchases", "nobody may buy it", items.max_purchases == 0)
        units = CountedPurchases.from_players(players).sum_units(players)
        limits = items.max_purchases[units.indices]
        at_limit = _get_coordinates(units, (units.data >= limits) & (limits > 0))
        yield ExclusionMask("max_purchases", "the player has reached its purchase limit", at_limit)


def _remove_upgrades(coordinates: Coordinates, holdings: Sparse, items: Items) -> Coordinates:
    """Return the (player, edition) `coordinates` without those where the edition has contents that are not held."""
    rows, editions = coordinates
    is_needless = items.edition_extras.counts[editions] == 0
    if not is_needless.all():
        held_rows, held_editions = _find_complete_sets(holdings, items.edition_extras)
        is_needless |= np.isin(rows * len(items) + editions, held_rows * len(items) + held_editions)
    return rows[is_needless], editions[is_needless]


def _check_feedback(players: Players, rules: Rules) -> Iterator[ExclusionMask]:
    types = players.events.type.vocabulary
    if "review" in types and players.items.are_games:
        yield ExclusionMask("reviewed", "the player reviewed it", players.count_events({"review"}).nonzero())
    if "dismiss" in types:
        dismissals = Dismissals.from_players(players, rules.dismissal_period)
        placement = rules.placement or SHOP_PLACEMENT
        is_counted = dismissals.match_placement(players.events, placement)
        if placement.casefold() == SHOP_PLACEMENT and not rules.dismiss_consumables:
            is_exempt = players.items.is_consumable[dismissals.items]
            if rules.placement is None:  # Where neither names a placement, nothing shows that this list is a shop.
                is_exempt &= find_placed_events(players.events, dismissals.events)
            is_counted &= ~is_exempt
        coordinates = (dismissals.rows[is_counted], dismissals.items[is_counted])
        yield ExclusionMask("dismissed", "the player dismissed it", coordinates)
    if "impression" in types and rules.max_impressions is not None:
        impressions = players.count_events({"impression"}, since=players.now - rules.impression_period + 1)
        yield ExclusionMask(
            "max_impressions",
            "it has been shown enough",
            _get_coordinates(impressions, impressions.data >= rules.max_impressions),
        )


def _check_filters(players: Players, filters: Filters) -> Iterator[ExclusionMask]:
    items = players.items
    if filters.exclude:
        yield ExclusionMask("excluded", "the request excludes it", items.build_mask(filters.exclude))
    if filters.candidates is not None:
        yield ExclusionMask("candidates", "it is not a candidate of the request", ~items.build_mask(filters.candidates))
    for tag in filters.tags:
        yield ExclusionMask("tags", f"it lacks the tag {tag}", ~items.match_tag(tag))
    if filters.any_tags:
        has_tag = np.logical_or.reduce([items.match_tag(tag) for tag in filters.any_tags])
        yield ExclusionMask("any_tags", f"it has none of the tags {', '.join(filters.any_tags)}", ~has_tag)
    for tag in filters.without_tags:
        yield ExclusionMask("without_tags", f"it has the tag {tag}", items.match_tag(tag))
    for condition in parse_conditions(filters.item_conditions, "item_conditions"):
        reason = f"its {condition.field} does not meet the request's condition"
        if condition.field.lower() in PRICE_FIELDS:
            for rows, table, now in iter_price_groups(players):
                yield ExclusionMask("item_conditions", reason, ~match_condition(items, condition, now, table), rows)
        else:
            is_match = match_condition(items, condition, get_broadcast_times(players), items.own_prices)
            yield ExclusionMask("item_conditions", reason, ~is_match)
    if filters.min_price is not None or filters.max_price is not None:
        yield from check_price_limits(players, filters.min_price, filters.max_price, filters.currency)
    elif filters.currency:
        yield from check_currency(players, filters.currency)


def _get_coordinates(matrix: Sparse, mask: Mask) -> Coordinates:
    """Return the coordinates of the stored entries of `matrix` for which `mask` is True."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))[mask], matrix.indices[mask]


def _find_complete_sets(holdings: Sparse, sets: ItemSets) -> Coordinates:
    """Return the (player, item) coordinates where the player holds every member of the item's non-empty set."""
    held_entries, entries = list_row_entries(sets.members, holdings.indices)
    holders = holdings.indptr.searchsorted(held_entries, side="right") - 1
    keys, counts = np.unique(holders * len(sets.counts) + sets.members.indices[entries], return_counts=True)
    rows, items = np.divmod(keys, len(sets.counts))
    is_complete = counts == sets.counts[items]
    return rows[is_complete], items[is_complete]

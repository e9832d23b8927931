"""The inputs of a ranked list: the players, the catalogue, the model, the time and the operator's rules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from graphrec.campaigns.definition import Campaign
from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.catalogue import Catalogue
from graphrec.domain.eligibility import Filters, Rules, apply_filters, compute_eligibility, iter_exclusions
from graphrec.domain.items import Items
from graphrec.domain.offer_terms import OfferTermsBuilder
from graphrec.domain.player_fields import PlayerFields
from graphrec.domain.players import Players
from graphrec.domain.spending import compute_capped_spending
from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import InputError, NotFoundError, UnavailableError
from graphrec.experiments.enrollment import ArmAssignment
from graphrec.experiments.overrides import OWN_SHOP
from graphrec.learning.strategy import Scores
from graphrec.ranking.exploration import Exploration
from graphrec.ranking.live_demand import LiveDemand
from graphrec.ranking.merchandising import BoundMerchandising, Merchandising
from graphrec.ranking.revenue import build_revenue_tier
from graphrec.ranking.top_n import Insertion, RankedLists, Tier
from graphrec.request_types import VISITOR_ID, RankingQuery, RecommendationRequest, Removal
from graphrec.serving.custom_strategies import PrefetchedQuery
from graphrec.serving.demand_tracker import DemandSource
from graphrec.serving.model_cache import ModelCache
from graphrec.serving.shop_policy import ShopPolicies, ShopPolicy
from graphrec.settings import Settings
from graphrec.store.friends import FriendReader
from graphrec.store.graph import Graph
from graphrec.store.histories import HistoryArrays


@dataclass(frozen=True)
class ServingSnapshot:
    """The catalogue, the model, the settings and the campaigns at the time when a batch of requests was read."""

    catalogue: Catalogue
    model_cache: ModelCache
    settings: Settings
    write_count: int | None
    """The graph's count of writes, or None if Neo4j was unavailable."""
    friend_reader: FriendReader | None = None
    """None if the players that were read have no friends."""
    campaigns: tuple[Campaign, ...] = ()
    demand_source: DemandSource | None = None
    graph: Graph | None = None
    """The connection that the batch was read through. None if Neo4j was unavailable, or outside a request."""
    prefetched_query: PrefetchedQuery | None = None
    """The Cypher strategy of a single request, which was started before its player was read."""

    def get_items(self, game: str | None) -> Items:
        """Return the props of `game`, or with None the games. Raise `NotFoundError` for an unknown game."""
        items = self.catalogue.games if game is None else self.catalogue.get_props(game)
        if items is None:
            raise NotFoundError(f"There is no game {game!r}. Load its props or its events first.")
        return items

    def get_policies(self, items: Items) -> ShopPolicies:
        """Return the policies of the catalogue `items`. They are compiled once, and shared between requests."""
        inputs = items, self.settings, self.campaigns
        return self.model_cache.get_cached_value(("policies", items.game), inputs, lambda: ShopPolicies(*inputs))

    def get_demand(self, items: Items, now: int) -> LiveDemand | None:
        """Return the live demand in `items` at `now`. None if there is no trained default, or the settings use none."""
        launches = self.settings.launches
        is_used = launches.follow_demand or launches.exploration_share > 0
        return self.demand_source(self.model_cache, items, now) if self.demand_source and is_used else None

    def list_strategies(self, query: RankingQuery) -> list[str]:
        """Return the strategy of `query`, and then each that a campaign may put in its place."""
        campaigns = self.get_policies(self.get_items(query.game)).schedule.campaigns
        names = [campaign.overrides.query.get("strategy") for campaign in campaigns if query.strategy == "default"]
        return list(dict.fromkeys([query.strategy, *(name for name in names if name not in (None, OWN_SHOP))]))


@dataclass(frozen=True)
class RequestContext:
    """Some players, one to a row, who are ranked together against one snapshot. Values are computed on first use.

    The rows share the catalogue, the time, the strategy and the objective of `query`. Each may have its own filters,
    placement, properties and policy. No campaign applies to a new context: `split_by_policy` returns those that have.
    """

    snapshot: ServingSnapshot
    histories: HistoryArrays
    """In a context that was selected from another, these include the players of the other's rows."""
    query: RankingQuery
    requests: Sequence[RecommendationRequest] = ()
    """Each row's own request. Empty if all rows have `query`."""
    row_policies: Sequence[ShopPolicy] = ()
    """Each row's policy. Empty if all have that of the settings alone."""
    requested_query: RankingQuery | None = None
    """The first row's own query, if an arm or a campaign has changed the rows' queries. It serves if `query` cannot."""

    @cached_property
    def items(self) -> Items:
        """The catalogue that the query ranks."""
        return self.snapshot.get_items(self.query.game)

    @cached_property
    def now(self) -> int:
        """The time of the request, in microseconds since the epoch."""
        return get_timestamp() if self.query.now is None else self.query.now

    @cached_property
    def players(self) -> Players:
        """The players' histories and holdings in this catalogue, as of `now`."""
        players = self.histories.to_players(self.items, self.now)
        friend_reader = self.snapshot.friend_reader
        return friend_reader.attach_friends(players) if friend_reader else players

    @cached_property
    def player_fields(self) -> PlayerFields:
        """The values that conditions on players test, and the real-money payments in all catalogues."""
        return PlayerFields(self.players, self.histories.events, self.snapshot.catalogue)

    @cached_property
    def queries(self) -> Sequence[RankingQuery]:
        """Each row's own query."""
        return [request.query for request in self.requests] or [self.query] * len(self.players)

    @cached_property
    def policies(self) -> Sequence[ShopPolicy]:
        """The rules and the merchandising of each row."""
        return self.row_policies or [self.snapshot.get_policies(self.items).get_policy(None, b"")] * len(self.players)

    @property
    def policy(self) -> ShopPolicy:
        """The policy of the first row."""
        return self.policies[0]

    @property
    def shows_own_shop(self) -> bool:
        """Whether the holdout, an arm or a campaign gives the players the studio's own shop in place of a list."""
        return self.requested_query is not None and self.query.strategy == OWN_SHOP != self.requested_query.strategy

    def split_by_campaigns(self) -> list[tuple[Ints, RequestContext]]:
        """Return the result of `split_by_policy` outside the holdout and any experiment.

        The players to whom a campaign shows the studio's own shop get no list, and are left out.
        """
        groups = self.split_by_policy([None] * len(self.players))
        return [(rows, context) for rows, context in groups if not context.shows_own_shop]

    def split_by_policy(self, assignments: Sequence[ArmAssignment | None]) -> list[tuple[Ints, RequestContext]]:
        """Apply each row's campaigns and entry of `assignments`, which may change its strategy and objective.

        Return (row indices, their context) for each group of rows that can be ranked together.
        """
        policies = self._find_policies(assignments)
        own_queries = self.queries
        queries = [policy.override_query(query) for policy, query in zip(policies, own_queries, strict=True)]
        rows_by_key = defaultdict(list)
        for row, (query, own_query) in enumerate(zip(queries, own_queries, strict=True)):
            rows_by_key[query.strategy, query.by, query is own_query or (own_query.strategy, own_query.by)].append(row)
        groups = []
        for rows in rows_by_key.values():
            query, own_query = queries[rows[0]], own_queries[rows[0]]
            context = RequestContext(
                self.snapshot,
                self.histories,
                query,
                self.requests and [self.requests[row] for row in rows],
                [policies[row] for row in rows],
                None if query is own_query else own_query,
            )
            row_indices = np.array(rows)
            groups.append((row_indices, self._share_players(context, row_indices)))
        return groups

    def select_rows(self, rows: Sequence[int]) -> RequestContext:
        """Return the context of the ascending, distinct `rows`."""
        if len(rows) == len(self.players):
            return self
        own_query = self.queries[rows[0]]
        context = RequestContext(
            self.snapshot,
            self.histories,
            replace(own_query, strategy=self.query.strategy, by=self.query.by),
            self.requests and [self.requests[row] for row in rows],
            [self.policies[row] for row in rows],
            self.requested_query and own_query,
        )
        computed_masks = vars(self).keys() & {"eligible_mask", "_unfiltered_mask"}
        vars(context).update({name: vars(self)[name][rows] for name in computed_masks})
        return self._share_players(context, np.array(rows))

    def restore_query(self) -> RequestContext:
        """Return this context with the request's own strategy and objective, for a list that starts from items."""
        if self.requested_query is None or self.shows_own_shop:
            return self
        context = replace(self, query=self.requested_query, requested_query=None)
        return self._share_players(context, np.arange(len(self.players)))

    @cached_property
    def eligible_mask(self) -> Mask:
        """[players, items]: which items each player may be offered."""
        return apply_filters(self.players, self._unfiltered_mask, self._filters)

    def compute_copy_eligibility(self, copies: Players) -> Mask:
        """Return [copies, items] for `copies` of the only player. All have that player's policy and spending."""
        spent, max_payment = (
            None if values is None else values.repeat(len(copies)) for values in (self._spending, self._max_payment)
        )
        return compute_eligibility(copies, self._rules, self._filters, spent, max_payment)

    @property
    def tiers(self) -> list[Tier]:
        """The query's strategy, followed by its fallbacks."""
        return self._tiers_and_warnings[0]

    @property
    def warnings(self) -> tuple[str, ...]:
        """Why the strategy of an arm or a campaign cannot serve, if that is so."""
        return self._tiers_and_warnings[1] if self.requested_query and not self.shows_own_shop else ()

    def rank_items(
        self, n: int, tiers: Sequence[Tier] | None = None, candidates: Mask | None = None, use_pins: bool = True
    ) -> RankedLists:
        """Return each player's top `n` eligible items, by `tiers` if given. `candidates` restricts them.

        It is [items] or [players, items]. With neither, the default's lists may explore a new item.
        """
        mask = self.eligible_mask if candidates is None else self.eligible_mask & candidates
        insertion = self._build_exploration() if tiers is None and candidates is None else None
        tiers = self.tiers if tiers is None else tiers
        merchandising = [policy.get_merchandising(use_pins, limits_editions=True) for policy in self.policies]
        return self._build_lists(mask, tiers, _collapse_values(merchandising), n, insertion)

    def build_strategy_tiers(self, strategy: str) -> list[Tier]:
        """Return the tier of `strategy`, followed by its fallbacks. The trained default follows live demand."""
        snapshot = self.snapshot
        first, *fallbacks = snapshot.model_cache.build_tiers(self.items, strategy, snapshot.write_count)
        if first.strategy == "default" and snapshot.settings.launches.follow_demand and self._demand:
            first = first._replace(scorer=self._demand.wrap_scorer(first.scorer))
        elif snapshot.prefetched_query and snapshot.prefetched_query.strategy == first.strategy:
            first = first._replace(scorer=snapshot.prefetched_query.bind_items(self.items))
        return [first, *fallbacks]

    def order_items(self, item_indices: Ints) -> RankedLists:
        """Return the only player's list of all the distinct `item_indices`, for which `list_removals` found no rule.

        Unlike `rank_items`, it keeps every edition of an item.
        """
        mask = np.zeros((1, len(self.items)), dtype=bool)
        mask[0, item_indices] = True
        if self.shows_own_shop:
            merchandising = BoundMerchandising(Merchandising(), self.items, limits_editions=False)
        else:
            merchandising = self.policy.get_merchandising(use_pins=True, limits_editions=False)
        return self._build_lists(mask, self.tiers, merchandising, len(item_indices))

    def list_removals(self, item_indices: Ints) -> list[tuple[Removal, ...]]:
        """Return, for each of `item_indices`, the rules that exclude that item for the only player."""
        removals: list[tuple[Removal, ...]] = [()] * len(item_indices)
        for exclusion in iter_exclusions(self.players, self._rules, self._filters, self._spending, self._max_payment):
            removal = Removal(exclusion.rule, exclusion.reason)
            for position in np.flatnonzero(exclusion.find_excluded(item_indices)).tolist():
                removals[position] += tuple(
                    self.policy.attribute_removal(removal, self.items.ids[item_indices[position]])
                )
        return removals

    @cached_property
    def terms_builder(self) -> OfferTermsBuilder:
        """Computes each offer's price, purchase limit and end for one of `players`."""
        keys = self._policy_keys
        end_times = {key: key[0].compute_end_times(self.player_fields, key[1], self.now) for key in set(keys)}
        return OfferTermsBuilder(self.players, self._rules, self._unfiltered_mask, [end_times[key] for key in keys])

    def _find_policies(self, assignments: Sequence[ArmAssignment | None]) -> list[ShopPolicy]:
        policies = self.snapshot.get_policies(self.items)
        masks = [b""] * len(assignments)
        if policies.schedule.campaigns:
            placements = [query.placement for query in self.queries]
            masks = [
                mask.tobytes() for mask in policies.schedule.match_players(self.player_fields, placements, self.now)
            ]
        return [
            policies.get_policy(assignment, b"" if assignment and assignment.overrides.shows_own_shop else mask)
            for assignment, mask in zip(assignments, masks, strict=True)
        ]

    def _share_players(self, context: RequestContext, rows: Ints) -> RequestContext:
        """Return `context`, with its cached players set to the ascending, distinct `rows` of this one's."""
        fields = self.player_fields if len(rows) == len(self.players) else self.player_fields.select_rows(rows)
        vars(context).update(items=self.items, now=self.now, players=fields.players, player_fields=fields)
        return context

    @cached_property
    def _demand(self) -> LiveDemand | None:
        return self.snapshot.get_demand(self.items, self.now)

    def _build_exploration(self) -> Insertion | None:
        settings = self.snapshot.settings
        share, since = settings.launches.exploration_share, self.now - settings.launches.exploration_period
        is_visitor = VISITOR_ID in self.players.profiles.id.vocabulary  # All visitors would share one draw.
        if is_visitor or not (share and self.tiers[0].strategy == "default" and self._demand):
            return None
        exploration = Exploration.from_demand(self._demand, self.items, since, share, settings.seed)
        return exploration.to_insertion() if exploration else None

    def _build_lists(
        self,
        mask: Mask,
        tiers: Sequence[Tier],
        merchandising: BoundMerchandising | Sequence[BoundMerchandising],
        n: int,
        insertion: Insertion | None = None,
    ) -> RankedLists:
        wording = self.snapshot.settings.get_event_wording(self.items.game)
        properties = self.query.properties
        return RankedLists(
            self.players, mask, tiers, merchandising, n, properties, self.terms_builder, wording, insertion
        )

    @cached_property
    def _tiers_and_warnings(self) -> tuple[list[Tier], tuple[str, ...]]:
        if self.shows_own_shop:
            return [Tier(OWN_SHOP, _score_equally)], ()
        try:
            return self._build_tiers(self.query), ()
        except (NotFoundError, UnavailableError, InputError) as error:  # A rollback may have removed the strategy.
            if self.requested_query is None:
                raise
            return self._build_tiers(self.requested_query), (str(error),)

    def _build_tiers(self, query: RankingQuery) -> list[Tier]:
        tiers = self.build_strategy_tiers(query.strategy)
        if query.by != "revenue" or tiers[0].strategy != query.strategy:
            return tiers
        revenue_tier = build_revenue_tier(tiers[0])

        def score_revenue_if_calibrated(players: Players, eligible: Mask) -> Scores:
            try:
                return revenue_tier.scorer(players, eligible)
            except InputError:
                return tiers[0].scorer(players, eligible)

        is_own_query = query is (self.requested_query or self.query)
        return [revenue_tier if is_own_query else Tier(query.strategy, score_revenue_if_calibrated), *tiers]

    @cached_property
    def _policy_keys(self) -> list[tuple[ShopPolicy, str | None]]:
        """The policy and the placement of each row."""
        return [(policy, query.placement) for policy, query in zip(self.policies, self.queries, strict=True)]

    @cached_property
    def _row_rules(self) -> list[Rules]:
        return [policy.get_rules(placement) for policy, placement in self._policy_keys]

    @cached_property
    def _rules(self) -> Rules | Sequence[Rules]:
        return _collapse_values(self._row_rules)

    @cached_property
    def _filters(self) -> Filters | Sequence[Filters]:
        return _collapse_values([query.filters for query in self.queries])

    @cached_property
    def _unfiltered_mask(self) -> Mask:
        return compute_eligibility(self.players, self._rules, None, self._spending, self._max_payment)

    @cached_property
    def _spending(self) -> Floats | None:
        """[players]: spending in the cap's period, on games and every game's props. None if no player has a cap."""
        limits = [(rules.spending_cap, rules.spending_period) for rules in self._row_rules]
        totals = {limit: compute_capped_spending(self.player_fields, *limit) for limit in set(limits)}
        if all(spent is None for spent in totals.values()):
            return None
        return np.array([0.0 if (spent := totals[limit]) is None else spent[row] for row, limit in enumerate(limits)])

    @property
    def _max_payment(self) -> Floats | None:
        is_used = any(rules.max_price_ratio is not None for rules in self._row_rules)
        return self.player_fields.max_payment if is_used else None


def _collapse_values[Value](values: Sequence[Value]) -> Value | Sequence[Value]:
    """Return the one object that all of `values` are, or else `values`."""
    return values[0] if values and all(value is values[0] for value in values) else values


def _score_equally(players: Players, eligible: Mask) -> Scores:
    return Scores(np.zeros(eligible.shape), lambda *_: [])

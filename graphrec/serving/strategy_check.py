"""Whether a strategy's name can serve, for the experiments and campaigns that store one."""

from graphrec.errors import InputError
from graphrec.request_types import EMPTY_VISITOR_RECORDS, RankingObjective, RankingQuery
from graphrec.serving.context import RequestContext, ServingSnapshot


def check_strategy(snapshot: ServingSnapshot, game: str | None, strategy: str, by: RankingObjective = "chance") -> None:
    """Raise unless `strategy` can rank the props of `game`, or with None the games, by the objective `by`.

    An unknown or untrained strategy raises `NotFoundError`. A Cypher query with a faulty plan, a plug-in that cannot
    be loaded, and a strategy that gives no probabilities for `by="revenue"` raise `InputError`.
    """
    items = snapshot.get_items(game)
    model_cache = snapshot.model_cache
    model_cache.check_strategy(items, strategy)
    if model_cache.is_cypher_strategy(strategy):
        if by == "revenue":
            raise InputError(f"The Cypher strategy {strategy!r} gives no probabilities, so it cannot rank by revenue.")
    elif by == "revenue":
        if not model_cache.has_model(items.game, strategy):
            raise InputError(f"Ranking by revenue takes a model of {strategy!r}. Run `graphrec train`.")
        query = RankingQuery(items.game, strategy, by)
        RequestContext(snapshot, EMPTY_VISITOR_RECORDS.to_arrays(), query).rank_items(1)

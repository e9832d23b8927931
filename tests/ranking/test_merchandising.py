import numpy as np

from graphrec.domain.item_row import Item
from graphrec.ranking.merchandising import BoundMerchandising, Merchandising, ShallowRankingError
from tests.support.builders import make_games

ITEM_COUNT = 300


def compute_reference_list(ranking, factors, studios, limit, n):
    boosted = sorted(enumerate(ranking, 1), key=lambda entry: (entry[0] / factors[entry[1]], -factors[entry[1]]))
    accepted, demoted = [], []
    for _, item in boosted:
        is_over_limit = limit and sum(studios[other] == studios[item] for other in accepted) >= limit
        (demoted if is_over_limit else accepted).append(item)
        if len(accepted) == n:
            break
    return (accepted + demoted)[:n]


def test_a_shallow_ranking_gives_the_list_of_the_whole_ranking_or_asks_for_more():
    rng = np.random.default_rng(0)
    outcomes = set()
    for studio_count in (2, 8, 50):
        studios = rng.integers(studio_count, size=ITEM_COUNT).tolist()
        items = make_games(*(Item(f"{index:03}", tags={"studio": (str(id),)}) for index, id in enumerate(studios)))
        for _ in range(30):
            factors = rng.choice([0.5, 1, 1, 1, 3], ITEM_COUNT).tolist()
            limit, n, ranking = int(rng.integers(3)), int(rng.integers(1, 12)), rng.permutation(ITEM_COUNT)
            boosts = dict(zip(items.ids, factors, strict=True))
            merchandising = BoundMerchandising(Merchandising((), boosts, {"studio": limit} if limit else {}), items)
            merchandising = merchandising.shallow_variant or merchandising
            depth = merchandising.get_ranking_depth(n)
            assert depth < ITEM_COUNT
            try:
                order = merchandising.rerank_items(ranking[:depth], 0, n)
            except ShallowRankingError:
                outcomes.add("too shallow")
            else:
                outcomes.add("limited" if limit else "boosted")
                assert ranking[order].tolist() == compute_reference_list(ranking.tolist(), factors, studios, limit, n)
    assert outcomes == {"too shallow", "limited", "boosted"}

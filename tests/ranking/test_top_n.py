import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from graphrec.domain.item_row import Item
from graphrec.domain.reasons import create_reason
from graphrec.learning.strategy import Scores
from graphrec.ranking.fallback import assign_zero_scores
from graphrec.ranking.merchandising import BoundMerchandising, Merchandising
from graphrec.ranking.top_n import RankedLists, Tier
from tests.support.builders import make_games, make_players

ITEMS = make_games(*(Item(id, tags={"studio": ("odd" if n % 2 else "even",)}) for n, id in enumerate("abcdefgh")))
PLAYERS = make_players(ITEMS, [], [{"id": id} for id in "pqr"])


def build_lists(values, eligible, n, **merchandising):
    def score_items(tier_players, _):
        return Scores(
            values[tier_players.profiles.id.codes],
            lambda row, item: [create_reason("custom", text=f"{tier_players.profiles.id[row]}{item}")],
        )

    tiers = [Tier("model", score_items), Tier("catalogue", assign_zero_scores)]
    return RankedLists(PLAYERS, eligible, tiers, BoundMerchandising(Merchandising(**merchandising), ITEMS), n)


def get_item_order(n=8, **merchandising):
    descending_scores = np.tile(-np.arange(8.0), (3, 1))
    return "".join(
        offer.id
        for offer in build_lists(descending_scores, np.ones((3, 8), bool), n, **merchandising).build_offers(0, n)
    )


def test_a_boost_divides_the_rank_of_an_item_or_a_tag():
    assert get_item_order(n=4, boosts={"h": 4}) == "ahbc"
    assert get_item_order(boosts={"a": 0.3}) == "bcadefgh"
    assert get_item_order(n=4, boosts={"studio:odd": 10}) == "bdfh"


def test_a_per_tag_limit_demotes_items_and_counts_pins():
    assert get_item_order(max_per={"Studio": 1}, pins=("c",)) == "cbadefgh"


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    values=arrays(float, (3, 8), elements=st.sampled_from([-np.inf, np.nan, -1.0, 0.0, 2.0])),
    eligible=arrays(bool, (3, 8)),
    n=st.integers(1, 10),
    merchandising=st.fixed_dictionaries(
        {}, optional={"pins": st.just(("g", "b")), "boosts": st.just({"e": 3}), "max_per": st.just({"studio": 1})}
    ),
)
def test_any_list_is_full_and_eligible_and_names_each_items_strategy(values, eligible, n, merchandising):
    ranked_lists = build_lists(values, eligible, n, **merchandising)
    for row, player in enumerate("pqr"):
        offers = ranked_lists.build_offers(row, n)
        items = ITEMS.find_indices(offer.id for offer in offers)
        assert len(set(items)) == len(items) == min(n, eligible[row].sum())
        assert eligible[row, items].all()
        for offer, item in zip(offers, items, strict=True):
            expected_tier = "model" if np.isfinite(values[row, item]) else "catalogue"
            assert offer.strategy == ("pinned" if offer.id in merchandising.get("pins", ()) else expected_tier)
            assert offer.strategy != "model" or offer.reasons[0] == f"{player}{item}"
        if not merchandising:
            assert [offer.score for offer in offers] == sorted((offer.score for offer in offers), reverse=True)


def test_each_row_of_a_batch_has_its_own_merchandising_and_page():
    settings = [{"pins": ("c",)}, {"boosts": {"h": 4}}, {"max_per": {"studio": 1}, "pins": ("d", "b")}]
    merchandising = [BoundMerchandising(Merchandising(**entry), ITEMS) for entry in settings]
    scores = Scores(np.tile(-np.arange(8.0), (3, 1)), lambda row, item: [create_reason("custom", text=f"{row}{item}")])
    lists = RankedLists(PLAYERS, np.ones((3, 8), bool), [Tier.from_scores("model", scores)], merchandising, 4)
    pages = lists.build_offer_lists([(2, 0, 4, ()), (0, 0, 9, ()), (1, 1, 3, ["studio"])])
    assert ["".join(offer.id for offer in page) for page in pages] == ["dbac", "cabd", "hb"]
    assert [offer.reasons for offer in pages[2]] == [("17", "Promoted by the shop"), ("11",)]
    assert pages[2][0].properties == {"studio": ["odd"]}

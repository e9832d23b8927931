import numpy as np
import pytest

from graphrec.domain.eligibility import Filters, Rules, compute_eligibility, iter_exclusions
from graphrec.domain.item_row import Item
from graphrec.learning.strategy import Scores
from graphrec.ranking.merchandising import BoundMerchandising, Merchandising
from graphrec.ranking.top_n import RankedLists, Tier
from tests.domain.test_eligibility import get_eligible_ids
from tests.support.builders import make_event, make_games, make_players, make_props

GAMES = make_games(
    Item("base", contains=("manual",)),
    Item("remaster", edition_of=("base",)),
    Item("boxed", edition_of=("remaster",), contains=("base",)),
    Item("deluxe", edition_of=("base",), contains=("base", "maps")),
    Item("gold", edition_of=("base",), contains=("deluxe", "finale")),
    Item("maps", requires=("base",)),
    Item("finale", requires=("base",)),
    Item("manual", hidden=True),
    Item("other"),
)


@pytest.mark.parametrize(
    ("owned_ids", "expected_ids"),
    [
        ([], {"base", "remaster", "boxed", "deluxe", "gold", "other"}),
        (["base"], {"deluxe", "gold", "maps", "finale", "other"}),
        (["remaster"], {"deluxe", "gold", "maps", "finale", "other"}),
        (["remaster", "maps"], {"gold", "finale", "other"}),
        (["deluxe"], {"gold", "finale", "other"}),
        (["base", "maps", "finale"], {"other"}),
        (["gold"], {"other"}),
    ],
)
def test_an_owner_is_offered_only_the_editions_that_contain_more(owned_ids, expected_ids):
    assert get_eligible_ids(GAMES, [make_event("purchase", id) for id in owned_ids]) == expected_ids


def test_editions_are_removed_for_their_owner_alone_and_the_rule_is_named():
    players = make_players(GAMES, [make_event("purchase", "remaster"), make_event("view", "base", player="q")])
    base = GAMES.get_index("base")
    assert compute_eligibility(players)[:, base].tolist() == [False, True]
    exclusions = iter_exclusions(players.select_rows(np.array([0])), Rules(), Filters(), None)
    rules = [exclusion.rule for exclusion in exclusions if exclusion.find_excluded(np.array([base]))[0]]
    assert rules == ["edition_owned"]


def test_a_refund_brings_back_the_other_editions():
    assert "base" in get_eligible_ids(GAMES, [make_event("purchase", "remaster"), make_event("refund", "remaster")])


def test_an_edition_of_a_prop_that_grants_a_consumable_stays_an_upgrade():
    props = make_props(
        Item("pass"),
        Item("plain", edition_of=("pass",)),
        Item("premium", edition_of=("pass",), contains=("potion",)),
        Item("potion", kind="consumable"),
    )
    events = [make_event("purchase", "pass"), make_event("purchase", "potion")]
    assert get_eligible_ids(props, events) == {"premium", "potion"}


@pytest.mark.parametrize("seed", range(10))
def test_a_list_has_the_best_ranked_edition_of_each_game_and_is_as_long_as_it_can_be(seed):
    rng = np.random.default_rng(seed)
    families = [index if index < 8 else int(rng.integers(4)) for index in range(24)]
    games = make_games(
        *(
            Item(f"{index:02}", edition_of=(f"{family:02}",) * (family != index))
            for index, family in enumerate(families)
        )
    )
    players = make_players(games, [make_event("login", player=player) for player in "abc"])
    eligible = rng.random((3, 24)) < 0.7
    first_values = np.where(rng.random((3, 24)) < 0.2, 2 + rng.random((3, 24)), -np.inf)
    second_values = rng.random(24)
    tiers = [
        Tier("first", lambda *_: Scores(first_values, lambda *_: [])),
        Tier("second", lambda rows, _: Scores(np.tile(second_values, (len(rows), 1)), lambda *_: [])),
    ]
    for n in (1, 5, 24):
        lists = RankedLists(players, eligible, tiers, BoundMerchandising(Merchandising(), games), n)
        for row in range(3):
            best_by_family = {}
            for item in np.argsort(-np.maximum(first_values[row], second_values)):
                if eligible[row, item]:
                    best_by_family.setdefault(families[item], f"{item:02}")
            assert [offer.id for offer in lists.build_offers(row, n)] == list(best_by_family.values())[:n]


def test_a_pinned_edition_is_the_one_listed():
    players = make_players(GAMES, [])
    tier = Tier("any", lambda *_: Scores(np.ones((1, len(GAMES))), lambda *_: []))
    merchandising = BoundMerchandising(Merchandising(pins=("gold", "base")), GAMES)
    lists = RankedLists(players, compute_eligibility(players), [tier], merchandising, 10)
    assert [offer.id for offer in lists.build_offers(0, 10)] == ["gold", "other"]

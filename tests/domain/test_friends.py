"""Which items of which friends count, in serving and under splits and cutoffs."""

import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.learning.splits import split_after_first_items, split_by_player, split_by_time
from tests.support.builders import DAY, make_event, make_games, make_players, make_props
from tests.support.friends import add_friends, get_friend_counts

GAMES = make_games(*map(Item, "abcd"), Item("bundle", contains=("a", "b")), Item("rental", duration=DAY))


def make_friend_pair(items, friend_events):
    """Return the player `a-player`, who is row 0, and their friend with `friend_events`."""
    events = [make_event(type, item, player="friend", **dict(columns)) for type, item, *columns in friend_events]
    return add_friends(make_players(items, events, [{"id": "a-player"}]), [("a-player", "friend")])


@pytest.mark.parametrize(
    ("friend_events", "expected_ids"),
    [
        ([("purchase", "a"), ("play", "a"), ("play", "b"), ("view", "c"), ("favourite", "d")], ["a", "b"]),
        ([("purchase", "a"), ("play", "a"), ("refund", "a")], []),
        ([("purchase", "a"), ("refund", "a"), ("purchase", "a")], ["a"]),
        ([("purchase", "a"), ("sell", "a"), ("purchase", "rental")], []),
        ([("purchase", "a"), ("purchase", "bundle")], ["a", "b", "bundle"]),
        ([("purchase", "a"), ("purchase", "bundle"), ("refund", "bundle")], ["a"]),
        ([("inventory", "a", ("quantity", 1)), ("purchase", "b"), ("inventory", "b", ("quantity", 0))], ["a"]),
    ],
)
def test_a_friend_counts_once_for_each_game_that_they_own(friend_events, expected_ids):
    assert get_friend_counts(make_friend_pair(GAMES, friend_events)) == dict.fromkeys(expected_ids, 1)


@pytest.mark.parametrize(
    ("friend_events", "expected_counts"),
    [
        ([("purchase", "potion"), ("consume", "potion")], {"potion": 1}),
        ([("acquire", "potion")], {}),
        ([("purchase", "potion"), ("refund", "potion")], {}),
        ([("purchase", "potion"), ("purchase", "potion"), ("refund", "potion")], {"potion": 1}),
    ],
)
def test_a_prop_counts_if_a_purchase_of_it_is_not_refunded(friend_events, expected_counts):
    props = make_props(Item("potion", kind="consumable"))

    assert get_friend_counts(make_friend_pair(props, friend_events)) == expected_counts


def test_a_cutoff_sees_the_friendships_and_the_events_of_its_own_time():
    events = [
        make_event("purchase", "a", player="early", time=10),
        make_event("refund", "a", player="early", time=30),
        make_event("purchase", "b", player="early", time=20),
        make_event("purchase", "b", player="late", time=0),
    ]
    players = add_friends(make_players(GAMES, events, [{"id": "a"}]), [("a", "early", 0), ("a", "late", 25)])

    cutoffs = players.truncate_histories(np.zeros(4, int), np.array([9, 10, 20, 30]))

    assert [get_friend_counts(cutoffs, row) for row in range(4)] == [{}, {"a": 1}, {"a": 1, "b": 1}, {"b": 2}]
    assert get_friend_counts(split_by_time(players, 20).train) == {"a": 1, "b": 1}


def test_a_split_by_player_hides_what_friends_did_after_the_first_held_out_event():
    purchases = {("p", "a"): 10, ("p", "b"): 30, ("q", "c"): 20, ("q", "b"): 30, ("q", "d"): 40}
    events = [make_event("purchase", game, player=player, time=time) for (player, game), time in purchases.items()]
    players = add_friends(make_players(GAMES, events), [("p", "q")])

    assert get_friend_counts(split_by_player(players, np.array([True, False])).train) == {"c": 1}


def test_undated_games_that_are_held_out_are_hidden_from_friends():
    events = [make_event("purchase", game, player=player, time=None) for player in "pq" for game in "abcd"]
    players = add_friends(make_players(GAMES, events), [("p", "q")])

    train, test = split_after_first_items(players, np.array([False, True]), np.array([0, 1]), seed=0)

    [kept_game] = train.holdings[[1]].indices
    assert (test.holdings[[1]].nnz, get_friend_counts(train)) == (3, {GAMES.ids[kept_game]: 1})
    assert get_friend_counts(train.select_rows(np.array([1]))) == dict.fromkeys("abcd", 1)


def test_friends_of_friends_exclude_the_player_and_the_friends_and_weigh_mutual_friends():
    owners = {"a-player": "a", "x": "a", "y": "a", "both": "b", "one": "c"}
    events = [make_event("purchase", game, player=player) for player, game in owners.items()]
    pairs = [("a-player", "x"), ("a-player", "y"), ("x", "y"), ("x", "both"), ("y", "both"), ("y", "one")]

    items = add_friends(make_players(GAMES, events), pairs).select_rows(np.array([0])).friends.second_degree_items

    # x has three friends and y has four.
    total_weight = 3**-0.5 + 2 * 4**-0.5
    assert {GAMES.ids[game]: weight for game, weight in zip(items.counts.indices, items.weights, strict=True)} == {
        "b": pytest.approx((3**-0.5 + 4**-0.5) / total_weight),
        "c": pytest.approx(4**-0.5 / total_weight),
    }

"""The default models learn from friends where friends matter, and are unchanged where no player has any."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.learning.serialization import deserialize_value, serialize_value
from graphrec.strategies import TrainingOptions, fit_strategies
from tests.support.builders import HOUR, make_event, make_games, make_players, make_props
from tests.support.friends import add_friends

ROWS = [Item(f"item-{number:02}") for number in range(30)]
GROUP_COUNT, GROUP_SIZE = 50, 5


def make_group_members(items, extra_events=(), extra_pairs=()):
    """Return groups of friends. Each group buys its own three random items, one member an hour after the other."""
    rng = np.random.default_rng(0)
    events, pairs = [], []
    for group in range(GROUP_COUNT):
        members = [f"p{group:02}-{index}" for index in range(GROUP_SIZE)]
        pairs += [(first, second) for first in members for second in members if first < second]
        for step, item in enumerate(rng.choice(len(ROWS), 3, replace=False)):
            for index, member in enumerate(rng.permutation(members).tolist()):
                time = (20 * step + index) * HOUR
                events.append(make_event("purchase", ROWS[item].id, player=member, time=time))
                events += [] if items.are_games else [make_event("login", player=member, time=time - HOUR // 10)]
    return add_friends(make_players(items, [*events, *extra_events], [{"id": "new"}]), [*pairs, *extra_pairs])


@cache
def fit_default(make_items):
    options = TrainingOptions(budget_seconds=10, horizon=HOUR // 2)
    model = fit_strategies(make_group_members(make_items(*ROWS)), ["default"], options).models["default"]
    arrays = {}
    return deserialize_value(serialize_value(model, arrays), arrays)


def score_new_player(model, items, item_id):
    """Return the scores of a player without events, whose two friends have just bought `item_id`."""
    events = [make_event("purchase", item_id, player=friend, time=HOUR) for friend in ("x", "y")]
    players = make_group_members(items, events, [("new", "x"), ("new", "y")]).select_rows(np.array([0]))
    return model.bind_items(items)(players, np.ones((1, len(items)), dtype=bool)), players


@pytest.mark.parametrize(
    ("make_items", "expected_reason"),
    [(make_games, "2 of your friends own this"), (make_props, "2 of your friends bought this")],
)
def test_the_default_raises_what_friends_bought_after_training(make_items, expected_reason):
    items, model = make_items(*ROWS), fit_default(make_items)
    ranks = []
    for item in (3, 11, 26):
        scores, players = score_new_player(model, items, ROWS[item].id)
        friendless_scores = model.bind_items(items)(
            replace(players, friends=None), np.ones((1, len(items)), dtype=bool)
        )

        assert scores.reasons(0, item)[0] == expected_reason
        assert scores.values[0, item] > friendless_scores.values[0, item]
        assert "friend" not in str(friendless_scores.reasons(0, item))
        ranks.append(np.count_nonzero(scores.values[0] > scores.values[0, item]))
    assert max(ranks) < 3


@pytest.mark.parametrize("make_items", [make_games, make_props])
def test_a_row_does_not_depend_on_the_friends_of_its_batch(make_items):
    players = make_group_members(make_items(*ROWS), extra_pairs=[("p00-0", "p01-0")]).select_rows(np.arange(12))
    scorer = fit_default(make_items).bind_items(players.items)
    eligible = players.holdings.toarray() == 0

    batch_values = scorer(players, eligible).values

    for row in (0, 1, 11):
        single_values = scorer(players.select_rows(np.array([row])), eligible[[row]]).values
        np.testing.assert_array_equal(single_values[0], batch_values[row])


def test_a_game_added_after_training_ranks_by_the_share_of_friends_who_own_it():
    items = make_games(Item("added"), *ROWS)

    scores, _ = score_new_player(fit_default(make_games), items, "added")

    # Two of two friends, with the shrinkage of four, are one in three.
    assert np.count_nonzero(scores.values[0] > scores.values[0, 0]) == 2
    assert scores.reasons(0, 0) == ["2 of your friends own this"]


def test_friendships_among_other_players_leave_a_model_as_it_is_without_any():
    players = replace(make_group_members(make_games(*ROWS)), friends=None)
    serialized = []
    for training_players in (players, add_friends(players, [("stranger", "other")])):
        arrays = {}
        models = fit_strategies(training_players, ["default"], TrainingOptions(budget_seconds=10)).models
        serialized.append((serialize_value(models, arrays), [array.tobytes() for array in arrays.values()]))

    assert serialized[0] == serialized[1]

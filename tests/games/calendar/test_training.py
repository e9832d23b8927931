import numpy as np
import pytest

from graphrec.domain.eligibility import compute_eligibility
from graphrec.progress import ignore_progress
from graphrec.strategies import TrainingOptions, fit_strategies
from tests.support.builders import DAY, HOUR, MINUTE, make_event, make_games, make_players, split_sample_and_shards
from tests.support.calendar_store import END, GAMES, generate_events, get_player_id, make_game
from tests.support.friends import add_friends
from tests.support.synthetic_games import rank_unowned_ids

LAUNCH_BUYER_COUNT = 12


def make_launch_events(release_time):
    """Return the purchases of "hit" by a dozen racing players, from `release_time` to the end of the log."""
    times = np.linspace(release_time + MINUTE, END, LAUNCH_BUYER_COUNT).astype(np.int64).tolist()
    return [
        make_event("purchase", "hit", player=get_player_id("racing", number), time=time)
        for number, time in enumerate(times)
    ]


def make_launch_log(hours_before_training):
    """Return the store with two new games: a hit whose tags do not tell who buys it, and a racing game that flops."""
    time = END - hours_before_training * HOUR
    launches = make_game("hit", "unique", available_from=time), make_game("flop", "racing", available_from=time)
    return make_players(make_games(*GAMES, *launches), [*generate_events(), *make_launch_events(time)])


def compute_ranks(model, players, genre, game_id):
    """Return the game's rank, from 1, for 100 players of `genre` who did not buy the hit."""
    ids = [get_player_id(genre, LAUNCH_BUYER_COUNT + number) for number in range(100)]
    batch = players.select_rows(players.events.player.vocabulary.find_indices(ids))
    eligible = compute_eligibility(batch)
    values = np.where(eligible, model.bind_items(players.items)(batch, eligible).values, -np.inf)
    game = players.items.get_index(game_id)
    return (values >= values[:, [game]]).sum(axis=1)[eligible[:, game]]


@pytest.fixture(scope="module", params=[1, 72], ids=["an hour old", "three days old"])
def launch(request):
    players = make_launch_log(request.param)
    return players, fit_strategies(players, ["default"], TrainingOptions())


def test_a_launch_that_sells_is_in_its_natural_buyers_top_five_after_training(launch):
    players, result = launch
    ranks = {genre: compute_ranks(result.models["default"], players, genre, "hit") for genre in ("racing", "puzzle")}
    assert np.mean(ranks["racing"] <= 5) > 0.9
    assert np.mean(ranks["puzzle"] <= 5) < 0.5


def test_a_launch_is_raised_for_its_natural_buyers_where_nothing_else_has_a_time():
    launch_events = make_launch_events(END - HOUR)
    undated_events = [event | {"time": None} for event in generate_events()]
    players = make_players(make_games(*GAMES, make_game("hit", "unique")), [*launch_events, *undated_events])
    model = fit_strategies(players, ["default"], TrainingOptions(budget_seconds=0.01)).models["default"]
    assert np.mean(compute_ranks(model, players, "racing", "hit") <= 5) > 0.8
    assert np.mean(compute_ranks(model, players, "puzzle", "hit") <= 5) < 0.2


def test_a_launch_that_does_not_sell_is_not_raised(launch):
    players, result = launch
    assert np.median(compute_ranks(result.models["default"], players, "racing", "flop")) > 5


def test_the_current_hit_outranks_an_earlier_one_with_as_many_players(launch):
    players, result = launch
    earlier, current = (compute_ranks(result.models["default"], players, "puzzle", id) for id in ("puzzle0", "puzzle3"))
    assert np.median(current) == 1 < np.median(earlier)


def test_training_reports_its_dates_and_compares_with_trending(launch):
    _, result = launch
    notes = " ".join(result.notes)
    assert result.horizon == 28 * DAY
    assert "judged on the 28d after each of 4 earlier dates" in notes
    assert "trending," in notes.partition("chosen from")[2]


def test_a_players_scores_depend_neither_on_the_batch_nor_on_the_clock(launch):
    players, result = launch
    scorer = result.models["default"].bind_items(players.items)
    batch = players.select_rows(np.arange(20))
    alone = players.truncate_histories(np.array([7]), np.array([END + 400 * DAY]))
    np.testing.assert_array_equal(
        scorer(alone, compute_eligibility(alone)).values[0], scorer(batch, compute_eligibility(batch)).values[7]
    )


def test_a_player_who_is_eligible_for_nothing_has_no_scores(launch):
    players, result = launch
    eligible = np.zeros((1, len(players.items)), dtype=bool)
    scores = result.models["default"].bind_items(players.items)(players.select_rows(np.array([0])), eligible)
    assert np.isneginf(scores.values).all()


def test_the_calendar_learns_that_a_new_player_takes_what_their_friends_have():
    purchases = generate_events()[::8]
    followers = [event | {"player": f"new{n}", "time": event["time"] + 30 * DAY} for n, event in enumerate(purchases)]
    events = [event for event in (*generate_events(), *followers) if event["time"] < END]
    events.append(make_event("purchase", "sailing9", player="friend", time=END))
    friendships = [("newcomer", "friend"), *((f"new{n}", event["player"]) for n, event in enumerate(purchases))]
    players = add_friends(make_players(make_games(*GAMES), events, [{"id": "newcomer"}]), friendships)

    result = fit_strategies(players, ["default"], TrainingOptions())

    newcomer = players.select_rows(players.events.player.vocabulary.find_indices(["newcomer"]))
    scores = result.models["default"].bind_items(players.items)(newcomer, compute_eligibility(newcomer))
    assert result.horizon
    assert rank_unowned_ids(scores, newcomer)[0] == "sailing9"


def test_a_sample_with_shards_is_trained_by_the_calendar():
    sample, shards = split_sample_and_shards(make_launch_log(1))
    result = fit_strategies(sample, ["default"], TrainingOptions(budget_seconds=0.01), ignore_progress, shards)
    assert "after each of 2 earlier dates" in " ".join(result.notes)
    assert result.validation_ndcg > 0.2

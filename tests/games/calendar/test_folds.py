import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.games.calendar.folds import FoldCalendar
from graphrec.games.hybrids.content_blend import estimate_niche_weight, fit_mixture_weight
from graphrec.games.hybrids.weighted import WeightedHybrid
from graphrec.games.two_stage.candidates import fit_candidate_generators, fit_feature_scorers
from graphrec.games.two_stage.features import GameFeatureBuilder
from graphrec.games.two_stage.training_run import GameTrainingRun
from graphrec.progress import ignore_progress
from graphrec.strategies import get_strategy
from tests.support.builders import DAY, make_event, make_games, make_players, split_sample_and_shards
from tests.support.calendar_store import END, GAMES, generate_events, get_player_id
from tests.support.synthetic_games import build_game_dataset


def test_no_later_event_of_any_player_changes_a_folds_features():
    time = END - 28 * DAY
    calendar = FoldCalendar(14 * DAY, (time,))

    def compute_features(extra_events):
        sample, shards = split_sample_and_shards(make_players(make_games(*GAMES), [*generate_events(), *extra_events]))
        run = GameTrainingRun(sample, shards, [get_strategy("default", False)], 0, ignore_progress, 1, ())
        fold = calendar.build_fold(calendar.build_dataset(run.untuned_dataset), time, max_players=100)
        generators = fit_candidate_generators(fold.dataset)
        hybrid = WeightedHybrid(generators, dict.fromkeys(generators, 1.0))
        builder = GameFeatureBuilder.from_dataset(fold.dataset, hybrid, fit_feature_scorers(fold.dataset, generators))
        return builder.build_candidates(fold.interactions, fold.eligible).features

    def make_reviews(review_time):
        return [
            make_event("review", game, player=get_player_id("racing", number), time=review_time, value=5, text=text)
            for number in range(40)
            for game, text in (("horror7", "gloomy"), ("puzzle7", "gloomy"), ("sailing7", "calm"), ("racing7", "fast"))
        ]

    expected = compute_features([])
    np.testing.assert_array_equal(compute_features(make_reviews(END)), expected)
    assert not np.array_equal(compute_features(make_reviews(time - DAY)), expected)


def test_a_fold_holds_out_the_games_that_were_on_offer_and_were_chosen_within_the_horizon():
    items = make_games(*map(Item, "abc"), Item("unreleased", available_from=11 * DAY), Item("unseen", listed=False))
    purchases = [("old", "a", 10), ("old", "b", 11), ("old", "c", 18), ("new", "a", 17), ("early", "unreleased", 12)]
    events = [make_event("purchase", game, player=player, time=day * DAY) for player, game, day in purchases]
    events.append(make_event("purchase", "unseen", player="new", time=12 * DAY))

    fold = FoldCalendar(7 * DAY, ()).build_fold(build_game_dataset(make_players(items, events)), 10 * DAY, 100)

    def group_ids(matrix):
        return {
            fold.players.profiles.id[row]: [items.ids[game] for game in np.flatnonzero(values)]
            for row, values in enumerate(matrix)
        }

    assert group_ids(fold.relevance.toarray()) == {"old": ["b"], "new": ["a"]}
    assert group_ids(fold.eligible) == {"old": ["b", "c"], "new": ["a", "b", "c"]}


@pytest.mark.parametrize(("next_game", "expected"), [("sequel{}", 1), ("hit", 5 / 205 / 0.1)])
def test_content_counts_for_players_of_obscure_games_as_far_as_they_follow_it(next_game, expected):
    """A sequel has the probability 0.1. If none is bought, w maximizes `5 log(w) + 200 log(1 - 0.1 w)`."""
    series = [Item(f"{kind}{n}", tags={"series": (str(n),)}) for n in range(200) for kind in ("first", "sequel")]
    events = [make_event("purchase", "hit", player=f"other{n}", time=0) for n in range(200)]
    for n in range(200):
        events.append(make_event("purchase", f"first{n}", player=str(n), time=0))
        events.append(make_event("purchase", next_game.format(n), player=str(n), time=2 * DAY))
    dataset = build_game_dataset(make_players(make_games(Item("hit"), *series), events))

    weight = estimate_niche_weight(FoldCalendar(DAY, ()).build_fold(dataset, DAY, 200))

    assert weight == pytest.approx(expected, abs=0.01)


def test_the_niche_weight_is_low_where_ignored_neighbors_have_a_total_that_rounds_above_one():
    """w maximizes `5 log(w) + 95 log(1 - w)`. At w = 1, the rounding makes the probability negative."""
    totals = np.full(95, np.nextafter(np.float32(1), np.float32(2)))
    assert fit_mixture_weight(np.zeros(95), totals, np.full(95, 0.5)) == pytest.approx(0.05)


def test_dates_skip_a_window_with_few_players_and_the_gap_before_it():
    events = [make_event("purchase", "a", player=f"{day}-{n}", time=day * DAY) for day in range(100) for n in range(3)]
    events.append(make_event("purchase", "a", player="wrong clock", time=900 * DAY))
    interactions = build_game_dataset(make_players(make_games(Item("a")), events)).interactions
    assert FoldCalendar.from_interactions(interactions) == FoldCalendar(28 * DAY, (71 * DAY, 43 * DAY, 15 * DAY))


def test_a_log_of_one_day_has_no_calendar():
    events = [make_event("purchase", "a", player=str(number), time=number * DAY // 500) for number in range(500)]
    interactions = build_game_dataset(make_players(make_games(Item("a")), events)).interactions
    assert FoldCalendar.from_interactions(interactions) is None

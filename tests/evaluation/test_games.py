import numpy as np
import pytest

from graphrec.domain.eligibility import Rules
from graphrec.domain.item_row import Item
from graphrec.domain.players import Players
from graphrec.errors import InputError
from graphrec.evaluation.games import report as report_module
from graphrec.evaluation.games.report import evaluate_games
from graphrec.evaluation.games.similar import build_category_similarity, build_tag_similarity
from graphrec.evaluation.games.test_set import GameTestSet, split_games
from graphrec.evaluation.options import EvaluationOptions
from graphrec.games.content_features import TagFeatures
from graphrec.strategies import list_strategy_names
from tests.support.builders import DAY, make_event, make_games, make_players


def make_popularity_log(count=40) -> Players:
    """Return players who own a to d, and after the split buy `next`, the second most popular unowned game."""
    rows = [make_event("purchase", game, player=f"p{n}", time=DAY) for n in range(count) for game in "abcd"]
    rows += [make_event("purchase", "hit", player=f"early{n}", time=DAY) for n in range(3)]
    rows += [make_event("purchase", "next", player="early0", time=DAY)]
    rows += [make_event("purchase", "next", player=f"p{n}", time=9 * DAY) for n in range(count)]
    return make_players(make_games(*map(Item, [*"abcd", "hit", "next", "idle", "unsold"])), rows)


def make_random_log(dated) -> Players:
    """Return players with random libraries, on which only leakage can beat a random ranking."""
    random = np.random.default_rng(0)
    rows = [
        make_event(type, f"g{game}", player=f"p{n}", time=int(time) * DAY if dated else None, value=5)
        for n in range(150)
        for game, time in zip(random.choice(200, 10, replace=False), random.integers(100, size=10), strict=True)
        for type in ("purchase", "playtime")
    ]
    return make_players(make_games(*(Item(f"g{game}") for game in range(200))), rows)


def test_metrics_match_hand_computed_values():
    report = evaluate_games(make_popularity_log(), EvaluationOptions(["popular"]))
    assert report.everyone.players == 40
    assert {name: estimate.value for name, estimate in report.everyone.results["popular"].items()} == pytest.approx(
        {
            "NDCG@10": 1 / np.log2(3),
            "recall@10": 1,
            "precision@10": 0.1,
            "own picks": 2 / 4,
            "novelty": -np.log2(np.array([4, 2, 1, 1]) / 44).mean(),
            "coverage": 4 / 8,
        }
    )
    assert "Split by time" in report.notes[0]
    assert (report.cold_players.players, report.cold_games.players, report.playtime) == (0, 0, None)


@pytest.mark.parametrize("dated", [True, False])
def test_nothing_held_out_reaches_training_or_a_history(dated, monkeypatch):
    log = make_random_log(dated)
    training_sets: list[Players] = []
    fit = report_module.fit_strategies

    def record_and_fit(training_players, *arguments):
        training_sets.append(training_players)
        return fit(training_players, *arguments)

    monkeypatch.setattr(report_module, "fit_strategies", record_and_fit)
    report = evaluate_games(log, EvaluationOptions(["user-cf"]))

    test_set = GameTestSet.from_split(split_games(log, 0), Rules(), 1000, 0)
    all_types = set(log.events.type.vocabulary)
    in_training = training_sets[0].select_rows(test_set.players.profiles.id.get_codes_in(log.events.player.vocabulary))
    assert test_set.truth.nnz > 200
    assert not (test_set.truth * (in_training.count_events(all_types) + test_set.players.count_events(all_types))).nnz
    assert report.everyone.results["user-cf"]["recall@10"].high < 0.12
    assert ("Split by time" in report.notes[0]) == dated


def test_times_made_up_from_each_players_order_are_split_per_library():
    rows = [
        make_event("purchase", game, player=f"p{n}", time=(n + day) * DAY)
        for n in range(20)
        for day, game in enumerate("abcde")
    ]
    split = split_games(make_players(make_games(*map(Item, "abcde")), rows), seed=0)
    assert split.test.count_events({"purchase"}).toarray().tolist() == [[0, 0, 0, 0, 1]] * 20


def test_an_ineligible_game_is_neither_ranked_nor_in_the_ground_truth():
    def evaluate_with_block(blocked):
        return evaluate_games(
            make_popularity_log(), EvaluationOptions(["popular"], rules=Rules(frozenset({blocked})))
        ).everyone.results

    assert evaluate_with_block("hit")["popular"]["NDCG@10"].value == 1
    with pytest.raises(InputError, match="needs 10 players with a game to hold out, and there are 0"):
        evaluate_with_block("next")


def test_a_game_released_after_the_split_is_cold_and_is_found_by_its_tags():
    tags = {"tags": {"category": ("racing",)}}
    items = make_games(Item("old", **tags), Item("sequel", available_from=5 * DAY, **tags), *map(Item, "abcde"))
    rows = [make_event("purchase", "old", player=f"p{n}", time=DAY) for n in range(100)]
    rows += [make_event("purchase", "sequel", player=f"p{n}", time=9 * DAY) for n in range(20)]
    report = evaluate_games(make_players(items, rows), EvaluationOptions(["content"]))
    assert report.cold_games.players == report.cold_players.players == 20
    assert report.cold_games.results["content"]["NDCG@10"].value == 1
    assert report.similar.results.keys() == {"default", "hybridrank", "tag distance", "popular in category"}
    assert report.similar.results["tag distance"]["NDCG@10"].value == 1


def test_similar_games_are_judged_by_a_recall_that_popularity_cannot_win():
    random = np.random.default_rng(0)
    items = make_games(*(Item(f"g{game}", tags={"category": ("all", f"genre{game // 8}")}) for game in range(80)))
    # Everyone owns the first game of each genre, and four more of one genre.
    rows = [
        make_event("purchase", f"g{game}", player=f"p{n}", time=None)
        for n in range(200)
        for game in (*range(0, 80, 8), *(n % 10 * 8 + 1 + random.choice(7, 4, replace=False)))
    ]

    results = evaluate_games(make_players(items, rows), EvaluationOptions(["popular"])).similar.results

    default, popular = results["default"], results["popular in category"]
    assert results.keys() == {"default", "hybridrank", "item kNN", "tag distance", "popular in category"}
    assert list(default) == ["corrected recall@10", "NDCG@10", "coverage", "concentration"]
    assert popular["NDCG@10"].value > default["NDCG@10"].value
    assert popular["corrected recall@10"].value == pytest.approx(0, abs=0.005)
    assert default["corrected recall@10"].low > 0.03
    assert popular["concentration"].value == 79 / 80
    assert default["concentration"].value < 0.5
    assert default["coverage"].value > 0.9 > 0.2 > popular["coverage"].value


def test_similarity_baselines_use_tag_distance_and_popularity_within_a_category():
    tagged = {"a": ("x", "y"), "b": ("x",), "c": ("z",), "d": ()}
    tag_features = TagFeatures.from_items(
        make_games(*(Item(id, tags={"category": names}) for id, names in tagged.items()))
    )
    np.testing.assert_allclose(build_tag_similarity(tag_features)(0), [0, -1, -np.sqrt(3), -np.inf])
    np.testing.assert_allclose(
        build_category_similarity(tag_features, np.array([1, 2, 3, 4]))(0), [1, 2, -np.inf, -np.inf]
    )


def test_by_default_every_strategy_is_evaluated_on_a_sample_or_named_in_a_note(monkeypatch):
    monkeypatch.setattr(report_module, "MAX_EVENTS", 1200)
    report = evaluate_games(make_random_log(dated=True), EvaluationOptions())
    notes = " ".join(report.notes)
    assert all(name in report.everyone.results or name in notes for name in list_strategy_names(for_props=False))
    assert {"default", "slim", "random"} <= report.everyone.results.keys()
    assert "of 150 players" in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (EvaluationOptions(["miml"]), "no strategy 'miml' for games"),
        (EvaluationOptions(["popular"], baseline="editors-picks"), "nothing for the baseline editors-picks"),
    ],
)
def test_an_unusable_strategy_raises_an_error_that_names_it(options, message):
    with pytest.raises(InputError, match=message):
        evaluate_games(make_popularity_log(), options)


def test_an_empty_log_raises_an_input_error():
    with pytest.raises(InputError, match="Load more events"):
        evaluate_games(make_players(make_games(), []), EvaluationOptions())


def test_real_money_metrics_leave_out_free_and_refunded_games():
    rows = [make_event("purchase", game, player=f"p{n}", time=DAY) for n in range(30) for game in "abcdefgh"]
    rows += [make_event("purchase", "free", player=f"early{n}", time=DAY) for n in range(2)]
    rows += [make_event("purchase", "paid", player="early0", time=DAY)]
    rows += [make_event("purchase", "free", player=f"p{n}", time=9 * DAY) for n in range(30)]
    rows += [make_event("purchase", "paid", player=f"p{n}", time=9 * DAY) for n in range(15)]
    rows += [make_event("refund", "paid", player=f"p{n}", time=10 * DAY) for n in range(3)]
    games = make_games(*map(Item, "abcdefgh"), Item("free", price=0), Item("paid", price=10))
    report = evaluate_games(make_players(games, rows), EvaluationOptions(["popular"]))
    assert (report.everyone.players, report.real_money.players) == (30, 12)
    assert report.real_money.results["popular"]["NDCG@10"].value == pytest.approx(1 / np.log2(3))

import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.errors import InputError
from graphrec.games.generator import GlobalRanking
from graphrec.games.hybrids.weighted import WeightedHybrid, fit_member_weights, score_members
from graphrec.games.shelves import SHELF_STRATEGIES, iter_shelves
from graphrec.games.two_stage.reranker import GameReranker
from graphrec.games.two_stage.validation import iter_validation_folds
from graphrec.strategies import TrainingOptions, fit_strategies
from tests.support import synthetic_games
from tests.support.builders import make_event, make_games, make_players
from tests.support.synthetic_games import ITEMS, build_unowned_mask, rank_unowned_ids


def score_player(strategy_name, player):
    return (
        synthetic_games.fit_all_game_strategies()
        .models[strategy_name]
        .bind_items(player.items)(player, build_unowned_mask(player))
    )


def rank_games_by_shelf(player):
    models = synthetic_games.fit_all_game_strategies().models
    scorers = {name: models[name].bind_items(ITEMS) for name in SHELF_STRATEGIES}
    eligible = build_unowned_mask(player)
    similarity = models["similar"].bind_items(ITEMS)
    page = iter_shelves(player, eligible, scorers, lambda game: similarity.score_similar_items(game, eligible[0]))
    return {shelf.title: rank_unowned_ids(shelf.scores, player) for shelf in page}


def test_the_default_recommends_the_next_game_of_a_sequence_with_its_reason():
    player = make_players(ITEMS, [make_event("purchase", "puzzle-04"), make_event("play", "puzzle-05", value=2.0)])
    scores = score_player("default", player)
    assert rank_unowned_ids(scores, player)[0] == "puzzle-06"
    assert scores.reasons(0, ITEMS.ids.find_index("puzzle-06"))[0] == "Because you played Puzzle 5"


def test_training_reports_the_selected_default():
    result = synthetic_games.fit_all_game_strategies()
    assert result.validation_ndcg > 0.7
    assert any(note.startswith("The default for games is") for note in result.notes)
    assert isinstance(result.models["stacked"].scorer, GameReranker)


def test_with_too_little_data_for_a_reranker_the_default_is_a_simple_model_and_a_note_says_so():
    result = fit_strategies(synthetic_games.generate_store_players(130), ["default", "stacked"], TrainingOptions())
    assert list(result.models) == ["default"]
    assert any("too little data for a ranker" in note for note in result.notes)


def test_a_log_with_no_game_interactions_gives_no_models():
    result = fit_strategies(
        make_players(ITEMS, [make_event("search", text="racing")]), ["default", "hybridrank"], TrainingOptions()
    )
    assert not result.models
    assert result.notes


def test_an_unknown_strategy_is_rejected_with_the_known_names():
    with pytest.raises(InputError, match="slim"):
        fit_strategies(synthetic_games.generate_store_players(), ["slime"], TrainingOptions())


def test_the_reranker_has_chance_level_ndcg_on_random_data():
    """A higher NDCG would mean that held-out games leak into the candidate generators."""
    rng = np.random.default_rng(0)
    game_count = 300
    items = make_games(*(Item(str(game)) for game in range(game_count)))
    libraries = [rng.choice(game_count, 10, replace=False).astype(str) for _ in range(900)]
    population = synthetic_games.make_library_owners(*libraries, items=items)
    result = fit_strategies(population, ["default", "stacked"], TrainingOptions(budget_seconds=30))
    assert "stacked" in result.models
    assert result.validation_ndcg < 0.045


def test_weight_goes_to_the_generator_that_finds_the_held_out_games():
    fold = next(
        iter_validation_folds(synthetic_games.build_game_dataset(synthetic_games.generate_store_players()), 300)
    )
    held_out_counts = fold.relevance.sum(axis=0)
    generators = {
        "right": GlobalRanking.from_scores(held_out_counts, ""),
        "wrong": GlobalRanking.from_scores(1 / (1 + held_out_counts), ""),
    }
    _, contributions = fit_member_weights(list(generators), [score_members(generators, fold)])
    assert contributions["right"] > 0.9


def test_the_switching_hybrid_selects_different_generators_for_empty_and_short_histories():
    selected_names = synthetic_games.fit_all_game_strategies().models["switching"].scorer.band_members
    assert selected_names[0] in ("demographic", "location")
    assert selected_names[1] == "transitions"


def test_the_mixed_hybrid_interleaves_its_generators():
    player = make_players(ITEMS, [make_event("purchase", "racing-04")])
    scores = score_player("mixed", player)
    reasons = {scores.reasons(0, ITEMS.ids.find_index(game_id))[0] for game_id in rank_unowned_ids(scores, player)[:5]}
    assert {"Because you own Racing 4", "Trending now", "An editor's pick"} <= reasons


def test_a_page_has_titled_shelves_without_dismissed_games():
    page = rank_games_by_shelf(
        make_players(ITEMS, [make_event("play", "horror-02", value=4.0), make_event("dismiss", "horror-09")])
    )
    assert next(iter(page)) == "Because you played Horror 2"
    assert page["Because you played Horror 2"][0].startswith("horror")
    assert page["Editor's picks"] == ["puzzle-03"]
    assert all("horror-09" not in game_ids for game_ids in page.values())


def test_a_new_players_page_has_only_non_personalized_shelves():
    assert list(rank_games_by_shelf(make_players(ITEMS, []))) == [
        "Editor's picks",
        "Trending now",
        "Top sellers",
        "Popular",
    ]


def test_a_global_ranking_proposes_only_its_top_games_in_a_large_catalogue():
    hybrid = WeightedHybrid({"popular": GlobalRanking.from_scores(np.arange(5000.0), "Popular")}, {"popular": 1.0})
    assert sorted(hybrid.weights.indices) == list(range(4000, 5000))

import numpy as np
import pytest
from scipy import sparse

from graphrec.domain.item_row import Item
from graphrec.games.hybridrank.model import HybridRank
from graphrec.games.hybridrank.pagerank import TagPageRank
from tests.support import synthetic_games
from tests.support.builders import make_event, make_games, make_players
from tests.support.synthetic_games import build_unowned_mask, rank_unowned_ids


def normalize_columns(matrix):
    matrix = matrix - np.diag(np.diag(matrix))
    return matrix / np.maximum(matrix.sum(axis=0), 1e-300)


def solve_dense_pagerank(game_tags, weights, restart, damping):
    transitions = normalize_columns(game_tags * weights @ game_tags.T)
    rank = np.linalg.solve(np.eye(len(transitions)) - damping * transitions, (1 - damping) * restart)
    return rank / rank.sum()


@pytest.mark.parametrize("damping", [0.05, 0.85])
@pytest.mark.parametrize("density", [0.02, 0.2])
def test_the_ranks_match_the_dense_solution_and_do_not_depend_on_the_batch(damping, density):
    rng = np.random.default_rng(0)
    game_tags = (rng.random((60, 25)) < density) * 1.0
    weights = rng.random(25)
    game_tags[0] = 0
    restarts = rng.random((40, 60)) * (rng.random((40, 60)) < 0.2)
    expected = [solve_dense_pagerank(game_tags, weights, restart, damping) for restart in restarts]
    solver = TagPageRank(sparse.csr_array(game_tags), weights, damping)
    np.testing.assert_allclose(solver(restarts), expected, atol=2e-6)
    np.testing.assert_array_equal(solver(restarts[:1])[0], solver(restarts)[0])


def test_scores_match_the_published_formula():
    tags = {
        "a": {"developer": ("x",), "category": ("r",)},
        "b": {"developer": ("x",)},
        "c": {"category": ("r",), "mood": ("calm",)},
        "d": {"mood": ("calm",)},
    }
    items = make_games(*(Item(id, tags=groups) for id, groups in tags.items()))
    counts = {"view": [[2, 1], [1, 0], [0, 3], [0, 0]], "purchase": [[1, 1], [1, 0], [0, 0], [0, 1]]}
    events = [
        make_event(event_type, id, player=str(player))
        for event_type, table in counts.items()
        for id, row in zip(tags, table, strict=True)
        for player, event_count in enumerate(row)
        for _ in range(event_count)
    ]
    all_players = make_players(items, events)
    restart = sum(
        normalize_columns(matrix @ matrix.T) @ (matrix[:, 0] > 0) for matrix in map(np.array, counts.values())
    )
    expected = solve_dense_pagerank(
        np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1]]), [0.2, 0.3, 0.3], restart, 0.85
    )
    scores = HybridRank.from_dataset(synthetic_games.build_game_dataset(all_players)).bind_items(items)(
        all_players, build_unowned_mask(all_players)
    )
    np.testing.assert_allclose(scores.values[0], expected, atol=1e-5)


def test_similar_games_need_no_training():
    new_player = make_players(synthetic_games.ITEMS, [])
    game = synthetic_games.ITEMS.ids.find_index("puzzle-02")
    scores = HybridRank().bind_items(synthetic_games.ITEMS).score_similar_games(game)
    ranked_ids = rank_unowned_ids(scores, new_player)
    assert ranked_ids[0] == "puzzle-00"
    assert "puzzle-02" not in ranked_ids
    assert scores.reasons(0, synthetic_games.ITEMS.ids.find_index(ranked_ids[0]))[0].startswith(
        "Like Puzzle 2: puzzle studio 0"
    )


def test_similar_games_are_personalized_by_the_players_history():
    ranker = synthetic_games.fit_all_game_strategies().models["hybridrank"].bind_items(synthetic_games.ITEMS)
    racing_player = make_players(synthetic_games.ITEMS, [make_event("favourite", "racing-05")])
    game = synthetic_games.ITEMS.ids.find_index("puzzle-02")
    is_racing = synthetic_games.ITEMS.tags.match_items("racing")
    assert (
        ranker.score_similar_games(game, racing_player).values[0, is_racing].sum()
        > 2 * ranker.score_similar_games(game).values[0, is_racing].sum()
    )


def test_a_batch_of_games_has_the_similarities_of_each_game_alone():
    items = make_games(*synthetic_games.ROWS, Item("added", tags={"category": ("racing",)}))
    model = HybridRank.from_dataset(synthetic_games.build_game_dataset(synthetic_games.generate_store_players()))
    ranker = model.bind_items(items)
    games = items.find_indices(["puzzle-02", "added", "racing-05"])

    expected = np.concatenate([ranker.score_similar_games(game).values for game in games])

    np.testing.assert_allclose(ranker.compute_similarities(games), expected, rtol=0.01)

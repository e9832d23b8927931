import numpy as np

from graphrec.games.interactions import Interactions
from graphrec.games.two_stage.features import get_feature_source
from tests.support import synthetic_games


def test_the_stored_feature_names_label_the_columns_built_in_serving():
    reranker = synthetic_games.fit_all_game_strategies().models["stacked"].scorer
    batch = synthetic_games.generate_store_players().select_rows(np.arange(5))
    candidates = reranker.feature_builder.build_candidates(
        Interactions.from_players(batch), synthetic_games.build_unowned_mask(batch)
    )
    columns = dict(zip(reranker.feature_names, candidates.features.T, strict=True))
    assert candidates.feature_names == reranker.feature_names
    np.testing.assert_array_equal(columns["weighted/score"], candidates.scores.data)
    totals = dict(zip(reranker.feature_builder.scorers, candidates.contributions.total, strict=True))
    np.testing.assert_array_equal(columns["slim/score"], totals["slim"])
    assert {get_feature_source(name) for name in columns} > {*reranker.feature_builder.scorers, "weighted"}

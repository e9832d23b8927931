"""Each strategy compared with a manually computed case or with another library."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet

from graphrec.domain.currencies import Currencies
from graphrec.domain.item_row import Item
from graphrec.games.interactions import Interactions
from graphrec.games.strategies import (
    association_rules,
    content,
    knn,
    non_personalized,
    searches,
    segments,
    slim,
    transitions,
)
from tests.support.builders import DAY, make_event, make_games, make_players
from tests.support.synthetic_games import build_game_dataset, build_unowned_mask, make_library_owners, rank_unowned_ids

ITEMS = make_games(*map(Item, "abcd"))
EVENT_TYPES_BY_SCORE = {1: ["view"], 2: ["view", "view"], 3: ["favourite"], 4: ["cart"], 5: ["purchase"]}


def compute_scores(model, player):
    return model(Interactions.from_players(player), build_unowned_mask(player))


def make_scored_players(*rows):
    """Return players with these implicit scores for the games a to d."""
    entries = [
        (str(player), id, score) for player, row in enumerate(rows) for id, score in zip("abcd", row, strict=True)
    ]
    return make_players(
        ITEMS,
        [
            make_event(event_type, id, player=player)
            for player, id, score in entries
            for event_type in EVENT_TYPES_BY_SCORE.get(score, [])
        ],
    )


def test_slim_matches_scikit_learns_elastic_net():
    owned = (np.random.default_rng(0).random((80, 12)) < 0.3) * 1.0
    gram = owned.T @ owned
    config = slim.SlimConfig(l1_regularization=1.0, l2_regularization=3.0, iterations=50)
    weights = slim.solve_elastic_net(sparse.csr_array(gram - np.diag(np.diag(gram))), np.diag(gram), config)
    for game in range(12):
        reference = ElasticNet(4 / 80, l1_ratio=0.25, positive=True, fit_intercept=False, tol=1e-9)
        np.testing.assert_allclose(
            weights.toarray()[:, game], reference.fit(owned * (np.arange(12) != game), owned[:, game]).coef_, atol=1e-4
        )


def test_rules_need_support_and_lift_and_score_their_confidence():
    weights = association_rules.fit_association_rules(
        build_game_dataset(make_library_owners("abz", "abz", "abz", "acz", "cz", "dz"))
    ).weights.toarray()
    np.testing.assert_allclose(weights[:2], [[0, 0.75, 0, 0, 0], [1, 0, 0, 0, 0]])
    assert not weights[2:].any()


def test_rules_use_the_thresholds_of_their_config():
    config = association_rules.AssociationRulesConfig(min_confidence=0.8)
    model = association_rules.fit_association_rules(
        build_game_dataset(make_library_owners("abz", "abz", "abz", "acz", "cz", "dz")), config
    )
    np.testing.assert_allclose(model.weights.toarray()[:2], [[0, 0, 0, 0, 0], [1, 0, 0, 0, 0]])


def test_transition_counts_are_directed_and_decay_with_distance():
    np.testing.assert_allclose(
        transitions.count_transitions(Interactions.from_players(make_library_owners("abc"))).toarray(),
        [[0, 1, 0.85], [0, 0, 1], [0, 0, 0]],
    )


def test_games_with_equal_timestamps_have_no_order():
    events = [
        make_event("purchase", "a", time=0),
        make_event("purchase", "b", time=0),
        make_event("purchase", "c", time=1),
    ]
    pair_counts = transitions.count_transitions(Interactions.from_players(make_players(ITEMS, events)))
    assert pair_counts[0, 1] == pair_counts[1, 0] == 0.5
    assert transitions.fit_transitions(build_game_dataset(make_players(ITEMS, events[:2]))) is None


def test_user_knn_is_the_players_mean_plus_neighbors_deviations():
    model = knn.fit_user_knn(build_game_dataset(make_scored_players([5, 1, 0, 3], [4, 1, 0, 4], [1, 5, 0, 5])))
    # The third player correlates negatively. The others' deviations for d are 0 and 1,
    # and their correlations 1 and 3 / sqrt(10).
    expected = 3 + (3 / 10**0.5) / (1 + 3 / 10**0.5)
    assert compute_scores(model, make_scored_players([4, 2, 0, 0])).values[0, 3] == pytest.approx(expected, 1e-5)


def test_item_knn_is_the_games_mean_plus_the_players_deviations_on_neighbors():
    model = knn.fit_item_knn(build_game_dataset(make_scored_players([5, 4, 1, 0], [1, 2, 5, 0])))
    assert compute_scores(model, make_scored_players([4, 0, 5, 0])).values[0, 1] == pytest.approx(3 + (4 - 3))


def test_item_knn_gives_half_its_weight_to_a_shared_category():
    items = make_games(*(Item(id, tags={"category": (category,)}) for id, category in zip("abc", "xxy", strict=True)))
    weights = knn.fit_item_knn(build_game_dataset(make_library_owners("abc", "a", items=items))).similarity.toarray()
    np.testing.assert_allclose(weights[0], [0, 0.5**1.5 + 0.5, 0.5**1.5], 1e-6)


def test_trending_ranks_one_recent_purchase_above_several_old_ones():
    events = [make_event("purchase", "a", player=str(index), time=0) for index in range(4)] + [
        make_event("purchase", "b", time=21 * DAY)
    ]
    np.testing.assert_allclose(
        non_personalized.fit_trending(build_game_dataset(make_players(ITEMS, events))).weights.toarray(),
        [[0.5, 1, 0, 0]],
    )


def test_top_grossing_counts_real_money_net_of_refunds():
    events = [make_event("purchase", "a", amount=10.0), make_event("purchase", "b", amount=10.0, currency="EUR")]
    events += [
        make_event("purchase", "c", amount=99.0, currency="GEMS"),
        make_event("purchase", "d", amount=50.0),
        make_event("refund", "d"),
    ]
    events.append(make_event("purchase", amount=500.0))
    items = make_games(*ITEMS.rows, currencies=Currencies("USD", {"EUR": 2.0}))
    ranking = non_personalized.fit_top_grossing(build_game_dataset(make_players(items, events)))
    np.testing.assert_allclose(ranking.weights.toarray(), [[0.5, 1, 0, 0]], 1e-6)


def test_titles_find_the_rest_of_a_series():
    names = ["Star Drift", "Star Drift II: Ashes", "Lone Star", "Chess"]
    player = make_library_owners(
        "a", items=make_games(*(Item(id, name=name) for id, name in zip("abcd", names, strict=True)))
    )
    assert rank_unowned_ids(
        compute_scores(content.fit_title_similarity(build_game_dataset(player)), player), player
    ) == ["b", "c"]


def test_search_weights_decay_with_age_and_expire():
    items = make_games(Item("a", name="Moon Base"), Item("b", name="Chess"), Item("c", tags={"genre": ("Racing",)}))
    queries = [("chess", 0), ("MOON!", 20), ("racing", 24)]
    player = make_players(items, [make_event("search", text=text, time=day * DAY) for text, day in queries])
    scores = compute_scores(searches.fit_search_model(build_game_dataset(player)), player)
    assert rank_unowned_ids(scores, player) == ["c", "a"]
    assert scores.reasons(0, 0) == ['Because you searched for "moon"']


def test_segments_below_the_minimum_size_are_excluded():
    profiles = [
        {"id": str(index), "age": 30.0 if index < 6 else 60.0, "email": f"{index}@example.com"} for index in range(8)
    ]
    all_players = make_players(
        ITEMS, [make_event("purchase", "ab"[index >= 6], player=str(index)) for index in range(8)], profiles
    )
    assert list(segments.fit_demographic_model(build_game_dataset(all_players)).names) == [
        "popular_with_age\x0025 to 34"
    ]


def test_geohashes_with_a_common_prefix_share_a_segment():
    profiles = [{"id": str(index), "geohash": ("9q8yy", "u4pru")[index % 2]} for index in range(10)]
    model = segments.fit_location_model(
        build_game_dataset(
            make_players(
                ITEMS, [make_event("view", "ab"[index % 2], player=str(index)) for index in range(10)], profiles
            )
        )
    )
    new_player = make_players(ITEMS, [], [{"id": "v", "geohash": "u4pzz"}])
    assert rank_unowned_ids(compute_scores(model, new_player), new_player) == ["b"]


def test_cooccurrence_entries_never_exceed_the_limit(monkeypatch):
    monkeypatch.setattr("graphrec.games.aggregates.MAX_PAIRS", 8)
    cooccurrence = build_game_dataset(make_library_owners("abcd", "ab", "ac", "ab")).cooccurrence
    assert cooccurrence.nnz == 8
    np.testing.assert_allclose(cooccurrence.toarray()[0], [0, 3, 2, 0], 1e-6)


@pytest.mark.parametrize(
    ("attribute", "expected_reasons"), [("guild", ["Popular with players whose guild is yes"]), ("is_private", [])]
)
def test_a_segments_reason_names_an_attribute_unless_it_is_the_privacy_setting(attribute, expected_reasons):
    profiles = [{"id": str(index), attribute: "yes"} for index in range(6)]
    players = make_players(ITEMS, [make_event("purchase", "a", player=str(index)) for index in range(6)], profiles)
    dataset = build_game_dataset(players)

    scores = segments.fit_demographic_model(dataset)(dataset.interactions, np.ones((6, len(ITEMS)), dtype=bool))

    assert scores.reasons(0, 0) == expected_reasons

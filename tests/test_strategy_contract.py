"""The contract of the strategies in both registries: first what holds for all, then what holds for each family."""

import json
from dataclasses import replace

import numpy as np
import pytest

from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.item_row import Item
from graphrec.learning.metrics import select_top_k
from graphrec.learning.serialization import deserialize_value, serialize_value
from graphrec.props.cutoffs import sample_cutoffs
from graphrec.props.registry import list_feature_based_names
from graphrec.props.training import BaselineTrainer
from graphrec.strategies import TrainingOptions, fit_strategies, list_strategies, list_strategy_names
from tests.support import synthetic_games, synthetic_props
from tests.support.builders import make_event, make_games, make_players, make_props
from tests.support.synthetic_games import ITEMS, ROWS, build_unowned_mask, rank_unowned_ids
from tests.support.synthetic_props import (
    HORIZON,
    PROPS,
    generate_prop_events,
    make_player_with_purchases,
    make_prop_players,
    make_single_player,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ALL_STRATEGIES = [("games", name) for name in list_strategy_names(for_props=False)]
ALL_STRATEGIES += [("props", name) for name in list_strategy_names(for_props=True)]
GAME_MODEL_NAMES = [spec.name for spec in list_strategies(for_props=False) if spec.uses_dataset]
FEATURE_BASED_NAMES = list_feature_based_names()
BASELINE_NAMES = [spec.name for spec in list_strategies(for_props=True) if isinstance(spec.fit_model, BaselineTrainer)]
NON_PERSONALIZED_NAMES = {"trending", "top-grossing", "editors-picks"}

for_each_strategy = pytest.mark.parametrize(("catalogue", "name"), ALL_STRATEGIES)
for_each_game_model = pytest.mark.parametrize("name", GAME_MODEL_NAMES)
for_each_feature_based_prop_model = pytest.mark.parametrize("name", FEATURE_BASED_NAMES)
for_each_prop_baseline = pytest.mark.parametrize("name", BASELINE_NAMES)

RACING_EVENTS = [
    make_event("play", "racing-03", value=9.0),
    make_event("purchase", "racing-04"),
    make_event("view", "racing-06"),
    make_event("search", text="racing"),
]
REST_EVENT = make_event("rest")


def get_model(catalogue, name):
    result = (
        synthetic_games.fit_all_game_strategies() if catalogue == "games" else synthetic_props.fit_all_prop_strategies()
    )
    return result.models[name]


def get_training_players(catalogue):
    return synthetic_games.generate_store_players() if catalogue == "games" else make_prop_players()


def make_racing_player(items=ITEMS, extra_events=()):
    return make_players(items, [*RACING_EVENTS, *extra_events], [synthetic_games.make_genre_profile("p", "racing")])


def make_test_batch(catalogue):
    return make_racing_player() if catalogue == "games" else make_prop_players()


def score_batch(model, batch):
    allowed = build_unowned_mask(batch) if batch.items.are_games else compute_eligibility(batch)
    return model.bind_items(batch.items)(batch, allowed)


def rank_games(name, player):
    return rank_unowned_ids(score_batch(get_model("games", name), player), player)


def get_first_offer(name, player):
    """Return the id of the highest-scoring eligible prop, and its reasons."""
    scores = score_batch(get_model("props", name), player)
    item = select_top_k(scores.values, compute_eligibility(player), 1)[0, 0]
    return player.items.ids[item], scores.reasons(0, item)


def save_and_load(model):
    arrays = {}
    return deserialize_value(json.loads(json.dumps(serialize_value(model, arrays))), arrays)


# Every strategy


def test_each_family_has_the_expected_strategies():
    assert len(GAME_MODEL_NAMES) == 29
    assert FEATURE_BASED_NAMES == ["default", "miml", "we-miml", "sp-miml", "co-miml"]
    assert BASELINE_NAMES == ["mimlsvm", "svd++", "factors", "user-cf", "item-cf", "buy-again"]


@for_each_strategy
def test_a_model_is_stored_as_numeric_arrays_and_json_without_player_ids(catalogue, name):
    arrays = {}
    text = json.dumps(serialize_value(get_model(catalogue, name), arrays))

    assert "player-" not in text
    assert "p007" not in text
    assert all(array.dtype.kind in "fiub" for array in arrays.values())


@for_each_strategy
def test_a_loaded_model_gives_the_scores_of_the_fitted_one(catalogue, name):
    model = get_model(catalogue, name)
    batch = make_test_batch(catalogue)

    np.testing.assert_array_equal(score_batch(save_and_load(model), batch).values, score_batch(model, batch).values)


@for_each_strategy
def test_a_row_does_not_depend_on_its_batch(catalogue, name):
    model = get_model(catalogue, name)
    batch = get_training_players(catalogue).select_rows(np.arange(40))
    batch_values = score_batch(model, batch).values

    for row in (0, 17, 39):
        single_values = score_batch(model, batch.select_rows(np.array([row]))).values[0]
        np.testing.assert_allclose(single_values, batch_values[row], rtol=1e-4, atol=1e-6)


@for_each_strategy
def test_an_empty_batch_gives_no_rows(catalogue, name):
    batch = get_training_players(catalogue).select_rows(np.arange(0))

    assert score_batch(get_model(catalogue, name), batch).values.shape == (0, len(batch.items))


# `miml` is the exception: when it is trained with the default, it reuses the default's ensemble.
@pytest.mark.parametrize(("catalogue", "name"), [case for case in ALL_STRATEGIES if case != ("props", "miml")])
def test_the_same_seed_gives_the_same_model_whatever_else_is_trained(catalogue, name):
    options = synthetic_games.TRAINING_OPTIONS if catalogue == "games" else synthetic_props.TRAINING_OPTIONS
    batch = make_test_batch(catalogue)

    models = fit_strategies(get_training_players(catalogue), [name], options).models

    assert list(models) == [name]
    expected = score_batch(get_model(catalogue, name), batch).values
    np.testing.assert_array_equal(score_batch(models[name], batch).values, expected)


# Game strategies that learn from interactions


@for_each_game_model
def test_an_unseen_history_gets_games_of_its_genre(name):
    top_ids = rank_games(name, make_racing_player())[:3]

    if name in NON_PERSONALIZED_NAMES:
        assert top_ids[0] in rank_games(name, make_players(ITEMS, []))[:3]
    else:
        assert sum(game_id.startswith("racing") for game_id in top_ids) * 2 > len(top_ids) > 0


@for_each_game_model
def test_reasons_name_only_games_in_the_players_history(name):
    player = make_racing_player()
    other_titles = {row.name for row in ROWS} - {"Racing 3", "Racing 4", "Racing 6"}

    scores = score_batch(get_model("games", name), player)

    for game_id in rank_unowned_ids(scores, player):
        reasons = scores.reasons(0, ITEMS.ids.find_index(game_id))
        assert reasons
        for reason in reasons:
            assert not any(reason.split(",")[0].endswith(title) for title in other_titles)
            assert ("played" in reason) == ("Racing 3" in reason)


@for_each_game_model
def test_a_new_player_and_a_player_who_owns_every_game_are_scored(name):
    batch = make_players(ITEMS, [make_event("purchase", row.id) for row in ROWS], [{"id": "new"}])

    scores = score_batch(get_model("games", name), batch)

    assert scores.values.shape == (2, len(ITEMS))
    assert (scores.values < np.inf).all()
    for game in np.flatnonzero(np.isfinite(scores.values[0])):
        assert " you" not in " ".join(scores.reasons(0, game))


@for_each_game_model
def test_a_game_with_negative_feedback_is_not_scored(name):
    top_id = rank_games(name, make_racing_player())[0]

    assert top_id not in rank_games(name, make_racing_player(extra_events=[make_event("review", top_id, value=1.0)]))


@for_each_game_model
def test_a_game_added_after_training_is_scored_by_its_tags(name):
    top_id = rank_games(name, make_racing_player())[0]
    duplicate = replace(ITEMS.rows[ITEMS.ids.find_index(top_id)], id="added", name="Added")
    player = make_racing_player(make_games(*ROWS, duplicate, Item("untagged")))

    scores = score_batch(get_model("games", name), player)

    assert "untagged" not in rank_unowned_ids(scores, player)
    assert "added" in rank_unowned_ids(scores, player)
    assert "tags" in scores.reasons(0, player.items.ids.find_index("added"))[0]


@for_each_game_model
def test_games_removed_from_the_catalogue_do_not_shift_the_rest(name):
    remaining_games = make_games(*(row for row in ROWS if row.id not in ("horror-00", "puzzle-13")))

    assert rank_games(name, make_racing_player(remaining_games))[0] == rank_games(name, make_racing_player())[0]


@for_each_game_model
@pytest.mark.parametrize("libraries", [["a"], ["a", "b"], ["ab", "ab", "bc"], ["ab"] * 200, ["a"] * 2000])
def test_minimal_data_gives_a_model_that_scores_or_a_note(name, libraries):
    population = synthetic_games.make_library_owners(*libraries)

    result = fit_strategies(population, [name], TrainingOptions())

    if name in result.models:
        assert (score_batch(result.models[name], population).values < np.inf).all()
    else:
        assert any(name in note for note in result.notes)


# Prop strategies that learn from encoded features


@for_each_feature_based_prop_model
def test_the_latest_event_decides_the_offer_and_is_its_reason(name):
    for attack, expected_id in (("ballista", "crossbow"), ("poison", "antidote")):
        player = make_player_with_purchases("knight", [], make_event("hit", subject=attack))

        assert get_first_offer(name, player) == (expected_id, [f'Suggested after your "hit" event involving {attack}'])


@for_each_feature_based_prop_model
def test_each_role_is_offered_its_own_first_part(name):
    offered_ids = [
        get_first_offer(name, make_player_with_purchases(role, [], REST_EVENT))[0] for role in ("knight", "mage")
    ]

    assert offered_ids == ["iron", "wood"]


@for_each_feature_based_prop_model
def test_an_upgrade_whose_parts_are_all_held_is_offered_first(name):
    prop_id, reasons = get_first_offer(name, make_player_with_purchases("knight", ["iron", "iron", "hilt"], REST_EVENT))

    assert (prop_id, reasons[0]) == ("blade", "You hold 3 of its 3 parts")


@for_each_feature_based_prop_model
def test_only_a_likely_purchase_gets_a_popup(name):
    cutoffs = sample_cutoffs(make_prop_players(generate_prop_events(count=30, seed=1)), HORIZON, 10**4, 10**4, 0)
    is_bought = cutoffs.labels.toarray() > 0

    popups = score_batch(get_model("props", name), cutoffs.players).popups

    assert is_bought[popups].mean() > 0.7
    assert popups[is_bought].mean() > 0.3


@for_each_feature_based_prop_model
def test_a_loaded_model_scores_one_player_exactly_as_the_fitted_one_does_in_a_large_batch(name):
    model = get_model("props", name)
    loaded_model = save_and_load(model)
    batch = sample_cutoffs(make_prop_players(), HORIZON, 10**4, 10**4, 0).players

    batch_scores = score_batch(model, batch)

    assert len(batch) > 2000
    for row in range(0, len(batch), 331):
        single_scores = score_batch(loaded_model, batch.select_rows(np.array([row])))
        np.testing.assert_array_equal(single_scores.values[0], batch_scores.values[row])
        assert single_scores.reasons(0, 0) == batch_scores.reasons(row, 0)


@for_each_feature_based_prop_model
def test_a_player_with_no_events_is_scored_against_a_reduced_catalogue(name):
    scores = score_batch(get_model("props", name), make_players(make_props(*PROPS[-2:]), []))

    assert np.isfinite(scores.values).all()
    assert scores.reasons(0, 0) == ["Popular with other players"]


# Prop baselines


@for_each_prop_baseline
def test_a_loaded_baseline_scores_and_explains_one_player_as_in_a_batch(name):
    model = get_model("props", name)
    batch = make_prop_players()

    single_scores = score_batch(save_and_load(model), batch.select_rows(np.array([7])))

    np.testing.assert_allclose(single_scores.values[0], score_batch(model, batch).values[7], atol=1e-3)
    assert single_scores.reasons(0, int(single_scores.values[0].argmax()))


@for_each_prop_baseline
def test_a_prop_added_after_training_is_left_to_the_fallback_and_changes_no_other_score(name):
    model = get_model("props", name)
    events = make_event("role", subject="mage"), make_event("purchase", "wood")

    original_values = score_batch(model, make_single_player(*events)).values[0]
    extended_values = score_batch(model, make_single_player(*events, catalogue=(Item("amulet"), *PROPS))).values[0]

    np.testing.assert_allclose(extended_values, [-np.inf, *original_values], atol=1e-5)


@pytest.mark.parametrize("name", [name for name in BASELINE_NAMES if name != "buy-again"])
def test_a_mage_who_bought_wood_is_offered_the_gem_before_the_hilt(name):
    mage = make_single_player(make_event("role", subject="mage"), make_event("purchase", "wood"), REST_EVENT)

    values = score_batch(get_model("props", name), mage).values[0]

    gem_score, hilt_score = values[mage.items.find_indices(["gem", "hilt"])]
    assert gem_score > hilt_score

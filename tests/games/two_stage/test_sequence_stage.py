"""The sequence model in the default: when it is used, its folds and stages, its candidates and its reasons."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import sparse

from graphrec.domain.events import UNDATED
from graphrec.domain.item_row import Item
from graphrec.games.interactions import Interactions
from graphrec.games.two_stage import features, next_game_folds, sequence_features, sequence_stages, training, validation
from graphrec.games.two_stage.next_game_folds import iter_next_game_folds
from graphrec.games.two_stage.sequence_features import EncodedHistories
from graphrec.games.two_stage.sequence_stages import SequenceStages, needs_sequence_model
from graphrec.learning.gbdt import fit_classifier
from graphrec.learning.serialization import deserialize_value, serialize_value
from graphrec.progress import ignore_progress
from graphrec.strategies import TrainingOptions, fit_strategies
from tests.support import synthetic_games
from tests.support.builders import DAY, make_event, make_games, make_players, split_sample_and_shards
from tests.support.friends import add_friends
from tests.support.synthetic_games import ITEMS, build_game_dataset, build_unowned_mask, make_library_owners

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NUMBERED_GAMES = make_games(*(Item(f"{game:03}") for game in range(300)))


@pytest.fixture
def without_size_limits(monkeypatch):
    monkeypatch.setattr(features, "_MIN_GAMES_FOR_EMBEDDINGS", 1)
    monkeypatch.setattr(sequence_stages, "_MIN_GAMES", 1)
    monkeypatch.setattr(sequence_stages, "_MIN_ORDERED_PAIRS_PER_GAME", 1)


def make_numbered_owners(libraries):
    return make_library_owners(*([f"{game:03}" for game in library] for library in libraries), items=NUMBERED_GAMES)


@cache
def generate_random_owners():
    rng = np.random.default_rng(0)
    return make_numbered_owners(rng.choice(300, 10, replace=False) for _ in range(600))


def get_fitted_sequence_model():
    return synthetic_games.fit_all_game_strategies().models["sequence"]


def make_buyer(*game_ids):
    return make_players(ITEMS, [make_event("purchase", game_id) for game_id in game_ids])


@pytest.mark.parametrize(
    ("min_games", "min_pairs_per_game", "has_times", "expected"),
    [(300, 18, True, True), (301, 18, True, False), (300, 19, True, False), (300, 1, False, False)],
)
def test_only_a_large_catalogue_with_many_ordered_pairs_needs_the_model(
    monkeypatch, min_games, min_pairs_per_game, has_times, expected
):
    monkeypatch.setattr(sequence_stages, "_MIN_GAMES", min_games)
    monkeypatch.setattr(sequence_stages, "_MIN_ORDERED_PAIRS_PER_GAME", min_pairs_per_game)
    interactions = Interactions.from_players(generate_random_owners())
    if not has_times:
        interactions = replace(interactions, timestamps=np.full_like(interactions.timestamps, UNDATED))

    assert needs_sequence_model(interactions) is expected


def test_each_list_of_a_fold_has_the_next_game_as_its_target_and_all_earlier_games_as_its_history():
    dataset = build_game_dataset(make_numbered_owners([range(10), range(10), range(100)]))

    folds = [fold for fold, _ in zip(iter_next_game_folds(dataset, 10), range(3), strict=False)]

    targets = {}
    for fold in folds:
        [player] = set(fold.player_indices)
        targets[player] = sorted(fold.relevance.indices)
        assert fold.dataset.interactions.history_lengths[player] == min(targets[player])
        for row, target in enumerate(fold.relevance.indices):
            assert fold.players.holdings[[row]].indices.tolist() == list(range(target))
    assert targets == {0: [8, 9], 1: [8, 9], 2: list(range(92, 100))}


def test_a_fold_is_limited_by_its_number_of_lists_and_by_their_summed_lengths(monkeypatch):
    dataset = build_game_dataset(make_numbered_owners([range(100)] * 3))

    assert len(next(iter_next_game_folds(dataset, max_lists=5))) == 5
    monkeypatch.setattr(next_game_folds, "_MAX_FOLD_EVENTS", 300)
    assert len(next(iter_next_game_folds(dataset, max_lists=5))) == 3


def test_a_stage_has_no_entry_that_its_folds_or_later_ones_hold_out(monkeypatch):
    def build_dataset(*types):
        events = [make_event(name, f"{game:03}") for game, name in enumerate(types) if name]
        return build_game_dataset(make_players(NUMBERED_GAMES, events))

    monkeypatch.setattr(sequence_stages, "fit_sequence_models", lambda stages, *_: [s.indices.tolist() for s in stages])
    folds = [
        (0, build_dataset("purchase", "purchase", "purchase", "view")),
        (2, build_dataset("purchase", "purchase", None, "purchase", "purchase")),
        (3, build_dataset("purchase", None, "purchase", "purchase", "purchase")),
    ]

    stages = SequenceStages.fit(build_dataset(*["purchase"] * 5), folds, budget_seconds=1)

    assert stages.final_model == [0, 1, 2, 3, 4]
    assert [stages.get_fold_model(age) for age in (0, 2, 3)] == [[0, 1], [0, 1], [0]]


@pytest.mark.usefixtures("without_size_limits")
def test_no_held_out_game_leaks_into_the_features_of_any_kind_of_fold(monkeypatch):
    new_player_features = []

    def record_features(matrix, *arguments):
        new_player_features.append(matrix)
        return fit_classifier(matrix, *arguments)

    monkeypatch.setattr(training, "fit_classifier", record_features)
    monkeypatch.setattr(validation, "_MAX_NEW_PLAYERS", 150)
    players = add_friends(generate_random_owners(), [(f"{row:04}", f"{row + 1:04}") for row in range(599)])

    result = fit_strategies(players, ["default", "stacked"], TrainingOptions(budget_seconds=4))

    assert result.validation_ndcg < 0.045  # Chance is 0.016.
    names = result.models["stacked"].scorer.feature_names
    [matrix] = new_player_features
    assert matrix.shape[1] == len(names)
    assert len(result.models["stacked"].scorer.attribution_functions) == 2
    sequence_columns = matrix[:, [name.startswith("sequence/") for name in names]]
    assert len(np.unique(sequence_columns, axis=0)) == 1 < sequence_columns.shape[1]


@pytest.mark.usefixtures("without_size_limits")
@pytest.mark.parametrize("has_real_times", [False, True])
def test_a_stored_default_from_a_sample_and_shards_recommends_the_next_game(has_real_times):
    rng = np.random.default_rng(0)
    events = []
    for player in range(1200):
        days = np.sort(rng.uniform(0, 20, 5)) if has_real_times else np.arange(5)
        games = (rng.integers(len(ITEMS)) + np.arange(5)) % len(ITEMS)
        events += [
            make_event("purchase", ITEMS.ids[game], player=f"{player:04}", time=int(day * DAY))
            for game, day in zip(games, days, strict=True)
        ]
    sample, shards = split_sample_and_shards(make_players(ITEMS, events))

    result = fit_strategies(sample, ["default", "stacked"], TrainingOptions(budget_seconds=3), ignore_progress, shards)

    arrays = {}
    model = deserialize_value(serialize_value(result.models["stacked"], arrays), arrays)
    assert (model.scorer.feature_builder.calendar_statistics is not None) == has_real_times
    assert "sequence/logit" in model.scorer.feature_names
    batch = sample.truncate_histories(np.arange(20), np.full(20, 3 * DAY))
    batch_values = model.bind_items(ITEMS)(batch, build_unowned_mask(batch)).values
    player = batch.select_rows(np.array([7]))
    np.testing.assert_array_equal(
        model.bind_items(ITEMS)(player, build_unowned_mask(player)).values[0], batch_values[7]
    )
    player = make_buyer("puzzle-04", "puzzle-05")
    scores = model.bind_items(ITEMS)(player, build_unowned_mask(player))
    assert synthetic_games.rank_unowned_ids(scores, player)[0] == "puzzle-06"


def test_the_model_adds_its_top_eligible_games_to_the_candidates_of_a_player_with_a_history(monkeypatch):
    monkeypatch.setattr(sequence_features, "_PROPOSAL_COUNT", 1)
    events = [make_event("purchase", "puzzle-05", player=player) for player in "bc"]
    players = make_players(ITEMS, events, [{"id": "a"}])
    eligible = build_unowned_mask(players)
    first, second = ITEMS.find_indices(["puzzle-06", "puzzle-07"])
    rows = {player: players.events.player.vocabulary.find_index(player) for player in "abc"}
    eligible[rows["c"], first] = False
    histories = EncodedHistories.from_interactions(
        get_fitted_sequence_model().scorer, Interactions.from_players(players)
    )

    candidates = histories.add_candidates(sparse.csr_array(np.eye(len(ITEMS), dtype=np.float32)[[0, 0, 0]]), eligible)

    games = {player: candidates[[row]].indices.tolist() for player, row in rows.items()}
    assert games == {"a": [0], "b": [0, first], "c": [0, second]}


def test_the_strategy_reads_the_order_and_names_a_game_whose_removal_lowers_the_score():
    def score_buyer(*game_ids):
        player = make_buyer(*game_ids)
        return get_fitted_sequence_model().bind_items(ITEMS)(player, build_unowned_mask(player))

    game = ITEMS.ids.find_index("puzzle-06")

    scores = score_buyer("puzzle-02", "puzzle-05")

    assert scores.values[0].argmax() == game
    assert scores.reasons(0, game) == ["Because you own Puzzle 5"]
    assert score_buyer("puzzle-02").values[0, game] < scores.values[0, game]
    assert score_buyer("puzzle-05", "puzzle-02").values[0, game] < scores.values[0, game]

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from graphrec.domain.eligibility import Filters, compute_eligibility
from graphrec.domain.events import Events
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.errors import InputError
from graphrec.learning.baselines import PopularityModel
from graphrec.learning.metrics import compute_ndcg, select_top_k
from graphrec.progress import ignore_progress
from graphrec.props.cutoffs import sample_cutoffs
from graphrec.props.two_stage import config
from graphrec.props.two_stage.first_stage import FirstStageScorer
from graphrec.simulator.puzzle_shop import GAME, simulate_puzzle_shop
from graphrec.strategies import TrainingOptions, fit_strategies
from tests.support.builders import DAY, make_event, make_players, make_props, split_sample_and_shards
from tests.support.synthetic_props import (
    HORIZON,
    PROPS,
    TRAINING_OPTIONS,
    fit_all_prop_strategies,
    generate_prop_events,
    make_player_with_purchases,
    make_prop_players,
)

REST_EVENT = make_event("rest")


@pytest.fixture(scope="module")
def models():
    return fit_all_prop_strategies().models


def fit_default_and_miml(population, horizon=None):
    return fit_strategies(population, ["default", "miml"], TrainingOptions(horizon=horizon))


def score_batch(model, batch):
    return model.bind_items(batch.items)(batch, compute_eligibility(batch))


def test_miml_reuses_the_ensemble_of_the_default_in_either_order():
    models = fit_strategies(make_prop_players(generate_prop_events(30)), ["miml", "default"], TRAINING_OPTIONS).models

    assert models["miml"].ensemble is models["default"].first_stage.miml


def test_the_default_scores_a_new_prop_by_its_tags_and_its_components(models):
    wand = Item("wand", price=400, components=("wood", "gem"), tags={"use": ("magic",)})
    mage = make_player_with_purchases("mage", ["wood", "gem"], REST_EVENT, catalogue=(*PROPS, wand))
    knight = make_player_with_purchases("knight", ["iron"], REST_EVENT, catalogue=(*PROPS, wand))
    item = mage.items.ids.find_index("wand")

    mage_scores = score_batch(models["default"], mage)
    knight_scores = score_batch(models["default"], knight)

    assert mage_scores.values[0, item] > 10 * knight_scores.values[0, item]
    assert mage_scores.reasons(0, item) == [
        "You hold 2 of its 2 parts",
        'Suggested after your "rest" event',
        "Much like Staff",
    ]
    miml_scores = score_batch(models["miml"], mage)
    assert (miml_scores.values[0, item], miml_scores.reasons(0, item)) == (-np.inf, [])


def test_a_warm_start_serves_one_mlp_that_keeps_what_its_first_run_learned(monkeypatch):
    monkeypatch.setattr(config.PropTrainingConfig, "held_out_fold_count", 1)
    monkeypatch.setattr(config, "_MAX_MLP_SAMPLES", 15_000)
    monkeypatch.setattr(config, "_FOLD_SAMPLE_FRACTION", 0.99)  # This leaves one step for the second run.
    model = fit_strategies(make_prop_players(), ["default"], TRAINING_OPTIONS).models["default"]
    mage = make_player_with_purchases("mage", [], REST_EVENT)
    scorer = FirstStageScorer(model.first_stage, mage.items)
    features = scorer.encoder.encode_players(mage, mage.last_event_time)

    [log_odds] = scorer.score_items(features, compute_eligibility(mage))

    assert len(model.first_stage.mlps) == 1
    assert log_odds[mage.items.ids.find_index("wood")] > log_odds[mage.items.ids.find_index("iron")] + 1


def test_a_log_with_no_times_gives_uncalibrated_scores():
    result = fit_default_and_miml(make_prop_players([{**row, "time": None} for row in generate_prop_events()]))
    mage = make_players(make_props(*PROPS), [make_event("role", subject="mage", time=None)])

    scores = score_batch(result.models["default"], mage)

    assert (result.horizon, scores.is_calibrated) == (None, False)
    assert scores.values[0, mage.items.ids.find_index("wood")] > 5 * scores.values[0, mage.items.ids.find_index("iron")]


def test_purchases_alone_are_enough_with_no_catalogue_roles_or_context():
    unlisted_props = make_props(*(Item(prop.id, listed=False) for prop in PROPS))
    purchase_rows = [row for row in generate_prop_events() if row["type"] == "purchase"]

    result = fit_default_and_miml(make_players(unlisted_props, purchase_rows))

    for model in result.models.values():
        values = score_batch(model, make_players(unlisted_props, [make_event("purchase", "wood")])).values[0]
        assert values[unlisted_props.ids.find_index("gem")] > values[unlisted_props.ids.find_index("hilt")]
    assert "chosen from" in result.notes[0]


@pytest.mark.parametrize(
    ("player_count", "horizon", "expected_names", "expected_note"),
    [
        (3, None, [], "needs 5 players who have bought"),
        (10, HORIZON, ["miml"], "default needs 20 buyers"),
        (10, 30 * DAY, [], "shorter --horizon"),
    ],
)
def test_too_little_data_omits_models_and_a_note_gives_the_cause(player_count, horizon, expected_names, expected_note):
    result = fit_default_and_miml(make_prop_players(generate_prop_events(player_count)), horizon)

    assert list(result.models) == expected_names
    assert expected_note in " ".join(result.notes)


EDGE_CASE_HISTORIES = {
    "one prop, bought once": lambda index: [make_event("purchase", "a", time=index * DAY)],
    "a purchase in every window": lambda index: [
        make_event("purchase", "b", time=turn * HORIZON // 2) for turn in range(9)
    ],
    "extreme values": lambda index: [
        make_event("status", time=index * DAY, balance=(-1e300, 1e300, 0.0)[index % 3], level=float(index)),
        make_event("status", time=index * DAY + 1, balance=1e18, value=-1e300),
        make_event("purchase", "ab"[index % 2], time=index * DAY + 2, quantity=10**9),
    ],
    "some undated": lambda index: [
        make_event("status", time=None, balance=5),
        make_event("purchase", "a", time=None),
        make_event("purchase", "b", time=index * DAY),
        make_event("purchase", time=index * DAY + 1),
        make_event("purchase", "b", time=index * DAY + 2),
    ],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", EDGE_CASE_HISTORIES)
def test_an_edge_case_log_gives_finite_scores(case):
    items = make_props(Item("a", price=0), Item("b", price=3, kind="consumable"))
    events = [event | {"player": f"p{index}"} for index in range(24) for event in EDGE_CASE_HISTORIES[case](index)]
    population = make_players(items, events)

    model = fit_strategies(population, ["default"], TRAINING_OPTIONS).models["default"]

    values = score_batch(model, population).values
    assert ((values >= 0) & (values <= 1) | (values == -np.inf)).all()
    assert np.isfinite(values).any(axis=1).all()


def test_the_default_is_not_trained_on_props_that_could_never_be_offered():
    hidden_props = make_props(*(replace(prop, hidden=True) for prop in PROPS))

    result = fit_strategies(make_players(hidden_props, generate_prop_events(30)), ["default"], TRAINING_OPTIONS)

    assert not result.models
    assert "props that may be offered" in result.notes[-1]


def test_a_probability_does_not_depend_on_the_filters_of_a_request(models):
    player = make_player_with_purchases("knight", [], REST_EVENT)
    only_wood = compute_eligibility(player, filters=Filters(candidates=("wood",)))

    filtered_scores = models["default"].bind_items(player.items)(player, only_wood)

    np.testing.assert_array_equal(filtered_scores.values, score_batch(models["default"], player).values)


def test_an_unknown_strategy_is_rejected_with_the_known_names():
    with pytest.raises(InputError, match="co-miml"):
        fit_strategies(make_prop_players(), ["mml"], TrainingOptions())


def test_with_few_buyers_the_default_beats_popularity_and_buy_again_and_is_calibrated():
    tables = simulate_puzzle_shop(seed=3)
    rows = [
        Item(row["id"], price=row["price"], kind=row["kind"], tags={"category": (row["category"],)})
        for row in tables.props.to_pylist()
    ]
    events = tables.events.set_column(2, "time", tables.events["time"].cast(pa.int64()))
    population = Players.from_events(Events.from_table(events), Items(rows, game=GAME))
    split_time = population.events.time.max() - 60 * DAY
    training_players = population.filter_events(population.events.time <= split_time)
    cutoffs = sample_cutoffs(population, 7 * DAY, 10**4, 5000, 0)
    test_rows = np.flatnonzero(cutoffs.players.now > split_time)
    test_players = cutoffs.players.select_rows(test_rows)
    truth = cutoffs.labels[test_rows]
    weights = cutoffs.weights[test_rows]

    def compute_mean_ndcg(values):
        return compute_ndcg(select_top_k(values, compute_eligibility(test_players), 5), truth)[
            cutoffs.has_purchase[test_rows]
        ].mean()

    model = fit_strategies(training_players, ["default"], TrainingOptions(horizon=7 * DAY)).models["default"]
    probabilities = score_batch(model, test_players).values

    popularity = np.fmax(score_batch(PopularityModel.fit(training_players), test_players).values, 0)
    buy_again = popularity + test_players.count_events({"purchase"}).toarray()
    assert compute_mean_ndcg(probabilities) > compute_mean_ndcg(buy_again) > compute_mean_ndcg(popularity)
    assert weights @ probabilities.sum(axis=1) == pytest.approx(weights @ truth.sum(axis=1), rel=0.25)


def test_unsampled_players_add_training_cutoffs():
    def parse_cutoff_count(result):
        return int(re.findall(r"from ([\d,]+) moments", " ".join(result.notes))[0].replace(",", ""))

    sample, shards = split_sample_and_shards(make_prop_players())

    without_shards = fit_strategies(sample, ["miml"], TRAINING_OPTIONS)
    with_shards = fit_strategies(sample, ["miml"], TRAINING_OPTIONS, ignore_progress, shards)

    assert parse_cutoff_count(with_shards) > 1.3 * parse_cutoff_count(without_shards)

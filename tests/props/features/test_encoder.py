import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.props.cutoffs import sample_cutoffs
from graphrec.props.features.encoder import EncoderState, FeatureEncoder
from graphrec.props.features.states import compute_states
from graphrec.props.features.vocabulary import FeatureFlags, FeatureVocabulary
from tests.support.builders import HOUR, MINUTE, make_event, make_players, make_props
from tests.support.synthetic_props import HORIZON, PROPS, generate_prop_events, make_prop_players, make_single_player


def fit_encoder_state(all_players, **flags):
    cutoffs = sample_cutoffs(all_players, HORIZON, 500, 500, 0)
    return EncoderState.fit(
        all_players, cutoffs.players, FeatureVocabulary.from_players(all_players, HORIZON, FeatureFlags(**flags))
    )


@pytest.fixture(scope="module")
def encoder_state():
    return fit_encoder_state(make_prop_players())


def encode_players(encoder_state, batch):
    return FeatureEncoder(encoder_state, batch.items).encode_players(batch, batch.last_event_time)


def flatten_features(features, row=0):
    """Return all model inputs for one row as one vector."""
    bags = features.bags
    all_eligible = np.ones(features.upgrades.held_counts.shape, dtype=bool)
    instances = bags.instances[bags.starts[row] : bags.starts[row + 1]]
    by_item = (
        *features.upgrades,
        features.balances,
        *features.item_history,
        compute_states(features, all_eligible),
    )
    dense = (features.context.toarray(), features.quantile_ranks, features.numeric.to_matrix(), *by_item)
    return np.concatenate(
        [bags.shared[[row]].toarray()[0], instances.toarray().ravel(), *(array[row] for array in dense)]
    )


def test_no_event_after_a_cutoff_changes_its_features(encoder_state):
    rows = generate_prop_events(count=6, seed=5)
    all_players = make_prop_players(rows)
    cutoffs = sample_cutoffs(all_players, HORIZON, 30, 10, 0)
    training_features = FeatureEncoder(encoder_state, all_players.items).encode_players(
        cutoffs.players, cutoffs.players.now
    )
    future_events = [
        make_event("role", subject="mage"),
        make_event("refund", "iron"),
        make_event("status", level=99, balance=1e6),
    ]

    for cutoff_index, (player_index, cutoff_time) in enumerate(
        zip(cutoffs.player_indices, cutoffs.players.now.tolist(), strict=True)
    ):
        player_id = all_players.profiles.id[player_index]
        past_rows = [row for row in rows if row["player"] == player_id and row["time"] <= cutoff_time]
        for future in ([], [{**event, "player": player_id, "time": cutoff_time + 1} for event in future_events]):
            single_player = make_prop_players(past_rows + future).truncate_histories(
                np.array([0]), np.array([cutoff_time])
            )
            features = FeatureEncoder(encoder_state, single_player.items).encode_players(
                single_player, single_player.now
            )
            np.testing.assert_array_equal(flatten_features(features), flatten_features(training_features, cutoff_index))


def test_a_bag_has_the_latest_event_of_each_type_and_those_that_tie(encoder_state):
    player = make_single_player(
        make_event("hit", subject="poison"),
        make_event("rest"),
        make_event("hit", subject="ballista", time=HOUR),
        make_event("hit", subject="poison", time=HOUR),
    )

    features = encode_players(encoder_state, player)
    last_hit = encode_players(encoder_state, make_single_player(make_event("hit", subject="poison")))
    instances = features.bags.instances.toarray()

    assert features.bags.starts.tolist() == [0, 4]
    # The empty instance, the rest with its decayed type alone, and then the two hits with their type and subject.
    assert (instances > 0.1).sum(axis=1).tolist() == [0, 0, 2, 2]
    assert instances[1].any() and (instances[2] != instances[3]).any()
    np.testing.assert_array_equal(instances[3], last_hit.bags.instances.toarray()[1])


def test_an_impression_changes_nothing_and_an_unknown_type_only_advances_the_reference_time(encoder_state):
    events = make_event("role", subject="mage"), make_event("hit", subject="poison")
    baseline, with_impression, with_unknown_type = (
        encode_players(encoder_state, make_single_player(*events, *extra))
        for extra in ([], [make_event("impression", "gem")], [make_event("shop_open")])
    )

    np.testing.assert_array_equal(flatten_features(baseline), flatten_features(with_impression))
    assert with_unknown_type.bags.starts.tolist() == baseline.bags.starts.tolist()
    np.testing.assert_allclose(with_unknown_type.numeric.event_ages, baseline.numeric.event_ages + MINUTE / HORIZON)


def test_a_new_prop_in_the_catalogue_does_not_change_other_features(encoder_state):
    events = make_event("role", subject="knight"), make_event("purchase", "iron"), make_event("status", balance=70)

    before = encode_players(encoder_state, make_single_player(*events))
    after = encode_players(
        encoder_state, make_single_player(*events, catalogue=(Item("aaa", price=1, tags={"a": ("new",)}), *PROPS))
    )

    assert (before.bags.shared != after.bags.shared).nnz == 0


@pytest.mark.parametrize(
    ("flag", "event", "other_event"),
    [
        ("context", make_event("hit", subject="poison"), make_event("hit", subject="ballista")),
        ("role", make_event("role", subject="mage"), make_event("role", subject="knight")),
        ("recency", make_event("rest", time=4 * MINUTE), make_event("rest", time=HOUR)),
    ],
)
def test_disabling_a_flag_removes_its_features(encoder_state, flag, event, other_event):
    def has_equal_features(encoder_state):
        first, second = (
            flatten_features(
                encode_players(encoder_state, make_single_player(make_event("purchase", "iron"), last_event))
            )
            for last_event in (event, other_event)
        )
        return np.array_equal(first, second, equal_nan=True)

    assert has_equal_features(fit_encoder_state(make_prop_players(), **{flag: False}))
    assert not has_equal_features(encoder_state)


def test_no_upgrade_has_progress_when_the_chains_flag_is_off(encoder_state):
    player = make_single_player(make_event("purchase", "iron"))

    assert encode_players(encoder_state, player).upgrades.completion.any()
    assert not encode_players(fit_encoder_state(make_prop_players(), chains=False), player).upgrades.completion.any()


def test_the_balance_is_the_last_report_plus_earnings_minus_spending():
    rng = np.random.default_rng(0)
    rows = []
    for player in range(40):
        gold = 0
        for minute in range(30):
            event_fields = {"player": f"p{player}", "time": minute * MINUTE}
            rows.append(make_event("status", balance=gold, **event_fields))
            has_kill = rng.random() < 0.3
            if has_kill:
                rows.append(make_event("kill", **event_fields) | {"time": event_fields["time"] + 1000})
            gold += 10 + 300 * has_kill
    rows += [make_event("status", player="cheat", time=turn * MINUTE, balance=turn * 1e12) for turn in range(3)]
    encoder_state = fit_encoder_state(make_players(make_props(*PROPS), rows))
    initial_events = (
        make_event("acquire", "wood"),
        make_event("acquire", "gem"),
        make_event("status", balance=500, time=HOUR),
    )

    def estimate_balance(*events):
        return encode_players(encoder_state, make_single_player(*initial_events, *events)).numeric.balances[0, 0]

    assert estimate_balance() == 500
    assert estimate_balance(make_event("kill", time=HOUR + 1)) == pytest.approx(800, abs=15)
    assert estimate_balance(make_event("purchase", "staff", time=HOUR + 1)) == pytest.approx(400, abs=1)


def test_a_subject_that_is_a_player_id_or_unique_to_one_player_is_excluded():
    rows = generate_prop_events(count=20)
    rows += [{**row, "type": "duel", "subject": "p007"} for row in rows if row["type"] == "rest"]
    rows += [{**row, "type": "login", "subject": f"{row['player']}'s phone"} for row in rows if row["type"] == "status"]

    subjects = FeatureVocabulary.from_players(make_prop_players(rows), HORIZON, FeatureFlags()).crosses[0].words

    assert set(subjects) == {"knight", "mage", "ballista", "poison"}

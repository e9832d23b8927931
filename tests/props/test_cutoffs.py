import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.props.cutoffs import choose_horizon, sample_cutoffs
from tests.support.builders import DAY, HOUR, MINUTE, make_event, make_players, make_props
from tests.support.synthetic_props import HORIZON, make_prop_players

CATALOGUE = make_props(Item("a", kind="consumable"), Item("b", kind="consumable"))


def make_periodic_events(player, start, minute_count, *extra_events):
    """Return one event a minute for `player`, followed by `extra_events`."""
    ticks = [make_event("tick", time=start + minute * MINUTE) for minute in range(minute_count)]
    return [{**event, "player": player} for event in (*ticks, *extra_events)]


def test_labels_are_the_purchases_after_the_cutoff_and_within_the_horizon():
    all_players = make_prop_players()
    cutoffs = sample_cutoffs(all_players, HORIZON, max_positives=300, max_negatives=100, seed=0)
    events = all_players.events
    purchase_events = all_players.history.find_events_by_type({"purchase"})

    for row, (player_index, cutoff_time) in enumerate(zip(cutoffs.player_indices, cutoffs.players.now, strict=True)):
        player_purchases = purchase_events[events.player.codes[purchase_events] == player_index]
        window = player_purchases[
            (events.time[player_purchases] > cutoff_time) & (events.time[player_purchases] <= cutoff_time + HORIZON)
        ]
        assert set(cutoffs.labels[[row]].indices) == set(all_players.history.item[window])
        assert (events.time[cutoffs.players.starts[row] : cutoffs.players.ends[row]] <= cutoff_time).all()
    assert (cutoffs.has_purchase.sum(), len(cutoffs)) == (300, 400)


def test_weights_correct_for_the_unequal_sampling_rates():
    all_players = make_prop_players()
    population, sample = (
        sample_cutoffs(all_players, HORIZON, 10**6, 10**6, 0),
        sample_cutoffs(all_players, HORIZON, 500, 50, 0),
    )

    assert np.average(sample.has_purchase, weights=sample.weights) == pytest.approx(
        np.average(population.has_purchase, weights=population.weights), rel=0.01
    )


def test_only_a_player_who_has_left_gives_windows_past_their_last_event():
    rows = [
        *make_periodic_events("left", 0, 30, make_event("purchase", "a", time=MINUTE)),
        *make_periodic_events("cut off", 5 * HOUR, 30, make_event("shop_open", time=5 * HOUR + 30 * MINUTE)),
        *make_periodic_events("playing", 9 * HOUR, 30),
    ]
    all_players = make_players(CATALOGUE, rows)

    cutoffs = sample_cutoffs(all_players, HORIZON, 1000, 1000, 0)

    ends_after_last_event = cutoffs.players.now + HORIZON > all_players.last_event_time[cutoffs.player_indices]
    assert {
        all_players.profiles.id[player_index] for player_index in cutoffs.player_indices[ends_after_last_event]
    } == {"left"}
    assert len(set(cutoffs.player_indices)) == 3


def test_a_type_that_has_always_ended_logs_means_that_the_player_left():
    rows = [
        event
        for hour in range(8)
        for event in make_periodic_events(
            f"p{hour}", hour * HOUR, 9, make_event("uninstall", time=hour * HOUR + 9 * MINUTE)
        )
    ]
    all_players = make_players(CATALOGUE, rows)

    cutoffs = sample_cutoffs(all_players, HORIZON, 1000, 1000, 0)

    assert (cutoffs.players.ends == all_players.ends[cutoffs.player_indices]).sum() == 7


def test_a_first_purchase_is_learned_from_a_cutoff_with_no_events():
    cutoffs = sample_cutoffs(
        make_players(CATALOGUE, [make_event("purchase", "b", time=DAY), make_event("tick", time=2 * DAY)]),
        HOUR,
        9,
        9,
        0,
    )

    assert cutoffs.players.ends[0] == cutoffs.players.starts[0]
    assert cutoffs.labels[[0]].indices.tolist() == [1]


@pytest.mark.parametrize(("interval", "expected"), [(4 * MINUTE, 5 * MINUTE), (20 * HOUR, DAY), (12 * DAY, 14 * DAY)])
def test_the_horizon_covers_the_interval_between_sessions_despite_purchase_bursts(interval, expected):
    rows = [
        make_event("purchase", "a", player=f"p{player}", time=session * interval + burst * 1_000_000)
        for player in range(5)
        for session in range(8)
        for burst in range(4)
    ]

    assert choose_horizon(make_players(CATALOGUE, rows)) == expected


def test_with_no_repeat_buyers_the_horizon_is_a_quarter_of_the_log_or_less():
    rows = [make_event("purchase", "a", player=f"p{day}", time=day * DAY) for day in range(40)]

    assert choose_horizon(make_players(CATALOGUE, rows)) == 7 * DAY


def test_a_heavy_buyer_gives_a_bounded_number_of_cutoffs_whose_weights_sum_to_its_event_count():
    all_players = make_players(CATALOGUE, [make_event("purchase", "a", time=minute * MINUTE) for minute in range(5000)])

    cutoffs = sample_cutoffs(all_players, HORIZON, 10**6, 10**6, 0)

    assert len(cutoffs) == 300
    assert cutoffs.weights.sum() == pytest.approx(5000, rel=0.01)

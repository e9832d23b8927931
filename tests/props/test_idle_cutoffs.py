import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.props.idle_cutoffs import IdleCutoffs
from tests.support.builders import DAY, HOUR, MINUTE, make_event, make_players, make_props
from tests.support.synthetic_props import HORIZON, make_prop_players

CATALOGUE = make_props(Item("a", kind="consumable"))


def test_each_outcome_is_what_the_window_holds_and_no_later_event_is_visible():
    players = make_prop_players()
    cutoffs = IdleCutoffs.sample(players, HORIZON, 100, seed=0)
    events = players.events
    is_purchase = events.type.is_in({"purchase"})

    for row, (player_index, time) in enumerate(zip(cutoffs.player_indices, cutoffs.players.now, strict=True)):
        is_own = events.player.codes == player_index
        is_in_window = is_own & (events.time > time) & (events.time <= time + HORIZON)
        visible_count = cutoffs.players.ends[row] - cutoffs.players.starts[row]
        assert cutoffs.has_event[row] == is_in_window.any()
        assert cutoffs.has_purchase[row] == (is_in_window & is_purchase).any()
        assert visible_count in (0, (is_own & (events.time <= time)).sum())
        assert time + HORIZON <= events.time.max()
    assert cutoffs.has_purchase.any()
    assert not cutoffs.has_event.all()


def test_durations_add_up_to_the_player_time_after_the_start_time():
    rows = [
        make_event(event_type, item, player=f"p{index}", time=time)
        for index in range(200)
        for event_type, item, time in (("visit", None, 0), ("purchase", "a", 4 * DAY), ("visit", None, 10 * DAY))
    ]

    cutoffs = IdleCutoffs.sample(make_players(CATALOGUE, rows), DAY, 5000, seed=0, start_time=2 * DAY)

    # Windows start from day 2 to day 9, and those from day 3 to day 4 hold the purchase.
    assert cutoffs.players.now.min() >= 2 * DAY
    assert cutoffs.durations.sum() == pytest.approx(200 * 7 * DAY, rel=0.15)
    assert cutoffs.durations @ cutoffs.has_purchase == pytest.approx(200 * DAY, rel=0.15)


def test_a_truncated_history_and_a_clock_far_ahead_give_no_windows_without_events():
    rows = [
        make_event("tick", player=f"p{index}", time=minute * MINUTE) for index in range(10) for minute in range(120)
    ]
    rows += [make_event("tick", player="truncated", time=0), make_event("shop_open", player="truncated", time=HOUR)]
    rows += [make_event("tick", player="ahead", time=365 * DAY)]

    cutoffs = IdleCutoffs.sample(make_players(CATALOGUE, rows), HORIZON, 1000, seed=0)

    is_truncated = cutoffs.players.profiles.id.is_in({"truncated"})
    assert cutoffs.players.now[is_truncated].max() + HORIZON <= HOUR
    assert np.all(cutoffs.has_event[~is_truncated])

import pytest

from graphrec.domain.repeat_purchases import count_purchases, select_trades
from graphrec.store.event_tables import build_event_table


@pytest.mark.parametrize(
    ("trades", "expected_counts"),
    [
        ([("purchase", 1), ("purchase", 2), ("purchase", 3)], [(1, 2)]),
        ([("purchase", 1), ("purchase", 1), ("purchase", 1)], [(1, 0)]),
        ([("purchase", None), ("purchase", None), ("purchase", None)], [(1, 0)]),
        ([("purchase", 1), ("refund", 2), ("purchase", 3), ("sell", 4), ("purchase", 5)], [(1, 0)]),
        ([("purchase", 1), ("consume", 2), ("acquire", 3), ("purchase", 4)], [(1, 1)]),
        ([("purchase", 1), ("refund", 2), ("refund", 3)], []),
    ],
)
def test_a_repeat_is_a_purchase_at_another_time_that_was_not_returned(trades, expected_counts):
    events = [
        {"player": "ann", "id": f"{index:032x}", "game": "moss", "prop": "potion", "type": event_type, "time": time}
        for index, (event_type, time) in enumerate(trades)
    ]
    assert [counts[2:] for counts in count_purchases(select_trades(build_event_table(events)))] == expected_counts


def test_undated_purchases_with_source_ids_are_distinct_and_players_and_games_are_counted_apart():
    keys = [("ann", "moss"), ("ann", "moss"), ("bob", "moss"), ("ann", "fern")]
    events = [
        {"player": player, "id": f"order-{index}", "game": game, "prop": "potion", "type": "purchase"}
        for index, (player, game) in enumerate(keys)
    ]
    counts = count_purchases(select_trades(build_event_table(events)))
    assert sorted(counts) == [("fern", "potion", 1, 0), ("moss", "potion", 2, 1)]

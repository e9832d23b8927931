import numpy as np

from graphrec.domain.item_row import Item
from graphrec.games.calendar.trend import DemandTrend
from tests.support.builders import DAY, make_event, make_games, make_players
from tests.support.synthetic_games import build_game_dataset


def compute_trend(days_by_game, **release_days):
    """Return the trend of a store whose game "steady" sells twice a day for 500 days, and each game's index."""
    days_by_game = {"steady": [*range(500)] * 2, **days_by_game}
    items = make_games(*(Item(id, available_from=release_days.get(id, 0) * DAY) for id in days_by_game))
    events = [
        make_event("purchase", id, player=f"{id}{number}", time=day * DAY)
        for id, days in days_by_game.items()
        for number, day in enumerate(days)
    ]
    return DemandTrend.from_dataset(build_game_dataset(make_players(items, events))), items.get_index


def test_equal_sales_count_for_more_in_a_shorter_time_on_offer_and_when_they_are_recent():
    trend, get_index = compute_trend(
        {"launch": range(490, 500), "revived": range(490, 500), "slow": range(0, 500, 50), "faded": range(10)},
        launch=490,
    )
    forecasts = [trend.forecast[get_index(id)] for id in ("launch", "revived", "slow", "faded")]
    assert np.all(np.diff(forecasts) < 0)


def test_seasonality_marks_a_game_that_rose_in_the_coming_weeks_of_last_year():
    trend, get_index = compute_trend({"festive": [*range(140, 160)] * 3, "summer": [*range(110, 130)] * 3})
    seasonality = trend.components["seasonality"]
    assert seasonality[get_index("festive")] > 1
    assert seasonality[get_index("summer")] < -1


def test_an_event_from_a_wrong_clock_does_not_move_the_end_of_the_log_far():
    trend, _ = compute_trend({"other": [5000]})
    assert 499 * DAY <= trend.end_time <= 506 * DAY

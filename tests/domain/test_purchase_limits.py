from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.events import UNDATED
from graphrec.domain.item_row import Item
from graphrec.domain.offer_terms import OfferTermsBuilder
from graphrec.domain.reset_calendar import ResetCalendar, parse_purchase_period
from tests.domain.test_eligibility import get_eligible_ids
from tests.support.builders import DAY, HOUR, make_event, make_games, make_players, make_props
from tests.support.reference_shop import get_period_key


def parse_time(text):
    return int(datetime.fromisoformat(text).timestamp()) * 1_000_000


def get_allowance(items, events, now):
    terms = OfferTermsBuilder(make_players(items, events, now=now)).build_terms(np.array([0]), np.array([0]))
    return terms.remaining_purchases[0], terms.resets_at[0]


@pytest.mark.parametrize(
    ("calendar", "period", "now", "expected_start", "expected_end"),
    [
        (ResetCalendar(), "day", "2026-03-01T00:00Z", "2026-03-01T00:00Z", "2026-03-02T00:00Z"),
        (ResetCalendar(), "week", "2026-03-01T23:59Z", "2026-02-23T00:00Z", "2026-03-02T00:00Z"),
        (ResetCalendar(week_start="sunday"), "week", "2026-03-01T23:59Z", "2026-03-01T00:00Z", "2026-03-08T00:00Z"),
        (ResetCalendar(), "month", "2028-02-29T12:00Z", "2028-02-01T00:00Z", "2028-03-01T00:00Z"),
        (ResetCalendar("Asia/Tokyo", 4), "month", "2025-12-31T18:59Z", "2025-11-30T19:00Z", "2025-12-31T19:00Z"),
        # The clock skips 02:00 on the first date, and shows it twice on the second.
        (ResetCalendar("Europe/Berlin", 2), "day", "2026-03-29T01:00Z", "2026-03-29T01:00Z", "2026-03-30T00:00Z"),
        (ResetCalendar("Europe/Berlin", 2), "day", "2026-10-25T01:00Z", "2026-10-25T00:00Z", "2026-10-26T01:00Z"),
    ],
)
def test_a_period_follows_the_local_calendar(calendar, period, now, expected_start, expected_end):
    bounds = calendar.get_bounds(period, np.array([parse_time(now)]))
    assert [bound[0] for bound in bounds] == [parse_time(expected_start), parse_time(expected_end)]


@pytest.mark.parametrize("zone", ["America/Santiago", "Pacific/Kiritimati", "Etc/GMT+12", "Australia/Lord_Howe"])
def test_bounds_are_where_the_reference_period_changes(zone):
    random = Random(zone)
    for period in ("day", "week", "month"):
        for hour in (0, 2, 23):
            times = parse_time("2025-01-01T00:00Z") + np.array([random.randrange(800 * 24) * HOUR for _ in range(200)])
            starts, ends = ResetCalendar(zone, hour).get_bounds(period, times)
            for time, start, end in zip(times.tolist(), starts.tolist(), ends.tolist(), strict=True):
                before, first, current, last, after = (
                    get_period_key(datetime.fromtimestamp(value // 10**6, UTC), period, ZoneInfo(zone), hour)
                    for value in (start - 1, start, time, end - 1, end)
                )
                assert before < first == current == last < after


def test_a_period_is_a_calendar_word_or_a_duration():
    periods = [" Daily", "WEEK", "month", "lifetime", "12 hours", "24h"]
    assert list(map(parse_purchase_period, periods)) == ["day", "week", "month", None, "12h", "1d"]
    for text in ("year", "7", "1M", "0h"):
        with pytest.raises(ValueError, match="is not day, week, month"):
            parse_purchase_period(text)


def test_only_purchased_units_count_and_nothing_gives_them_back():
    items = make_props(Item("chest", max_purchases=5), Item("crate", contains=("chest",)))
    events = [
        make_event("purchase", "chest", time=None),
        make_event("purchase", "chest", quantity=2),
        make_event("purchase", "chest", quantity=0),
        make_event("refund", "chest", quantity=2),
        make_event("consume", "chest"),
        make_event("acquire", "chest"),
        make_event("purchase", "crate"),
    ]
    assert get_allowance(items, events, now=DAY) == (2, None)
    assert get_eligible_ids(items, [*events, make_event("purchase", "chest", quantity=3)]) == {"crate"}


def test_a_refunded_game_stays_at_its_limit_and_a_limit_makes_no_game_a_consumable():
    items = make_games(Item("once", max_purchases=1), Item("twice", max_purchases=2), Item("never", max_purchases=0))
    purchases = [make_event("purchase", "once"), make_event("purchase", "twice")]
    assert get_eligible_ids(items, purchases) == set()
    assert get_eligible_ids(items, [*purchases, make_event("refund", "once"), make_event("refund", "twice")]) == {
        "twice"
    }
    assert get_eligible_ids(items, [make_event("dismiss", "twice", time=100 * DAY)]) == {"once"}


def test_a_daily_deal_without_a_kind_returns_at_the_reset_and_ignores_undated_purchases():
    items = make_props(Item("deal", max_purchases=1, purchase_period="day"), calendar=ResetCalendar("Asia/Tokyo", 4))
    events = [make_event("purchase", "deal", time=None), make_event("purchase", "deal", time=10 * DAY)]
    reset_time = 10 * DAY + 19 * HOUR
    assert get_eligible_ids(items, events, now=reset_time - 1) == set()
    assert get_allowance(items, events, reset_time - 1) == (0, datetime(1970, 1, 11, 19, tzinfo=UTC))
    assert get_eligible_ids(items, events, now=reset_time) == {"deal"}


def test_a_rolling_limit_gives_back_each_purchase_in_turn():
    items = make_props(Item("energy", max_purchases=2, purchase_period="12h"))
    events = [make_event("purchase", "energy", time=hour * HOUR) for hour in (1, 5)]
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    assert get_allowance(items, events, 13 * HOUR - 1) == (0, epoch + timedelta(hours=13))
    assert get_allowance(items, events, 13 * HOUR) == (1, epoch + timedelta(hours=17))
    assert get_allowance(items, events, 17 * HOUR) == (2, None)


def test_training_cutoffs_each_have_their_own_period():
    items = make_props(Item("deal", max_purchases=1, purchase_period="day"), calendar=ResetCalendar(hour=6))
    players = make_players(items, [make_event("purchase", "deal", time=DAY)])
    times = np.array([UNDATED, DAY - 1, DAY, DAY + 6 * HOUR - 1, DAY + 6 * HOUR])
    cutoffs = players.truncate_histories(np.zeros(len(times), int), times)
    assert compute_eligibility(cutoffs)[:, 0].tolist() == [True, True, False, False, True]

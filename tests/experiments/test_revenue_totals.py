from dataclasses import astuple

import pytest

from graphrec.domain.catalogue import Catalogue
from graphrec.domain.currencies import Currencies
from graphrec.domain.item_row import Item
from graphrec.experiments.config import Experiment, ExperimentPlan
from graphrec.experiments.holdout import HOLDOUT_NAME, Holdout, compute_holdout_value
from graphrec.experiments.revenue_totals import RevenueTotals
from graphrec.experiments.sales import RevenueScope
from graphrec.store.experiments import FirstEntry
from graphrec.store.histories import HistoryTables
from tests.support.builders import DAY, GAME, HOUR, make_games, make_table

GAMES = make_games(
    Item(GAME, price=20), Item("sequel", name="Sequel", price=30), currencies=Currencies("USD", {"EUR": 2})
)
PROPS = (Item("gems", name="Gems", price=5, currency="EUR"), Item("sword", price=900, currency="GOLD"), Item("pass"))
CATALOGUE = Catalogue(GAMES, {GAME: {prop.id: prop for prop in PROPS}})
NO_HOLDOUT = Holdout(0, ())
EVERYTHING = RevenueScope()


def make_row(type, time, prop="gems", **columns):
    return {"player": "p", "type": type, "time": time, "game": GAME, "prop": prop, **columns}


def build_report(rows, scope=EVERYTHING, holdout=NO_HOLDOUT, experiments=(), entries=None):
    """Return the report of the event `rows`, whose players are added in two chunks."""
    totals = RevenueTotals(CATALOGUE, scope, holdout, experiments)
    players = sorted({row["player"] for row in rows})
    for chunk in filter(None, (players[::2], players[1::2])):
        events = make_table([row for row in rows if row["player"] in chunk])
        histories = HistoryTables(make_table([{"id": id} for id in chunk]), events).to_arrays()
        totals.add_players(histories, {name: (entries or {}).get(name, {}) for name in totals.entry_names})
    return totals.build_report()


MIXED_ROWS = (
    make_row("purchase", HOUR, quantity=3),
    make_row("refund", 9 * DAY, quantity=1),
    make_row("purchase", HOUR, "sword"),
    make_row("purchase", DAY, None, player="q"),
    make_row("purchase", DAY, None, game="sequel", player="q"),
    make_row("purchase", DAY, None, game=None, amount=7.0, currency="USD", player="r"),
    make_row("purchase", 2 * DAY, amount=700.0, currency="XAF", player="s"),
    make_row("purchase", None, player="q"),
    make_row("purchase", 3 * DAY, "pass", amount=8.0, currency="USD", player="t"),
    make_row("refund", 4 * DAY, "pass", player="t"),
)


def test_revenue_is_real_money_net_of_refunds_by_day_and_item():
    report = build_report(MIXED_ROWS)
    assert (report.total.revenue, report.total.purchase_count, report.refunds, report.payer_count) == (87, 6, 18, 4)
    assert [(row.name, row.revenue) for row in report.by_day] == [
        (None, 10),
        ("1970-01-01", 20),
        ("1970-01-02", 57),
        ("1970-01-03", 0),
    ]
    assert {(row.game, row.prop): row.revenue for row in report.by_item} == {
        (GAME, "gems"): 30,
        ("sequel", None): 30,
        (GAME, None): 20,
        (None, None): 7,
    }
    assert (report.unconverted, report.gain) == ({"XAF": 700}, None)
    assert "700.00 XAF" in report.notes[0]


@pytest.mark.parametrize(
    ("scope", "expected_revenue"),
    [
        (RevenueScope(GAME), 50),
        (RevenueScope("sequel"), 30),
        (RevenueScope(None, DAY), 57),
        (RevenueScope(None, None, DAY), 20),
        (RevenueScope(None, 5 * DAY), 0),
    ],
)
def test_a_scope_selects_a_game_and_a_half_open_period(scope, expected_revenue):
    assert build_report(MIXED_ROWS, scope).total.revenue == expected_revenue


SHOP_OFFER = {"placement": "Shop", "campaign": "spring"}


@pytest.mark.parametrize(
    ("offers", "purchase_columns", "expected"),
    [
        ([], {}, (0, None, None)),
        ([], {"request_id": "a"}, (10, None, None)),
        ([], {"campaign": 2025.0}, (10, None, "2025")),
        ([make_row("impression", DAY, **SHOP_OFFER)], {}, (10, "shop", "spring")),
        ([make_row("impression", DAY, **SHOP_OFFER)], {"placement": "popup"}, (10, "popup", "spring")),
        ([make_row("impression", DAY - 1, **SHOP_OFFER)], {}, (0, None, None)),
        ([make_row("impression", 2 * DAY + HOUR, **SHOP_OFFER)], {}, (0, None, None)),
        ([make_row("impression", None, **SHOP_OFFER)], {}, (0, None, None)),
        ([make_row("impression", DAY, "pass", **SHOP_OFFER)], {}, (0, None, None)),
        ([make_row("impression", DAY, player="r", **SHOP_OFFER), make_row("play", 0, player="q")], {}, (0, None, None)),
        ([make_row("impression", HOUR, **SHOP_OFFER), make_row("click", DAY)], {}, (10, "shop", "spring")),
        (
            [make_row("impression", DAY, **SHOP_OFFER), make_row("impression", DAY + 1, placement="popup")],
            {},
            (10, "popup", None),
        ),
        (
            [make_row("impression", 0, request_id="a", **SHOP_OFFER), make_row("click", DAY, request_id="b")],
            {"request_id": "a"},
            (10, "shop", "spring"),
        ),
    ],
)
def test_a_purchase_follows_its_requests_offer_or_else_the_latest_of_the_day_before(offers, purchase_columns, expected):
    report = build_report([*offers, make_row("purchase", 2 * DAY, **purchase_columns)])
    [placement], [campaign] = report.by_placement, report.by_campaign
    assert (report.total.attributed_revenue, placement.name, campaign.name) == expected
    assert placement.revenue == campaign.revenue == 10


def test_a_purchase_in_an_arm_that_shows_the_own_shop_follows_no_offer():
    plan = ExperimentPlan(name="test", game=GAME, arms=("own-shop", "default"), design="days")
    experiments = [Experiment.from_plan(plan, DAY, 5 * DAY)]
    rows = [make_row("purchase", day * DAY + HOUR, placement="shop") for day in range(6)]
    report = build_report(rows, experiments=experiments, entries={"test": {"p": FirstEntry(DAY, "p")}})
    assert [row.attributed_revenue for row in report.by_day] == [10, 0, 10, 0, 10, 10]


def test_the_gain_compares_each_purchase_under_the_fraction_of_its_time():
    players = [f"p{number}" for number in range(300)]
    fractions = [0, 0.1, 0.4, 0]
    holdout = Holdout.from_changes([(day * DAY, fractions[day]) for day in (1, 2, 3)])
    entries = {player: FirstEntry(DAY, f"guest-{player}") for player in players}
    values = {player: compute_holdout_value(f"guest-{player}") for player in players}
    rows = [
        make_row("purchase", day * DAY, player=player, amount=1.0 if value < fraction else 4.0, placement="shop")
        for player, value in values.items()
        for day, fraction in enumerate(fractions)
    ]
    late_rows = [make_row("play", 3 * DAY, None, player=f"late{number}") for number in range(50)]
    report = build_report(rows + late_rows, holdout=holdout, entries={HOLDOUT_NAME: entries})

    held_counts = [sum(value < fraction for value in values.values()) for fraction in (0.1, 0.4)]
    other_count = 600 - sum(held_counts)
    gain = report.gain
    assert astuple(gain)[2:8] == (
        held_counts[1],
        300 - held_counts[1],
        held_counts[1],
        300 - held_counts[0],
        2 * sum(held_counts),
        8 * other_count,
    )
    assert gain.interval.estimate == pytest.approx(6 * other_count)
    assert gain.verdict.startswith("A gain against the holdout")
    assert report.total.revenue - report.total.attributed_revenue == gain.holdout_revenue
    assert build_report(rows, RevenueScope(None, 3 * DAY), holdout).gain is None


def test_a_holdout_whose_players_are_missing_from_the_log_is_flagged():
    players = [player for number in range(200) if compute_holdout_value(player := f"p{number}") >= 0.2]
    report = build_report(
        [make_row("purchase", DAY, player=id) for id in players], holdout=Holdout.from_changes([(0, 0.2)])
    )
    assert report.gain.interval is None
    assert report.notes[-1].startswith(f"Do not trust the gain: 0 of {len(players)} players")


def test_one_games_holdout_counts_only_its_own_players():
    catalogue = Catalogue(
        make_games(Item(GAME), Item("other")), {GAME: {"gems": PROPS[0]}, "other": {"gems": PROPS[0]}}
    )
    own_players, other_players = ([f"{prefix}{number}" for number in range(40)] for prefix in "pq")
    rows = [make_row("purchase", DAY, player=id) for id in own_players]
    rows += [make_row("purchase", DAY, player=id, game="other") for id in other_players]
    rows.append(make_row("impression", DAY, player="q0"))
    totals = RevenueTotals(catalogue, RevenueScope(GAME), Holdout.from_changes([(0, 0.3)]))
    profiles = make_table([{"id": id} for id in sorted(own_players + other_players)])
    totals.add_players(HistoryTables(profiles, make_table(rows)).to_arrays(), {})
    gain = totals.build_report().gain
    held_count = sum(compute_holdout_value(id) < 0.3 for id in own_players)
    assert (gain.holdout_player_count, gain.other_player_count) == (held_count, 40 - held_count)
    assert gain.interval.estimate == pytest.approx(0, abs=1e-6)

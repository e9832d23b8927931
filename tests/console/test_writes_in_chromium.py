"""An operator's work in a real browser: campaigns, audiences, experiments and revenue."""

import csv
import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from graphrec.console.pages import build_url
from tests.support.builders import DAY
from tests.support.homes import API_KEY

GAME = "isles"


@pytest.fixture
def shop(engine):
    """Four players of one game. Two are Brazilian, of whom one has paid."""
    engine.add([{"id": GAME, "name": "Isles"}], "games")
    props = [
        {"id": "pack", "name": "Gem Pack", "price": 5, "currency": "USD", "kind": "consumable"},
        {"id": "starter", "name": "Starter Pack", "price": 2, "currency": "USD", "max_purchases": 1},
        {"id": "hat", "name": "Hat", "price": 50, "currency": "gems"},
    ]
    engine.add([{**prop, "game": GAME} for prop in props], "props")
    engine.add([{"game": GAME, "prop": "starter", "country": "BR", "price": 6.9, "currency": "BRL"}], "prices")
    countries = {"newcomer": "BR", "payer": "BR", "=1+1": "PL", "lapsed": "PL"}
    engine.add([{"id": id, "country": country} for id, country in countries.items()], "players")
    event = {"game": GAME, "time": "2026-01-05T10:00:00Z"}
    purchase = {"player": "payer", "type": "purchase", "game": GAME, "prop": "pack", "amount": 5, "currency": "USD"}
    engine.add(
        [{**event, "player": id, "type": "login", "balance_gems": 10} for id in countries]
        + [{**event, "player": "payer", "type": "impression", "prop": "pack", "placement": "popup"}]
        + [{**purchase, "time": time} for time in ("2026-01-05T10:01:00Z", "2026-02-20T10:00:00Z")]
        + [{"player": "newcomer", "type": "alias", "subject": "guest-1"}]
        + [{"player": "newcomer", "type": "friend", "subject": "payer"}]
    )
    return engine


def add_condition(page, field, operator, value):
    row = page.locator(".condition").nth(page.locator(".condition").count() - 1)
    row.get_by_label("Field").select_option(label=field)
    row.get_by_label("Comparison").select_option(label=operator)
    row.get_by_label("Value").fill(value)


def click_button(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def submit_expecting_status(page, name, status):
    """Click the button `name`, and remove the error that Chromium logs for the HTTP `status`."""
    with page.expect_event("console", lambda message: f"status of {status}" in message.text):
        click_button(page, name)
    page.errors.pop()


def test_a_campaign_is_previewed_scheduled_edited_deleted_and_restored(shop, open_console, page):
    open_path = open_console(shop)
    open_path(build_url("campaigns"))
    page.get_by_label("Catalogue").select_option(label="Props of Isles")
    click_button(page, "New campaign")
    page.get_by_label("Name", exact=True).fill("welcome")
    page.get_by_label("Placements").fill("shop")
    page.get_by_label("Start", exact=True).fill("2031-07-01T09:00")
    page.get_by_label("Time zone of both").select_option("America/Sao_Paulo")
    add_condition(page, "Country", "is one of", "BR, MX")
    add_condition(page, "Total spend", "is at most", "0")
    page.get_by_label("Pinned item").fill("Startre Pack")
    submit_expecting_status(page, "Save", 404)
    expect(page.get_by_role("form", name="Campaign").get_by_role("alert")).to_contain_text("'Startre Pack'")

    page.get_by_label("Pinned item").first.fill("starter pack")
    page.context.clear_cookies()
    submit_expecting_status(page, "Save", 403)
    page.get_by_label("Admin key").fill(API_KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Nothing has been done yet")
    click_button(page, "Preview")
    expect(page.locator("#preview h2")).to_have_text("Reaches 1 of 4 players")
    expect(page.locator("#preview h3")).to_have_text(["newcomer"])
    expect(page.locator("#preview .offers li:first-child a")).to_have_text(["Gem Pack", "Starter Pack"])
    assert shop.campaigns.history() == []

    click_button(page, "Save")
    expect(page.locator("h1")).to_have_text("Campaign welcome scheduled")
    campaign = shop.campaigns.get("welcome").campaign
    assert (campaign.start_time, campaign.pins) == (datetime(2031, 7, 1, 12, tzinfo=UTC), ("starter",))
    assert campaign.conditions == {"country": ["BR", "MX"], "total_spend": {"max": 0}}
    page.get_by_label("Start", exact=True).fill("")
    click_button(page, "Save")
    click_button(page, "Delete the campaign")
    assert shop.campaigns.list() == []
    click_button(page, "Revert to version 2")
    expect(page.locator("h1")).to_have_text("Campaign welcome live")

    open_path(build_url("player", id="newcomer", game=GAME, placement="shop"))
    expect(page.get_by_label("Portrait")).to_contain_text(re.compile(r"Friends\s*1\s+Aliases\s*guest-1"))
    expect(page.locator(".offers li").first).to_contain_text(re.compile(r"welcome.*1 purchase left.*6\.90 BRL", re.S))
    expect(page.locator(".offers li", has_text="Hat")).to_contain_text("not affordable")
    open_path(build_url("audit"))
    expect(page.locator("td:nth-child(3)")).to_have_text(
        [f"{action} campaign" for action in ("revert", "delete", "update", "create")]
    )


def test_an_audience_is_exported_an_experiment_is_run_and_revenue_is_drawn(shop, open_console, page):
    open_path = open_console(shop)
    open_path(build_url("audience", game=GAME))
    page.get_by_label("Item", exact=True).fill("Gem Pack")
    add_condition(page, "Country", "is one of", "PL")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export as CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert sorted(row["player"] for row in rows) == ["'=1+1", "lapsed"]

    open_path(build_url("new-experiment", game=GAME))
    page.get_by_label("Name", exact=True).fill("trial")
    page.get_by_label("Placements").fill("shop, popup")
    add_condition(page, "An item that they own", "is one of", "Gem Pack")
    page.get_by_label("Pins").nth(1).fill("Hat")
    page.get_by_label("Boosts").nth(1).fill("Gem Pack=2.5")
    page.get_by_label("Rules").nth(1).fill("max_impressions=3, impression_period=2d")
    click_button(page, "Start the experiment")
    [experiment] = shop.experiments.list()
    assert (experiment.placements, experiment.conditions) == (("shop", "popup"), {"owned_items": ["pack"]})
    assert [(arm.strategy, arm.shop, arm.rules) for arm in experiment.arms] == [
        ("own-shop", {}, {}),
        ("default", {"pins": ("hat",), "boosts": {"pack": 2.5}}, {"max_impressions": 3, "impression_period": 2 * DAY}),
    ]
    expect(page.locator(".facts")).to_contain_text("boosts: pack 2.5; max_impressions: 3; impression_period: 2d")
    page.get_by_text("Stop this experiment").click()
    click_button(page, "Stop it now")
    expect(page.locator("h1")).to_have_text("Experiment trial stopped")
    open_path(build_url("experiments"))
    page.get_by_label("Players to hold out").fill("10")
    click_button(page, "Set the holdout")
    expect(page.locator("#holdout").get_by_role("status")).to_be_focused()
    assert shop.experiments.get_holdout().fraction == 0.1

    open_path(build_url("revenue"))
    expect(page.get_by_label("Totals").locator("dd")).to_have_text(["10.00", "5.00", "2", "1", "0.00"])
    expect(page.get_by_role("region", name="By placement")).to_contain_text(re.compile(r"popup\s+1\s+5\.00\s+5\.00"))
    expect(page.locator(".chart").first.locator(".bars .point")).to_have_count(4)
    page.get_by_label("Last day").fill("2026-01-05")
    click_button(page, "Show")
    expect(page.get_by_label("Totals").locator("dd").first).to_have_text("5.00")
    expect(page.locator("#holdout")).to_contain_text("had no holdout")

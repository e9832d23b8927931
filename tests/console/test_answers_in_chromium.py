"""What the console tells an operator, in a real browser. The tests share one server and one trained home."""

import os
import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from graphrec.console.pages import build_item_url, build_url
from graphrec.console.sessions import SESSION_TTL_SECONDS
from graphrec.ingest.sync import Folder
from graphrec.request_types import RankingQuery, RecommendationRequest
from graphrec.store.sources import SourceNode
from tests.console.http_client import add_console_to_apps
from tests.support.builders import DAY
from tests.support.homes import API_KEY, run_command, start_api
from tests.support.shared_batch import recommend_in_one_batch

GAME, SECOND_GAME = "emberwatch", "isles"
PHONE = {"width": 390, "height": 844}
START = datetime(2025, 3, 3, tzinfo=UTC)
ARMS = ["own-shop", "popular", {"name": "pinning", "pins": ["pack"]}, {"name": "blocking", "blocks": ["hat"]}]
LIST_SCROLLING_ELEMENTS = """() => [...document.querySelectorAll("html, body *")]
  .filter((element) => element.matches("html") || /auto|scroll/.test(getComputedStyle(element).overflowX))
  .filter((element) => element.scrollWidth > element.clientWidth)
  .map((element) => element.outerHTML.slice(0, 200))"""


@pytest.fixture(scope="module")
def client(_studio_engine, query):
    """A client of the module's server. The tests add to the shared graph, so `studio` is made to reload it."""
    with pytest.MonkeyPatch.context() as patch:
        add_console_to_apps(patch)
        with start_api(_studio_engine) as client:
            patch.undo()
            yield client
    query("MATCH (load:Load) DELETE load")


@pytest.fixture
def open_path(studio, client, page):
    """A function that opens a path in a logged-in tab. The home has a second game, and zed, a mage of level 6."""
    props = [{"id": "pack", "price": 5, "currency": "USD", "kind": "consumable"}, {"id": "hat", "name": "Straw Hat"}]
    studio.add([{"id": SECOND_GAME, "name": "Isles"}], "games")
    studio.add([prop | {"game": SECOND_GAME} for prop in [*props, {"id": "plume", "requires": ["hat"]}]], "props")
    event = {"player": "zed", "game": GAME, "time": "2025-01-01T00:00:00Z"}
    studio.add(
        [
            event | {"type": "role", "subject": "mage", "level": 6, "balance_gold": 12_345, "zone": "the sunken keep"},
            event | {"type": "sailed", "game": SECOND_GAME, "subject": "reef"},
        ]
    )
    base_url = str(client.base_url).rstrip("/")
    page.request.post(base_url + build_url("login"), form={"key": API_KEY}, max_redirects=0)
    yield lambda path: page.goto(base_url + path)
    assert page.errors == []


def submit_form(page, name, **fields):
    form = page.get_by_role("form", name=name)
    for field, value in fields.items():
        form.locator(f"[name={field}]").fill(value)
    with page.expect_navigation():
        form.get_by_role("button").click()


def expect_answer(page, container, text):
    """Assert that the answer in `container` has `text`, and is focused and in view together with its form."""
    answer = page.locator(container).locator(".notice.outcome")
    expect(answer).to_contain_text(text)
    expect(answer).to_be_focused()
    expect(answer).to_be_in_viewport(ratio=0.99)
    expect(page.locator(container).get_by_role("button")).to_be_in_viewport()


def read_rows(table):
    return [
        [" ".join(cell.split()) for cell in row.locator("th, td").all_text_contents()]
        for row in table.locator("tbody tr").all()
    ]


def list_offers(page):
    return page.locator(".offers div > a").all_text_contents()


def list_options(page, field):
    page.locator(f"[name={field}]:visible").focus()
    return page.evaluate("[...document.activeElement.list.options].map((option) => option.value)")


def test_overview_shows_each_feed_and_a_sources_lag_and_flags_a_feed_that_stopped(
    studio, client, open_path, page, query, tmp_path
):
    (tmp_path / "events.csv").write_text(f"player,type,game,time\nyan,sailed,{SECOND_GAME},1970-01-01T00:00:00Z\n")
    studio.sync.run(Folder(tmp_path), once=True)
    SourceNode(studio.home.graph, "kafka:events", "messages", "load").save_state(lag=1200)
    studio.status()
    query(
        "MATCH (arrival:Arrival {source: $source}) SET arrival.received = arrival.received - $age",
        source=(source := Folder(tmp_path).name),
        age=DAY,
    )
    assert open_path(build_url()).ok, page.locator("main").inner_text()

    states = {(game, source[:6]): arrival for game, source, arrival, _ in read_rows(page.locator("#feeds"))}
    assert {("Games", "files"), ("Emberwatch", "files"), ("Emberwatch", "api"), ("Isles", "api")} < states.keys()
    assert {feed: state for feed, state in states.items() if "silent" in state} == {
        ("Isles", "folder"): "1 day ago silent"
    }
    expect(page.get_by_role("alert")).to_contain_text("for Isles arrived 1 day ago")
    assert ["kafka:events", "running", "1,200 messages"] in [row[:3] for row in read_rows(page.locator("#sources"))]
    expect(page.locator("main")).to_contain_text("Not drawn: 1 event dated 1970-01-01")
    page.locator(".chart .bars").first.wait_for(state="attached")
    assert page.evaluate("document.querySelector('.chart').layout.xaxis.range[0]") > "2020"

    [check] = (check for check in studio.explore.doctor() if check.name == "Feeds")
    assert check.verdict == "warning" and f"from {source} for isles since" in check.detail
    assert [feed["source"] for feed in client.get("/v1/status").json()["feeds"] if feed["is_silent"]] == [source]
    [seconds] = re.findall(
        r'graphrec_event_silence_seconds\{game="isles",source="folder.*\} (.*)', client.get("/metrics").text
    )
    assert 86_400 < float(seconds) < 90_000


def test_overview_and_evaluation_give_one_figure_and_a_missing_report_keeps_the_tabs(studio, open_path, page):
    report = studio.evaluation.run(GAME, strategies=["default", "popular"])
    scores = (report.everyone.results[name]["NDCG@5"].value for name in ("default", "popular"))
    figure = "NDCG@5 is {:.3f} against {:.3f}".format(*scores)
    open_path(build_url())
    expect(page.locator("#model .part", has_text="Emberwatch")).to_contain_text(re.compile(f"popular: .*{figure}"))
    expect(page.locator("#model")).to_contain_text("NDCG is 1 when")
    assert "validation" not in page.locator("#model").inner_text()

    page.locator("#model .part", has_text="Emberwatch").get_by_role("link", name="evaluation").click()
    expect(page.locator("h2").first).to_have_text(re.compile(f"^The default .* popular: .*{figure}"))
    expect(page.locator(".heading code")).to_have_text(f"graphrec evaluate --game {GAME}")
    tabs = page.get_by_role("navigation", name="Report").get_by_role("link")
    for game, expected_text in [(SECOND_GAME, "graphrec evaluate --game isles"), ("ghost", "No game “ghost”")]:
        open_path(build_url("evaluation", game=game))
        expect(page.locator(".empty")).to_contain_text(expected_text)
        expect(tabs).to_have_text(["Games", "Props of Emberwatch", "Props of Isles"])


def test_an_experiment_with_four_arms_has_a_table_of_verdicts_and_its_checks(studio, client, open_path, page):
    def make_purchase(player, day, amount, currency="USD"):
        event = {"player": player, "type": "purchase", "game": SECOND_GAME, "prop": "pack", "currency": currency}
        return event | {"time": (START + timedelta(day)).isoformat(), "amount": amount}

    players = [f"x{number}" for number in range(80)]
    studio.add([make_purchase(player, -1, 1 + index % 4) for index, player in enumerate(players)])
    planned_count = studio.experiments.start("four", ARMS, game=SECOND_GAME, now=START).power.players_needed
    query = RankingQuery.from_arguments(SECOND_GAME, now=START + timedelta(2))
    responses = recommend_in_one_batch(studio, [RecommendationRequest(player, query) for player in players])
    arms = {player: response.arm for player, response in zip(players, responses, strict=True)}
    base_amounts = {"own-shop": 10, "popular": 10, "pinning": 20, "blocking": 2}
    amounts = {player: base_amounts[arms[player]] + index % 3 for index, player in enumerate(players[1:])}
    studio.add([make_purchase(player, 3, amount) for player, amount in amounts.items()])
    studio.add([make_purchase("x1", 1, 9), make_purchase("x2", 1, 9), make_purchase("x3", 4, 9, "XAF")])
    open_path(build_url("experiment", name="four"))

    *rows, total_row = read_rows(page.locator("#arms"))
    verdicts = ["control", "no clear difference", "earns more", "earns less"]
    for row, arm, verdict in zip(rows, base_amounts, verdicts, strict=True):
        paid = [amount for player, amount in amounts.items() if arms[player] == arm]
        player_count = list(arms.values()).count(arm)
        assert row[:2] + row[3:6] == [arm, verdict, str(player_count), str(len(paid)), f"{sum(paid):.2f}"]
        assert int(row[2].replace(",", "")) == pytest.approx(planned_count / 4, abs=1)
    assert total_row[2:6] == [f"{planned_count:,}", "80", "79", f"{sum(amounts.values()):,.2f}"]
    expected_checks = [
        f"Players: 80 of the {planned_count:,} planned",
        "Confidence level: 95%, for the 3 comparisons",
        "Sample-ratio check: passed",
        "before their player's first request (2 events, including 2 purchases)",
        re.compile("no exchange rate.*1 purchase"),
    ]
    expect(page.locator("#checks li")).to_contain_text(expected_checks)
    assert [arm["verdict"] for arm in client.get("/v1/experiments/four/report").json()["arms"]] == verdicts
    output = " ".join(run_command(studio, "experiment", "report", "four").split())
    assert all(text in output for text in (expected_checks[0], expected_checks[2], "Left out:", "earns less"))
    page.set_viewport_size(PHONE)
    page.reload()
    assert page.evaluate(LIST_SCROLLING_ELEMENTS) == []
    studio.experiments.stop("four")


def test_what_if_offers_the_games_own_names_and_says_what_is_unknown_or_missing(open_path, page):
    page.set_viewport_size(PHONE)
    open_path(build_url("player", id="zed", game=GAME))
    real_offers = list_offers(page)
    assert {"shelled", "purchase"} < set(types := list_options(page, "type")) and "sailed" not in types
    page.get_by_label("Event type").fill("Role")
    assert sorted(list_options(page, "subject")) == ["cleric", "knight", "mage", "ranger"]

    for type, item, subject, expected_text in [
        ("purchse", "Torch", "", "The event type 'purchse' is unknown. Did you mean 'purchase'?"),
        ("role", "", "maeg", "The role 'maeg' is unknown. Did you mean 'mage'?"),
        ("purchase", "", "", "An event of type 'purchase' needs a prop."),
        ("purchase", "Torhc", "", "No prop has the name or id 'Torhc'. Did you mean Torch?"),
        ("shelled", "", "teapot", "The shelled subject 'teapot' is unknown. The usual ones are"),
    ]:
        submit_form(page, "What if", type=type, item=item, subject=subject)
        expect_answer(page, "#what-if", expected_text)
        assert list_offers(page) == real_offers
    page.get_by_role("link", name="Try it anyway").click()
    expect_answer(page, "#what-if", "Nothing was stored")

    submit_form(page, "What if", type="role", subject="knight")
    knight_offers = page.locator(".offers").text_content()
    submit_form(page, "What if", type=" ROLE ", subject="Knight")
    expect_answer(page, "#what-if", "The list changes.")
    assert page.locator(".offers").text_content() == knight_offers


def test_why_not_gives_the_facts_suggests_names_and_keeps_the_tried_event(studio, client, open_path, page):
    page.set_viewport_size(PHONE)
    open_path(build_url("player", id="zed", game=GAME))
    expect(page.get_by_label("Portrait")).to_contain_text(re.compile(r"Level\s*6\s*Role\s*mage"))
    submit_form(page, "Why not", why=" dragonslyer ")
    expect_answer(page, "#why-not", "Did you mean Dragonslayer?")
    page.locator("#why-not").get_by_role("link", name="Dragonslayer").click()
    expect_answer(page, "#why-not", re.compile("role mage, and it is for ranger.*level 6 against 12", re.S))
    submit_form(page, "What if", type="role", subject="ranger")
    submit_form(page, "Why not", why="Dragonslayer")
    expect(page.locator("#why-not li")).to_have_text(["the player's level is too low: level 6 against 12"])
    expect(page.locator("#offers h2")).to_have_text("Offers, if that happened")

    offers = studio.recommend("zed", game=GAME, n=12).items
    open_path(build_url("player", id="zed", game=GAME, why=offers[11].id))
    scores = f"{offers[11].score:.3g} (default), against {offers[9].score:.3g} for number 10, {offers[9].name}"
    expect_answer(page, "#why-not", scores)
    open_path(build_url("player", id="zed", game=SECOND_GAME, why="plume"))
    expect_answer(page, "#why-not", "missing Straw Hat")
    explanation = client.get("/v1/explain", params={"player": "zed", "game": SECOND_GAME, "item": "plume"}).json()
    assert [removal["facts"] for removal in explanation["removed_by"]] == ["missing Straw Hat"]


def test_a_props_page_explains_its_prices_and_rules_and_its_links_keep_the_player(open_path, page):
    open_path(build_item_url("chain-mail", GAME))
    page.get_by_label("A player's id").fill("  zed ")
    page.keyboard.press("Enter")
    expect_answer(page, ".card:has(.tree)", "zed may buy it now.")
    expect(page.locator(".tree text.quiet")).to_have_text(["380 GOLD", "120 GOLD each"])
    expect(page.locator(".card:has(.tree)")).to_contain_text("for one unit, and includes its parts")
    expect(page.locator(".bare thead")).to_contain_text("Price for all units, net of parts")
    assert read_rows(page.locator(".bare"))[:2] == [["2 \u00d7 Iron Ingot", "240 GOLD"], ["Chain Mail", "140 GOLD"]]

    page.locator(".facts").get_by_role("link", name="Plate Armour").click()
    page.locator(".facts").get_by_role("link", name="Aegis of the Keep").click()
    expect_answer(page, ".card:has(.tree)", re.compile("zed\\s+may not buy it now:.*level 6 against 12", re.S))
    for next_link in ("Emberwatch", "Torch"):
        urls = page.locator("main a").evaluate_all("links => links.map((link) => link.getAttribute('href'))")
        assert len(urls) > 5 and [url for url in urls if not re.search("(player|id)=zed", url)] == []
        page.get_by_role("link", name=next_link, exact=True).first.click()
    expect(page.get_by_label("A player's id")).to_have_value("zed")


def test_a_seventh_strategy_gets_a_message_beside_the_form_and_searches_ignore_spaces(open_path, page):
    open_path(build_url("strategies", id="zed"))
    for checkbox in page.get_by_role("checkbox").all()[:7]:
        checkbox.check()
    for checkbox in page.get_by_role("checkbox").all()[7:]:
        checkbox.uncheck()
    page.get_by_role("button", name="Compare").click()
    expect_answer(page, "form.card", "At most 6 strategies")
    expect(page.locator(".abreast h2")).to_have_count(6)
    for path, expected_name in [
        (build_url("players", q=" zed "), "zed"),
        (build_url("games", q="  isles "), "Isles"),
        (build_url("game", id=SECOND_GAME, q=" straw "), "Straw Hat"),
    ]:
        open_path(path)
        expect(page.locator("tbody a")).to_have_text([expected_name])


def test_no_page_scrolls_sideways_on_a_phone_and_the_timeline_is_readable(studio, open_path, page):
    player = studio.explore.players()[0].id
    studio.campaigns.put("a-sale-with-a-rather-long-name", {"game": SECOND_GAME, "conditions": {"country": ["BR"]}})
    page.set_viewport_size(PHONE)
    for path in (
        *map(build_url, ("", "players", "games", "campaigns", "audience", "experiments", "new-experiment", "revenue")),
        build_url("evaluation", game=GAME),
        build_url("campaign", name="a-sale-with-a-rather-long-name"),
        build_url("player", id=player, why=studio.recommend(player).items[0].id),
        build_url("strategies", id=player),
        build_item_url(GAME, None),
        build_item_url("dragonslayer", GAME, "zed"),
        build_url("player", id="zed", game=GAME),
    ):
        open_path(path)
        expect(page.locator(".chart:not(:has(svg))")).to_have_count(0)
        assert page.evaluate(LIST_SCROLLING_ELEMENTS) == [], path
    details = page.locator(".timeline td").last
    expect(details).to_have_text("balance_gold 12,345 · level 6 · subject mage · zone the sunken keep")
    box = details.bounding_box()
    assert box["width"] > 300 and box["x"] + box["width"] <= PHONE["width"]


def test_an_expired_session_and_a_revoked_key_lead_to_the_login_and_back(studio, open_path, page):
    def log_in(secret):
        expect(page.locator("h1")).to_have_text("Log in")
        page.get_by_label("Admin key").fill(secret)
        with page.expect_navigation():
            page.keyboard.press("Enter")

    key, secret = studio.keys.create("admin")
    open_path(build_url("players", q="zed"))
    for file in (studio.home.path / "sessions").iterdir():
        os.utime(file, (0, time.time() - SESSION_TTL_SECONDS - 1))
    page.get_by_role("link", name="zed").click()
    log_in(secret)
    expect(page.locator("h1")).to_have_text("Player zed")

    studio.keys.revoke(key.id)
    page.reload()
    with page.expect_event("console", lambda message: "status of 403" in message.text):
        log_in(secret)
    page.errors.pop()
    expect(page.get_by_role("alert")).to_contain_text("not an admin key")
    log_in(API_KEY)
    expect(page.locator("h1")).to_have_text("Player zed")

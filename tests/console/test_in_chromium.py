"""The console in a real browser. The `page` fixture also checks that no other host is requested."""

import re
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from graphrec.console.pages import build_item_url, build_url
from graphrec.request_types import RankingQuery, RecommendationRequest
from tests.support.shared_batch import recommend_in_one_batch

GAME = "emberwatch"
MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)><a href='x'>\"&amp;"


def focus_with_tab_key(page, target):
    target.wait_for()
    for _ in range(150):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"the Tab key never reaches {target}")


def activate_by_keyboard(page, target, text=""):
    focus_with_tab_key(page, target)
    with page.expect_navigation():
        page.keyboard.type(text + "\n")


def test_player_search_explanations_and_what_if_work_by_keyboard_alone(
    studio, open_console, page, served_engines, address
):
    player = studio.explore.players()[0].id
    event_count = studio.status().events
    open_console(studio)
    served_engines[0].home.graph.set_address(address)  # With its Browser, as for a home's own server.
    expect(page.locator(".stats")).to_contain_text(f"{event_count:,}")
    expect(page.locator(".chart .bars .point").first).to_be_attached()

    activate_by_keyboard(page, page.get_by_role("link", name="Players"))
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    activate_by_keyboard(page, page.get_by_role("searchbox"), player)
    activate_by_keyboard(page, page.get_by_role("link", name=player))
    offers = studio.recommend(player).items
    expect(page.locator(".offers div > a")).to_have_text([offer.name for offer in offers])
    expect(page.locator(".offers li").first).to_contain_text(offers[0].reasons[0])

    activate_by_keyboard(page, page.get_by_label("to explain"), offers[2].name)
    expect(page.get_by_role("status")).to_contain_text("is number 3 on their list")
    explanation = studio.explain(player, offers[2].id)
    paths = explanation.paths
    expect(page.locator("#paths svg title")).to_have_text([node.name for path in paths for node in path.nodes])
    expect(page.locator("#paths .learned")).to_have_count(sum(edge.learned for path in paths for edge in path.edges))
    browser_url = page.get_by_role("link", name="Open in Neo4j Browser").get_attribute("href")
    assert browser_url.startswith(address.browser) and parse_qs(urlsplit(browser_url).query)["arg"] == [
        explanation.cypher
    ]
    page.get_by_label("Event type").fill("purchase")
    activate_by_keyboard(page, page.locator("[name=item]"), offers[0].id)
    expect(page.locator("#what-if").get_by_role("status")).to_contain_text(f"No longer here: {offers[0].name}")
    assert studio.status().events == event_count

    activate_by_keyboard(page, page.get_by_role("link", name="Props of Emberwatch"))
    expect(page.locator(".offers div > a")).to_have_text(
        [offer.name for offer in studio.recommend(player, game=GAME).items]
    )
    page.get_by_label("to explain").fill("potion")
    expect(page.locator("#items option").first).to_have_text(re.compile("Potion"))
    activate_by_keyboard(page, page.get_by_role("link", name="Strategies side by side"))
    expect(page.locator(".abreast h2")).to_have_text(["default", "miml", "popular"])
    activate_by_keyboard(page, page.get_by_role("button", name="Log out"))
    expect(page.locator("h1")).to_have_text("Log in")


def test_game_prop_report_and_api_pages_are_rendered(studio, open_console, page):
    parts = ("rune-stone", "siege-arbalest")
    studio.add([{"player": "builder", "type": "acquire", "game": GAME, "prop": prop} for prop in parts])
    studio.evaluation.run(strategies=["popular", "random"])
    open_path = open_console(studio)

    open_path(build_item_url(GAME, None))
    expect(page.locator(".chart .scatterlayer .trace")).to_have_count(5)
    expect(page.locator(".shelf a")).to_have_text([offer.name for offer in studio.similar(GAME, n=12).items])
    page.get_by_role("link", name="Dragonslayer").click()
    activate_by_keyboard(page, page.get_by_label("A player's id"), "builder")
    expect(page.locator(".tree .held title")).to_have_text(["Rune Stone", "Siege Arbalest"])
    expect(page.locator(".total")).to_contain_text(
        f"{studio.plan('builder', 'dragonslayer', game=GAME).price_left:,.0f}"
    )
    activate_by_keyboard(page, page.locator(".tree .held").first)
    expect(page.locator("h1")).to_have_text("Prop Rune Stone")
    studio.erase("builder")

    open_path(build_url("evaluation"))
    expect(page.locator(".chart .errorbar").first).to_be_attached()
    open_path("/docs")
    page.get_by_text("/v1/recommendations/games").first.click()
    expect(page.get_by_role("button", name="Try it out")).to_be_visible()


def test_an_experiment_is_drawn_with_its_intervals(engine, open_console, page):
    dates = [datetime(2025, 1, number, tzinfo=UTC) for number in (1, 2, 3)]
    players = [f"p{number}" for number in range(120)]
    purchase = {"type": "purchase", "game": "a", "currency": "USD", "time": dates[2].isoformat()}
    engine.add([{**purchase, "player": player, "amount": 5 + index % 3} for index, player in enumerate(players)])
    engine.experiments.start("trial", ["own-shop", "popular"], now=dates[0])
    recommend_in_one_batch(
        engine, [RecommendationRequest(player, RankingQuery.from_arguments(now=dates[1])) for player in players]
    )
    open_console(engine)(build_url("experiments"))
    page.get_by_role("link", name="trial").click()
    expect(page.locator("h2").first).to_have_text(engine.experiments.report("trial").verdict)
    expect(page.locator(".chart .errorbar").first).to_be_attached()


def test_in_a_studio_with_one_game_a_player_opens_on_its_props(engine, open_console, page):
    engine.add([{"player": "p", "type": "purchase", "game": "arena", "prop": "hat"}])
    open_console(engine)(build_url("players"))
    page.get_by_role("link", name="p", exact=True).click()
    expect(page.get_by_role("link", name="Props of arena")).to_have_attribute("aria-current", "page")


def test_markup_in_names_ids_tags_and_events_is_shown_as_text(engine, open_console, page):
    engine.add([{"id": MARKUP, "name": MARKUP, "genre": "<i>"}, {"id": "other", "genre": "<i>"}], "games")
    engine.add([{"id": "part", "game": MARKUP}, {"id": MARKUP, "game": MARKUP, "components": ["part"]}], "props")
    event = {"player": MARKUP, "game": MARKUP, "time": "2025-01-01T00:00:00Z", "text": MARKUP}
    engine.add([{**event, "type": type} for type in ("purchase", MARKUP)])
    engine.add([{**event, "type": "purchase", "prop": MARKUP, "amount": 1, "currency": "USD"}])
    engine.campaigns.put("sale", {"game": MARKUP, "pins": [MARKUP], "conditions": {"id": MARKUP}})
    open_path = open_console(engine)
    expect(page.locator(".legendtext").filter(has_text="<script>")).to_have_count(1)
    for path in (
        build_url(),
        build_url("games", q=MARKUP),
        build_url("players", q=MARKUP),
        build_url("player", id=MARKUP, why=MARKUP),
        build_url("player", id=MARKUP, game=MARKUP, type=MARKUP, subject=MARKUP),
        build_url("strategies", id=MARKUP, strategy=MARKUP),
        build_url("player", id=MARKUP, why="other"),
        build_url("campaign", game=MARKUP),
        build_url("campaign", name="sale"),
        build_url("audience", game=MARKUP),
        build_url("revenue"),
        build_item_url("other", None),
        build_item_url(MARKUP, None),
        build_item_url(MARKUP, MARKUP, MARKUP),
    ):
        open_path(path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main script, main img, main i, main a[href=x]")).to_have_count(0)

import html
import re
from dataclasses import replace

import pytest

from graphrec.console import reports
from graphrec.ingest.sync import Folder
from tests.console.http_client import log_in, start_console


@pytest.fixture
def read_page(engine):
    """A function that returns a page's text, after asserting its status code and content security policy."""
    with start_console(engine) as client:
        log_in(client)

        def read_page(page="", expected_status=200, **query):
            response = client.get(f"/console/{page}", params=query)
            assert response.status_code == expected_status, response.text
            assert "default-src 'none'" in response.headers["content-security-policy"]
            return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())

        yield read_page


def test_an_empty_home_says_what_to_do_next(read_page):
    for page, expected_advice in {
        "": "graphrec load PATH",
        "players": "graphrec load PATH",
        "games": "games.csv",
        "evaluation": "graphrec evaluate",
        "experiments": "graphrec experiment start",
    }.items():
        assert expected_advice in read_page(page)


def test_an_invalid_url_gets_an_error_page_with_the_cause(read_page):
    assert "no player 'ghost'" in read_page("player", 404, id="ghost")
    assert "no game 'ghost'" in read_page("game", 404, id="ghost")
    assert "no game 'ghost'" in read_page("prop", 404, game="ghost", id="sword")
    assert "no experiment 'ghost'" in read_page("experiment", 404, name="ghost")
    assert "id: Field required" in read_page("player", 422)
    assert "no such page" in read_page("ghost", 404)
    assert "no such page" in read_page("libraries/ghost.js", 404)


def test_pages_return_503_while_neo4j_is_unavailable(read_page, served_engines, unused_port):
    graph = served_engines[0].home.graph
    graph.set_address(replace(graph.address, uri=f"bolt://127.0.0.1:{unused_port}"))
    assert "graphrec doctor" in read_page("", 503)


def test_every_page_renders_with_no_model_undated_events_and_special_characters_in_ids(engine, read_page, tmp_path):
    (tmp_path / "events.csv").write_text(
        "player,type,game,prop,value\na/b?,purchase,007,,\na/b?,purchase,007,1e5,\nc,play,a&b,,2\nc,play,a&b,,-3\n"
    )
    engine.load(tmp_path / "events.csv")
    overview = read_page()
    assert all(text in overview for text in ("These events have no times", "Nothing is trained", "1 row ", "negative"))
    assert "a/b?" in read_page("players", q="a/") and "No id starts with" in read_page("players", q="A")
    assert "Nothing is trained yet, at the prices of the player's region. a&b" in read_page("player", id="a/b?")
    assert "Nothing can be offered" in read_page("player", id="a/b?", game="007")
    assert "graphrec train --strategy hybridrank" in read_page("strategies", id="c", strategy=["popular", "hybridrank"])
    assert "No hours to show" in read_page("game", id="007")
    assert "It has no parts" in read_page("prop", game="007", id="1e5", player="a/b?")
    assert "no player “ghost”" in read_page("prop", game="007", id="1e5", player="ghost")


def test_a_form_error_is_shown_inline_and_the_rest_of_the_page_renders(engine, read_page):
    engine.add([{"player": "p", "type": "view", "game": "a"}])
    for form_fields, expected_message in [
        ({"why": "ghost"}, "No game has the name or id 'ghost'"),
        ({"type": "purchase", "item": "ghost"}, "No game has the name or id 'ghost'"),
        ({"type": "play", "item": "a", "value": "many"}, "'many'"),
    ]:
        page = read_page("player", id="p", **form_fields)
        assert expected_message in page and "Timeline" in page


def test_viewing_a_player_does_not_enroll_them_in_an_experiment(engine, read_page):
    engine.add([{"player": player, "type": "view", "game": "a"} for player in "pq"])
    engine.experiments.start("trial", ["own-shop", "popular"])
    engine.recommend("q")
    assert "While trial runs" in read_page("player", id="p")
    read_page("strategies", id="p")
    assert "trial running Games everywhere every player own-shop, popular" in read_page("experiments")
    assert "Players: 1. None were planned" in read_page("experiment", name="trial")


def test_a_live_source_shows_with_its_lag(engine, read_page, tmp_path):
    directory = tmp_path / "inbox"
    directory.mkdir()
    (directory / "events.csv").write_text("player,type,game\np,view,a\nq,view,a\n")
    engine.sync.run(Folder(directory), once=True)
    assert re.search(r"stopped 0 \w+ 2 0 ", read_page())


def test_an_item_page_shows_properties_text_and_editions(engine, read_page):
    base = {"id": "a", "name": "Anvil", "critic_score": 91, "co_op": True, "description": "Forge", "embedding": [1, 0]}
    engine.add([base, {"id": "b", "name": "Anvil Gold", "edition_of": "a"}], "games")
    expected_facts = [
        "editions Anvil Gold",
        "critic_score 91",
        "co_op true",
        "embedding 2 numbers",
        "description Forge",
    ]
    page = read_page("game", id="a")
    assert [fact for fact in expected_facts if fact not in page] == []
    assert "edition of Anvil" in read_page("game", id="b")


def test_on_a_large_graph_revenue_is_read_only_once_the_form_is_sent(engine, read_page, monkeypatch):
    engine.add([{"player": player, "type": "purchase", "game": "a", "amount": 4, "currency": "USD"} for player in "pq"])
    monkeypatch.setattr(reports, "MAX_UNPROMPTED_EVENTS", 1)
    assert "The report reads all 2 events" in read_page("revenue")
    assert "Revenue 8.00" in read_page("revenue", game="")

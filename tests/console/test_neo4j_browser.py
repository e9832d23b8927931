import re

from playwright.sync_api import expect

from graphrec.explore import browser
from graphrec.resources import CYPHER_DIRECTORY

CREATE_TRANSFER_SCRIPT = """([name, bytes]) => {
  const transfer = new DataTransfer();
  transfer.items.add(new File([new Uint8Array(bytes)], name));
  return transfer;
}"""


def drop_file(page, file):
    transfer = page.evaluate_handle(CREATE_TRANSFER_SCRIPT, [file.name, list(file.read_bytes())])
    for event in ("dragenter", "drop"):
        page.get_by_test_id("main").dispatch_event(event, {"dataTransfer": transfer})


def test_browser_renders_the_first_query_and_imports_the_style_and_saved_queries(studio, address, query, page):
    setup = browser.write_browser_files(studio.home.path, address)
    assert address.password not in setup.url
    page.goto(setup.url)
    page.get_by_test_id("password").fill(setup.password)
    page.get_by_test_id("connect").click()
    page.get_by_text("You are connected as user").first.wait_for()

    page.get_by_test_id("editor-Run").click()
    nodes = page.locator("svg g.node")
    nodes.nth(25).wait_for()

    drop_file(page, setup.style)
    types = {type for (type,) in query("MATCH (event:Event) RETURN DISTINCT event.type")}
    expect(page.locator("svg g.node circle[fill='#4458D8']")).to_have_count(1)
    assert sum(caption.strip() in types for caption in nodes.all_text_contents()) == 25

    query("CREATE (:Game {id: 'nameless'})")
    try:
        page.goto(browser.build_browser_url(address, "MATCH (game:Game {id: 'nameless'}) RETURN game"))
        page.get_by_text("You are connected as user").or_(page.get_by_text("Getting started")).first.wait_for()
        page.get_by_test_id("editor-Run").click()
        nodes.wait_for()
        drop_file(page, setup.style)  # The page may have been left before Browser saved the style.
        expect(nodes).to_have_text(["nameless"])
    finally:
        query("MATCH (game:Game {id: 'nameless'}) DELETE game")

    drop_file(page, setup.favourites)
    page.get_by_test_id("navigationFavorites").click()
    page.get_by_text("graphrec", exact=True).click()
    expect(page.get_by_text("11 Who owns this")).to_be_visible()


def test_each_edge_type_in_any_query_has_its_own_colour():
    style = (CYPHER_DIRECTORY / "browser" / "graphrec.grass").read_text()
    colors = dict(re.findall(r"relationship\.?(\w*) \{\s+color: (#\w+)", style))
    queries = " ".join(file.read_text() for file in CYPHER_DIRECTORY.rglob("*.cypher"))
    edge_types = {type for types in re.findall(r"-\[\w*:([A-Z_|]+)", queries) for type in types.split("|")}
    assert {"DID", "REQUIRES"} <= edge_types <= colors.keys()
    assert len(set(colors.values())) == len(colors)

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.http_client import add_console_to_apps
from tests.support.homes import API_KEY, start_api

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=30_000)


@pytest.fixture(autouse=True)
def served_engines(monkeypatch):
    """Add the console to each API that a test starts, as `graphrec serve` does. Return the served engines."""
    return add_console_to_apps(monkeypatch)


@pytest.fixture(scope="module")
def chromium():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(chromium):
    """A browser tab that records its requests and errors. Teardown fails if it requested another host."""
    page = chromium.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(40_000)
    page.requested_urls = []
    page.errors = []
    page.on("requestfinished", lambda request: page.requested_urls.append(request.url))
    page.on("requestfailed", lambda request: request.failure == "csp" or page.requested_urls.append(request.url))
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("dialog", lambda dialog: (page.errors.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert [url for url in page.requested_urls if not url.startswith(("http://127.0.0.1:", "blob:", "data:"))] == []


@pytest.fixture
def open_console(page):
    """A function that logs in to an engine's console by keyboard, and returns a function that opens a path."""
    with ExitStack() as servers:

        def log_in(engine):
            base_url = str(servers.enter_context(start_api(engine)).base_url).rstrip("/")
            page.goto(base_url)
            expect(page.get_by_label("Admin key")).to_be_focused()
            page.keyboard.type(API_KEY + "\n")
            expect(page.locator("h1")).to_have_text("Overview")
            return lambda path: page.goto(base_url + path)

        yield log_in
    assert page.errors == []

"""An HTTP client for the console, for tests that need no browser."""

from contextlib import contextmanager

import graphrec.api.app
from graphrec.console import add_console
from tests.support.homes import API_KEY, start_api


def add_console_to_apps(monkeypatch):
    """Make each API that is started from now on serve the console. Return a list that collects their engines."""
    create_app = graphrec.api.app.create_app
    engines = []

    def create_app_with_console(engine):
        engines.append(engine)
        app = create_app(engine)
        add_console(app)
        return app

    monkeypatch.setattr(graphrec.api.app, "create_app", create_app_with_console)
    return engines


@contextmanager
def start_console(engine):
    """Serve the console, and yield a client that keeps cookies and sends no key."""
    with start_api(engine) as client:
        del client.headers["Authorization"]
        yield client


def log_in(client, key=API_KEY, next="", **headers):
    return client.post("/console/login", data={"key": key, "next": next}, headers=headers)

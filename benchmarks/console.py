"""Latency of the console's pages and of the Neo4j Browser queries, on the home in GRAPHREC_HOME.

    python benchmarks/console.py [--refresh]

With --refresh, it first rebuilds the HOLDS, PLAYED and SIMILAR_TO edges, which several of the queries traverse.
"""

import secrets
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from fastapi.testclient import TestClient

from graphrec.api.app import create_app
from graphrec.console import add_console
from graphrec.console.pages import build_item_url, build_url
from graphrec.engine import Engine
from graphrec.explore.browser import QUERY_FILES


def report_latency(name: str, function: Callable[[], object], repeat_count: int = 5) -> None:
    """Print the duration of the first call of `function`, and the median of `repeat_count` further calls."""
    durations_ms = []
    for _ in range(1 + repeat_count):
        start_time = time.perf_counter()
        function()
        durations_ms.append(1000 * (time.perf_counter() - start_time))
    warm_summary = f", then {statistics.median(durations_ms[1:]):,.0f} ms" if repeat_count else ""
    print(f"{name:<60} {durations_ms[0]:>7,.0f} ms{warm_summary}", flush=True)


def list_page_urls(engine: Engine) -> list[str]:
    """Return the console URLs to measure, using a player with many events and a popular game."""
    player = max(engine.explore.players(), key=lambda match: match.events).id
    popular_game = engine.explore.search().first[0].item.id
    urls = [
        build_url(),
        build_url("players", q=player[:2]),
        build_url("games", q="a"),
        build_item_url(popular_game, None),
    ]
    urls += [build_url(page, id=player) for page in ("player", "strategies")]
    urls.append(build_url("player", id=player, why=popular_game))
    urls += map(build_url, ("campaigns", "campaign", "audience", "experiments", "evaluation"))
    urls.append(build_url("revenue", game=""))
    for game in engine.home.get_catalogue().games_with_props[:1]:
        prop = max(engine.explore.search(game=game).first, key=lambda match: len(match.item.components)).item.id
        urls += [
            build_url("player", id=player, game=game),
            build_url("player", id=player, game=game, type="view", item=prop),
            build_url("player", id=player, game=game, why=prop),
        ]
        urls += [build_item_url(game, None), build_item_url(prop, game, player)]
    return urls


def _request_page(client: TestClient, url: str) -> None:
    client.get(url, follow_redirects=False).raise_for_status()


def main() -> None:
    """Print the latency of each page and query."""
    api_key = secrets.token_hex()
    with Engine(api_key=api_key) as engine:
        print(f"{engine.status().events:,} events")
        if "--refresh" in sys.argv:
            report_latency("refreshing the derived edges", engine.explore.refresh_shortcuts, repeat_count=0)
        app = create_app(engine)
        add_console(app)
        with TestClient(app) as client:
            client.post(build_url("login"), data={"key": api_key}, follow_redirects=False)
            for page in list_page_urls(engine):
                report_latency(page, partial(_request_page, client, page))
            client.post(build_url("logout"))
        for query in QUERY_FILES:
            report_latency(query.name, partial(engine.home.graph.execute_read, f"browser/{query.stem}"))


if __name__ == "__main__":
    main()

"""The `browser`, `neighbourhood` and `doctor` commands."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graphrec.cli.terminal import JsonOption, open_engine, print_json, print_line, print_table
from graphrec.errors import InputError

if TYPE_CHECKING:
    from graphrec.home.feeds import FeedStatus

app = typer.Typer()


def print_feeds(feeds: Sequence[FeedStatus]) -> None:
    """Print when each source last delivered an event for each game, or nothing if none has."""
    if feeds:
        rows = (
            (feed.game or "games", feed.source, feed.received_at, feed.latest_event_time, "silent" * feed.is_silent)
            for feed in feeds
        )
        print_table(("events of", "source", "last arrival", "latest event time", ""), rows)


@app.command("browser")
def open_browser(
    refresh: Annotated[bool, typer.Option(help="Rebuild graphrec's HOLDS, PLAYED and SIMILAR_TO edges first.")] = True,
    should_open: Annotated[
        bool, typer.Option("--open/--no-open", help="Open it in this machine's web browser.")
    ] = True,
) -> None:
    """Open Neo4j Browser on the graph, with a query ready, and give the login."""
    import webbrowser

    with open_engine() as engine:
        edge_counts = engine.explore.refresh_shortcuts() if refresh else None
        setup = engine.explore.browser()
    if edge_counts:
        print_line(
            f"Made {edge_counts.holds:,} HOLDS, {edge_counts.played:,} PLAYED "
            f"and {edge_counts.similar:,} SIMILAR_TO edges."
        )
        print()
    print_line(f"Browser:   {setup.url.partition('?')[0] if setup.url else 'the one that your Neo4j server provides'}")
    print_line(f"Connect:   {setup.bolt}")
    print_line(f"User:      {setup.username}")
    print_line(f"Password:  {setup.password or 'as in NEO4J_PASSWORD'}")
    print()
    print_line("Once you are in and have run the first query, drag these two files onto the page:")
    print_line(f"  {setup.style}  (names and colours for nodes)")
    print_line(f"  {setup.favourites}  (ready queries, under the star on the left)")
    if should_open and setup.url:
        webbrowser.open(setup.url)


@app.command("neighbourhood")
def show_subgraph(
    player: Annotated[str | None, typer.Argument(help="The player in the middle.")] = None,
    prop: Annotated[str | None, typer.Option(help="Or the prop in the middle, with --game.")] = None,
    game: Annotated[str | None, typer.Option(help="The game that sells the prop.")] = None,
    events: Annotated[int, typer.Option(help="At most this many events.")] = 100,
    out: Annotated[Path | None, typer.Option(help="Write GraphML to this file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """The graph around a player or a prop: a summary, GraphML or node-link JSON."""
    import networkx as nx

    with open_engine() as engine:
        if player is not None and prop is None and game is None:
            graph = engine.explore.around_player(player, events=events)
        elif player is None and prop is not None and game is not None:
            graph = engine.explore.around_prop(prop, game=game, events=events)
        else:
            raise InputError("Name a player, or a prop with --prop ID --game GAME.")
        if out:
            engine.explore.export(graph, out)
    if as_json:
        print_json(nx.node_link_data(graph, name="key", key="number"))
        return
    type_counts = Counter(nx.get_node_attributes(graph, "node").values())
    type_counts.update(nx.get_edge_attributes(graph, "type").values())
    print_table(("nodes and edges", "count"), type_counts.items())
    print_line(f"Wrote {out}." if out else "Add --out FILE.graphml to open it in Gephi, yEd or Cytoscape.")


@app.command("doctor")
def run_diagnostics(as_json: JsonOption = False) -> None:
    """Check Java, Neo4j, the disk, the data, its feeds and the model, and suggest links. Exits with 1 on a failure."""
    with open_engine(retry_timeout=3) as engine:
        checks = engine.explore.doctor()
    if as_json:
        print_json(checks)
    else:
        print_table(("check", "verdict", "detail"), ((check.name, check.verdict, check.detail) for check in checks))
    if any(check.verdict == "failed" for check in checks):
        raise typer.Exit(1)

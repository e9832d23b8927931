"""The `sync` commands."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from graphrec.cli.loading import (
    REJECTED_ROWS_EXIT_CODE,
    LoaderOption,
    MapOption,
    SetOption,
    SplitOption,
    TableOption,
    parse_column_options,
)
from graphrec.cli.terminal import JsonOption, open_engine, print_json, print_line, print_table

if TYPE_CHECKING:
    from graphrec.ingest.sync import LiveSource

app = typer.Typer(name="sync", help="Live sources, until stopped.", no_args_is_help=True)
OnceOption = Annotated[
    bool, typer.Option("--once", help="End when caught up. Exits with 3 if some rows were rejected.")
]
FromStartOption = Annotated[bool, typer.Option("--from-start", help="Read everything again. Nothing is stored twice.")]
EveryOption = Annotated[str, typer.Option(help="How often to look.")]
CursorOption = Annotated[str | None, typer.Option(help="A column that rises. With none, all rows are read.")]
LatenessOption = Annotated[str, typer.Option(help="How long after a later row a row may still be written.")]


@app.command("kafka")
def sync_kafka(
    topic: str,
    brokers: Annotated[str | None, typer.Option(metavar="HOST:PORT,...")] = None,
    loader: LoaderOption = None,
    into: Annotated[
        Literal["games", "props", "prices", "players", "events"] | None,
        typer.Option("--table", "--into", help="What the messages are, with no loader. Events unless given."),
    ] = None,
    renames: MapOption = None,
    constants: SetOption = None,
    separators: SplitOption = None,
    group: Annotated[str, typer.Option(help="The consumer group. Its members share the partitions.")] = "graphrec",
    config: Annotated[Path | None, typer.Option(help="A file of name=value client settings, as for SASL.")] = None,
    once: OnceOption = False,
    from_start: FromStartOption = False,
) -> None:
    """Follow a topic of JSON messages. GRAPHREC_KAFKA_SASL_PASSWORD and the like give client settings too."""
    from graphrec.ingest.sync import KafkaTopic

    options = parse_column_options(renames, constants, separators)
    _run_source(KafkaTopic(topic, brokers, loader, into, group, config, **options), once, from_start)


@app.command("sql")
def sync_sql(
    url: Annotated[str, typer.Argument(help="postgresql://user@host/database, mysql://... or sqlite:///file.db")],
    table: Annotated[str | None, typer.Option(metavar="[SCHEMA.]NAME")] = None,
    query: Annotated[str | None, typer.Option(help="A SELECT, in place of a table.")] = None,
    cursor: CursorOption = None,
    loader: LoaderOption = None,
    into: TableOption = None,
    renames: MapOption = None,
    constants: SetOption = None,
    separators: SplitOption = None,
    every: EveryOption = "1s",
    lateness: LatenessOption = "1m",
    once: OnceOption = False,
    from_start: FromStartOption = False,
) -> None:
    """Poll a table or a query. The password comes from GRAPHREC_SQL_PASSWORD."""
    from graphrec.ingest.sync import SqlTable

    options = parse_column_options(renames, constants, separators)
    _run_source(SqlTable(url, table, query, cursor, loader, into, every, lateness, **options), once, from_start)


@app.command("neo4j")
def sync_neo4j(
    query: Annotated[Path, typer.Option(metavar="FILE", help="A file with one Cypher query, which only reads.")],
    url: Annotated[str | None, typer.Argument(help="neo4j://user@host:7687. With none, the home's own Neo4j.")] = None,
    database: Annotated[str | None, typer.Option(help="In place of the user's default database.")] = None,
    cursor: CursorOption = None,
    loader: LoaderOption = None,
    into: Annotated[
        Literal["games", "props", "prices", "players", "events"] | None,
        typer.Option("--into", "--table", help="What the rows are, if their columns do not show it."),
    ] = None,
    renames: MapOption = None,
    constants: SetOption = None,
    separators: SplitOption = None,
    every: EveryOption = "1s",
    lateness: LatenessOption = "1m",
    once: OnceOption = False,
    from_start: FromStartOption = False,
) -> None:
    """Poll a Cypher query on any Neo4j. The password comes from GRAPHREC_NEO4J_SOURCE_PASSWORD."""
    from graphrec.ingest.sync import Neo4jQuery

    options = parse_column_options(renames, constants, separators)
    _run_source(Neo4jQuery(query, url, database, cursor, loader, into, every, lateness, **options), once, from_start)


@app.command("folder")
def sync_directory(
    path: Path,
    loader: LoaderOption = None,
    table: TableOption = None,
    renames: MapOption = None,
    constants: SetOption = None,
    separators: SplitOption = None,
    every: EveryOption = "1s",
    settle: Annotated[
        str | None, typer.Option(help="After so long unchanged, a last line with no ending counts as whole.")
    ] = None,
    once: OnceOption = False,
    from_start: FromStartOption = False,
) -> None:
    """Load a directory's new and growing files."""
    from graphrec.ingest.sync import Folder

    options = parse_column_options(renames, constants, separators)
    _run_source(Folder(path, loader, every, settle, table, **options), once, from_start)


@app.command("steam")
def sync_steam(
    players: Annotated[Path, typer.Argument(help="A file with one 17-digit Steam id a line.")],
    country: Annotated[str, typer.Option(help="Whose store gives the prices.")] = "US",
    every: EveryOption = "1d",
    api_url: Annotated[str | None, typer.Option(help="In place of the Web API's own address.")] = None,
    store_url: Annotated[str | None, typer.Option(help="In place of the store's own address.")] = None,
    friends: Annotated[bool, typer.Option(help="Whether to fetch friend lists too.")] = True,
    once: OnceOption = False,
    from_start: FromStartOption = False,
) -> None:
    """Fetch players' games, hours and friends, and the games' details. The key comes from GRAPHREC_STEAM_KEY."""
    from graphrec.ingest.sync import SteamPlayers

    urls = api_url or SteamPlayers.api_url, store_url or SteamPlayers.store_url
    _run_source(SteamPlayers(players, country, every, *urls, friends=friends), once, from_start)


@app.command("status")
def show_source_status(as_json: JsonOption = False) -> None:
    """Each source's state, lag and counts."""
    with open_engine() as engine:
        sources = engine.sync.sources()
    if as_json:
        print_json(sources)
        return
    fields = ["name", "state", "heartbeat", "lag", "unit", "new", "updated", "rejected", "lost", "load", "problem"]
    print_table(
        [{"name": "source", "unit": ""}.get(field, field) for field in fields],
        ([getattr(source, field) for field in fields] for source in sources),
    )


def _run_source(source: LiveSource, once: bool, from_start: bool) -> None:
    from graphrec.engine import Engine
    from graphrec.json_logging import log_to_stderr

    log_to_stderr()
    with _handle_stop_signals() as stop_event, Engine(retry_timeout=0) as engine:
        total = engine.sync.run(source, once=once, from_start=from_start, stop=stop_event)
    print_line(
        f"{total.new:,} new, {total.known:,} already known, {total.rejected:,} rejected, {total.dropped:,} dropped, "
        f"{total.updated:,} updated."
    )
    if once and total.rejected:
        raise typer.Exit(REJECTED_ROWS_EXIT_CODE)


@contextmanager
def _handle_stop_signals() -> Iterator[threading.Event]:
    """Yield an event that the first SIGINT or SIGTERM sets, so that the current step can finish.

    A second signal terminates the process immediately, which is also safe.
    """
    stop_event = threading.Event()

    def handle_signal(signal_number: int, _: object) -> None:
        signal.signal(signal_number, signal.SIG_DFL)
        threading.Thread(target=stop_event.set).start()  # The interrupted thread may hold the event's lock.

    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal) for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop_event
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)

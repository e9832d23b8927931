"""The `db` commands for the managed Neo4j, and the `players` commands."""

from pathlib import Path
from typing import Annotated

import typer

from graphrec.cli.terminal import format_value, open_engine, print_json, print_line
from graphrec.errors import InputError

app = typer.Typer()
db_app = typer.Typer(help="The home's own Neo4j: start, stop, back up, restore, prune.", no_args_is_help=True)
players_app = typer.Typer(help="Export or erase one player.", no_args_is_help=True)
app.add_typer(db_app, name="db")
app.add_typer(players_app, name="players")


@db_app.command("start")
def start_database() -> None:
    """Start Neo4j, unless it runs. Other commands do this by themselves."""
    with open_engine() as engine:
        address = engine.data.start()
    print_line(f"Neo4j runs at {address.uri}. Browser: {address.browser}")
    print_line(f"The user is {address.username}, and the password is in {engine.home.path / 'neo4j' / 'password'}")


@db_app.command("stop")
def stop_database() -> None:
    """Stop Neo4j."""
    with open_engine() as engine:
        was_running = engine.data.stop()
    print_line("Neo4j has stopped." if was_running else "Neo4j was not running.")


@db_app.command("backup")
def backup_database(file: Path) -> None:
    """Write the graph and the serving model to one file. Neo4j is stopped meanwhile."""
    with open_engine() as engine:
        engine.data.backup(file)
    print_line(f"Wrote {file}.")


@db_app.command("restore")
def restore_database(file: Path) -> None:
    """Replace the graph and the serving model with a backup's. The current ones are backed up first."""
    with open_engine() as engine:
        previous_backup = engine.data.restore(file)
    print_line(f"Restored {file}.")
    if previous_backup:
        print_line(f"The data that it replaced is in {previous_backup}")


@db_app.command("prune")
def prune_events(
    older_than: Annotated[str | None, typer.Option(help="Such as 90d. By default, the `retention` setting.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Delete nothing, and let pruned events load again.")] = False,
) -> None:
    """Delete old context events. Nobody's holdings change."""
    if reset and older_than is not None:
        raise InputError("Give either --older-than or --reset.")
    with open_engine() as engine:
        if reset:
            engine.data.reset_retention_limit()
            print_line("Context events of any age are stored again, until the next prune.")
            return
        pruned_count = engine.data.prune(older_than)
        cutoff = engine.data.get_retention_limit()
    print_line(f"Pruned {pruned_count:,} events from before {format_value(cutoff)}.")
    print_line("Older context events are dropped when loaded, until `graphrec db prune --reset`.")


@players_app.command("export")
def export_player(player: str, as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True) -> None:
    """Print all that is stored of one player, as JSON."""
    with open_engine() as engine:
        player_data = engine.export(player)
    print_json(player_data)


@players_app.command("erase")
def erase_player(player: str) -> None:
    """Delete a player for good. No replay, and no restore into this home, brings their past back."""
    with open_engine() as engine:
        erased = engine.erase(player)
    counts = {"event": erased.events, "rejected row": erased.set_aside_rows}
    phrases = (f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
    print_line(f"Erased {' and '.join(phrases)}.")

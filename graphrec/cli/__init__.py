"""The command line. A command parses its input, calls the engine once, and prints the result.

A command's docstring is its help text, and its parameters' names are its options. Heavy modules are imported inside
functions, so that `--help` is fast.
"""

import atexit
import gc
import io
import os
import sys

import typer

from graphrec.cli import (
    audiences,
    campaigns,
    data,
    evaluation,
    experiments,
    explain,
    explore,
    keys,
    lists,
    loading,
    models,
    playtime,
    revenue,
    serving,
    strategies,
    sync,
)
from graphrec.cli.single_values import SingleValueGroup
from graphrec.errors import GraphrecError, translate_disk_full

app = typer.Typer(
    cls=SingleValueGroup,
    help="Game and in-game prop recommendations on Neo4j. All state lives under GRAPHREC_HOME.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command_module in (
    serving,
    loading,
    sync,
    models,
    strategies,
    lists,
    audiences,
    explain,
    playtime,
    evaluation,
    campaigns,
    experiments,
    revenue,
    explore,
    data,
    keys,
):
    app.add_typer(command_module.app)


def main() -> None:
    """Run the command in `sys.argv`. A `GraphrecError` is printed as one line, with exit code 1."""
    # A batch of rows allocates many small objects, which the default threshold would scan repeatedly.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)  # Otherwise the interpreter spends half a second collecting its modules as it exits.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale's encoding may lack a character of a name.
    try:
        with translate_disk_full():
            try:
                app()
            finally:
                _flush_stdout()
    except GraphrecError as error:
        print(f"graphrec: {error}", file=sys.stderr)
        sys.exit(1)


def _flush_stdout() -> None:
    """Raise a write error now, since at interpreter exit it would be printed as an ignored exception."""
    try:
        print(end="", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Discards what is still buffered.
        if not isinstance(error, BrokenPipeError):
            raise

"""The command that makes a report, for hints."""

import shlex


def format_evaluate_command(game: str | None) -> str:
    """Return the command line that evaluates the games, or with `game` its props."""
    return shlex.join(["graphrec", "evaluate", *(() if game is None else ("--game", game))])

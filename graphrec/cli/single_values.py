"""Rejection of an option that is repeated although it takes one value. Typer would silently use the last."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption


class SingleValueGroup(TyperGroup):
    """The root group, which checks the options of every command below it."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Return the subcommand's name, the subcommand and its arguments. A repeated option is a usage error."""
        command: Any = self
        command_context = ctx
        remaining = list(args)
        while isinstance(command, TyperGroup) and remaining and remaining[0] in command.commands:
            name = remaining.pop(0)
            command = command.commands[name]
            # Resilient parsing leaves other usage errors to the command's own parsing.
            command_context = typer.Context(command, command_context, name, resilient_parsing=True)
        _, _, parameters = command.make_parser(command_context).parse_args(remaining)
        for parameter, count in Counter(parameters).items():
            if count > 1 and isinstance(parameter, TyperOption) and not (parameter.multiple or parameter.is_flag):
                raise typer.BadParameter(f"it takes one value, but is given {count} times.", command_context, parameter)
        return super().resolve_command(ctx, args)

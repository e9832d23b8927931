"""The `keys` commands."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graphrec.cli.terminal import JsonOption, open_engine, print_json, print_line, print_table

if TYPE_CHECKING:
    from graphrec.home.keys import ApiKey

app = typer.Typer(
    name="keys", help="API keys. To rotate one: create a new key, deploy it, revoke the old.", no_args_is_help=True
)


@app.command("create")
def create_key(
    admin: Annotated[
        bool, typer.Option("--admin", help="May do everything, not only send events and get lists.")
    ] = False,
    game: Annotated[list[str] | None, typer.Option(help="Limit the key to this game. May be repeated.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a key for game servers, and print it. It is shown only this once."""
    with open_engine() as engine:
        key, secret = engine.keys.create("admin" if admin else "game", game or None)
    if as_json:
        print_json(_describe_key(key) | {"secret": secret})
        return
    print(f"Made the {key.role} key {key.id}{f', for {", ".join(game)}' if game else ''}:", file=sys.stderr)
    print(secret)


@app.command("list")
def list_keys(as_json: JsonOption = False) -> None:
    """The keys that work, apart from GRAPHREC_API_KEY."""
    with open_engine() as engine:
        keys = [_describe_key(key) for key in engine.keys.list()]
    if as_json:
        print_json(keys)
    else:
        rows = ([key["id"], key["role"], key["created"], ", ".join(key["games"] or ["all"])] for key in keys)
        print_table(["id", "role", "created", "games"], rows)


@app.command("revoke")
def revoke_key(id: str) -> None:
    """Revoke a key, at once and in every API process of this home."""
    with open_engine() as engine:
        engine.keys.revoke(id)
    print_line(f"Revoked {id}.")


def _describe_key(key: ApiKey) -> dict[str, Any]:
    from graphrec.domain.timestamps import to_datetime

    return {"id": key.id, "role": key.role, "created": to_datetime(key.created), "games": key.games}

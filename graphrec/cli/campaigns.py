"""The `campaigns` commands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graphrec.cli.request_options import NowOption, decode_json_object
from graphrec.cli.terminal import JsonOption, open_engine, print_json, print_line, print_table
from graphrec.errors import InputError

if TYPE_CHECKING:
    from graphrec.campaigns.storage import CampaignChange
    from graphrec.engine import Engine

app = typer.Typer(name="campaigns", help="Pins, blocks and rules for some players, placements and times.")

_DEFINITION_HELP = "A JSON object, a file that holds one, or - for standard input."
_DraftArgument = Annotated[str | None, typer.Argument(help=f"{_DEFINITION_HELP} By default, the stored campaign.")]
_ExpectedVersionOption = Annotated[
    int | None,
    typer.Option(min=0, help="Refuse the change unless this is the current version, or with 0, none exists."),
]


@app.callback(invoke_without_command=True)
def list_by_default(context: typer.Context, as_json: JsonOption = False) -> None:
    """Without a subcommand, list the campaigns."""
    if context.invoked_subcommand is None:
        list_campaigns(as_json)


@app.command("list")
def list_campaigns(as_json: JsonOption = False) -> None:
    """Every campaign that is not deleted."""
    with open_engine() as engine:
        campaigns = engine.campaigns.list()
    if as_json:
        print_json([stored.to_json() for stored in campaigns])
        return
    rows = (
        [
            campaign.name,
            stored.state,
            campaign.game,
            ", ".join(campaign.placements) or "all",
            campaign.start_time,
            campaign.end_time,
            campaign.priority,
            stored.version,
        ]
        for stored in campaigns
        for campaign in [stored.campaign]
    )
    print_table(["name", "state", "game", "placements", "start", "end", "priority", "version"], rows)


@app.command("get")
def get_campaign(name: str, as_json: JsonOption = False) -> None:
    """A campaign as JSON, which `put` takes back."""
    with open_engine() as engine:
        print_json(engine.campaigns.get(name).to_json())


@app.command("put")
def put_campaign(
    name: str,
    definition: Annotated[str, typer.Argument(help=_DEFINITION_HELP)],
    expected_version: _ExpectedVersionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a campaign, or replace it whole. It counts in the next request."""
    fields = _read_definition(definition)
    with open_engine() as engine:
        _print_change(engine.campaigns.put(name, fields, source="command", expected_version=expected_version), as_json)


@app.command("delete")
def delete_campaign(name: str, expected_version: _ExpectedVersionOption = None, as_json: JsonOption = False) -> None:
    """Delete a campaign, and keep its history. Its exclusive items become ordinary ones."""
    with open_engine() as engine:
        _print_change(engine.campaigns.delete(name, source="command", expected_version=expected_version), as_json)


@app.command("revert")
def revert_campaign(
    name: str,
    version: Annotated[int | None, typer.Option(help="By default, the one before the last change.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Restore an earlier version of a campaign, even of a deleted one."""
    with open_engine() as engine:
        _print_change(engine.campaigns.revert(name, version, source="command"), as_json)


@app.command("history")
def show_campaign_history(
    name: Annotated[str | None, typer.Argument(help="By default, all campaigns.")] = None, as_json: JsonOption = False
) -> None:
    """Each change, oldest first, with its time and key."""
    with open_engine() as engine:
        changes = engine.campaigns.history(name)
    if as_json:
        print_json([change.to_json() for change in changes])
    else:
        header = ["name", "version", "time", "action", "source", "key"]
        print_table(header, ([getattr(change, field) for field in header] for change in changes))


@app.command("reach")
def count_campaign_reach(
    name: str, definition: _DraftArgument = None, now: NowOption = None, as_json: JsonOption = False
) -> None:
    """How many players meet the conditions of a draft or a stored campaign."""
    with open_engine() as engine:
        reach = engine.campaigns.reach({"name": name, **_read_draft(engine, name, definition)}, now=now)
    if as_json:
        print_json(reach)
    else:
        examples = f", such as {', '.join(reach.sample_ids)}" if reach.sample_ids else ""
        print_line(f"{reach.player_count:,} of {reach.total_player_count:,} players meet its conditions{examples}.")


@app.command("preview")
def preview_campaign(
    name: str,
    definition: _DraftArgument = None,
    player: Annotated[
        list[str] | None, typer.Option(help="May be repeated. By default, a few that it reaches.")
    ] = None,
    n: Annotated[int, typer.Option("-n", help="How many items.")] = 5,
    placement: Annotated[str | None, typer.Option(help="By default, its first.")] = None,
    now: NowOption = None,
    as_json: JsonOption = False,
) -> None:
    """Real players' lists without and with a draft. Stores nothing."""
    with open_engine() as engine:
        draft = _read_draft(engine, name, definition)
        previews = engine.campaigns.preview(name, draft, player or None, n=n, placement=placement, now=now)
    if as_json:
        print_json(previews)
        return
    rows = (
        [
            preview.player,
            preview.applies,
            *(
                "the studio's own shop" if result.show_own_shop else ", ".join(offer.id for offer in result.items)
                for result in (preview.before, preview.after)
            ),
        ]
        for preview in previews
    )
    print_table(["player", "applies", "before", "after"], rows)


def _read_draft(engine: Engine, name: str, argument: str | None) -> dict[str, Any]:
    return engine.campaigns.get(name).to_json() if argument is None else _read_definition(argument)


def _read_definition(argument: str) -> dict[str, Any]:
    from graphrec.ingest.readers.text import read_text

    try:
        is_inline = argument.lstrip().startswith("{")
        document = argument if is_inline else sys.stdin.read() if argument == "-" else read_text(Path(argument))
    except (OSError, ValueError) as error:
        raise InputError(f"{argument[:100]!r} is not a JSON object, and cannot be read as a file: {error}") from None
    return decode_json_object(document, "The definition")


def _print_change(change: CampaignChange, as_json: bool) -> None:
    if as_json:
        print_json(change.to_json())
    else:
        outcome = "is saved" if change.campaign else "is deleted"
        print_line(
            f"{change.name} {outcome}, as version {change.version}. To undo: graphrec campaigns revert {change.name}"
        )

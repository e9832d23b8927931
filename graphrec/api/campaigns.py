"""Routes that change campaigns, read them and their history, and try a draft."""

from typing import Annotated, Any, Literal

from fastapi import Path, Query, Request
from pydantic import Field

from graphrec.api.auth import AcceptsLimitedAdminKey, check_game_access, get_key
from graphrec.api.batching import RequestBatcher
from graphrec.api.openapi import describe_body, describe_example
from graphrec.api.parameters import Count, Id, Now, read_json_object
from graphrec.api.routing import create_router
from graphrec.campaigns.definition import MAX_DEFINITION_BYTES, Campaign, parse_campaign
from graphrec.campaigns.storage import CampaignChange
from graphrec.errors import NotFoundError
from graphrec.experiments.overrides import Identifier
from graphrec.serving.campaign_drafts import MAX_PREVIEW_PLAYERS, CampaignPreview, CampaignReach

router = create_router("campaigns", "/campaigns")


class CampaignBody(Campaign):
    """A campaign's definition. A field that is left out keeps the value in the home's settings."""

    name: Identifier = Field("", description="If it is given, it must be the name in the path.")


class CampaignResponse(Campaign):
    """A campaign's definition, with the number of its latest change and its state by the wall clock."""

    version: int
    state: Literal["scheduled", "live", "ended"]


_EXAMPLE = {"game": "emberwatch", "placements": ["popup"], "conditions": {"level": {"min": 5}}, "pins": ["crossbow"]}
_BODY = describe_body(_EXAMPLE, CampaignBody)
_STORED_EXAMPLE = {"name": "spring", **_EXAMPLE, "version": 1, "state": "live"}
_CHANGE_EXAMPLE = {
    "name": "spring",
    "version": 1,
    "time": "2025-06-01T12:00:00Z",
    "action": "create",
    "source": "http",
    "key": "9f3c2a71",
    "campaign": {"name": "spring", **_EXAMPLE},
}

_Name = Annotated[Identifier, Field(description="The campaign's name.", examples=["welcome"])]
_NewName = Annotated[_Name, Path(examples=["spring"])]
_ExpectedVersion = Annotated[
    int | None, Query(ge=0, description="Refuse the change unless this is the current version, or with 0, none exists.")
]


@router.get("", response_model=list[CampaignResponse], responses=describe_example([_STORED_EXAMPLE]))
async def list_campaigns(batcher: AcceptsLimitedAdminKey, request: Request) -> list[dict[str, Any]]:
    """Every campaign that is not deleted, by name."""
    campaigns = await batcher.run_in_thread(batcher.engine.campaigns.list)
    key = get_key(request)
    return [stored.to_json() for stored in campaigns if key.covers_game(stored.campaign.game)]


@router.get("/{name}", response_model=CampaignResponse, responses=describe_example(_STORED_EXAMPLE))
async def get_campaign(batcher: AcceptsLimitedAdminKey, request: Request, name: _Name) -> dict[str, Any]:
    """A campaign's fields, its version, and whether it is scheduled, live or ended."""
    stored = await batcher.run_in_thread(batcher.engine.campaigns.get, name)
    check_game_access(request, stored.campaign.game)
    return stored.to_json()


@router.put("/{name}", response_model=CampaignChange, responses=describe_example(_CHANGE_EXAMPLE), openapi_extra=_BODY)
async def put_campaign(
    batcher: AcceptsLimitedAdminKey, request: Request, name: _NewName, expected_version: _ExpectedVersion = None
) -> dict[str, Any]:
    """Creates a campaign, or replaces it whole. It counts in the next request."""
    definition = await _read_definition(batcher, request, name)
    change = await batcher.run_in_thread(
        batcher.engine.campaigns.put,
        name,
        definition,
        source="http",
        key=get_key(request).id,
        expected_version=expected_version,
    )
    return change.to_json()


@router.delete("/{name}", response_model=CampaignChange)
async def delete_campaign(
    batcher: AcceptsLimitedAdminKey,
    request: Request,
    name: Annotated[_Name, Path(examples=["win-back"])],
    expected_version: _ExpectedVersion = None,
) -> dict[str, Any]:
    """Deletes a campaign, and keeps its history. Its exclusive items become ordinary ones."""
    await _check_history_access(batcher, request, name)
    change = await batcher.run_in_thread(
        batcher.engine.campaigns.delete, name, source="http", key=get_key(request).id, expected_version=expected_version
    )
    return change.to_json()


@router.get("/{name}/history", response_model=list[CampaignChange], responses=describe_example([_CHANGE_EXAMPLE]))
async def get_campaign_history(batcher: AcceptsLimitedAdminKey, request: Request, name: _Name) -> list[dict[str, Any]]:
    """Each change of a campaign, oldest first, with its time and key."""
    await _check_history_access(batcher, request, name)
    changes = await batcher.run_in_thread(batcher.engine.campaigns.history, name)
    return [change.to_json() for change in changes]


@router.post("/{name}/revert", response_model=CampaignChange, responses=describe_example(_CHANGE_EXAMPLE))
async def revert_campaign(
    batcher: AcceptsLimitedAdminKey,
    request: Request,
    name: Annotated[_Name, Path(examples=["win-back"])],
    version: Annotated[int | None, Query(description="By default, the one before the last change.")] = None,
) -> dict[str, Any]:
    """Restores an earlier version of a campaign, even of a deleted one."""
    await _check_history_access(batcher, request, name)
    change = await batcher.run_in_thread(
        batcher.engine.campaigns.revert, name, version, source="http", key=get_key(request).id
    )
    return change.to_json()


@router.post("/{name}/reach", openapi_extra=_BODY)
async def get_campaign_reach(
    batcher: AcceptsLimitedAdminKey, request: Request, name: _NewName, now: Now = None
) -> CampaignReach:
    """How many players meet the conditions of the draft in the body. Reads the whole graph, and stores nothing."""
    definition = {"name": name, **await _read_definition(batcher, request, name)}
    return await batcher.run_in_thread(batcher.engine.campaigns.reach, definition, now=now)


@router.post("/{name}/preview", openapi_extra=_BODY)
async def preview_campaign(
    batcher: AcceptsLimitedAdminKey,
    request: Request,
    name: _NewName,
    player: Annotated[
        list[Id],
        Query(
            max_length=MAX_PREVIEW_PLAYERS,
            default_factory=list,
            description="By default, a few that the draft reaches.",
        ),
    ],
    n: Count = 10,
    placement: Annotated[Id | None, Query(description="By default, the draft's first.")] = None,
    now: Now = None,
) -> list[CampaignPreview]:
    """Players' lists without and with the draft in the body. Stores nothing."""
    definition = await _read_definition(batcher, request, name)
    return await batcher.run_in_thread(
        batcher.engine.campaigns.preview, name, definition, player or None, n=n, placement=placement, now=now
    )


async def _read_definition(batcher: RequestBatcher, request: Request, name: str) -> dict[str, Any]:
    """Return the body, once the key is known to cover its game and every earlier version of the campaign `name`."""
    definition = await read_json_object(request, MAX_DEFINITION_BYTES * 4)
    if get_key(request).games is not None:
        check_game_access(request, parse_campaign(name, definition).game)
        await _check_history_access(batcher, request, name)
    return definition


async def _check_history_access(batcher: RequestBatcher, request: Request, name: str) -> None:
    if get_key(request).games is not None:
        try:
            changes = await batcher.run_in_thread(batcher.engine.campaigns.history, name)
        except NotFoundError:
            return
        for campaign in filter(None, (change.campaign for change in changes)):
            check_game_access(request, campaign.game)

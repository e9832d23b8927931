"""Route dependencies that authenticate the API key and provide the `RequestBatcher`, and checks of a key's games."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from graphrec.api.batching import RequestBatcher
from graphrec.home.keys import ApiKey, Role


class _BearerAuth(HTTPBearer):
    """Rejects a request unless its bearer key has one of `roles`, and is for all games or `accepts_limited_keys`."""

    def __init__(self, *roles: Role, accepts_limited_keys: bool = False) -> None:
        super().__init__(
            scheme_name="key",
            description="The admin key is in the home's `api.key`. `graphrec keys create` makes others.",
        )
        self.roles = roles
        self._accepts_limited_keys = accepts_limited_keys

    async def __call__(self, request: Request) -> RequestBatcher:  # type: ignore[override]
        batcher: RequestBatcher = request.app.state.batcher
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        key = batcher.engine.keys.find_key(secret.strip()) if scheme.lower() == "bearer" else None
        if key is None:
            raise HTTPException(401, "Send a valid key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})
        if key.role not in self.roles:
            raise HTTPException(403, "This key is for game servers. Use an admin key.")
        if key.games is not None and not self._accepts_limited_keys:
            raise build_scope_error(key, "use this route, which spans all games")
        request.state.key = key
        return batcher


def requires_admin_key(route: APIRoute) -> bool:
    """Return True if `route` refuses game keys."""
    calls = [dependency.call for dependency in route.dependant.dependencies]
    return any(isinstance(call, _BearerAuth) and "game" not in call.roles for call in calls)


def get_key(request: Request) -> ApiKey:
    """Return the key that authenticated `request`."""
    key: ApiKey = request.state.key
    return key


async def has_game_key(request: Request) -> bool:
    """Return True if the authenticated request may see only public items."""
    return get_key(request).role == "game"


def check_game_access(request: Request, game: str | None) -> None:
    """Raise a 403 error unless the request's key covers `game`. None, the catalogue of games, spans all games."""
    key = get_key(request)
    if not key.covers_game(game):
        raise build_scope_error(key, "use the catalogue of games" if game is None else f"use the game {game[:128]!r}")


def build_scope_error(key: ApiKey, action: str) -> HTTPException:
    """Return the 403 error for an `action` beyond the games of `key`."""
    return HTTPException(403, f"This key is limited to {', '.join(key.games or ())}, so it cannot {action}.")


RequiresGameKey = Annotated[RequestBatcher, Depends(_BearerAuth("admin", "game"))]
"""Accepts a game key or an admin key, unless it is limited to some games."""
RequiresAdminKey = Annotated[RequestBatcher, Depends(_BearerAuth("admin"))]
"""Accepts an admin key, unless it is limited to some games."""
AcceptsLimitedGameKey = Annotated[RequestBatcher, Depends(_BearerAuth("admin", "game", accepts_limited_keys=True))]
"""Accepts any key. The route must check the key's games, as `check_game_access` does."""
AcceptsLimitedAdminKey = Annotated[RequestBatcher, Depends(_BearerAuth("admin", accepts_limited_keys=True))]
"""Accepts any admin key. The route must check the key's games, as `check_game_access` does."""
PublicOnly = Annotated[bool, Depends(has_game_key)]
"""It must follow the key among a route's parameters."""

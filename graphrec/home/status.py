"""A summary of a home's graph and serving model."""

from dataclasses import dataclass
from datetime import datetime

from graphrec.domain.durations import format_duration
from graphrec.domain.timestamps import to_datetime
from graphrec.home.feeds import FeedStatus, list_feeds
from graphrec.home.home import Home
from graphrec.store.model_registry import ModelVersion
from graphrec.store.reads import read_counts


@dataclass(frozen=True)
class PartStatus:
    """The trained strategies of one catalogue."""

    game: str | None
    """None for the games, or the game whose props it ranks."""
    strategies: tuple[str, ...]
    horizon: str | None
    validation: float | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ModelStatus:
    """A summary of one model version. `held_back` is the reason why it was not promoted, if any."""

    number: int
    trained_at: datetime
    events: int
    seconds: float
    parts: tuple[PartStatus, ...]
    held_back: str | None

    @classmethod
    def from_version(cls, version: ModelVersion) -> ModelStatus:
        """Return the summary of `version`."""
        parts = tuple(
            PartStatus(
                part.game,
                tuple(part.files),
                format_duration(part.horizon) if part.horizon else None,
                part.validation,
                part.notes,
            )
            for part in version.parts
        )
        trained_at = to_datetime(version.trained_at)
        return cls(version.number, trained_at, version.events, version.seconds, parts, version.held_back)


@dataclass(frozen=True)
class Status:
    """The graph's counts, the serving model, the feeds of events, and the addresses of the home and of Neo4j."""

    players: int
    games: int
    """Matched games count once. Here and in `props`, an item whose only row was rejected is not counted."""
    props: int
    events: int
    erased_players: int
    model: ModelStatus | None
    home: str
    neo4j: str
    browser: str | None
    feeds: tuple[FeedStatus, ...] = ()


def get_status(home: Home) -> Status:
    """Return the current status of `home`."""
    player_count, prop_count, event_count, erased_count = read_counts(home.graph)
    catalogue = home.get_catalogue()
    game_count = len(catalogue.games) - int((catalogue.games.rejected & ~catalogue.games.listed).sum())
    prop_count -= sum(row.rejected and not row.listed for rows in catalogue.prop_rows.values() for row in rows.values())
    serving = home.models.get_serving_version()
    address = home.graph.address
    model = ModelStatus.from_version(serving) if serving else None
    return Status(
        player_count,
        game_count,
        prop_count,
        event_count,
        erased_count,
        model,
        str(home.path),
        address.uri,
        address.browser,
        list_feeds(home),
    )

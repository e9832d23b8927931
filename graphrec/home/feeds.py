"""How long ago each source last delivered a new event for each catalogue, and whether that is too long."""

from dataclasses import dataclass
from datetime import datetime

from graphrec.domain.durations import DAY
from graphrec.domain.timestamps import get_timestamp, to_datetime
from graphrec.home.home import Home
from graphrec.store.arrivals import FILE_SOURCE, Arrival, read_arrivals

_RETIREMENT_PERIOD = 7 * DAY
"""After this long without an event, a source counts as replaced if another has delivered since."""


@dataclass(frozen=True)
class FeedStatus:
    """The latest new events from one source for one catalogue. An event that was already stored does not count."""

    game: str | None
    """The game with props in which the events happened. None for all other events, such as the store's."""
    source: str
    """A live source's name, "api" for HTTP and `Engine.add`, or "files" for all loads of files and data frames."""
    received_at: datetime
    latest_event_time: datetime | None
    """The latest `time` of its events, or None if none has one."""
    is_silent: bool
    """Whether nothing has arrived for the `max_silence` setting, and no other source has replaced this one."""


def list_feeds(home: Home, now: datetime | None = None) -> tuple[FeedStatus, ...]:
    """Return each feed's status at `now`, ordered by game, and then the latest arrival first."""
    catalogue, timestamp = home.get_catalogue(), get_timestamp(now)
    games_with_props = set(catalogue.games_with_props)
    arrivals_by_game: dict[str, dict[str, list[Arrival]]] = {}
    for arrival in sorted(read_arrivals(home.graph), key=lambda arrival: (-arrival.received, arrival.source)):
        game = catalogue.aliases.get(arrival.game, arrival.game)
        by_source = arrivals_by_game.setdefault(game if game in games_with_props else "", {})
        by_source.setdefault(arrival.source, []).append(arrival)
    feeds = []
    for game, by_source in sorted(arrivals_by_game.items()):
        for index, (source, arrivals) in enumerate(by_source.items()):
            silence = timestamp - arrivals[0].received
            is_replaced = index > 0 and (source == FILE_SOURCE or silence > _RETIREMENT_PERIOD)
            event_times = (to_datetime(arrival.event_time) for arrival in arrivals if arrival.event_time is not None)
            is_silent = silence > home.settings.max_silence and not is_replaced
            received_at = to_datetime(arrivals[0].received)
            feeds.append(FeedStatus(game or None, source, received_at, max(event_times, default=None), is_silent))
    return tuple(feeds)

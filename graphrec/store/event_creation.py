"""The parameter of the query `write/create_events`, which creates events that are not stored."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from graphrec.domain.event_types import GAINS, GAINS_AND_USES, ITEM_TYPES, USES
from graphrec.domain.items import MIN_GAINING_PLAYERS
from graphrec.store.arrivals import summarize_arrivals
from graphrec.store.demand_marks import MARKED_TYPES, get_stream
from graphrec.store.nodes import Properties

_GAIN_TYPES = GAINS | USES


def build_creation_parameter(events: Sequence[Properties], source: str) -> dict[str, Any]:
    """Return the `$batch`, without `assumed`, that creates `events` as having arrived from `source`."""
    games = dict.fromkeys(event["game"] for event in events if "game" in event)
    props = dict.fromkeys((event["game"], event["prop"]) for event in events if "prop" in event)
    item_indices = {key: index for index, key in enumerate([*((game, None) for game in games), *props])}
    gain_counts, has_events = [0] * len(item_indices), [False] * len(item_indices)
    events_by_player = defaultdict[str, tuple[list[Properties], list[Any]]](lambda: ([], []))
    mark_count = 0
    for event in events:
        plain_events, entries = events_by_player[event["player"]]
        event_type, item_index = event["type"], None
        if "prop" in event or (event_type in ITEM_TYPES and "game" in event):
            item_index = item_indices[event["game"], event.get("prop")]
            gain_counts[item_index] += event_type in _GAIN_TYPES
            has_events[item_index] = True
        if event_type in MARKED_TYPES:
            mark_count += 1
            entries.append((event, item_index, mark_count, get_stream(event)))
        elif item_index is not None:
            entries.append((event, item_index))
        else:
            plain_events.append(event)
    props_by_game = defaultdict(list)
    for game, prop in props:
        props_by_game[game].append(prop)
    return {
        "games": [
            (game, gain_counts[index], has_events[index], props_by_game[game]) for index, game in enumerate(games)
        ],
        "props": [(*key, gain_counts[item_indices[key]], item_indices[key[0], None]) for key in props],
        "players": [(player, *lists) for player, lists in events_by_player.items()],
        "mark_count": mark_count,
        "arrivals": summarize_arrivals(events),
        "source": source,
        "gain_types": GAINS_AND_USES,
        "min_players": MIN_GAINING_PLAYERS,
    }

"""The parts of paths that are looked up in Neo4j, so that each edge which is not marked as learned exists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from graphrec.domain.event_types import EVENT_TYPES, ITEM_TYPES
from graphrec.domain.events import UNDATED
from graphrec.domain.items import Items
from graphrec.domain.vocabulary import ABSENT
from graphrec.ranking.score_paths import PathNode
from graphrec.serving.context import RequestContext
from graphrec.serving.paths.sources import EventSource
from graphrec.store.graph import Graph

MAX_EVENT_IDS = 1000
_PREFERRED_TYPES = sorted(
    (name for name, event_type in EVENT_TYPES.items() if event_type.implicit_score),
    key=lambda name: (-EVENT_TYPES[name].implicit_score, EVENT_TYPES[name].effect != "gain"),
)
_MAX_CAPTION_LENGTH = 200


class PathStep(NamedTuple):
    """An edge, and the node that it leads to."""

    type: str
    node: PathNode
    is_forward: bool = True
    """False if the edge points from `node` to the node before it."""
    learned: bool = False


@dataclass(frozen=True)
class StoredEvents:
    """The stored events of one source."""

    steps: tuple[PathStep, ...] = ()
    """From the player to the event that stands for the others, and on to the source's item if it has one."""
    ids: tuple[str, ...] = ()
    count: int = 0


class ItemConnections(NamedTuple):
    """The stored paths from an item to the target. Each is a sequence of steps."""

    links: list[list[PathStep]]
    shared_nodes: list[list[PathStep]]
    """Through a tag or one of the user's own nodes, that of the fewest items first."""


def build_player_node(id: str) -> PathNode:
    """Return the node of the player `id`."""
    return PathNode("Player", {"id": id}, id)


def build_item_node(context: RequestContext, item: int, stored_game: str | None = None) -> PathNode:
    """Return the node of `item`. A merged game's prop is stored under either id of it, which `stored_game` may give."""
    items, catalogue = context.items, context.snapshot.catalogue
    id, name = items.ids[item], items.names[item]
    if items.game is None:
        return PathNode("Game", {"id": id}, name)
    games = (game for game in reversed(catalogue.get_source_game_ids(items.game)) if id in catalogue.prop_rows[game])
    return PathNode("Prop", {"game": stored_game or next(games, items.game), "id": id}, name)


def read_source_events(
    graph: Graph, context: RequestContext, player: str, sources: Sequence[EventSource]
) -> list[StoredEvents]:
    """Return the stored events of each of `sources`. A source that only the request has gets none."""
    rows = graph.execute_read(
        "paths/source_events",
        player=player,
        sources=[_describe_source(context.items, source) for source in sources],
        preferred_types=_PREFERRED_TYPES,
        undated=UNDATED,
        max_ids=MAX_EVENT_IDS,
    )
    results = [StoredEvents()] * len(sources)
    for index, account, event, has_item, ids, count in rows:
        steps = [*_list_alias_steps(player, account, event["player"]), PathStep("DID", _build_event_node(event))]
        if (item := sources[index].item) != ABSENT:
            steps.append(PathStep("ABOUT", build_item_node(context, item, event["game"]), learned=not has_item))
        results[index] = StoredEvents(tuple(steps), tuple(ids), count)
    return results


def read_friend_events(graph: Graph, context: RequestContext, player: str, friend: str, item: int) -> StoredEvents:
    """Return the events of the account `friend` about `item`, with steps from `player`, if those are all stored."""
    [events] = read_source_events(graph, context, friend, [EventSource(np.empty(0, np.int64), item)])
    friendships = graph.execute_read("paths/friendship", player=player, friend=friend)
    if not (events.steps and friendships):
        return StoredEvents()
    [(account, is_forward)] = friendships
    friend_step = PathStep("FRIEND_OF", build_player_node(friend), is_forward)
    return replace(events, steps=(*_list_alias_steps(player, account, account), friend_step, *events.steps))


def _list_alias_steps(start: str, account: str, end: str) -> list[PathStep]:
    """Return the steps from the id `start` to the id `end` of one player, whose canonical id is `account`."""
    steps = []
    if start not in (end, account):
        steps.append(PathStep("ALIAS_OF", build_player_node(account)))
    if end not in (start, account):
        steps.append(PathStep("ALIAS_OF", build_player_node(end), is_forward=False))
    return steps


def _build_event_node(event: dict[str, Any]) -> PathNode:
    """Return the node of an event, given its `player`, `id`, `type`, `subject` and `text`."""
    detail = (event["type"] == "search" and event["text"]) or event["subject"]
    caption = f"{event['type']}: {detail}" if detail else event["type"]
    return PathNode("Event", {"player": event["player"], "id": event["id"]}, caption[:_MAX_CAPTION_LENGTH])


def read_item_connections(graph: Graph, context: RequestContext, source: PathNode, target: int) -> ItemConnections:
    """Return the paths from the item node `source` to `target`, by links, tags and the user's own relationships."""
    game = None if context.items.are_games else str(source.key["game"])
    rows = graph.execute_read(
        "paths/item_connections",
        id=source.key["id"],
        game=game,
        target=context.items.ids[target],
        link_types=["CONTAINS", "REQUIRES", "EDITION_OF"],
        own_types=list(context.snapshot.settings.graph.item_relationships),
    )
    links, shared_nodes = rows[0] if rows else ([], [])
    target_node = build_item_node(context, target, game)
    return ItemConnections(
        [[PathStep(type, target_node, is_forward)] for type, is_forward in links],
        [
            [
                PathStep(type, _build_shared_node(labels, properties), is_forward),
                PathStep(type, target_node, not is_back),
            ]
            for type, labels, properties, is_forward, is_back in shared_nodes
        ],
    )


def _build_shared_node(labels: list[str], properties: dict[str, Any]) -> PathNode:
    """A user's node has no declared key, so its naming properties stand for one."""
    label = next((label for label in ("Player", "Event", "Game", "Prop") if label in labels), min(labels, default=""))
    key = {name: value for name, value in sorted(properties.items()) if isinstance(value, str | int)}
    return PathNode(
        label,
        key,
        str(next((key[name] for name in ("name", "title", "id") if name in key), label))[:_MAX_CAPTION_LENGTH],
    )


def _describe_source(items: Items, source: EventSource) -> dict[str, object]:
    """Return the entry of `$sources` that selects the events of `source`."""
    id = None if source.item == ABSENT else items.ids[source.item]
    game = id if items.are_games else items.game
    item_types = sorted(ITEM_TYPES) if items.are_games else None
    return {
        "games": game and items.list_source_ids(game),
        "prop": "" if items.are_games else id or "",
        "types": [source.type] if source.type else item_types,
        "subject": source.subject,
        "text": source.text,
        "time": source.time,
    }

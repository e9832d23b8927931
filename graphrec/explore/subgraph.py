"""The subgraph around a player or a prop, as a NetworkX graph or a GraphML file."""

import re
from collections.abc import Container
from pathlib import Path
from typing import Any
from urllib.parse import quote

import networkx as nx

from graphrec.domain.contents import EMBEDDING
from graphrec.domain.schema import ITEM_TIME_COLUMNS
from graphrec.domain.timestamps import to_datetime
from graphrec.errors import InputError, NotFoundError
from graphrec.store.graph import Graph, Rows
from graphrec.store.item_nodes import COLUMN_INDEX_KEYS, MERGE_KEYS
from graphrec.store.nodes import Properties
from graphrec.store.outputs import OutputKind, read_prefix

type Subgraph = nx.MultiDiGraph[str]

MAX_EVENT_COUNT = 10_000
_KEY_PROPERTIES = {
    "Player": ("id",),
    "Game": ("id",),
    "Prop": ("game", "id"),
    "Event": ("player", "id"),
    "Tag": ("group", "name"),
}
_INTERNAL_PROPERTIES: tuple[str, ...] = (
    "load",
    "loaded",
    "revision",
    "merged_start",
    "merged_end",
    "demand_sequence",
    "demand_stream",
    "demand_time",
)
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def read_player_subgraph(graph: Graph, player: str, event_limit: int) -> Subgraph:
    """Return the subgraph of `player`, their latest `event_limit` events, and the items of those events."""
    rows = graph.execute_read("explore/around_player", player=player, events=_validate_event_limit(event_limit))
    if not rows:
        raise NotFoundError(f"There is no player {player!r}.")
    return _build_subgraph(*rows[0])


def read_prop_subgraph(graph: Graph, games: list[str], prop: str, event_limit: int) -> Subgraph:
    """Return the subgraph of a prop's related items, tags and up to `event_limit` events.

    `games` has the ids of the game that sells `prop`, including its aliases.
    """
    rows = graph.execute_read("explore/around_prop", games=games, prop=prop, events=_validate_event_limit(event_limit))
    return _build_subgraph(*rows[0])


def write_graphml(subgraph: Subgraph, file: Path) -> None:
    """Write `subgraph` to `file` as GraphML. Characters that are invalid in XML become U+FFFD."""
    text = "\n".join(nx.generate_graphml(subgraph))
    with OutputKind("a neighbourhood that graphrec exported", _is_exported_graphml).open_output(file) as temporary_file:
        temporary_file.write_text(_INVALID_XML_CHARACTERS.sub("\ufffd", text), encoding="utf-8")


def _is_exported_graphml(file: Path) -> bool:
    """Graph editors save with an XML declaration, so an export that was edited in one does not match."""
    prefix = read_prefix(file)
    return prefix.startswith(b"<graphml ") and all(
        f'for="node" attr.name="{name}"'.encode() in prefix for name in ("node", "label")
    )


def _validate_event_limit(event_limit: int) -> int:
    if not 0 <= event_limit <= MAX_EVENT_COUNT:
        raise InputError(f"A neighbourhood holds from 0 to {MAX_EVENT_COUNT:,} events, not {event_limit}.")
    return event_limit


def _build_subgraph(nodes: Rows, edges: Rows) -> Subgraph:
    """Return query rows as a NetworkX graph.

    A node is named by its kind and key, as in `Prop/emberwatch/sword`. Its attribute `node` is its kind, and `label`
    its caption.
    """
    subgraph: Subgraph = nx.MultiDiGraph()
    node_names = {}
    for id, labels, node in nodes:
        if kind := next((label for label in _KEY_PROPERTIES if label in labels), None):
            node_names[id] = "/".join(
                [kind, *(quote(str(node.get(key, "")), safe="") for key in _KEY_PROPERTIES[kind])]
            )
            subgraph.add_nodes_from([(node_names[id], _build_node_attributes(kind, node))])
    for key, (start, end, type, properties) in enumerate(edges):
        if start in node_names and end in node_names:
            attributes = _convert_properties(properties, _INTERNAL_PROPERTIES) | {"type": type}
            subgraph.add_edge(node_names[start], node_names[end], key)
            subgraph.edges[node_names[start], node_names[end], key].update(attributes)
    return subgraph


def _build_node_attributes(kind: str, node: Properties) -> dict[str, Any]:
    """Return a node's properties in types that GraphML supports: lists are `;`-separated, and times ISO 8601."""
    time_properties: tuple[str, ...]
    omitted_properties = _INTERNAL_PROPERTIES
    if kind == "Event":
        time_properties = ("time",)
        label = node["type"]
    elif kind == "Player":
        time_properties = ()
        label = node["id"]
    else:
        time_properties = ITEM_TIME_COLUMNS
        omitted_properties += (*COLUMN_INDEX_KEYS, *MERGE_KEYS, EMBEDDING)
        label = node.get("name", node.get("id"))
    times = {name: to_datetime(node[name]).isoformat() for name in time_properties if isinstance(node.get(name), int)}
    return _convert_properties(node, omitted_properties) | times | {"node": kind, "label": str(label)}


def _convert_properties(properties: Properties, omitted_names: Container[str]) -> dict[str, Any]:
    """Return `properties` with each value that is not a number or a boolean as text, whichever type a user gave it."""
    return {
        name: value
        if isinstance(value, int | float)
        else ";".join(map(str, value))
        if isinstance(value, list)
        else str(value)
        for name, value in properties.items()
        if name not in omitted_names
    }

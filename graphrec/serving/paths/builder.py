"""Choosing the sources that raise a score most, and assembling their paths."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from graphrec.domain.vocabulary import ABSENT
from graphrec.ranking.offers import Offer
from graphrec.ranking.score_paths import FRIENDS_LABEL, PathEdge, PathKind, PathNode, ScorePath
from graphrec.ranking.top_n import PINNED_STRATEGY
from graphrec.request_types import Explanation
from graphrec.serving.context import RequestContext
from graphrec.serving.paths.connections import Connection, ConnectionFinder
from graphrec.serving.paths.contributions import Ablation, Contribution, compute_contributions
from graphrec.serving.paths.cypher_text import format_query
from graphrec.serving.paths.friend_sources import list_owning_friends
from graphrec.serving.paths.sources import EventSource, SourceFinder
from graphrec.serving.paths.stored_parts import (
    MAX_EVENT_IDS,
    PathStep,
    StoredEvents,
    build_item_node,
    build_player_node,
    read_friend_events,
    read_source_events,
)
from graphrec.store.graph import Graph

MAX_PATHS = 5
_MAX_NAMED_FRIENDS = 3
_MIN_FRACTION_OF_LARGEST = 0.1
_MIN_FRACTION_OF_GROUP = 0.5
"""A type's latest event stands for all events like it if it has this fraction of their contribution."""


def add_paths(explanation: Explanation, context: RequestContext, public_only: bool) -> Explanation:
    """Return `explanation`, which is of the only player of `context`, with its `paths` and their `cypher`.

    With `public_only`, as for a game key, no path has an item that is not public, or another player id.
    """
    offer, graph = explanation.offer, context.snapshot.graph
    # A pin has no source, and a Cypher strategy reads the graph, where a copy of the player does not exist.
    if (
        not (offer and graph)
        or offer.strategy == PINNED_STRATEGY
        or context.snapshot.model_cache.is_cypher_strategy(offer.strategy)
    ):
        return explanation
    paths = _PathBuilder(graph, context, offer, public_only).build_paths(is_only_candidate=explanation.rank is None)
    return replace(explanation, paths=paths, cypher=format_query(paths) or None)


class _PathBuilder:
    """Builds the paths of one offer."""

    def __init__(self, graph: Graph, context: RequestContext, offer: Offer, public_only: bool) -> None:
        self._graph = graph
        self._context = context
        self._public_only = public_only
        self._strategy = offer.strategy
        self._player = context.players.profiles.id[0] or ""
        self._target = context.items.get_index(offer.id)
        named_ids = {code.arguments["item_id"] for code in offer.reason_codes if "item_id" in code.arguments}
        source_finder = SourceFinder(context, self._target, named_ids)
        self._sources = [
            source
            for source in source_finder.list_sources()
            if not public_only or source.item == ABSENT or context.items.is_public(source.item)
        ]
        self._friend_ids = list_owning_friends(context.players, self._target)
        self._named_friend_ids = [] if public_only else self._friend_ids[:_MAX_NAMED_FRIENDS]
        self._connection_finder = ConnectionFinder(
            graph, context, source_finder, self._target, offer.strategy, named_ids, public_only
        )

    def build_paths(self, is_only_candidate: bool) -> tuple[ScorePath, ...]:
        """Return the paths with the largest contributions, largest first."""
        event_indices = [source.event_indices for source in self._sources]
        ablations = [
            Ablation(np.concatenate(event_indices)) if event_indices else Ablation(),
            Ablation(friend_ids=frozenset(self._friend_ids)),
            *map(Ablation, event_indices),
            *(Ablation(friend_ids=[id]) for id in self._named_friend_ids),
        ]
        all_sources, all_friends, *singles = compute_contributions(
            self._context, ablations, self._target, self._strategy, is_only_candidate
        )
        source_count = len(self._sources)
        paths = [
            *self._iter_own_paths(singles[:source_count], all_sources),
            *self._iter_friend_paths(singles[source_count:], all_friends),
        ]
        return tuple(sorted(paths, key=lambda path: -path.contribution)[:MAX_PATHS])

    def _iter_own_paths(self, contributions: Sequence[Contribution], joint: Contribution) -> Iterator[ScorePath]:
        """If each of several sources suffices alone, as under a mean or a maximum, all have the `joint` effect."""
        selected = _select_sources(self._sources, contributions)
        is_joint = not selected and joint.value > 0
        if is_joint:
            selected = [(source, joint) for source in self._sources if source.time is None]
        if not selected:
            return
        stored_events = read_source_events(self._graph, self._context, self._player, [source for source, _ in selected])
        if is_joint:
            ids = tuple(islice(chain.from_iterable(events.ids for events in stored_events), MAX_EVENT_IDS))
            count = sum(events.count for events in stored_events)
            stored_events = [replace(events, ids=ids, count=count) for events in stored_events]
        for (source, contribution), events in islice(zip(selected, stored_events, strict=True), MAX_PATHS):
            yield self._build_path(*self._list_steps(source, events), events, contribution)

    def _list_steps(self, source: EventSource, events: StoredEvents) -> Connection:
        """One learned edge replaces an event that is not stored, or whose other player id the caller may not see."""
        steps = list(events.steps)
        if steps and not (self._public_only and steps[0].type == "ALIAS_OF"):
            kind, remaining_steps = self._connection_finder.find_connection(source, steps[-1].node)
            return kind, steps + remaining_steps
        node = build_item_node(self._context, self._target if source.item == ABSENT else source.item)
        first_step = PathStep("SENT_BY_ALIAS" if steps else "SENT_WITH_REQUEST", node, learned=True)
        kind, remaining_steps = self._connection_finder.find_connection(source, node)
        return kind, [first_step] if source.item == ABSENT else [first_step, *remaining_steps]

    def _iter_friend_paths(self, contributions: Sequence[Contribution], joint: Contribution) -> Iterator[ScorePath]:
        """Yield a path through each named friend, and unless those are all the friends, one that names nobody."""
        path_count = 0
        for friend, contribution in zip(self._named_friend_ids, contributions, strict=True):
            if contribution.value:
                events = read_friend_events(self._graph, self._context, self._player, friend, self._target)
                if events.steps:
                    path_count += 1
                    yield self._build_path("friends", events.steps, events, contribution)
        if joint.value and path_count < len(self._friend_ids):
            count = len(self._friend_ids)
            steps = [
                PathStep("FRIEND_OF", PathNode(FRIENDS_LABEL, {}, f"{count} friend{'s' * (count > 1)}"), learned=True),
                PathStep("HAVE", build_item_node(self._context, self._target), learned=True),
            ]
            yield self._build_path("friends", steps, StoredEvents(), joint)

    def _build_path(
        self, kind: PathKind, steps: Sequence[PathStep], events: StoredEvents, contribution: Contribution
    ) -> ScorePath:
        nodes = (build_player_node(self._player), *(step.node for step in steps))
        edges = tuple(
            PathEdge(step.type, index + (not step.is_forward), index + step.is_forward, step.learned)
            for index, step in enumerate(steps)
        )
        return ScorePath(kind, nodes, edges, contribution.value, contribution.score_without, events.ids, events.count)


def _select_sources(
    sources: Sequence[EventSource], contributions: Sequence[Contribution]
) -> list[tuple[EventSource, Contribution]]:
    """Return the sources with the largest contributions, largest first, and none within another."""
    values = np.array([contribution.value for contribution in contributions], dtype=np.float64)
    for index, source in enumerate(sources[:-1]):
        if source.time is not None and sources[index + 1].type == source.type:
            is_representative = values[index] >= _MIN_FRACTION_OF_GROUP * values[index + 1]
            values[index + 1 if is_representative else index] = 0
    order = np.argsort(-values, kind="stable")[:MAX_PATHS]
    min_value = _MIN_FRACTION_OF_LARGEST * values.max(initial=0)
    return [(sources[index], contributions[index]) for index in order if values[index] > min_value]

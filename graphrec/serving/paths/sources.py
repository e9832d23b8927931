"""The candidate sources of a score: groups of one player's events that are removed together."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, get_row_indices
from graphrec.domain.event_types import ITEM_TYPES
from graphrec.domain.events import UNDATED
from graphrec.domain.items import Items
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.cold_start import AlignedModel
from graphrec.games.content_features import compute_tf_idf
from graphrec.serving.context import RequestContext

_MAX_SOURCES, _MIN_SOURCES = 64, 8
_MAX_COPIED_EVENTS = 300_000
"""Each source is scored on a copy of the history, so a long history has fewer sources."""
_MAX_CONTEXT_EVENTS = 2000
"""Searches and key events are looked for among this many of the latest events."""


@dataclass(frozen=True)
class EventSource:
    """All of a player's events about one item, or else those without an item that have the given values."""

    event_indices: Ints
    """Into the events of `RequestContext.players`."""
    item: int = ABSENT
    type: str | None = None
    subject: str | None = None
    """Empty for events without a subject. Here and in `text` and `time`, None matches any value."""
    text: str | None = None
    time: int | None = None


class SourceFinder:
    """Finds the sources in the only history of `context` that are likeliest to support the item `target`."""

    def __init__(self, context: RequestContext, target: int, named_ids: Collection[str]) -> None:
        """`named_ids` are the items that the reasons of `target` name."""
        self._context = context
        self._items = context.items
        players = context.players
        self._event_indices = np.arange(players.starts[0], players.ends[0])
        self._history = players.history.select_rows(self._event_indices)
        self._events = self._history.events
        self._target = target
        self._named_ids = named_ids

    def list_sources(self) -> list[EventSource]:
        """Return a bounded number of sources, of which at most half have no item."""
        max_count = int(np.clip(_MAX_COPIED_EVENTS // max(len(self._events), 1), _MIN_SOURCES, _MAX_SOURCES))
        context_sources = list(islice(self._iter_context_sources(), max_count // 2))
        return list(islice(chain(context_sources, self._iter_item_sources()), max_count))

    def is_co_owned(self, game: int) -> bool:
        """Return True if, by the default model, the players of `game` have the target unusually often."""
        model = self._default_model
        if model is None or model.lifted_pairs is None:
            return False
        ids = self._items.ids[game], self._items.ids[self._target]
        source, target = indices = [bisect_left(model.ids, id) for id in ids]
        is_trained = all(model.ids[index : index + 1] == (id,) for index, id in zip(indices, ids, strict=True))
        return is_trained and model.lifted_pairs.contains(source, target)

    @cached_property
    def _default_model(self) -> AlignedModel | None:
        model_cache = self._context.snapshot.model_cache
        has_model = self._items.are_games and model_cache.has_model(None, "default")
        model = model_cache.get_model(None, "default") if has_model else None
        return model if isinstance(model, AlignedModel) else None

    def _iter_item_sources(self) -> Iterator[EventSource]:
        """Yield first the items that the reasons name, then the linked, the co-owned and alike, and the latest."""
        events, items = self._events, self._items
        event_items = self._history.item
        is_about_item = event_items != ABSENT
        if items.are_games:
            is_about_item &= events.type.is_in(ITEM_TYPES)
        source_items, groups = np.unique(event_items[is_about_item], return_inverse=True)
        latest_times = np.full(len(source_items), UNDATED)
        np.maximum.at(latest_times, groups, events.time[is_about_item])
        is_named = [items.ids[item] in self._named_ids for item in source_items.tolist()]
        affinities = self._compute_tag_cosines(source_items) + list(map(self.is_co_owned, source_items.tolist()))
        recency_ranks = np.argsort(np.argsort(-latest_times, kind="stable"))
        priorities = affinities + 1 / (1 + recency_ranks) + 4 * self._find_linked_items()[source_items]
        for item in source_items[np.lexsort((priorities, is_named))[::-1]].tolist():
            yield EventSource(self._event_indices[is_about_item & (event_items == item)], item)

    def _compute_tag_cosines(self, source_items: Ints) -> Floats:
        vectors = self._items.compute_once(_compute_tag_vectors)
        return np.asarray(vectors[source_items] @ vectors[[self._target]].toarray()[0])

    def _find_linked_items(self) -> Mask:
        """Return [items]: True for the target, what it requires, and its parts."""
        items, parts = self._items, self._items.trees.parts
        is_linked = np.zeros(len(items), dtype=bool)
        is_linked[parts.items[parts.starts[self._target] : parts.starts[self._target + 1]]] = True
        is_linked[get_row_indices(items.requires, self._target)] = True
        is_linked[self._target] = True
        return is_linked

    def _iter_context_sources(self) -> Iterator[EventSource]:
        """Yield, latest first, each search for games, or for props each type's latest event and then all like it."""
        events = self._events
        are_games = self._items.are_games
        has_context = events.type.is_in({"search"}) if are_games else ~events.prop.is_present
        indices = np.flatnonzero(has_context)
        columns = [events.type, events.subject, events.text] if are_games else [events.type, events.subject]
        codes = np.column_stack([column.codes[indices] for column in columns])
        seen_keys = set()
        for row in reversed(range(len(indices))[-_MAX_CONTEXT_EVENTS:]):
            event = int(indices[row])
            key = tuple(codes[row]) if are_games else codes[row, 0]
            if key in seen_keys:
                continue
            seen_keys.add(key)
            similar = indices[(codes == codes[row]).all(axis=1)]
            text = (events.text[event] or "") if are_games else None
            source = EventSource(
                self._event_indices[similar], ABSENT, events.type[event], events.subject[event] or "", text
            )
            time = int(events.time[event])
            simultaneous = similar[events.time[similar] == time]
            if not are_games and len(simultaneous) < len(similar):
                yield replace(source, event_indices=self._event_indices[simultaneous], time=time)
            yield source


def _compute_tag_vectors(items: Items) -> Sparse:
    return compute_tf_idf(items.feature_tags.matrix)

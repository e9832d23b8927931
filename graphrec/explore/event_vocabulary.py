"""The event types and subjects that occur in each catalogue, against which a tried event is checked."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from graphrec.domain.catalogue import Catalogue
from graphrec.domain.event_types import ITEM_TYPES, LINK_TYPES
from graphrec.domain.items import Items
from graphrec.serving.event_checks import EventVocabulary
from graphrec.store.graph import Graph
from graphrec.store.nodes import Properties

_MAX_SUBJECTS = 500
"""A type with more distinct subjects takes any subject."""
_FREE_SUBJECT_TYPES = LINK_TYPES | {"search"}


class EventKind(NamedTuple):
    """The sampled events of one type in one game, which is "" for events that happen in none."""

    game: str
    type: str
    event_count: int
    subjects: list[str]


@dataclass(frozen=True)
class CheckedEvent:
    """An event with the spelling that the game uses, and a sentence for each part that is unknown or missing."""

    event: Properties
    problems: tuple[str, ...]


def read_event_kinds(graph: Graph, stride: int, _: int) -> list[EventKind]:
    """Return the kinds of event of every `stride`-th player."""
    parameters = {"stride": stride, "item_types": sorted(ITEM_TYPES), "limit": _MAX_SUBJECTS + 1}
    return [EventKind(*row) for row in graph.execute_read("explore/event_subjects", **parameters)]


def build_vocabulary(kinds: Iterable[EventKind], catalogue: Catalogue, items: Items) -> EventVocabulary:
    """Return the vocabulary of the `kinds` that belong to `items`. The roles of its props count too."""
    games_with_props = set(catalogue.games_with_props)
    type_counts = Counter[str]()
    subjects = defaultdict[str, dict[str, None]](dict)
    for kind in kinds:
        game = catalogue.aliases.get(kind.game, kind.game)
        if game == items.game or (items.are_games and game not in games_with_props):
            type_counts[kind.type] += kind.event_count
            subjects[kind.type] |= dict.fromkeys(kind.subjects)
    known_roles = set(map(str.casefold, subjects.get("role", ())))
    if other_roles := [role for role in items.roles.names if role.casefold() not in known_roles]:
        subjects["role"] |= dict.fromkeys(other_roles)
    return EventVocabulary(
        tuple(sorted(type_counts, key=lambda type: (-type_counts[type], type))),
        {
            type: tuple(names)
            for type, names in subjects.items()
            if len(names) <= _MAX_SUBJECTS and type not in _FREE_SUBJECT_TYPES
        },
    )

"""What is unknown or missing in a valid event that a request includes, and keeps it from having an effect."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from graphrec.domain.event_types import ITEM_TYPES, MEANINGFUL_TYPES, USES
from graphrec.domain.items import Items
from graphrec.domain.near_names import find_mistyped_names, find_near_names, format_suggestion
from graphrec.store.nodes import Properties

_MAX_LISTED_NAMES = 12
_MAX_CHECKED_EVENTS = 100
_GAME_TYPES = USES | {"review"}
"""In a list of props, an event of one of these types may be about the game itself."""


@dataclass(frozen=True)
class EventVocabulary:
    """The event types that occur in one catalogue, and the subjects of each, the most frequent first."""

    types: tuple[str, ...] = ()
    subjects: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By type. A type whose subjects are free text or player ids is absent."""


def match_subject(event: Properties, vocabulary: EventVocabulary) -> Properties:
    """Return `event` with its subject spelled as in `vocabulary`, if the two differ only in letter case."""
    subject, subjects = event.get("subject"), vocabulary.subjects.get(event["type"], ())
    if subject is None or subject in subjects:
        return event
    return event | {"subject": next((name for name in subjects if name.casefold() == subject.casefold()), subject)}


def find_event_problems(event: Properties, items: Items, vocabulary: EventVocabulary | None = None) -> Iterator[str]:
    """Yield a sentence for each unknown or missing part of the validated `event`, which is for a list of `items`.

    Without `vocabulary`, any type and role may be the game's own, so only a likely typo is reported.
    """
    type, subject = event["type"], event.get("subject")
    types = list(dict.fromkeys([*(vocabulary.types if vocabulary else ()), *sorted(MEANINGFUL_TYPES)]))
    if type not in types:
        yield from _describe_unknown_name("event type", type, types, is_certain=vocabulary is not None)
    elif type == "role" and subject is None:
        yield "An event of type 'role' needs the role as its subject."
    elif subject is not None:
        subjects = vocabulary.subjects.get(type) if vocabulary else tuple(items.roles.names) if type == "role" else None
        if vocabulary and subjects == ():
            yield f"Events of type {type!r} have no subject, so {subject[:80]!r} would be ignored."
        elif subjects and subject.casefold() not in map(str.casefold, subjects):
            noun = "role" if type == "role" else f"{type} subject"
            yield from _describe_unknown_name(noun, subject, subjects, is_certain=vocabulary is not None)
        elif subjects and subject not in subjects:
            spelling = match_subject(event, EventVocabulary(subjects={type: subjects}))["subject"]
            yield f"The subject {subject!r} is written {spelling!r} elsewhere, and models tell the two apart."
    noun = "game" if items.are_games else "prop"
    if noun not in event and type in ITEM_TYPES and (items.are_games or type not in _GAME_TYPES):
        yield f"An event of type {type!r} needs a {noun}."


def list_event_warnings(events: Iterable[Properties], items: Items) -> tuple[str, ...]:
    """Return the distinct problems of the first of a request's own `events`. It reads nothing from the graph."""
    problems = (
        problem
        for event in islice(events, _MAX_CHECKED_EVENTS)
        if items.are_games or event.get("game") == items.game
        for problem in find_event_problems(event, items)
    )
    return tuple(dict.fromkeys(problems))


def _describe_unknown_name(noun: str, name: str, known_names: Sequence[str], is_certain: bool) -> Iterator[str]:
    find_names = find_near_names if is_certain else find_mistyped_names
    near_names = [repr(known_names[index]) for index in find_names(name, known_names)]
    if near_names:
        yield f"The {noun} {name[:80]!r} is unknown.{format_suggestion(near_names)}"
    elif is_certain:
        yield f"The {noun} {name[:80]!r} is unknown. The usual ones are {', '.join(known_names[:_MAX_LISTED_NAMES])}."

"""Selects the props, roles, event types, words and numeric columns of a game's log that get a feature."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.attributes import AttributeColumns
from graphrec.domain.event_types import MEANINGFUL_TYPES
from graphrec.domain.events import Events
from graphrec.domain.players import Players
from graphrec.domain.profiles import Profiles
from graphrec.domain.source_names import SOURCE_TYPE
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn, Vocabulary
from graphrec.learning.serialization import register_type
from graphrec.props.cutoffs import find_non_terminal_types, find_purchases

_MAX_EVENT_TYPES = 32
_MAX_COLUMNS = 8
_MAX_NUMERIC_PAIRS = 48
_MAX_WORDS = 2_000
_MAX_CROSSES_PER_COLUMN = 4_000
_MAX_PROFILE_CATEGORIES = 64
_MIN_COUNT = 5
_MIN_PLAYERS_PER_WORD = 3
_MAX_FULL_WEIGHT_WORDS = 12


@register_type("feature_flags")
@dataclass(frozen=True)
class FeatureFlags:
    """The feature families that the models may use. An ablation turns one off."""

    context: bool = True
    """Events of the game's own types, and the numeric attributes of events."""
    chains: bool = True
    """Upgrade trees, and whether the balance covers the remaining price."""
    role: bool = True
    recency: bool = True
    """The ages of events, and the drift of demand over time."""


ALL_FEATURES = FeatureFlags()


@register_type("feature_crosses")
@dataclass(frozen=True)
class FeatureCrosses:
    """The pairs of an event type and a word of one text column, such as (death, ballista), that get a feature."""

    column: str
    words: Vocabulary
    index_table: Ints
    """[types + 1, words + 1]: the pair's index among the crosses of all columns, or `ABSENT`."""

    def get_indices(self, events: Events, event_indices: Ints, types: Ints) -> Ints:
        """Return the cross index, or `ABSENT`, of each of `event_indices`. `types` holds their type indices."""
        column = _get_event_text_columns(events, [self.column]).get(self.column)
        if column is None:
            return np.full(len(event_indices), ABSENT)
        return self.index_table[types, column.select_rows(event_indices).get_codes_in(self.words)]

    def compute_weights(self) -> Floats:
        """Return each cross's weight, in index order. It is lower for a type with many words, as each has less data."""
        types, words = np.nonzero(self.index_table != ABSENT)
        if self.column == "prop":
            return np.ones(len(types))
        word_counts = np.bincount(types)[types][np.argsort(self.index_table[types, words])]
        return np.minimum(np.sqrt(_MAX_FULL_WEIGHT_WORDS / word_counts), 1)


@register_type("feature_vocabulary")
@dataclass(frozen=True)
class FeatureVocabulary:
    """The values of a game's log that have features, which determine the layout of the feature columns."""

    flags: FeatureFlags
    horizon: int
    """In microseconds."""
    props: Vocabulary
    """The props that events name. The first `label_count` have been bought, and are the labels."""
    label_count: int
    tags: Vocabulary
    roles: Vocabulary
    types: Vocabulary
    """The event types, with `purchase` first."""
    crosses: tuple[FeatureCrosses, ...]
    cross_count: int
    types_by_numeric_column: dict[str, Ints]
    """For each numeric column of the events, the indices of the types that have it."""
    profile_categories: dict[str, Vocabulary]
    """For each text column of the players table, its frequent values."""
    profile_numeric_columns: tuple[str, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        """The ids of the props that had been bought at training, in label order."""
        return self.props.ids[: self.label_count]

    @cached_property
    def numeric_pair_indices(self) -> Ints:
        """[numeric columns, types]: the index of each pair in `types_by_numeric_column`, or `ABSENT`."""
        indices = np.full((len(self.types_by_numeric_column), len(self.types)), ABSENT)
        for column, types in enumerate(self.types_by_numeric_column.values()):
            indices[column, types] = indices.max() + 1 + np.arange(len(types))
        return indices

    @classmethod
    def from_players(cls, players: Players, horizon: int, flags: FeatureFlags) -> Self:
        """Return the vocabulary of the values that are frequent in `players` and that `flags` allows."""
        events = players.events
        items = players.items
        event_props = CategoricalColumn(players.history.item, items.ids)
        _, purchase_events = find_purchases(players)
        sold_props = _select_frequent_words(event_props.select_rows(purchase_events), len(items), min_count=1)
        unsold_props = [prop for prop in _select_frequent_words(event_props, _MAX_WORDS) if prop not in sold_props]
        types = _select_event_types(players, flags)
        type_indices = events.type.get_codes_in(types)
        crosses = _select_crosses(events, type_indices, len(types))
        tag_indices = _select_top_indices(np.asarray(items.feature_tags.matrix.sum(axis=0)), _MAX_WORDS, min_count=2)
        return cls(
            flags=flags,
            horizon=horizon,
            props=Vocabulary((*sold_props, *unsold_props)),
            label_count=len(sold_props),
            tags=Vocabulary(tuple(items.feature_tags.names[index] for index in tag_indices)),
            roles=_select_frequent_words(players.role, _MAX_WORDS) if flags.role else Vocabulary(),
            types=types,
            crosses=crosses,
            cross_count=sum(int((column.index_table != ABSENT).sum()) for column in crosses),
            types_by_numeric_column=_select_numeric_pairs(events, type_indices) if flags.context else {},
            profile_categories=dict(islice(_iter_profile_categories(players.profiles), _MAX_COLUMNS)),
            profile_numeric_columns=tuple(islice(_iter_profile_numeric_names(players.profiles), _MAX_COLUMNS)),
        )


def get_event_numeric_columns(events: Events, names: Iterable[str] = ()) -> dict[str, Floats]:
    """Return the events' fixed numeric columns, and those of the attributes in `names` that have numbers."""
    fixed = {"value": events.value, "quantity": events.quantity, "amount": events.amount}
    return fixed | events.attributes.numbers.get_dense(names)


def get_profile_text_columns(profiles: Profiles, names: Iterable[str] = ()) -> dict[str, CategoricalColumn]:
    """Return the players' fixed text columns, and those of the attributes in `names` that have words."""
    return {"country": profiles.country, "platform": profiles.platform, **profiles.attributes.words.get_dense(names)}


def get_profile_numeric_columns(profiles: Profiles, names: Iterable[str] = ()) -> dict[str, Floats]:
    """Return the players' ages, and those of the attributes in `names` that have numbers."""
    return {"age": profiles.age, **profiles.attributes.numbers.get_dense(names)}


def _get_event_text_columns(events: Events, names: Iterable[str] = ()) -> dict[str, CategoricalColumn]:
    """Return the events' fixed text columns, and those of the attributes in `names` that have words."""
    return {"subject": events.subject, "prop": events.prop, **events.attributes.words.get_dense(names)}


def _iter_columns[Column](
    fixed: Mapping[str, Column], attributes: AttributeColumns[Column], min_count: int = _MIN_COUNT
) -> Iterator[tuple[str, Ints | slice, Column]]:
    """Yield (name, rows, those rows' values) for each fixed column, then each attribute with `min_count` values."""
    for name, column in fixed.items():
        yield name, slice(None), column
    yield from attributes.iter_sparse(min_count)


def _iter_profile_categories(profiles: Profiles) -> Iterator[tuple[str, Vocabulary]]:
    """Yield the name and the frequent values of each text column that has at least two such values."""
    for name, _, column in _iter_columns(get_profile_text_columns(profiles), profiles.attributes.words):
        categories = _select_frequent_words(column, _MAX_PROFILE_CATEGORIES)
        if len(categories) > 1:
            yield name, categories


def _iter_profile_numeric_names(profiles: Profiles) -> Iterator[str]:
    """Yield the name of each numeric column that has a finite value."""
    columns = _iter_columns(get_profile_numeric_columns(profiles), profiles.attributes.numbers, min_count=1)
    return (name for name, _, values in columns if np.isfinite(values).any())


def _select_event_types(players: Players, flags: FeatureFlags) -> Vocabulary:
    allowed_types = (find_non_terminal_types(players) | {"purchase"}) - {"impression"}
    if not flags.context:
        allowed_types &= MEANINGFUL_TYPES
    if not flags.role:
        allowed_types -= {"role"}
    types = [name for name in _select_frequent_words(players.events.type, len(players.events)) if name in allowed_types]
    types.sort(key=lambda name: name != "purchase")
    return Vocabulary(tuple(types[:_MAX_EVENT_TYPES]))


def _select_crosses(events: Events, type_indices: Ints, type_count: int) -> tuple[FeatureCrosses, ...]:
    crosses: list[FeatureCrosses] = []
    cross_count = 0
    for name, rows, column in _iter_columns(_get_event_text_columns(events), events.attributes.words):
        if name == SOURCE_TYPE:  # A synonym must train the same model as the type's own name.
            continue
        if name == "prop":
            words = _select_frequent_words(column, _MAX_WORDS)
        else:
            words = _select_shared_words(column, CategoricalColumn(events.player.codes[rows], events.player.vocabulary))
        row_types = type_indices[rows]
        word_indices = column.get_codes_in(words)
        is_in_vocabulary = (row_types != ABSENT) & (word_indices != ABSENT)
        index_table = np.full((type_count + 1, len(words) + 1), ABSENT, dtype=np.int32)
        pair_counts = np.bincount(row_types[is_in_vocabulary] * index_table.shape[1] + word_indices[is_in_vocabulary])
        pairs = _select_top_indices(pair_counts, _MAX_CROSSES_PER_COLUMN, _MIN_COUNT)
        if len(pairs) and len(crosses) < _MAX_COLUMNS:
            index_table.flat[pairs] = cross_count + np.arange(len(pairs))
            cross_count += len(pairs)
            crosses.append(FeatureCrosses(name, words, index_table))
    return tuple(crosses)


def _select_numeric_pairs(events: Events, type_indices: Ints) -> dict[str, Ints]:
    """Return the most frequent pairs of a numeric column and an event type, as type indices by column name."""
    counts_by_column = {}
    for name, rows, values in _iter_columns(get_event_numeric_columns(events), events.attributes.numbers):
        row_types = type_indices[rows]
        is_observed = np.isfinite(values) & (row_types != ABSENT)
        counts_by_column[name] = np.bincount(row_types[is_observed], minlength=_MAX_EVENT_TYPES)
    pair_counts = np.array(list(counts_by_column.values())).ravel()
    pairs = np.sort(_select_top_indices(pair_counts, _MAX_NUMERIC_PAIRS, _MIN_COUNT))
    columns, types = np.divmod(pairs, _MAX_EVENT_TYPES)
    return {name: types[columns == index] for index, name in enumerate(counts_by_column) if index in columns}


def _select_shared_words(column: CategoricalColumn, player_ids: CategoricalColumn) -> Vocabulary:
    """Return the words that occur in several players' events.

    A model must hold no player id, so a word that equals one is dropped, unless it is a number of up to three digits.
    """
    rows = np.flatnonzero(column.is_present)
    pairs = np.unique(player_ids.codes[rows].astype(np.int64) * len(column.vocabulary) + column.codes[rows])
    once_per_player = CategoricalColumn(pairs % max(len(column.vocabulary), 1), column.vocabulary)
    words = _select_frequent_words(once_per_player, _MAX_WORDS, _MIN_PLAYERS_PER_WORD)
    return Vocabulary(
        tuple(word for word in words if word not in player_ids.vocabulary or re.fullmatch(r"\d{1,3}", word))
    )


def _select_frequent_words(column: CategoricalColumn, max_size: int, min_count: int = _MIN_COUNT) -> Vocabulary:
    """Return the most frequent words. Ties are in alphabetical order, so the column's codes do not matter."""
    words = Vocabulary(tuple(sorted(column.vocabulary)))
    counts = np.bincount(column.get_codes_in(words)[column.is_present], minlength=len(words))
    return Vocabulary(tuple(words[index] for index in _select_top_indices(counts, max_size, min_count)))


def _select_top_indices(counts: Ints, max_size: int, min_count: int) -> Ints:
    return np.argsort(-counts, kind="stable")[: min(max_size, int((counts >= min_count).sum()))]

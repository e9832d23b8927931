"""Player-game interactions derived from events: implicit scores, timestamps, hours and negative feedback."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix, compute_row_offsets
from graphrec.domain.dismissals import find_placed_events
from graphrec.domain.durations import DAY
from graphrec.domain.event_types import (
    EVENT_TYPES,
    FAVOURITE,
    GAINS,
    IN_CART,
    NEGATIVE_FEEDBACK_TYPES,
    OWNED,
    POSITIVE_FEEDBACK_TYPES,
    REVISITED,
    VIEWED,
)
from graphrec.domain.events import UNDATED
from graphrec.domain.hours import aggregate_hours, sort_game_events
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.ratings import find_low_ratings
from graphrec.domain.reasons import Reason, ReasonAction, create_item_reason
from graphrec.domain.result_cache import ResultCache
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.lift import LiftedPairs
from graphrec.learning.sparse import filter_entries
from graphrec.learning.sparse_products import gather_entries, scale_matrix

ACTIONS = {"view": {"view", "click"}, "install": GAINS | {"install"}, "play": {"play", "playtime"}}
"""The event types that count as each of HybridRank's actions."""
MAX_HISTORY_LENGTH = 1000
"""Only this many of a player's latest games are kept, which bounds the cost of one player."""
_MAX_CACHED_REASONS = 50_000
_IMPLICIT_SCORES = {name: score for name, event_type in EVENT_TYPES.items() if (score := event_type.implicit_score)}


@dataclass(frozen=True)
class Interactions(ResultCache):
    """One entry for each (player, game) with positive interest, sorted by player and then by game.

    Arrays have the shape [entries] unless stated otherwise.
    """

    players: Players
    game_count: int
    """The number of games, which is the column count of every matrix."""
    player_indices: Ints
    game_indices: Ints
    scores: Floats
    """The highest that applies: owned 5, in the cart 4, a favourite or well reviewed 3, two views 2, one view 1."""
    timestamps: Ints
    """When the game reached its score."""
    hours: Floats
    """The sum of `play` values or the largest `playtime` value, whichever is greater."""
    action_counts: Floats
    """[entries, actions]: the number of events of each of `ACTIONS`."""
    catalogue_indices: Ints
    """The game's index in `players.items`, which `reindex_games` does not change."""
    is_proxy: Mask
    """True where the entry's game is a trained game that substitutes for the one at `catalogue_indices`."""
    negative_feedback: Sparse
    """[players, games]: dismissed, unfavourited, refunded or rated low, and not chosen again since."""
    lifted_pairs: LiftedPairs | None = None
    """In serving, the pairs of trained games that a reason may connect. None allows every pair."""
    index_mapping: Ints | None = None
    """[catalogue games]: each one's column after `reindex_games`, or `ABSENT`. None for the catalogue's order."""

    @classmethod
    def from_players(cls, players: Players, lifted_pairs: LiftedPairs | None = None) -> Self:
        """Return the interactions in the histories of `players`."""
        history = players.history
        game_count = len(players.items)
        keys, events, starts = sort_game_events(players, _IMPLICIT_SCORES.keys() | NEGATIVE_FEEDBACK_TYPES)
        entry_indices = np.bincount(starts, minlength=len(keys)).cumsum() - 1
        types = history.events.type.select_rows(events)
        values = history.events.value[events]

        is_low_review = find_low_ratings(history.events, events, players.items.rating_scale)
        is_negative = types.is_in(NEGATIVE_FEEDBACK_TYPES) | is_low_review
        if "dismiss" in types.vocabulary:  # One that names a placement counts there alone.
            is_negative &= ~(types.is_in({"dismiss"}) & find_placed_events(history.events, events))
        partial_refunds = history.returns.partial
        if len(partial_refunds):
            is_negative &= ~np.isin(events, partial_refunds)
        # The maximum of a group is its latest feedback event, and the lowest bit marks negative feedback.
        feedback_codes = np.where(is_negative | types.is_in(POSITIVE_FEEDBACK_TYPES), 2 * events + is_negative, 0)
        is_rejected = np.maximum.reduceat(feedback_codes, starts) % 2 == 1

        type_scores = np.array([_IMPLICIT_SCORES.get(name, 0) for name in types.vocabulary], dtype=np.float32)
        event_scores = type_scores[types.codes]
        scores = np.maximum.reduceat(event_scores, starts)
        has_max_score = event_scores == scores[entry_indices]
        scoring_events = np.minimum.reduceat(np.where(has_max_score, events, len(history.item)), starts)
        scores[(scores == VIEWED) & (np.add.reduceat(event_scores, starts) > VIEWED)] = REVISITED

        action_counts = [np.add.reduceat(types.is_in(names), starts, dtype=np.float32) for names in ACTIONS.values()]
        rows, games = np.divmod(keys[starts], max(game_count, 1))
        shape = (len(players), game_count)
        interactions = cls(
            players,
            game_count,
            rows,
            games,
            scores,
            history.events.time[scoring_events],
            hours=aggregate_hours(types, values, starts),
            action_counts=np.column_stack(action_counts),
            catalogue_indices=games,
            is_proxy=np.zeros_like(is_rejected),
            negative_feedback=_build_csr(rows[is_rejected], games[is_rejected], np.ones(is_rejected.sum()), shape),
            lifted_pairs=lifted_pairs,
        )
        if is_rejected.any():
            interactions = interactions._select_entries(np.flatnonzero(~is_rejected))
        return interactions._truncate_histories()

    def __len__(self) -> int:
        return len(self.players)

    def build_matrix(self, values: Floats | Mask) -> Sparse:
        """Return a float32 [players, games] matrix of `values` [entries], without stored zeros."""
        if values.all():
            return build_csr_matrix(values.astype(np.float32), *self._csr_structure, self.game_count)
        return _build_csr(self.player_indices, self.game_indices, values, (len(self), self.game_count))

    def align_catalogue_matrix(self, matrix: Sparse) -> Sparse:
        """Return `matrix`, [players, catalogue games], as [players, games]. Games that have no column are dropped."""
        if self.index_mapping is None:
            return matrix
        columns = self.index_mapping[matrix.indices].astype(np.int32)
        aligned = build_csr_matrix(matrix.data, columns, matrix.indptr, self.game_count)
        return filter_entries(aligned, columns != ABSENT)

    def sum_by_player(self, values: Floats | Ints | Mask) -> Floats:
        """Return the [players] sums of `values` [entries]."""
        return np.bincount(self.player_indices, values, len(self)).astype(np.float64, copy=False)

    def compute_weights(self, decay_rate: float = 0) -> Floats:
        """Return the [entries] weights `score / 5 * exp(-decay_rate * age in days)`."""
        weights = self.scores / OWNED
        return np.asarray(weights * np.exp(-decay_rate * self.age_days) if decay_rate else weights)

    def compute_interest(self, decay_rate: float = 0) -> Floats:
        """Return the [entries] weights multiplied by `1 + log(1 + hours)`."""
        return np.asarray(self.compute_weights(decay_rate) * (1 + np.log1p(self.hours)))

    @cached_property
    def weight_matrix(self) -> Sparse:
        """The [players, games] matrix of weights without decay, each in (0, 1]."""
        return self.build_matrix(self.compute_weights())

    @cached_property
    def length_normalized_matrix(self) -> Sparse:
        """The weight matrix with each row multiplied by `(max(history length, 5) / 30) ** -0.25`."""
        return scale_matrix(self.weight_matrix, row_factors=(np.maximum(self.history_lengths, 5) / 30) ** -0.25)

    @cached_property
    def history_lengths(self) -> Ints:
        """The [players] numbers of entries."""
        return np.bincount(self.player_indices, minlength=len(self))

    @cached_property
    def age_days(self) -> Floats:
        """The [entries] days before the player's latest entry. An undated entry has age 0."""
        latest_times = np.full(len(self), UNDATED)
        np.maximum.at(latest_times, self.player_indices, self.timestamps)
        return np.where(self.timestamps == UNDATED, 0, latest_times[self.player_indices] - self.timestamps) / DAY

    @cached_property
    def recency_order(self) -> Ints:
        """The entry indices sorted by player, then latest first, then most played first."""
        return np.lexsort((-self.hours, -self.timestamps, self.player_indices))

    @cached_property
    def recency_ranks(self) -> Ints:
        """For each entry, the number of the player's entries with a later timestamp."""
        indices = np.arange(len(self.player_indices))
        times, rows = self.timestamps[self.recency_order], self.player_indices
        is_group_start = np.ones(len(indices), dtype=bool)
        is_group_start[1:] = (times[1:] != times[:-1]) | (rows[1:] != rows[:-1])
        ranks = np.empty_like(indices)
        ranks[self.recency_order] = (
            np.maximum.accumulate(indices * is_group_start) - self._row_starts[self.player_indices]
        )
        return ranks

    def get_entry_slice(self, row: int) -> slice:
        """Return the slice of the entries of player `row`."""
        return slice(self._row_starts[row], self._row_starts[row + 1])

    def create_history_reason(self, row: int, game: int) -> Reason:
        """Return a reason such as "Because you played Portal" for the entry (`row`, `game`), which must exist."""
        [reason] = self.create_history_reasons(np.array([row]), np.array([game]), ["history"])
        assert reason
        return reason

    def create_history_reasons(self, rows: Ints, games: Ints, codes: Iterable[str | None]) -> list[Reason | None]:
        """Return the reason of each of `codes` that names the entry at `rows` and `games`, or None for a null code."""
        entries = self._entry_keys.searchsorted(rows * self.game_count + games)
        indices, scores = self.catalogue_indices[entries], self.scores[entries]
        # A score does not tell a game that was sold from one that is owned, nor a review from a favourite.
        is_confirmed = gather_entries(self.players.holdings, rows, indices) != 0
        if (is_favourite := scores == FAVOURITE).any():
            is_confirmed = np.where(is_favourite, gather_entries(self._review_counts, rows, indices) != 0, is_confirmed)
        actions = map(_get_action, scores.tolist(), self.hours[entries].tolist(), is_confirmed.tolist(), strict=True)
        reasons = self.players.items.compute_once(_HistoryReasons)
        return [reasons[key] if key[0] else None for key in zip(codes, indices.tolist(), actions, strict=False)]

    def find_lifted(self, sources: Ints, games: Ints) -> Mask:
        """Return [pairs]: True where a reason may name the source, as it lifts the game well above its popularity."""
        return self.lifted_pairs.match_pairs(sources, games) if self.lifted_pairs else np.ones(len(games), dtype=bool)

    def explain_by_sources(self, row: int, sources: Ints, game: int) -> list[Reason]:
        """Return a reason that names the first of `sources`, games of player `row`, that lifts `game`, if one does."""
        lifting_games = sources[self.find_lifted(sources, np.full(len(sources), game))]
        return [self.create_history_reason(row, source) for source in lifting_games[:1]]

    def reindex_games(self, new_indices: Ints, game_count: int, proxy_indices: Ints | None = None) -> Self:
        """Return the interactions against another list of `game_count` games.

        `new_indices` [games] gives each game's index in that list. Where it is `ABSENT`, `proxy_indices` [games] is
        used, and an entry with neither is dropped. A player's own entry for a game takes precedence over a proxy.
        """
        is_proxy = new_indices[self.game_indices] == ABSENT
        games = new_indices[self.game_indices]
        if proxy_indices is not None:
            games = np.where(is_proxy, proxy_indices[self.game_indices], games)
        entries = np.argsort(is_proxy, kind="stable")
        entries = entries[games[entries] != ABSENT]
        _, first_occurrences = np.unique(self.player_indices[entries] * game_count + games[entries], return_index=True)
        rejected_rows, rejected_games = self.negative_feedback.nonzero()
        rejected_games = new_indices[rejected_games]
        rejected = _build_csr(rejected_rows, rejected_games, rejected_games != ABSENT, (len(self), game_count))
        reindexed = replace(
            self,
            game_count=game_count,
            game_indices=games,
            is_proxy=is_proxy,
            negative_feedback=rejected,
            index_mapping=new_indices,
        )
        return reindexed._select_entries(entries[first_occurrences])

    @cached_property
    def _review_counts(self) -> Sparse:
        return self.players.count_events({"review"})

    @cached_property
    def _entry_keys(self) -> Ints:
        return self.player_indices * self.game_count + self.game_indices

    @cached_property
    def _csr_structure(self) -> tuple[Ints, Ints]:
        """The sorted column indices and the row offsets that all matrices with a value for every entry share."""
        return self.game_indices.astype(np.int32), self._row_starts.astype(np.int32)

    @cached_property
    def _row_starts(self) -> Ints:
        return compute_row_offsets(self.player_indices, len(self))

    def _truncate_histories(self) -> Self:
        if self.history_lengths.max(initial=0) <= MAX_HISTORY_LENGTH:
            return self
        ranks = np.arange(len(self.player_indices)) - self._row_starts[self.player_indices]
        return self._select_entries(np.sort(self.recency_order[ranks < MAX_HISTORY_LENGTH]))

    def _select_entries(self, entries: Ints) -> Self:
        return type(self)(
            self.players,
            self.game_count,
            self.player_indices[entries],
            self.game_indices[entries],
            self.scores[entries],
            self.timestamps[entries],
            self.hours[entries],
            self.action_counts[entries],
            self.catalogue_indices[entries],
            self.is_proxy[entries],
            self.negative_feedback,
            self.lifted_pairs,
            self.index_mapping,
        )


def _get_action(score: float, hours: float, is_confirmed: bool) -> ReasonAction:
    """`is_confirmed` is whether an owned game is still held, or a favourite was reviewed."""
    if hours:
        return "played"
    if score == OWNED:
        return "owned" if is_confirmed else "had"
    if score == FAVOURITE:
        return "reviewed" if is_confirmed else "liked"
    return "carted" if score == IN_CART else "viewed"


class _HistoryReasons(dict[tuple[Any, int, ReasonAction], Reason]):
    """By code, item index and action, the reasons that name a game of one catalogue. Each is formatted once."""

    def __init__(self, items: Items) -> None:
        self._items = items

    def __missing__(self, key: tuple[str, int, ReasonAction]) -> Reason:
        code, item, action = key
        reason = create_item_reason(code, self._items, item, action=action)
        if len(self) >= _MAX_CACHED_REASONS:
            self.clear()
        if "item_id" in reason.arguments:  # The placeholder of a game that is not public ends at its release.
            self[key] = reason
        return reason


def _build_csr(rows: Ints, columns: Ints, values: Floats | Mask, shape: tuple[int, int]) -> Sparse:
    """Return a float32 matrix of the nonzero `values`. `rows` must be sorted."""
    is_nonzero = values != 0
    row_starts = compute_row_offsets(rows[is_nonzero], shape[0])
    return build_csr_matrix(
        values[is_nonzero].astype(np.float32), columns[is_nonzero].astype(np.int32), row_starts, shape[1]
    )

"""Validation folds for training: some players' games are held out, and models are fitted without them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.items import MIN_GAINING_PLAYERS
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import CandidateGenerator
from graphrec.games.interactions import Interactions
from graphrec.learning.metrics import compute_ndcg, select_top_k
from graphrec.learning.sparse import count_row_entries, filter_entries, get_entry_rows, iter_row_batches
from graphrec.learning.sparse_products import compute_row_ranks, compute_top_k_product
from graphrec.learning.splits import HoldoutSplit, split_after_first_items, split_by_player
from graphrec.learning.strategy import Scorer

NDCG_CUTOFF = 10
MAX_FOLDS = 15
MIN_VALIDATION_PLAYERS = 30
_MIN_PLAYER_GROUPS = 3
"""A fold holds out games of only one group of players, so that its models stay close to the final ones."""
_COLD_START_FRACTION = 0.1
"""The fraction of one-game players that folds include. With that game held out, they represent new players."""
_NEW_PLAYER_GROUPS = 8
"""A fold empties the libraries of one group, which its other players then miss among their friends."""
_MIN_NEW_PLAYER_GROUP_SIZE = 20
_MAX_NEW_PLAYERS = 4000
MAX_NEW_PLAYER_GAMES = 2
_MAX_BATCH_ENTRIES = 30_000_000


@dataclass(frozen=True)
class ValidationFold:
    """A training dataset, and the games that were held out of it for some of its players."""

    dataset: GameDataset
    """All players, without the held-out events."""
    player_indices: Ints
    """The players who have held-out games. The matrices and properties below have one row for each."""
    relevance: Sparse
    """[players, games]: the held-out games' implicit scores, divided by 5."""
    negative_feedback: Sparse
    """[players, games]: the negative feedback in the held-out events."""
    time: int | None = None
    """For a fold by date, that date in microseconds: `dataset` has no later event of any player."""

    def __len__(self) -> int:
        return len(self.player_indices)

    @cached_property
    def players(self) -> Players:
        """The fold's players, without their held-out events."""
        return self.dataset.players.select_rows(self.player_indices)

    @cached_property
    def interactions(self) -> Interactions:
        """The interactions of `players`."""
        return Interactions.from_players(self.players)

    @property
    def eligible(self) -> Mask:
        """A new dense [players, games] mask of the games that each player does not own.

        In a fold by date, it has only those that the rules allowed on that date.
        """
        if self.time is not None:
            items = self.players.items
            is_unconfirmed = ~items.listed & (
                self.dataset.popularity < (MIN_GAINING_PLAYERS if items.listed.any() else 1)
            )
            return np.asarray(compute_eligibility(self.players) & ~is_unconfirmed)
        eligible = np.ones(self.relevance.shape, dtype=bool)
        eligible[self.players.holdings.nonzero()] = False
        return eligible

    def select_players(self, rows: Ints) -> Self:
        """Return the fold with only these `rows` of its players."""
        return replace(
            self,
            player_indices=self.player_indices[rows],
            relevance=self.relevance[rows],
            negative_feedback=self.negative_feedback[rows],
        )

    def drop_ineligible_games(self) -> ValidationFold:
        """Return the fold without the held-out games that are not eligible, nor the players who then have none."""
        parts = [
            filter_entries(batch.relevance, batch.eligible[get_entry_rows(batch.relevance), batch.relevance.indices])
            for batch in self.batches
        ]
        relevance = sparse.vstack([self.relevance[:0], *parts], format="csr")
        return replace(self, relevance=relevance).select_players(np.flatnonzero(count_row_entries(relevance)))

    def sample_players(self, player_count: int) -> ValidationFold:
        """Return the fold with at most `player_count` players: the first ones, since their order is random."""
        return self.select_players(np.arange(min(player_count, len(self))))

    @cached_property
    def batches(self) -> list[ValidationFold]:
        """The fold in parts that are small enough for a dense [players, games] array."""
        return list(map(self.select_players, iter_row_batches(len(self), self.relevance.shape[1], _MAX_BATCH_ENTRIES)))

    def compute_ndcg(self, generator: CandidateGenerator) -> Floats:
        """Return each player's NDCG@10 for `generator`."""
        results = []
        for batch in self.batches:
            top_scores = compute_top_k_product(
                generator.build_query_matrix(batch.interactions), generator.weights, NDCG_CUTOFF, batch.eligible
            )
            results.append(compute_ndcg(select_top_columns(top_scores), batch.relevance))
        return np.concatenate(results)

    def compute_scorer_ndcg(self, scorer: Scorer) -> Floats:
        """Return each player's NDCG@10 for any `scorer`, from its dense scores."""
        results = []
        for batch in self.batches:
            eligible = batch.eligible
            top_games = select_top_k(scorer(batch.players, eligible).values, eligible, NDCG_CUTOFF)
            results.append(compute_ndcg(top_games, batch.relevance))
        return np.concatenate(results)


def select_top_columns(scores: Sparse) -> Ints:
    """Return [rows, `NDCG_CUTOFF`]: the columns of each row's highest stored entries, padded with `ABSENT`."""
    columns = np.full((scores.shape[0], NDCG_CUTOFF), ABSENT)
    ranks = compute_row_ranks(scores)
    is_top = ranks < NDCG_CUTOFF
    columns[get_entry_rows(scores)[is_top], ranks[is_top]] = scores.indices[is_top]
    return columns


def iter_validation_folds(
    dataset: GameDataset, max_players: int, start_index: int = 0, max_games: int | None = None
) -> Iterator[ValidationFold]:
    """Yield the folds from the given index on, each with at most `max_players` players in random order.

    A fold holds out a fifth of a player's games, up to `max_games`. No two hold out the same game of the same player.
    """
    rng = np.random.default_rng(dataset.seed)
    lengths = dataset.interactions.history_lengths
    is_cold_start = (lengths == 1) & (rng.random(len(lengths)) < _COLD_START_FRACTION)
    players = rng.permutation(np.flatnonzero((lengths > 1) | is_cold_start))
    groups = np.array_split(players, max(_MIN_PLAYER_GROUPS, -(-len(players) // max_players)))
    for fold_index in range(start_index, MAX_FOLDS):
        split_index, group_index = divmod(fold_index, len(groups))
        group = groups[group_index]
        player_indices = group[(lengths[group] > split_index + 1) | (split_index == 0)]
        if len(player_indices):
            split = partial(split_by_player, fold=split_index, seed=dataset.seed, max_items=max_games)
            yield _build_fold(dataset, player_indices, split)


def iter_new_player_folds(dataset: GameDataset, start_index: int = 0) -> Iterator[ValidationFold]:
    """Yield, from the given index on, folds in which players who have friends keep only their first few games.

    They show what friends are worth to a new player, as the other folds hold out only a fifth of a library. No player
    is in two of them, and without friends there are none.
    """
    if dataset.players.friends is None:
        return
    rng = np.random.default_rng([dataset.seed, 1])
    lengths = dataset.interactions.history_lengths
    kept_counts = rng.integers(MAX_NEW_PLAYER_GAMES + 1, size=len(lengths))
    players = rng.permutation(np.flatnonzero(dataset.players.friends.has_friends & (lengths > kept_counts)))
    group_size = max(-(-len(players) // _NEW_PLAYER_GROUPS), _MIN_NEW_PLAYER_GROUP_SIZE)
    players = players[:_MAX_NEW_PLAYERS]
    split = partial(split_after_first_items, kept_counts=kept_counts, seed=dataset.seed)
    for start in range(start_index * group_size, len(players), group_size):
        yield _build_fold(dataset, players[start : start + group_size], split)


def _build_fold(
    dataset: GameDataset, player_indices: Ints, split: Callable[[Players, Mask], HoldoutSplit]
) -> ValidationFold:
    is_selected = np.zeros(len(dataset.players), dtype=bool)
    is_selected[player_indices] = True
    training_players, held_out_players = split(dataset.players, is_selected)
    held_out = Interactions.from_players(held_out_players.select_rows(player_indices))
    relevance = held_out.weight_matrix - held_out.weight_matrix.multiply(
        training_players.select_rows(player_indices).holdings
    )
    training_dataset = replace(dataset, interactions=Interactions.from_players(training_players))
    fold = ValidationFold(training_dataset, player_indices, relevance.astype(np.float32), held_out.negative_feedback)
    return fold.select_players(np.flatnonzero(count_row_entries(relevance)))

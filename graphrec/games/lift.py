"""The test of whether a game lifts another well above its popularity, which a reason must pass to name it.

Players with large libraries have every popular game, so any game of theirs seems to lift those. The expected count of
a pair is therefore also computed within strata of library size (Mantel and Haenszel, 1959):

    expected[i, j] = sum over strata s of players[s, i] * players[s, j] / players[s]
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import count_row_entries, filter_entries, get_entry_rows, replace_values
from graphrec.learning.sparse_products import compute_reciprocal, find_entries, prune_rows, scale_matrix, to_csr32

_STRATUM_COUNT = 10
"""Stratum s holds the libraries of `2 ** s` to `2 ** (s + 1) - 1` games, and the last also all larger ones."""
_MIN_LIFT = 2
_MIN_STRATIFIED_LIFT = 1.3
_MIN_DEVIANCE = 8
"""Of the binomial likelihood-ratio test. It corresponds to 2.8 standard deviations."""
_MIN_SHARED_PLAYERS = 1.5
"""Excludes a single player. Counts are fractional, as interactions are weighted."""
_CANDIDATES_PER_PAIR = 3


def sum_weights_by_stratum(weights: Sparse) -> Floats:
    """Return [strata, games + 1]: the column sums of `weights`, [players, games], and then the number of players."""
    lengths = count_row_entries(weights)
    players = np.flatnonzero(lengths)
    strata = np.minimum(np.log2(lengths[players]).astype(np.int64), _STRATUM_COUNT - 1)
    members = sparse.csr_array((np.ones(len(players)), (strata, players)), shape=(_STRATUM_COUNT, len(lengths)))
    return np.column_stack([(members @ weights).toarray(), members.sum(axis=1)])


@register_type("lifted_pairs")
@dataclass(frozen=True)
class LiftedPairs:
    """The (source, target) pairs of games in which the source's players have the target unusually often."""

    matrix: Sparse
    """[games, games] of ones, with sorted column indices."""

    @classmethod
    def from_counts(cls, cooccurrence: Sparse, popularity: Floats, stratum_sums: Floats, top_k: int) -> Self:
        """Return each source's lifted targets, at most the `top_k` with the highest cosines.

        The target's rate among the source's players must be twice its rate among all players, and significantly and
        1.3 times above its rate among players with libraries of the same sizes. `cooccurrence` and
        `popularity` are those of `GameDataset`, and `stratum_sums` is from `sum_weights_by_stratum`.
        """
        sums, player_counts = stratum_sums[:, :-1], stratum_sums[:, -1]
        totals = sums.sum(axis=0)
        norms = np.sqrt(popularity + 1)
        cosines = prune_rows(scale_matrix(cooccurrence, column_factors=1 / norms), _CANDIDATES_PER_PAIR * top_k)
        sources, targets = get_entry_rows(cosines), cosines.indices
        rates = cosines.data * (norms[targets] / totals[sources]).astype(np.float32)
        expected_rates = np.zeros(cosines.nnz, np.float32)
        for source_fractions, target_rates in zip(
            (sums * compute_reciprocal(totals)).astype(np.float32),
            (sums * compute_reciprocal(player_counts)[:, None]).astype(np.float32),
            strict=True,
        ):
            expected_rates += source_fractions[sources] * target_rates[targets]
        # Dividing by a game's mean interaction weight converts sums of weights to numbers of players.
        inverse_weights = (totals * compute_reciprocal(popularity)).astype(np.float32)
        source_counts = (totals * inverse_weights).astype(np.float32)[sources]
        observed, expected = (
            np.minimum(values * inverse_weights[targets], 1 - 1e-4) for values in (rates, expected_rates)
        )
        deviances = 2 * source_counts * (rel_entr(observed, expected) + rel_entr(1 - observed, 1 - expected))
        is_lifted = (
            _exceeds_rate(rates, totals[targets] / player_counts.sum(), _MIN_LIFT)
            & _exceeds_rate(rates, expected_rates, _MIN_STRATIFIED_LIFT)
            & (deviances >= _MIN_DEVIANCE)
            & (source_counts * observed >= _MIN_SHARED_PLAYERS)
        )
        pairs = prune_rows(filter_entries(cosines, is_lifted), top_k).sorted_indices()
        return cls(replace_values(pairs, np.ones(pairs.nnz, np.int8)))

    @cached_property
    def weights(self) -> Sparse:
        """`matrix` as float32, for products."""
        return to_csr32(self.matrix)

    def contains(self, source: int, target: int) -> bool:
        """Return True if the game `source` lifts the game `target`."""
        return bool(self.match_pairs(np.array([source]), np.array([target]))[0])

    def match_pairs(self, sources: Ints, targets: Ints) -> Mask:
        """Return [pairs]: True where the game in `sources` lifts the one in `targets`."""
        return np.asarray(find_entries(self.matrix, sources, targets) != ABSENT)


def _exceeds_rate(rates: Floats, base_rates: Floats, factor: float) -> Mask:
    """Return True where a rate is `factor` times its base rate or, as a high rate cannot be, is that much nearer 1."""
    return (rates >= factor * base_rates) | ((1 - rates) * factor <= 1 - base_rates)

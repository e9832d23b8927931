"""Player-by-prop purchase matrices, which are the only input of the kNN and factorization baselines."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix, compute_row_offsets
from graphrec.domain.events import UNDATED
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.reasons import create_reason
from graphrec.domain.vocabulary import ABSENT, Vocabulary
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import replace_values
from graphrec.learning.strategy import Scorer, Scores
from graphrec.props.cutoffs import find_purchases


@dataclass(frozen=True)
class Baskets:
    """Two [players, props] matrices, each with an entry for every prop that a player has bought."""

    purchased: Sparse
    """Binary."""
    recency: Sparse
    """1 / (1 + |t - t0|), where t is the latest purchase and time is in horizons. An undated purchase gives 1."""

    @classmethod
    def from_players(cls, players: Players, props: Vocabulary, reference_times: Ints, horizon: int | None) -> Self:
        """Return the baskets over `props`. `reference_times` is t0, [players]; it and `horizon` are microseconds."""
        rows, events = find_purchases(players)
        columns = props.find_indices(players.items.ids)[players.history.item[events]]
        times = players.events.time[events]
        # Reversed, so that the first occurrence that np.unique finds is the latest purchase.
        selected = np.flatnonzero(columns != ABSENT)[::-1]
        _, first_occurrences = np.unique(rows[selected] * len(props) + columns[selected], return_index=True)
        latest = selected[first_occurrences]
        rows, columns, times = rows[latest], columns[latest], times[latest]
        ages = np.where(times == UNDATED, 0, np.abs(reference_times[rows] - times)) / (horizon or np.inf)
        values = (1 / (1 + ages)).astype(np.float32)
        recency = build_csr_matrix(values, columns, compute_row_offsets(rows, len(players)), len(props))
        return cls(replace_values(recency, np.ones_like(values)), recency)


class BasketScorer(Protocol):
    """A fitted baseline that needs only purchase matrices."""

    def __call__(self, baskets: Baskets) -> Floats:
        """Return [players, props] scores, with minus infinity where the baseline has no evidence."""


@register_type("basket_model")
@dataclass(frozen=True)
class BasketModel:
    """Adapts a `BasketScorer` to the `Model` protocol. Only props that had been bought at training get a score."""

    props: Vocabulary
    horizon: int | None
    scorer: BasketScorer
    reason_code: str

    def bind_items(self, items: Items) -> Scorer:
        """Return a scorer for the catalogue `items`."""
        columns = self.props.find_indices(items.ids)

        def score_players(players: Players, eligible: Mask) -> Scores:
            values = self.scorer(Baskets.from_players(players, self.props, players.last_event_time, self.horizon))
            return Scores(
                np.where(columns == ABSENT, -np.inf, values[:, columns]), lambda *_: [create_reason(self.reason_code)]
            )

        return score_players


@dataclass(frozen=True)
class PurchaseDataset:
    """The training data of a baseline."""

    players: Players
    horizon: int | None
    """In microseconds. None if purchases are undated."""
    seed: int

    @property
    def props(self) -> Vocabulary:
        """The ids of the props that have been bought."""
        _, events = find_purchases(self.players)
        sold_items = np.unique(self.players.history.item[events])
        return Vocabulary(tuple(self.players.items.ids[item] for item in sold_items))

    @property
    def baskets(self) -> Baskets:
        """The [buyers, props] baskets, with t0 at the end of the log."""
        rows, _ = find_purchases(self.players)
        buyers = self.players.select_rows(np.unique(rows))
        reference_times = np.full(len(buyers), self.players.events.time.max())
        return Baskets.from_players(buyers, self.props, reference_times, self.horizon)

    def build_model(self, scorer: BasketScorer, reason_code: str) -> BasketModel:
        """Return a model that scores with `scorer` and gives the reason `reason_code` for every prop."""
        return BasketModel(self.props, self.horizon, scorer, reason_code)

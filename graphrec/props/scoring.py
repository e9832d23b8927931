"""Batched scoring, which the MIML and two-stage strategies share."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason
from graphrec.learning.batch_reasons import BatchReasons
from graphrec.learning.strategy import Scores
from graphrec.props.features.encoder import FeatureEncoder, iter_batches
from graphrec.props.features.prop_features import PropFeatures


class BatchScores(Protocol):
    """A model's output for one batch of encoded players."""

    @property
    def values(self) -> Floats:
        """[players, items] scores."""

    @property
    def popups(self) -> Mask:
        """[players, items]: True where the score qualifies for a pop-up."""

    def explain_items(self, rows: Ints, items: Ints) -> list[list[Reason]]:
        """Return the reasons of each pair of `rows` and `items`."""


def score_in_batches(
    encoder: FeatureEncoder,
    score_batch: Callable[[PropFeatures, Mask], BatchScores],
    players: Players,
    eligible: Mask,
    is_calibrated: bool,
) -> Scores:
    """Return the [players, items] scores that `score_batch` gives.

    With several batches, only the scores are kept, and players are scored again if their reasons are requested.
    """

    def score_rows(rows: Ints) -> BatchScores:
        batch = players if len(rows) == len(players) else players.select_rows(rows)
        return score_batch(encoder.encode_players(batch, batch.last_event_time), eligible[rows])

    batches = list(iter_batches(len(players), players.items))
    if len(batches) == 1:
        scores = score_rows(batches[0])
        return Scores(scores.values, BatchReasons(scores.explain_items), scores.popups, is_calibrated)

    values = np.empty(eligible.shape, np.float32)
    popups = np.empty(eligible.shape, dtype=bool)
    for rows in batches:
        scores = score_rows(rows)
        values[rows] = scores.values
        popups[rows] = scores.popups

    def explain_items(rows: Ints, items: Ints) -> list[list[Reason]]:
        distinct_rows, indices = np.unique(rows, return_inverse=True)
        reasons: dict[int, list[Reason]] = {}
        for batch in iter_batches(len(distinct_rows), players.items):
            pairs = np.flatnonzero((indices >= batch[0]) & (indices <= batch[-1]))
            batch_reasons = score_rows(distinct_rows[batch]).explain_items(indices[pairs] - batch[0], items[pairs])
            reasons.update(zip(pairs.tolist(), batch_reasons, strict=True))
        return [reasons[pair] for pair in range(len(rows))]

    return Scores(values, BatchReasons(explain_items), popups, is_calibrated)

"""The interfaces that every strategy implements, for games and for props, and the types of a registry entry."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix, compute_row_offsets
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason
from graphrec.learning.metrics import select_top_k
from graphrec.learning.unsampled import UnsampledShards
from graphrec.progress import Progress

type Aggregate = tuple[Callable[..., Any], tuple[Hashable, ...]]
"""A sum over players: the function that computes it for some players, and the arguments that follow those players."""
type ReasonFunction = Callable[[int, int], list[Reason]]
"""Maps a player's row and an item's column to the reasons to show for that score."""


@dataclass(frozen=True)
class Scores:
    """A strategy's output for a batch of players."""

    values: Floats
    """[players, items] of the live catalogue; higher is better.

    Minus infinity where the strategy has no evidence, such as for an item or a player that it cannot represent. The
    fallbacks rank those items by tags and popularity. A player's row never depends on the rest of the batch.
    """
    reasons: ReasonFunction
    """Evaluated on demand."""
    popups: Mask | None = None
    """[players, items]: True for the offers that justify interrupting the player."""
    is_calibrated: bool = False
    """Whether the values are calibrated probabilities of a purchase within the horizon."""
    warnings: Mapping[int, str] = field(default_factory=dict, kw_only=True)
    """By row, a sentence for the response, where a strategy of the operator's own failed. It quotes no stored data."""

    def select_top_items(self, allowed: Mask, n: int) -> tuple[Ints, Floats]:
        """Return the indices and the scores, both [players, n], of each row's highest-scoring `allowed` items."""
        values = np.array(self.values, dtype=np.float32, copy=None, order="C")
        items = select_top_k(values, allowed, n)
        return items, np.take_along_axis(values, items, axis=1)

    def exclude_items(self, excluded: Sparse) -> Scores:
        """Return a copy that is minus infinity at the nonzero entries of `excluded`, [players, items]."""
        values = np.array(self.values)
        values[excluded.nonzero()] = -np.inf
        return replace(self, values=values)

    def replace_reasons(self, reasons: ReasonFunction) -> Scores:
        """Return the same scores with other `reasons`."""
        return replace(self, reasons=reasons)

    def to_sparse(self, allowed: Mask) -> Sparse:
        """Return [players, items] with an entry for each finite score of an `allowed` item."""
        rows, items = np.divmod(np.flatnonzero(np.isfinite(self.values) & allowed), allowed.shape[1])
        return build_csr_matrix(
            self.values[rows, items], items, compute_row_offsets(rows, len(allowed)), allowed.shape[1]
        )


class Scorer(Protocol):
    """A model that is bound to the live catalogue."""

    def __call__(self, players: Players, eligible: Mask) -> Scores:
        """Return the scores of a batch of players.

        The caller applies `eligible`, [players, items]. It is passed so that no candidate is spent on other items.
        """


class Model(Protocol):
    """A fitted strategy: a `register_type` dataclass of arrays that names items by id and holds no player ids."""

    def bind_items(self, items: Items) -> Scorer:
        """Return a scorer for the live catalogue, which may have gained, lost or changed items since training."""


@dataclass(frozen=True)
class StrategySpec[Run]:
    """One entry of a catalogue's registry. `Run` is that catalogue's subclass of `TrainingRun`."""

    name: str
    fit_model: Callable[[Run], Model | None]
    """Returns None if the data does not support the strategy."""
    aggregates: tuple[Aggregate, ...] = ()
    """The sums that `fit_model` reads. Only those of the strategies in a run are computed over unsampled players."""
    is_trained_by_default: bool = False
    """Whether `graphrec train` fits it when no strategy is named."""
    uses_dataset: bool = True
    """False if `fit_model` reads the players directly. The notes of a run describe only its shared datasets."""
    fit_without_events: Callable[[Items], Model] | None = None
    """For a strategy that needs no events: fits it from the catalogue alone, when the graph has none."""


@dataclass
class TrainingRun(ABC):
    """The inputs and the findings of one training of one catalogue. Subclasses cache the work that strategies share."""

    players: Players
    """The sample of players that is held in memory."""
    shards: UnsampledShards
    specs: Sequence[StrategySpec[Any]]
    """Every strategy that this run fits."""
    seed: int
    progress: Progress
    notes: list[str] = field(default_factory=list, init=False)
    validation_ndcg: float | None = field(default=None, init=False)
    horizon: int | None = field(default=None, init=False)

    @abstractmethod
    def collect_notes(self, trained_names: Collection[str]) -> list[str]:
        """Return the sentences for the operator, given the names of the strategies that produced a model."""


@dataclass(frozen=True)
class TrainingResult:
    """The models for one catalogue: the games, or one game's props."""

    models: dict[str, Model]
    """By strategy name."""
    notes: tuple[str, ...] = ()
    """What training chose and why, in sentences for the operator."""
    validation_ndcg: float | None = None
    """The default's NDCG on held-out data, or None if there was too little data to hold any out."""
    horizon: int | None = None
    """For props, in microseconds."""
    errors: Mapping[str, str] = field(default_factory=dict)
    """By name, the error of each plug-in strategy that failed. `notes` has them too."""


def mask_nonpositive_scores(values: Floats) -> Floats:
    """Set the values that are not positive to minus infinity, which means no evidence, in place. Return `values`."""
    np.putmask(values, values <= 0, -np.inf)
    return values

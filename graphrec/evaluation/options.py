"""The options of an evaluation, and the sampling that bounds its cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from graphrec.domain.eligibility import Rules
from graphrec.domain.players import Players
from graphrec.errors import InputError
from graphrec.learning.unsampled import NO_SHARDS, UnsampledShards
from graphrec.progress import Progress, ignore_progress
from graphrec.strategies import TrainingOptions, get_strategy, list_strategy_names

TEST_FRACTION = 0.2
INTERVALS_NOTE = "Intervals are 95%, from resampling players. They leave out the luck of training."


class InsufficientDataError(InputError):
    """Too few players have held-out data to evaluate on."""


@dataclass(frozen=True)
class EvaluationOptions:
    """The strategies to evaluate, the baseline and segment column for lift, and how to train and filter."""

    strategies: Sequence[str] = ()
    """If empty, every strategy is evaluated."""
    baseline: str = "popular"
    segment: str = "activity"
    training_options: TrainingOptions = field(default_factory=TrainingOptions)
    rules: Rules = field(default_factory=Rules)
    progress: Progress = ignore_progress
    unsampled_shards: UnsampledShards = NO_SHARDS
    """The players beyond `train.sample`. No strategy learns from them, as their events are not split."""

    def describe_sample(self, players: Players) -> list[str]:
        """Return the report's note that `players` are a sample, or no note if they are all the players."""
        if not self.unsampled_shards.share:
            return []
        exception = ", except for the playtime totals" if players.items.are_games else ""
        return [
            f"The log has more events than train.sample, so the figures are from a random sample of {len(players):,} "
            f"players, {1 - self.unsampled_shards.share:.1%}{exception}."
        ]

    def get_strategy_names(self, for_props: bool) -> list[str]:
        """Return the names of the strategies to evaluate, including the baseline.

        Raise `InputError` for an unknown one.
        """
        available = list_strategy_names(for_props)
        names = list(dict.fromkeys([*(self.strategies or available), self.baseline]))
        catalogue_label = None if for_props else "games (for props, name the game with --game)"
        for name in names:
            get_strategy(name, for_props, catalogue_label)
        return names


def sample_players(players: Players, fraction: float, seed: int) -> Players:
    """Return about `fraction` of the players, without the others' events. If `fraction` >= 1, return `players`."""
    if fraction >= 1:
        return players
    selected = players.select_rows(np.flatnonzero(np.random.default_rng(seed).random(len(players)) < fraction))
    event_mask = np.zeros(len(players.events), dtype=bool)
    event_mask[selected.get_row_event_pairs()[1]] = True
    return selected.filter_events(event_mask)


def describe_training_subset(training_players: Players, all_players: Players) -> list[str]:
    """Return the report's note that training used a subset, or no note if `training_players` is `all_players`."""
    if training_players is all_players:
        return []
    return [
        f"To afford every strategy, each was trained on a random {len(training_players):,} of "
        f"{len(all_players):,} players. Strategies named with --strategy are trained on all."
    ]

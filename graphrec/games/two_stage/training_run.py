"""The work that game strategies share in one training run: datasets, validation folds and candidate generators."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from graphrec.domain.payments import describe_unconverted
from graphrec.domain.result_cache import ResultCache
from graphrec.games.aggregates import compute_aggregates
from graphrec.games.calendar.folds import MIN_DATES, FoldCalendar
from graphrec.games.dataset import GameDataset, ItemFeatures
from graphrec.games.generator import CandidateGenerator
from graphrec.games.hybrids.weighted import WeightedHybrid, fit_member_weights, score_members
from graphrec.games.interactions import Interactions
from graphrec.games.keywords import extract_review_keywords
from graphrec.games.two_stage import candidates
from graphrec.games.two_stage.next_game_folds import iter_next_game_folds
from graphrec.games.two_stage.sequence_stages import SequenceStages, needs_sequence_model
from graphrec.games.two_stage.validation import (
    MAX_FOLDS,
    MIN_VALIDATION_PLAYERS,
    ValidationFold,
    iter_new_player_folds,
    iter_validation_folds,
)
from graphrec.learning.splits import has_real_times
from graphrec.learning.strategy import TrainingRun

_MAX_TUNING_PLAYERS = 3000
_HALF_LIVES_DAYS = (365, 90, 30, 7, 2)
_LISTS_PER_GAME = 12
_LISTS_PER_BUDGET_SECOND = 300
_MIN_LISTS = 1000
_CALENDAR_LIST_RANGE = (6000, 28_000)
_MAX_SMALL_CATALOGUE_FOLDS = 9
"""The limit where `_MIN_LISTS` sets the number of lists. There, more folds would only repeat the same few players."""

# The cost of fitting the candidate generators once on one core. Measuring it would make runs irreproducible.
_SECONDS_PER_INTERACTION = 8e-6
_SECONDS_PER_PAIR = 4e-8
_TRANSITION_SECONDS_PER_INTERACTION = 4e-5
_MAX_TRANSITION_SECONDS = 40


@dataclass
class GameTrainingRun(TrainingRun, ResultCache):
    """One training run for games. Each shared result is computed when a strategy first reads it."""

    budget_seconds: float
    """In seconds."""
    picks: Sequence[str]
    """The ids of the editor's picks, in order."""

    @property
    def has_interactions(self) -> bool:
        """Whether any sampled player has viewed, liked, bought or played a game."""
        return len(self._interactions.player_indices) > 0

    @cached_property
    def untuned_dataset(self) -> GameDataset:
        """All the data, with no decay. It holds the aggregates of this run's strategies over the unsampled players."""
        keywords = extract_review_keywords(self.players)
        aggregates = [aggregate for spec in self.specs for aggregate in spec.aggregates]
        totals = compute_aggregates(self.shards, self._interactions, aggregates)
        item_features = ItemFeatures(self.players.items, keywords, tuple(self.picks), totals)
        return GameDataset(item_features, self._interactions, self.seed)

    @cached_property
    def dataset(self) -> GameDataset:
        """All the data, with the tuned decay rate. The models that will serve are fitted on it."""
        dataset = self.untuned_dataset.replace_decay_rate(self._decay_rate)
        dataset.has_real_times = self.calendar is not None
        return dataset

    @cached_property
    def calendar(self) -> FoldCalendar | None:
        """The dates on which the default is trained, or None if it is trained on each player's held-out games."""
        return self._fold_calendar if self._latest_calendar_fold else None

    @cached_property
    def validation_fold(self) -> ValidationFold | None:
        """The first fold of each player's held-out games, or None if it has too few players."""
        fold = self._untuned_fold
        return fold and replace(fold, dataset=fold.dataset.replace_decay_rate(self._decay_rate))

    @cached_property
    def tuning_fold(self) -> ValidationFold | None:
        """At most `_MAX_TUNING_PLAYERS` players of the latest fold by date, or without one of `validation_fold`."""
        fold = self._latest_calendar_fold or self.validation_fold
        return fold and fold.sample_players(_MAX_TUNING_PLAYERS)

    def iter_calendar_folds(self) -> Iterator[ValidationFold]:
        """Yield the folds of the latest `fold_count` dates of `calendar`, the earliest first. Some may be empty."""
        if self.calendar and self._latest_calendar_fold:
            yield from map(self._build_calendar_fold, reversed(self.calendar.times[1 : self.fold_count]))
            yield self._latest_calendar_fold

    def iter_folds(self) -> Iterator[ValidationFold]:
        """Yield at most `fold_count` validation folds, starting with the first."""
        if self.validation_fold:
            yield self.validation_fold
            yield from islice(self._iter_player_folds(self.dataset, start_index=1), self.fold_count - 1)

    def iter_new_player_folds(self) -> Iterator[ValidationFold]:
        """Yield the folds in which players with friends keep only their first few games. Without friends, none."""
        if self._new_player_fold:
            yield self._new_player_fold
            yield from iter_new_player_folds(self.dataset, start_index=1)

    @cached_property
    def fold_count(self) -> int:
        """The number of folds that the reranker's lists need, limited to what a third of the budget pays for."""
        history_sizes = self.untuned_dataset.interactions.history_lengths.astype(np.float64)
        interaction_count = history_sizes.sum()
        pair_count = history_sizes @ history_sizes
        seconds_per_fold = _SECONDS_PER_INTERACTION * interaction_count + _SECONDS_PER_PAIR * pair_count
        if "transitions" in self.generators:
            seconds_per_fold += min(_TRANSITION_SECONDS_PER_INTERACTION * interaction_count, _MAX_TRANSITION_SECONDS)
        affordable_count = self.budget_seconds / 3 / seconds_per_fold
        if self.calendar:
            return int(np.clip(affordable_count, MIN_DATES, len(self.calendar.times)))
        lists_per_fold = len(self._untuned_fold) if self._untuned_fold else 1
        required_count = np.ceil(self._list_count / lists_per_fold)
        max_count = MAX_FOLDS if self._list_count > _MIN_LISTS else _MAX_SMALL_CATALOGUE_FOLDS
        return int(np.clip(min(affordable_count, required_count), 1, max_count))

    @cached_property
    def fold_generators(self) -> dict[str, CandidateGenerator]:
        """The candidate generators by name, fitted on the tuning fold's training data."""
        return candidates.fit_candidate_generators(self.tuning_fold.dataset) if self.tuning_fold else {}

    @cached_property
    def generators(self) -> dict[str, CandidateGenerator]:
        """The same candidate generators, fitted on all the data."""
        return candidates.fit_candidate_generators(self.dataset, template=self.fold_generators or None)

    @cached_property
    def generator_weights(self) -> dict[str, float]:
        """Each candidate generator's weight in the weighted hybrid, fitted on the tuning fold."""
        assert self.tuning_fold
        scores = [score_members(self.fold_generators, self.tuning_fold)]
        if fold := self._new_player_fold:
            scores.append(score_members(candidates.fit_candidate_generators(fold.dataset, self.fold_generators), fold))
        weights, contributions = fit_member_weights(list(self.fold_generators), scores)
        ranked_names = sorted(contributions, key=lambda name: -contributions[name])
        descriptions = [f"{name} {contributions[name]:.0%}" for name in ranked_names if contributions[name] >= 0.01]
        self.notes.append(f"Each trigger's share in finding held-out games: {', '.join(descriptions) or 'none'}.")
        return weights

    @cached_property
    def weighted_hybrid(self) -> WeightedHybrid:
        """The weighted hybrid of the candidate generators, fitted on all the data."""
        return WeightedHybrid(self.generators, self.generator_weights)

    @cached_property
    def sequence_stages(self) -> SequenceStages:
        """The sequence models for the folds and for serving. There are none unless histories are ordered and long."""
        if not self._needs_sequence_model:
            return SequenceStages()
        self.progress("Training the sequence model")
        folds = self.iter_calendar_folds() if self.calendar else self.iter_folds()
        ages = reversed(range(self.fold_count)) if self.calendar else range(self.fold_count)
        fold_datasets = ((age, fold.dataset) for age, fold in zip(ages, folds, strict=False))
        return SequenceStages.fit(self.dataset, fold_datasets, self.budget_seconds)

    def collect_notes(self, trained_names: Collection[str]) -> list[str]:
        """Return the notes that fitting wrote, then those on omitted strategies and on unconverted payments."""
        names = [spec.name for spec in self.specs if spec.uses_dataset]
        if names and not self.has_interactions:
            return ["No player has viewed, liked, bought or played a game, so no game strategy was trained."]
        notes = list(self.notes)
        if omitted_names := [name for name in names if name not in trained_names]:
            notes.append(f"The data has nothing for {', '.join(omitted_names)} to learn from.")
        if "top-grossing" in names and (unconverted := self.players.history.payments.sum_unconverted()):
            notes.append(f"top-grossing: {describe_unconverted(unconverted)}")
        return notes

    @cached_property
    def _interactions(self) -> Interactions:
        return Interactions.from_players(self.players)

    @cached_property
    def _list_count(self) -> int:
        """The number of held-out lists to train the reranker on."""
        game_count = int(np.count_nonzero(self.untuned_dataset.popularity))
        return int(max(min(_LISTS_PER_GAME * game_count, _LISTS_PER_BUDGET_SECOND * self.budget_seconds), _MIN_LISTS))

    @cached_property
    def _needs_sequence_model(self) -> bool:
        return needs_sequence_model(self._interactions)

    def _iter_player_folds(self, dataset: GameDataset, start_index: int = 0) -> Iterator[ValidationFold]:
        predicts_next_game = self._needs_sequence_model and not self._fold_calendar
        iter_folds = iter_next_game_folds if predicts_next_game else iter_validation_folds
        return iter_folds(dataset, self._list_count, start_index)

    @cached_property
    def _untuned_fold(self) -> ValidationFold | None:
        fold = next(self._iter_player_folds(self.untuned_dataset), None)
        return fold if fold and len(fold) >= MIN_VALIDATION_PLAYERS and fold.dataset.popularity.any() else None

    @cached_property
    def _new_player_fold(self) -> ValidationFold | None:
        """None with a calendar, whose folds have the players who really were new."""
        is_needed = "friends" in self.fold_generators and not self.calendar
        return next(iter_new_player_folds(self.dataset), None) if is_needed else None

    @cached_property
    def _fold_calendar(self) -> FoldCalendar | None:
        interactions = self._interactions
        if not has_real_times(interactions.player_indices, interactions.timestamps):
            return None
        return FoldCalendar.from_interactions(interactions)

    @cached_property
    def _calendar_dataset(self) -> GameDataset:
        """The dataset that the folds by date truncate."""
        assert self._fold_calendar
        return self._fold_calendar.build_dataset(self.untuned_dataset.replace_decay_rate(self._decay_rate))

    @cached_property
    def _latest_calendar_fold(self) -> ValidationFold | None:
        fold = self._build_calendar_fold(self._fold_calendar.times[0]) if self._fold_calendar else None
        return fold if fold and len(fold) >= MIN_VALIDATION_PLAYERS else None

    def _build_calendar_fold(self, time: int) -> ValidationFold:
        assert self._fold_calendar
        max_players = int(np.clip(self._list_count, *_CALENDAR_LIST_RANGE)) // len(self._fold_calendar.times)
        return self._fold_calendar.build_fold(self._calendar_dataset, time, max_players)

    @cached_property
    def _decay_rate(self) -> float:
        """The decay per day of an interaction's weight that gives the cosine item-item model its highest NDCG."""
        if not (self._untuned_fold and self.untuned_dataset.interactions.age_days.any()):
            return 0.0
        generator = candidates.fit_cosine_model(self._untuned_fold.dataset)
        if not generator:
            return 0.0
        fold = self._untuned_fold.sample_players(_MAX_TUNING_PLAYERS)

        def compute_mean_ndcg(rate: float) -> float:
            weighting = replace(generator.history_weighting, decay_rate=rate)
            return float(fold.compute_ndcg(replace(generator, history_weighting=weighting)).mean())

        rates = [0.0, *(float(np.log(2) / days) for days in _HALF_LIVES_DAYS)]
        best_rate = max(rates, key=compute_mean_ndcg)
        if best_rate:
            self.notes.append(f"A player's interest in a game halves in {np.log(2) / best_rate:.0f} days.")
        else:
            self.notes.append("Old games count in full.")
        return best_rate

"""Recall of games that training saw no player of, on steam: the default beside `content`.

GRAPHREC_DATA=... python -m benchmarks.cold_games [SEED ...]

For each seed, a random tenth of the games that have players is hidden: all their events are removed from train.csv.
A player's truth is their eligible hidden games that steam.csv lists, and their history is their other games. Up to
2,000 players who have both are scored, and lists are filled by the usual fallbacks.
Recall@10 is the mean over those players. truth.csv is not read.

    unsold   the hidden games stay in the catalogue, among the store's other games without players
    added    they are absent from the catalogue in training, and are added afterwards

Each is ranked among the hidden games, among all games without players (as `evaluate` does), and in the whole list.
"""

import sys
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.homes import DEFAULT_AGE, open_data_set, read_all_players
from graphrec.domain.arrays import Mask
from graphrec.domain.eligibility import Rules
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT
from graphrec.evaluation.games.test_set import GameSplit, GameTestSet, build_positive_matrix
from graphrec.learning.metrics import compute_recall
from graphrec.learning.sparse import count_column_entries, count_row_entries
from graphrec.ranking.fallback import EvaluationFallbacks
from graphrec.strategies import TrainingOptions, fit_strategies

_HIDDEN_FRACTION = 0.1
_MAX_PLAYERS = 2000
_STRATEGIES = ("default", "content")

type RecallKey = tuple[str, str, str]
"""The scenario, the games that are ranked, and the strategy."""


def split_by_games(players: Players, is_hidden: Mask) -> GameSplit:
    """Return a split that holds out every event on the games in `is_hidden`, [games]."""
    is_held_out = is_hidden[players.history.item] & (players.history.item != ABSENT)
    return GameSplit(players.filter_events(~is_held_out), players.filter_events(is_held_out), "")


def remove_games(players: Players, is_removed: Mask) -> Players:
    """Return `players`, who have no event on the games in `is_removed`, against a catalogue without those games."""
    items = players.items
    rows = [items.rows[game] for game in np.flatnonzero(~is_removed)]
    remaining = Items(rows, aliases=items.aliases, currencies=items.currencies, content_reader=items.content_reader)
    return Players.from_events(players.events, remaining, players.profiles)


def measure_recall(players: Players, seed: int) -> Iterator[tuple[RecallKey, float]]:
    """Yield the recall@10 of the games that `seed` hides, for each scenario, set of ranked games and strategy."""
    items = players.items
    owned_games = np.flatnonzero(count_column_entries(build_positive_matrix(players)))
    is_hidden = np.zeros(len(items), dtype=bool)
    is_hidden[np.random.default_rng(seed).permutation(owned_games)[: round(_HIDDEN_FRACTION * len(owned_games))]] = True
    split = split_by_games(players, is_hidden)
    histories = build_positive_matrix(split.training)
    rows = np.flatnonzero(count_row_entries(histories))
    scored_split = GameSplit(split.training.select_rows(rows), split.test.select_rows(rows), "")
    is_unsold = count_column_entries(histories) == 0
    # A game without tags is not in the store's file, so it would not be known without its events.
    is_known = items.tags.has_any_label | ~is_hidden
    masks = {"hidden games": is_hidden, "games without players": is_unsold, "whole list": np.ones_like(is_hidden)}
    test_sets = {
        name: GameTestSet.from_split(scored_split, Rules(default_age=DEFAULT_AGE), _MAX_PLAYERS, seed, mask & is_known)
        for name, mask in masks.items()
    }
    fallbacks = EvaluationFallbacks(split.training)
    for scenario, training_players in (("unsold", split.training), ("added", remove_games(split.training, is_hidden))):
        for strategy, model in fit_strategies(training_players, _STRATEGIES, TrainingOptions()).models.items():
            scorer = model.bind_items(items)
            for name, test_set in test_sets.items():
                lists, _ = test_set.rank_games(scorer, fallbacks)
                yield (scenario, name, strategy), float(compute_recall(lists, test_set.truth).mean())


def main(seeds: Sequence[int]) -> None:
    """Print each recall's mean over `seeds`, and its value for each seed."""
    recalls: dict[RecallKey, list[float]] = {}
    with open_data_set("steam") as engine:
        players = read_all_players(engine)
        for seed in seeds:
            for key, recall in measure_recall(players, seed):
                recalls.setdefault(key, []).append(recall)
    for (scenario, ranked_games, strategy), values in sorted(recalls.items()):
        by_seed = " ".join(f"{value:.3f}" for value in values)
        print(f"{scenario:7} {ranked_games:22} {strategy:8} recall@10 {np.mean(values):.3f}  ({by_seed})")


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [0, 1, 2])

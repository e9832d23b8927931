"""The evaluation of game strategies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.hours import compute_playtime_hours
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT
from graphrec.errors import InputError
from graphrec.evaluation.bootstrap import MIN_PLAYERS, PlayerBootstrap
from graphrec.evaluation.games.similar import SIMILARITY_STRATEGIES, evaluate_similar_games
from graphrec.evaluation.games.test_set import NDCG, GameTestSet, build_positive_matrix, split_games
from graphrec.evaluation.options import (
    INTERVALS_NOTE,
    EvaluationOptions,
    InsufficientDataError,
    describe_training_subset,
    sample_players,
)
from graphrec.evaluation.report.results import GamesReport, PlaytimeAnalysis, StrategyResults
from graphrec.evaluation.segments import build_segments, compute_segment_lifts
from graphrec.games.playtime import PlaytimeSums, build_playtime_overview, evaluate_playtime_methods
from graphrec.games.playtime.stars import compute_log_hours, fit_scales
from graphrec.learning.sparse import count_column_entries, count_row_entries
from graphrec.learning.strategy_error import StrategyError
from graphrec.learning.unsampled import UnsampledShards
from graphrec.ranking.fallback import EvaluationFallbacks
from graphrec.strategies import fit_strategies

MAX_EVENTS = 300_000
"""The training sample's size when every strategy is evaluated."""
_MAX_TEST_PLAYERS = 2000
_MAX_TEST_PLAYERS_IF_NAMED = 10_000
_MAX_COLD_GAME_PLAYERS = 500
_MAX_COLD_LIBRARY_SIZE = 2
_HISTOGRAM_COUNT = 4


def evaluate_games(players: Players, options: EvaluationOptions) -> GamesReport:
    """Train the strategies on one part of the log, and return their results on the held-out part.

    Raise `InsufficientDataError` if fewer than `MIN_PLAYERS` players have a held-out game.
    """
    names = options.get_strategy_names(for_props=False)
    seed = options.training_options.seed
    split = split_games(players, seed)
    max_players = _MAX_TEST_PLAYERS_IF_NAMED if options.strategies else _MAX_TEST_PLAYERS
    test_set = GameTestSet.from_split(split, options.rules, max_players, seed)
    if len(test_set) < MIN_PLAYERS:
        raise InsufficientDataError(
            f"Evaluating games needs {MIN_PLAYERS} players with a game to hold out, and there are {len(test_set)}. "
            "Load more events."
        )
    player_indices = np.arange(len(test_set))
    groups = build_segments(test_set.players, player_indices, options.segment)

    fraction = 1 if options.strategies else MAX_EVENTS / len(split.training.events)
    training_players = sample_players(split.training, fraction, seed)
    names_to_train = list(dict.fromkeys([*names, *SIMILARITY_STRATEGIES]))
    trained = fit_strategies(training_players, names_to_train, options.training_options, options.progress)
    errors = dict(trained.errors)
    if options.baseline in errors:
        raise InputError(f"{errors[options.baseline]} Name another --baseline.")
    if options.baseline not in trained.models:
        raise InputError(f"The data has nothing for the baseline {options.baseline}. Name another with --baseline.")
    fallbacks = EvaluationFallbacks(training_players)
    owner_counts = count_column_entries(build_positive_matrix(training_players))
    cold_test_set = GameTestSet.from_split(
        split, options.rules, _MAX_COLD_GAME_PLAYERS, seed, candidate_mask=owner_counts == 0
    )

    real_money_test_set = test_set.select_real_money()

    lists, metric_values, cold_metric_values, real_money_metric_values = {}, {}, {}, {}
    trained_names = [name for name in names if name in trained.models]
    for index, name in enumerate(trained_names):
        options.progress(f"Evaluating {name}", index, len(trained_names))
        try:
            scorer = trained.models[name].bind_items(players.items)
            cold_lists = cold_test_set.rank_games(scorer, fallbacks)
            lists[name], is_from_scorer = test_set.rank_games(scorer, fallbacks)
        except StrategyError as error:
            if name == options.baseline:
                raise
            errors[name] = str(error)
            continue
        metric_values[name] = test_set.compute_metrics(lists[name], is_from_scorer)
        metric_values[name]["novelty"] = compute_novelty(lists[name], owner_counts, len(training_players))
        cold_metric_values[name] = cold_test_set.compute_metrics(*cold_lists)
        real_money_metric_values[name] = real_money_test_set.compute_metrics(lists[name], is_from_scorer)

    options.progress("Evaluating similar games and playtime")
    bootstrap = PlayerBootstrap(player_indices)
    ranking = _add_coverage(bootstrap, bootstrap.rank_strategies(metric_values), lists, len(players.items))
    ndcg = {name: metric_values[name][NDCG] for name in ranking.results}
    is_cold_player = count_row_entries(build_positive_matrix(test_set.players)) <= _MAX_COLD_LIBRARY_SIZE
    has_paid = count_row_entries(real_money_test_set.truth) > 0
    return GamesReport(
        made=datetime.now(UTC),
        notes=(
            *options.describe_sample(players),
            split.note,
            *describe_training_subset(training_players, split.training),
            *errors.values(),
            *_iter_notes(names, [*trained_names, *errors], len(test_set) == max_players),
        ),
        everyone=ranking,
        lift=compute_segment_lifts(ndcg, options.baseline, options.segment, groups, player_indices),
        cold_players=PlayerBootstrap(player_indices, is_cold_player).rank_strategies(metric_values),
        cold_games=PlayerBootstrap(np.arange(len(cold_test_set))).rank_strategies(cold_metric_values),
        similar=evaluate_similar_games(test_set, trained.models, fallbacks, seed),
        playtime=_evaluate_playtime(players, options.unsampled_shards, seed),
        real_money=PlayerBootstrap(player_indices, has_paid).rank_strategies(real_money_metric_values),
    )


def compute_novelty(lists: Ints, owner_counts: Ints, player_count: int) -> Floats:
    """Return [lists]: each list's mean of -log2((owners + 1) / (`player_count` + 1)) over its games, in bits."""
    bits = -np.log2((owner_counts + 1) / (player_count + 1))
    return np.asarray(np.mean(bits[lists], axis=1, where=lists != ABSENT))


def _add_coverage(
    bootstrap: PlayerBootstrap, ranking: StrategyResults, lists: dict[str, Ints], game_count: int
) -> StrategyResults:
    results = {}
    for name, estimates in ranking.results.items():
        rows, ranks = np.nonzero(lists[name] != ABSENT)
        games = lists[name][rows, ranks]
        listed = sparse.csr_array((np.ones(len(rows)), (rows, games)), (len(lists[name]), game_count))
        results[name] = estimates | {"coverage": bootstrap.estimate_coverage(listed, game_count)}
    return replace(ranking, results=results)


def _iter_notes(names: Sequence[str], trained_names: Sequence[str], is_sampled: bool) -> Iterator[str]:
    if is_sampled:
        yield "The players who are judged are a random sample of those with a game held out."
    if missing := [name for name in names if name not in trained_names]:
        yield f"The data has nothing for {', '.join(missing)} to learn from."
    yield INTERVALS_NOTE


def _evaluate_playtime(players: Players, shards: UnsampledShards, seed: int) -> PlaytimeAnalysis | None:
    """Return the playtime report, or None without hours. Only its totals include the unsampled `shards`.

    The study makes its own test split.
    """
    log_hours_matrix = compute_log_hours(compute_playtime_hours(players))
    items = players.items
    if not log_hours_matrix.nnz:
        return None
    scales = fit_scales(log_hours_matrix)
    shard_sums = shards.map(PlaytimeSums.from_players, "Summing the other players' hours")
    totals = build_playtime_overview(items, chain([PlaytimeSums.from_players(players)], shard_sums), n=10)
    game_indices = items.find_indices(game.game for game in totals.most_played[:_HISTOGRAM_COUNT]).tolist()
    histograms = (scales.build_histogram(game, items.ids[game], items.names[game]) for game in game_indices)
    return PlaytimeAnalysis(
        totals,
        evaluate_playtime_methods(players, seed),
        tuple(histogram for histogram in histograms if any(histogram.players)),
    )

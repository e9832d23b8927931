"""Variants of HybridRank with derived tags, and with hyperparameters from TF-IDF or tuned on held-out games."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from graphrec.games.content_features import DerivedTags, TagFeatures
from graphrec.games.dataset import GameDataset
from graphrec.games.hybridrank.model import HybridRank, HybridRankConfig, HybridRanker
from graphrec.games.interactions import ACTIONS
from graphrec.games.strategies import non_personalized
from graphrec.games.two_stage.training_run import GameTrainingRun
from graphrec.learning.sparse import count_column_entries
from graphrec.learning.sparse_products import prune_rows

type _ConfigUpdate = Callable[[HybridRankConfig], HybridRankConfig]

_RANKING_TAGS = {
    "trending": non_personalized.fit_trending,
    "top grossing": non_personalized.fit_top_grossing,
    "featured": non_personalized.fit_editors_picks,
}
_GAMES_PER_RANKING_TAG = 20


@dataclass(frozen=True)
class HybridRankTuningConfig:
    """The starting point, the values to try, and the validation size of the coordinate ascent."""

    initial: HybridRankConfig = field(
        default_factory=partial(HybridRankConfig, damping=0.15, idf_power=1, popularity_power=0.5)
    )
    cooccurrence_powers: tuple[float, ...] = (2, 3, 4, 6)
    popularity_powers: tuple[float, ...] = (0.2, 0.35, 0.65)
    action_weights: tuple[float, ...] = (0.3, 0.05)
    dampings: tuple[float, ...] = (0.03, 0.5)
    idf_powers: tuple[float, ...] = (0, 3)
    group_weight_factors: tuple[float, ...] = (0.1, 10)
    max_groups: int = 8
    scores_per_second: int = 75_000
    """The players x games that each trial may score, per second of the time budget."""
    min_players: int = 50
    max_players: int = 1500


_DEFAULT_CONFIG = HybridRankTuningConfig()


def fit_tf_idf_hybridrank(run: GameTrainingRun) -> HybridRank:
    """Return HybridRank with derived tags, and with each tag weighted by its inverse document frequency."""
    return _fit_with_derived_tags(run.dataset, HybridRankConfig(group_weights={}, idf_power=1))


def fit_tuned_hybridrank(run: GameTrainingRun, config: HybridRankTuningConfig = _DEFAULT_CONFIG) -> HybridRank | None:
    """Return HybridRank tuned by one pass of coordinate ascent on NDCG, or None without a validation fold."""
    if not run.validation_fold:
        return None
    items = run.dataset.item_features.items
    budgeted_count = int(config.scores_per_second * run.budget_seconds / len(items))
    fold = run.validation_fold.sample_players(min(max(budgeted_count, config.min_players), config.max_players))
    model = _fit_with_derived_tags(fold.dataset, config.initial)
    tags = TagFeatures.from_items(items, model.derived_tags)

    def compute_mean_ndcg(trial: HybridRankConfig) -> float:
        return float(fold.compute_scorer_ndcg(HybridRanker(replace(model, config=trial), items, tags)).mean())

    best = config.initial
    best_ndcg = compute_mean_ndcg(best)
    for update_config in _iter_updates(model, tags, config):
        trial = update_config(best)
        trial_ndcg = compute_mean_ndcg(trial)
        if trial_ndcg > best_ndcg:
            best = trial
            best_ndcg = trial_ndcg
    actions = ", ".join(f"{action} {weight:g}" for action, weight in zip(ACTIONS, best.action_weights, strict=True))
    run.notes.append(
        f"hybridrank-fitted has damping {best.damping:g}, popularity correction {best.popularity_power:g}, sharpness "
        f"{best.cooccurrence_power:g}, and action weights {actions}."
    )
    return _fit_with_derived_tags(run.dataset, best)


def _iter_updates(model: HybridRank, tags: TagFeatures, config: HybridRankTuningConfig) -> Iterator[_ConfigUpdate]:
    """Yield the single-parameter changes to try, except those that cannot affect this model."""
    yield from (partial(replace, cooccurrence_power=power) for power in config.cooccurrence_powers)
    yield from (partial(replace, popularity_power=power) for power in config.popularity_powers)
    observed_actions = [index for index, counts in enumerate(model.cooccurrence) if counts.nnz]
    if len(observed_actions) > 1:
        for index in observed_actions:
            yield from (partial(_replace_action_weight, index, weight) for weight in config.action_weights)
    if tags.matrix.nnz:
        yield from (partial(replace, damping=damping) for damping in config.dampings)
        yield from (partial(replace, idf_power=power) for power in config.idf_powers)
        tags_by_size = (-count_column_entries(tags.matrix)).argsort(kind="stable")
        groups = list(dict.fromkeys(tags.groups[tag] for tag in tags_by_size))
        for group in filter(None, groups[: config.max_groups]):
            yield from (partial(_scale_group_weight, group, factor) for factor in config.group_weight_factors)


def _replace_action_weight(index: int, weight: float, config: HybridRankConfig) -> HybridRankConfig:
    weights = list(config.action_weights)
    weights[index] = weight
    return replace(config, action_weights=tuple(weights))


def _scale_group_weight(group: str, factor: float, config: HybridRankConfig) -> HybridRankConfig:
    return replace(config, group_weights=config.group_weights | {group: config.get_group_weight(group) * factor})


def _fit_with_derived_tags(dataset: GameDataset, config: HybridRankConfig) -> HybridRank:
    """Return HybridRank with review keywords, and with a tag for the top games of each global ranking."""
    game_ids: list[str] = []
    names: list[str] = []
    for name, fit_ranking in _RANKING_TAGS.items():
        ranking = fit_ranking(dataset)
        if ranking:
            games = prune_rows(ranking.weights, _GAMES_PER_RANKING_TAG).indices
            game_ids += [dataset.item_features.items.ids[game] for game in games]
            names += [name] * len(games)
    ranking_tags = DerivedTags("charts", tuple(game_ids), tuple(names))
    return replace(
        HybridRank.from_dataset(dataset), config=config, derived_tags=(dataset.item_features.keywords, ranking_tags)
    )

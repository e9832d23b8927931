"""Models compared with the libraries that implement the same algorithms. Needs the `benchmarks` extra."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import igraph
import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from irspack import SLIMRecommender
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import miml, playtime
from benchmarks.homes import get_data_path, open_data_set, read_all_players
from benchmarks.measuring import BenchmarkResult, measure_median_seconds, time_call, track_peak_memory
from benchmarks.quality import read_truth
from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.domain.durations import MINUTE
from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.hours import compute_playtime_hours
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.games.content_features import TagFeatures
from graphrec.games.dataset import GameDataset, ItemFeatures
from graphrec.games.hybridrank.model import HybridRankConfig
from graphrec.games.hybridrank.pagerank import TagPageRank
from graphrec.games.interactions import Interactions
from graphrec.games.keywords import extract_review_keywords
from graphrec.games.playtime.stars import compute_log_hours, fit_scales
from graphrec.games.strategies import factorization, slim
from graphrec.learning.metrics import compute_ndcg, select_top_k
from graphrec.learning.parallel import map_blocks
from graphrec.props.cutoffs import find_purchases, sample_cutoffs
from graphrec.props.dataset import PropDataset
from graphrec.props.features.encoder import EncoderState
from graphrec.props.features.vocabulary import ALL_FEATURES, FeatureVocabulary
from graphrec.props.launches import find_launch_times
from graphrec.props.two_stage.config import PropTrainingConfig

_HYBRIDRANK_PLAYER_COUNT = 3000


def run_benchmarks() -> Iterator[BenchmarkResult]:
    """Yield the comparison of each model with its peer library."""
    with open_data_set("steam") as engine:
        steam = read_all_players(engine)
    yield from _benchmark_hybridrank(steam)
    yield _benchmark_slim(steam)
    yield _benchmark_stars(playtime.read_steam_players(get_data_path("")))
    with open_data_set("amazon") as engine:
        amazon = read_all_players(engine)
    yield from _benchmark_als(amazon)
    with open_data_set("lol") as engine:
        lol = read_all_players(engine, "lol")
    yield _benchmark_miml(lol)


def _compare_with_peer(
    label: str, function: Callable[[], object], peer_seconds: float, target: float, remark: str = ""
) -> BenchmarkResult:
    with track_peak_memory() as peak:
        seconds = measure_median_seconds(function)
    return BenchmarkResult(label, seconds, peer_seconds, target, peak.mb, remark=remark)


def _benchmark_hybridrank(steam: Players) -> Iterator[BenchmarkResult]:
    """Compare personalized PageRank over the games that have owners, restarting at each player's library."""
    owned = np.unique(steam.holdings.indices)
    tag_features = TagFeatures.from_items(Items(steam.items.rows[game] for game in owned))
    weights = HybridRankConfig()
    restarts = steam.holdings[:_HYBRIDRANK_PLAYER_COUNT][:, owned].astype(np.float32).toarray()
    similarity = sparse.triu(
        tag_features.matrix @ sparse.diags_array(weights.compute_tag_weights(tag_features)) @ tag_features.matrix.T, k=1
    ).tocoo()
    graph = igraph.Graph(
        len(owned), np.column_stack((similarity.row, similarity.col)), edge_attrs={"weight": similarity.data}
    )
    reset = restarts[0].tolist()
    peer_seconds = measure_median_seconds(
        lambda: graph.personalized_pagerank(damping=weights.damping, reset=reset, weights="weight")
    )
    pagerank = TagPageRank(tag_features.matrix, weights.compute_tag_weights(tag_features), weights.damping)
    yield _compare_with_peer("HybridRank, one player", lambda: pagerank(restarts[:1]), peer_seconds, 50)
    remark = "The peer's time for one, times the players."
    yield _compare_with_peer(
        f"HybridRank, {len(restarts):,} players", lambda: pagerank(restarts), peer_seconds * len(restarts), 500, remark
    )


def _benchmark_slim(steam: Players) -> BenchmarkResult:
    owned = np.unique(steam.holdings.indices)
    holdings = sparse.csr_matrix(steam.holdings[:, owned], dtype=np.float64)
    interactions = Interactions.from_players(steam)
    peer_seconds, peer = time_call(SLIMRecommender(holdings, alpha=0.001, l1_ratio=0.02, n_threads=2).learn)
    model = slim.fit_slim(_build_dataset(interactions))
    assert model is not None, "All SLIM weights on steam are zero"
    query_matrix = model.build_query_matrix(interactions)
    item_weights = model.weights[:, owned]
    scorers = (
        lambda rows: (query_matrix[rows] @ item_weights).toarray(),
        lambda rows: peer.get_score(np.arange(len(steam))[rows]),
    )
    model_ndcg, peer_ndcg = (
        _compute_mean_ndcg(steam, "steam", owned[_rank_unowned_games(holdings, scorer)]) for scorer in scorers
    )
    remark = f"NDCG@10 {model_ndcg:.3f} beside {peer_ndcg:.3f}."
    return _compare_with_peer(
        "the item-item model on steam",
        lambda: slim.fit_slim(_build_dataset(Interactions.from_players(steam))),
        peer_seconds,
        2,
        remark,
    )


def _benchmark_stars(steam: Players) -> BenchmarkResult:
    playtime_matrix = compute_log_hours(compute_playtime_hours(steam))
    by_game = playtime_matrix.tocsc()
    groups = [by_game[:, [game]].data for game in np.flatnonzero(~fit_scales(playtime_matrix).is_pooled)]
    peer_seconds = time_call(lambda: list(map(playtime.fit_peer_mixture, groups)))[0]
    remark = f"The peer fits only the {len(groups)} games that have curves of their own."
    return _compare_with_peer("stars for all games", lambda: fit_scales(playtime_matrix), peer_seconds, 10, remark)


def _benchmark_als(amazon: Players) -> Iterator[BenchmarkResult]:
    """Compare ALS with `implicit`, at the same rank, confidence, regularization and iteration count.

    The time of graphrec's lists includes folding in each player.
    """
    holdings = sparse.csr_matrix(amazon.holdings, dtype=np.float32)
    interactions = Interactions.from_players(amazon)
    model = factorization.fit_als_model(_build_dataset(interactions))
    regularization = 30 * np.sqrt(holdings.nnz / holdings.shape[1])

    def fit_peer() -> AlternatingLeastSquares:
        peer = AlternatingLeastSquares(
            model.model.factors.shape[1], regularization, alpha=31, iterations=6, random_state=0
        )
        peer.fit(holdings, show_progress=False)
        return peer

    def rank_block(start: int, end: int) -> Ints:
        block_players = amazon.select_rows(np.arange(start, end))
        is_eligible = compute_eligibility(block_players)
        return select_top_k(model(Interactions.from_players(block_players), is_eligible).values, is_eligible, 10)

    with threadpool_limits(1, "blas"):
        peer_fit_seconds = measure_median_seconds(fit_peer)
        peer = fit_peer()
        peer_ranking_seconds, (peer_lists, _) = time_call(
            lambda: peer.recommend(np.arange(len(amazon)), holdings, N=10)
        )
        rank_all_players = partial(map_blocks, rank_block, len(amazon), 256)
        lists = np.concatenate(rank_all_players())
        yield _compare_with_peer("top ten for all players from factors", rank_all_players, peer_ranking_seconds, 2)
    model_ndcg = _compute_mean_ndcg(amazon, "amazon", lists)
    peer_ndcg = _compute_mean_ndcg(amazon, "amazon", peer_lists)
    remark = f"NDCG@10 {model_ndcg:.3f} beside {peer_ndcg:.3f}."
    yield _compare_with_peer(
        "ALS on amazon", lambda: factorization.fit_als_model(_build_dataset(interactions)), peer_fit_seconds, 2, remark
    )


def _benchmark_miml(lol: Players) -> BenchmarkResult:
    """Compare the MIML kernel, configured as `train` does for lol, with the reference loop on a sample of its bags."""
    horizon = 5 * MINUTE
    cutoffs = sample_cutoffs(lol, horizon, 50_000, 2_000, seed=0)
    encoding = EncoderState.fit(lol, cutoffs.players, FeatureVocabulary.from_players(lol, horizon, ALL_FEATURES))
    labeled_bags = PropDataset.from_cutoffs(lol, cutoffs, encoding, True, find_launch_times(lol)).labeled_bags
    settings = PropTrainingConfig(len(find_purchases(lol)[1]), encoding.vocabulary.label_count).build_miml_config(
        labeled_bags
    )
    with track_peak_memory() as peak:
        kernel_rate, loop_rate = miml.measure_step_rates(
            labeled_bags.bags, labeled_bags.labels, replace(settings, epochs=3), sample_size=1_000
        )
    return BenchmarkResult("MIML on lol", kernel_rate, loop_rate, 100, peak.mb, "steps/s")


def _build_dataset(interactions: Interactions) -> GameDataset:
    return GameDataset(
        ItemFeatures(interactions.players.items, extract_review_keywords(interactions.players), (), {}), interactions
    )


def _rank_unowned_games(holdings: Sparse, score_rows: Callable[[slice], Floats]) -> Ints:
    def rank_block(start: int, end: int) -> Ints:
        scores = np.ascontiguousarray(score_rows(slice(start, end)), dtype=np.float32)
        is_eligible = np.ones(scores.shape, dtype=bool)
        is_eligible[holdings[start:end].nonzero()] = False
        return select_top_k(scores, is_eligible, 10)

    return np.concatenate(map_blocks(rank_block, holdings.shape[0], 256))


def _compute_mean_ndcg(players: Players, name: str, lists: Ints) -> float:
    player, item, truth = read_truth(name)
    rows = players.profiles.id.vocabulary.find_indices(player.vocabulary)
    return float(
        np.mean(compute_ndcg(item.vocabulary.find_indices(players.items.ids)[lists[rows]], truth) * (rows >= 0))
    )

"""Compares each prop's latest sales with those that the first stage predicts, and corrects its log-odds."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.players import Players
from graphrec.props.cutoffs import find_purchases
from graphrec.props.dataset import PropDataset
from graphrec.props.features.encoder import iter_batches
from graphrec.props.launches import NEVER_LAUNCHED, compute_demand_offsets
from graphrec.props.two_stage.first_stage import FirstStageModel, FirstStageScorer

_MAX_PURCHASES = 2_000


def apply_recent_demand(model: FirstStageModel, dataset: PropDataset) -> FirstStageModel:
    """Return `model` with `demand_offsets` from the latest `_MAX_PURCHASES` purchases of `dataset.players`.

    A mature prop is judged on the last horizon of the log, and any other on the time since its launch. Its expected
    sales are the sum of its shares of the buyers' probabilities just before each purchase.

    Nothing shows whether a prop that was never launched is new or withdrawn. Each of k such props gets the factor 1/k,
    so a single one is predicted by its tags alone, and a catalogue's many unused rows weigh as one prop.
    """
    players, launch_times, maturities = dataset.players, dataset.launch_times, dataset.maturities
    items = players.items
    horizon = dataset.encoder_state.vocabulary.horizon
    recent_start = players.events.time.max() - horizon if dataset.is_dated else NEVER_LAUNCHED
    start_times = np.where(maturities < 1, launch_times, np.maximum(launch_times, recent_start))
    buyers, bought_items = _select_latest_purchases(players, int(start_times.min()), horizon)
    scorer = FirstStageScorer(model, items)
    sale_counts, expected_counts = np.zeros((2, len(items)))
    for batch in iter_batches(len(buyers), items):
        batch_buyers = buyers.select_rows(batch)
        is_eligible = compute_eligibility(batch_buyers) & (batch_buyers.now[:, np.newaxis] >= launch_times)
        is_sale = is_eligible & (bought_items[batch, np.newaxis] == np.arange(len(items)))
        is_counted = is_sale.any(axis=1, keepdims=True) & (batch_buyers.now[:, np.newaxis] >= start_times)
        sale_counts += (is_sale & is_counted).sum(axis=0)
        expected_counts += (_predict_shares(scorer, batch_buyers, is_eligible) * is_counted).sum(axis=0)
    offsets = compute_demand_offsets(sale_counts, expected_counts, maturities)
    is_never_launched = launch_times == NEVER_LAUNCHED
    offsets[is_never_launched] = -np.log(max(int(np.count_nonzero(is_never_launched & ~items.hidden)), 1))
    offsets_by_id = {prop_id: offset for prop_id, offset in zip(items.ids, offsets.tolist(), strict=True) if offset}
    return replace(model, demand_offsets=offsets_by_id)


def _select_latest_purchases(players: Players, start_time: int, horizon: int) -> tuple[Players, Ints]:
    """Return the buyer just before each of the latest purchases after `start_time`, and the item bought.

    A player's purchases of one prop count once in each horizon, as they do in a training example.
    """
    rows, events = find_purchases(players)
    times, items = players.events.time[events], players.history.item[events]
    recent = np.flatnonzero(times > start_time)
    recent = recent[np.argsort(times[recent], kind="stable")][-10 * _MAX_PURCHASES :]
    keys = np.column_stack([rows[recent], items[recent], times[recent] // horizon])
    selected = recent[np.sort(np.unique(keys, axis=0, return_index=True)[1])[-_MAX_PURCHASES:]]
    return players.truncate_histories(rows[selected], times[selected] - 1), items[selected]


def _predict_shares(scorer: FirstStageScorer, players: Players, is_eligible: Mask) -> Floats:
    """Return [players, items]: each eligible prop's share of the player's probabilities."""
    features = scorer.encoder.encode_players(players, players.last_event_time)
    probabilities = expit(scorer.score_items(features, is_eligible)) * is_eligible
    return np.asarray(probabilities / np.maximum(probabilities.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny))

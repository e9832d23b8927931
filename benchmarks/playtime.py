"""Log-hours RMSE on steam-200k.

GRAPHREC_DATA=... python -m benchmarks.playtime
"""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from sklearn.mixture import GaussianMixture

from graphrec.domain.arrays import Floats
from graphrec.domain.events import Events
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.games.playtime import evaluate_playtime_methods
from graphrec.games.playtime.mixture import COMPONENT_COUNT, MAX_ITERATIONS, TOLERANCE, VARIANCE_FLOOR

SEEDS = (0, 1, 2)


def read_steam_players(data_directory: Path) -> Players:
    """Return the players of steam-200k, read from the data set in `data_directory`."""
    read_options = csv.ReadOptions(column_names=["player", "game", "action", "value", "unused"])
    rows = csv.read_csv(data_directory / "steam" / "steam-200k.csv", read_options)
    event_type = pc.if_else(pc.equal(rows["action"], "play"), "playtime", "purchase")
    events = Events.from_table(
        pa.table({name: rows[name] for name in ("player", "game", "value")} | {"type": event_type})
    )
    return Players.from_events(events, Items(map(Item, events.game.vocabulary)))


def fit_peer_mixture(values: Floats) -> GaussianMixture:
    """Return scikit-learn's Gaussian mixture of `values`, with graphrec's initialization and stopping rule."""
    mixture = GaussianMixture(
        COMPONENT_COUNT,
        covariance_type="spherical",
        tol=TOLERANCE,
        reg_covar=VARIANCE_FLOOR,
        max_iter=MAX_ITERATIONS,
        init_params="random_from_data",
        weights_init=np.full(COMPONENT_COUNT, 1 / COMPONENT_COUNT),
        means_init=np.linspace(values.min(), values.max(), COMPONENT_COUNT)[:, None],
        precisions_init=np.full(COMPONENT_COUNT, 1 / ((np.ptp(values) / COMPONENT_COUNT) ** 2 + VARIANCE_FLOOR)),
    )
    return mixture.fit(values[:, None])


def report_accuracy(players: Players) -> None:
    """Print each method's RMSE and median fit time over `SEEDS`."""
    studies = list(filter(None, (evaluate_playtime_methods(players, seed) for seed in SEEDS)))
    print(f"{studies[0].players:,} players, {studies[0].games} games, {studies[0].values:,} values; seeds {SEEDS}")
    for runs in zip(*(result.errors for result in studies), strict=True):
        rmse_by_seed = " ".join(f"{run.rmse:.3f}" for run in runs)
        seconds = np.median([run.fit_seconds for run in runs])
        print(
            f"{runs[0].method:28} RMSE {np.mean([run.rmse for run in runs]):.3f} ({rmse_by_seed})  fit {seconds:.2f} s"
        )


if __name__ == "__main__":
    report_accuracy(read_steam_players(Path(os.environ["GRAPHREC_DATA"])))

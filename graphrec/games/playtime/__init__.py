"""Playtime: star ratings, predicted hours, recommendations by percentile, and statistics of a data set."""

from graphrec.games.playtime.accuracy import PlaytimeStudy, evaluate_playtime_methods
from graphrec.games.playtime.model import PlaytimeForecast, PlaytimeModel, train_playtime
from graphrec.games.playtime.stars import PlaytimeHistogram
from graphrec.games.playtime.totals import GameTotals, PlaytimeOverview, PlaytimeSums, build_playtime_overview

__all__ = [
    "GameTotals",
    "PlaytimeForecast",
    "PlaytimeHistogram",
    "PlaytimeModel",
    "PlaytimeOverview",
    "PlaytimeStudy",
    "PlaytimeSums",
    "build_playtime_overview",
    "evaluate_playtime_methods",
    "train_playtime",
]

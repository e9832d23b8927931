"""Event counts over time and by type."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from graphrec.domain.arrays import Ints
from graphrec.domain.durations import DAY, HOUR, MINUTE, SECOND, format_duration
from graphrec.domain.timestamps import to_datetime
from graphrec.store.graph import Graph

_MAX_PERIOD_COUNT = 130
_PERIODS = (SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY, 36_500 * DAY)
_TAIL_DIVISOR = 20
"""At most one event in this many, at each end of the time range, can be an outlier."""
_FENCE_SPANS = 2
"""An outlier lies this many times the other events' time span away from them."""


@dataclass(frozen=True)
class EventTypeSeries:
    """The number of events of one type, in total and per period."""

    type: str
    events: int
    by_period: tuple[int, ...]
    """Undated events and outliers are in no period."""


@dataclass(frozen=True)
class TimeOutliers:
    """The events that are dated far before all periods, or far after them."""

    events: int
    first_time: datetime
    last_time: datetime


@dataclass(frozen=True)
class Activity:
    """Event counts in consecutive periods of equal length, which begin at `starts`."""

    period: str
    starts: tuple[datetime, ...]
    types: tuple[EventTypeSeries, ...]
    """The most frequent first."""
    one_in: int
    """The sampling stride over players. With 1, the counts are exact."""
    outliers: tuple[TimeOutliers, ...] = ()
    """The earlier ones first."""


def read_activity(graph: Graph, stride: int, event_count: int) -> Activity:
    """Return the event counts of every `stride`-th player by type and period, scaled to `event_count`."""
    rows = sorted(graph.execute_read("explore/activity", stride=stride), key=lambda row: (-row[1], row[0]))
    scale = event_count / max(sum(count for _, count, _ in rows), 1)
    times_by_type = [np.sort(np.array(times, dtype=np.int64)) for _, _, times in rows]
    all_times = np.sort(np.concatenate([np.empty(0, np.int64), *times_by_type]))
    period, bounds = _choose_periods(_remove_outliers(all_times))

    def count_by_period(times: Ints) -> tuple[int, ...]:
        return tuple(round(count * scale) for count in np.diff(times.searchsorted(bounds)).tolist())

    series = tuple(
        EventTypeSeries(event_type, round(count * scale), count_by_period(times))
        for (event_type, count, _), times in zip(rows, times_by_type, strict=True)
    )
    tails = (all_times[all_times < bounds[0]], all_times[all_times >= bounds[-1]]) if len(bounds) else ()
    outliers = tuple(
        TimeOutliers(round(len(tail) * scale), to_datetime(int(tail[0])), to_datetime(int(tail[-1])))
        for tail in tails
        if len(tail)
    )
    return Activity(format_duration(period), tuple(map(to_datetime, bounds[:-1].tolist())), series, stride, outliers)


def _remove_outliers(times: Ints) -> Ints:
    """Return the ascending `times` without the few that are far from the rest, such as one in 1970."""
    if len(times) < 3:
        return times
    tail_count = max(len(times) // _TAIL_DIVISOR, 1)
    first, last = int(times[tail_count]), int(times[-1 - tail_count])
    margin = max(_FENCE_SPANS * (last - first), DAY if len(times) >= _TAIL_DIVISOR else 365 * DAY)
    return times[(times >= first - margin) & (times <= last + margin)]


def _choose_periods(times: Ints) -> tuple[int, Ints]:
    """Return the shortest period that covers the ascending `times` in `_MAX_PERIOD_COUNT` steps, and the steps' bounds.

    All values are in microseconds. There is one bound more than there are steps, or none without `times`.
    """
    if not len(times):
        return DAY, times
    first, last = int(times[0]), int(times[-1])
    period = next(period for period in _PERIODS if (last - first) // period < _MAX_PERIOD_COUNT)
    return period, np.arange(first // period, last // period + 2) * period

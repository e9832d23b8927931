"""Summaries of the events that are computed from evenly spaced players, and cached."""

import threading
import time
from collections.abc import Callable
from math import ceil

from graphrec.home.home import Home
from graphrec.store.graph import Graph
from graphrec.store.reads import read_counts


class SampleCache[Summary]:
    """One summary of a home's events. It is read again once their count has changed. Thread-safe."""

    def __init__(
        self, home: Home, read_summary: Callable[[Graph, int, int], Summary], sample_size: int, ttl_seconds: float
    ) -> None:
        """`read_summary` takes the graph, the stride over players and the graph's event count.

        The stride selects about `sample_size` events. If it is above 1, a summary is kept for at least `ttl_seconds`.
        """
        self._home, self._read_summary = home, read_summary
        self._sample_size, self._ttl_seconds = sample_size, ttl_seconds
        self._lock = threading.Lock()
        self._summary: Summary | None = None
        self._event_count = 0
        self._expiry_time = 0.0

    def get_summary(self) -> Summary:
        """Return the cached summary, after reading it if it is missing or outdated."""
        player_count, _, event_count, _ = read_counts(self._home.graph)
        with self._lock:
            if self._summary is None or (event_count != self._event_count and time.monotonic() >= self._expiry_time):
                stride = max(min(ceil(event_count / self._sample_size), player_count), 1)
                self._summary = self._read_summary(self._home.graph, stride, event_count)
                self._event_count = event_count
                self._expiry_time = time.monotonic() + (self._ttl_seconds if stride > 1 else 0)
            return self._summary

"""The Prometheus metrics of a server, summed over its workers, and logging of failed requests."""

import asyncio
import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import psutil
from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graphrec.api.auth import PublicOnly, RequiresGameKey
from graphrec.domain.durations import SECOND
from graphrec.domain.timestamps import get_timestamp
from graphrec.engine import Engine
from graphrec.errors import UnavailableError
from graphrec.home.feeds import list_feeds
from graphrec.request_types import Recommendations

log = logging.getLogger(__name__)
router = APIRouter(tags=["health"])

_LATENCY_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_FALLBACK_STRATEGIES = frozenset({"tags", "popular", "catalogue"})


class ApiMetrics:
    """The metric registry. Label values come from fixed sets, so callers cannot increase their cardinality."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        self.latency = Histogram(
            "graphrec_request_seconds",
            "Time to answer.",
            ["route", "status"],
            buckets=_LATENCY_BUCKETS_SECONDS,
            registry=registry,
        )
        self.rejected_rows = Counter("graphrec_rejected_rows", "Rows refused over HTTP.", ["table"], registry=registry)
        self._list_counter = Counter("graphrec_lists", "Lists of games or props served.", registry=registry)
        self._fallback_counter = Counter(
            "graphrec_fallback_lists", "Lists that were led by a fallback, and not by a model.", registry=registry
        )
        self.rejected_rows.labels("events")
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:  # Each worker's values are then in a file of that directory.
            registry = CollectorRegistry()
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
            registry.register(_WorkerProcessCollector())
        else:
            ProcessCollector(registry=registry)
        self.registry = registry

    def record_list(self, recommendations: Recommendations, requested_strategy: str) -> None:
        """Count a served list, and count it as a fallback if a fallback strategy replaced `requested_strategy`."""
        self._list_counter.inc()
        if recommendations.strategy in _FALLBACK_STRATEGIES and recommendations.strategy != requested_strategy:
            self._fallback_counter.inc()


class _WorkerProcessCollector(Collector):
    """The `process_*` metrics as sums over this process and its sibling workers. The start time is the earliest."""

    def collect(self) -> Iterator[Metric]:
        totals: dict[str, Metric] = {}
        for pid in _list_worker_pids():
            for metric in ProcessCollector(pid=partial(int, pid), registry=None).collect():
                if (total := totals.setdefault(metric.name, metric)) is not metric:
                    combine = min if metric.name == "process_start_time_seconds" else sum
                    [sample] = total.samples
                    total.samples = [sample._replace(value=combine([sample.value, metric.samples[0].value]))]
        yield from totals.values()


def _list_worker_pids() -> Iterator[int]:
    """Yield the supervisor's Python child processes. A Neo4j that it started is its child too."""
    executable = psutil.Process().exe()
    for sibling in psutil.Process(os.getppid()).children():
        with suppress(psutil.Error):
            if sibling.exe() == executable:
                yield sibling.pid


class _EngineCollector(Collector):
    """Reads the state of the model, Neo4j and the live sources. With `public_only`, no hidden game is named."""

    def __init__(self, engine: Engine, public_only: bool) -> None:
        self._engine = engine
        self._public_only = public_only

    def collect(self) -> Iterator[Metric]:
        if version := self._engine.serving.get_model_cache().version:
            age_seconds = (get_timestamp() - version.trained_at) / SECOND
            yield GaugeMetricFamily("graphrec_model", "The number of the serving model.", version.number)
            yield GaugeMetricFamily("graphrec_model_age_seconds", "Since the serving model was trained.", age_seconds)
        is_held_back = any(latest.held_back for latest in self._engine.home.models.list_versions()[-1:])
        yield GaugeMetricFamily("graphrec_model_held_back", "Whether the latest model was held back.", is_held_back)
        sources = None
        with suppress(UnavailableError):
            sources = self._engine.sync.sources()
            yield self._collect_feeds()
        yield GaugeMetricFamily("graphrec_neo4j_up", "Whether Neo4j answers.", sources is not None)
        lag = GaugeMetricFamily("graphrec_sync_lag", "What a live source has yet to read.", labels=["source", "unit"])
        heartbeat_age = GaugeMetricFamily(
            "graphrec_sync_silence_seconds", "Since a source's heartbeat.", labels=["source"]
        )
        rejected = CounterMetricFamily("graphrec_sync_rejected_rows", "Rows of a source refused.", labels=["source"])
        lost = CounterMetricFamily(
            "graphrec_sync_lost_messages", "Messages that Kafka deleted before a source read them.", labels=["source"]
        )
        for source in sources or ():
            if source.lag is not None:
                lag.add_metric([source.name, source.unit], source.lag)
            heartbeat_age.add_metric([source.name], (get_timestamp() - get_timestamp(source.heartbeat)) / SECOND)
            rejected.add_metric([source.name], source.rejected)
            lost.add_metric([source.name], source.lost)
        yield from (lag, heartbeat_age, rejected, lost)

    def _collect_feeds(self) -> Metric:
        silence = GaugeMetricFamily(
            "graphrec_event_silence_seconds", "Since a source's latest new event for a game.", labels=["game", "source"]
        )
        games = self._engine.home.get_catalogue().games
        for feed in list_feeds(self._engine.home):
            if feed.game is None or not self._public_only or games.is_public(games.get_index(feed.game)):
                seconds = (get_timestamp() - get_timestamp(feed.received_at)) / SECOND
                silence.add_metric([feed.game or "", feed.source], seconds)
        return silence


class LatencyMiddleware:
    """Records each request's latency and logs 5xx responses. Routes are labelled by template, never by input."""

    def __init__(self, app: ASGIApp, metrics: ApiMetrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request to the wrapped application, and record its route, status and duration."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time = time.perf_counter()
        status = 500

        async def record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, record_status)
        finally:
            route = _get_route_label(scope)
            seconds = time.perf_counter() - start_time
            self._metrics.latency.labels(route, status).observe(seconds)
            if status >= 500:
                log.error("request failed", extra={"route": route, "status": status, "seconds": round(seconds, 3)})


def _get_route_label(scope: Scope) -> str:
    """Return the method and path template of the matched route, or "other" if none matched."""
    route = scope.get("route")
    if scope["method"] not in getattr(route, "methods", ()):
        return "other"
    return f"{scope['method']} {getattr(route, 'path', '')}"


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(batcher: RequiresGameKey, public_only: PublicOnly, request: Request) -> Response:
    """The server's metrics, for Prometheus. They are sums over its workers."""
    collectors = (request.app.state.metrics.registry, _EngineCollector(batcher.engine, public_only))
    text = await asyncio.to_thread(b"".join, map(generate_latest, collectors))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

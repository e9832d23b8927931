"""A game server's HTTP traffic, beside FastAPI routes that run one bare Cypher query for each request.

A measurement of reads alternates between graphrec and the bare routes, so that a drift in the machine's speed affects
both. The bare route's writes come last: graphrec takes them for edits in Cypher, and would read its caches again.
"""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial

import httpx

from benchmarks.bare_routes import start_bare_server
from benchmarks.homes import open_data_set_copy
from benchmarks.load_generator import LoadTestResult, run_visits
from benchmarks.measuring import BenchmarkResult, PeakMemory, track_peak_memory
from benchmarks.workloads import RequestFactory, Workload
from graphrec.cli.server_process import spawn_server

_CONNECTION_COUNT = 32
_ROUND_COUNT = 3
_ROUND_SECONDS = 2
_WARM_UP_SECONDS = 30
"""Until it has compiled the queries' hot paths, the JVM spends more time on that than on running them."""
_P99_LIMIT_MS = 100


@dataclass(frozen=True)
class _Side:
    """A server, and the requests of each visit to it."""

    client: httpx.Client
    factories: Sequence[RequestFactory]


def run_benchmarks() -> Iterator[BenchmarkResult]:
    """Yield the results for props on lol, and for games on steam."""
    for name, game in {"lol": "lol", "steam": None}.items():
        with open_data_set_copy(name) as engine, start_bare_server(engine.home.graph.address) as bare_client:
            workload = Workload(engine, game)
            engine.close()  # Its background checks would take processor time from both servers.
            item_kind = "props" if game else "games"
            with spawn_server(engine, GRAPHREC_TRAIN__EVERY="never") as server:
                with track_peak_memory(server.process.pid) as peak:
                    yield from _compare_reads(workload, item_kind, server.client, bare_client, peak)
                with spawn_server(engine, worker_count=2, GRAPHREC_TRAIN__EVERY="never") as pool:
                    sides = [_Side(api.client, [workload.build_filtered_list]) for api in (pool, server)]
                    with track_peak_memory(pool.process.pid) as peak:
                        _warm_up(workload, sides[0], _WARM_UP_SECONDS / 2)
                        two, one = _measure(workload, sides, _CONNECTION_COUNT)
                label = f"{item_kind}: filtered lists with two workers"
                yield BenchmarkResult(label, two.per_second, one.per_second, 1, peak.mb, "requests/s", "Beside one.")
                with track_peak_memory(server.process.pid) as peak:
                    yield from _compare_writes(workload, item_kind, server.client, bare_client, peak)


def _compare_reads(
    workload: Workload, item_kind: str, client: httpx.Client, bare_client: httpx.Client, peak: PeakMemory
) -> Iterator[BenchmarkResult]:
    bare_side, filtered_list = _Side(bare_client, [workload.build_bare_read]), workload.build_filtered_list
    for side in (bare_side, _Side(client, [filtered_list])):
        _warm_up(workload, side)
    rows = [
        ("filtered lists", filtered_list, 2),
        ("filtered lists without reasons", partial(filtered_list, with_reasons=False), 2),
        ("plain lists", workload.build_plain_list, 2),
        ("explain without paths", partial(workload.build_explanation, with_paths=False), 1),
        ("explain", workload.build_explanation, 1),
        *([("plan", workload.build_plan, 1)] if item_kind == "props" else []),
        ("portrait", workload.build_portrait, 1),
    ]
    for work, factory, target in rows:
        result, bare = _measure(workload, [_Side(client, [factory]), bare_side], _CONNECTION_COUNT)
        label = f"{item_kind}: {work}"
        yield BenchmarkResult(label, result.per_second, bare.per_second, target, peak.mb, "requests/s")
    result, bare = _measure(workload, [_Side(client, [filtered_list]), bare_side], connection_count=1)
    label = f"{item_kind}: one caller, a filtered list"
    yield BenchmarkResult(label, result.median_ms, bare.median_ms, 0.5, peak.mb, "ms")


def _compare_writes(
    workload: Workload, item_kind: str, client: httpx.Client, bare_client: httpx.Client, peak: PeakMemory
) -> Iterator[BenchmarkResult]:
    def measure_writes(client: httpx.Client, build_read: RequestFactory) -> Iterator[LoadTestResult]:
        events = _Side(client, [workload.build_event])
        _warm_up(workload, events)
        yield from _measure(workload, [events, _Side(client, [workload.build_event, build_read])], _CONNECTION_COUNT)
        yield from _measure(workload, [events], connection_count=1)

    events, visits, alone = measure_writes(client, workload.build_filtered_list)
    bare_events, bare_visits, bare_alone = measure_writes(bare_client, workload.build_bare_read)
    label = f"{item_kind}: one event a request"
    yield BenchmarkResult(label, events.per_second, bare_events.per_second, 3, peak.mb, "requests/s")
    label = f"{item_kind}: an event, then a list"
    yield BenchmarkResult(label, visits.per_second, bare_visits.per_second, 2, peak.mb, "requests/s")
    yield BenchmarkResult(f"{label}, p99", visits.p99_ms, _P99_LIMIT_MS, 1, peak.mb, "ms", "Beside a limit.")
    label = f"{item_kind}: one caller, an event"
    yield BenchmarkResult(label, alone.median_ms, bare_alone.median_ms, 0.5, peak.mb, "ms")


def _warm_up(workload: Workload, side: _Side, seconds: float = _WARM_UP_SECONDS) -> None:
    run_visits(side.client, workload.generate_visits(side.factories), _CONNECTION_COUNT, seconds)


def _measure(workload: Workload, sides: Sequence[_Side], connection_count: int) -> list[LoadTestResult]:
    """Return the mean result of each of `sides`, over rounds in which they take turns."""
    for side in sides:  # Neo4j plans a query on its first use.
        run_visits(side.client, workload.generate_visits(side.factories), 1, _ROUND_SECONDS / 4)
    rounds = [
        [
            astuple(run_visits(side.client, workload.generate_visits(side.factories), connection_count, _ROUND_SECONDS))
            for side in sides
        ]
        for _ in range(_ROUND_COUNT)
    ]
    return [
        LoadTestResult(*map(statistics.fmean, zip(*side_rounds, strict=True)))
        for side_rounds in zip(*rounds, strict=True)
    ]

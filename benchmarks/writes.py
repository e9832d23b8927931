"""Loads and live writes, compared with a plain `UNWIND ... MERGE` of row maps into the same schema."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.homes import create_neo4j_driver, get_data_path, open_benchmark_home, run_command
from benchmarks.measuring import BenchmarkResult, SubprocessRun, time_call, track_peak_memory
from graphrec import Engine
from graphrec.cli.server_process import spawn_server
from graphrec.domain.schema import Batch, BatchWriteResult
from graphrec.ingest import IngestSink, load_frame
from graphrec.store.event_writes import build_event_properties
from tests.support.kafka import start_kafka_broker
from tests.support.topics import Topic

_BATCH_SIZE = 10_000
_LIVE_EVENT_COUNT = 200_000
"""The number of events on which each live method and the peer are timed, and warmed up."""
_MERGE_QUERY = """
UNWIND $rows AS row
MERGE (player:Player {id: row.player})
MERGE (event:Event {player: row.player, id: row.id}) ON CREATE SET event = row
MERGE (player)-[:DID]->(event)
WITH event, row WHERE row.prop IS NOT NULL
MERGE (prop:Prop {game: row.game, id: row.prop})
MERGE (event)-[:ABOUT]->(prop)
"""


def run_benchmarks() -> Iterator[BenchmarkResult]:
    """Yield the write results. Each load starts on a newly started and initialized Neo4j."""
    path = get_data_path("lol/game")
    with open_benchmark_home("merged", fresh=True) as engine:
        events = pq.read_table(get_data_path("lol/earlier/events-1.parquet"))
        parts = [events.slice(index * _LIVE_EVENT_COUNT, _LIVE_EVENT_COUNT) for index in range(5)]
        _, merge_rate = (_measure_merge_rate(engine, _read_event_batches(part)) for part in parts[:2])
        yield from _benchmark_live_writes(engine, parts[2], parts[3], parts[4], merge_rate)
    with open_benchmark_home("lol", fresh=True) as engine:
        run_command(engine, "db", "start")
        first_load, second_load = (run_command(engine, "load", path, "--json") for _ in range(2))
        (engine.home.path / "loaded").touch()
    for label, run, outcome, target in (("first", first_load, "new", 5), ("second", second_load, "known", 4)):
        counts = json.loads(run.output)["tables"]["events"]
        rate, remark = counts[outcome] / run.seconds, f"{counts[outcome]:,} {outcome} in {run.seconds:.0f} s."
        yield BenchmarkResult(f"{label} load of lol/game", rate, merge_rate, target, run.peak_mb, "events/s", remark)


def _read_event_batches(events: pa.Table) -> list[pa.Table]:
    """Return the validated `events` with their ids, so that the peer's time excludes validation."""
    tables = []

    def collect_batch(batch: Batch) -> BatchWriteResult:
        tables.append(batch.rows)
        return BatchWriteResult()

    load_frame(events, "events", IngestSink(collect_batch))
    return tables


def _measure_merge_rate(engine: Engine, batches: Sequence[pa.Table]) -> float:
    """Write `batches` with the plain MERGE query, and return the events per second of query time."""
    with create_neo4j_driver(engine) as driver:
        seconds = 0.0
        for batch in batches:
            row_maps = build_event_properties(batch, None)
            seconds += time_call(partial(driver.execute_query, _MERGE_QUERY, rows=row_maps, database_="neo4j"))[0]
        return sum(map(len, batches)) / seconds


def _benchmark_live_writes(
    engine: Engine, warm_up: pa.Table, posted: pa.Table, produced: pa.Table, merge_rate: float
) -> Iterator[BenchmarkResult]:
    """Write the events `warm_up` and `posted` by HTTP, and `produced` by Kafka, into a graph without a catalogue."""
    with spawn_server(engine, GRAPHREC_TRAIN__EVERY="never") as api:

        def post_bodies(bodies: list[bytes]) -> None:
            with ThreadPoolExecutor(2) as pool:
                for response in pool.map(lambda body: api.client.post("/v1/events", content=body), bodies):
                    response.raise_for_status()

        post_bodies(_encode_request_bodies(warm_up))
        bodies = _encode_request_bodies(posted)
        for label, target in {"live writes by HTTP": 1.5, "known events by HTTP": 5}.items():
            with track_peak_memory(api.process.pid) as peak:
                seconds = time_call(lambda: post_bodies(bodies))[0]
            yield BenchmarkResult(label, _LIVE_EVENT_COUNT / seconds, merge_rate, target, peak.mb, "events/s")
    yield from _benchmark_kafka(engine, _convert_to_records(produced), merge_rate)


def _benchmark_kafka(engine: Engine, records: list[dict[str, Any]], merge_rate: float) -> Iterator[BenchmarkResult]:
    """Consume one message per event, and then the same topic with a second group, as already stored events.

    The peer's time excludes startup, so the command's duration on the empty topic is subtracted.
    """
    with start_kafka_broker() as brokers:
        topic = Topic(brokers)

        def run_sync(group: str) -> SubprocessRun:
            return run_command(engine, "sync", "kafka", topic.name, "--brokers", brokers, "--group", group, "--once")

        idle_seconds = min(run_sync(f"idle-{run}").seconds for run in range(2))
        for start in range(0, len(records), _BATCH_SIZE):
            for record in records[start : start + _BATCH_SIZE]:
                topic.producer.produce(topic.name, orjson.dumps(record), key=record["player"])
            topic.producer.flush()
        for label, target in {"live writes by Kafka": 1.5, "known events by Kafka": 5}.items():
            run = run_sync(label.split()[0])
            rate = len(records) / (run.seconds - idle_seconds)
            yield BenchmarkResult(
                label,
                rate,
                merge_rate,
                target,
                run.peak_mb,
                "events/s",
                f"Less {idle_seconds:.1f} s to start and stop.",
            )


def _convert_to_records(events: pa.Table) -> list[dict[str, Any]]:
    return [{name: value for name, value in row.items() if value is not None} for row in events.to_pylist()]


def _encode_request_bodies(events: pa.Table) -> list[bytes]:
    return [
        orjson.dumps(_convert_to_records(events.slice(start, _BATCH_SIZE)))
        for start in range(0, len(events), _BATCH_SIZE)
    ]

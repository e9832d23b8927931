"""Reading the training data, compared with a query that returns one record per event."""

from collections.abc import Iterator

import pyarrow as pa

from benchmarks.homes import create_neo4j_driver, open_data_set
from benchmarks.measuring import BenchmarkResult, measure_median_seconds, track_peak_memory
from tests.support.histories import read_all_histories

_PEER_EVENT_COUNT = 200_000


def run_benchmarks() -> Iterator[BenchmarkResult]:
    """Yield the read rate on lol."""
    with open_data_set("lol") as engine, create_neo4j_driver(engine) as driver, driver.session() as session:

        def read_single_records() -> pa.Array:
            query = "MATCH (:Player)-[:DID]->(event) RETURN properties(event) LIMIT $limit"
            return pa.array([record[0] for record in session.run(query, limit=_PEER_EVENT_COUNT)])

        with track_peak_memory() as peak:
            rate = engine.status().events / measure_median_seconds(lambda: read_all_histories(engine.home.graph), 1)
        peer_rate = _PEER_EVENT_COUNT / measure_median_seconds(read_single_records, 1)
        yield BenchmarkResult(
            "reading training data", rate, peer_rate, 10, peak.mb, "events/s", f"The peer reads {_PEER_EVENT_COUNT:,}."
        )

"""The write lock on the `Graph` node, with one transaction that holds it and one that waits."""

from concurrent.futures import ThreadPoolExecutor

import neo4j
import pytest

from graphrec.store.event_creation import build_creation_parameter
from graphrec.store.graph import load_query
from tests.support.polling import wait_until

EVENT = {"id": "1", "player": "p", "type": "login"}
BLOCKED_QUERY = "SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked' RETURN status"


@pytest.mark.parametrize("waiting_query", ["write/lock", "write/create_events"])
def test_a_writer_that_increments_a_counter_does_not_deadlock_with_one_that_waits(graph, address, query, waiting_query):
    """The driver is used directly, since `Graph` would hide a deadlock by retrying."""
    batch = build_creation_parameter([EVENT], "api") | {"assumed": None}
    with (
        neo4j.GraphDatabase.driver(address.uri, auth=(address.username, address.password)) as driver,
        ThreadPoolExecutor(1) as pool,
        driver.session() as session,
        session.begin_transaction() as transaction,
    ):
        transaction.run(load_query("write/lock")).consume()
        waiter = pool.submit(query, load_query(waiting_query), batch=batch)
        wait_until(lambda: query(BLOCKED_QUERY), "the second writer to wait for the lock")
        transaction.run("MATCH (graph:Graph) SET graph.revision = graph.revision + 1").consume()
        transaction.commit()
        assert waiter.result()
    expected_writes = 2 if waiting_query == "write/lock" else 1
    assert query("MATCH (graph:Graph) RETURN graph.writes, graph.is_locked") == [[expected_writes, None]]

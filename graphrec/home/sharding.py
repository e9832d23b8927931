"""A home's graph as shards of players, each read by the worker that processes it."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from graphrec.cluster import Partitions, open_partitions
from graphrec.errors import InputError, UnavailableError
from graphrec.home.home import Home
from graphrec.progress import Progress
from graphrec.store.friends import FriendReader, has_friendships
from graphrec.store.graph import Graph
from graphrec.store.histories import HistoryTables
from graphrec.store.item_contents import read_contents
from graphrec.store.reads import Shard, compute_shards, read_shard
from graphrec.store.server import Address

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class ShardedGraph:
    """The shards of a graph, with their count and the function that reads one on a worker."""

    shards: Partitions[Shard]
    shard_count: int
    read_shard: Callable[[Shard], HistoryTables]
    progress: Progress
    call_with_graph: Callable[..., Any]
    """`call_with_graph(function, *arguments)` returns `function(graph, *arguments)`, on a worker too."""
    friend_reader: FriendReader | None
    """None if the graph has no friendships."""

    def map_partitions[Result, Value](
        self, partitions: Partitions[Value], function: Callable[[Value], Result], task: str
    ) -> Iterator[Result]:
        """Yield `function`'s result for each of `partitions`, one per shard, reporting progress as `task`."""
        self.progress(task, 0, self.shard_count)
        return partitions.map_values(function, lambda done: self.progress(task, done, self.shard_count))


@contextmanager
def open_sharded_graph(
    home: Home, spark: str | None, event_counts: Mapping[str, int] | None = None
) -> Iterator[ShardedGraph]:
    """Yield the graph's shards: on the Spark master `spark`, or in this process if it is None.

    With `event_counts`, by player id, they cover only those players.
    """
    shard_ranges = compute_shards(home.graph, event_counts)
    call_with_graph: Callable[..., Any] = partial(_call_with_graph, home.graph)
    address = home.graph.address
    with open_partitions(shard_ranges, spark) as partitions:
        if spark is not None:
            # A Neo4j on loopback is unreachable for an eavesdropper on the cluster's network.
            may_send_password = partitions.is_confidential or urlsplit(address.uri).hostname in _LOOPBACK_HOSTS
            password = address.password if may_send_password else None
            connection = (address.uri, address.username, password, home.settings.neo4j_database)
            call_with_graph = partial(_call_with_new_graph, *connection)
            home.content_reader.worker_reader = partial(call_with_graph, read_contents)
        read = partial(call_with_graph, read_shard)
        execute_read = partial(call_with_graph, Graph.execute_read)
        friend_reader = FriendReader(execute_read) if has_friendships(home.graph) else None
        yield ShardedGraph(partitions, len(shard_ranges), read, home.progress, call_with_graph, friend_reader)


def _call_with_graph[Result](
    graph: Graph, function: Callable[..., Result], *arguments: object, **keywords: object
) -> Result:
    return function(graph, *arguments, **keywords)


def _call_with_new_graph[Result](
    uri: str,
    username: str,
    password: str | None,
    database: str | None,
    function: Callable[..., Result],
    *arguments: object,
    **keywords: object,
) -> Result:
    """Return `function(graph, *arguments)` on a new connection. `password` defaults to the worker's NEO4J_PASSWORD."""
    if password is None:
        password = os.environ.get("NEO4J_PASSWORD")
    if password is None:
        raise InputError(
            "Spark's traffic is not encrypted, so the Neo4j password is not sent to its workers. Set NEO4J_PASSWORD "
            "in their environment, or turn on spark.authenticate and spark.network.crypto.enabled."
        )
    try:
        with closing(Graph(Address(uri, username, password), database=database)) as graph:
            return function(graph, *arguments, **keywords)
    except UnavailableError as error:
        raise UnavailableError(f"{error} Set NEO4J_URI to an address that Spark's workers can reach.") from None

"""Reading items' texts and embeddings on demand."""

from collections.abc import Callable, Sequence
from typing import Any

from graphrec.domain.contents import Content, ContentReader
from graphrec.domain.schema import ItemKey
from graphrec.store.graph import Graph
from graphrec.store.item_nodes import get_node_key


def read_contents(graph: Graph, column: str, keys: Sequence[ItemKey]) -> list[Content | None]:
    """Return the stored text or embedding in `column` of each of the items `keys`."""
    rows = graph.execute_read("read/item_contents", key=get_node_key(column), items=list(map(list, keys)))
    return [content for _, content in sorted(rows)]


class GraphContentReader:
    """The `ContentReader` of a home's catalogues. It is pickled as `worker_reader`, without its connection."""

    def __init__(self, get_graph: Callable[[], Graph]) -> None:
        self._get_graph = get_graph
        self.worker_reader: ContentReader | None = None
        """What this becomes in another process: a reader that opens its own connection."""

    def __call__(self, column: str, keys: Sequence[ItemKey]) -> list[Content | None]:
        """Return the result of `read_contents`."""
        return read_contents(self._get_graph(), column, keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_reader, (self.worker_reader,)


def _restore_reader(reader: ContentReader | None) -> ContentReader | None:
    return reader

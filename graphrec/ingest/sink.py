"""The destination of a load: the writer of its valid rows, and the directory for its rejected rows."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from graphrec.domain.schema import Writer
from graphrec.domain.source_names import SourceNames

type ErasureLookup = Callable[[Collection[str]], Mapping[str, int]]
"""Maps those of the given player ids that were erased to their erasure time, in UTC microseconds."""


@dataclass(frozen=True)
class IngestSink:
    """Where a load sends its valid rows and its rejected rows."""

    write: Writer
    rejects_directory: Path | None = None
    """If None, rejected rows are reported but not saved."""
    get_erasure_times: ErasureLookup = lambda player_ids: {}
    """Identifies erased players, whose rejected rows must not be saved. By default there are none."""
    get_source_names: Callable[[], SourceNames] = SourceNames
    """Returns the current translations of type words and game ids. By default there are only the built-in ones."""
    has_events: Callable[[], bool] = lambda: True
    """Returns True if the destination has events already. It is asked only if a load has nothing to learn from."""

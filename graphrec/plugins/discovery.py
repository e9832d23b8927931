"""Finding and importing plug-ins. Listing them reads package metadata, and imports none of them."""

import importlib
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from graphrec.learning.strategy_error import StrategyError
from graphrec.plugins.interface import Strategy

_ENTRY_POINT_GROUP = "graphrec.strategies"
_RESCAN_INTERVAL_SECONDS = 2


def list_entry_points() -> Mapping[str, Sequence[EntryPoint]]:
    """Return the installed entry points by name, in sorted order. Two packages may use one name."""
    return _scan_packages(tuple(sys.path))


def load_plugin(name: str) -> Strategy:
    """Import the plug-in `name`, and return an instance. Raise `StrategyError` if that is not possible."""
    if name not in list_entry_points():  # It may have been installed since this process started.
        _clear_package_cache(int(time.monotonic() // _RESCAN_INTERVAL_SECONDS))
    match list_entry_points().get(name, ()):
        case []:
            raise StrategyError(name, "its plug-in is not installed", "Install it, or run `graphrec train` to drop it.")
        case [entry_point]:
            with translate_plugin_errors(name, f"its plug-in cannot be loaded from {entry_point.value}"):
                plugin_class = entry_point.load()
                if not (isinstance(plugin_class, type) and issubclass(plugin_class, Strategy)):
                    raise TypeError("the entry point must name a subclass of graphrec.plugins.Strategy")
                return plugin_class()
        case candidates:
            targets = " and ".join(sorted(entry_point.value for entry_point in candidates))
            raise StrategyError(name, "several plug-ins have that name", f"Uninstall all but one of {targets}.")


@contextmanager
def translate_plugin_errors(name: str, cause: str) -> Iterator[None]:
    """Raise `StrategyError` with `cause` in place of any exception of the plug-in `name`, even `SystemExit`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        summary = traceback.format_exception_only(error)[-1].strip().partition("\n")[0][:300]
        raise StrategyError(name, cause, f"{summary} ({Path(frame.filename).name}, line {frame.lineno})") from error


@lru_cache(maxsize=1)
def _clear_package_cache(interval_index: int) -> None:
    """Clear the entry point cache once per `interval_index`, so that requests for a missing plug-in stay fast."""
    _scan_packages.cache_clear()
    importlib.invalidate_caches()


@lru_cache(maxsize=1)
def _scan_packages(search_path: tuple[str, ...]) -> Mapping[str, Sequence[EntryPoint]]:
    """Return the entry points by name. `search_path` is only the cache key."""
    entry_points_by_name = defaultdict(list)
    for entry_point in entry_points(group=_ENTRY_POINT_GROUP):
        entry_points_by_name[entry_point.name].append(entry_point)
    return dict(sorted(entry_points_by_name.items()))

"""The background thread that applies edits made in Cypher to a process's caches."""

import logging
import threading
import weakref
from collections.abc import Callable

from graphrec.errors import GraphrecError

log = logging.getLogger(__name__)

CHECK_INTERVAL_SECONDS = 15.0
"""The wait between two checks. An edit takes effect within this time plus that of two catalogue comparisons."""


def start_edit_checks(read_edits: Callable[[], None]) -> threading.Event:
    """Call the bound method `read_edits` periodically, until the returned event is set or its object is collected."""
    stop_event = threading.Event()
    get_method = weakref.WeakMethod(read_edits)

    def check_periodically() -> None:
        while not stop_event.wait(CHECK_INTERVAL_SECONDS) and (method := get_method()):
            try:
                method()
            except GraphrecError as error:  # Requests report a Neo4j that fails, and the next check tries again.
                log.debug("the check for edits in Cypher failed: %s", error)
            except Exception:
                log.exception("background work failed", extra={"work": "edit-checks"})
            del method

    threading.Thread(target=check_periodically, name="graphrec-edit-checks", daemon=True).start()
    return stop_event

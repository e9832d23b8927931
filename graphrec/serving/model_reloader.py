"""Which version of the model serves requests, and how a newly promoted version replaces it."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import BaseFileLock

from graphrec.errors import UnavailableError
from graphrec.home.home import Home
from graphrec.periodic import start_periodic_task
from graphrec.request_types import EMPTY_VISITOR_RECORDS, RankingQuery
from graphrec.serving.context import RequestContext, ServingSnapshot
from graphrec.serving.model_cache import ModelCache

log = logging.getLogger(__name__)

_RECHECK_INTERVAL_SECONDS = 1.0
_POLL_INTERVAL_SECONDS = 0.1
_WARM_UP_LIST_LENGTH = 10


class ModelReloader:
    """Keeps a `ModelCache` for the serving version. `migrate_model` retrains that version if it is outdated."""

    def __init__(self, home: Home, migrate_model: Callable[[], object]) -> None:
        self._home = home
        self._migrate_model: Callable[[], object] | None = migrate_model
        self._model_cache = ModelCache.from_home(home, None)
        self._lease: BaseFileLock | None = None
        self._damaged_number: int | None = None
        self._failed_migration_number: int | None = None
        self._cached_selection: tuple[bytes | None, float, int | None] = (None, 0.0, None)

    def get_model_cache(self, needs_model: bool) -> ModelCache:
        """Return the cache of the serving version. With `needs_model`, an outdated version is first migrated, once."""
        model_cache = self._refresh_model_cache()
        is_migration_due = model_cache.is_outdated and model_cache.stored_number != self._failed_migration_number
        if is_migration_due and needs_model and self._migrate_model:
            self._migrate_model()
            model_cache = self._refresh_model_cache()
            if model_cache.is_outdated:
                self._failed_migration_number = model_cache.stored_number
        return model_cache

    def disable_migration(self) -> None:
        """Never migrate in the calling thread from now on. A server leaves that to its retraining process."""
        self._migrate_model = None

    @contextmanager
    def reload_in_background(self) -> Iterator[None]:
        """Poll for a new version on a thread. It serves once it is warmed up, and never if it fails to load."""
        self._lease = self._home.models.acquire_lease(self._refresh_model_cache().stored_number)
        try:
            with start_periodic_task(self._reload_model, _POLL_INTERVAL_SECONDS, "models"):
                yield
        finally:
            self._lease.release()
            self._lease = None

    def warm_up_models(self, model_cache: ModelCache) -> None:
        """Load, bind and run each catalogue's default strategy and similar items, and each strategy that was used."""
        from graphrec.serving.store_page import find_similar_items  # Only a server needs it at startup.

        catalogue = self._home.live_catalogue.latest_catalogue
        snapshot = ServingSnapshot(catalogue, model_cache, self._home.settings, write_count=None)
        games = (None, *catalogue.games_with_props)
        default_strategies = [(game, "default") for game in games]
        used_strategies = [
            (game, strategy)
            for game, strategy in self._model_cache.list_used_strategies()
            if game in games and model_cache.has_model(game, strategy)
        ]
        for game, strategy in dict.fromkeys([*default_strategies, *used_strategies]):
            context = RequestContext(snapshot, EMPTY_VISITOR_RECORDS.to_arrays(), RankingQuery(game, strategy))
            context.rank_items(_WARM_UP_LIST_LENGTH).build_offers(0, _WARM_UP_LIST_LENGTH)
            if strategy == "default" and len(context.items):
                find_similar_items(context, 0, _WARM_UP_LIST_LENGTH)

    def _refresh_model_cache(self) -> ModelCache:
        """Switch to the serving version at once, unless the background thread does that."""
        if self._lease is None:
            number = self._get_serving_number()
            if number != self._model_cache.stored_number:
                self._model_cache = ModelCache.from_home(self._home, number)
        return self._model_cache

    def _get_serving_number(self) -> int | None:
        """Read the pointer on every call, but check the version's files for damage at most once a second."""
        pointer = self._home.models.read_pointer()
        cached_pointer, expiry_time, number = self._cached_selection
        if pointer != cached_pointer or time.monotonic() >= expiry_time:
            number = self._home.models.get_serving_number()
            self._cached_selection = (pointer, time.monotonic() + _RECHECK_INTERVAL_SECONDS, number)
        return number

    def _reload_model(self) -> None:
        number = self._get_serving_number()
        is_damaged = number is not None and number == self._damaged_number
        if self._lease is None or number == self._model_cache.stored_number or is_damaged:
            return
        try:
            model_cache = ModelCache.from_home(self._home, number)
            self.warm_up_models(model_cache)
        except UnavailableError:  # The warm-up may read descriptions from Neo4j. The next poll tries again.
            raise
        except Exception:
            self._damaged_number = number
            log.exception("model refused", extra={"model": number, "serving": self._model_cache.number})
            return
        previous_lease = self._lease
        self._lease = self._home.models.acquire_lease(number)
        self._model_cache = model_cache
        previous_lease.release()
        log.info("model serving", extra={"model": model_cache.number})

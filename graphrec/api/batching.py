"""Calls to the engine from the event loop, with request batching and detection of an unresponsive Neo4j."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

from graphrec.api.batch_queue import BatchQueue
from graphrec.engine import Engine
from graphrec.errors import DiskFullError, GraphrecError, UnavailableError, translate_disk_full
from graphrec.request_types import RecommendationRequest, Recommendations
from graphrec.serving.tasks import DeferredResult, ListTask, ServingTask
from graphrec.store.graph import disable_queries

_MAX_BATCH_SIZE = 64
_PROBE_DELAY_SECONDS = 0.4
"""The interval at which Neo4j is probed while a call is unfinished."""
_PROBE_TIMEOUT_SECONDS = 1.2


class RequestBatcher:
    """Runs engine calls on thread pools, and processes concurrent serving tasks as one batch."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._worker_pool = ThreadPoolExecutor(32, "graphrec-work")
        self._scoring_pool = ThreadPoolExecutor(2, "graphrec-score")  # One for the batch, and one for the probe.
        self._task_queue = BatchQueue[ServingTask[Any], Any](
            engine.serving.run_tasks, self._scoring_pool, _MAX_BATCH_SIZE
        )
        self._queues: dict[object, BatchQueue[Any, Any]] = {}
        self._probe: asyncio.Future[bool] | None = None
        self._probe_deadline = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in (self._worker_pool, self._scoring_pool):
            pool.shutdown(cancel_futures=True)

    async def run_in_thread[**Arguments, Result](
        self, function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Return the result of calling `function` on a worker thread."""
        return await self.await_result(self._submit_task(self._worker_pool, partial(function, *args, **kwargs)))

    def get_queue[Input, Output](
        self, process_batch: Callable[[Engine, list[Input]], Sequence[Output | Exception]], max_batch_size: int
    ) -> BatchQueue[Input, Output]:
        """Return the one queue of `process_batch`, whose batches run on a worker thread."""
        if process_batch not in self._queues:
            bound_function = partial(process_batch, self.engine)
            self._queues[process_batch] = BatchQueue(bound_function, self._worker_pool, max_batch_size)
        return self._queues[process_batch]

    async def recommend_items(self, request: RecommendationRequest) -> Recommendations:
        """Return the list for `request`. A visitor gets one even if Neo4j is unavailable.

        That retry uses the event loop's default executor, since every worker thread may be blocked on Neo4j.
        """
        task = ListTask(request)
        try:
            return await self.run_task(task)
        except UnavailableError:
            if request.player is not None:
                raise
        with disable_queries():
            return await asyncio.to_thread(self.engine.serving.run_task, task)

    async def run_task[Result](self, task: ServingTask[Result]) -> Result:
        """Return the result of `task`, computed in a batch. What would delay that batch runs on a worker thread."""
        serving, strategy = self.engine.serving, task.request.query.strategy
        if strategy != "default" and serving.get_model_cache().is_cypher_strategy(strategy):
            return await self.run_in_thread(serving.run_task, task)
        result: Result | DeferredResult[Result] = await self.await_result(self._task_queue.submit_input(task))
        return await self.run_in_thread(result.compute_result) if isinstance(result, DeferredResult) else result

    async def is_ready(self) -> bool:
        """Return True if Neo4j responds within the probe timeout. Concurrent callers share one query."""
        if self._probe is None or self._probe.done():
            self._probe = self._submit_task(self._scoring_pool, self.engine.home.ping_database)
            self._probe_deadline = time.monotonic() + _PROBE_TIMEOUT_SECONDS
        probe = self._probe
        await asyncio.wait([probe], timeout=max(self._probe_deadline - time.monotonic(), 0))
        return probe.done() and probe.result()

    def build_unavailable_error(self) -> GraphrecError:
        """Return the error for a failed probe. It names no path or host, since the caller may have no key."""
        return DiskFullError() if self.engine.home.is_disk_full else UnavailableError("Neo4j does not answer.")

    async def await_result[Result](self, future: asyncio.Future[Result]) -> Result:
        """Return the result of `future`. There is no timeout, but a failed Neo4j probe raises `UnavailableError`."""
        try:
            while True:
                completed, _ = await asyncio.wait([future], timeout=_PROBE_DELAY_SECONDS)
                if completed:
                    break
                if not (await self.is_ready() or future.done()):
                    raise self.build_unavailable_error()
            with translate_disk_full():
                return future.result()
        finally:
            future.cancel()

    @staticmethod
    def _submit_task[Result](pool: ThreadPoolExecutor, function: Callable[[], Result]) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(pool, function)

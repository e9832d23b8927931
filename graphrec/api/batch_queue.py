"""A queue in which calls that wait on the event loop share one run of a function."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial


class BatchQueue[Input, Output]:
    """Runs one batch at a time. The inputs that arrive in the meantime form the next, so none waits for a timer.

    Two concurrent batches would each be half the size, and would contend for the GIL.
    """

    def __init__(
        self,
        process_batch: Callable[[list[Input]], Sequence[Output | Exception]],
        executor: Executor,
        max_batch_size: int,
    ) -> None:
        """`process_batch` runs on `executor`, and returns each input's output or error. If it raises, all fail."""
        self._process_batch, self._executor, self._max_batch_size = process_batch, executor, max_batch_size
        self._pending: list[tuple[Input, asyncio.Future[Output]]] = []
        self._is_running = False

    def submit_input(self, value: Input) -> asyncio.Future[Output]:
        """Return the future output for `value`. Cancelling it before its batch starts withdraws `value`."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Output] = loop.create_future()
        self._pending.append((value, future))
        if len(self._pending) == 1:  # Deferred, so that requests read in the same loop iteration join the batch.
            loop.call_soon(self._dispatch_batch)
        return future

    def _dispatch_batch(self) -> None:
        self._pending = [(value, future) for value, future in self._pending if not future.done()]
        if self._pending and not self._is_running:
            values, futures = zip(*self._pending[: self._max_batch_size], strict=True)
            del self._pending[: self._max_batch_size]
            self._is_running = True
            batch_future = asyncio.get_running_loop().run_in_executor(self._executor, self._process_batch, list(values))
            batch_future.add_done_callback(partial(self._deliver_outputs, futures))

    def _deliver_outputs(
        self, futures: Sequence[asyncio.Future[Output]], batch_future: asyncio.Future[Sequence[Output | Exception]]
    ) -> None:
        """Dispatch the next batch, then resolve each of `futures` with its output or error."""
        self._is_running = False
        if batch_future.cancelled():
            return
        self._dispatch_batch()
        batch_error = batch_future.exception()
        outputs = [batch_error] * len(futures) if batch_error else batch_future.result()
        for future, output in zip(futures, outputs, strict=True):
            if future.done():
                continue
            if isinstance(output, BaseException):
                future.set_exception(output)
            else:
                future.set_result(output)

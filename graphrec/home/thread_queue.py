"""A queue in which threads that wait at the same time share one run of a function."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from graphrec.errors import UnavailableError


class ThreadBatchQueue:
    """Runs one batch at a time, on the thread of one of its callers, so a lone caller waits for nothing."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._pending: dict[Future[Any], Any] = {}
        self._is_running = False

    def process_input[Input, Output](
        self, value: Input, process_batch: Callable[[list[Input]], Sequence[Output | Exception]]
    ) -> Output:
        """Return the output, or raise the error, that `process_batch` gives `value`. All callers pass an equal one."""
        future = Future[Output]()
        with self._condition:
            self._pending[future] = value
            try:
                self._condition.wait_for(lambda: future.done() or not self._is_running)
            except BaseException:
                self._pending.pop(future, None)
                raise
            if future.done():
                return future.result()
            batch, self._pending, self._is_running = self._pending, {}, True
        outputs: Sequence[Output | Exception] = [UnavailableError("The shared call was interrupted.")] * len(batch)
        try:
            outputs = process_batch(list(batch.values()))
        except Exception as error:
            outputs = [error] * len(batch)
        finally:
            with self._condition:
                for waiting, output in zip(batch, outputs, strict=True):
                    if isinstance(output, Exception):
                        waiting.set_exception(output)
                    else:
                        waiting.set_result(output)
                self._is_running = False
                self._condition.notify_all()
        return future.result()

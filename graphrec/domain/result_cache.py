"""Values that are derived from an object by functions of other modules, and live as long as that object."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, Self


class ResultCache:
    """A mixin that caches the results of functions of the instance."""

    def compute_once[Result, *Arguments](
        self, function: Callable[[Self, *Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """Return `function(self, *arguments)`, which is evaluated once for equal arguments. Its callers share it."""
        key = (function, *arguments)
        if key not in self._results:
            self._results[key] = function(self, *arguments)
        result: Result = self._results[key]
        return result

    @cached_property
    def _results(self) -> dict[Hashable, Any]:
        return {}

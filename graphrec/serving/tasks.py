"""The kinds of work on one player that share a read of the graph, and within a catalogue one `RequestContext`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from graphrec.domain.plans import PurchasePlan, build_purchase_plan
from graphrec.domain.player_prices import get_player_prices
from graphrec.request_types import RecommendationRequest, Recommendations
from graphrec.serving.context import RequestContext
from graphrec.serving.responses import rank_requests

if TYPE_CHECKING:
    from graphrec.games.profile import PlayerProfile

type PolicyScope = Literal["none", "campaigns", "holdout", "dry_run", "experiments"]
"""What applies to a request besides the settings.

"holdout" adds the global holdout to the campaigns, and "experiments" adds the arms too. Both enrol the player. A
"dry_run" is "experiments" without enrolment.
"""


@dataclass(frozen=True)
class DeferredResult[Result]:
    """The rest of a task that would delay its batch. A server calls `compute_result` on another thread."""

    compute_result: Callable[[], Result]


@dataclass(frozen=True)
class ServingTask[Result](ABC):
    """One caller's request, and what to compute for it."""

    request: RecommendationRequest
    policy_scope: ClassVar[PolicyScope] = "none"
    needs_model: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def compute_results(
        cls, context: RequestContext, tasks: Sequence[Self]
    ) -> Sequence[Result | DeferredResult[Result]]:
        """Return the result of each of `tasks`, which are the rows of `context`."""

    def compute_result(self, context: RequestContext) -> Result:
        """Return the result for the only row of `context`, with nothing deferred."""
        [result] = self.compute_results(context, [self])
        return result.compute_result() if isinstance(result, DeferredResult) else result


@dataclass(frozen=True)
class ListTask(ServingTask[Recommendations]):
    """The list of a player or a visitor."""

    policy_scope = "experiments"
    needs_model = True

    @classmethod
    def compute_results(cls, context: RequestContext, tasks: Sequence[Self]) -> list[Recommendations]:
        """Return the lists."""
        return rank_requests(context)


@dataclass(frozen=True)
class PlanTask(ServingTask[PurchasePlan]):
    """What a player lacks for `prop`. With `public_only`, a hidden or unreleased prop is unknown or left out."""

    prop: str
    public_only: bool = False

    @classmethod
    def compute_results(cls, context: RequestContext, tasks: Sequence[Self]) -> list[PurchasePlan]:
        """Return the plans."""
        items, players = context.items, context.players
        targets = [items.get_index(task.prop, public_only=task.public_only) for task in tasks]
        holdings = players.holdings.toarray()
        return [
            build_purchase_plan(
                items, holdings[row], targets[row], context.now, task.public_only, get_player_prices(players, row)
            )
            for row, task in enumerate(tasks)
        ]


@dataclass(frozen=True)
class PortraitTask(ServingTask["PlayerProfile"]):
    """A player's preferred tags, spending level, region and activity."""

    @classmethod
    def compute_results(cls, context: RequestContext, tasks: Sequence[Self]) -> list[PlayerProfile]:
        """Return the portraits."""
        from graphrec.games.profile import build_player_profiles

        return build_player_profiles(context.players)

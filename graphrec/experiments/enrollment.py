"""Assigns requests to the global holdout and to the arms of running experiments, and records each player's entry."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from math import inf
from typing import NamedTuple

from graphrec.domain.catalogue import Catalogue
from graphrec.domain.player_conditions import PlayerConditions, match_player_conditions, parse_player_conditions
from graphrec.domain.player_fields import PlayerFields
from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import UnavailableError
from graphrec.experiments.assignment import AssignmentPolicy
from graphrec.experiments.config import Experiment, parse_experiments
from graphrec.experiments.holdout import HOLDOUT_NAME, Holdout, HoldoutSchedule, compute_holdout_value
from graphrec.experiments.overrides import OWN_SHOP, Overrides
from graphrec.home.home import Home
from graphrec.periodic import start_periodic_task
from graphrec.request_types import RecommendationRequest
from graphrec.store.experiments import ExperimentEntry, FirstEntry, read_definitions, read_first_entries, write_entries
from graphrec.store.graph import Revision
from graphrec.store.history_cache import StoredPlayer

_MAX_CACHED_ENTRIES = 200_000
"""How many enrollments a process caches to avoid duplicate writes, which are harmless but take time."""


@dataclass(frozen=True)
class ArmAssignment:
    """The names of a request's experiment and arm, which are None in the global holdout, and what they override."""

    experiment: str | None
    arm: str | None
    overrides: Overrides = field(compare=False)

    @property
    def is_holdout(self) -> bool:
        """Whether the player is in the global holdout."""
        return self.experiment is None


HOLDOUT_ASSIGNMENT = ArmAssignment(None, None, Overrides({"strategy": OWN_SHOP}, {}, {}))


class _RunningExperiment(NamedTuple):
    experiment: Experiment
    policy: AssignmentPolicy
    conditions: PlayerConditions


class _Definitions(NamedTuple):
    revision: Revision | None
    experiments_by_game: Mapping[str | None, Sequence[_RunningExperiment]]
    """Those with the most conditions first, and then the oldest."""
    holdout: HoldoutSchedule


class _PlayerRequest(NamedTuple):
    """A request that names a player, with its time in microseconds and what the graph has of that player."""

    request: RecommendationRequest
    player: str
    now: int
    stored: StoredPlayer


class ExperimentEnrollment:
    """One process's view of the holdout and the running experiments, with a queue of enrollments to write."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._definitions = _Definitions(None, {}, HoldoutSchedule(Holdout(0, ())))
        self._first_entry_times: dict[int, int] = {}
        self._pending: list[tuple[str, ExperimentEntry]] = []
        self._queue_lock = threading.Lock()
        self._write_lock = threading.Lock()
        self._is_background_active = False

    def refresh_experiments(self, revision: Revision) -> None:
        """Reload the holdout and the running experiments if `revision` is new. A change to them changes it."""
        if revision != self._definitions.revision:
            stored = read_definitions(self._home.graph.execute_read)
            by_game = defaultdict(list)
            for experiment in sorted(parse_experiments(stored), key=lambda experiment: -len(experiment.conditions)):
                if experiment.stopped is None:
                    conditions = parse_player_conditions(experiment.conditions)
                    by_game[experiment.game].append(_RunningExperiment(experiment, experiment.assignment, conditions))
            holdout = HoldoutSchedule(Holdout.from_changes(stored.holdout_changes))
            self._definitions = _Definitions(revision, by_game, holdout)
            with self._queue_lock:
                self._first_entry_times = {}
                for name, entry in self._pending[:]:
                    self._cache_entry(name, entry)

    def assign_requests(
        self,
        requests: Sequence[RecommendationRequest],
        players: Mapping[str, StoredPlayer],
        fields: PlayerFields,
        enrolls: bool = True,
    ) -> list[ArmAssignment | None]:
        """Return each request's assignment, or None if it has none. With `enrolls`, queue the entries.

        A request goes to the holdout, or else to the experiment that its player entered first, or else to the first
        whose conditions they meet. `fields` has one row for each request.
        """
        assignments: list[ArmAssignment | None] = [None] * len(requests)
        definitions = self._definitions
        if not definitions.experiments_by_game and not definitions.holdout:
            return assignments
        undecided = []
        for index, request in enumerate(requests):
            if (player_request := _bind_request(request, players)) is None:
                continue
            if self._check_holdout(player_request, enrolls):
                assignments[index] = HOLDOUT_ASSIGNMENT
            elif candidates := _list_candidates(definitions, player_request, fields.catalogue):
                first, *others = candidates
                if others or (first.conditions and self._get_cached_time(first, player_request) > player_request.now):
                    undecided.append((index, player_request, candidates))
                else:
                    assignments[index] = self._assign_arm(first, player_request, enrolls)

        player_ids = list({player_request.player for _, player_request, _ in undecided})
        names = list({running.policy.name for *_, candidates in undecided for running in candidates})
        stored_entries = read_first_entries(self._home.graph, player_ids, names)
        match_players = cache(lambda conditions: match_player_conditions(conditions, fields))
        for index, player_request, candidates in undecided:
            running = self._find_entered(candidates, player_request, stored_entries)
            if running is None:
                running = next((each for each in candidates if match_players(each.conditions)[index]), None)
            if running is not None:
                assignments[index] = self._assign_arm(running, player_request, enrolls)
        return assignments

    def assign_holdout(
        self, request: RecommendationRequest, players: Mapping[str, StoredPlayer]
    ) -> ArmAssignment | None:
        """Return `HOLDOUT_ASSIGNMENT` if the request's player is in the global holdout, and queue their entry."""
        if not self._definitions.holdout or (player_request := _bind_request(request, players)) is None:
            return None
        return HOLDOUT_ASSIGNMENT if self._check_holdout(player_request, enrolls=True) else None

    def flush_if_synchronous(self) -> None:
        """Write the queued enrollments, unless a background task is doing so."""
        if self._pending and not self._is_background_active:
            self.flush_entries()

    def flush_entries(self) -> None:
        """Write the queued enrollments. If the write fails, they stay queued for the next call."""
        with self._write_lock:
            pending = self._pending[:]
            by_experiment = defaultdict(list)
            for name, entry in pending:
                by_experiment[name].append(entry)
            if pending:
                write_entries(self._home.graph, by_experiment)
                del self._pending[: len(pending)]

    @contextmanager
    def flush_in_background(self) -> Iterator[None]:
        """Write enrollments from a background thread every 0.5 s while the context is open, and once on exit."""
        self._is_background_active = True
        try:
            with start_periodic_task(self.flush_entries, 0.5, "entries"):
                yield
        finally:
            self._is_background_active = False
            with suppress(UnavailableError):
                self.flush_entries()

    def _check_holdout(self, player_request: _PlayerRequest, enrolls: bool) -> bool:
        """Every player enters, held out or not, so that a guest's status outlasts signing in."""
        fraction = self._definitions.holdout.get_fraction(player_request.now)
        if not fraction:
            return False
        entrant = self._get_entrant(HOLDOUT_NAME, player_request)
        if enrolls:
            self._enqueue_entry(HOLDOUT_NAME, ExperimentEntry(entrant, 0, player_request.now, None, None))
        return compute_holdout_value(entrant) < fraction

    def _find_entered(
        self,
        candidates: Sequence[_RunningExperiment],
        player_request: _PlayerRequest,
        stored_entries: Mapping[str, Mapping[str, FirstEntry]],
    ) -> _RunningExperiment | None:
        """Return the candidate that the player entered first, or None if they had entered none by the request."""

        def get_entry_time(running: _RunningExperiment) -> float:
            stored = stored_entries[running.policy.name].get(player_request.player)
            return min(self._get_cached_time(running, player_request), stored.time if stored else inf)

        earliest = min(candidates, key=get_entry_time)
        return earliest if get_entry_time(earliest) <= player_request.now else None

    def _assign_arm(self, running: _RunningExperiment, player_request: _PlayerRequest, enrolls: bool) -> ArmAssignment:
        request, _, now, stored = player_request
        policy = running.policy
        entrant = self._get_entrant(policy.name, player_request)
        if enrolls:
            profile = {**stored.profile, **request.profile}
            day = policy.get_day_index(now)
            entry = ExperimentEntry(entrant, day, now, profile.get("country"), profile.get("platform"))
            self._enqueue_entry(policy.name, entry)
        arm = running.experiment.arms[policy.get_arm_index(entrant, now)]
        return ArmAssignment(policy.name, arm.name, arm)

    def _get_entrant(self, name: str, player_request: _PlayerRequest) -> str:
        """Return the id that decides the player's assignment in `name`: the first that entered, or the account's."""
        group = player_request.stored.alias_group
        if group is None:
            return player_request.player
        if name in group.first_entrants:
            return group.first_entrants[name]
        # The guest's entry may still be queued.
        time, entrant = min((self._first_entry_times.get(hash((name, id, 0)), inf), id) for id in group.ids)
        return group.ids[0] if time == inf else entrant

    def _get_cached_time(self, running: _RunningExperiment, player_request: _PlayerRequest) -> float:
        """Return the time of an entry that this process made for the player, or infinity if it knows of none."""
        name, day = running.policy.name, running.policy.get_day_index(player_request.now)
        return self._first_entry_times.get(hash((name, self._get_entrant(name, player_request), day)), inf)

    def _enqueue_entry(self, name: str, entry: ExperimentEntry) -> None:
        with self._queue_lock:
            if self._cache_entry(name, entry):
                self._pending.append((name, entry))

    def _cache_entry(self, name: str, entry: ExperimentEntry) -> bool:
        """Cache the time of `entry` and return True, unless an equal or earlier one is cached."""
        key = hash((name, entry.player, entry.day))
        if entry.time >= self._first_entry_times.get(key, inf):
            return False
        if len(self._first_entry_times) >= _MAX_CACHED_ENTRIES:
            self._first_entry_times = {}
        self._first_entry_times[key] = entry.time
        return True


def _bind_request(request: RecommendationRequest, players: Mapping[str, StoredPlayer]) -> _PlayerRequest | None:
    """Return None for a request that names no player."""
    if request.player is None:
        return None
    now = get_timestamp() if request.query.now is None else request.query.now
    return _PlayerRequest(request, request.player, now, players[request.player])


def _list_candidates(
    definitions: _Definitions, player_request: _PlayerRequest, catalogue: Catalogue
) -> list[_RunningExperiment]:
    """Return the experiments that cover the request's catalogue, placement and time. A named strategy has none."""
    query = player_request.request.query
    if query.strategy != "default":
        return []
    return [
        running
        for running in definitions.experiments_by_game.get(
            query.game and catalogue.aliases.get(query.game, query.game), ()
        )
        if running.policy.started <= player_request.now and running.experiment.covers_placement(query.placement)
    ]

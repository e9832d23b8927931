"""Reads the data of an experiment's analysis from the graph, one chunk of players at a time."""

from dataclasses import replace
from itertools import compress

import numpy as np
import orjson

from graphrec.domain.arrays import Floats, Mask
from graphrec.domain.catalogue import Catalogue
from graphrec.domain.countries import normalize_country
from graphrec.domain.durations import DAY
from graphrec.domain.history import History
from graphrec.domain.items import Items
from graphrec.domain.player_conditions import match_player_conditions, parse_player_conditions
from graphrec.domain.player_fields import PlayerFields
from graphrec.domain.vocabulary import CategoricalColumn
from graphrec.experiments.analysis import ExperimentData
from graphrec.experiments.config import Experiment
from graphrec.experiments.holdout import HoldoutSchedule
from graphrec.experiments.holdout_reads import read_holdout, read_holdout_filter, read_holdout_values
from graphrec.experiments.left_out import LeftOutCounter, LeftOutEvents
from graphrec.experiments.outcomes import Outcomes, Windows
from graphrec.experiments.results import PowerEstimate
from graphrec.experiments.statistics import RatioSample, compute_power, simulate_windows
from graphrec.home.home import Home
from graphrec.store.experiments import ExperimentEntry, read_entrants
from graphrec.store.histories import HistoryArrays
from graphrec.store.reads import read_history_chunks


def load_experiment_data(
    home: Home, experiment: Experiment, until: int
) -> tuple[ExperimentData, tuple[LeftOutEvents, ...]]:
    """Return the enrollments of `experiment` with their outcomes up to `until`, and the events that are left out.

    `until` is in microseconds. An enrollment is left out if a change of the global holdout took its player in before
    its window ended.
    """
    schedule = HoldoutSchedule(read_holdout(home.graph))
    assignment = experiment.assignment
    tested, others = _split_catalogues(home.get_catalogue(), experiment.game)
    entries: list[ExperimentEntry] = []
    outcomes = []
    left_out = LeftOutCounter(assignment, until)
    for log, chunk_entries in read_entrants(home.graph, experiment.name):
        window_ends = ((entry, assignment.get_window_end(entry.time, until)) for entry in chunk_entries)
        counted = [(entry, end) for entry, end in window_ends if end]
        starts, ends = np.array([(entry.time, end) for entry, end in counted], dtype=np.int64).reshape(-1, 2).T
        player_ids = [entry.player for entry, _ in counted]
        fractions = schedule.get_max_fractions(starts, ends)
        is_kept = fractions <= (read_holdout_values(home.graph, player_ids) if fractions.any() else 0)
        player_indices = log.events.player.vocabulary.find_indices(player_ids)
        windows, held_out_windows = (
            Windows(player_indices[mask], starts[mask], ends[mask]) for mask in (is_kept, ~is_kept)
        )
        outcomes.append(Outcomes.from_events(log.events, windows, tested, others, log.profiles))
        left_out.add_events(log.events, windows, held_out_windows)
        left_out.add_unconverted(int(outcomes[-1].unconverted_counts.sum()))
        entries += (entry for entry, _ in compress(counted, is_kept))
    experiment_data = ExperimentData(
        assignment,
        arms=[arm.name for arm in experiment.arms],
        arm=np.array([assignment.get_arm_index(entry.player, entry.time) for entry in entries], dtype=np.int64),
        day=np.array([entry.day for entry in entries], dtype=np.int64),
        player_attributes={
            "platform": CategoricalColumn.from_values(entry.platform for entry in entries),
            "country": CategoricalColumn.from_values(entry.country for entry in entries).map_values(normalize_country),
        },
        outcomes=Outcomes.concatenate_parts(outcomes),
    )
    return experiment_data, left_out.list_counts()


def read_planned_size(home: Home, experiment: Experiment) -> PowerEstimate:
    """Return the power estimate as of the start of `experiment`. One that is not stored is computed and stored."""
    if stored_json := home.graph.execute_read("experiments/power", name=experiment.name)[0][0]:
        return PowerEstimate(**orjson.loads(stored_json))
    power = estimate_power(home, experiment)
    home.graph.execute_unlocked_write("experiments/set_power", name=experiment.name, power=format_power(power))
    return power


def format_power(power: PowerEstimate) -> str:
    """Return `power` as the JSON that is stored with its experiment."""
    return orjson.dumps(power).decode()


def estimate_power(home: Home, experiment: Experiment) -> PowerEstimate:
    """Estimate the sample size that `experiment` needs.

    It uses the two weeks up to the tested catalogue's latest event, so that an old log also works. Only players
    outside the global holdout who met the conditions when they were first active in those weeks count.
    """
    assignment = experiment.assignment
    catalogue = home.get_catalogue()
    tested, others = _split_catalogues(catalogue, experiment.game)
    holdout = read_holdout_filter(home.graph, assignment.started)
    games = tested.game and tested.list_source_ids(tested.game)
    latest = home.graph.execute_read("read/latest_time", now=assignment.started, games=games)[0][0]
    is_days_design = assignment.design == "days"
    end = (latest or 0) // DAY * DAY if is_days_design else (latest or 0) + 1
    revenue: list[Floats] = [np.empty(0)]
    days = [np.empty(0, dtype=np.int64)]
    player_count = 0
    for tables in read_history_chunks(home.graph, home.progress, "Estimating the players needed"):
        histories = tables.to_arrays()
        events = histories.events
        windows, day = simulate_windows(History.from_events(events, tested).events, assignment, end)
        would_enter = _match_entry_conditions(experiment, histories, windows, tested, catalogue)
        if holdout:
            would_enter &= ~holdout.find_held_out(events.player.vocabulary)
        is_kept = would_enter[windows.player]
        revenue.append(Outcomes.from_events(events, windows, tested, others, histories.profiles).revenue[is_kept])
        days.append(day[is_kept])
        player_count += len(np.unique(windows.player[is_kept]))
    window_revenue = np.concatenate(revenue)
    units = np.concatenate(days) if is_days_design else np.arange(len(window_revenue))
    sample = RatioSample.from_rows(units, window_revenue, np.ones(len(window_revenue)))
    return compute_power(sample, player_count, assignment, experiment.lift)


def _match_entry_conditions(
    experiment: Experiment, histories: HistoryArrays, windows: Windows, tested: Items, catalogue: Catalogue
) -> Mask:
    """Return [players]: True for those who met the experiment's conditions just before their first window."""
    events = histories.events
    if not experiment.conditions:
        return np.ones(len(events.player.vocabulary), dtype=bool)
    entry_times = np.full(len(events.player.vocabulary), windows.start.max(initial=0))
    np.minimum.at(entry_times, windows.player, windows.start)
    earlier_events = events.select_rows(np.flatnonzero(events.time < entry_times[events.player.codes]))
    players = replace(replace(histories, events=earlier_events).to_players(tested, None), now=entry_times)
    fields = PlayerFields(players, earlier_events, catalogue)
    return match_player_conditions(parse_player_conditions(experiment.conditions), fields)


def _split_catalogues(catalogue: Catalogue, game: str | None) -> tuple[Items, list[Items]]:
    """Return the tested catalogue, and all the others."""
    props_by_game = {id: items for id in catalogue.games_with_props if (items := catalogue.get_props(id)) is not None}
    if game is None:
        return catalogue.games, list(props_by_game.values())
    tested = props_by_game.pop(catalogue.aliases.get(game, game), Items([], game=game))
    return tested, [catalogue.games, *props_by_game.values()]

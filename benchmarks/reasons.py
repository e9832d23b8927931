"""Whether the default's reasons for props are varied, name the planted cause, and have a cause that raises the score.

    GRAPHREC_DATA=... python -m benchmarks.reasons [variety] [planted] [removal]

variety: on the lol data set, the share of top-five offers whose last reason is the commonest sentence. At most 25%.
planted: on simulated games, the share of top-five offers with a planted cause whose reasons name it. At least 80%.
    In the role-playing game, that is the prop that counters the player's latest encounter, unless they have bought it
    since. In the puzzle shop, it is every prop in the category of the player's latest trigger. The players come from
    another seed than the model's.
removal: on the role-playing game, by code, the share of top-five reasons for which the served score falls when the
    cause's events are deleted from the history.
"""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from benchmarks.homes import open_data_set
from graphrec import simulator
from graphrec.domain.arrays import Ints
from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason
from graphrec.learning.batch_reasons import explain_items
from graphrec.learning.strategy import Scorer
from graphrec.simulator import puzzle_shop, rpg_props
from graphrec.simulator.tables import make_slug
from graphrec.strategies import TrainingOptions, fit_strategies
from tests.support.replay import build_players

LIST_LENGTH = 5
SEEDS = (10, 11, 12)
_TEST_SEED_OFFSET = 100
_BATCH_SIZE = 500
_REMOVAL_PLAYER_COUNT = 150
_COUNTERS = {(type, subject): make_slug(prop) for type, subject, _, prop, _ in rpg_props.ENCOUNTERS}
_TRIGGER_CATEGORIES = {
    "out_of_lives": "lives",
    "out_of_moves": "moves",
    "board_stuck": "boosters",
    "out_of_coins": "coins",
    "garden_visit": "garden",
    "wardrobe_visit": "outfits",
}


def iter_offers(scorer: Scorer, players: Players) -> Iterator[tuple[int, int, list[Reason]]]:
    """Yield the row, the item and the reasons of each top-five offer."""
    for start in range(0, len(players), _BATCH_SIZE):
        batch = players.select_rows(np.arange(start, min(start + _BATCH_SIZE, len(players))))
        eligible = compute_eligibility(batch)
        scores = scorer(batch, eligible)
        lists = scores.select_top_items(eligible, LIST_LENGTH)[0]
        rows, items = (lists >= 0).nonzero()[0], lists[lists >= 0]
        yield from zip((start + rows).tolist(), items.tolist(), explain_items(scores.reasons, rows, items), strict=True)


def count_named_encounters(scorer: Scorer, players: Players) -> tuple[int, int]:
    """Return how many offers of the latest encounter's counter name that encounter, and how many there are."""
    events = players.events
    encounters = players.find_latest_events(players.history.find_events_by_type({type for type, _ in _COUNTERS}))
    outcomes = []
    for row, item, reasons in iter_offers(scorer, players):
        if (event := encounters[row]) >= 0:
            cause = {"event_type": events.type[event], "subject": events.subject[event]}
            later_events = np.arange(event, players.ends[row])
            is_purchase = events.type.select_rows(later_events).is_in({"purchase"})
            is_bought = item in players.history.item[later_events[is_purchase]]
            if _COUNTERS[*cause.values()] == players.items.ids[item] and not is_bought:
                outcomes.append(any(reason.arguments == cause for reason in reasons))
    return sum(outcomes), len(outcomes)


def count_named_triggers(scorer: Scorer, players: Players) -> tuple[int, int]:
    """Return how many offers in the latest trigger's category name that trigger, and how many there are."""
    triggers = players.find_latest_events(players.history.find_events_by_type(_TRIGGER_CATEGORIES))
    players, triggers = players.select_rows(np.flatnonzero(triggers >= 0)), triggers[triggers >= 0]
    outcomes = []
    for row, item, reasons in iter_offers(scorer, players):
        trigger = str(players.events.type[triggers[row]])
        if _TRIGGER_CATEGORIES[trigger] in players.items.rows[item].tags["category"]:
            outcomes.append(any(reason.arguments.get("event_type") == trigger for reason in reasons))
    return sum(outcomes), len(outcomes)


def count_falling_scores(scorer: Scorer, players: Players) -> Mapping[str, tuple[int, int]]:
    """Return, by code, for how many reasons the score falls without the cause's events, and how many there are."""
    outcomes: dict[str, list[bool]] = {}
    offers_by_row: dict[int, list[tuple[int, Reason, Ints]]] = {}
    for row, item, reasons in iter_offers(scorer, players):
        causes = ((item, reason, _find_cause_events(players, row, item, reason)) for reason in reasons)
        offers_by_row.setdefault(row, []).extend(cause for cause in causes if len(cause[2]))
    for row, offers in offers_by_row.items():
        copies = _copy_without_events(players, row, [np.empty(0, int), *(events for _, _, events in offers)])
        values = scorer(copies, compute_eligibility(copies)).values
        for copy, (item, reason, _) in enumerate(offers, 1):
            outcomes.setdefault(reason.code, []).append(bool(values[copy, item] < values[0, item]))
    return {code: (sum(falls), len(falls)) for code, falls in sorted(outcomes.items())}


def _find_cause_events(players: Players, row: int, item: int, reason: Reason) -> Ints:
    """Return the events that `reason` rests on, which are none for a reason such as popularity."""
    indices = np.arange(players.starts[row], players.ends[row])
    events, event_items = players.events.select_rows(indices), players.history.item[indices]
    arguments, parts = reason.arguments, players.items.trees.parts
    named_item = players.items.ids.find_index(arguments.get("item_id") or players.items.ids[item])
    if "event_type" in arguments:
        is_cause = events.type.is_in({arguments["event_type"]})
        return indices[is_cause & events.subject.is_in({arguments["subject"]}) if "subject" in arguments else is_cause]
    if "role" in arguments:
        return indices[events.type.is_in({"role"})]
    if reason.code.endswith("_held") or reason.code == "missing_part":
        own_parts = parts.items[parts.starts[named_item] : parts.starts[named_item + 1]]
        # The events of the lower parts go too, as those would otherwise be held in place of what they were built into.
        is_own_part_held = players.holdings[row, item] > 0
        return indices[np.isin(event_items, own_parts[(own_parts != item) | is_own_part_held])]
    return indices[(event_items == named_item) & (reason.code.startswith("item_") or reason.code == "bought_before")]


def _copy_without_events(players: Players, row: int, removed_events: list[Ints]) -> Players:
    events = [np.setdiff1d(np.arange(players.starts[row], players.ends[row]), removed) for removed in removed_events]
    copies = np.repeat(np.arange(len(events)), list(map(len, events)))
    return players.copy_rows(np.full(len(events), row), copies, np.concatenate(events))


def _fit_simulated_game(game: str, seed: int) -> tuple[Scorer, Players]:
    """Return the default's scorer, trained on one simulation of `game`, and the players of another."""
    seeds = seed, seed + _TEST_SEED_OFFSET
    if game == rpg_props.GAME:
        training_players, players = (build_players(simulator.simulate_rpg(seed)[0], game) for seed in seeds)
    else:
        # Another seed would draw other prices, so its players are scored in the first seed's catalogue.
        training_tables, tables = map(simulator.simulate_puzzle_shop, seeds)
        training_players = build_players(training_tables, game)
        players = build_players(replace(tables, props=training_tables.props), game)
    model = fit_strategies(training_players, ["default"], TrainingOptions(seed)).models["default"]
    return model.bind_items(players.items), players


def _format_share(count: int, total: int) -> str:
    return f"{count / max(total, 1):.1%} ({count:,} of {total:,})"


def report_variety() -> None:
    """Train on lol, and print the commonest last reasons of the players who are still playing."""
    from benchmarks.quality import read_truth

    with open_data_set("lol") as engine:
        engine.train(horizon="5m")
        players = read_truth("lol")[0].vocabulary.ids
        lists = engine.recommend_all(game="lol", n=LIST_LENGTH, players=players, columns=["reasons"])
    counts = Counter(reasons[-1] for reasons in lists["reasons"].to_pylist())
    for text, count in counts.most_common(5):
        print(f"variety: {_format_share(count, counts.total())} end in {text!r}")


def report_planted_causes() -> None:
    """Print, for each simulated game and seed, how often the planted cause is named."""
    for game, count_named in ((rpg_props.GAME, count_named_encounters), (puzzle_shop.GAME, count_named_triggers)):
        for seed in SEEDS:
            print(f"planted: {game}, seed {seed}: {_format_share(*count_named(*_fit_simulated_game(game, seed)))}")


def report_removals() -> None:
    """Print, for each code, how often deleting the cause lowers the served score."""
    scorer, players = _fit_simulated_game(rpg_props.GAME, SEEDS[0])
    for code, counts in count_falling_scores(scorer, players.select_rows(np.arange(_REMOVAL_PLAYER_COUNT))).items():
        print(f"removal: {code}: {_format_share(*counts)}")


if __name__ == "__main__":
    REPORTS = {"variety": report_variety, "planted": report_planted_causes, "removal": report_removals}
    for name in sys.argv[1:] or REPORTS:
        REPORTS[name]()

"""Which facts the reasons of the synthetic game name. Every player there has a `status` event in every turn."""

from dataclasses import replace

import numpy as np
import pytest

from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.item_row import Item
from graphrec.learning.batch_reasons import explain_items
from graphrec.props.features import encoder
from graphrec.props.reasons import explainer
from tests.support.builders import MINUTE, make_event
from tests.support.synthetic_props import (
    PROPS,
    PURCHASE_BY_ATTACK,
    fit_all_prop_strategies,
    generate_prop_events,
    make_player_with_purchases,
    make_prop_players,
    make_single_player,
)

REST = make_event("rest")
for_each_model = pytest.mark.parametrize("name", ["default", "miml"])


def score_players(name, players):
    return fit_all_prop_strategies().models[name].bind_items(players.items)(players, compute_eligibility(players))


def get_reasons(name, player, prop_id):
    return score_players(name, player).reasons(0, player.items.get_index(prop_id))


def make_players_in_play():
    """Return players whom the models have not seen, each just after a hit or a rest, and those events."""
    players = make_prop_players(generate_prop_events(count=12, seed=7))
    rows, events = players.get_row_event_pairs(players.history.find_events_by_type({"hit", "rest"}))
    return players.truncate_histories(rows, players.events.time[events]), events


def change_prop(prop_id, **changes):
    return [replace(prop, **changes) if prop.id == prop_id else prop for prop in PROPS]


@for_each_model
def test_a_routine_event_is_never_a_reason(name):
    players = make_prop_players().select_rows(np.arange(20))
    scores = score_players(name, players)

    reasons = [reason for row in range(20) for item in range(len(PROPS)) for reason in scores.reasons(row, item)]

    assert {reason.arguments.get("event_type") for reason in reasons} - {None, "rest"} == {"hit"}


@for_each_model
def test_the_score_falls_without_the_event_that_is_named(name):
    hit, unhit = (
        make_player_with_purchases("mage", [], event) for event in (make_event("hit", subject="poison"), REST)
    )
    antidote = hit.items.get_index("antidote")

    assert get_reasons(name, hit, "antidote")[0].arguments == {"event_type": "hit", "subject": "poison"}
    assert score_players(name, unhit).values[0, antidote] < score_players(name, hit).values[0, antidote]
    assert "event_subject" not in [reason.code for reason in get_reasons(name, hit, "crossbow")]


@for_each_model
def test_the_attack_is_named_for_most_offers_of_its_counter(name):
    players, events = make_players_in_play()
    attacks = {row: attack for row, event in enumerate(events) if (attack := players.events.subject[event])}
    counters = players.items.find_indices([PURCHASE_BY_ATTACK[attack] for attack in attacks.values()])

    reason_lists = explain_items(score_players(name, players).reasons, np.array(list(attacks)), counters)

    is_named = [
        {"event_type": "hit", "subject": attack} in [reason.arguments for reason in reasons]
        for attack, reasons in zip(attacks.values(), reason_lists, strict=True)
    ]
    assert len(is_named) >= 20 and np.mean(is_named) >= 0.8


def find_cause_events(players, row, item, reason):
    """Return a mask of the events that `reason` rests on, or None if it names none."""
    events, prop = players.events, players.items.rows[item]
    if reason.code == "event_subject":
        return events.type.is_in({reason.arguments["event_type"]}) & events.subject.is_in({reason.arguments["subject"]})
    if reason.code == "event" or "role" in reason.arguments:
        return events.type.is_in({reason.arguments.get("event_type", "role")})
    if reason.code in ("bought_before", "item_bought"):
        return events.prop.is_in({reason.arguments.get("item_id", prop.id)})
    if reason.code == "parts_held":
        return events.prop.is_in(prop.components)
    if reason.code == "missing_part":
        parts = set(players.items.rows[players.items.get_index(reason.arguments["item_id"])].components)
        return events.prop.is_in(parts if players.holdings[row, item] else parts - {prop.id})
    return None


@for_each_model
def test_deleting_any_named_cause_lowers_the_served_score(name):
    players = make_players_in_play()[0].select_rows(np.arange(20))
    scores, (rows, items) = score_players(name, players), np.nonzero(compute_eligibility(players))
    codes = []
    for row, item, reasons in zip(rows, items, explain_items(scores.reasons, rows, items), strict=True):
        for reason in reasons:
            if (is_cause := find_cause_events(players, row, item, reason)) is not None:
                changed_player = players.select_rows(np.array([row])).filter_events(~is_cause)
                assert score_players(name, changed_player).values[0, item] < scores.values[row, item], reason
                codes.append(reason.code)
    assert len(codes) >= 20 and {"event_subject", "parts_held", "missing_part"} <= set(codes)


@for_each_model
def test_reasons_do_not_depend_on_the_batch_or_on_how_it_is_split(name, monkeypatch):
    players = make_players_in_play()[0].select_rows(np.arange(6))
    rows, items = (indices[::-1] for indices in np.nonzero(compute_eligibility(players)))
    alone = [score_players(name, players.select_rows(np.array([row]))) for row in range(len(players))]
    expected = [alone[row].reasons(0, item) for row, item in zip(rows, items, strict=True)]

    assert explain_items(score_players(name, players).reasons, rows, items) == expected
    monkeypatch.setattr(explainer, "_MAX_COPY_ENTRIES", 100)
    monkeypatch.setattr(encoder, "_MAX_BATCH_ENTRIES", 4 * len(PROPS))
    assert explain_items(score_players(name, players).reasons, rows, items) == expected


def test_a_long_history_has_own_causes_tested_for_its_top_props_only(monkeypatch):
    mage = make_player_with_purchases("mage", ["wood"], REST)
    poisoned_mage = make_player_with_purchases("mage", ["wood"], make_event("hit", subject="poison"))
    monkeypatch.setattr(explainer, "_MAX_SHORT_HISTORY", 3)

    monkeypatch.setattr(explainer, "_LONG_HISTORY_ITEM_COUNT", 1)
    assert get_reasons("default", mage, "gem")[0].code == "missing_part"
    monkeypatch.setattr(explainer, "_LONG_HISTORY_ITEM_COUNT", 0)
    assert "missing_part" not in [reason.code for reason in get_reasons("default", mage, "gem")]
    assert get_reasons("default", poisoned_mage, "antidote")[0].code == "event_subject"


@pytest.mark.parametrize(
    ("changes", "is_started"),
    [
        ({}, True),
        ({"min_level": 50}, True),
        ({"roles": ("knight",)}, False),
        ({"hidden": True}, False),
        ({"available_until": 1}, False),
        ({"max_purchases": 0}, False),
    ],
)
def test_an_upgrade_is_started_only_if_the_player_can_ever_buy_it(changes, is_started):
    mage = make_player_with_purchases("mage", ["wood"], REST, catalogue=change_prop("staff", **changes))

    reasons = get_reasons("default", mage, "gem")

    assert ("A missing part of Staff, which you have started" in reasons) == is_started


def test_an_upgrade_that_is_owned_at_its_limit_is_not_started():
    mage = make_player_with_purchases("mage", ["wood", "gem", "staff", "wood"], REST)

    assert "missing_part" not in [reason.code for reason in get_reasons("default", mage, "gem")]


@pytest.mark.parametrize(("prop_id", "name"), [("poison", "Venom"), ("venom", "poison")])
def test_a_subject_that_is_a_hidden_props_id_or_name_is_not_named(prop_id, name):
    catalogue = (*PROPS, Item(prop_id, name=name, hidden=True))
    player = make_player_with_purchases("mage", [], make_event("hit", subject="poison"), catalogue=catalogue)

    assert "poison" not in str([reason.to_code() for reason in get_reasons("default", player, "antidote")])


def test_a_refunded_purchase_is_no_reason():
    events = [make_event("role", subject="mage"), make_event("purchase", "wood", time=10 * MINUTE)]
    player = make_single_player(*events, make_event("refund", "wood", time=11 * MINUTE))

    codes = {reason.code for prop in PROPS for reason in get_reasons("default", player, prop.id)}

    assert codes <= {"role", "role_stage", "popular", "in_shop"}

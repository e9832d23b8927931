import re

import pytest

from graphrec.domain.catalogue import Catalogue
from graphrec.domain.condition_matcher import ConditionMatcher
from graphrec.domain.events import Events
from graphrec.domain.item_row import Item
from graphrec.domain.player_conditions import check_player_conditions, parse_player_conditions
from graphrec.domain.player_fields import PlayerFields
from graphrec.domain.players import Players
from graphrec.domain.profiles import Profiles
from graphrec.errors import InputError
from tests.support.builders import DAY, GAME, make_games, make_table

NOW = 1000 * DAY
CATALOGUE = Catalogue(
    make_games(Item(GAME), Item("other"), Item("chess", price=30)),
    {
        GAME: {"pack": Item("pack", price=5, currency="USD"), "hat": Item("hat", price=900, currency="GEMS")},
        "other": {"chest": Item("chest", price=20, currency="USD")},
    },
)
PROFILES = [
    {"id": "new", "country": "BR", "vip": "true", "level": 2.0},
    {"id": "free", "country": "MX", "age": 15.0, "cohort": 7.0},
    {"id": "payer", "country": "DE", "age": 30.0, "vip": "false"},
    {"id": "elsewhere"},
    {"id": "refunded"},
    {"id": "no-rate"},
    {"id": "undated"},
]
EVENTS = [
    ("free", 3.5, {"type": "role", "subject": "Ranger", "level": 4.0}),
    ("free", 2, {"type": "purchase", "prop": "hat", "level": 9.0}),
    ("free", 0, {"type": "impression", "prop": "pack"}),
    ("payer", 40, {"type": "purchase", "prop": "pack"}),
    ("payer", 35, {"type": "purchase", "game": "chess"}),
    ("elsewhere", 10, {"type": "purchase", "game": "other", "prop": "chest"}),
    ("refunded", 6, {"type": "purchase", "prop": "pack"}),
    ("refunded", 5, {"type": "refund", "prop": "pack"}),
    ("no-rate", 8, {"type": "purchase", "prop": "pack", "amount": 900.0, "currency": "MNT"}),
    ("undated", None, {"type": "acquire", "prop": "hat"}),
]
EXPECTED_PLAYERS = [
    ({}, "new free payer elsewhere refunded no-rate undated"),
    ({"days_since_first_seen": {"max": 3}}, "new elsewhere"),
    ({"days_since_first_seen": {"max": 3}, "total_spend": {"max": 0}}, "new"),
    ({"days_since_first_seen": [3, 6]}, "free refunded"),
    ({"days_since_last_seen": {"min": 2, "max": 5}}, "free refunded"),
    ({"days_since_last_payment": {"min": 9}}, "payer elsewhere"),
    ({"total_spend": 0}, "new free refunded undated"),
    ({"total_spend": {"min": 35, "max": 35}}, "payer"),
    ({"max_payment": {"min": 20, "max": 30}}, "payer elsewhere"),
    ({"total_spend": {"min": 0}, "max_payment": {"max": 1e9}}, "new free payer elsewhere refunded undated"),
    ({"total_spend": {"min": 0}}, "new free payer elsewhere refunded no-rate undated"),
    ({"level": {"max": 5}}, "new"),
    ({"level": 9, "role": "ranger"}, "free"),
    ({"country": ["Brazil", "mx"]}, "new free"),
    ({"Age": {"max": 17}}, "free"),
    ({"vip": True}, "new"),
    ({"cohort": "7"}, "free"),
    ({"id": ["payer", "FREE"]}, "payer"),
    ({"owned_items": ["hat", "pack"]}, "free payer no-rate undated"),
    ({"owned_items": {"max": 0}}, "new elsewhere refunded"),
    ({"unowned_items": ["hat", "pack"]}, "new elsewhere refunded"),
]


def match_players(condition_objects, game, event_rows=EVENTS):
    """Return, for each of `condition_objects`, the ids of the players who meet it, joined by spaces."""
    profiles = Profiles.from_table(make_table(PROFILES))
    rows = [
        {"player": player, "game": GAME, "time": None if days is None else int(NOW - days * DAY), **columns}
        for player, days, columns in event_rows
    ]
    events = Events.from_table(make_table(rows), profiles.id.vocabulary)
    items = CATALOGUE.get_props(game) if game else CATALOGUE.games
    fields = PlayerFields(Players.from_events(events, items, profiles, NOW), events, CATALOGUE)
    matches = ConditionMatcher(list(map(parse_player_conditions, condition_objects)), items).match_players(fields)
    return [" ".join(PROFILES[row]["id"] for row in column.nonzero()[0]) for column in matches.T]


@pytest.mark.parametrize(("conditions", "expected"), EXPECTED_PLAYERS, ids=str)
def test_each_field_selects_its_players(conditions, expected):
    assert match_players([conditions], GAME) == [expected]


def test_sets_that_are_compiled_together_do_not_affect_each_other():
    condition_objects, expected = zip(*EXPECTED_PLAYERS, strict=True)
    assert match_players(condition_objects, GAME) == list(expected)


def test_for_the_games_activity_in_any_game_counts():
    condition_objects = [{"days_since_first_seen": {"max": 3}}, {"owned_items": "chess"}, {"total_spend": {"min": 20}}]
    assert match_players(condition_objects, None) == ["new", "payer", "payer elsewhere"]


def test_stated_amounts_add_up_over_all_games_without_in_game_money():
    payments = [(GAME, "pack", 4.0, "USD"), ("other", "chest", 7.0, "USD"), (GAME, "hat", 900.0, "GEMS")]
    event_rows = [
        ("payer", 1, {"type": "purchase", "game": game, "prop": prop, "amount": amount, "currency": currency})
        for game, prop, amount, currency in payments
    ]
    assert match_players([{"total_spend": 11, "max_payment": 7}], GAME, event_rows) == ["payer"]


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"total_spent": 0}, "no field 'total_spent', and no player has such a column. The nearest: total_spend"),
        ({"vipp": True}, "The nearest: vip"),
        ({"owned_items": ["hat", "cape"]}, "conditions.owned_items: there is no prop 'cape'"),
        ({"level": {"min": 9, "max": 2}}, "'level' has a min of 9, which is above its max of 2"),
        ({"total_spend": "none"}, "'total_spend' needs a number, not 'none'"),
        ({"country": "Atlantis"}, "'Atlantis', which is not a country"),
        ({"country": {"min": 1}}, "'country' takes a value or a list"),
        ({"role": []}, "'role' has an empty list"),
        ({"age": 1, "AGE": 2}, "'age' is given twice"),
    ],
)
def test_an_invalid_condition_is_named(conditions, message):
    with pytest.raises(InputError, match=re.escape(message)):
        check_player_conditions(parse_player_conditions(conditions), CATALOGUE.get_props(GAME), lambda: ["vip"])

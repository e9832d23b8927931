import pickle
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from graphrec.domain.eligibility import Filters, Rules
from graphrec.domain.item_fields import get_property_type, get_property_values
from graphrec.domain.item_row import Item
from graphrec.errors import InputError
from graphrec.ranking.merchandising import BoundMerchandising, Merchandising
from tests.domain.test_eligibility import get_eligible_ids
from tests.support.builders import DAY, make_games, make_props
from tests.support.item_contents import build_items_with_contents

GAMES = build_items_with_contents(
    [
        Item(
            "a",
            name="Anvil",
            price=20,
            sale_price=5,
            platforms=("mac",),
            tags={"genre": ("Craft", "RPG"), "maker": ("Forge",)},
            properties={"score": 80, "released": "2020-05-01", "deck": True, "image_url": "https://example.com/a.png"},
        ),
        Item(
            "b",
            price=10,
            platforms=("windows",),
            available_from=DAY,
            edition_of=("a",),
            tags={"genre": ("Racing",), "maker": ("Pit",)},
            properties={"score": 79.5, "released": "2020-05-01T18:30:00Z", "deck": False},
        ),
        Item("c", tags={"released": ("Coming soon",)}, properties={"maker": 773}, contains=("a", "secret")),
        Item("secret", hidden=True),
    ],
    descriptions={"a": "Forge things."},
    embeddings={"a": [0.5, -1]},
)


@pytest.mark.parametrize(
    ("conditions", "expected_ids"),
    [
        ({}, "abc"),
        ({"score": {"min": 80}}, "a"),
        ({"Score": {"min": 70, "max": 79.5}}, "b"),
        ({"score": [79.5, 3]}, "b"),
        ({"score": np.int64(80)}, "a"),
        ({"score": []}, ""),
        ({"released": "2020-05-01"}, "ab"),
        ({"released": {"max": date(2020, 5, 1)}}, "ab"),
        ({"released": {"min": "2020-05-01T20:00:00+02:00"}}, "b"),
        ({"released": {"min": "2020-05-02"}}, ""),
        ({"deck": False}, "b"),
        ({"genre": ["rpg", "Racing"]}, "ab"),
        ({"genre": "Forge"}, ""),
        ({"maker": 773}, "c"),
        ({"genre": ["rpg", "Racing"], "price": {"min": 6}}, "b"),
        ({"price": {"max": 5}}, "a"),
        ({"available_from": {"min": "1970-01-02"}}, "b"),
        ({"platforms": "Mac"}, "ac"),
        ({"edition_of": "a"}, "b"),
        ({"contains": "a"}, "c"),
        ({"contains": "secret"}, ""),
        ({"currency": "usd"}, "abc"),
        ({"name": "Anvil"}, "a"),
        ({"image_url": "https://example.com/a.png"}, "a"),
    ],
)
def test_conditions_select_items(conditions, expected_ids):
    assert get_eligible_ids(GAMES, item_conditions=conditions) == set(expected_ids)


@pytest.mark.parametrize(
    ("conditions", "expected_message"),
    [
        ({"scroe": 1}, "no property 'scroe'.*score"),
        ({"kind": "durable"}, "no property 'kind'"),
        ({"score": "high"}, "'score' needs a number, not 'high'"),
        ({"score": {"minimum": 1}}, "'score' has the key 'minimum'"),
        ({"score": {}}, "'score' needs min or max"),
        ({"score": None}, "'score' must be"),
        ({"score": [[1]]}, "'score' must be"),
        ({"score": float("nan")}, "'score' must be"),
        ({"score": 10**400}, "'score' must be"),
        ({"score": [0] * 1001}, "over 1,000 values"),
        ({"released": {"min": 2020}}, "'released' needs a date"),
        ({"deck": 2}, "'deck' needs true or false"),
        ({"genre": {"min": 1}}, "'genre' holds tags"),
        ({"description": "Forge"}, "'description' is free text"),
        (["score"], "must be a JSON object"),
        (dict.fromkeys(map(str, range(51)), 1), "over 50 entries"),
    ],
)
def test_an_invalid_condition_is_named(conditions, expected_message):
    with pytest.raises(InputError, match=expected_message):
        get_eligible_ids(GAMES, item_conditions=conditions)


def test_filters_with_equal_conditions_are_one_grouping_key():
    first = Filters(item_conditions={"score": {"min": 1}, "genre": ["a"]})
    second = Filters(item_conditions={"genre": "a", "score": {"min": 1.0}})
    assert len({first, second, pickle.loads(pickle.dumps(first)), Filters(item_conditions=None), Filters()}) == 2


def test_values_are_json_ready_and_have_the_declared_arrow_type():
    expected = {
        "score": [80, 79.5, None],
        "released": ["2020-05-01", "2020-05-01T18:30:00Z", None],
        "deck": [True, False, None],
        "image_url": ["https://example.com/a.png", None, None],
        "maker": [["Forge"], ["Pit"], ["773"]],
        "description": ["Forge things.", None, None],
        "embedding": [[0.5, -1], None, None],
        "name": ["Anvil", "b", "c"],
        "price": [5, 10, None],
        "available_from": [None, "1970-01-02T00:00:00Z", None],
        "platforms": [["mac"], ["windows"], None],
        "edition_of": [None, "a", None],
        "contains": [None, None, ["a"]],
    }
    rows = get_property_values(GAMES, list(expected), [0, 1, 2], now=0)
    schema = pa.schema({name: get_property_type(GAMES, name) for name in expected})
    assert {name: [row[name] for row in rows] for name in expected} == expected
    assert pa.Table.from_pylist(rows, schema).to_pydict() == expected
    with pytest.raises(InputError, match="no property 'cover'"):
        get_property_values(GAMES, ["cover"], [], now=0)


def test_a_frequent_placeholder_does_not_decide_the_type_of_a_column():
    unrated = [Item(f"new {index}", tags={"score": ("Not rated",)}) for index in range(9)]
    games = make_games(Item("a", properties={"score": 1}), Item("b", properties={"score": 2}), *unrated)
    assert get_eligible_ids(games, item_conditions={"score": {"min": 2}}) == {"b"}


def test_models_see_properties_as_values_years_and_deciles():
    rows = [
        Item(f"{index:03}", properties={"tier": index % 3, "score": index, "released": f"{2000 + index % 2}-06-30"})
        for index in range(101)
    ]
    props = make_props(*rows)
    assert not len(props.tags.names)
    tags = props.feature_tags
    assert [tags.names[tag] for tag in tags.matrix[[25]].indices] == ["released:2001", "score:from 20", "tier:1"]
    assert len(tags.names) == 2 + 10 + 3


def test_a_property_is_named_like_a_tag_in_filters_boosts_and_limits():
    props = make_props(*(Item(id, properties={"tier": tier}) for id, tier in zip("abc", (1, 1, 3), strict=True)))
    assert get_eligible_ids(props, tags=["tier:3"]) == {"c"}
    assert BoundMerchandising(Merchandising(boosts={"tier:3": 2}), props).boost_factors.tolist() == [1, 1, 2]
    limited = BoundMerchandising(Merchandising(max_per={"tier": 1}), props)
    assert limited.rerank_items(np.arange(3), 0, 3).tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    ("age", "expected_ids"),
    [(None, {"kids"}), (17, {"kids"}), (18, {"kids", "adult", "pack"}), (21, {"kids", "adult", "pack", "casino"})],
)
def test_a_tag_gives_a_minimum_age_to_its_items_and_to_their_bundles(age, expected_ids):
    games = make_games(
        Item("kids"),
        Item("adult", min_age=12, tags={"tags": ("Nudity",)}),
        Item("casino", min_age=21, tags={"tags": ("Nudity",)}),
        Item("pack", contains=("kids", "adult")),
    )
    assert get_eligible_ids(games, profile={"age": age}, rules=Rules(min_age_by_tag={"nudity": 18})) == expected_ids
    assert "adult" in get_eligible_ids(games, profile={"age": 12})

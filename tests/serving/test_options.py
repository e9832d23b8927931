"""The options that every kind of list shares, through Python, the commands and HTTP."""

import json

import pytest
from typer.testing import CliRunner

from graphrec import Filters, InputError, NotFoundError
from graphrec.cli import app
from graphrec.serving.options import parse_item_conditions
from tests.support.homes import run_command, start_api

CONDITIONS = {"critic_score": {"max": 85}}


def list_properties(body):
    items = body["shelves"][0]["items"] if "shelves" in body else body.get("items") or [body["offer"]]
    return [(item["id"], item["properties"]) for item in items if item.get("eligible", True)]


def test_every_list_takes_the_profile_conditions_and_properties_in_every_interface(store):
    """Of the games with a critic_score up to 85, `third` is not on the platform, which leaves `second`."""
    properties = {"critic_score": 70, "genre": ["Farming"]}
    options = {"filters": Filters(item_conditions=CONDITIONS), "profile": {"platform": "linux"}}
    options["properties"] = ["critic_score", "genre"]
    offer_lists = [
        store.recommend("p", **options).items,
        store.similar("first", **options).items,
        store.similar(game="first", **options).items,
        store.cart(["first"], **options).items,
        [offer for offer in store.rerank(["first", "second", "third"], **options).items if offer.eligible],
        store.shelves("p", **options).shelves[0].items,
        [store.explain("p", "second", **options).offer],
    ]
    for offers in offer_lists:
        assert [(offer.id, offer.properties) for offer in offers] == [("second", properties)]

    parameters = {"item_conditions": json.dumps(CONDITIONS), "platform": "linux", "properties": "critic_score,genre"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in parameters.items()]
    commands = (
        "recommend p",
        "similar first",
        "cart first",
        "rerank first second third",
        "shelves p",
        "explain p second",
    )
    for command in commands:
        assert list_properties(run_command(store, *command.split(), *flags, "--json")) == [("second", properties)]
        assert "Farming" in run_command(store, *command.split(), *flags), command

    with start_api(store) as api:
        routes = {
            "recommendations/games": {"player": "p"},
            "recommendations/similar": {"game": "first"},
            "recommendations/cart": {"item": ["first", "owned"]},
            "recommendations/shelves": {"player": "p"},
            "explain": {"player": "p", "item": "second"},
        }
        responses = [api.get(f"/v1/{path}", params=parameters | subject) for path, subject in routes.items()]
        body = parameters | {"item_conditions": CONDITIONS}
        responses.append(api.post("/v1/recommendations/games", json=body))
        responses.append(api.post("/v1/recommendations/rerank", json=body | {"items": ["first", "second", "third"]}))
        for response in responses:
            assert list_properties(response.raise_for_status().json()) == [("second", properties)], response.url


def test_an_unknown_property_or_strategy_is_named_even_if_no_item_is_eligible(store):
    calls = [
        lambda **options: store.recommend("p", **options),
        lambda **options: store.similar("first", **options),
        lambda **options: store.cart(["first"], **options),
        lambda **options: store.rerank(["first"], **options),
        lambda **options: store.explain("p", "first", **options),
        store.recommend_all,
    ]
    no_items = Filters(candidates=[])
    for call in calls:
        with pytest.raises(InputError, match="no property 'colour'"):
            call(properties=["colour"], filters=no_items)
        with pytest.raises(InputError, match="no property 'colour'"):
            call(filters=Filters(item_conditions={"colour": "red"}))
        with pytest.raises(NotFoundError, match="'best'"):
            call(strategy="best", filters=no_items)


def test_a_repeated_single_value_parameter_is_named_over_http(store):
    with start_api(store) as api:
        responses = {
            "player": api.get("/v1/recommendations/games?player=p&player=q"),
            "game": api.get("/v1/recommendations/similar?game=first&game=second"),
            "n": api.get("/v1/recommendations/cart?item=first&item=second&n=1&n=2"),
            "item": api.get("/v1/explain?player=p&item=first&item=second"),
            "hours": api.get("/v1/playtime/stars?game=first&hours=1&hours=2"),
            "id": api.delete("/v1/players?id=p&id=q0"),
            "items": api.post("/v1/recommendations/rerank", content='{"items": ["first"], "items": ["second"]}'),
            "age": api.post("/v1/recommendations/rerank?age=30", json={"items": ["first"]}),
        }
        for name, response in responses.items():
            assert (response.status_code, repr(name) in response.json()["detail"]) == (422, True), name
        assert api.get("/v1/playtime/predict?player=p&game=first&game=second").status_code != 422
    assert store.export("p").events


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("similar a --tag x --tag y --player p --player q", "--player"),
        ("recommend p -n 1 --json --json -n2", "-n"),
        ("playtime overview -n 1 -n 2", "-n"),
    ],
)
def test_a_repeated_single_value_option_is_named_before_any_work(command, option, tmp_path):
    result = CliRunner().invoke(app, command.split(), env={"GRAPHREC_HOME": str(tmp_path / "home")})
    assert (result.exit_code, f"'{option}': it takes one value" in result.stderr) == (2, True)
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [("{a: 1}", "not valid JSON"), ("[" * 100_000, "not valid JSON"), ('{"a": {"min": 1, "min": 2}}', "'min' 2 times")],
    ids=["unquoted", "nested", "repeated"],
)
def test_invalid_item_conditions_are_named(text, message):
    with pytest.raises(InputError, match=f"item_conditions.*{message}"):
        parse_item_conditions(text)

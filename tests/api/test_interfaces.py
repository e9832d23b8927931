"""The interface table of docs/api.md, and what Python, the command and HTTP have in common."""

import inspect
import json
import re
from functools import cached_property

import pytest
import typer.main

from graphrec import Engine, InputError
from graphrec.cli import app
from tests.support.homes import run_command, start_api
from tests.support.manual import ROOT
from tests.support.openapi import list_operations

SECTION = (ROOT / "docs/api.md").read_text("utf-8").partition("## Interfaces")[2].partition("\n## ")[0]
ROWS = [line.strip("| ").split(" | ")[1:] for line in SECTION.splitlines() if line.startswith("| ")][1:]
PYTHON_CELLS, COMMAND_CELLS, HTTP_CELLS = zip(*ROWS, strict=True)
SERVER_METHODS = {"find_key", "get_role", "get_key_id", "get_admin_hashes", "ensure_admin_key"}
"""The methods of `Engine.keys` with which the server authenticates."""


def find_names(cells):
    return set(re.findall("`([^`]+)`", " ".join(cells)))


def list_public_methods(instance, prefix=""):
    return {prefix + name for name, _ in inspect.getmembers(type(instance), inspect.isfunction) if name[0] != "_"}


def collect_commands(command, path=()):
    """Return each command below `command` by its words."""
    if not hasattr(command, "commands"):
        return {" ".join(path): command}
    return {
        words: leaf
        for name, subcommand in command.commands.items()
        for words, leaf in collect_commands(subcommand, (*path, name)).items()
    }


def test_the_table_has_exactly_the_methods_of_the_engine(tmp_path):
    with Engine(tmp_path) as engine:
        methods = list_public_methods(engine) - {"close"}
        facade_names = [name for name, value in vars(Engine).items() if isinstance(value, cached_property)]
        for name in {"data", "keys", *facade_names} - {"serving"}:
            methods |= list_public_methods(getattr(engine, name), f"{name}.")
    methods -= {f"keys.{name}" for name in SERVER_METHODS}
    names = find_names(PYTHON_CELLS)
    names.remove("explore.*")
    assert names - methods == set()
    assert {method for method in methods - names if not method.startswith("explore.")} == set()


def test_the_table_has_exactly_the_commands():
    commands = collect_commands(typer.main.get_command(app))
    entries = [name.partition(" --") for name in find_names(COMMAND_CELLS)]
    assert {words for words, _, _ in entries} == set(commands)
    for words, _, option in entries:
        assert not option or any(f"--{option}" in parameter.opts for parameter in commands[words].params)


def test_the_table_has_exactly_the_routes_and_marks_those_that_refuse_a_game_key(engine, openapi_document):
    headers = {"Authorization": f"Bearer {engine.keys.create('game')[1]}"}
    with start_api(engine) as client:
        is_refused = {
            f"{method.upper()} {path}": client.request(method, path, headers=headers).status_code == 403
            for method, path, _ in list_operations(openapi_document)
        }
    assert {route: bool(mark) for route, mark in re.findall(r"`([^`]+)`(\\\*)?", " ".join(HTTP_CELLS))} == is_refused


def test_every_gap_in_the_table_has_a_reason():
    gaps = {cell for row in ROWS for cell in row if "`" not in cell}
    assert gaps == {f"({number})" for number in re.findall(r"^(\d+)\. ", SECTION, re.M)}


def test_every_interface_warns_of_a_mistaken_inline_event(engine):
    engine.add([{"id": id, "game": "isles", "roles": ["mage"]} for id in ("hat", "cape")], "props")
    events = [{"type": "purchse", "prop": "hat"}, {"type": "role", "subject": "maeg"}, {"type": "purchase"}]
    events += [{"type": "role", "subject": "Mage"}, {"type": "boss_killed"}]
    expected_phrases = ["Did you mean 'purchase'?", "Did you mean 'mage'?", "needs a prop", "is written 'mage'"]
    options = ["--game", "isles", "--json", *(f"--event={json.dumps(event)}" for event in events)]
    body = {"player": "p", "game": "isles", "events": events}
    with start_api(engine) as client:
        responses = [
            vars(engine.recommend("p", game="isles", events=events)),
            run_command(engine, "recommend", "p", *options),
            run_command(engine, "similar", "hat", *options),
            client.post("/v1/recommendations/props", json=body).json(),
            client.post("/v1/recommendations/rerank", json=body | {"items": ["hat"]}).json(),
            client.post("/v1/explain", json=body | {"item": "hat"}).json(),
        ]
    for response in responses:
        assert all(phrase in warning for phrase, warning in zip(expected_phrases, response["warnings"], strict=True))
    with pytest.raises(InputError, match="--event must be a JSON object"):
        run_command(engine, "recommend", "p", "--event", "[]")


def test_the_command_refuses_to_change_a_campaign_of_another_version(engine):
    run_command(engine, "campaigns", "put", "sale", "{}", "--expected-version", 0)
    for arguments in (("put", "sale", '{"priority": 1}'), ("delete", "sale")):
        with pytest.raises(InputError, match="at version 1, not 7"):
            run_command(engine, "campaigns", *arguments, "--expected-version", 7)
    assert run_command(engine, "campaigns", "delete", "sale", "--expected-version", 1, "--json")["version"] == 2


def test_only_an_admin_key_gets_a_plan_for_a_future_time(engine):
    engine.add([{"id": "hat", "game": "isles", "price": 9, "sale_price": 5, "sale_from": "2200-01-01"}], "props")
    game_key = run_command(engine, "keys", "create", "--json")
    path = "/v1/plan?player=p&game=isles&prop=hat&now=2200-01-02T00:00:00Z"
    with start_api(engine) as client:
        assert client.get(path).json()["price_left"] == 5
        assert client.get(path, headers={"Authorization": f"Bearer {game_key['secret']}"}).json()["price_left"] == 9

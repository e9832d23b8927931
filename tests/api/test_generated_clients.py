"""Clients that are generated from the OpenAPI document, as users generate them."""

import importlib
import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.homes import API_KEY, start_api
from tests.support.openapi import list_operations


def run_tool(directory, *arguments):
    result = subprocess.run(arguments, cwd=directory, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_generated_python_client_sends_an_event_and_gets_a_list(engine, openapi_document, tmp_path, monkeypatch):
    (tmp_path / "openapi.json").write_text(json.dumps(openapi_document))
    (tmp_path / "config.yaml").write_text("post_hooks: []")  # The default hooks only format the code.
    options = ["--path", "openapi.json", "--config", "config.yaml", "--meta", "none", "--fail-on-warning"]
    run_tool(tmp_path, sys.executable, "-m", "openapi_python_client", "generate", *options)
    generated_ids = {path.stem for path in tmp_path.glob("graphrec_client/api/*/[a-z]*.py")}
    assert generated_ids == {operation["operationId"] for _, _, operation in list_operations(openapi_document)}

    monkeypatch.syspath_prepend(tmp_path)
    package, models, upsert_props, add_events, recommend_props = (
        importlib.import_module(f"graphrec_client{name}")
        for name in (
            "",
            ".models",
            ".api.data.upsert_props",
            ".api.data.add_events",
            ".api.recommendations.recommend_props",
        )
    )
    with start_api(engine) as api, package.AuthenticatedClient(str(api.base_url), API_KEY) as client:
        props = [models.Prop(id=id, game="isles", kind=models.ItemKind.DURABLE, price=5) for id in ("hat", "cape")]
        assert upsert_props.sync(client=client, body=props).new == 2
        time = datetime(2025, 6, 1, tzinfo=UTC)
        events = [
            models.Event(player="p", type_=models.EventType.PURCHASE, game="isles", prop="hat", time=time),
            models.Event(player="p", type_="boss_killed", game="isles", level=3),
        ]
        assert add_events.sync(client=client, body=events).new == 2
        [offer] = recommend_props.sync(client=client, player="p", game="isles").items
        assert (offer.id, offer.price, offer.expires_at) == ("cape", 5, None)
        assert "no game 'reef'" in recommend_props.sync(client=client, game="reef").detail


@pytest.mark.skipif(shutil.which("npm") is None, reason="Node.js is not installed")
def test_a_generated_typescript_client_compiles_in_strict_mode(openapi_document, tmp_path):
    shutil.copytree(Path(__file__).with_name("typescript"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "openapi.json").write_text(json.dumps(openapi_document))
    run_tool(tmp_path, "npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund")
    run_tool(tmp_path, "npm", "run", "generate")
    run_tool(tmp_path, "npm", "run", "compile")

"""The OpenAPI document. tests/cli/test_demo.py runs its examples."""

import json
import re

import pytest

from tests.support.homes import start_api
from tests.support.openapi import list_operations, list_schema_errors

OPERATION_IDS = """
    recommend_props query_props recommend_games query_games find_similar_items find_cart_items rerank_items get_shelves
    add_events upsert_games upsert_props upsert_prices upsert_players export_player erase_player
    explain_item query_explanation get_plan get_portrait suggest_bundles
    get_playtime_stars predict_playtime get_playtime_histogram get_playtime_overview
    list_campaigns get_campaign put_campaign delete_campaign get_campaign_history revert_campaign get_campaign_reach
    preview_campaign select_audience list_experiments start_experiment get_experiment_report stop_experiment
    get_revenue get_holdout set_holdout stop_holdout get_status list_models list_strategies list_sources
    check_liveness check_readiness get_metrics
"""
START, END = "2025-01-01T00:00:00Z", 1767225600
SALE = {"price": 5.5, "currency": "USD", "sale_price": 4, "sale_from": START, "sale_until": END}
ITEM = SALE | {
    "id": "full",
    "name": "Full",
    "contains": ["a"],
    "requires": ["b"],
    "edition_of": ["c"],
    "min_age": 12,
    "max_purchases": 2,
    "purchase_period": "week",
    "currency_grants": ["500 GEMS"],
    "hidden": False,
    "countries": ["DE"],
    "excluded_countries": ["FR"],
    "platforms": ["ios"],
    "description": "A text.",
    "available_from": START,
    "available_until": END,
    "embedding": [0.5, 1],
}
FULL_RECORDS = {
    "games": ITEM | {"match_key": "key", "uses_up_parts": True},
    "props": ITEM
    | {"game": "full", "kind": "rental", "max_owned": 1, "components": ["d"], "roles": ["mage"], "min_level": 3}
    | {"duration": "7d"},
    "prices": SALE | {"game": "full", "prop": "full", "country": ["DE"], "platform": ["ios"]},
    "players": {"id": "p", "age": 20, "country": "DE", "platform": "ios", "latitude": 1.5, "longitude": 2.5}
    | {"spending_cap": "50 EUR"},
    "events": {"player": "p", "type": "purchase", "id": "1", "time": START, "game": "full", "prop": "full"}
    | {"subject": "s", "value": 1.5, "quantity": 2, "amount": 11, "currency": "USD", "text": "t", "level": 3}
    | {"balance": 7, "placement": "shop", "request_id": "r", "campaign": "c"},
}


def test_operation_ids_do_not_change(openapi_document):
    ids = [operation["operationId"] for _, _, operation in list_operations(openapi_document)]
    assert sorted(ids) == sorted(OPERATION_IDS.split())


def test_every_reference_names_a_component(openapi_document):
    references = set(re.findall(r'"\$ref": "([^"]*)"', json.dumps(openapi_document)))
    assert references == {f"#/components/schemas/{name}" for name in openapi_document["components"]["schemas"]}


def test_required_parameters_come_first_and_have_examples(openapi_document):
    for _, path, operation in list_operations(openapi_document):
        parameters = operation.get("parameters", [])
        is_required = [parameter["required"] for parameter in parameters]
        assert is_required == sorted(is_required, reverse=True), path
        assert all("example" in parameter for parameter in parameters if parameter["required"]), path
        assert all(parameter.get("description") for parameter in parameters), path


def test_every_body_and_response_has_a_schema_that_its_example_fits(openapi_document):
    for _, path, operation in list_operations(openapi_document):
        for message in filter(None, (operation.get("requestBody"), operation["responses"]["200"])):
            if content := message["content"].get("application/json"):
                assert content["schema"], path
                if "example" in content:
                    assert list_schema_errors(openapi_document, content["schema"], content["example"]) == [], path


def test_a_record_with_every_described_field_fits_its_schema_and_is_stored(engine, openapi_document):
    schemas = openapi_document["components"]["schemas"]
    with start_api(engine) as client:
        for table, record in FULL_RECORDS.items():
            schema = schemas[table.removesuffix("s").title()]
            assert set(schema["properties"]) == set(record)
            assert list_schema_errors(openapi_document, schema, record) == []
            assert client.post(f"/v1/{table}", json=[record]).json()["rejections"] == []
    assert set(schemas["EventType"]["enum"]) >= {"purchase", "refund", "impression", "role", "alias"}


@pytest.mark.parametrize("name", ["CampaignBody", "ArmPlan", "RuleSettings"])
def test_an_override_has_no_default_that_a_client_would_send(openapi_document, name):
    fields = openapi_document["components"]["schemas"][name]["properties"]
    assert [field for field in fields.values() if "default" in field] == []

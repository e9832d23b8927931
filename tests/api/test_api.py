from concurrent.futures import ThreadPoolExecutor

import pytest

from graphrec.api.parameters import MAX_BODY_BYTES, MAX_RECORDS
from graphrec.request_types import RecommendationRequest
from graphrec.serving.recommender import MAX_BATCHED_EVENTS
from graphrec.serving.tasks import DeferredResult, ListTask
from tests.support.homes import start_api

GAME = "emberwatch"
NOW = "2025-06-01T00:00:00Z"
EVENT = {"player": "p", "type": "purchase", "game": "a"}


@pytest.fixture
def client(engine):
    with start_api(engine) as client:
        yield client


@pytest.fixture
def studio_client(studio):
    with start_api(studio) as client:
        yield client


def test_only_the_health_routes_need_no_key(client):
    paths = client.get("/openapi.json").json()["paths"]
    for key in ("", "Bearer wrong", "Basic test-key"):
        statuses = {
            (method, path): client.request(method, path, headers={"Authorization": key}).status_code
            for path in paths
            for method in paths[path]
        }
        assert {path for (_, path), code in statuses.items() if code != 401} == {"/healthz", "/readyz"}


def test_a_game_key_cannot_use_admin_routes_and_revocation_is_immediate(client, engine):
    key, secret = engine.keys.create("game")
    headers = {"Authorization": f"Bearer {secret}"}
    assert client.post("/v1/events", json=[EVENT], headers=headers).status_code == 200
    assert client.get("/v1/recommendations/games?player=p", headers=headers).status_code == 200
    assert client.delete("/v1/players?id=p", headers=headers).status_code == 403
    assert client.post("/v1/games", json=[{"id": "a", "hidden": True}], headers=headers).status_code == 403
    engine.keys.revoke(key.id)
    assert client.post("/v1/events", json=[EVENT], headers=headers).status_code == 401
    assert secret not in (engine.home.path / "keys.json").read_text()


def test_the_first_key_is_created_once_and_is_readable_only_by_its_owner(engine):
    engine.keys.ensure_admin_key()
    secret = engine.keys.first_key_file.read_text().strip()
    engine.keys.ensure_admin_key()
    assert (engine.keys.get_role(secret), len(engine.keys.list())) == ("admin", 1)
    assert engine.keys.first_key_file.stat().st_mode & 0o077 == 0


def test_a_retried_request_counts_once_unless_its_event_has_neither_id_nor_time(client):
    for event, expected_new in [(EVENT | {"id": "1"}, 0), (EVENT | {"time": NOW}, 0), (EVENT, 1)]:
        assert client.post("/v1/events", json=[event]).json()["new"] == 1
        assert client.post("/v1/events", json=[event]).json()["new"] == expected_new


def test_invalid_events_are_reported_by_index_and_valid_ones_are_stored(client):
    response = client.post("/v1/events", json=[EVENT, {"player": "p", "type": "purchase", "prop": "hat"}, 7])
    assert (response.status_code, response.json()["new"]) == (207, 1)
    assert [row["index"] for row in response.json()["rejections"]] == [1, 2]
    assert client.post("/v1/events", json=[{"player": "p"}]).status_code == 422


@pytest.mark.parametrize(
    ("body", "expected_status", "expected_detail"),
    [
        (b"{", 422, "not valid JSON"),
        (b'{"player": "p"}', 422, "JSON list"),
        (b'[{"player": "p", "type": "play", "value": NaN}]', 422, "not valid JSON"),
        (b"[" * 100_000, 422, "not valid JSON"),
        (b"[" + b"{}," * MAX_RECORDS + b"{}]", 413, "at most 10,000"),
        (b" " * (MAX_BODY_BYTES + 1), 413, "over 16 MB"),
    ],
    ids=["truncated", "no list", "NaN", "nested", "too many", "too large"],
)
def test_an_invalid_or_oversized_body_is_rejected_with_its_cause(client, body, expected_status, expected_detail):
    response = client.post("/v1/events", content=body)
    assert (response.status_code, expected_detail in response.json()["detail"]) == (expected_status, True)


@pytest.mark.parametrize(
    ("path", "expected_status", "expected_detail"),
    [
        ("games?player=p&n=0", 422, "query.n"),
        ("games?player=p&n=1001", 422, "query.n"),
        ("games?player=" + "p" * 513, 422, "query.player"),
        ("games?player=p&exlude=a", 422, "query.exlude"),
        ("games?player=p&strategy=hybridrank", 404, "graphrec train --strategy hybridrank"),
        ("games?player=p&n=1&n=2", 422, "'n' takes one value, but is given 2 times"),
        ("../plan?player=p&player=q&game=a&prop=b", 422, "'player' takes one value, but is given 2 times"),
        ("../plan?player=p&game=", 422, "query.game: String should have at least 1 character; query.prop: Field req"),
        ("../experiments/-/report?now=soon", 422, "path.name: String should match pattern"),
        ("props?player=p", 422, "query.game"),
        ("props?player=p&game=nothing", 404, "no game 'nothing'"),
        ("similar?game=nothing", 404, "no game 'nothing'"),
    ],
)
def test_an_invalid_query_is_rejected_with_its_cause(client, path, expected_status, expected_detail):
    response = client.get(f"/v1/recommendations/{path}")
    assert (response.status_code, expected_detail in response.json()["detail"]) == (expected_status, True)


def test_ids_with_special_characters_are_preserved(client):
    ids = ["007", "1e5", "a/b", "'}) DETACH DELETE (n) //", "<script>", " ü "]
    client.post("/v1/games", json=[{"id": id} for id in ids]).raise_for_status()
    for id in ids:
        client.post("/v1/events", json=[{"player": id, "type": "purchase", "game": id}]).raise_for_status()
        items = client.get("/v1/recommendations/games", params={"player": id}).json()["items"]
        assert {item["id"] for item in items} == set(ids) - {id}
        assert client.get("/v1/players", params={"id": id}).json()["player"] == {"id": id}
        assert client.delete("/v1/players", params={"id": id}).json()["events"] == 1


def test_a_long_history_is_read_in_full_outside_the_batch(client, engine):
    views = [{"player": "long", "type": "view", "game": "b"}] * MAX_BATCHED_EVENTS
    engine.add([*views, EVENT, EVENT | {"player": "long"}])
    long_result, short_result = engine.serving.run_tasks([ListTask(RecommendationRequest(id)) for id in ("long", "p")])
    assert (type(long_result), len(short_result.items)) == (DeferredResult, 1)
    assert [item["id"] for item in client.get("/v1/recommendations/games?player=long").json()["items"]] == ["b"]


def test_batched_requests_get_the_same_responses_as_sequential_ones(studio_client):
    requests = [
        ("props" if index % 2 else "games", {"player": f"p{1 + index // 3:04d}", "n": 1 + index % 5, "now": NOW})
        for index in range(48)
    ]
    for index, (kind, parameters) in enumerate(requests):
        parameters |= {"game": "nothing" if index == 7 else GAME} if kind == "props" else {}

    def fetch_item_ids(request):
        kind, parameters = request
        response = studio_client.get(f"/v1/recommendations/{kind}", params=parameters)
        return response.status_code, [item["id"] for item in response.json().get("items", [])]

    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(fetch_item_ids, requests)) == list(map(fetch_item_ids, requests))


def test_a_posted_history_counts_as_stored_events_would(studio_client):
    first_id = studio_client.get("/v1/recommendations/games", params={"player": "p0004"}).json()["items"][0]["id"]
    request_body = {"player": "p0004", "events": [{"type": "purchase", "game": first_id}], "n": 1000}
    assert first_id not in [
        item["id"] for item in studio_client.post("/v1/recommendations/games", json=request_body).json()["items"]
    ]
    assert (
        studio_client.get("/v1/recommendations/games", params={"player": "p0004"}).json()["items"][0]["id"] == first_id
    )


def test_every_read_endpoint_responds_on_a_trained_studio(studio_client):
    prop = studio_client.get(f"/v1/recommendations/props?player=p0001&game={GAME}").json()["items"][0]["id"]
    game = studio_client.get("/v1/playtime/overview").json()["most_played"][0]["game"]
    checks = {
        f"recommendations/similar?game={game}": lambda body: len(body["items"]) == 10,
        "recommendations/shelves?player=p0001": lambda body: len(body["shelves"]) > 1,
        f"explain?player=p0001&game={GAME}&item={prop}": lambda body: body["rank"] == 1,
        f"plan?player=p0001&game={GAME}&prop={prop}": lambda body: body["missing"][-1]["id"] == prop,
        f"bundles?game={GAME}": lambda body: all(bundle["lift"] >= 2 for bundle in body),
        "portrait?player=p0001": lambda body: body["tastes"],
        "status": lambda body: body["props"] > 30,
        "models": lambda body: [model["serving"] for model in body].count(True) == 1,
        f"strategies?game={GAME}": lambda body: {"name": "default", "kind": "built-in", "is_ready": True} in body,
        "sources": lambda body: body == [],
        f"playtime/stars?game={game}&hours=100000": lambda body: body == {"stars": 5},
        f"playtime/predict?player=p0001&game={game}": lambda body: body[0]["hours"] >= 2,
        f"playtime/histogram?game={game}": lambda body: len(body["curves"]) == 5,
    }
    for path, is_valid in checks.items():
        assert is_valid(studio_client.get(f"/v1/{path}").raise_for_status().json()), path

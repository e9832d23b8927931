from datetime import UTC, datetime

import numpy as np
import pytest

from graphrec import Filters, InputError, NotFoundError
from graphrec.serving.reranking import RerankInput, blend_scores
from tests.support.homes import start_api

NOW = datetime(2025, 6, 1, tzinfo=UTC)


def list_rules(reranking):
    return [(offer.id, [removal.rule for removal in offer.removed_by]) for offer in reranking.items]


def test_every_item_comes_back_once_and_an_ineligible_one_comes_last_with_its_rules(store):
    items = ["owned", "third", "secret", "first", "third", "add-on", "second"]
    reranking = store.rerank(items, player="p", filters=Filters(exclude=["owned"]), properties=["critic_score"])
    assert list_rules(reranking) == [
        ("first", []),
        ("second", []),
        ("third", []),
        ("owned", ["owned", "excluded"]),
        ("secret", ["hidden"]),
        ("add-on", ["requires"]),
    ]
    assert [offer.eligible for offer in reranking.items] == [True] * 3 + [False] * 3
    assert [offer.properties["critic_score"] for offer in reranking.items] == [90, 70, 80, None, 99, None]
    assert (reranking.items[3].name, reranking.items[3].price) == ("Owned", 5)
    assert store.rerank([], player="p").items == ()
    assert list_rules(store.rerank("owned", player="p")) == [("owned", ["owned"])]


def test_items_of_which_nothing_is_known_keep_the_callers_order(store):
    store.add([{"id": id} for id in ("new-a", "new-b", "new-c")], "games")
    items = ["new-c", "new-a", "second", "new-b"]
    assert [offer.id for offer in store.rerank(items).items] == ["second", "new-c", "new-a", "new-b"]
    assert [offer.id for offer in store.rerank(items, scores=[2, 1, 100, 3]).items][1:] == ["new-b", "new-c", "new-a"]


def test_a_few_items_of_a_large_catalogue_are_ordered_by_their_tags(store):
    store.add([{"id": f"filler-{number}"} for number in range(200)], "games")
    genres = {"half": ["Naval", "Farming"], "same": ["Naval", "Strategy"], "other": ["Racing"]}
    genres["liked"] = genres["same"]
    store.add([{"id": id, "genre": names} for id, names in genres.items()], "games")
    offers = store.rerank(["other", "half", "same"], liked=["liked"]).items
    assert [(offer.id, offer.strategy) for offer in offers] == [
        ("same", "tags"),
        ("half", "tags"),
        ("other", "catalogue"),
    ]
    assert offers[0].score == pytest.approx(1)


def test_scores_are_blended_by_their_weight_and_an_ineligible_outlier_does_not_flatten_them(store):
    def get_order(scores, **options):
        reranking = store.rerank(["first", "second", "third", "adult", "owned"], scores=scores, player="p", **options)
        return [offer.id for offer in reranking.items]

    assert get_order([1, 1, 1, 1, 1]) == ["first", "second", "third", "adult", "owned"]
    assert get_order([0, 1, 10, 0, 1e9]) == ["third", "first", "second", "owned", "adult"]
    assert get_order([0, 1, 10, 0, 0], score_weight=0)[:3] == ["first", "second", "third"]
    assert get_order([0, 1, 10, 0, 0], score_weight=1)[:3] == ["third", "second", "first"]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-12, 0), (1e6, -1e9), (8e307, 0)])
def test_the_blend_does_not_depend_on_the_scale_of_the_scores(scale, offset):
    scores = np.array([-2.0, 2, 0, -1]) * scale + offset
    assert blend_scores(np.arange(4), scores, 0.5) == pytest.approx([0.5, 0.875, 0.5, 0.25])


def test_a_repeated_item_has_its_highest_score():
    inputs = RerankInput.from_arguments(["a", "b", "a"], np.array([1, 2, 3], np.float32), 0.5)
    assert (inputs.ids, inputs.scores.tolist()) == (("a", "b"), [3, 2])


@pytest.mark.parametrize(
    ("items", "scores", "score_weight", "message"),
    [
        (["a", "b"], [1], 0.5, "each of the 2 items, but has 1"),
        (["a"], [float("nan")], 0.5, "that of 'a' is nan"),
        (["a"], ["1"], 0.5, "that of 'a' is '1'"),
        (["a"], [1], 2, "score_weight"),
        ([570], None, 0.5, "write '570'"),
        (["a"] * 1001, None, 0.5, "limit is 1,000"),
    ],
)
def test_invalid_input_is_named(items, scores, score_weight, message):
    with pytest.raises(InputError, match=message):
        RerankInput.from_arguments(items, scores, score_weight)


def test_a_game_key_cannot_tell_a_hidden_item_from_an_unknown_one(store):
    with pytest.raises(NotFoundError, match="no game 'absent'"):
        store.rerank(["first", "absent"])
    headers = {"Authorization": f"Bearer {store.keys.create('game')[1]}"}
    with start_api(store) as api:

        def get_responses(id):
            body = {"items": [id, "first"], "properties": ["critic_score"]}
            refusal = api.post("/v1/recommendations/rerank", json=body, headers=headers)
            kept = api.post("/v1/recommendations/rerank", json=body | {"keep_unknown": True}, headers=headers)
            cart = api.get("/v1/recommendations/cart", params={"item": id}, headers=headers)
            assert (refusal.status_code, cart.status_code) == (404, 404)
            assert kept.json()["items"][1]["removed_by"][0]["rule"] == "unknown"
            return str([refusal.json(), kept.json()["items"], cart.json()]).replace(id, "ID")

        assert get_responses("secret") == get_responses("absent")


def test_every_edition_comes_back_although_a_list_has_one(store):
    store.add([{"id": "first-gold", "edition_of": "first"}], "games")
    assert list_rules(store.rerank(["first-gold", "first"])) == [("first", []), ("first-gold", [])]


@pytest.mark.parametrize("game", [None, "emberwatch"])
def test_the_order_is_that_of_the_players_list_of_those_candidates(studio, game):
    ids = sorted(studio.serving.read_snapshot().get_items(game).ids)[::2]
    expected = studio.recommend("p0003", game=game, n=1000, filters=Filters(candidates=ids), now=NOW).items
    offers = studio.rerank(ids, game=game, player="p0003", with_reasons=True, now=NOW).items
    assert sorted(offer.id for offer in offers) == ids
    assert [(offer.id, offer.score, offer.strategy, offer.reasons) for offer in offers if offer.eligible] == [
        (offer.id, offer.score, offer.strategy, offer.reasons) for offer in expected
    ]

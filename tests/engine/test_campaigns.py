import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from graphrec import InputError, NotFoundError
from graphrec.request_types import RankingQuery, RecommendationRequest
from tests.support.homes import run_command, start_api
from tests.support.shared_batch import recommend_in_one_batch

NOW = datetime(2025, 6, 1, tzinfo=UTC)
DAY = timedelta(days=1)
GAME = "realm"
IDS = list("abcdefgh")
PLAYERS = {"new": ("BR", 0, 1), "veteran": ("DE", 0, 50), "payer": ("BR", 40, 50)}
"""By id: the country, the money spent, and the days since the first event."""


@pytest.fixture
def shop(engine):
    """An untrained home. Its games, and the props of `GAME`, are `IDS` in that order of popularity."""
    rows = [{"id": id, "price": 5, "currency": "USD", "studio": [f"s{index // 2}"]} for index, id in enumerate(IDS)]
    engine.add([*rows, {"id": GAME, "hidden": True}], "games")
    engine.add([row | {"game": GAME} for row in rows], "props")
    engine.add([{"id": id, "country": country} for id, (country, _, _) in PLAYERS.items()], "players")
    events = [
        {"player": f"q{number}", "type": "acquire", "time": NOW - 99 * DAY, **item}
        for index, id in enumerate(IDS)
        for item in ({"game": id}, {"game": GAME, "prop": id})
        for number in range(len(IDS) - index)
    ]
    for id, (_, amount, days) in PLAYERS.items():
        events.append({"player": id, "type": "login", "game": GAME, "time": NOW - days * DAY})
        if amount:
            events.append({"player": id, "type": "purchase", "amount": amount, "currency": "USD", "time": NOW - DAY})
    engine.add(events)
    return engine


def join_ids(result):
    return "".join(offer.id for offer in result.items)


def test_a_starter_pack_is_offered_only_to_new_non_payers_in_its_placement_and_period(shop):
    definition = {
        "game": GAME,
        "placements": ["Popup"],
        "conditions": {"days_since_first_seen": {"max": 3}, "total_spend": {"max": 0}},
        "start_time": NOW,
        "end_time": NOW + 7 * DAY,
        "pins": ["h"],
        "exclusive_items": ["h"],
    }
    shop.campaigns.put("welcome", definition)

    def recommend_props(player, placement="popup", now=NOW):
        return shop.recommend(player, game=GAME, placement=placement, now=now)

    result = recommend_props("new")
    assert (join_ids(result), result.campaigns) == ("habcdefg", ("welcome",))
    assert [(offer.campaign, offer.expires_at) for offer in result.items[:2]] == [
        ("welcome", NOW + 2 * DAY),
        (None, None),
    ]
    assert recommend_props("never-seen", now=NOW + 6 * DAY).items[0].expires_at == NOW + 7 * DAY
    for other in (
        recommend_props("veteran"),
        recommend_props("new", "shop"),
        recommend_props("new", None),
        recommend_props("never-seen", now=NOW - timedelta(microseconds=1)),
        recommend_props("never-seen", now=NOW + 7 * DAY),
    ):
        assert (join_ids(other), other.campaigns) == ("abcdefg", ())
    assert join_ids(shop.recommend("veteran", now=NOW)) == "abcdefgh"
    [removal] = shop.explain("veteran", "h", game=GAME, placement="popup", now=NOW).removed_by
    assert (removal.rule, removal.campaign) == ("exclusive", "welcome")


def test_campaigns_combine_by_priority_and_lift_no_block_or_age_limit(shop):
    (shop.home.path / "graphrec.toml").write_text(
        'games = { pins = ["e"], blocks = ["a"] }\nrules.min_age_by_tag = { s1 = 18 }'
    )
    shop.campaigns.put("low", {"pins": ["g", "a"], "blocks": ["b"], "rules": {"spending_cap": 1}})
    high_rules = {"spending_cap": 42, "min_age_by_tag": {"s1": 0}}
    shop.campaigns.put("high", {"priority": 1, "pins": ["h", "b", "c"], "blocks": [], "rules": high_rules})
    result = shop.recommend("new", now=NOW)
    assert (join_ids(result), result.campaigns) == ("hgef", ("high", "low"))
    removals = {id: shop.explain("payer", id, now=NOW).removed_by[0] for id in "abh"}
    assert {id: (removal.rule, removal.campaign) for id, removal in removals.items()} == {
        "a": ("blocked", None),
        "b": ("blocked", "low"),
        "h": ("spending_cap", "high"),
    }


def test_a_cart_or_a_liked_item_is_no_activity_and_a_guest_shares_the_accounts(shop):
    shop.campaigns.put("lapsed", {"conditions": {"days_since_last_seen": {"min": 30}}})
    shop.campaigns.put("welcome", {"conditions": {"days_since_first_seen": {"max": 3}}})
    assert shop.cart(["a"], player="veteran", now=NOW).campaigns == ("lapsed",)
    assert shop.recommend(liked=["a"], now=NOW).campaigns == ("welcome",)
    shop.add([{"player": "veteran", "type": "alias", "subject": "guest", "time": NOW - 40 * DAY}])
    requests = [RecommendationRequest(id, RankingQuery.from_arguments(now=NOW)) for id in ("guest", "new", "veteran")]
    campaigns = [result.campaigns for result in recommend_in_one_batch(shop, requests)]
    assert campaigns == [("lapsed",), ("welcome",), ("lapsed",)]


def draw_campaign(rng, game):
    blocked_id, exclusive_id, *other_ids = rng.sample(IDS, len(IDS))
    optional_fields = {
        "placements": [rng.choice(["shop", "popup"])],
        "start_time": NOW + rng.choice([-2, 0, 1]) * DAY,
        "end_time": NOW + 2 * DAY,
        "conditions": rng.choice(
            [{"country": "BR"}, {"total_spend": {"min": 1}}, {"days_since_first_seen": {"max": 9}}]
        ),
        "pins": other_ids[:2],
        "blocks": [blocked_id],
        "exclusive_items": [exclusive_id],
        "boosts": {other_ids[2]: 4},
        "max_per": {"studio": 1},
    }
    return {"game": game, "priority": rng.randrange(2)} | dict(rng.sample(sorted(optional_fields.items()), 4))


def is_applicable(campaign, player, placement, now):
    country, amount, days = PLAYERS[player]
    is_met = {"country": country == "BR", "total_spend": amount > 0, "days_since_first_seen": days < 9}
    return (
        placement in campaign.get("placements", [placement])
        and campaign.get("start_time", now) <= now < campaign.get("end_time", now + DAY)
        and all(is_met[field] for field in campaign.get("conditions", ()))
    )


@pytest.mark.parametrize("game", [None, GAME])
def test_every_kind_of_list_obeys_random_campaigns_and_explain_agrees(shop, game):
    rng = random.Random(game or "")
    for _ in range(4):
        campaigns = {name: draw_campaign(rng, game) for name in ("first", "second", "third")}
        for name, campaign in campaigns.items():
            shop.campaigns.put(name, campaign)
        placement, now = rng.choice(["shop", "popup", None]), NOW + rng.randrange(3) * DAY
        options = {"placement": placement, "now": now}
        batch = shop.recommend_all(game=game, players=PLAYERS, **options).to_pylist()
        query = RankingQuery.from_arguments(game, now=now, placement=placement)
        shared_results = recommend_in_one_batch(shop, [RecommendationRequest(id, query) for id in PLAYERS])
        for player, result in zip(PLAYERS, shared_results, strict=True):
            names = [name for name, campaign in campaigns.items() if is_applicable(campaign, player, placement, now)]
            names.sort(key=lambda name: (-campaigns[name]["priority"], name))
            pins, blocks, unlocked_ids = (
                [id for name in names for id in campaigns[name].get(field, ())]
                for field in ("pins", "blocks", "exclusive_items")
            )
            exclusive_ids = {id for campaign in campaigns.values() for id in campaign.get("exclusive_items", ())}
            allowed_ids = set(IDS) - set(blocks) - (exclusive_ids - set(unlocked_ids))
            ids = join_ids(result)
            assert (sorted(ids), list(result.campaigns)) == (sorted(allowed_ids), names)
            assert ids.startswith("".join(dict.fromkeys(id for id in pins if id in allowed_ids)))
            assert "".join(row["item"] for row in batch if row["player"] == player) == ids

            player_options = {"player": player, "game": game, **options}
            assert "".join(join_ids(shop.recommend(n=3, offset=start, **player_options)) for start in (0, 3, 6)) == ids
            assert "".join(offer.id for offer in shop.rerank(IDS, **player_options).items if offer.eligible) == ids
            assert set(join_ids(shop.similar("a", **player_options))) == allowed_ids - {"a"}
            assert set(join_ids(shop.cart(["a"], **player_options))) == allowed_ids - {"a"}
            if game is None:
                assert set("".join(map(join_ids, shop.shelves(player, n=3, **options).shelves))) <= allowed_ids
            item = rng.choice(IDS)
            explanation = shop.explain(item=item, with_paths=False, **player_options)
            assert explanation.rank == (ids.index(item) + 1 if item in ids else None)
            assert explanation.eligible or all(removal.campaign for removal in explanation.removed_by)
            assert explanation.pinned_by == next((n for n in names if item in campaigns[n].get("pins", ())), None)


@pytest.mark.parametrize("game", [None, "emberwatch"])
def test_a_batch_that_campaigns_split_gives_each_player_their_own_models_list(studio, game):
    players = [f"p{number:04}" for number in range(1, 13)]
    first_ids = [studio.recommend(player, game=game, now=NOW).items[0].id for player in players[:2]]
    definitions = {
        "blocks": {"conditions": {"id": players[::2]}, "blocks": first_ids},
        "boosts": {"conditions": {"id": players[::3]}, "boosts": dict.fromkeys(first_ids, 0.2)},
        "popular": {"conditions": {"id": players[:4]}, "strategy": "popular"},
    }
    try:
        for name, definition in definitions.items():
            studio.campaigns.put(name, {"game": game, **definition})
        requests = [RecommendationRequest(player, RankingQuery.from_arguments(game, now=NOW)) for player in players]
        shared_results = recommend_in_one_batch(studio, requests)
        single_results = [studio.recommend(player, game=game, now=NOW) for player in players]
    finally:
        for stored in studio.campaigns.list():
            studio.campaigns.delete(stored.campaign.name)
    assert [result.strategy for result in shared_results[3:5]] == ["popular", "default"]
    for shared, single in zip(shared_results, single_results, strict=True):
        assert [replace(offer, score=0) for offer in shared.items] == [
            replace(offer, score=0) for offer in single.items
        ]


def test_a_campaign_applies_in_every_arm_and_explain_and_preview_enrol_nobody(shop, query):
    shop.campaigns.put("sale", {"pins": ["h"], "blocks": ["a"]})
    shop.experiments.start("test", ["own-shop", {"name": "pinned", "pins": ["g"], "blocks": []}])
    players = [f"p{number}" for number in range(12)]
    explanations = [shop.explain(player, "g", with_paths=False) for player in players]
    previews = shop.campaigns.preview("sale", {"pins": ["f"]}, players)
    assert shop.experiments.report("test").sample_ratio.players == (0, 0)
    outcomes = {
        (result.arm, join_ids(result), join_ids(preview.before), join_ids(preview.after), explanation.rank)
        for result, preview, explanation in zip(map(shop.recommend, players), previews, explanations, strict=True)
    }
    assert outcomes == {("own-shop", "", "", "", None), ("pinned", "hgbcdef", "hgbcdef", "fgabcdeh", 2)}


def test_a_draft_is_counted_and_previewed_before_it_starts(shop):
    shop.add([{"player": "today", "type": "login", "game": GAME}])
    conditions = {"days_since_first_seen": {"max": 3}}
    draft = {
        "game": GAME,
        "conditions": conditions,
        "start_time": "2099-01-01",
        "exclusive_items": ["a"],
        "pins": ["c"],
    }
    reach = shop.campaigns.reach(draft)
    assert (reach.player_count, reach.total_player_count, reach.sample_ids) == (1, 12, ("today",))
    previews = shop.campaigns.preview("draft", draft, n=3) + shop.campaigns.preview("draft", draft, ["payer"], n=3)
    assert [(entry.player, entry.applies, join_ids(entry.before), join_ids(entry.after)) for entry in previews] == [
        ("today", True, "abc", "cab"),
        ("payer", False, "abc", "bcd"),
    ]
    assert shop.campaigns.history() == []


def test_an_invalid_campaign_is_refused_by_name_and_changes_nothing(shop):
    shop.campaigns.put("sale", {"pins": ["h"]})
    for definition, message in [
        ({"pins": ["x"]}, "pins: there is no game 'x'"),
        ({"game": GAME, "blocks": ["x"]}, "blocks: there is no prop 'x'"),
        ({"exclusive_items": ["x"]}, "exclusive_items: there is no game 'x'"),
        ({"game": "x"}, "no game 'x'"),
        ({"boosts": {"x": 2}}, "the id or the tag 'x'"),
        ({"max_per": {"x": 2}}, "no column 'x'"),
        ({"strategy": "x"}, "no strategy 'x'"),
        ({"pin": ["a"]}, "unknown field 'pin'. The nearest: pins"),
        ({"rules": {"spending_cap": float("nan")}}, "not JSON"),
        ({"rules": {"cap": 1}}, "rules.cap"),
        ({"conditions": {"contry": "BR"}}, "'contry'.*The nearest: country"),
        ({"start_time": "2025-02-01", "end_time": "2025-01-01"}, "end_time, 2025-01-01T00:00:00Z, must be after"),
        ({"pins": ["a"], "blocks": ["a"]}, "'a' is in blocks"),
        ({"placements": [""]}, "placement"),
    ]:
        with pytest.raises(InputError, match=message):
            shop.campaigns.put("sale", definition)
    with pytest.raises(InputError, match="at version 1, not 7"):
        shop.campaigns.put("sale", {}, expected_version=7)
    with pytest.raises(NotFoundError, match="no campaign 'other'"):
        shop.campaigns.revert("other")
    assert [change.campaign.to_json() for change in shop.campaigns.history()] == [{"name": "sale", "pins": ["h"]}]


def test_changes_by_http_and_command_count_at_once_and_are_recorded_and_reverted(shop):
    key, secret = shop.keys.create("admin")
    definition = {"pins": ["h"], "rules": {"dismissal_period": "1d12h"}, "end_time": "2099-01-01T00:00:00Z"}
    with start_api(shop) as api:
        api.headers["Authorization"] = f"Bearer {secret}"

        def get_first_ids():
            served = api.get("/v1/recommendations/games?player=new&n=1").json()["items"][0]["id"]
            return served + shop.recommend("new").items[0].id

        assert get_first_ids() == "aa"
        for _ in range(2):
            assert api.put("/v1/campaigns/sale", json=definition).json()["version"] == 1
        assert get_first_ids() == "hh"
        stored = api.get("/v1/campaigns/sale").json()
        assert stored == {"name": "sale", **definition, "version": 1, "state": "live"}
        run_command(shop, "campaigns", "put", "sale", json.dumps(stored | {"pins": ["g"]}))
        assert get_first_ids() == "gg"
        api.delete("/v1/campaigns/sale").raise_for_status()
        assert (get_first_ids(), api.get("/v1/campaigns/sale").status_code) == ("aa", 404)
        run_command(shop, "campaigns", "revert", "sale")
        assert get_first_ids() == "gg"
        api.post("/v1/campaigns/sale/revert?version=1").raise_for_status()
        assert get_first_ids() == "hh"
        history = api.get("/v1/campaigns/sale/history").json()

        (shop.home.path / "graphrec.toml").write_text('games.blocks = ["h", "a"]')
        assert get_first_ids() == "bb"
    assert history == run_command(shop, "campaigns", "history", "--json")
    assert [(change["action"], change["source"], change["key"]) for change in history] == [
        ("create", "http", key.id),
        ("update", "command", None),
        ("delete", "http", key.id),
        ("revert", "command", None),
        ("revert", "http", key.id),
    ]

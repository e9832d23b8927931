"""Audiences through Python, the command and HTTP."""

import csv
from datetime import UTC, datetime, timedelta

import pytest

from graphrec import InputError, NotFoundError
from graphrec.simulator import END
from graphrec.simulator.rpg_props import GAME
from tests.support.homes import run_command, start_api

NOW = datetime(2025, 6, 1, tzinfo=UTC)


def list_players(audience):
    return audience["player"].to_pylist()


def test_only_players_who_may_be_offered_the_item_count_and_the_lapsed_come_last(engine, tmp_path):
    def make_purchase(player, days_ago, game="realm", prop=None):
        return {"player": player, "type": "purchase", "game": game, "prop": prop, "time": NOW - timedelta(days_ago)}

    engine.add([{"id": "realm"}, {"id": "other"}], "games")
    engine.add([{"game": "realm", "id": "gems", "kind": "consumable"}, {"game": "realm", "id": "hat"}], "props")
    engine.add([{"id": "=active", "country": "BR"}, {"id": "lapsed", "country": "MX"}], "players")
    engine.add([make_purchase("lapsed", day, prop="gems") for day in (40, 45, 50)])
    engine.add([make_purchase("guest", day, prop="gems") for day in (1, 6, 11)])
    engine.add([{"player": "=active", "type": "alias", "subject": "guest"}])
    engine.add([make_purchase("owner", 1, prop="hat"), make_purchase("outsider", 1, game="other")])

    def select_audience(**options):
        return engine.audience("hat", game="realm", now=NOW, **options)

    audience = select_audience()
    assert audience.drop_columns("score").to_pylist() == [
        {"player": "=active", "rank": 1, "last_seen": NOW - timedelta(1), "holdout": False},
        {"player": "lapsed", "rank": 2, "last_seen": NOW - timedelta(40), "holdout": False},
    ]
    assert list_players(select_audience(conditions={"country": "MX"})) == ["lapsed"]
    assert set(list_players(engine.audience("other", now=NOW))) == {"=active", "lapsed", "owner"}

    out = tmp_path / "audience.csv"
    for _ in range(2):
        run_command(engine, "audience", "hat", "--game", "realm", "--now", NOW.isoformat(), "-n", 1, "--out", out)
    [header, row] = csv.reader(out.read_text().splitlines())
    assert (header, row[0]) == (["player", "rank", "score", "last_seen", "holdout"], "'=active")

    body = {"item": "hat", "game": "realm", "now": NOW.isoformat()}
    with start_api(engine) as api:
        members = api.post("/v1/audiences", json=body).json()["players"]
        assert [member["score"] for member in members] == audience["score"].to_pylist()
        assert api.post("/v1/audiences", json=body | {"item": "cape"}).status_code == 404
        assert api.post("/v1/audiences", json=body | {"conditions": {"contry": "BR"}}).status_code == 422
        game_key = run_command(engine, "keys", "create").strip()
        assert api.post("/v1/audiences", json=body, headers={"Authorization": f"Bearer {game_key}"}).status_code == 403

    campaign = {"game": "realm", "placements": ["popup"], "exclusive_items": ["hat"], "conditions": {"country": "MX"}}
    engine.campaigns.put("comeback", campaign)
    assert list_players(select_audience()) == ["lapsed"]

    engine.experiments.set_holdout(0.5, now=NOW)
    audience_ids = list_players(engine.audience("other"))
    assert set(audience_ids) == {id for id in ("=active", "lapsed", "owner") if not engine.recommend(id).show_own_shop}
    assert len(audience_ids) < 3

    out.write_text("my own notes")
    for options, cause in [
        ({"n": 0}, "n must be"),
        ({"holdout_fraction": 1}, "holdout_fraction"),
        ({"conditions": "{country"}, "not valid JSON"),
        ({"out": out}, "not overwritten"),
    ]:
        with pytest.raises(InputError, match=cause):
            select_audience(**options)
    with pytest.raises(NotFoundError, match="no game 'hat'"):
        engine.audience("hat")


@pytest.mark.parametrize("game", [None, GAME])
def test_a_short_audience_is_the_start_of_a_long_one_with_the_same_holdout(studio, game):
    item = studio.recommend(game=game, now=END).items[0].id
    everyone, top = (studio.audience(item, game=game, n=n, holdout_fraction=0.3, now=END) for n in (1000, 5))
    assert top == everyone[:5]
    scores = everyone["score"].to_pylist()
    assert scores == sorted(scores, reverse=True) and 0 < scores[-1] < scores[0] <= 1
    assert everyone["holdout"].to_numpy().mean() == pytest.approx(0.3, abs=0.12)

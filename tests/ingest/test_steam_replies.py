"""Saved replies. Those written here are synthetic, in Steam's formats."""

import json

import pytest

from tests.ingest.recording_writer import ingest_paths, ingest_text

STEAM_ID = "76561198000000001"
LIBRARY = {"response": {"game_count": 2, "games": [{"appid": 10, "playtime_forever": 90}, {"appid": 20}]}}


def make_details(app, **fields):
    return {str(app): {"success": True, "data": {"type": "game", "name": "Moss", "steam_appid": app} | fields}}


@pytest.mark.parametrize(
    ("name", "expected_player"),
    [(f"owned-{STEAM_ID}.json", STEAM_ID), (f"{STEAM_ID}/games.json", STEAM_ID), ("ann.json", "ann")],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_a_library_belongs_to_the_player_that_its_path_names(tmp_path, name, expected_player, indent):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    loaded = ingest_text(tmp_path / name, json.dumps(LIBRARY, indent=indent))
    assert loaded.get_non_null_fields(without=()) == [
        {"player": expected_player, "id": "steam/10", "type": "purchase", "game": "10"},
        {"player": expected_player, "id": "steam/10/9", "type": "playtime", "game": "10", "value": 1.5},
        {"player": expected_player, "id": "steam/20", "type": "purchase", "game": "20"},
    ]


@pytest.mark.parametrize("loader", [None, "steam-app"])
def test_store_replies_give_properties_and_add_ons_but_no_scores(tmp_path, loader):
    replies = [
        make_details(10, about_the_game="<b>Grow</b> &amp;<br>\r\nrest", header_image="https://example.com/10.jpg"),
        make_details(11, type="dlc", fullgame={"appid": "10"}, release_date={"date": "Coming soon"}),
        make_details(12, release_date={"date": "Nov 1, 2000"}, metacritic={"score": 88}, recommendations={"total": 9}),
        {"13": {"success": False}},
    ]
    loaded = ingest_text(tmp_path / "replies.jsonl", "\n".join(map(json.dumps, replies)), loader=loader)
    games = loaded.get_non_null_fields("games", without=("name", "match_key"))
    assert games[0].pop("image_url")["url"] == "https://example.com/10.jpg"
    assert games[2].pop("release_date")["date"] == "2000-11-01"
    assert games == [
        {"id": "10", "hidden": False, "description": "Grow & rest"},
        {"id": "11", "hidden": False, "requires": ["10"]},
        {"id": "12", "hidden": False},
        {"id": "13", "hidden": True},
    ]


def test_replies_that_another_program_rewrote_with_other_number_types_load(tmp_path):
    games = [{"appid": 10.0, "playtime_forever": "90"}, {"appid": "20", "playtime_forever": float("nan")}]
    (tmp_path / "ann.json").write_text(json.dumps({"response": {"games": games}}))
    (tmp_path / "app.json").write_text(json.dumps(make_details(10, steam_appid=10.0)))
    loaded = ingest_paths(tmp_path)
    assert loaded.get_column("id") == ["steam/10", "steam/10/9", "steam/20"]
    assert (loaded.get_column("hidden", "games"), loaded.get_column("contains", "games")) == ([False], [None])


def test_a_second_library_in_one_file_is_rejected(tmp_path):
    loaded = ingest_text(tmp_path / "all.jsonl", f"{json.dumps(LIBRARY)}\n" * 2)
    assert len(loaded.get_rows()) == 3
    assert [(line, "a file of its own" in cause) for line, cause in loaded.causes] == [(2, True)]


def test_the_recorded_replies_load_as_a_directory(data):
    loaded = ingest_paths(data / "steam-api")
    assert (loaded.report.tables["games"].new, loaded.report.total.rejected) == (12, 0)
    assert loaded.get_column("type").count("purchase") == 162 + 389 + 5

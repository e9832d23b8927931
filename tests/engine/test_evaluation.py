import json

import pytest

from graphrec import Engine
from graphrec.errors import InputError, NotFoundError
from graphrec.evaluation.report.sections import sections
from graphrec.simulator.rpg_props import GAME
from tests.support.homes import get_connection_settings, run_command


def test_the_command_prints_a_table_and_writes_a_page_with_json_beside_it(studio, tmp_path):
    serving_model = studio.status().model
    output = run_command(studio, "evaluate", "--strategy", "slim", "--segment", "country", "--out", tmp_path / "r.html")
    saved_report = json.loads((tmp_path / "r.json").read_text())
    assert f"{saved_report['everyone']['results']['slim']['NDCG@10']['value']:.3f}" in output
    assert "Lift by country" in (tmp_path / "r.html").read_text("utf-8")
    assert studio.status().model == serving_model


def test_the_home_keeps_the_latest_report_of_each_catalogue(studio):
    studio.evaluation.run(GAME, strategies=["random"], horizon="2d")
    output = run_command(studio, "evaluate", "--game", GAME, "--strategy", "factors", "--horizon", "1d", "--json")
    latest_report = studio.evaluation.run(strategies=["random"])
    games_report, props_report = studio.evaluation.reports()
    assert games_report == latest_report
    assert props_report.horizon == output["horizon"] == "1d"
    assert props_report.everyone.results.keys() == output["everyone"]["results"].keys() == {"factors", "popular"}
    props_sections = list(sections(props_report))
    assert props_sections
    assert all(section.tables or "Too few" in section.text for section in props_sections)


def test_past_the_sample_size_a_report_says_that_it_is_of_a_sample_and_totals_every_players_hours(
    studio, address, tmp_path
):
    whole_report = studio.evaluation.run(strategies=["popular"])
    with Engine(tmp_path, train={"sample": 5000}, **get_connection_settings(address)) as engine:
        games_report, props_report = (engine.evaluation.run(game, strategies=["popular"]) for game in (None, GAME))
    assert not any("train.sample" in note for note in whole_report.notes)
    assert all("from a random sample of" in report.notes[0] for report in (games_report, props_report))
    assert games_report.everyone.players < whole_report.everyone.players

    expected = whole_report.playtime.overview
    for overview in (games_report.playtime.overview, studio.playtime.overview()):
        assert (overview.players, overview.copies) == (expected.players, expected.copies)
        assert overview.hours == pytest.approx(expected.hours)
        assert [(game.game, game.owners, game.unplayed) for game in overview.most_played] == [
            (game.game, game.owners, game.unplayed) for game in expected.most_played
        ]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"game": "no such game"}, NotFoundError, "There is no game"),
        ({"out": "report.json"}, InputError, r"ends in \.html"),
        ({"out": "no/such/folder/report.html"}, InputError, "there is no directory"),
    ],
)
def test_an_invalid_request_is_rejected_before_any_work(studio, arguments, error, message):
    with pytest.raises(error, match=message):
        studio.evaluation.run(**arguments)


def test_an_empty_home_has_no_reports_and_says_to_load_events(engine):
    assert engine.evaluation.reports() == []
    with pytest.raises(InputError, match="Load more events"):
        engine.evaluation.run()


def test_a_home_with_only_one_games_props_evaluates_and_serves_their_baselines(engine):
    engine.add(
        {
            "player": f"p{n}",
            "type": "purchase",
            "game": "realm",
            "prop": f"{('sword', 'staff')[n % 2]} {step}",
            "time": f"2025-01-01T{step:02}:{n:02}:00Z",
        }
        for n in range(60)
        for step in range(12)
    )
    assert engine.evaluation.run(strategies=["item-cf"], horizon="1h").game == "realm"

    engine.train(strategies=["factors", "svd++"])
    for strategy in ("factors", "svd++"):
        visitor_events = [{"type": "purchase", "game": "realm", "prop": f"staff {step}"} for step in range(3)]
        response = engine.recommend(game="realm", strategy=strategy, events=visitor_events, n=3)
        assert response.strategy == strategy
        assert len(response.items) == 3
        assert all(offer.id.startswith("staff") for offer in response.items)

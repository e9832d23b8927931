import shlex
from functools import partial

from graphrec.cli import demo, demo_shop, demo_warm_up
from graphrec.simulator import simulate_studio
from tests.support.homes import run_command, start_api
from tests.support.openapi import check_examples


def test_the_demo_shows_the_graph_and_the_shop_and_recovers_from_a_damaged_marker(engine, query, monkeypatch):
    monkeypatch.setattr(demo, "_PLAYER_COUNT", 60)
    monkeypatch.setattr(demo, "simulate_studio", partial(simulate_studio, game_count=30, day_count=3))
    monkeypatch.setattr(demo, "simulate_demo_shop", partial(demo_shop.simulate_demo_shop, player_count=150))
    marker = engine.home.path / "demo"
    marker.write_text("")
    demo.prepare_demo(engine)

    [[edge_types]] = query("MATCH ()-[edge]->() RETURN collect(DISTINCT type(edge))")
    assert set(edge_types) >= {"FRIEND_OF", "IN_FRANCHISE", "ALIAS_OF", "RECOMMENDED"}
    commands = [shlex.split(command)[1:] for command in demo.EXAMPLE_COMMANDS if "browser" not in command]
    *_, shop, campaigns, revenue = (run_command(engine, *arguments) for arguments in commands)
    titles = {shelf.title for number in range(1, 10) for shelf in engine.shelves(f"p000{number}", n=1).shelves}
    assert titles >= {"Popular with your friends", "More from your franchises"}
    assert "BRL" in shop and "welcome" in campaigns and "holdout" in revenue
    assert engine.recommend("new-player", game="lantern-isles").items[0].id == "starter-pack"

    status = engine.status()
    marker.write_text("20")
    demo.prepare_demo(engine)
    assert engine.status() == status

    with start_api(engine) as client:
        check_examples(client)


def test_the_warm_up_has_enough_data_for_both_stages_of_each_default():
    results = demo_warm_up.train_small_studio()
    assert [result.validation_ndcg is not None for result in results] == [True, True]

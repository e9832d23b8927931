from datetime import UTC, datetime, timedelta

import pytest

from graphrec import Engine, GraphrecError
from tests.support.homes import get_connection_settings, run_command, start_api

START = datetime(2025, 3, 3, tzinfo=UTC)
PLAYERS = [f"p{number}" for number in range(24)]
PINNING_ARM = {"name": "pinning", "pins": ["c"], "blocks": ["a"]}


def get_day(number):
    return START + timedelta(number)


def make_purchase(player, time, amount):
    return {"player": player, "type": "purchase", "game": "b", "time": time.isoformat(), "amount": amount}


@pytest.fixture
def shop_engine(engine):
    engine.add([{"id": id, "price": 10} for id in "abc"], "games")
    return engine


def test_each_process_gives_a_player_the_same_arm_and_that_arms_list(shop_engine, address):
    with Engine(shop_engine.home.path / "other", **get_connection_settings(address)) as other:
        assert other.recommend("p0").experiment is None
        shop_engine.experiments.start("spring", ["own-shop", PINNING_ARM])
        responses = [shop_engine.recommend(player) for player in PLAYERS[:8]]
        assert [other.recommend(player).arm for player in PLAYERS[:8]] == [response.arm for response in responses]
        assert {
            (response.arm, response.show_own_shop, tuple(offer.id for offer in response.items))
            for response in responses
        } == {
            ("own-shop", True, ()),
            ("pinning", False, ("c", "b")),
        }
        shop_engine.experiments.stop("spring")
        assert (other.recommend("p0").experiment, len(other.recommend("p0").items)) == (None, 3)


def test_only_a_players_default_request_during_the_experiment_enrolls(shop_engine):
    shop_engine.experiments.start("spring", ["default", "popular"], now=START)
    unenrolled = [
        shop_engine.recommend("p0", strategy="popular"),
        shop_engine.recommend("p1", now=get_day(-1)),
        shop_engine.recommend(liked=["a"]),
        shop_engine.recommend("p2", game="a"),
    ]
    shop_engine.add([make_purchase("p3", get_day(1), 50)])
    assert [response.experiment for response in unenrolled] == [None] * 4
    assert sum(shop_engine.experiments.report("spring").sample_ratio.players) == 0


def test_revenue_counts_from_first_request_to_stop_and_excludes_erased_players(shop_engine, query):
    shop_engine.add([{"id": player, "country": "DE"} for player in PLAYERS[:10]], "players")
    shop_engine.experiments.start("spring", ["own-shop", "default"], now=START)
    arms = {player: shop_engine.recommend(player, now=get_day(2)).arm for player in PLAYERS}
    shop_engine.recommend("p0", now=get_day(4))
    shop_engine.add([{"id": player, "country": "FR"} for player in PLAYERS], "players")
    paid = {player: 10 + index % 3 + 20 * (arms[player] == "default") for index, player in enumerate(PLAYERS)}
    shop_engine.add(
        [make_purchase(player, get_day(number), paid[player]) for player in PLAYERS for number in (1, 3, 6)]
    )
    shop_engine.experiments.stop("spring", now=get_day(5))

    report = shop_engine.experiments.report("spring")
    assert {figure.arm: figure.total for figure in report.comparisons[0].figures} == {
        arm: sum(paid[player] for player in PLAYERS if arms[player] == arm) for arm in ("own-shop", "default")
    }
    assert report.verdict.startswith("default earns more per player than own-shop")
    assert [segment.name for segment in report.segments if segment.by == "country"] == ["DE"]
    assert report.verdict in run_command(shop_engine, "experiment", "report", "spring", "--segments")

    assert [(entry.cause, entry.purchase_count) for entry in report.left_out] == [
        ("before_entry", 24),
        ("after_end", 24),
    ]

    shop_engine.erase("p0")
    assert sum(shop_engine.experiments.report("spring").sample_ratio.players) == len(PLAYERS) - 1
    assert query("MATCH ()-[entry:ENTERED]->() RETURN count(entry)") == [[len(PLAYERS) - 1]]


def test_a_pending_enrollment_does_not_recreate_an_erased_player(shop_engine, query):
    shop_engine.experiments.start("spring", ["default", "popular"], now=START)
    shop_engine.erase("p0")
    shop_engine.recommend("p0", now=get_day(1))
    assert query("MATCH (player:Player) RETURN player.id") == []


def test_in_the_days_design_all_players_share_an_arm_and_complete_days_count(shop_engine):
    shop_engine.experiments.start("spring", ["default", PINNING_ARM], design="days", now=get_day(0.5))
    arms = [
        {shop_engine.recommend(player, now=get_day(number + 0.6)).arm for player in PLAYERS[:2]} for number in range(4)
    ]
    assert arms == [{"default"}, {"pinning"}] * 2
    shop_engine.add([make_purchase("p0", get_day(number + 0.7), 10**number) for number in range(4)])
    figures = shop_engine.experiments.report("spring", now=get_day(3.9)).comparisons[0].figures
    assert [(figure.total, figure.out_of) for figure in figures] == [(100, 2), (10, 2)]
    [left_out] = shop_engine.experiments.report("spring", now=get_day(3.9)).left_out
    assert (left_out.cause, left_out.event_count) == ("outside_days", 2)


def test_an_experiment_that_was_stored_without_its_planned_size_gets_the_same_one(shop_engine, query):
    shop_engine.add([make_purchase(player, get_day(-1), 1 + index) for index, player in enumerate(PLAYERS)])
    power = shop_engine.experiments.start("spring", ["default", "popular"], now=START).power
    query("MATCH (experiment:Experiment) REMOVE experiment.power")
    shop_engine.add([make_purchase("p0", get_day(1), 1000)])
    assert power.players_needed > len(PLAYERS) and shop_engine.experiments.report("spring").power == power


@pytest.mark.parametrize(
    ("arms", "options", "cause"),
    [
        (["default"], {}, "at least 2"),
        (["default", "default"], {}, "name of its own"),
        (["default", "hybridrank"], {}, "graphrec train --strategy hybridrank"),
        (["default", {"name": "b", "pinz": []}], {}, "pinz: there is no such setting"),
        (["default", {"name": "b", "pins": ["z"]}], {}, "no game 'z'"),
        (["default", {"name": "b", "by": "revenue"}], {}, "takes a model"),
        (["default", {"name": "b", "weight": 3}], {"design": "days"}, "equal turns"),
        (["default", "popular"], {"game": "z"}, "no game 'z'"),
    ],
)
def test_an_experiment_that_cannot_be_served_does_not_start(shop_engine, arms, options, cause):
    with pytest.raises(GraphrecError, match=cause):
        shop_engine.experiments.start("spring", arms, **options)
    assert shop_engine.experiments.list() == []


def test_an_arm_whose_strategy_is_rolled_back_still_gets_lists(shop_engine):
    shop_engine.add([make_purchase("q", START, 1)])
    shop_engine.train(strategies=["popular"])
    shop_engine.train(strategies=["random"])
    shop_engine.experiments.start("spring", [{"name": name, "strategy": "random"} for name in "ab"])
    assert shop_engine.recommend("p0").strategy == "random"
    shop_engine.models.rollback()
    response = shop_engine.recommend("p0")
    assert (response.experiment, response.strategy, len(response.items)) == ("spring", "popular", 3)


def test_the_command_starts_an_experiment_and_estimates_the_players_needed(shop_engine):
    shop_engine.add([make_purchase(player, START, 10 + index) for index, player in enumerate(PLAYERS)])
    arm = 'capped={rules={spending_cap=5, spending_period="1d"}, weight=3}'
    started = run_command(shop_engine, "experiment", "start", "spring", "--arm", "default", "--arm", arm, "--json")
    assert [arm["share"] for arm in started["experiment"]["arms"]] == [0.25, 0.75]
    # 2.8016² x 50 / 21.5² x (1 / 0.25 + 1.05² / 0.75) / 0.05²
    assert (started["power"]["recent_players"], started["power"]["players_needed"]) == (24, 1858)
    assert {len(shop_engine.recommend(player).items) for player in PLAYERS[:12]} == {0, 2}
    with pytest.raises(GraphrecError, match="graphrec experiment stop spring"):
        shop_engine.experiments.start("summer", ["default", "popular"])
    run_command(shop_engine, "experiment", "stop", "spring")
    assert "default, capped" in run_command(shop_engine, "experiment", "list")
    with pytest.raises(GraphrecError, match="needs a new name"):
        shop_engine.experiments.start("spring", ["default", "popular"])


def test_over_http_an_admin_runs_an_experiment_and_a_game_server_takes_part(shop_engine):
    game_key = {"Authorization": f"Bearer {shop_engine.keys.create('game')[1]}"}
    plan = {"name": "spring", "arms": ["own-shop", PINNING_ARM]}
    with start_api(shop_engine) as api:
        assert api.post("/v1/experiments", json=plan, headers=game_key).status_code == 403
        assert api.post("/v1/experiments", json=plan | {"name": "a/b"}).status_code == 422
        assert api.post("/v1/experiments", json=plan).status_code == 200
        responses = [api.get(f"/v1/recommendations/games?player={id}", headers=game_key).json() for id in PLAYERS]
        own_shop_count = sum(response["show_own_shop"] for response in responses)
        assert api.post("/v1/experiments/spring/stop").json()["stopped"]
        assert api.get("/v1/experiments/spring/report").json()["sample_ratio"]["players"] == [
            own_shop_count,
            len(PLAYERS) - own_shop_count,
        ]
        assert [experiment["name"] for experiment in api.get("/v1/experiments").json()] == ["spring"]
        assert api.get("/v1/experiments/summer/report").status_code == 404


def test_an_arm_serves_a_cypher_strategy_whatever_the_requests_objective(shop_engine):
    strategy_directory = shop_engine.home.path / "strategies"
    strategy_directory.mkdir(parents=True)
    (strategy_directory / "last-first.cypher").write_text(
        "MATCH (game:Game {id: 'c'}) RETURN game.id AS item, 1 AS score"
    )
    shop_engine.experiments.start("spring", [{"name": name, "strategy": "last-first"} for name in "ab"])
    for objective in ("chance", "revenue"):
        response = shop_engine.recommend("p0", by=objective)
        assert (response.experiment, response.strategy, response.items[0].id) == ("spring", "last-first", "c")


def test_an_arm_whose_boost_matches_no_item_is_refused(shop_engine):
    with pytest.raises(GraphrecError, match="no item has the id or the tag 'ghost'"):
        shop_engine.experiments.start("spring", ["default", {"name": "boosting", "boosts": {"ghost": 2}}])

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from graphrec import Filters
from graphrec.errors import InputError, NotFoundError
from graphrec.ranking import top_n
from graphrec.serving.explanation import ExplanationTask
from graphrec.serving.options import build_list_request
from graphrec.serving.tasks import DeferredResult, ListTask, PlanTask, PortraitTask

NOW = datetime.now(UTC)
GAME = "emberwatch"


@pytest.fixture
def shop(engine):
    props = [{"id": "hat", "price": 1}, {"id": "cape", "price": 5, "countries": "DE"}, {"id": "horse", "price": 9}]
    engine.add([prop | {"game": GAME} for prop in props], "props")
    dismissal = {"type": "dismiss", "placement": "popup"}
    engine.add([{"player": "ann", "game": GAME, "prop": "hat", "time": NOW, **dismissal}])
    return engine


def make_list_task(engine, player, **options):
    return ListTask(build_list_request(engine.home.settings, player, game=GAME, now=NOW, **options))


def get_ids(outcome):
    return type(outcome) if isinstance(outcome, Exception) else sorted(offer.id for offer in outcome.items)


def test_requests_of_one_player_keep_their_own_options_in_one_ranking(shop, monkeypatch):
    shop.campaigns.put("no-horses", {"game": GAME, "placements": ["lobby"], "blocks": ["horse"]})
    expected_ids = [
        ({}, ["cape", "hat", "horse"]),
        ({"filters": Filters(max_price=5)}, ["cape", "hat"]),
        ({"profile": {"country": "US"}}, ["hat", "horse"]),
        ({"placement": "popup"}, ["cape", "horse"]),
        ({"placement": "lobby"}, ["cape", "hat"]),
        ({"events": [{"type": "dismiss", "prop": "cape", "time": NOW}], "placement": "popup"}, ["horse"]),
    ]
    rankings = []
    initialize = top_n.RankedLists.__init__
    monkeypatch.setattr(top_n.RankedLists, "__init__", lambda *args: rankings.append(args) or initialize(*args))
    outcomes = shop.serving.run_tasks([make_list_task(shop, "ann", **options) for options, _ in expected_ids])
    assert list(map(get_ids, outcomes)) == [ids for _, ids in expected_ids]
    assert len(rankings) == 1


def test_a_list_without_reasons_differs_in_nothing_else(shop):
    tasks = [make_list_task(shop, "ann", with_reasons=with_reasons) for with_reasons in (False, True)]
    without_reasons, with_reasons = (outcome.items for outcome in shop.serving.run_tasks(tasks))
    assert [len(offer.reasons) for offer in with_reasons] == [1, 1, 1]
    assert without_reasons == tuple(replace(offer, reasons=(), reason_codes=()) for offer in with_reasons)


def test_a_faulty_request_fails_no_other_of_its_batch(shop):
    valid = make_list_task(shop, "bob", filters=Filters(min_price=9))
    tasks = [
        valid,
        make_list_task(shop, "ann", filters=Filters(item_conditions={"nothing": {"min": 1}})),
        make_list_task(shop, "ann", properties=["nothing"]),
        make_list_task(shop, "ann", strategy="nothing"),
        ListTask(build_list_request(shop.home.settings, "ann", game="nothing")),
        valid,
    ]
    expected = [["horse"], InputError, InputError, NotFoundError, NotFoundError, ["horse"]]
    assert list(map(get_ids, shop.serving.run_tasks(tasks))) == expected


@pytest.mark.parametrize("game", [None, GAME])
def test_every_kind_of_task_gives_in_a_batch_what_it_gives_alone(studio, game):
    tasks = []
    for number in range(1, 5):
        player = f"p{number:04}"
        options = {"filters": Filters(max_price=10**number), "profile": {"country": ("US", "DE")[number % 2]}}
        request = build_list_request(studio.home.settings, player, game=game, now=NOW, **options)
        item = studio.recommend(player, game=game, now=NOW).items[0].id
        tasks += [ListTask(request), ExplanationTask(request, item, with_paths=number > 2)]
        tasks.append(PlanTask(request, item) if game else PortraitTask(request))
    for task, outcome in zip(tasks, studio.serving.run_tasks(tasks), strict=True):
        actual = outcome.compute_result() if isinstance(outcome, DeferredResult) else outcome
        expected = studio.serving.run_task(task)
        assert actual == (replace(expected, request_id=actual.request_id) if isinstance(task, ListTask) else expected)

"""Which model serves similar items and carts: the default, a named one, or what a home has before `similar`."""

import pytest

from graphrec.errors import NotFoundError

GAME = "emberwatch"


def list_offers(recommendations):
    return [(offer.id, offer.strategy) for offer in recommendations.items]


def test_each_state_of_a_home_gives_the_best_list_that_it_can(engine):
    games = [{"id": "acre", "genre": "Farm"}, {"id": "barn", "genre": "Farm"}, {"id": "duel"}, {"id": "zoo"}]
    engine.add([*games, *({"id": f"bonus{n}", "requires": "acre"} for n in range(3))], "games")
    sales = [*((f"p{n}", game) for n in range(5) for game in ("acre", "duel")), ("owner", "acre")]
    sales += [(f"q{n}", game) for n in range(40) for game in ("zoo", "barn")]
    engine.add([{"player": player, "type": "purchase", "game": game} for player, game in sales])

    assert list_offers(engine.similar("acre", player="owner")) == [
        ("barn", "similar"),
        ("bonus0", "similar"),
        ("zoo", "popular"),
        ("duel", "popular"),
        ("bonus1", "catalogue"),
        ("bonus2", "catalogue"),
    ]
    assert list_offers(engine.cart(["acre"], n=4))[2:] == [("bonus2", "bought-together"), ("barn", "similar")]
    assert list_offers(engine.similar("acre", n=1, strategy="hybridrank")) == [("barn", "hybridrank")]
    with pytest.raises(NotFoundError, match="'slim' has not been trained for games"):
        engine.similar("acre", strategy="slim")

    # A version that has HybridRank but not `similar`.
    engine.train(strategies=["hybridrank", "slim"])

    assert list_offers(engine.similar("duel", n=1)) == [("acre", "similar")]
    assert list_offers(engine.cart(["duel"], n=1)) == [("acre", "bought-together")]
    for recommendations in engine.similar("duel", n=1, strategy="slim"), engine.cart(["duel"], n=1, strategy="slim"):
        assert list_offers(recommendations) == [("acre", "slim")]
        assert recommendations.items[0].reasons == ("Players of duel also chose it",)


def test_a_catalogue_with_no_events_trains_and_later_sales_count_at_once(engine):
    descriptions = {"acre": "Grow turnips", "barn": "Sell turnips", "duel": "Sink ships", "fleet": "Sail ships"}
    engine.add([{"id": id, "description": text} for id, text in descriptions.items()], "games")

    [part] = engine.train().parts
    engine.add([{"player": "p", "type": "purchase", "game": "fleet"}])

    assert "no events yet" in part.notes[0]
    assert list_offers(engine.similar("acre", n=2)) == [("barn", "similar"), ("fleet", "popular")]
    assert list_offers(engine.recommend("new", n=1)) == [("fleet", "popular")]


def test_a_page_has_one_edition_of_a_game_across_its_shelves(engine):
    games = [{"id": "owned"}, {"id": "acre"}, {"id": "acre-plus", "edition_of": "acre"}, {"id": "barn"}]
    engine.add([game | {"genre": "Farm"} for game in games], "games")
    engine.add([{"player": "p", "type": "purchase", "game": "owned"}])

    shown_ids = [offer.id for shelf in engine.shelves("p", n=1).shelves for offer in shelf.items]

    assert shown_ids == ["acre", "barn"]


@pytest.mark.parametrize("strategy", ["default", "miml", "popular"])
def test_a_prop_has_a_list_whose_reasons_claim_nothing_about_the_visitor(studio, strategy):
    prop = studio.recommend(game=GAME).items[0].id

    recommendations = studio.similar(prop, game=GAME, strategy=strategy)

    assert recommendations.strategy == strategy.replace("default", "similar")
    assert prop not in dict(list_offers(recommendations))
    for offer in recommendations.items:
        assert offer.reasons
        assert not {"you", "your"} & set(" ".join(offer.reasons).lower().split())


def test_an_unknown_strategy_is_named(studio):
    with pytest.raises(NotFoundError, match="no strategy 'closest' for games"):
        studio.similar(GAME, strategy="closest")


def test_a_because_you_played_shelf_is_filled_by_the_default(studio):
    shelves = [shelf for shelf in studio.shelves("p0003", n=4).shelves if shelf.title.startswith("Because you")]

    assert {offer.strategy for shelf in shelves for offer in shelf.items} == {"similar"}

"""A reason names a source game only where it lifts the item, and a tag only where it is informative."""

from functools import cache

import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.games.content_features import TagFeatures
from graphrec.ranking.fallback import EvaluationFallbacks, TagSimilarityScorer
from graphrec.strategies import TrainingOptions, fit_strategies, list_strategies
from tests.support.builders import make_event, make_games, make_players
from tests.support.synthetic_games import build_game_dataset, build_unowned_mask, make_library_owners

SERIES = ["naval", "farm", "chess", "rally", "golf", "tennis"]
COMMON_TAGS = {"features": ("single-player",), "genre": ("indie",)}
ITEMS = make_games(
    Item("hit", name="Hit", price=0, min_age=0, tags=COMMON_TAGS),
    Item("unsold", name="Unsold", price=0, min_age=0, tags=COMMON_TAGS),
    *(
        Item(f"{series}{number}", price=0, min_age=0, tags=COMMON_TAGS | {"theme": (series,)})
        for series in SERIES
        for number in range(3)
    ),
)
STRATEGY_NAMES = [spec.name for spec in list_strategies(for_props=False) if spec.uses_dataset]


@cache
def make_store_players():
    """Return players of one series each. Whatever the series, three in five also have the game "hit"."""
    rng = np.random.default_rng(0)
    libraries = [
        [*(f"{series}{number}" for number in rng.choice(3, 2, replace=False)), *["hit"] * (index % 5 < 3)]
        for series in SERIES
        for index in range(30)
    ]
    return make_library_owners(*(rng.permutation(library).tolist() for library in libraries), items=ITEMS)


@cache
def fit_models():
    return fit_strategies(make_store_players(), STRATEGY_NAMES, TrainingOptions(budget_seconds=5)).models


def get_reasons(scorer, id):
    """Return the reasons of game `id` for an owner of naval0, or none if it has no score."""
    player = make_players(ITEMS, [make_event("purchase", "naval0")])
    scores = scorer(player, build_unowned_mask(player))
    game = ITEMS.ids.find_index(id)
    return scores.reasons(0, game) if np.isfinite(scores.values[0, game]) else []


def test_no_strategy_explains_a_game_by_a_source_or_a_tag_that_says_nothing_about_it():
    hit_reasons, unsold_reasons = (
        {reason for model in fit_models().values() for reason in get_reasons(model.bind_items(ITEMS), id)}
        for id in ("hit", "unsold")
    )

    assert hit_reasons == {"Popular with other players", "Trending now", "Chosen by players whose taste is like yours"}
    assert unsold_reasons == {"Also in the shop"}


@pytest.mark.parametrize("name", ["default", "slim", "item-cf", "rules", "als", "transitions", "weighted"])
def test_a_source_that_lifts_the_game_is_named(name):
    assert get_reasons(fit_models()[name].bind_items(ITEMS), "naval1")[0].startswith("Because you own naval0")


def test_hybridranks_similar_games_name_only_informative_tags_and_lifted_games():
    ranker = fit_models()["hybridrank"].bind_items(ITEMS)
    scores = ranker.score_similar_games(ITEMS.ids.find_index("naval0"))

    assert scores.reasons(0, ITEMS.ids.find_index("hit")) == ["Popular with other players"]
    assert scores.reasons(0, ITEMS.ids.find_index("naval1")) == [
        "Players of naval0 also chose it",
        "Like naval0: naval",
    ]


def test_the_tag_fallback_names_a_game_only_for_an_informative_tag():
    fallbacks = EvaluationFallbacks(make_store_players())
    [scorer] = [tier.scorer for tier in fallbacks.build_tiers(None) if tier.strategy == "tags"]

    assert get_reasons(scorer, "naval1") == ["Has tags in common with naval0"]
    assert get_reasons(scorer, "hit") == ["Popular with other players"]
    assert get_reasons(scorer, "unsold") == ["Also in the shop"]


def test_a_game_that_only_large_libraries_have_does_not_lift_what_all_of_those_have():
    collectors = [["common", *(f"filler{number}" for number in range(8)), *["rare"] * (row % 2)] for row in range(40)]
    others = [[f"other{row % 10}", f"other{row % 10}-sequel"] for row in range(400)]
    players = make_library_owners(*collectors, *others)
    lifted_pairs = build_game_dataset(players).lifted_pairs

    # Against all players, "rare" multiplies the rate of "common" by 11.
    assert not lifted_pairs.contains(*players.items.find_indices(["rare", "common"]))
    assert lifted_pairs.contains(*players.items.find_indices(["other0", "other0-sequel"]))


def test_bands_and_frequent_tags_are_not_informative():
    rows = [
        Item(
            str(number),
            price=float(number),
            min_age=18 * (number == 0),
            tags={
                "side": (["left", "right"][number % 2],),
                "tag": (f"tag{number // 2}", *["frequent"] * (number < 30)),
            },
            properties={"score": number % 50},
        )
        for number in range(100)
    ]
    tags = TagFeatures.from_items(make_games(*rows))

    assert {tags.groups[tag] for tag in tags.get_game_tags(0)} == {"side", "tag", "score", "price band", "age rating"}
    assert {tags.informative_names[tag] for tag in tags.get_game_tags(0)} == {None, "left", "tag0"}


@pytest.mark.parametrize(
    ("events", "expected_verb"),
    [
        ([("purchase", None)], "own"),
        ([("purchase", None), ("play", 2.0)], "played"),
        ([("purchase", None), ("sell", None)], "had"),
        ([("purchase", None), ("refund", None), ("favourite", None)], "had"),
        ([("favourite", None)], "like"),
        ([("review", 3.0)], "reviewed"),
        ([("cart", None)], "nearly bought"),
        ([("view", None), ("view", None)], "looked at"),
    ],
)
def test_the_verb_is_true_of_the_players_events(events, expected_verb):
    player = make_players(ITEMS, [make_event(type, "naval0", value=value or np.nan) for type, value in events])

    scores = fit_models()["slim"].bind_items(ITEMS)(player, build_unowned_mask(player))

    assert scores.reasons(0, ITEMS.ids.find_index("naval1")) == [f"Because you {expected_verb} naval0"]


def test_a_game_with_fewer_players_than_the_mean_is_called_neither_popular_nor_trending():
    for model in (EvaluationFallbacks(make_store_players()).popular, fit_models()["trending"]):
        assert get_reasons(model.bind_items(ITEMS), "golf1") == ["Also in the shop"]


@pytest.mark.parametrize(("type", "expected_reason"), [("view", "You looked at it"), ("cart", "You chose it before")])
def test_the_fallback_calls_a_view_a_view(type, expected_reason):
    player = make_players(ITEMS, [make_event(type, "hit")])

    scores = TagSimilarityScorer.from_items(ITEMS)(player, build_unowned_mask(player))

    assert scores.reasons(0, ITEMS.ids.find_index("hit")) == [expected_reason]

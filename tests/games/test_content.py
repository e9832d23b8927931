"""Content where co-ownership has no evidence: niche interests, unsold and new games, descriptions and embeddings."""

from functools import cache

import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.games.generator import GlobalRanking
from graphrec.games.hybrids.content_blend import add_content_scores
from graphrec.games.interactions import Interactions
from graphrec.strategies import TrainingOptions, fit_strategies
from tests.support.builders import make_event, make_players
from tests.support.item_contents import build_items_with_contents
from tests.support.synthetic_games import build_game_dataset, build_unowned_mask, make_library_owners, rank_unowned_ids

WORDS_BY_GENRE = {
    "shooter": ["rifle", "squad", "ammo", "sniper"],
    "arena": ["hero", "lane", "tower", "minion"],
    "farming": ["crop", "harvest", "tractor", "barn"],
    "sailing": ["mast", "harbour", "tide", "anchor"],
}
GAMES_PER_GENRE = 8
CONTENT_SOURCES = {"tags": "similar tags", "descriptions": "a similar description", "embeddings": "which is similar"}
for_each_content_source = pytest.mark.parametrize("source", CONTENT_SOURCES)


def make_title(id):
    """Return a one-word title, so that no two titles are similar."""
    return id.replace("-", "")


@cache
def make_catalogue(source, extra_ids=()):
    """Return games whose genre shows only in `source`. Every game has the tag "indie" and the same age rating."""
    ids = [*(f"{genre}-{number}" for genre in WORDS_BY_GENRE for number in range(GAMES_PER_GENRE)), *extra_ids]
    rng = np.random.default_rng(0)
    centres = dict(zip(WORDS_BY_GENRE, rng.standard_normal((len(WORDS_BY_GENRE), 100)), strict=True))
    rows, descriptions, embeddings = [], {}, {}
    for id in ids:
        genre = id.partition("-")[0]
        tags = {"scale": ("indie",)} | ({"genre": (genre,)} if source == "tags" else {})
        rows.append(Item(id, name=make_title(id), min_age=0, tags=tags))
        descriptions[id] = f"<p>A game of {' and '.join(rng.permutation(WORDS_BY_GENRE[genre])[:3])}.</p>"
        embeddings[id] = (2 + centres[genre] + 0.3 * rng.standard_normal(100)).tolist()
    return build_items_with_contents(
        rows, descriptions if source == "descriptions" else None, embeddings if source == "embeddings" else None
    )


@cache
def fit_models(source):
    """Fit on players of shooters or of arena games, except the last of each. Two shooter players have sailing-0."""
    rng = np.random.default_rng(0)
    libraries = [
        [f"{genre}-{number}" for number in rng.choice(GAMES_PER_GENRE - 1, 3, replace=False)]
        for genre in ["shooter", "arena"] * 200
    ]
    libraries += [["sailing-0", "shooter-0"], ["sailing-0", "shooter-1"]]
    players = make_library_owners(*libraries, items=make_catalogue(source))
    return fit_strategies(players, ["default", "content"], TrainingOptions(budget_seconds=5)).models


def recommend_games(source, hours_by_id, strategy="default", extra_ids=()):
    """Return the reasons of each scored game by id, best first."""
    items = make_catalogue(source, extra_ids)
    events = [make_event("purchase", id) for id in hours_by_id]
    events += [make_event("playtime", id, value=hours) for id, hours in hours_by_id.items()]
    player = make_players(items, events)
    scores = fit_models(source)[strategy].bind_items(items)(player, build_unowned_mask(player))
    return {id: scores.reasons(0, items.ids.find_index(id)) for id in rank_unowned_ids(scores, player)}


def list_genres(ids, count):
    return [id.partition("-")[0] for id in list(ids)[:count]]


@for_each_content_source
@pytest.mark.parametrize("genre", ["farming", "sailing"])
def test_a_player_of_one_game_with_few_other_owners_gets_its_genre_first(source, genre):
    reasons_by_id = recommend_games(source, {f"{genre}-0": 300.0})

    assert list_genres(reasons_by_id, 7) == [genre] * 7
    [reason] = reasons_by_id[f"{genre}-1"]
    assert reason.startswith(f"Because you played {genre}0, ")
    assert reason.endswith(CONTENT_SOURCES[source])
    assert not any("Because" in reason for reason in reasons_by_id.get("arena-0", []))


@for_each_content_source
def test_the_content_strategy_ranks_by_each_kind_of_content(source):
    reasons_by_id = recommend_games(source, {"farming-0": 1.0}, "content")

    assert list_genres(reasons_by_id, 7) == ["farming"] * 7
    labels = {"tags": "farming", "descriptions": "a similar description", "embeddings": "similar content"}
    assert reasons_by_id["farming-1"] == [f"Like your games: {labels[source]}"]


def test_a_history_with_a_niche_game_and_a_popular_one_gets_both_genres():
    assert set(list_genres(recommend_games("tags", {"farming-0": 300.0, "shooter-0": 1.0}), 10)) == {
        "farming",
        "shooter",
    }


@for_each_content_source
def test_an_unsold_game_follows_the_sold_ones_of_its_genre_and_precedes_other_genres(source):
    ids = list(recommend_games(source, {"shooter-0": 5.0, "shooter-1": 5.0}))

    assert list_genres(ids, 6) == ["shooter"] * 6
    assert "shooter-7" in ids[1:6]


@for_each_content_source
def test_a_game_added_after_training_is_read_and_scored_by_its_content(source):
    extra_ids = ("arena-new",)

    assert list_genres(recommend_games(source, {"arena-new": 9.0}, extra_ids=extra_ids), 7) == ["arena"] * 7
    assert "arena-new" in list(recommend_games(source, {"arena-0": 9.0}, extra_ids=extra_ids))[:8]


def test_a_player_of_a_new_game_of_an_unsold_genre_gets_that_genre():
    assert list_genres(recommend_games("tags", {"farming-new": 9.0}, extra_ids=("farming-new",)), 8) == ["farming"] * 8


def test_where_only_unsold_games_are_eligible_those_that_no_pair_reaches_are_scored_too():
    items = make_catalogue("tags")
    player = make_players(items, [make_event("purchase", "shooter-0")])
    is_unsold = items.build_mask(["shooter-7", "farming-0"])[None]
    scorer = fit_models("tags")["default"].bind_items(items)
    farming, shooter = items.find_indices(["farming-0", "shooter-7"])

    scores = scorer(player, is_unsold)

    assert scores.values[0, shooter] > scores.values[0, farming] > 0
    assert scores.reasons(0, farming) == ["Also in the shop"]


def test_a_new_game_keeps_its_score_when_a_filter_excludes_its_proxies():
    items = make_catalogue("embeddings", ("arena-new", "shooter-new"))
    player = make_players(items, [make_event("purchase", "arena-0")])
    new_games = items.find_indices(["arena-new", "shooter-new"])

    scores = fit_models("embeddings")["default"].bind_items(items)(
        player, items.build_mask(["arena-new", "shooter-new"])[None]
    )

    assert scores.values[0, new_games[0]] > max(scores.values[0, new_games[1]], 0)
    assert scores.reasons(0, new_games[0])[0].startswith("New, and similar to arena")


def test_a_game_that_a_niche_player_put_in_the_cart_is_not_discounted():
    dataset = build_game_dataset(make_players(make_catalogue("tags"), [make_event("view", "arena-0")]))
    items = dataset.item_features.items
    constant_scores = GlobalRanking.from_scores(np.ones(len(items)), "")
    player = make_players(items, [make_event("purchase", "farming-0"), make_event("cart", "sailing-0")])

    values = add_content_scores(dataset, constant_scores)(
        Interactions.from_players(player), build_unowned_mask(player)
    ).values

    cart_score, other_score = values[0, items.find_indices(["sailing-0", "shooter-0"])]
    assert (cart_score, other_score) == pytest.approx((1, 0.02))


def test_without_any_co_ownership_the_default_ranks_by_descriptions():
    items = make_catalogue("descriptions")
    players = make_library_owners(["farming-0"], ["arena-0"], items=items)

    model = fit_strategies(players, ["default"], TrainingOptions()).models["default"]

    scores = model.bind_items(items)(players, build_unowned_mask(players))
    assert list_genres(rank_unowned_ids(scores, players), 7) == ["farming"] * 7

"""Similar items and carts, from training to ranked ids, on small catalogues."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.hybridrank.model import HybridRank
from graphrec.progress import ignore_progress
from graphrec.similarity.cart import score_cart_items
from graphrec.similarity.model import SimilarityModel
from graphrec.similarity.scorer import SimilarityConfig
from graphrec.strategies import TrainingOptions, fit_strategies
from tests.support import synthetic_games, synthetic_props
from tests.support.builders import DAY, make_event, make_games, make_players, make_props, split_sample_and_shards
from tests.support.item_contents import build_items_with_contents

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

HIT_LIBRARIES = [*(["hit", "farm", "ranch"] for _ in range(6)), *(["hit", "farm"] for _ in range(4))]
HIT_LIBRARIES += [["hit", first, second] for first, second in ("ab", "cd", "ef", "gh") for _ in range(10)]


def make_undated_owners(libraries, items=None):
    items = items or make_games(*map(Item, {game for library in libraries for game in library}))
    events = [
        make_event("purchase", game, player=f"{row:04}", time=None)
        for row, library in enumerate(libraries)
        for game in library
    ]
    return make_players(items, events)


def fit_model(players):
    return fit_strategies(players, ["similar"], TrainingOptions()).models["similar"]


def rank_ids(scores, items, n=10):
    top_items, _ = scores.select_top_items(np.ones((1, len(items)), dtype=bool), n)
    return [items.ids[item] for item in top_items[0] if item != ABSENT]


def list_similar_ids(scorer, item_id, player=None, excluded=()):
    items = scorer.items
    return rank_ids(scorer.score_similar_items(items.get_index(item_id), ~items.build_mask(excluded), player), items)


def score_cart(scorer, *item_ids):
    return score_cart_items(scorer, scorer.items.find_indices(item_ids), ~scorer.items.build_mask(item_ids))


def get_reasons(scorer, source_id, target_id):
    return scorer.explain_similarity(*scorer.items.find_indices([source_id, target_id]).tolist())


def make_tagged_game(game_id, *genres, **fields):
    return Item(game_id, tags={"genre": genres}, **fields)


def test_a_game_that_everyone_owns_ranks_below_one_with_fewer_shared_owners():
    owners = make_undated_owners(HIT_LIBRARIES)

    assert list_similar_ids(fit_model(owners).bind_items(owners.items), "farm")[0] == "ranch"


def test_one_shared_owner_is_no_reason_to_name_the_source():
    owners = make_undated_owners([*HIT_LIBRARIES, ["farm", "rare"]])
    scorer = fit_model(owners).bind_items(owners.items)

    assert get_reasons(scorer, "farm", "rare") == ["Chosen by some of the same players"]


def test_the_counts_of_hybridrank_give_the_same_affinity():
    owners = make_undated_owners(HIT_LIBRARIES)
    hybridrank = HybridRank.from_dataset(synthetic_games.build_game_dataset(owners))

    model = SimilarityModel.from_hybridrank(hybridrank, owners.items)

    assert model.affinity.nnz
    np.testing.assert_allclose(model.affinity.toarray(), fit_model(owners).affinity.toarray(), atol=1e-6)


def test_tags_decide_between_games_with_the_same_owners_and_place_games_without_any():
    rows = [make_tagged_game("farm", "Farming"), make_tagged_game("ranch", "Farming"), make_tagged_game("duel", "War")]
    rows += [make_tagged_game("unsold", "Farming"), *(make_tagged_game(f"other{n}", "Chess") for n in range(9))]
    model = fit_model(
        make_undated_owners([*[["farm", "ranch", "duel"]] * 5, *[["other1", "other2"]] * 40], make_games(*rows))
    )
    scorer = model.bind_items(make_games(make_tagged_game("added", "Farming"), *rows))

    assert list_similar_ids(scorer, "farm") == ["ranch", "added", "unsold", "duel"]
    assert set(list_similar_ids(scorer, "added")) == {"farm", "ranch", "unsold"}
    assert get_reasons(scorer, "farm", "ranch") == ["Players of farm also chose it", "Shares tags with farm: Farming"]
    assert get_reasons(scorer, "farm", "duel") == ["Players of farm also chose it"]
    assert get_reasons(scorer, "farm", "unsold") == ["Shares tags with farm: Farming"]
    assert get_reasons(scorer, "farm", "other0") == ["Also in the shop"]
    assert get_reasons(scorer, "farm", "other1") == ["Popular with other players"]


def test_a_price_an_age_or_a_tag_of_most_games_is_never_named():
    rows = [make_tagged_game(f"g{n:02}", "Indie", price=0, min_age=0) for n in range(30)]
    scorer = SimilarityModel().bind_items(make_games(*rows, Item("untagged", price=0, min_age=0)))

    assert get_reasons(scorer, "g00", "g01") == get_reasons(scorer, "g00", "untagged") == ["Also in the shop"]


@pytest.mark.parametrize(
    ("contents", "expected_reason"),
    [
        (
            {"descriptions": {"a": "Grow turnips", "b": "Sink ships", "c": "Sell turnips", "d": "Sail ships"}},
            "Has a description like that of a",
        ),
        ({"embeddings": {"a": [1, 0], "b": [0, 1], "c": [1, 0.1], "d": [0.1, 1]}}, "Is close in content to a"),
    ],
)
@pytest.mark.parametrize("is_trained", [False, True])
def test_descriptions_and_embeddings_are_compared(contents, expected_reason, is_trained):
    items = build_items_with_contents(map(Item, "abcd"), **contents)
    model = fit_model(make_undated_owners(["b"], items)) if is_trained else SimilarityModel()
    scorer = model.bind_items(items)

    assert list_similar_ids(scorer, "a")[0] == "c"
    assert get_reasons(scorer, "a", "c") == [expected_reason]


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_list_has_one_of_its_own_add_ons_no_edition_and_one_game_of_each_other_family(is_declared):
    def make_family(base):
        links = {"requires": (base,)} if is_declared else {}
        add_ons = [
            make_tagged_game(f"{base}-{n}", "Farming", name=f"Extra {n}" if is_declared else f"{base} Map{n}", **links)
            for n in range(12)
        ]
        edition_fields = {"edition_of": (base,)} if is_declared else {"name": f"{base} Deluxe Edition"}
        return [make_tagged_game(base, "Farming"), make_tagged_game(f"{base}+", "Farming", **edition_fields), *add_ons]

    family_rows = [*make_family("acre"), *make_family("barn")]
    items = make_games(*family_rows, *(make_tagged_game(f"farm{n}", "Farming") for n in range(8)))
    scorer = fit_model(make_undated_owners([[row.id for row in family_rows]] * 3, items)).bind_items(items)

    similar_ids = list_similar_ids(scorer, "acre")

    assert Counter(game_id[:4] for game_id in similar_ids) == {"acre": 1, "barn": 1, "farm": 8}
    assert "barn" in similar_ids
    assert "acre+" not in similar_ids
    assert sum(game_id.startswith("barn") for game_id in list_similar_ids(scorer, "acre", excluded=["barn"])) == 1


def test_a_game_that_its_owners_never_play_ranks_below_one_that_they_do():
    items = make_games(*map(Item, ["farm", "gift", "ranch"]))
    events = [
        make_event("purchase" if game == "gift" else "playtime", game, player=f"p{n}", time=None, value=5.0)
        for n in range(9)
        for game in items.ids
    ]

    assert list_similar_ids(fit_model(make_players(items, events)).bind_items(items), "farm") == ["ranch", "gift"]


def test_a_players_games_reorder_the_list_and_a_rejected_game_is_left_out():
    owners = make_undated_owners([*["sa", "sb"] * 5, *["ax", "by"] * 5])
    scorer = fit_model(owners).bind_items(owners.items)

    def list_for_player(*events):
        return list_similar_ids(scorer, "s", make_players(owners.items, events))

    assert list_for_player(make_event("purchase", "x")) == ["a", "b"]
    assert list_for_player(make_event("purchase", "y")) == ["b", "a"]
    assert list_for_player(make_event("unfavourite", "a")) == ["b"]


def test_training_keeps_a_hub_out_of_most_lists():
    rng = np.random.default_rng(0)
    rows = [make_tagged_game(f"g{n}", *(f"t{tag}" for tag in rng.choice(12, 3, replace=False))) for n in range(120)]
    items = make_games(*rows, make_tagged_game("hub", *(f"t{tag}" for tag in range(12))))
    model = fit_model(make_undated_owners([*([row.id] for row in rows), *[["hub"]] * 500], items))

    def count_lists_with_hub(scorer):
        return sum("hub" in list_similar_ids(scorer, row.id) for row in rows)

    assert count_lists_with_hub(replace(model, hub_factors=None).bind_items(items)) > 60
    assert count_lists_with_hub(model.bind_items(items)) <= 30


def test_training_lowers_the_weight_of_content_that_contradicts_held_out_games():
    rng = np.random.default_rng(0)
    game_ids = [f"g{n}" for n in range(120)]
    items = build_items_with_contents(
        map(Item, game_ids), embeddings={game_id: np.eye(7)[n % 7] for n, game_id in enumerate(game_ids)}
    )
    libraries = [rng.choice(game_ids[n % 8 * 15 :][:15], 3, replace=False).tolist() for n in range(400)]

    result = fit_strategies(make_undated_owners(libraries, items), ["similar"], TrainingOptions())

    assert result.models["similar"].config.embedding_floor > SimilarityConfig().embedding_floor
    assert any("corrected for popularity" in note for note in result.notes)


@pytest.mark.parametrize("make_population", [synthetic_games.generate_store_players, synthetic_props.make_prop_players])
def test_a_sample_with_shards_gives_the_affinity_of_the_whole_population(make_population):
    population = make_population()
    sample, shards = split_sample_and_shards(population)

    model = fit_strategies(sample, ["similar"], TrainingOptions(), ignore_progress, shards).models["similar"]

    expected = fit_model(population).affinity.toarray()
    np.testing.assert_allclose(model.affinity.toarray(), expected, atol=1e-4)
    assert not np.allclose(fit_model(sample).affinity.toarray(), expected, atol=1e-4)


def test_similar_props_share_buyers_and_tags():
    players = synthetic_props.make_prop_players()
    scorer = fit_model(players).bind_items(players.items)

    assert set(list_similar_ids(scorer, "gem")[:2]) == {"wood", "staff"}
    assert get_reasons(scorer, "gem", "wood")[0] == "Players who bought Gem also chose it"


def test_a_cart_prefers_what_goes_with_all_of_its_games_and_names_the_strongest():
    owners = make_undated_owners([*["ax", "by"] * 6, *["az"] * 5, *["bz"] * 4, *["cd"] * 90])
    scorer = fit_model(owners).bind_items(owners.items)

    scores = score_cart(scorer, "a", "b")

    assert rank_ids(score_cart(scorer, "a"), owners.items) == ["x", "z"]
    assert rank_ids(scores, owners.items)[0] == "z"
    assert scores.reasons(0, owners.items.get_index("z")) == ["Chosen together with a by other players"]


def test_three_add_ons_lead_a_cart_even_if_unsold_and_the_rest_follow_what_is_bought():
    add_ons = [Item(f"map{n}", requires=("acre",)) for n in range(5)]
    items = make_games(Item("acre"), Item("deluxe", edition_of=("acre",)), Item("barn"), *add_ons)
    scorer = fit_model(make_undated_owners([*[["acre", "barn", "deluxe"]] * 9, ["acre", "map4"]], items)).bind_items(
        items
    )

    scores = score_cart(scorer, "acre")

    assert rank_ids(scores, items) == ["map4", "map0", "map1", "barn", "map2", "map3"]
    assert scores.reasons(0, items.get_index("map0")) == ["An add-on for acre"]
    assert rank_ids(score_cart(scorer, "deluxe"), items)[0].startswith("map")


def test_a_cart_of_props_gets_what_is_bought_in_the_same_visit():
    items = make_props(*map(Item, ["bow", "quiver", "boots", "laces"]))
    times = {"bow": 0, "quiver": 5, "boots": DAY, "laces": DAY + 5}
    events = [make_event("purchase", prop, player=f"p{n}", time=time) for n in range(5) for prop, time in times.items()]

    scores = score_cart(fit_model(make_players(items, events)).bind_items(items), "bow")

    assert rank_ids(scores, items) == ["quiver"]
    assert scores.reasons(0, items.get_index("quiver")) == ["Bought together with bow by other players"]


def test_a_word_of_every_title_relates_nothing_and_a_declared_add_on_needs_no_content():
    names = {"a": "Game of Ships at Dawn", "b": "Game with Cards until Dawn"} | {
        f"g{n}": f"Game {n}" for n in range(30)
    }
    rows = [Item(game_id, name=name) for game_id, name in names.items()]
    scorer = SimilarityModel().bind_items(make_games(*rows, Item("hat", requires=("a",))))

    assert list_similar_ids(scorer, "a") == ["b", "hat"]
    assert get_reasons(scorer, "a", "hat") == ["Goes with Game of Ships at Dawn"]


def test_an_item_of_which_nothing_is_known_has_no_scores():
    items = make_games(Item("a"), Item("b"))
    scorer = SimilarityModel().bind_items(items)

    assert rank_ids(score_cart(scorer, "a"), items) == list_similar_ids(scorer, "a") == []

import numpy as np

from graphrec.domain.item_row import Item
from graphrec.ranking.fallback import TagSimilarityScorer
from tests.support.builders import make_event, make_games, make_players


def test_a_players_tag_scores_do_not_depend_on_what_the_rest_of_the_batch_is_eligible_for():
    rng = np.random.default_rng(0)
    items = make_games(*(Item(f"{n:03}", tags={"genre": tuple(map(str, rng.permutation(30)[:9]))}) for n in range(500)))
    events = [make_event("purchase", f"{n:03}", player=player) for player in "pq" for n in range(20, 40)]
    players = make_players(items, events)
    eligible = np.ones((2, len(items)), bool)
    eligible[0, 10:] = False
    scorer = TagSimilarityScorer.from_items(items)

    alone = scorer(players.select_rows(np.array([0])), eligible[:1]).values[0, :10]

    assert (alone > 0).all()
    np.testing.assert_array_equal(alone, scorer(players, eligible).values[0, :10])


def test_a_catalogue_with_typed_properties_gives_tag_reasons():
    genres = {"a": "Naval", "b": "Naval", "c": "Farm", "d": "Racing"}
    items = make_games(*(Item(id, tags={"genre": (genre,)}, properties={"score": 80}) for id, genre in genres.items()))
    players = make_players(items, [make_event("purchase", "a")])

    scores = TagSimilarityScorer.from_items(items)(players, np.ones((1, len(items)), bool))

    assert [reason.code for reason in scores.reasons(0, 1)] == ["tags_in_common"]

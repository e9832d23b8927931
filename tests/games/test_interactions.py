import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.games.content_features import TagFeatures
from graphrec.games.interactions import MAX_HISTORY_LENGTH, Interactions
from graphrec.games.keywords import extract_review_keywords
from graphrec.games.profile import TagInterest, build_player_profiles
from tests.support.builders import DAY, make_event, make_games, make_players

ITEMS = make_games(*map(Item, "abc"))


def make_interactions(*events):
    return Interactions.from_players(make_players(ITEMS, events))


@pytest.mark.parametrize(
    ("types", "score"),
    [("view", 1), ("view click", 2), ("view view favourite", 3), ("cart view", 4), ("purchase cart", 5), ("play", 5)],
)
def test_the_implicit_score_is_the_highest_that_applies(types, score):
    assert make_interactions(*(make_event(event_type, "a") for event_type in types.split())).scores.tolist() == [score]


@pytest.mark.parametrize(
    ("events", "is_rejected"),
    [
        ([make_event("purchase", "a"), make_event("refund", "a")], True),
        ([make_event("purchase", "a"), make_event("refund", "a"), make_event("purchase", "a")], False),
        ([make_event("favourite", "a"), make_event("unfavourite", "a"), make_event("view", "a")], True),
        ([make_event("review", "a", value=2.0), make_event("play", "a")], True),
        ([make_event("dismiss", "a"), make_event("review", "a", value=5.0)], False),
    ],
)
def test_the_latest_feedback_event_decides_whether_a_game_is_rejected(events, is_rejected):
    interactions = make_interactions(*events)
    assert (interactions.negative_feedback.nnz, len(interactions.game_indices)) == (is_rejected, not is_rejected)


def test_hours_are_the_sum_of_sessions_or_the_largest_reported_total():
    sessions = [make_event("play", "a", value=2.0), make_event("play", "a", value=3.0), make_event("play", "a")]
    totals = [make_event("playtime", "b", value=9.0), make_event("playtime", "b", value=7.0)]
    assert make_interactions(*sessions, *totals).hours.tolist() == [5, 9]


def test_weights_decay_with_age():
    interactions = make_interactions(
        make_event("purchase", "a", time=0),
        make_event("cart", "b", time=10 * DAY),
        make_event("view", "c", time=10 * DAY),
    )
    np.testing.assert_allclose(interactions.compute_weights(decay_rate=0.1), [np.exp(-1), 0.8, 0.2], 1e-6)
    assert interactions.recency_ranks.tolist() == [2, 0, 0]


def test_only_the_latest_games_of_a_long_history_count():
    ids = [f"{number:04}" for number in range(MAX_HISTORY_LENGTH + 5)]
    interactions = Interactions.from_players(
        make_players(make_games(*map(Item, ids)), [make_event("purchase", id) for id in ids])
    )
    assert interactions.game_indices.tolist() == list(range(5, len(ids)))


def test_a_proxy_keeps_the_original_name_and_never_replaces_an_existing_entry():
    new_indices, proxy_indices = np.array([0, -1, -1]), np.array([-1, 0, 1])
    reindexed = make_interactions(
        make_event("view", "a"), make_event("purchase", "b"), make_event("cart", "c")
    ).reindex_games(new_indices, 2, proxy_indices)
    assert [reindexed.create_history_reason(0, 0), reindexed.create_history_reason(0, 1)] == [
        "Because you looked at a",
        "Because you nearly bought c",
    ]
    assert reindexed.is_proxy.tolist() == [False, True]


def test_distinctive_review_words_become_tags():
    texts = {"a": "The game is spooky", "b": "The game is relaxing", "c": "The game"}
    events = [
        make_event("review", game, player=str(index), text=text) for game, text in texts.items() for index in range(4)
    ]
    events += [make_event("review", "c", player="fan", text="my secret")] * 5
    keywords = extract_review_keywords(make_players(ITEMS, events))
    assert list(zip(keywords.game_ids, keywords.names, strict=True)) == [("a", "spooky"), ("b", "relaxing")]


def test_prices_and_ages_become_tags():
    prices = {"a": 0.0, "b": 1.0, "c": 2.0, "d": 3.0, "e": 60.0}
    tag_features = TagFeatures.from_items(
        make_games(*(Item(id, price=price, min_age=18 * (id == "e")) for id, price in prices.items()))
    )
    tag_names = [[tag_features.names[tag] for tag in tag_features.get_game_tags(game)] for game in (0, 4)]
    assert tag_names == [["free", "all ages"], ["full price", "18+"]]


def test_a_profile_reports_tags_spending_region_and_activity():
    items = make_games(
        Item("a", price=10, tags={"genre": ("racing",)}), Item("b", price=10, tags={"genre": ("chess",)})
    )
    events = [
        make_event("purchase", "a", amount=35.0),
        make_event("play", "a", value=np.e - 1),
        make_event("purchase", "b"),
        make_event("refund", "b"),
    ]
    [profile] = build_player_profiles(make_players(items, events, [{"id": "p", "country": "NZ"}], now=30 * DAY))
    assert profile.tastes == (TagInterest("genre", "racing", 1.0),)
    assert (profile.spent, profile.spending, profile.country, profile.activity) == (35, "medium", "NZ", "occasional")
    assert (profile.games_owned, profile.hours_played) == (1, 1.7)


def test_a_player_without_events_has_an_empty_profile():
    [profile] = build_player_profiles(make_players(ITEMS, []))
    assert (profile.tastes, profile.spending, profile.activity) == ((), "none", "unknown")


@pytest.mark.parametrize("event_type", ["impression", "search", "role", "inventory", "consume", "sell", "boss_killed"])
def test_an_event_that_shows_no_interest_gives_no_interaction(event_type):
    players = make_players(make_games(Item("a"), Item("b")), [make_event(event_type, "a"), make_event("view", "b")])
    assert Interactions.from_players(players).game_indices.tolist() == [1]

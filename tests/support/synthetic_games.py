"""A synthetic game store with known structure: each player has one genre, and mostly takes its games in order."""

from functools import cache

import numpy as np

from graphrec.domain.item_row import Item
from graphrec.games.dataset import GameDataset, ItemFeatures
from graphrec.games.interactions import Interactions
from graphrec.games.keywords import extract_review_keywords
from graphrec.strategies import TrainingOptions, fit_strategies, list_strategy_names
from tests.support.builders import DAY, make_event, make_games, make_players

LOCATION_BY_GENRE = {"racing": ("DE", 52, 13), "puzzle": ("JP", 35, 139), "horror": ("BR", -23, -46)}
GAMES_PER_GENRE = 14
PICKS = ("horror-09", "puzzle-03")
TRAINING_OPTIONS = TrainingOptions(budget_seconds=30, picks=PICKS)


def _make_game(genre, number):
    tags = {"category": (genre,), "developer": (f"{genre} studio {number % 2}",)}
    return Item(f"{genre}-{number:02}", name=f"{genre.title()} {number}", price=5.0 + number, tags=tags)


ROWS = tuple(_make_game(genre, number) for genre in LOCATION_BY_GENRE for number in range(GAMES_PER_GENRE))
ITEMS = make_games(*ROWS)


def make_genre_profile(player_id, genre):
    """Return the profile of a player who lives where the players of `genre` do."""
    country, latitude, longitude = LOCATION_BY_GENRE[genre]
    return {"id": player_id, "country": country, "latitude": float(latitude), "longitude": float(longitude)}


@cache
def generate_store_players(count=900):
    """Return `count` players. Nine in ten of their events are on the next game of their genre."""
    rng = np.random.default_rng(0)
    genres = list(LOCATION_BY_GENRE)
    events, profiles = [], []
    for number in range(count):
        player_id = f"player-{number:04}"
        genre = genres[number % len(genres)]
        profiles.append(make_genre_profile(player_id, genre))
        first_step = rng.integers(GAMES_PER_GENRE - 4)
        first_day = int(rng.integers(100))
        for step in range(first_step, min(first_step + rng.integers(1, 8), GAMES_PER_GENRE)):
            game_id = f"{genre}-{step:02}" if rng.random() < 0.9 else ROWS[rng.integers(len(ROWS))].id
            event_type = rng.choice(["purchase", "play", "favourite", "view"], p=[0.4, 0.3, 0.15, 0.15])
            time = (first_day + int(step)) * DAY
            events.append(make_event(str(event_type), game_id, player=player_id, time=time, value=3.0))
        if number % 10 == 0:
            events.append(make_event("search", player=player_id, time=first_day * DAY, text=genre))
    return make_players(ITEMS, events, profiles)


@cache
def fit_all_game_strategies():
    """Return every game strategy, fitted on the default players."""
    return fit_strategies(generate_store_players(), list_strategy_names(for_props=False), TRAINING_OPTIONS)


def build_game_dataset(population, picks=()):
    """Return the training dataset of `population`, with no decay."""
    return GameDataset(
        ItemFeatures(population.items, extract_review_keywords(population), picks),
        Interactions.from_players(population),
    )


def make_library_owners(*libraries, items=None):
    """Return players who each bought the games of one library, in order. A string stands for its one-letter ids."""
    items = items or make_games(*map(Item, {game_id for library in libraries for game_id in library}))
    events = [
        make_event("purchase", game_id, player=f"{row:04}")
        for row, library in enumerate(libraries)
        for game_id in library
    ]
    return make_players(items, events)


def build_unowned_mask(population):
    """Return a [players, games] mask of the games that each player does not own."""
    return population.holdings.toarray() == 0


def rank_unowned_ids(scores, population, row=0):
    """Return the ids of one player's unowned games that have a score, highest first."""
    values = np.where(build_unowned_mask(population)[row], scores.values[row], -np.inf)
    return [population.items.ids[game] for game in np.argsort(-values, kind="stable") if np.isfinite(values[game])]

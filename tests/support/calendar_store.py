"""A synthetic store with real times: players keep to one genre, and each genre's hit changes every five weeks."""

from functools import cache

import numpy as np

from graphrec.domain.item_row import Item
from tests.support.builders import DAY, make_event

GENRES = ("racing", "puzzle", "horror", "farming", "sailing")
GAMES_PER_GENRE = 12
PLAYER_COUNT = 750
END = 140 * DAY
_HIT_PERIOD = 35 * DAY


def make_game(id, genre, **columns):
    return Item(id, name=id.title(), price=10.0, tags={"category": (genre,)}, **columns)


GAMES = tuple(make_game(f"{genre}{number}", genre) for genre in GENRES for number in range(GAMES_PER_GENRE))


def get_player_id(genre, number):
    """Return the id of the player `number` among those who prefer `genre`."""
    return f"{genre}-player-{number:03}"


@cache
def generate_events():
    """Return purchases before `END`. Four in five are in the player's genre, and two in five of all are of a hit."""
    rng = np.random.default_rng(0)
    events = []
    for index in range(PLAYER_COUNT):
        number, preferred_genre = divmod(index, len(GENRES))
        for time in rng.integers(END, size=rng.integers(2, 6)).tolist():
            genre = GENRES[preferred_genre if rng.random() < 0.8 else rng.integers(len(GENRES))]
            game_number = time // _HIT_PERIOD if rng.random() < 0.4 else rng.integers(GAMES_PER_GENRE)
            player_id = get_player_id(GENRES[preferred_genre], number)
            events.append(make_event("purchase", f"{genre}{game_number}", player=player_id, time=time))
    return tuple(events)

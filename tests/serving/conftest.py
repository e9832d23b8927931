import pytest

_GAMES = [
    {"id": "first", "name": "First", "price": 10, "critic_score": 90, "genre": ["Naval", "Strategy"]},
    {"id": "second", "name": '=HYPERLINK("x")', "price": 20, "critic_score": 70, "genre": ["Farming"]},
    {"id": "third", "name": "<b>Third</b> & co", "critic_score": 80, "rank": 7, "platforms": ["windows"]},
    {"id": "owned", "name": "Owned", "price": 5},
    {"id": "add-on", "requires": ["first"]},
    {"id": "adult", "min_age": 18},
    {"id": "secret", "name": "Project X", "price": 60, "critic_score": 99, "hidden": True},
]
_BUYER_COUNTS = {"first": 3, "second": 2, "third": 1}


@pytest.fixture
def store(engine):
    """An untrained store, whose lists start with first, second and third, by popularity. The player p owns `owned`."""
    engine.add(_GAMES, "games")
    purchases = [(f"q{number}", game) for game, count in _BUYER_COUNTS.items() for number in range(count)]
    engine.add([{"player": player, "type": "purchase", "game": game} for player, game in [*purchases, ("p", "owned")]])
    return engine

import pytest

from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.serving.event_checks import list_event_warnings

PROPS = Items([Item("wand", roles=("mage", "knight"))], game="g")


@pytest.mark.parametrize(
    ("event", "expected_text"),
    [
        ({"type": "purchse", "prop": "wand"}, "Did you mean 'purchase'?"),
        ({"type": "purchase"}, "needs a prop"),
        ({"type": "role"}, "needs the role"),
        ({"type": "role", "subject": "maeg"}, "Did you mean 'mage'?"),
        ({"type": "role", "subject": "Knight"}, "is written 'knight'"),
    ],
)
def test_a_likely_mistake_gets_one_warning(event, expected_text):
    [warning] = list_event_warnings([event | {"game": "g"}] * 2, PROPS)
    assert expected_text in warning


def test_a_games_own_types_and_roles_get_no_warning():
    types = ("level_won", "play", "player_killed", "slay", "spell", "kill", "chart", "revive")
    events = [*({"type": type} for type in types), {"type": "role", "subject": "bard"}]
    assert list_event_warnings([event | {"game": "g"} for event in events], PROPS) == ()

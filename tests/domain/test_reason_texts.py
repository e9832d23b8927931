import re
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from graphrec.domain.event_wording import EventWording
from graphrec.domain.item_row import Item
from graphrec.domain.reasons import TEMPLATES, ReasonAction, ReasonArguments, create_item_reason, create_reason
from graphrec.errors import InputError
from graphrec.settings import Settings
from tests.support.builders import make_props

ROOT = Path(__file__).parents[2]
DOCS = (ROOT / "docs/reasons.md").read_text()
PROPS = make_props(Item("hat", name="Top {Hat}"), Item("secret", name="Secret", hidden=True))
SHELLED = create_reason("event_subject", event_type="shelled", subject="Catapult")


def test_the_docs_list_every_code_with_its_template_and_every_argument():
    documented_templates = dict(re.findall(r"^\| `(\w+)` \| (.+?) \|", DOCS.partition("## Codes")[2], re.MULTILINE))

    assert documented_templates == {
        code: text if isinstance(text, str) else text[1] for code, text in TEMPLATES.items()
    }
    assert all(f"`{name}`" in DOCS for name in (*get_type_hints(ReasonArguments), *get_args(ReasonAction.__value__)))


def test_every_code_is_given_somewhere():
    paths = (path for path in (ROOT / "graphrec").rglob("*.py") if path.name != "reasons.py")
    words = {word for path in paths for word in re.findall(r'"(\w+)["{]', path.read_text())}

    assert TEMPLATES.keys() - words == set()


def test_a_count_of_one_has_its_own_text():
    texts = [create_reason("friends_own", count=count) for count in (1, 2)]

    assert texts == ["1 of your friends owns this", "2 of your friends own this"]


def test_an_item_is_named_as_it_is_and_a_hidden_one_not_at_all():
    hat, secret = (create_item_reason("item_bought", PROPS, item) for item in range(2))

    assert (hat, hat.arguments) == ("You bought Top {Hat}", {"item_id": "hat", "item_name": "Top {Hat}"})
    assert (secret, secret.arguments) == ("You bought another item", {"item_name": "another item"})


@pytest.mark.parametrize(
    ("reason", "templates", "subject_names", "expected_text"),
    [
        (SHELLED, {}, {}, 'Suggested after your "shelled" event involving Catapult'),
        (SHELLED, {}, {"catapult": "a {x}"}, 'Suggested after your "shelled" event involving a {x}'),
        (SHELLED, {"Shelled": "A {subject} hit you"}, {}, "A Catapult hit you"),
        (SHELLED, {"shelled": "Hit", "shelled: catapult": "Rocks fell"}, {}, "Rocks fell"),
        (SHELLED, {"shelled:ballista": "Bolts fell"}, {}, 'Suggested after your "shelled" event involving Catapult'),
        (create_reason("event", event_type="level_up"), {"level up": "You levelled up"}, {}, "You levelled up"),
        (
            create_reason("event", event_type="level_up"),
            {"level_up": "{subject}"},
            {},
            'Suggested after your "level up" event',
        ),
        (
            create_item_reason("event_item", PROPS, 0, event_type="equip"),
            {"equip": "You wore {subject}"},
            {},
            "You wore Top {Hat}",
        ),
        (create_item_reason("event_item", PROPS, 0, event_type="equip"), {"equip:hat": "Nice hat"}, {}, "Nice hat"),
    ],
)
def test_a_games_wording_replaces_only_the_text(reason, templates, subject_names, expected_text):
    reworded = EventWording(templates, subject_names).reword_reason(reason)

    assert (reworded, reworded.to_code()) == (expected_text, reason.to_code())


@pytest.mark.parametrize(
    ("section", "expected_message"),
    [
        ({"reasons": {"hit": "By {subject.__class__}"}}, "the only placeholder is {subject}"),
        ({"reasons": {"hit": " "}}, "one line of 1 to 200 characters"),
        ({"subjects": {"orc": "an\norc"}}, "one line of 1 to 200 characters"),
        ({"reasons": {"hit:": "Ouch"}}, "must be an event type"),
        ({"reasons": {"purchase": "Thanks"}}, "built-in event type"),
        ({"reasons": {"level_up": "A", "LevelUp": "B"}}, "name the same event"),
    ],
)
def test_invalid_wording_is_an_error_that_names_the_cause(tmp_path, section, expected_message):
    with pytest.raises(InputError, match=re.escape(expected_message)):
        Settings.from_home(tmp_path, props={"realm": section})

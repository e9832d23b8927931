import pytest

from graphrec.domain.durations import DAY
from graphrec.errors import InputError
from graphrec.settings import Settings

TOML = """\
# A comment, with an é.
Currency = "eur"
retention = "90d"
[Rules]
spending-cap = 50
[rates]
usd = 0.9
[props.Realm]
pins = [1001, "Hat"]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_file_is_read_in_any_encoding(tmp_path, encoding):
    (tmp_path / "graphrec.toml").write_text(TOML, encoding, newline="\r\n")
    settings = Settings.from_home(tmp_path)
    assert (settings.currencies.operator, settings.currencies.rates) == ("EUR", {"USD": 0.9})
    assert (settings.retention, settings.rules.spending_cap) == (90 * DAY, 50)
    assert settings.get_merchandising("Realm").pins == ("1001", "Hat")


def test_arguments_override_the_environment_which_overrides_the_file(tmp_path, monkeypatch):
    (tmp_path / "graphrec.toml").write_text("seed = 1\n[rules]\nlisted_only = true\nspending_cap = 5")
    monkeypatch.setenv("GRAPHREC_SEED", "2")
    monkeypatch.setenv("GRAPHREC_RULES__SPENDING_CAP", "6")
    monkeypatch.setenv("NEO4J_PASSWORD", "hunter2")
    settings = Settings.from_home(tmp_path)
    assert (settings.seed, settings.rules.spending_cap, settings.rules.listed_only) == (2, 6, True)
    assert "hunter2" not in repr(settings)
    assert Settings.from_home(tmp_path, seed=3).seed == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[rules]\nspending_capp = 5", "rules.spending_capp: there is no such setting"),
        ("retention = 90", "retention: .*not a length of time"),
        ("[rates]\nEUR = 0", "rates.EUR: .*greater than 0"),
        ("seed = ", "cannot be read"),
        ("format = 2", "format: "),
        ('rating_scale = "stars"', 'rating_scale: .*"thumbs", or the highest rating'),
        ('[event_types]\nbuy = "purchse"', "event_types.buy: .*'purchse' is not one of view, .* or context"),
        ('[event_types]\nGot-It = "view"\ngot_it = "cart"', "'Got-It' and 'got_it' are the same word"),
        ('[game_aliases]\na = "b"\nb = "c"', "'a' must map to a game id that is not an alias"),
    ],
)
def test_the_error_names_an_invalid_setting(tmp_path, text, cause):
    (tmp_path / "graphrec.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Settings.from_home(tmp_path)


def test_a_rating_scale_is_named_by_its_highest_rating(tmp_path):
    spellings = ("Thumbs", "0-1", 5, "1 to 10", "0-100")
    assert [Settings.from_home(tmp_path, rating_scale=text).rating_scale for text in spellings] == [1, 1, 5, 10, 100]


def test_training_on_a_schedule_can_be_turned_off(tmp_path):
    assert Settings.from_home(tmp_path, train={"every": "never"}).train.every is None
    assert Settings.from_home(tmp_path, train={"every": "2d"}).train.every == 2 * DAY

import pyarrow as pa
import pytest

from tests.ingest.recording_writer import ingest_frame, ingest_records, ingest_text


def parse_games(**columns):
    row_count = len(next(iter(columns.values())))
    loaded = ingest_frame(pa.table({"id": [f"g{index}" for index in range(row_count)]} | columns), "games")
    assert not loaded.causes
    return loaded


@pytest.mark.parametrize(
    ("column", "cell", "expected_entries"),
    [
        ("genre", "Action|Puzzle", ["Action", "Puzzle"]),
        ("genre", "Action,Puzzle", ["Action", "Puzzle"]),
        ("genre", "Action, Free to Play", ["Action", "Free to Play"]),
        ("genre", "Hack, Slash|Puzzle", ["Hack, Slash", "Puzzle"]),
        ("genre", "Hack, Slash;A|B", ["Hack, Slash", "A|B"]),
        ("tags", "Warhammer 40,000", ["Warhammer 40,000"]),
        ("tags", "Warhammer 40,000,2D,1990,2000", ["Warhammer 40,000", "2D", "1990", "2000"]),
        ("tags", "Sex, Lies, and Videotape", ["Sex, Lies, and Videotape"]),
        ("tags", """['Action', "Beat 'em up", 'a, b', nan]""", ["Action", "Beat 'em up", "a, b"]),
        ("tags", "['Action' 'Indie']", ["Action", "Indie"]),
        ("tags", "[u'Caf\\xe9']", ["Café"]),
        ("tags", '["a|b", "c, d"]', ["a|b", "c, d"]),
        ("tags", "[{'id': 1, 'name': 'Action'}, {'id': 2, 'name': 'Indie'}]", ["Action", "Indie"]),
        ("tags", "[Action, Indie]", ["Action", "Indie"]),
        ("tags", '{Action,"Free to Play"}', ["Action", "Free to Play"]),
        ("tags", "Rare, Limited", ["Rare", "Limited"]),
        ("tags", "[Beta]", ["[Beta]"]),
        ("tags", "[]", None),
        ("tags", "NaN", None),
        ("developer", "Valve, Inc.", ["Valve, Inc."]),
        ("developer", "Moss Co., Ltd.,Fern, s.r.o.,Kelp", ["Moss Co., Ltd.", "Fern, s.r.o.", "Kelp"]),
        ("developer", "Moss,Fern (Mac, Linux, &amp;amp; Windows)", ["Moss", "Fern (Mac, Linux, &amp;amp; Windows)"]),
        ("developer", "Moss Games, Fern Studios", ["Moss Games", "Fern Studios"]),
        ("series", "Papers, Please", ["Papers, Please"]),
        ("requires", "Papers, Please", ["Papers, Please"]),
        ("requires", "Warhammer 40,000: Dawn of War", ["Warhammer 40,000: Dawn of War"]),
        ("contains", "100,200, 200", ["100", "200", "200"]),
        ("contains", "iron-tide, moss", ["iron-tide", "moss"]),
        ("contains", "11," * 60 + "Iron Tide", ["11"] * 60 + ["Iron Tide"]),
        ("contains", "Iron Tide|Moss", ["Iron Tide", "Moss"]),
        ("platforms", "Windows, Mac", ["windows", "mac"]),
        ("countries", "US,CA", ["US", "CA"]),
        ("countries", "US|Germany; AS, SA", ["US", "DE", "AS", "SA"]),
        ("countries", "Korea, Republic of", ["KR"]),
        ("countries", "['US', 'CA']", ["US", "CA"]),
    ],
)
def test_a_list_is_split_at_its_separator_and_names_stay_whole(column, cell, expected_entries):
    assert parse_games(**{column: [cell]}).get_column(column, "games") == [expected_entries]


def test_commas_stay_in_a_table_whose_lists_use_semicolons():
    loaded = parse_games(genre=["Action;Puzzle", "Hack,Slash"], developer=["Moss", "Bell, Book"], tags=["a, b", "c"])
    assert loaded.get_column("genre", "games") == [["Action", "Puzzle"], ["Hack,Slash"]]
    assert loaded.get_column("developer", "games") == [["Moss"], ["Bell, Book"]]
    assert loaded.get_column("tags", "games") == [["a", "b"], ["c"]]


def test_prices_in_words_are_free_or_unknown():
    free = ["Free", "free to play", "Free-To-Play", "Play for Free!", "Free Demo", "Install Now", "Play the Demo"]
    unknown = ["Third-party", "Coming soon", "TBA", "NaN", "N/A"]
    loaded = parse_games(price=[*free, *unknown, "4.99", "From 3"])
    assert loaded.get_column("price", "games") == [0] * len(free) + [None] * len(unknown) + [4.99, 3]


def test_a_price_gives_its_currency_where_no_column_does():
    rows = parse_games(price=["$4.99", "4,99 €", "EUR 5", "$6 CAD", "Starting at $449.00", "7"]).get_rows("games")
    assert [row["price"] for row in rows] == [4.99, 4.99, 5, 6, 449, 7]
    assert [row["currency"] for row in rows] == ["USD", "EUR", "EUR", "CAD", "USD", None]
    assert parse_games(price=["$5"], currency=["CAD"]).get_column("currency", "games") == ["CAD"]


@pytest.mark.parametrize("price", ["cheap", "¥500", "Free with a $5 pass", "5 gems", "-1"])
def test_any_other_price_is_rejected(price):
    assert ingest_records({"id": "moss", "price": price}, table="games").causes[0][1].startswith("price ")


def test_the_text_nan_is_missing_but_a_name_is_not(tmp_path):
    text = "player,type,game,time,value,level\nNan,view,NaN,nan,NaN,NaN\nNaN,view,moss,,,\n"
    loaded = ingest_text(tmp_path / "events.csv", text)
    assert loaded.get_non_null_fields() == [{"player": "Nan", "type": "view"}]
    assert loaded.causes == [(3, "player is missing")]


def test_dates_with_hyphens_may_put_the_day_first():
    loaded = parse_games(available_from=["30-04-2013", "01-05-2013"])
    assert loaded.get_column("available_from", "games") == [1_367_280_000_000_000, 1_367_366_400_000_000]


@pytest.mark.parametrize(
    ("cell", "value", "scale"),
    [
        (True, 1, 1),
        ("FALSE", 0, 1),
        ("Recommended", 1, 1),
        ("Not Recommended", 0, 1),
        ("7/10", 7, 10),
        ("4.5 out of 5 stars", 4.5, 5),
        ("1 star", 1, 5),
        ("80%", 80, 100),
    ],
)
def test_a_rating_may_state_its_scale(cell, value, scale):
    loaded = ingest_frame(pa.table({"player": ["p"], "type": ["Review"], "game": ["g"], "value": [cell]}), "events")
    [row] = loaded.get_rows()
    assert (row["value"], row["attributes"]) == (value, {"rating_scale": scale})


def test_only_a_review_may_have_a_word_as_its_value():
    event = {"player": "p", "game": "g", "value": "true"}
    loaded = ingest_records(event | {"type": "review"}, event | {"type": "play"})
    assert loaded.causes == [(1, "value 'true' is not a number")]


@pytest.mark.parametrize(
    ("cells", "expected_descriptions"),
    [([["One.", "Two."], []], ["One. Two.", None]), (["['One.', 'Two.']", "[b]One[/b]"], ["One. Two.", "[b]One[/b]"])],
)
def test_a_description_may_be_a_list_of_paragraphs(cells, expected_descriptions):
    assert parse_games(description=cells).get_column("description", "games") == expected_descriptions

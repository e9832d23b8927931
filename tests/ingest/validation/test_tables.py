from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest

from tests.ingest.recording_writer import ingest_frame, ingest_records, ingest_text

VALID_RECORDS = {
    "events": {"player": "p", "type": "view", "game": "g"},
    "games": {"id": "g"},
    "props": {"id": "axe", "game": "g"},
    "players": {"id": "p"},
}


def parse_record(table, **fields):
    loaded = ingest_records(VALID_RECORDS[table] | fields, table=table)
    assert not loaded.causes
    return loaded.get_rows(table)[0]


def to_microseconds(*parts):
    return (datetime(*parts, tzinfo=UTC) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


@pytest.mark.parametrize(
    "spelling",
    [
        *(1706725800 * 1000**power for power in range(4)),
        *("1706725800.0", "1.7067258e9", " 1706725800 ", "20240131T183000Z", "2024-01-31T18:30:00.000000000Z"),
        *("2024-01-31T18:30:00Z", "2024-01-31 18:30", "2024-01-31 18:30:00 UTC", "2024-02-01T03:30:00+09:00"),
        *("2024/01/31 18:30", "31.01.2024 18:30", "31/01/2024 18:30", "1/31/2024 6:30 PM", "1/31/24 18:30"),
        *("Wed, 31 Jan 2024 18:30:00 GMT", "Wed Jan 31 2024 20:30:00 GMT+0200 (Eastern European Standard Time)"),
        datetime(2024, 1, 31, 18, 30),
    ],
    ids=str,
)
def test_a_time_may_be_spelled_in_any_usual_way(spelling):
    assert parse_record("events", time=spelling)["time"] == to_microseconds(2024, 1, 31, 18, 30)


def test_spellings_of_time_may_be_mixed_in_one_column():
    times = [1706659200, "1706659200000", "2024-01-31", 20240131, date(2024, 1, 31), "31-Jan-24", "NULL"]
    loaded = ingest_records(*(VALID_RECORDS["events"] | {"time": time} for time in times))
    assert loaded.get_column("time") == [to_microseconds(2024, 1, 31)] * 6 + [None]


@pytest.mark.parametrize(("other", "month"), [("13/02/2024", 2), ("02/13/2024", 1)])
def test_other_dates_in_the_column_determine_whether_the_day_comes_first(tmp_path, other, month):
    loaded = ingest_text(tmp_path / "events.csv", f"player,type,time\np,x,01/02/2024\np,x,{other}\n")
    assert loaded.get_column("time") == [to_microseconds(2024, month, 3 - month), to_microseconds(2024, 2, 13)]


@pytest.mark.parametrize(
    ("rows", "prices"),
    [
        ("id;price\na;2.000\nb;19,9\nc;1.234,567\nd;1 250\n", [2000, 19.9, 1234.567, 1250]),
        ('id,price\na,"2,000"\nb,19.9\nc,2.000\n', [2000, 19.9, 2]),
        ('id,price\na,"2,125"\nb,"19,9"\n', [2.125, 19.9]),
        ("id;price\na;2.125\nb;19.9\n", [2.125, 19.9]),
        ("id,price\na,2.125\nb,n/a\n", [2.125, None]),
        ('id,price,currency\na,"$1,200.50",USD\nb,4 €,EUR\n', [1200.5, 4]),
    ],
)
def test_the_decimal_mark_is_detected_for_each_file(tmp_path, rows, prices):
    assert ingest_text(tmp_path / "games.csv", rows).get_column("price", "games") == prices


@pytest.mark.parametrize("rows", ["id;price\na;2.000\n", 'id,price\na,"2,000"\n', "id;price\na;2,000\n"])
def test_a_number_with_an_undetermined_decimal_mark_is_rejected_as_ambiguous(tmp_path, rows):
    assert "is ambiguous" in ingest_text(tmp_path / "games.csv", rows).causes[0][1]


def test_attributes_follow_the_decimal_mark_and_ids_do_not(tmp_path):
    loaded = ingest_text(tmp_path / "events.csv", "player;type;speed;balance\n1.000;x;1,5;2.500\n")
    assert loaded.get_non_null_fields() == [
        {"player": "1.000", "type": "x", "attributes": {"speed": 1.5, "balance": 2500}}
    ]


def test_one_record_never_changes_how_the_numbers_of_another_are_read():
    loaded = ingest_records(*({"id": "g", "price": price} for price in ("1,5", 1.234)), table="games")
    assert loaded.get_column("price", "games") == [1.5, 1.234]


@pytest.mark.parametrize(
    ("table", "fields", "expected_cause"),
    [
        ("events", {"player": " "}, "player is missing"),
        ("events", {"player": "x" * 513}, "is over 512 characters"),
        ("events", {"player": "7.65612E+16"}, "rounded as a number"),
        ("events", {"player": ["a"]}, "player is nested"),
        ("events", {"time": {"$date": 1}}, "time is nested"),
        ("events", {"type": "a\0"}, "NUL"),
        ("events", {"text": "\ud800"}, "not valid Unicode"),
        ("events", {"text": "x" * 50_001}, "is over 50,000 characters"),
        ("events", {"prop": "axe", "game": None}, "needs its game"),
        ("events", {"type": "playtime", "value": -1}, "negative number of hours"),
        ("events", {"type": "purchase", "amount": -1}, "negative amount"),
        ("events", {"amount": "Infinity"}, "infinity"),
        ("events", {"amount": "$5"}, "is not a number"),
        ("events", {"speed": float("inf")}, "speed 'inf' is not a finite number"),
        ("events", {"quantity": -1}, "is negative"),
        ("events", {"quantity": 1.5}, "is not a whole number"),
        ("events", {"quantity": 10**9 + 1}, "is above 1,000,000,000"),
        ("events", {"time": "2999-01-01"}, "more than a day in the future"),
        ("events", {"time": -5}, "before 1970"),
        ("events", {"time": 1e30}, "too far"),
        ("events", {"time": "01/02/2024"}, "the day or the month may come first"),
        ("events", {"time": "45293.5"}, "a spreadsheet's day number"),
        ("events", {"time": "2024-01-31 10:00 CST"}, "zone CST, which is ambiguous"),
        ("events", {"time": "18:30"}, "is not a time"),
        ("events", {"time": "March 2024"}, "is not a time"),
        ("events", {"time": "2024-02-30"}, "is not a time"),
        ("events", {"time": "2024-13-01"}, "is not a time"),
        ("events", {f"a{number}": number for number in range(201)}, "over 200 attributes"),
        ("events", {"attributes": 5}, "must be a JSON object"),
        ("events", {"Player": "q"}, "two columns are named player"),
        ("games", {"hidden": "perhaps"}, "neither true nor false"),
        ("games", {"sale_from": "2024-02-01", "sale_until": "2024-01-01"}, "sale_until is before sale_from"),
        ("games", {"tags": list(range(1001))}, "over 1,000 entries"),
        ("games", {"contains": [{"id": "a"}]}, "plain list"),
        ("games", {"id": "Total", "name": None}, "row of totals"),
        ("props", {"kind": "skin"}, "not one of durable, consumable, rental, bundle"),
        ("props", {"duration": "0d"}, "not a length of time above zero"),
        ("players", {"latitude": 91}, "is above 90"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_value_is_rejected_by_name(table, fields, expected_cause):
    loaded = ingest_records(VALID_RECORDS[table] | fields, VALID_RECORDS[table], table=table)
    ((index, cause),) = loaded.causes
    assert (index, len(loaded.get_rows(table))) == (0, 1)
    assert expected_cause in cause


@pytest.mark.parametrize("id", ["007", "1e5", "a/b", "NULL", "Moss ", "10.0", "76561198000000001"])
def test_an_id_is_text_exactly_as_given(id):
    assert parse_record("events", player=id)["player"] == id


def test_labels_are_put_in_one_case_and_lists_keep_repeats():
    fields = {"kind": "Rental ", "currency": "gems", "countries": "na; de", "platforms": ["PC"], "hidden": "Yes"}
    fields |= {"components": "01;01", "contains": ["a;b ", 2], "duration": 3600, "Art Style": "[Beta];Pixel"}
    assert parse_record("props", **fields) == VALID_RECORDS["props"] | {
        "kind": "rental",
        "currency": "GEMS",
        "countries": ["NA", "DE"],
        "platforms": ["pc"],
        "hidden": True,
        "components": ["01", "01"],
        "contains": ["a;b ", "2"],
        "duration": 3_600_000_000,
        "art_style": ["[Beta]", "Pixel"],
    }
    assert parse_record("events", type="Favorite")["type"] == "favourite"
    assert parse_record("events", type="refund", amount=-5)["amount"] == 5


def test_only_unambiguous_attributes_become_numbers():
    fields = {"a": "3", "b": "007", "c": 76561198000000001, "d": {"e": {"f": -0.5}}, "g": ["x", 1], "h": None}
    fields |= {"level": "forest-2", "balance": "1,200", "load": 1, "attributes": {"type": "inner"}}
    assert parse_record("events", **fields)["attributes"] == {
        "a": 3,
        "b": "007",
        "c": "76561198000000001",
        "d_e_f": -0.5,
        "g": "x;1",
        "level": "forest-2",
        "balance": 1200,
        "source_load": 1,
        "source_type": "inner",
    }


def test_typed_columns_are_checked_like_text():
    times = pa.array([1_700_000_000, 10**15, -(10**17), 1_700_000_000], pa.timestamp("s"))
    frame = pa.table({"player": ["p"] * 4, "type": ["x"] * 4, "time": times, "speed": [1.0, 1.0, 1.0, float("inf")]})
    loaded = ingest_frame(frame, "events")
    assert (loaded.get_column("time"), [line for line, _ in loaded.causes]) == ([17 * 10**14], [1, 2, 3])

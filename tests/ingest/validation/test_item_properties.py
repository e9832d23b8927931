import pyarrow as pa
import pytest

from graphrec.ingest.validation.column import DecimalMark, InputColumn, RowErrors
from graphrec.ingest.validation.embeddings import parse_embeddings
from graphrec.ingest.validation.item_properties import PropertyParser


def parse_cells(cells, name="extra", decimal_mark=DecimalMark.PLAIN, parser=None):
    """Return each cell as (type, value) or None, and assert that no row is rejected."""
    column = InputColumn(name, pa.array(cells), RowErrors(), decimal_mark)
    values = (parser or PropertyParser()).parse_column(column).to_pylist()
    assert not column.errors.causes
    structs = [{"tags": value} if isinstance(value, list) else value for value in values]
    return [struct and next(entry for entry in struct.items() if entry[1] is not None) for struct in structs]


CELLS = {
    "85": ("number", 85),
    " -0.5 ": ("number", -0.5),
    "1,200": ("number", 1200),
    "007": ("tags", ["007"]),
    "76561197960287930": ("tags", ["76561197960287930"]),
    "3D": ("tags", ["3D"]),
    "1;2": ("tags", ["1", "2"]),
    "1.2.10": ("tags", ["1.2.10"]),
    "2024-01-31": ("date", "2024-01-31"),
    "2024-01-31T20:30:00+02:00": ("date", "2024-01-31T18:30:00Z"),
    "Jan 4, 2018": ("date", "2018-01-04"),
    "4 Jan, 2018": ("date", "2018-01-04"),
    "30-04-2013": ("date", "2013-04-30"),
    "2024-13-45": ("text", "2024-13-45"),
    "Q3 2025": ("tags", ["Q3 2025"]),
    "TBA": None,
    "NaN": None,
    "": None,
    "TRUE": ("boolean", True),
    "false": ("boolean", False),
    "https://example.com/a;b,c.png": ("url", "https://example.com/a;b,c.png"),
    "Online Co-op": ("tags", ["Online Co-op"]),
    "Build a farm; then defend it at night.": ("text", "Build a farm; then defend it at night."),
    "x" * 513: ("text", "x" * 513),
    '[{"id": 1}]': ("text", '[{"id": 1}]'),
}


@pytest.mark.parametrize("cell", CELLS, ids=lambda cell: cell[:20])
def test_a_cell_is_typed_by_its_own_value(cell):
    assert parse_cells([cell]) == [CELLS[cell]]


def test_other_cells_of_the_block_change_no_type():
    assert parse_cells(list(CELLS)) == list(CELLS.values())


def test_typed_input_is_read_like_its_text():
    assert parse_cells([1.5, float("nan"), None]) == [("number", 1.5), None, None]
    assert parse_cells(pa.array([86_400], pa.timestamp("s", "UTC"))) == [("date", "1970-01-02")]
    assert parse_cells([True]) == [("boolean", True)]
    assert parse_cells(["8,5"], decimal_mark=DecimalMark.COMMA) == [("number", 8.5)]


def test_a_column_name_settles_tags_text_and_relative_urls():
    assert parse_cells(["2015"], "developer") == parse_cells([2015], "series_id") == [("tags", ["2015"])]
    assert parse_cells(["Fast; fun"], "store_tagline") == [("text", "Fast; fun")]
    assert parse_cells(["10/cover.png"], "image_url") == [("url", "10/cover.png")]


def test_the_order_of_day_and_month_carries_over_to_later_blocks():
    parser = PropertyParser()
    parse_cells(["30/04/2013", "soon"], parser=parser)
    assert parse_cells(["05/04/2013"], parser=parser) == [("date", "2013-04-05")]
    assert parser.get_column_types() == {"extra": "date"}


def test_ambiguous_dates_stay_text_and_the_summary_says_why():
    parser = PropertyParser()
    assert parse_cells(["05/04/2013"], parser=parser) == [("text", "05/04/2013")]
    assert parser.get_column_types()["extra"].startswith("text (some dates are ambiguous")


def test_numbers_in_a_date_column_are_dates_except_years():
    cells = ["36831", "20001101", "973036800", "973036800000", "2000"]
    assert parse_cells(cells, "release_date") == [("date", "2000-11-01")] * 4 + [("number", 2000)]
    assert parse_cells(["36831"], "reviews") == [("number", 36_831)]


def parse_embedding(cells):
    column = InputColumn("embedding", cells if isinstance(cells, pa.Array) else pa.array(cells), RowErrors())
    return parse_embeddings(column).to_pylist(), column.errors.causes


@pytest.mark.parametrize(
    "cell",
    [
        "[0.5, -2, 0]",
        '["0.5","-2","0"]',
        "0.5;-2;0",
        "0.5|-2|0",
        "0.5,-2,0",
        "[ 5e-1 -2.\n 0.]",
        "{0.5,-2,0}",
        "0,5;-2;0",
    ],
)
def test_an_embedding_is_read_from_text(cell):
    assert parse_embedding([cell, None, "[]", ""]) == ([[0.5, -2, 0], None, None, None], {})


@pytest.mark.parametrize("list_type", [pa.list_(pa.float64()), pa.large_list(pa.int8()), pa.list_(pa.float32(), 2000)])
def test_an_embedding_is_read_from_a_list(list_type):
    assert parse_embedding(pa.array([None, [1] * 2000], list_type)) == ([None, [1] * 2000], {})


@pytest.mark.parametrize(
    ("cells", "expected_cause"),
    [
        (["[1]", "[0.1, ..., 0.2]"], "is not a list of numbers"),
        (["[1]", "1;;2"], "is not a list of numbers"),
        (["[1]", "[1, NaN]"], "not a finite number"),
        ([[1.0], [1.0, None]], "not a finite number"),
        ([[1.0], [1e300]], "not a finite number"),
        ([[1.0], [1.0] * 16_385], "over 16,384 numbers"),
    ],
)
def test_an_invalid_embedding_rejects_its_row(cells, expected_cause):
    _, causes = parse_embedding(cells)
    assert list(causes) == [1] and expected_cause in causes[1]

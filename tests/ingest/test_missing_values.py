"""NaN, rows without values, and totals rows."""

import json
from math import inf, nan

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphrec.domain.schema import CLEARED
from tests.ingest.recording_writer import ingest_frame, ingest_paths, ingest_records, ingest_text


@pytest.mark.parametrize("as_list", [False, True])
def test_the_constants_that_python_writes_in_json_are_missing_values(tmp_path, as_list):
    games = [
        {"id": nan, "name": nan, "price": nan, "min_age": nan, "genre": nan},
        {"id": "a", "name": "A NaN", "price": -inf, "min_age": nan, "genre": ["Farm", nan]},
        {"id": "b", "name": nan, "price": inf, "min_age": 18, "genre": nan},
    ]
    text = json.dumps(games, indent=1) if as_list else "\n".join(map(json.dumps, games))
    loaded = ingest_text(tmp_path / "games.json", text)
    assert loaded.get_non_null_fields("games", without=()) == [
        {"id": "a", "name": "A NaN", "genre": ["Farm"]},
        {"id": "b", "min_age": 18},
    ]
    assert not loaded.causes
    assert not any(CLEARED in batch.rows.column_names for batch in loaded.batches)


@pytest.mark.parametrize("source", ["parquet", "polars"])
@pytest.mark.parametrize("float_type", [pa.float32(), pa.float64()])
def test_a_float_nan_is_a_missing_value_and_never_an_id(tmp_path, source, float_type):
    numbers = {"player": [7, nan, nan], "game": [nan, 3, nan], "value": [nan, 1, nan], "speed": [nan, 1, nan]}
    table = pa.table({name: pa.array(values, float_type) for name, values in numbers.items()})
    table = table.append_column("type", [["jump", "jump", None]])
    pq.write_table(table, path := tmp_path / "events.parquet")
    loaded = ingest_paths(path) if source == "parquet" else ingest_frame(pl.from_arrow(table), "events")
    assert loaded.get_non_null_fields() == [{"player": "7", "type": "jump"}]
    assert [cause for _, cause in loaded.causes] == ["player is missing"]


@pytest.mark.parametrize("record_count", [1, 40])
def test_a_nan_in_a_python_record_is_a_missing_value(record_count):
    loaded = ingest_records(*[{"player": "p", "type": "jump", "game": nan, "speed": nan}] * record_count)
    assert loaded.get_non_null_fields() == [{"player": "p", "type": "jump"}] * record_count


@pytest.mark.parametrize(
    "footer",
    ["Total,,,7.5", "TOTAL:,2,,$7.50\n", "\n,Grand total,,7.5", "Subtotal,,,7.5\nTotal,7.5", "Summe,,,7.50 EUR"],
)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("games.csv", "id,name,genre,price\na,Total,Farm,5\nb,B,,2.5\n"),
        ("events.csv", "player,type,game,amount\na,purchase,g,5\nb,purchase,g,2.5\n"),
    ],
)
def test_a_totals_row_under_a_table_changes_nothing(tmp_path, name, text, footer):
    clean, with_totals = (ingest_text(tmp_path / name, content) for content in (text, text + footer))
    table = name.removesuffix(".csv")
    assert (with_totals.get_rows(table), with_totals.report.tables) == (clean.get_rows(table), clean.report.tables)


@pytest.mark.parametrize(
    ("text", "expected_ids"),
    [("id,name,price\na,A,1\ntotal,Total War,5\n", ["a", "total"]), ("id,price\nsum,1\na,5\n", ["sum", "a"])],
)
def test_an_item_that_is_named_like_a_totals_row_is_kept(tmp_path, text, expected_ids):
    assert ingest_text(tmp_path / "games.csv", text).get_column("id", "games") == expected_ids

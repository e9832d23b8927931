import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphrec.errors import InputError, NotFoundError
from graphrec.ingest import Loader
from tests.ingest.recording_writer import ingest_paths, ingest_records, ingest_text

DIRECTIVES = "-- columns: User Id, what\n-- optional: hours\n-- table: events\n"
SELECT = "SELECT user_id AS player, what AS type, hours AS value FROM source"


@pytest.fixture
def write_loader(tmp_path):
    def write_sql_file(sql, directives=DIRECTIVES):
        (path := tmp_path / "mine.sql").write_text(directives + sql, encoding="utf-8-sig", newline="\r\n")
        return path

    return write_sql_file


def test_one_loader_serves_csv_parquet_and_records(tmp_path, write_loader):
    path = write_loader(SELECT + "; -- the end")
    record = {"user_id": 7, "what": "play"}
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "a.parquet")
    csv_load = ingest_text(tmp_path / "a.csv", "Export\nUser Id;What\n7;play\n", loader=path)
    assert csv_load.get_non_null_fields() == [{"player": "7", "type": "play"}]
    assert csv_load.batches[0].loader == "mine"
    assert ingest_paths(tmp_path / "a.parquet", loader=path).get_rows() == csv_load.get_rows()
    assert ingest_records(record, loader=path).get_rows() == csv_load.get_rows()


@pytest.mark.parametrize(
    "sql",
    [
        SELECT + " ORDER BY what DESC",
        f"WITH kept AS (SELECT * FROM source) {SELECT.replace('source', 'kept')}",
        f"{SELECT} WHERE what = 'play' UNION ALL {SELECT} WHERE what <> 'play'",
        "SELECT user_id AS player, unnest([what]) AS type, hours AS value FROM source",
    ],
)
def test_a_row_is_traced_through_the_loader_to_its_line(tmp_path, write_loader, sql):
    loaded = ingest_text(
        tmp_path / "a.csv", "user_id,what,hours\n1,view,\n2,play,-1\n3,play,1\n", loader=write_loader(sql)
    )
    assert (loaded.get_column("player"), [line for line, _ in loaded.causes]) == (["1", "3"], [3])


def test_a_row_that_the_sql_fails_on_rejects_only_that_row(write_loader):
    records = [{"user_id": index, "what": "play", "hours": "many" if index == 5 else index} for index in range(9)]
    loaded = ingest_records(*records, loader=write_loader(SELECT.replace("hours", "hours::INT")))
    assert loaded.get_column("value") == [0, 1, 2, 3, 4, 6, 7, 8]
    assert loaded.causes[0][0] == 5 and "the loader failed: Conversion Error" in loaded.causes[0][1]


def test_a_file_without_the_loaders_columns_is_refused(tmp_path, write_loader):
    with pytest.raises(InputError, match="no column what among user_id, action"):
        ingest_text(tmp_path / "a.csv", "user_id,action\n1,view\n", loader=write_loader(SELECT))


@pytest.mark.parametrize(
    ("sql", "expected_message"),
    [
        ("SELEC 1", "syntax error"),
        (SELECT.replace("what AS", "wat AS"), "wat"),
        ("SELECT user_id AS player FROM source", "no column type"),
        (f"{SELECT}; {SELECT}", "exactly one statement"),
        (SELECT.replace("SELECT", "SELECT DISTINCT"), "traceable"),
        (f"{SELECT} GROUP BY ALL", "traceable"),
        (f"SELECT * FROM ({SELECT})", "traceable"),
        (f"{SELECT};\n-- table: orders\n{SELECT}", "must name games, props, prices, players or events"),
        ("SET enable_external_access = true", "a SELECT"),
    ],
)
def test_an_invalid_loader_raises_when_it_is_read(write_loader, sql, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Loader.from_name(write_loader(sql))


def test_a_loader_can_neither_read_nor_write_a_file(tmp_path, write_loader):
    (private := tmp_path / "private.csv").write_text("a\n1\n")
    with pytest.raises(InputError, match="disabled by configuration"):
        Loader.from_name(write_loader(f"{SELECT}, read_text('{private}')"))
    with pytest.raises(InputError, match="a SELECT"):
        Loader.from_name(write_loader(f"COPY source TO '{private}'"))
    assert private.read_text() == "a\n1\n"


def test_an_unknown_loader_lists_the_shipped_ones(tmp_path, write_loader):
    with pytest.raises(NotFoundError, match=r"native.*steam-200k"):
        Loader.from_name("steam")
    with pytest.raises(NotFoundError, match="No such file"):
        Loader.from_name(tmp_path / "gone.sql")
    with pytest.raises(InputError, match="-- columns:"):
        Loader.from_name(write_loader(SELECT, directives=""))

import gzip
import json
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphrec.domain.schema import EVENT_COLUMNS, BatchWriteResult
from graphrec.errors import InputError, UnavailableError
from graphrec.ingest import Counts, GrowingFile, IngestSink, Loader, load_files, preview_files
from graphrec.ingest.readers import text
from tests.ingest.recording_writer import RecordingWriter, ingest_paths, ingest_text

GAMES_CSV = 'id,name,price\n007,"Café, ""the"" game",1.5\n1e5,\'Splosion Man\',\n#1,Zoë,20\n'
EXPECTED_GAMES = [
    {"id": "007", "name": 'Café, "the" game', "price": 1.5},
    {"id": "1e5", "name": "'Splosion Man'", "price": None},
    {"id": "#1", "name": "Zoë", "price": 20},
]
SEMICOLON_CSV = 'id;name;price\n007;"Café, ""the"" game";1,5\n1e5;\'Splosion Man\';\n#1;Zoë;20\n'
JSON_LINES = "".join(json.dumps(row) + "\n" for row in EXPECTED_GAMES)
FILE_VARIANTS = {
    "plain": GAMES_CSV.encode(),
    "byte order mark": GAMES_CSV.encode("utf-8-sig"),
    "windows": GAMES_CSV.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": SEMICOLON_CSV.replace(";", "\t").encode("utf-16"),
    "utf-16 big-endian": b"\xfe\xff" + GAMES_CSV.encode("utf-16-be"),
    "mixed endings": GAMES_CSV.replace("\n", "\r", 1).replace("\n", "\r\n", 1).encode(),
    "no last ending": GAMES_CSV.strip().encode(),
    "gzip": gzip.compress(GAMES_CSV.encode()),
    "semicolons": SEMICOLON_CSV.encode(),
    "sep line": ("sep=;\n" + SEMICOLON_CSV).encode(),
    "title": ("Our games, by id,,\n\n" + GAMES_CSV).encode(),
    "empty rows": (GAMES_CSV + "\n,,\n  \n").encode(),
    "trailing commas": GAMES_CSV.replace("\n", ",,\n").encode(),
    "header in capitals": GAMES_CSV.replace("id,name,price", "ID,Name,PRICE").encode(),
    "spaces after commas": GAMES_CSV.replace("id,name,price", "id, name, price").replace("7,", "7, ").encode(),
    "header repeated": GAMES_CSV.replace("#1", "id,name,price\n#1").encode(),
    "row index": "".join(f"{index or ''},{line}\n" for index, line in enumerate(GAMES_CSV.splitlines())).encode(),
    "json lines": JSON_LINES.encode(),
    "json lines from windows": JSON_LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "json list": json.dumps(EXPECTED_GAMES).encode(),
    "json spread over lines": json.dumps(EXPECTED_GAMES, indent=2).encode(),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, variant):
    loaded = ingest_text(tmp_path / "games[1].csv", FILE_VARIANTS[variant])
    assert (loaded.get_rows("games"), loaded.causes) == (EXPECTED_GAMES, [])


@pytest.mark.parametrize("is_gzipped", [False, True])
def test_parquet_loads_plain_or_gzipped(tmp_path, is_gzipped):
    pq.write_table(pa.Table.from_pylist(EXPECTED_GAMES), plain_path := tmp_path / "games.parquet")
    loaded = (
        ingest_text(tmp_path / "games.parquet.gz", gzip.compress(plain_path.read_bytes()))
        if is_gzipped
        else ingest_paths(plain_path)
    )
    assert loaded.get_rows("games") == EXPECTED_GAMES


@pytest.mark.parametrize("chunk_bytes", [16, 1 << 20])
def test_bad_rows_are_named_by_their_true_line_and_the_rest_load(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(text, "_CHUNK_BYTES", chunk_bytes)
    lines = ["id,name,price", 'a,"two', 'lines",1', "", "b,B,-1", "c,C", 'd,"open,1', "e,E,1", 'f,"F",1', "g,G,1,extra"]
    loaded = ingest_text(tmp_path / "games.csv", "\r\n".join(lines))
    assert loaded.get_column("name", "games") == ["two\r\nlines", "E", "F"]
    assert loaded.causes == [
        (5, "price '-1' is negative"),
        (6, "the row should have 3 cells, not 2"),
        (7, "a quote is not closed, or not doubled"),
        (10, "the row should have 3 cells, not 4"),
    ]
    assert loaded.report.tables == {"games": Counts(new=3, rejected=4)}


def test_a_bad_json_line_rejects_only_that_line(tmp_path):
    nested_json = '{"a":' * 20 + "1" + "}" * 20
    lines = [
        "// exported today",
        '{"player":"a","type":"x"}',
        '{"value":Nan}',
        "7",
        nested_json,
        '{"player":"b","type":"x"}',
    ]
    loaded = ingest_text(tmp_path / "events.jsonl", "\n".join(lines))
    assert loaded.get_column("player") == ["a", "b"]
    assert [line for line, _ in loaded.causes] == [1, 3, 4, 5]
    assert "Nan" in loaded.causes[1][1] and "nested more than 8 deep" in loaded.causes[3][1]


def test_undecodable_bytes_reject_their_row(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK_BYTES", 16)
    loaded = ingest_text(
        tmp_path / "games.csv", b"id,name\na,Plain old\nb,Caf\xe9\nc,Zo\xc3\xab\n", rejects_directory=tmp_path / "r"
    )
    assert loaded.get_column("name", "games") == ["Plain old", "Zoë"]
    assert "save the file as UTF-8" in dict(loaded.causes)[3]


def test_a_directory_loads_its_catalogue_first_and_infers_tables_from_columns(tmp_path):
    (tmp_path / "game=x").mkdir()
    files = {
        "game=x/a.csv": "player,type,game\np,view,moss\n",
        "b.tsv": "id\tage\np\t20\n",
        "c.jsonl": '{"id":"axe","game":"moss"}',
        "d.csv": "id,name\nmoss,Moss\n",
        "README.txt": "not data",
        ".hidden.csv": "not data",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    loaded = ingest_paths(tmp_path, tmp_path / "d.csv")
    assert [batch.table for batch in loaded.batches] == ["games", "props", "players", "events"]
    assert loaded.get_column("game") == ["moss"]
    assert loaded.batches[-1].rows.schema == pa.schema(EVENT_COLUMNS | {"attributes": pa.string()})


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("events.csv", b"player,kind\np,view\n", "no column type among player, kind"),
        ("props.jsonl", b'{"id":"axe"}\n', "no column game"),
        ("things.csv", b"id,colour\na,red\n", "do not identify a table"),
        ("log.csv", b"id,game,player\n1,moss,p\n", "no column type among id, game, player"),
        ("items.csv", b"id,name,kind\n1,Axe,durable\n", "do not identify a table"),
        ("players.csv", b"id,Age,age\np,1,2\n", "two columns are named age"),
        ("events.csv", b"PK\x03\x04....", "damaged"),
        ("events.parquet", b"PAR1 cut short", "events.parquet"),
        ("events.csv.gz", gzip.compress(b"player,type\n" * 99)[:-9], "truncated"),
        ("events.json", b'[\n{"player":"p",}\n]', "line 2 is not valid JSON"),
        ("events.json", b'[{"a":' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_structural_error_in_any_file_stops_the_load_before_a_write(tmp_path, name, content, expected_message):
    (tmp_path / "games.csv").write_text("id\nmoss\n")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=expected_message):
        load_files([tmp_path], IngestSink(lambda batch: pytest.fail("written")), loader=Loader())


def test_a_missing_path_and_an_empty_directory_raise(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        ingest_paths(tmp_path / "nowhere")
    with pytest.raises(InputError, match="contains no file"):
        ingest_paths(tmp_path)


@pytest.fixture
def large_events_file(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text(
        "player,type,time\n" + "".join(f"p{index % 50},view,{1_700_000_000 + index}\n" for index in range(45_000))
    )
    return path


def test_events_go_in_batches_by_player_with_two_writes_at_once(large_events_file):
    barrier = threading.Barrier(2, timeout=60)
    batches = []
    progress_calls = []

    def write_batch(batch):
        batches.append(batch.rows["player"].to_pylist())
        if len(batches) <= 2:
            barrier.wait()
        return BatchWriteResult(known=len(batch.rows))

    report = load_files(
        [large_events_file],
        IngestSink(write_batch),
        loader=Loader(),
        progress=lambda *step: progress_calls.append(step),
    )
    assert report.total == Counts(known=45_000)
    assert sorted(map(len, batches)) == [5000, 10_000, 10_000, 10_000, 10_000]
    assert sum(len(set(players)) for players in batches) <= 50 + 4
    assert progress_calls[-1][1] == progress_calls[-1][2] == large_events_file.stat().st_size


def test_a_failing_write_ends_the_load_with_its_own_error(large_events_file):
    def write_batch(batch):
        raise UnavailableError("Neo4j is down")

    with pytest.raises(UnavailableError):
        load_files([large_events_file], IngestSink(write_batch), loader=Loader())


def test_a_row_rejected_by_the_writer_is_reported_with_its_line(tmp_path):
    content = "player,type\nb,view\na,\nb,click\na,cart\nb,cart\n"
    loaded = ingest_text(
        tmp_path / "events.csv", content, get_rejection_cause=lambda row: row["player"] == "a" and "taken"
    )
    assert loaded.causes == [(3, "type is missing"), (5, "taken")]


def test_a_dry_run_shows_typed_rows_checks_them_all_and_leaves_no_file(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("player,type,time\n" + "p,view,1700000000\n" * 9 + "p,view,soon\n")
    result = preview_files([path], Loader(), row_count=2)
    (sample,) = result.samples
    assert (sample.rows.column_names, len(sample.rows)) == (["player", "id", "type", "time"], 2)
    assert sample.rows["time"][0].as_py().isoformat() == "2023-11-14T22:13:20+00:00"
    assert result.report.total == Counts(new=9, rejected=1)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("text", ["player,type\na,view\nb,view", "player,type\ra,view\rb,view\r"])
def test_a_dry_run_shows_the_last_row_whatever_its_line_ending(tmp_path, text):
    path = tmp_path / "events.csv"
    path.write_text(text, newline="")
    (sample,) = preview_files([path], Loader()).samples
    assert sample.rows["player"].to_pylist() == ["a", "b"]


def test_a_dry_run_shows_typed_properties_as_plain_values(tmp_path):
    (path := tmp_path / "games.csv").write_text("id,critic_score,year\na,80,2020\nb,71.5,TBA\n")
    (sample,) = preview_files([path], Loader()).samples
    assert sample.rows["critic_score"].to_pylist() == [80, 71.5] and str(sample.rows["year"][0]).startswith("2020")


GROWING_FILES = {
    "events.csv": 'player,type,text\r\nZoë,x,\r\nZoë,x,\r\nb,x,"two\r\nlines"\r\n,x,\r\nZoë,x,\r\n',
    "events.jsonl": '{"player":"Zoë","type":"x"}\n' * 2 + '\n\n{"type":"x"}\n{"player":"Zoë","type":"x"}\n',
}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("name", GROWING_FILES)
def test_a_file_that_grows_byte_by_byte_loads_as_it_would_whole(tmp_path, name, restarts):
    path = tmp_path / name
    content = GROWING_FILES[name].encode()
    writer = RecordingWriter()
    rejections = []
    file = GrowingFile(path, Loader())
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        file = GrowingFile(path, Loader(), file.completed_line_count) if restarts else file
        rejections += (
            rejection for report in file.load_new_rows(IngestSink(writer)) for rejection in report.rejections
        )
    complete_load = ingest_paths(path)
    assert sorted(writer.get_column("id")) == sorted(complete_load.get_column("id"))
    assert rejections == list(complete_load.report.rejections) != []


def test_a_growing_file_repeats_its_lines_after_a_failed_write(tmp_path):
    def fail_write(batch):
        raise UnavailableError("Neo4j is down")

    path = tmp_path / "events.csv"
    writer = RecordingWriter()
    file = GrowingFile(path, Loader())
    path.write_text("player,type\np,x\n")
    list(file.load_new_rows(IngestSink(writer)))
    path.write_text("player,type\np,x\np,x\np,x")
    with pytest.raises(UnavailableError):
        list(file.load_new_rows(IngestSink(fail_write)))
    assert [report.total.new for report in file.load_new_rows(IngestSink(writer))] == [1]
    assert [report.total.new for report in file.load_new_rows(IngestSink(writer), final=True)] == [1]
    assert writer.get_column("id") == ingest_paths(path).get_column("id")


def test_the_real_matches_keep_every_repeated_event(data):
    ids = []

    def write_batch(batch):
        ids.append(batch.rows["id"].combine_chunks())
        return BatchWriteResult(new=len(batch.rows))

    report = load_files([data / "lol" / "game" / "events-playing.parquet"], IngestSink(write_batch), loader=Loader())
    assert report.total == Counts(new=301_964)
    assert len(pa.concat_arrays(ids).unique()) == 301_964

import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from graphrec.errors import InputError
from graphrec.ingest import Counts, limits
from graphrec.ingest.sync import Folder
from tests.ingest.recording_writer import ingest_paths, ingest_text

EVENT_HEADER = ["player", "type", "game"]
FIRST_SHEET = "xl/worksheets/sheet1.xml"


def write_workbook(path, hidden=(), **rows_by_sheet):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def replace_in_part(path, part_name, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts[part_name]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (parts | {part_name: parts[part_name].replace(old, new)}).items():
            archive.writestr(name, content)


def test_a_sheet_gives_the_events_and_ids_of_its_csv_file(tmp_path):
    rows = [
        [],
        [None, "Sales; January, by player"],
        [],
        [None, *EVENT_HEADER, "time", "amount", "text", "gift"],
        [None, 7, "purchase", "007", datetime(2024, 1, 31, 18, 30, 5), 1.234, 'a "b",\nc', True],
        [],
        [None, "Zoë", "purchase", 10.0, date(2024, 2, 1), 0.1 + 0.2, "19,9", False],
        [None, "Total", None, None, None, "=SUM(F5:F7)"],
    ]
    text = (
        "player,type,game,time,amount,text,gift\n"
        '7,purchase,007,2024-01-31 18:30:05,1.234,"a ""b"",\nc",true\nZoë,purchase,10,2024-02-01,0.30,"19,9",false\n'
    )
    loaded = ingest_paths(write_workbook(tmp_path / "sales.xlsx", Sheet1=rows))
    assert (loaded.get_column("amount"), loaded.causes) == ([1.234, 0.3], [])
    assert loaded.get_rows() == ingest_text(tmp_path / "sales.csv", text).get_rows()


def test_every_visible_table_loads_with_the_catalogue_first(tmp_path):
    write_workbook(
        tmp_path / "shop.xlsx",
        hidden=["Old"],
        Notes=[["Exported on Monday"]],
        January=[EVENT_HEADER, ["a", "view", "moss"]],
        Old=[EVENT_HEADER, ["z", "view", "moss"]],
        Empty=[],
        February=[EVENT_HEADER, ["b", "view", "moss"], [None, "view", "moss"]],
        Games=[["id", "name"], ["moss", "Moss"]],
    )
    loaded = ingest_paths(tmp_path)
    assert [batch.table for batch in loaded.batches] == ["games", "events", "events"]
    assert loaded.get_column("player") == ["a", "b"]
    assert list(map(str, loaded.report.rejections)) == [f"{tmp_path}/shop.xlsx[February]:3: player is missing"]


def test_a_numeric_id_is_exact_or_rejected(tmp_path):
    players = [123456789012345, 1234567890123456, "76561197960287930", 76561197960287930, 1234567890123450]
    rows = [[*EVENT_HEADER, "time"], *([player, "view", "g", 1_704_110_400_000_000] for player in players)]
    loaded = ingest_paths(write_workbook(tmp_path / "events.xlsx", Sheet1=rows))
    assert loaded.get_column("player") == ["123456789012345", "1234567890123456", "76561197960287930"]
    assert set(loaded.get_column("time")) == {1_704_110_400_000_000}
    assert [(line, "rounded" in cause) for line, cause in loaded.causes] == [(5, True), (6, True)]


def test_a_formula_gives_its_saved_result_and_otherwise_rejects_its_row(tmp_path):
    rows = [["id", "price"], ["saved", "=2*3"], ["unsaved", "=2*4"], ["error", "#DIV/0!"], ["absent", "#N/A"]]
    path = write_workbook(tmp_path / "games.xlsx", Sheet1=rows)
    replace_in_part(path, FIRST_SHEET, b"<f>2*3</f>", b"<f>2*3</f><v>6</v></c><c>")
    loaded = ingest_paths(path)
    assert loaded.get_rows("games") == [{"id": "saved", "price": 6}, {"id": "absent", "price": None}]
    assert loaded.causes == [
        (3, "the formula in column 2 has no saved result; open the workbook in a spreadsheet and save it"),
        (4, "a cell holds the error #DIV/0!"),
    ]


@pytest.mark.parametrize(
    ("rows_by_sheet", "expected_message"),
    [
        ({"Notes": [["a", "b"]], "More": [["c"]]}, "no sheet has a row that names the required columns: Notes, More"),
        ({"Games": [["id"], ["g"]], "Events": [["type"], ["view"]]}, "sheet Events: .*player"),
    ],
)
def test_a_workbook_without_a_required_column_is_refused(tmp_path, rows_by_sheet, expected_message):
    with pytest.raises(InputError, match=expected_message):
        ingest_paths(write_workbook(tmp_path / "shop.xlsx", **rows_by_sheet))


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        (b"</sheetData>", b"", "damaged"),
        (b'r="C2"', b'r="XFD1048576"', "spans over 20,000,000 cells"),
        (b"</sheetData>", b" " * (2 << 20) + b"</sheetData>", "expands to over 1 MB"),
    ],
    ids=["damaged", "distant cell", "large part"],
)
def test_a_damaged_or_expanding_workbook_is_refused(tmp_path, monkeypatch, old, new, expected_message):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1 << 20)
    path = write_workbook(tmp_path / "events.xlsx", Sheet1=[EVENT_HEADER, ["a", "view", "g"]])
    replace_in_part(path, FIRST_SHEET, old, new)
    with pytest.raises(InputError, match=expected_message):
        ingest_paths(path)


def test_a_shared_string_counts_once_for_each_cell_that_has_it(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1 << 20)
    path = write_workbook(tmp_path / "games.xlsx", Sheet1=[["id"], *[["x"]] * 40])
    replace_in_part(path, FIRST_SHEET, b't="inlineStr"><is><t>x</t></is>', b't="s"><v>0</v>')
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * 30_000}</t></si></sst>")
    with pytest.raises(InputError, match="expands to over 1 MB"):
        ingest_paths(path)


def test_a_watched_workbook_is_read_once_it_is_whole_and_again_when_it_is_saved(engine, tmp_path):
    (directory := tmp_path / "watched").mkdir()
    rows = [EVENT_HEADER, ["a", "view", "g"]]
    path = write_workbook(directory / "events.xlsx", Sheet1=rows)
    path.write_bytes(path.read_bytes()[:-100])
    assert engine.sync.run(Folder(directory), once=True) == Counts()
    write_workbook(path, Sheet1=rows)
    assert engine.sync.run(Folder(directory), once=True) == Counts(new=1)
    write_workbook(path, Earlier=[EVENT_HEADER, ["b", "view", "g"]], Sheet1=rows)
    assert engine.sync.run(Folder(directory), once=True) == Counts(new=1, known=1)
    assert engine.sync.run(Folder(directory), once=True) == Counts()

import csv
import stat

import pytest

from graphrec.errors import InputError
from graphrec.ingest import Message, erase_rejected_rows
from tests.ingest.recording_writer import ingest_paths, ingest_records, ingest_text


def read_csv_cells(directory):
    paths = sorted(directory.rglob("*.csv"))
    return [cell for path in paths for row in csv.reader(path.read_text("utf-8-sig").splitlines()) for cell in row]


def replace_in_csv_files(directory, old, new):
    for path in directory.glob("*.csv"):
        path.write_text(path.read_text().replace(old, new))


def test_no_directory_is_created_when_nothing_is_rejected(tmp_path):
    loaded = ingest_text(tmp_path / "games.csv", "id\na\n", rejects_directory=tmp_path / "rejects")
    assert loaded.report.set_aside is None and not (tmp_path / "rejects").exists()


def test_corrected_rows_load_like_valid_originals_and_formulas_are_escaped(tmp_path):
    content = "player,type,time,text,value\n=cmd(),x,BAD,'quoted,-5\n@b,x,BAD,+1,\n-c,x,BAD,a,1,EXTRA\n"
    loaded = ingest_text(tmp_path / "events.csv", content, rejects_directory=tmp_path / "rejects")
    directory = loaded.report.set_aside
    assert [cell for cell in read_csv_cells(directory) if cell.startswith(("=", "+", "-", "@"))] == ["-5"]
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert [cause for _, cause in loaded.causes if cause in read_csv_cells(directory)] == [
        cause for _, cause in loaded.causes
    ]
    replace_in_csv_files(directory, "BAD", "2024-01-01")
    replace_in_csv_files(directory, ',"EXTRA"', "")
    expected_load = ingest_text(tmp_path / "events.csv", content.replace("BAD", "2024-01-01").replace(",EXTRA", ""))
    assert sorted(ingest_paths(directory).get_rows(), key=str) == sorted(expected_load.get_rows(), key=str) != []


def test_rows_rejected_before_and_after_a_loader_load_again_with_it(tmp_path):
    valid_record = '{"player":"7","title":"Moss","action":"play","hours":2}'
    messages = (
        Message(valid_record.replace("2", "-2"), 1),
        Message(valid_record.replace("7", "8").replace("}", ",}"), 2),
    )
    directory = ingest_records(*messages, loader="steam-200k", rejects_directory=tmp_path).report.set_aside
    replace_in_csv_files(directory, '"-2"', '"2"')
    replace_in_csv_files(directory, ",}", "}")
    reloaded = ingest_paths(directory, loader="steam-200k")
    assert (sorted(reloaded.get_column("player")), reloaded.get_column("value"), reloaded.causes) == (
        ["7", "8"],
        [2, 2],
        [],
    )
    with pytest.raises(InputError, match="name that loader"):
        ingest_paths(directory)


def test_a_rejected_number_keeps_the_decimal_mark_of_its_file(tmp_path):
    loaded = ingest_text(
        tmp_path / "games.csv", "id;price;hidden\na;2.000;BAD\nb;1,5;no\n", rejects_directory=tmp_path / "rejects"
    )
    replace_in_csv_files(loaded.report.set_aside, "BAD", "no")
    assert ingest_paths(loaded.report.set_aside).get_column("price", "games") == [2000]


def test_loading_a_directory_skips_the_rejects_directory_inside_it(tmp_path):
    (tmp_path / "games.csv").write_text("id,price\na,-1\n")
    assert [ingest_paths(tmp_path, rejects_directory=tmp_path / "rejects").report.total.rejected for _ in range(2)] == [
        1,
        1,
    ]


def test_the_report_lists_the_first_rejections_and_the_directory_has_all(tmp_path):
    loaded = ingest_text(
        tmp_path / "games.csv", "id,price\n" + "a,cheap\n" * 300, rejects_directory=tmp_path / "rejects"
    )
    assert ([line for line, _ in loaded.causes], loaded.report.total.rejected) == (list(range(2, 102)), 300)
    assert read_csv_cells(loaded.report.set_aside).count("cheap") == 300


def test_erasure_removes_a_players_rows_of_every_kind_and_no_others(tmp_path):
    rejects_directory = tmp_path / "rejects"
    ingest_text(
        tmp_path / "events.csv",
        "player,type,value\n=Zoë,x,a\n=Zoë2,x,a\nb,x,=Zoë\n=Zoë,x\n",
        rejects_directory=rejects_directory,
    )
    ingest_text(tmp_path / "players.csv", "id;age\n=Zoë;-1,5\n", rejects_directory=rejects_directory)
    ingest_text(tmp_path / "games.csv", "id,price\n=Zoë,-1\n", rejects_directory=rejects_directory)
    ingest_records('{"player":"=Zo\\u00eb",', '{"player":"=Zo\\u00ebl",', rejects_directory=rejects_directory)
    assert (
        erase_rejected_rows(rejects_directory, "=Zoë"),
        erase_rejected_rows(rejects_directory, "=Zoë"),
        erase_rejected_rows(tmp_path / "none", "=Zoë"),
    ) == (4, 0, 0)
    cells = read_csv_cells(rejects_directory)
    assert (cells.count("'=Zoë"), cells.count("'=Zoë2"), sum("u00eb" in cell for cell in cells)) == (2, 1, 1)
    assert not list(rejects_directory.glob("*/players*"))

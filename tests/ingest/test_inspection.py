"""Loads that stop before anything is written, and what their errors say."""

import re
import shlex

import pytest

from graphrec.errors import InputError
from graphrec.ingest import ColumnOptions, IngestSink, Loader, load_files
from graphrec.ingest.readers import text
from tests.ingest.recording_writer import ingest_paths


def get_load_error(directory, files, **options):
    for name, content in files.items():
        (directory / name).write_text(content)
    sink = IngestSink(lambda batch: pytest.fail("written"), has_events=lambda: False)
    with pytest.raises(InputError) as error:
        load_files([directory], sink, loader=Loader(), options=ColumnOptions.from_arguments(**options))
    return str(error.value)


def test_columns_that_differ_late_in_a_file_stop_the_load_and_each_printed_flag_settles_it(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK_BYTES", 64)
    content = "User ID,customerId,item,type\n" + "a,a,moss,view\n" * 20 + "b,c,moss,view\n"
    message = get_load_error(tmp_path, {"log.csv": content, "games.csv": "id\nmoss\n"})
    last_players = []
    for flag in re.findall(r"--map (?:'.+?'|\S+)", message):
        options = ColumnOptions.from_arguments(renames=dict([shlex.split(flag)[1].split("=")]))
        last_players.append(ingest_paths(tmp_path, options=options).get_column("player")[-1])
    assert sorted(last_players) == ["b", "c"]


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"a.csv": "user,item\nann,moss\n"}, "--set type=purchase"),
        ({"a.csv": "who,item,action\nann,moss,buy\n"}, "--map COLUMN=player"),
        ({"a.csv": "user,thing,type\nann,moss,buy\n"}, "no row is about an item. The columns are user, thing, type"),
        ({"a.csv": "user,thing,timestamp\nann,moss,1\n"}, "--map COLUMN=item"),
        ({"a.csv": "user,item,type\nann,moss,4\n"}, "The types 4 are only game context"),
        ({"a.csv": "user,game,game_id,type\nann,Moss,1,buy\n"}, "--map game_id=game"),
        ({"a.csv": "user,game,type,item_name\nann,moss,buy,Lamp\nann,moss,buy,Rope\n"}, "--map item_name=prop"),
        ({"a.csv": "user,game,sku,type\nann,moss,1,buy\n", "items.csv": "sku,title\n1,Lamp\n"}, "--set game=ID"),
        ({"a.csv": "", "b.csv": "id,name\n"}, "b.csv are empty"),
        ({"games.json": "{'id': '1', 'name': 'Moss'}\n"}, "it is not JSON"),
    ],
)
def test_a_load_that_would_be_misread_or_teach_nothing_says_why(tmp_path, files, expected_message):
    assert expected_message in get_load_error(tmp_path, files)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"renames": {"titel": "name"}}, "--map titel=name cannot be used: there is no column titel"),
        ({"separators": {"genres": "/"}}, "there is no column genres"),
        ({"constants": {"type": "purchase"}}, "no table here has that column"),
        ({"renames": {"a": "name", "b": "name"}}, "the columns a and b would both be named name"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(tmp_path, options, expected_message):
    assert expected_message in get_load_error(tmp_path, {"games.csv": "id,a,b\n1,2,3\n"}, **options)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("refNo,label,kinds\n1,Secret,A|B|C|D|E\n2,Secret,A|B|C\n", "refNo, label, kinds"),
        ("Report\n\nref;label\n1;Secret, a, b, c\n2;Secret\n", "ref, label"),
        ("7,Secret,purchase,1\n8,Secret,play,2\n", "it has no header"),
        ("secret,moss,buy\nbob,moss,buy\n", "it has no header"),
    ],
)
def test_an_error_quotes_the_header_and_never_a_data_row(tmp_path, content, expected_message):
    message = get_load_error(tmp_path, {"a.csv": content}).removeprefix(str(tmp_path))
    assert expected_message in message and "secret" not in message.lower()

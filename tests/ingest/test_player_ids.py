import pandas as pd
import pytest

from graphrec import InputError
from graphrec.ingest.player_ids import read_player_ids, remove_id_formatting


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.txt", b"# Spring mailing\n007\n\np2\n007"),
        ("ids.txt", "007\r\np2\r\n".encode("utf-16")),
        ("ids.csv", b'\xef\xbb\xbf"Player"\r\n"007"\r\n"p2"\r\n'),
        ("events.csv", b"Spring mailing\n\nID;E-mail;User ID\n1;a@example.com;007\n2;b@example.com;\n3;;p2\n"),
        ("players.csv", b",id,username\n0,007,first\n1,p2,second\n"),
        ("ids.json", b'[\n  "007",\n  "p2"\n]'),
        ("ids.jsonl", b'{"userId": "007", "tags": ["a"]}\n{"userId": "p2"}\n'),
    ],
)
def test_ids_are_read_as_they_were_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_player_ids(tmp_path / name) == ["007", "p2"]


def test_the_only_column_of_a_parquet_file_holds_the_ids_whatever_its_name(tmp_path):
    pd.DataFrame({"recipient": [7, None, 12]}).to_parquet(tmp_path / "ids.parquet")
    assert read_player_ids(tmp_path / "ids.parquet") == ["7", "12"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no player id"),
        ("player\n", "has no player id"),
        ("name,email\na,b\n", r"ids.csv:1: .*names the column of ids"),
        ("user_id,customer_id\na,b\n", "customer_id, user_id; name it player"),
        ("player,email\na,b\nc\n", "ids.csv:3: the row should have 2 cells"),
        ("player\n7.65612E+16\n", "ids.csv:2: .* rounded"),
        (None, "No such file"),
    ],
)
def test_a_file_that_does_not_give_every_id_is_refused_with_the_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "ids.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_player_ids(tmp_path / "ids.csv")


def test_formatting_is_removed_from_an_id():
    assert list(map(remove_id_formatting, [" p1\t", "'-Mx3k", "12.0", "1.05", "007"])) == [
        "p1",
        "-Mx3k",
        "12",
        "1.05",
        "007",
    ]

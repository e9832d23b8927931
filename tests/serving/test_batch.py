import csv
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

from graphrec import InputError
from graphrec.store import reads
from tests.support.homes import run_command

NOW = datetime(2025, 6, 1, tzinfo=UTC)


def test_only_the_selected_players_are_read_and_an_erased_one_gets_no_list(store, monkeypatch, caplog):
    store.erase("q2")
    read_ids = []
    read_players = reads.read_players
    monkeypatch.setattr(reads, "read_players", lambda graph, ids: read_ids.extend(ids) or read_players(graph, ids))
    table = store.recommend_all(players=["q1", "new", "q2 ", " p", "q1", "q1 "], n=1)
    assert table.column_names == ["player", "rank", "item", "score"]
    assert table["player"].to_pylist() == sorted(read_ids) == ["new", "p", "q1"]
    assert "new player's list: 1 of 4, such as 'new'" in caplog.text
    assert "no list: 1 of 4" in caplog.text
    assert len(store.recommend_all(players=[])) == len(store.recommend_all(players=["q2"])) == 0
    with pytest.raises(InputError, match=r"None of the selected ids, such as 'p@example\.com'"):
        store.recommend_all(players=["p@example.com"])


def test_chosen_columns_follow_the_default_ones_and_no_csv_cell_is_a_formula(store, tmp_path):
    (tmp_path / "ids.txt").write_text("p\n")
    for name in ("lists.csv", "lists.parquet") * 2:  # The second round overwrites the first.
        options = ["--columns", "name,price,reasons", "--columns", "genre,score", "--properties", "rank"]
        run_command(
            store, "recommend", "--all", "--players-file", tmp_path / "ids.txt", *options, "--out", tmp_path / name
        )
    with (tmp_path / "lists.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["player", "rank", "item", "score", "name", "price", "reasons", "genre", "properties.rank"]
    assert [[row[4], row[5], row[7], row[8]] for row in rows] == [
        ["First", "10", "Naval; Strategy", ""],
        ['\'=HYPERLINK("x")', "20", "Farming", ""],
        ["<b>Third</b> & co", "", "", "7"],
    ]
    assert [row[6] for row in rows] == [offer.reasons[0] for offer in store.recommend("p").items]
    table = pq.read_table(tmp_path / "lists.parquet")
    assert (table["name"][1].as_py(), table["genre"][0].as_py()) == ('=HYPERLINK("x")', ["Naval", "Strategy"])


def test_a_batch_takes_a_profile_and_names_what_it_cannot_use(store, tmp_path):
    table = store.recommend_all(players=["p"], profile={"age": 30, "platform": "Linux"})
    assert table["item"].to_pylist() == ["first", "second", "adult"]
    for options, message in [
        ({"columns": ["name", "colour"]}, "no property 'colour'"),
        ({"liked": ["first"]}, "liked"),
        ({"profile": {"tier": "gold"}}, "'tier'"),
        ({"players": [7]}, "write '7'"),
    ]:
        with pytest.raises(InputError, match=message):
            store.recommend_all(out=tmp_path / "lists.csv", **options)
    assert not list(tmp_path.glob("*.csv"))


@pytest.mark.parametrize("game", [None, "emberwatch"])
def test_every_column_has_the_value_of_the_players_own_list(studio, game):
    columns = ["strategy", "name", "price", "currency", "reasons", "popup"]
    rows = studio.recommend_all(game=game, players=["p0007", "p0001"], columns=columns, now=NOW).to_pylist()
    offers = [offer for player in ("p0001", "p0007") for offer in studio.recommend(player, game=game, now=NOW).items]
    assert [[row[name] for name in ("item", *columns)] for row in rows] == [
        [offer.id, offer.strategy, offer.name, offer.price, offer.currency, list(offer.reasons), offer.popup]
        for offer in offers
    ]

import pytest

from tests.ingest.recording_writer import ingest_records, ingest_text


def get_filled_values(loaded):
    values = {}
    for batch in loaded.batches:
        for row in batch.rows.to_pylist() if batch.fills_missing else ():
            values.setdefault((row.pop("game", None), row.pop("id")), {}).update(row)
    return values


def test_each_item_gets_its_most_frequent_valid_name_and_price(tmp_path):
    rows = ["moss,lamp,Lamp,5,Moss", "moss,lamp,Lamp,5,Moss", "moss,lamp,Lmp,9,Moss", 'fern,,"1,942",soon,']
    content = "user,type,game,sku,item_name,price_usd,game_title\n" + "".join(f"ann,buy,{row}\n" for row in rows)
    assert get_filled_values(ingest_text(tmp_path / "a.csv", content)) == {
        ("moss", "lamp"): {"name": "Lamp", "price": 5, "currency": "USD"},
        (None, "moss"): {"name": "Moss"},
        (None, "fern"): {"name": "1,942"},
    }


@pytest.mark.parametrize(
    "content",
    [
        "user,item,rating,title\nann,moss,5,Great\nbob,moss,1,Awful\n",
        "user,item,rating,title,text\nann,moss,5,Great,I liked it\n",
        "user,item,type,name\nann,moss,buy,Ann\nann,fern,buy,Ann\n",
        "user,game,type,name,price\nann,moss,boss_killed,Dragon,5\n",
    ],
)
def test_a_column_that_is_not_about_the_item_fills_nothing(tmp_path, content):
    assert get_filled_values(ingest_text(tmp_path / "a.csv", content)) == {}


def test_a_topic_fills_the_catalogue_and_a_request_does_not():
    record = {"player": "ann", "type": "purchase", "game": "moss", "title": "Moss", "origin": {"page": 1}}
    assert get_filled_values(ingest_records(record)) == {(None, "moss"): {"name": "Moss"}}
    assert get_filled_values(ingest_records(record, received_time=1)) == {}

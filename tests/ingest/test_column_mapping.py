"""Exports under other systems' column names, and the options that settle what names cannot."""

import json

import pandas as pd
import pytest

from graphrec.errors import InputError
from graphrec.ingest import ColumnOptions, GrowingFile, IngestSink, Loader
from tests.ingest.recording_writer import RecordingWriter, ingest_frame, ingest_paths, ingest_records, ingest_text

NEW_YEAR = 1_767_225_600_000_000
PURCHASE = {"player": "ann", "type": "purchase", "game": "moss"}
REVIEW = PURCHASE | {"type": "review"}


def build_options(table=None, map=None, set=None, split=None):
    return ColumnOptions.from_arguments(table, map, set, split)


@pytest.fixture
def load(tmp_path):
    def load_text(name, content, **options):
        return ingest_text(tmp_path / name, content, options=build_options(**options))

    return load_text


@pytest.mark.parametrize(
    "header",
    [
        "user_id,item_id,event_type,timestamp",
        "userId,movieId,eventType,createdAt",
        "USER_ID,APP_ID,ACTION,EVENT_TIME",
        "Customer ID,Product ID,Event Name,Order Date",
        "user_id:token,item_id:token,type:token,timestamp:float",
    ],
)
def test_usual_names_in_any_style_give_the_event_and_id_of_graphrecs_own(load, header):
    row = "\nann,moss,purchase,1767225600\n"
    loaded = load("export.csv", header + row)
    assert loaded.get_non_null_fields() == [PURCHASE | {"time": NEW_YEAR}]
    assert loaded.get_rows() == load("events.csv", "player,game,type,time" + row).get_rows()


@pytest.mark.parametrize("record_count", [1, 40])
def test_csv_json_frames_and_requests_give_the_same_events(load, record_count):
    record = {"userId": "ann", "itemId": 7, "stars": 4, "timestamp": 1767225600, "device": "deck"}
    records = [record] * record_count
    expected = load("a.csv", pd.DataFrame(records).to_csv(index=False)).get_rows()
    assert expected[0]["value"] == 4 and expected[0]["attributes"] == {"device": "deck"}
    assert load("a.jsonl", "\n".join(map(json.dumps, records))).get_rows() == expected
    assert ingest_frame(pd.DataFrame(records), None).get_rows() == expected
    assert ingest_records(*records).get_rows() == expected


def test_a_row_with_neither_a_type_nor_a_rating_is_rejected(load):
    loaded = load("ratings.csv", "user,item,rating\nann,moss,\nbob,moss,2\n")
    assert loaded.causes == [(2, "the row has neither a type nor a rating")] and loaded.get_column("value") == [2]


def test_an_item_is_a_prop_in_a_row_with_a_game_and_otherwise_a_game(load):
    loaded = load("events.csv", "player,type,game,item_id\nann,purchase,moss,lamp\nann,purchase,,moss\n")
    assert loaded.get_non_null_fields() == [PURCHASE | {"prop": "lamp"}, PURCHASE]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "user,item,rating\nann,moss,1", REVIEW | {"value": 1}),
        ("a.csv", "player,type,game,rating\nann,review,moss,1", REVIEW | {"value": 1}),
        ("a.csv", "user,app_id,is_recommended,hours\nann,moss,false,3", REVIEW | {"value": 0}),
        ("a.csv", "user,game_name,hours\nann,moss,3", PURCHASE | {"type": "playtime", "value": 3}),
        ("a.csv", "user,item,playtime_forever\nann,moss,90", PURCHASE | {"type": "playtime", "value": 1.5}),
        ("a.csv", "user;item;minutes\nann;moss;1.201,5", PURCHASE | {"type": "playtime", "value": 20.025}),
        ("purchases.csv", "user,item,rating\nann,moss,N/A", PURCHASE),
        ("Purchases 2026.csv", "user,item\nann,moss", PURCHASE),
        ("order_details.csv", "user,item\nann,moss", PURCHASE),
        ("wishlist.csv", "user,item\nann,moss", PURCHASE | {"type": "favourite"}),
        ("a.csv", "user,item,qty,total_price\nann,moss,2,9.5", PURCHASE | {"quantity": 2, "amount": 9.5}),
        ("orders.csv", "user,item,date,time\nann,moss,2026-01-01,00:00:01", PURCHASE | {"time": NEW_YEAR + 10**6}),
        ("games_owned.csv", "user_id,game_id\nann,moss", PURCHASE),
    ],
)
def test_a_row_gets_its_type_and_values_from_its_other_columns(load, name, content, expected):
    assert load(name, content).get_non_null_fields(without=("id", "attributes")) == [expected]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("player,type,game,user_id", "ann,purchase,moss,7"),
        ("player,type,game,prop,item_id", "ann,purchase,moss,lamp,7"),
        ("player,type,game,item_id", "ann,loot_dropped,moss,7"),
        ("player,type,game,rating", "ann,match_end,moss,7"),
        ("player,type,game,time,timestamp", "ann,purchase,moss,2026-01-01,7"),
        ("player,type,game,time,date", "ann,purchase,moss,2026-01-01 10:00,7"),
        ("player,type,game,event_id", "ann,purchase,moss,7"),
        ("player,type,game,title", "ann,purchase,moss,7"),
        ("player,type,game,price", "ann,purchase,moss,7"),
        ("player,type,game,total_price", "ann,ad_shown,moss,7"),
        ("player,type,game,currency_code", "ann,purchase,moss,7"),
        ("player,type,game,playtime", "ann,play,moss,7"),
    ],
)
def test_an_attribute_beside_graphrecs_own_columns_stays_one_and_keeps_the_event_id(load, header, row):
    *names, attribute = header.split(",")
    record = dict(zip(names, row.split(","), strict=False)) | {"attributes": {attribute: 7}}
    loaded = load("events.csv", f"{header}\n{row}\n")
    assert loaded.get_column("attributes") == [{attribute: 7}]
    assert loaded.get_rows() == ingest_records(record).get_rows()


@pytest.mark.parametrize(
    ("name", "header", "expected_table"),
    [
        ("movies.csv", "movieId,title,genres", "games"),
        ("item-meta.csv", "ITEM_ID,GENRE,YEAR", "games"),
        ("export.csv", "id,title,colour", "games"),
        ("games.csv", "steam_id,name,price", "games"),
        ("shop.csv", "item_id,game_id,name", "props"),
        ("shop.csv", "id,game_id,name", "props"),
        ("users.csv", "user_id,products,reviews", "players"),
        ("export.csv", "customer_id,gender,age", "players"),
        ("players.csv", "player_id,title,level", "players"),
        ("data.user", "user_id:token,job:token,zip:token", "players"),
        ("orders.csv", "id,user_id,product_id", "events"),
        ("games_reviews.csv", "user_id,game_id,rating", "events"),
    ],
)
def test_the_table_follows_from_the_columns_and_the_file_name(load, name, header, expected_table):
    assert list(load(name, f"{header}\n1,2,3\n").report.tables) == [expected_table]


def test_catalogue_columns_are_ranked_and_restrictions_are_not_tags(load):
    header = "app_id,app_name,title,price_original,price_final,minimum_age,isHidden,short_description"
    loaded = load("games.csv", f"{header}\n1,Moss,Moss!,20,10,16,true,Green.\n2,,Fern,5,5,,,\n")
    expected = {"id": "1", "name": "Moss", "price": 10, "min_age": 16, "hidden": True, "description": "Green."}
    assert loaded.get_non_null_fields("games", without=("price_original",))[0] == expected
    assert loaded.get_column("name", "games") == ["Moss", "Fern"]
    assert {"title", "price_final", "minimum_age"} <= set(loaded.batches[0].renamed_columns)


def test_recbole_files_are_found_and_only_their_lists_are_split(tmp_path):
    (tmp_path / "a.item").write_text("item_id:token\tmovie_title:token_seq\tclass:token_seq\n1\tOld Moss\tFarm Kids\n")
    (tmp_path / "a.inter").write_text("user_id:token\titem_id:token\trating:float\nann\t1\t3\n")
    loaded = ingest_paths(tmp_path)
    assert loaded.get_rows("games") == [{"id": "1", "name": "Old Moss", "class": ["Farm", "Kids"]}]
    assert loaded.get_non_null_fields() == [REVIEW | {"game": "1", "value": 3}]


def test_equal_candidates_that_never_disagree_are_one_column(load):
    header = "user_id,customer_id,item,type,timestamp,datetime"
    loaded = load("a.csv", f"{header}\nann,ann,moss,purchase,1767225600,2026-01-01\n,ann,moss,purchase,,2026-01-01\n")
    assert loaded.get_non_null_fields() == [PURCHASE | {"time": NEW_YEAR}] * 2


def test_a_record_is_read_by_its_own_keys_and_competing_ones_reject_only_it():
    records = [PURCHASE | {"user_id": 7}, {"user_id": "bob", "type": "view", "item": "fern"}] * 20
    loaded = ingest_records(*records, {"user_id": "a", "account_id": "b", "type": "view"})
    assert sorted(set(loaded.get_column("player"))) == ["ann", "bob"]
    assert set(loaded.get_column("id")) >= {ingest_records(record).get_column("id")[0] for record in records[:2]}
    ((line, cause),) = loaded.causes
    assert line == 40 and "--map user_id=player" in cause


def test_options_outrank_names(load):
    content = "player,who,type,verb,what,notes\nx,ann,dlc,purchase,lamp,secret\n"
    loaded = load(
        "a.csv", content, map={"Who": "user_id", "verb": "type", "what": "item", "notes": ""}, set={"game": 7}
    )
    attributes = {"source_player": "x", "source_type": "dlc"}
    assert loaded.get_non_null_fields() == [PURCHASE | {"game": "7", "prop": "lamp", "attributes": attributes}]


def test_a_constant_goes_only_to_the_tables_that_have_its_column(tmp_path):
    files = {"items.csv": "sku,title\nlamp,Lamp", "users.csv": "user_id,age\nann,30", "log.csv": "user,sku\nann,lamp"}
    for name, content in (files | {"games.csv": "app_id,title\nmoss,Moss"}).items():
        (tmp_path / name).write_text(content)
    loaded = ingest_paths(tmp_path, options=build_options(set={"game": "moss", "type": "purchase"}))
    assert loaded.get_rows("games") == [{"id": "moss", "name": "Moss"}]
    assert loaded.get_rows("props") == [{"id": "lamp", "name": "Lamp", "game": "moss"}]
    assert loaded.get_rows("players") == [{"id": "ann", "age": 30}]
    assert loaded.get_non_null_fields() == [PURCHASE | {"prop": "lamp"}]


def test_split_cuts_only_at_its_separator_and_repeats_an_event_for_each_item(load):
    loaded = load("a.csv", 'ref,genre\n1,"Run, Jump / Farm"\n', table="games", map={"ref": "id"}, split={"genre": "/"})
    assert loaded.get_column("genre", "games") == [["Run, Jump", "Farm"]]
    assert load("orders.csv", "user,sku\nann,a b\n", split={"sku": " "}).get_column("game") == ["a", "b"]


def test_options_supply_a_loaders_columns(tmp_path):
    (sql := tmp_path / "a.sql").write_text("-- columns: a, b\n-- table: events\nSELECT a player, b AS type FROM source")
    options = build_options(map={"who": "a"}, set={"b": "jump"})
    loaded = ingest_text(tmp_path / "a.csv", "who,x\nann,1\n", loader=sql, options=options)
    assert loaded.get_non_null_fields() == [{"player": "ann", "type": "jump"}]
    with pytest.raises(InputError, match="has no column game, only a, b"):
        ingest_paths(tmp_path / "a.csv", loader=sql, options=build_options(set={"game": "moss"}))


def test_corrected_rejects_load_with_the_same_options_as_the_original_would(tmp_path):
    options = build_options(map={"who": "player"}, set={"game": "moss"})
    content = "who,user_id,sku,stars,timestamp\nann,7,lamp,4,BAD\nbob,8,rope,2,2026-01-01,EXTRA\n"
    rejected = ingest_text(tmp_path / "a.csv", content, options=options, rejects_directory=tmp_path / "rejects")
    for path in rejected.report.set_aside.glob("*.csv"):
        path.write_text(path.read_text().replace("BAD", "2026-01-01").replace(',"EXTRA"', ""))
    expected = ingest_text(
        tmp_path / "a.csv", content.replace("BAD", "2026-01-01").replace(",EXTRA", ""), options=options
    )
    reloaded = ingest_paths(rejected.report.set_aside, options=options)
    assert sorted(reloaded.get_rows(), key=str) == expected.get_rows() and len(expected.get_rows()) == 2


def test_an_unreadable_catalogue_row_withholds_its_item_under_any_id_name(load):
    loaded = load("games.csv", "title,AppID\nMoss,1\nFern,2,extra\n")
    assert [key.id for batch in loaded.batches for key in batch.rejected_items] == ["2"]


def test_a_growing_export_gets_the_ids_of_the_whole_file(tmp_path):
    path, writer = tmp_path / "ratings.csv", RecordingWriter()
    file = GrowingFile(path, Loader())
    for row_count in (1, 3):
        path.write_text("userId,movieId,rating\n" + "ann,moss,4\n" * row_count)
        list(file.load_new_rows(IngestSink(writer)))
    assert writer.get_rows() == ingest_paths(path).get_rows() and len(writer.get_rows()) == 3


def test_json_records_without_a_value_are_skipped(load):
    loaded = load("games.jsonl", '{"id": NaN, "hidden": null}\n{"id": "moss"}\n')
    assert (loaded.get_rows("games"), loaded.causes) == ([{"id": "moss"}], [])

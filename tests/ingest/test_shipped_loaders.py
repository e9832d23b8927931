"""The analytics records here are synthetic, in the shapes that each service documents."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphrec.domain.event_types import ITEM_TYPES
from graphrec.ingest import Loader
from tests.ingest.recording_writer import ingest_paths, ingest_records, ingest_text

NOON = 1_704_110_400_000_000


@pytest.mark.parametrize("name", Loader.list_shipped_names())
def test_every_shipped_loader_is_found_by_its_name(name):
    assert Loader.from_name(name).name == name


def test_steam_200k_needs_no_header_and_reads_play_as_total_hours(tmp_path):
    text = '7,"Far, Far ™",purchase,1.0,0\n7,"Far, Far ™",play,2.5,0\n8,"Far, Far ™ ",purchase,1.0,0\n'
    loaded = ingest_text(tmp_path / "s.csv", text, loader="steam-200k")
    assert loaded.get_non_null_fields() == [
        {"player": "7", "type": "purchase", "game": "Far, Far ™"},
        {"player": "7", "type": "playtime", "game": "Far, Far ™", "value": 2.5},
        {"player": "8", "type": "purchase", "game": "Far, Far ™ "},
    ]
    assert loaded.get_column("id", "games") == ["Far, Far ™", "Far, Far ™ "]
    assert loaded.get_column("match_key", "games") == ["farfar", "farfar"]


def test_steam_200k_may_have_spaces_after_its_commas_and_decomposed_accents(tmp_path):
    loaded = ingest_text(tmp_path / "s.csv", '7, "Cafe\u0301, Two", play, 2.5, 0\n', loader="steam-200k")
    assert (loaded.get_column("value"), loaded.get_column("match_key", "games")) == ([2.5], ["caf\u00e9two"])


def test_a_header_that_someone_added_to_steam_200k_does_not_become_a_player(tmp_path):
    loaded = ingest_text(tmp_path / "s.csv", "user,game,behaviour,n,x\n7,Moss,play,2,0\n", loader="steam-200k")
    assert (loaded.get_column("player"), loaded.get_column("id", "games")) == (["7"], ["Moss"])
    assert loaded.causes == [(1, "the action is neither purchase nor play")]


def test_steam_store_omits_owners_and_ratings():
    app = {"appid": 10, "name": "FAR: far", "developer": "A;B", "publisher": "C", "platforms": "windows;Mac"}
    app |= {"required_age": 16, "categories": "Co-op", "genres": "Action", "steamspy_tags": "FPS", "price": 7.19}
    loaded = ingest_records(
        app | {"owners": "0-20000", "positive_ratings": 9, "release_date": "2024-01-01"}, loader="steam-store"
    )
    [game] = loaded.get_rows("games")
    assert game.pop("release_date")["date"] == "2024-01-01"
    assert [game] == [
        {"id": "10", "name": "FAR: far", "match_key": "farfar", "price": 7.19, "currency": "GBP", "min_age": 16}
        | {"platforms": ["windows", "mac"], "developer": ["A", "B"], "publisher": ["C"], "category": ["Action"]}
        | {"features": ["Co-op"], "tags": ["FPS"]}
    ]


def test_tianchi_hours_are_chinese_and_its_geohashes_stay_text(tmp_path):
    text = "user_id,item_id,behavior_type,user_geohash,item_category,time\n1,5,4,9abc0ol,62,2024-01-01 20\n1,5,9,,62,\n"
    loaded = ingest_text(tmp_path / "t.csv", text, loader="tianchi")
    attributes = {"attributes": {"geohash": "9abc0ol"}}
    assert loaded.get_non_null_fields() == [{"player": "1", "type": "purchase", "time": NOON, "game": "5"} | attributes]
    assert loaded.get_rows("games") == [{"id": "5", "category": ["62"]}]
    assert loaded.get_rows("players") == [{"id": "1"} | attributes]
    assert loaded.causes == [(3, "behavior_type is not 1, 2, 3 or 4")]


def make_ga4_event(name, items=(), **params):
    value_fields = {str: "string_value", int: "int_value", float: "double_value"}
    event_params = [
        {"key": key, "value": {value_fields[type(value)]: str(value) if isinstance(value, int) else value}}
        for key, value in params.items()
    ]
    return {"event_name": name, "event_timestamp": str(NOON), "user_pseudo_id": "p", "platform": "IOS"} | {
        "app_info": {"id": "com.moss"},
        "event_params": event_params,
        "items": list(items),
    }


COMMON_GA4_FIELDS = {"player": "p", "time": NOON, "game": "com.moss"}


def test_ga4_parameters_become_attributes_without_the_bookkeeping():
    loaded = ingest_records(
        make_ga4_event("level_up", level=7, character="mage", ga_session_id=123, speed=1.5), loader="ga4"
    )
    assert loaded.get_non_null_fields() == [
        COMMON_GA4_FIELDS | {"type": "level_up", "subject": "mage", "attributes": {"level": 7, "speed": 1.5}}
    ]
    assert loaded.get_non_null_fields("players", without=()) == [{"id": "p", "platform": "ios"}]


def test_ga4_gives_each_item_of_a_purchase_its_own_event():
    items = [
        {"item_id": "axe", "price": 1.1, "quantity": "3"},
        {"item_id": "(not set)", "item_name": "bow", "price": 2.0},
    ]
    loaded = ingest_records(
        make_ga4_event("purchase", [*items, items[0]], transaction_id="T1", currency="EUR", value=8.6), loader="ga4"
    )
    assert [(row["id"], row["prop"], row["quantity"], row["amount"], row["currency"]) for row in loaded.get_rows()] == [
        ("T1/axe", "axe", 3, 3.3, "EUR"),
        ("T1/bow", "bow", None, 2.0, "EUR"),
        ("T1/axe/2", "axe", 3, 3.3, "EUR"),
    ]


def test_ga4_store_purchases_are_not_priced_in_millionths():
    event = make_ga4_event(
        "in_app_purchase", product_id="gems", price=4_990_000, value=4_990_000, currency="EUR", quantity=1
    )
    assert ingest_records(event | {"event_value_in_usd": 5.4}, loader="ga4").get_non_null_fields() == [
        COMMON_GA4_FIELDS | {"type": "purchase", "prop": "gems", "quantity": 1, "amount": 5.4, "currency": "USD"}
    ]


@pytest.mark.parametrize("name", ["app_store_subscription_renew", "app_store_subscription_convert"])
def test_ga4_subscription_payments_are_purchases(name):
    event = make_ga4_event(name, product_id="vip", value=9_990_000, currency="USD") | {"event_value_in_usd": 9.99}
    assert ingest_records(event, loader="ga4").get_non_null_fields() == [
        COMMON_GA4_FIELDS | {"type": "purchase", "prop": "vip", "amount": 9.99, "currency": "USD"}
    ]


def test_ga4_unvalidated_purchases_and_free_trials_pay_nothing():
    loaded = ingest_records(
        make_ga4_event("in_app_purchase", product_id="gems", value=4_990_000, validated=0) | {"event_value_in_usd": 5},
        make_ga4_event("in_app_purchase", product_id="vip", price=9_990_000, validated=1, free_trial=1),
        loader="ga4",
    )
    assert [(row["type"], row["prop"], row["amount"], row["value"]) for row in loaded.get_rows()] == [
        ("acquire", "gems", None, None),
        ("purchase", "vip", 0, None),
    ]


def test_ga4_players_get_their_latest_country_and_user_properties():
    def make_event(seconds, country, tier):
        properties = [{"key": key, "value": {"string_value": tier}} for key in ("tier", "_ltv_USD", "firebase_exp_1")]
        fields = {"event_timestamp": NOON + seconds, "geo": {"country": country}, "user_properties": properties}
        return make_ga4_event("login") | fields

    events = [make_event(2, "(not set)", "gold"), make_event(1, "South Korea", "silver"), make_event(0, "Japan", "tin")]
    assert ingest_records(*events, loader="ga4").get_rows("players") == [
        {"id": "p", "platform": "ios", "country": "KR", "attributes": {"tier": "gold"}}
    ]


def test_an_analytics_event_with_a_usual_name_for_an_item_type_stays_context():
    names = ["like", "order", "watch"]
    assert ingest_records(*map(make_ga4_event, names), loader="ga4").get_column("type") == names


def test_ga4_spending_of_virtual_currency_is_a_purchase():
    event = make_ga4_event("spend_virtual_currency", item_name="axe", value=30, virtual_currency_name="Gems")
    assert ingest_records(event, loader="ga4").get_non_null_fields() == [
        COMMON_GA4_FIELDS | {"type": "purchase", "prop": "axe", "amount": 30, "currency": "GEMS"}
    ]


def test_an_analytics_event_without_an_item_is_never_about_the_game_itself():
    names = sorted(ITEM_TYPES)
    assert ingest_records(*map(make_ga4_event, names), loader="ga4").get_column("type") == [
        f"{name}_event" for name in names
    ]


def test_ga4_gives_the_same_events_from_parquet_and_from_json(tmp_path):
    def convert_to_parquet_types(event):
        value = dict.fromkeys(["string_value", "int_value", "double_value"])
        params = [{"key": param["key"], "value": value | param["value"]} for param in event["event_params"]]
        return event | {"event_timestamp": NOON, "event_params": params}

    events = [
        make_ga4_event("search", search_term="axes"),
        make_ga4_event("view_item", [{"item_id": "axe"}], speed=2.0),
        make_ga4_event("first_open"),
    ]
    pq.write_table(pa.Table.from_pylist([convert_to_parquet_types(event) for event in events]), tmp_path / "e.parquet")
    as_json = ingest_text(tmp_path / "events_20240101", "\n".join(map(json.dumps, events)), loader="ga4")
    assert as_json.get_column("type") == ["search", "view", "install"]
    assert ingest_paths(tmp_path / "e.parquet", loader="ga4").get_rows() == as_json.get_rows()


def make_playfab_v1_event(name, **fields):
    envelope = {
        "EventName": name,
        "EventId": "e1",
        "EntityType": "player",
        "EntityId": "P1",
        "TitleId": "A1B2",
        "Source": "PlayFab",
    }
    return envelope | {"Timestamp": "2024-01-01T12:00:00.0000004Z"} | fields


def make_playfab_v2_event(name, **payload):
    return {"FullName": {"Name": name}, "Id": "e1", "Timestamp": "2024-01-01T12:00:00Z", "Payload": payload} | {
        "Entity": {"Type": "title_player_account", "Id": "other"},
        "EntityLineage": {"title": "A1B2", "master_player_account": "P1", "title_player_account": "other"},
    }


def make_playfab_export_row(event):
    name = event.get("EventName") or event["FullName"]["Name"]
    return {"Timestamp": "2024-01-01 12:00:00", "EventId": "e1", "FullName_Name": name, "Entity_Id": "other"} | {
        "EntityLineage_title": "A1B2",
        "EntityLineage_master_player_account": "P1",
        "EventData": json.dumps(event),
    }


PURCHASE_V1 = make_playfab_v1_event(
    "player_vc_item_purchased", PurchaseId="T1", ItemId="axe", Quantity=2, UnitPrice=15, CurrencyCode="GD"
)
PURCHASE_V2 = make_playfab_v2_event(
    "items_purchased", TransactionId="T1", ItemId="axe", Amount=2, SalePriceAmounts=[{"ItemId": "GD", "Amount": 15}]
)


@pytest.mark.parametrize(
    "event", [PURCHASE_V1, PURCHASE_V2, make_playfab_export_row(PURCHASE_V1), make_playfab_export_row(PURCHASE_V2)]
)
def test_playfab_reads_the_same_purchase_from_every_envelope(event):
    assert ingest_records(event, loader="playfab").get_non_null_fields(without=()) == [
        {"player": "P1", "id": "T1", "type": "purchase", "time": NOON, "game": "A1B2", "prop": "axe"}
        | {"quantity": 2, "amount": 30, "currency": "GD"}
    ]


def test_playfab_loads_holdings_and_balances_and_skips_events_without_a_player():
    loaded = ingest_records(
        make_playfab_v1_event("player_inventory_item_added", ItemId="potion", RemainingUses=5),
        make_playfab_v1_event("player_consumed_item", ItemId="potion", PreviousUsesRemaining=5, UsesRemaining=3),
        make_playfab_v1_event(
            "player_virtual_currency_balance_changed", VirtualCurrencyName="GD", VirtualCurrencyBalance=70
        ),
        make_playfab_v1_event("title_catalog_updated", EntityType="title"),
        make_playfab_v2_event("items_added", ItemId="axe", Amount=1),
        loader="playfab",
    )
    assert [(row["type"], row["prop"], row["quantity"], row["attributes"]) for row in loaded.get_rows()] == [
        ("inventory", "potion", 5, None),
        ("consume", "potion", 2, None),
        ("virtual_currency_balance_changed", None, None, {"balance_gd": 70}),
        ("acquire", "axe", 1, None),
    ]
    assert not loaded.causes


def test_one_transaction_has_one_id_in_ga4_and_in_playfab():
    order = make_playfab_v1_event(
        "player_realmoney_purchase", TransactionId="T1", OrderTotal=500, PurchasedProduct=["bow", "axe"]
    )
    in_playfab = ingest_records(order, loader="playfab")
    in_ga4 = ingest_records(
        make_ga4_event("purchase", [{"item_id": "axe"}, {"item_id": "bow"}], transaction_id="T1"), loader="ga4"
    )
    assert sorted(in_playfab.get_column("id")) == in_ga4.get_column("id") == ["T1/axe", "T1/bow"]
    assert in_playfab.get_column("amount") == [2.5, 2.5]


@pytest.mark.parametrize(
    ("loader", "record"),
    [
        ("ga4", make_ga4_event("purchase", transaction_id="T1", value=4.99, currency="USD")),
        ("playfab", make_playfab_v1_event("player_realmoney_purchase", TransactionId="T1", OrderTotal=499)),
    ],
)
def test_real_money_paid_for_no_item_is_a_top_up(loader, record):
    [event] = ingest_records(record, loader=loader).get_rows()
    assert [event[name] for name in ("type", "game", "amount", "currency")] == ["purchase", None, 4.99, "USD"]


def make_gameanalytics_event(category, **fields):
    data = {"category": category, "user_id": "p", "client_ts": NOON // 10**6, "platform": "android"} | fields
    return {"arrival_ts": NOON // 10**6 + 9, "country_code": "DK", "game_id": 77, "data": data}


def test_gameanalytics_amounts_are_cents_and_its_event_id_is_a_label():
    business_event = make_gameanalytics_event(
        "business", event_id="Packs:gold", amount=199, currency="USD", transaction_num=1
    )
    loaded = ingest_records(business_event, business_event, loader="gameanalytics")
    purchase = {"player": "p", "type": "purchase", "time": NOON, "game": "77", "prop": "gold"}
    assert loaded.get_non_null_fields() == [purchase | {"amount": 1.99, "currency": "USD"}] * 2
    assert len(set(loaded.get_column("id"))) == 2
    assert loaded.get_rows("players") == [{"id": "p", "country": "DK", "platform": "android"}]


def test_gameanalytics_reads_a_currency_without_cents_on_the_scale_that_gives_a_price():
    expected_prices = {
        ("JPY", 160): 160,
        ("JPY", 16_000): 160,
        ("JPY", 1200): 1200,
        ("KRW", 5500): 5500,
        ("KRW", 550_000): 5500,
        ("VND", 25_000): 25_000,
        ("CLP", 990): 990,
        ("EUR", 160): 1.6,
    }
    events = [
        make_gameanalytics_event("business", event_id="Packs:gold", currency=currency, amount=amount)
        for currency, amount in expected_prices
    ]
    assert ingest_records(*events, loader="gameanalytics").get_column("amount") == list(expected_prices.values())


def test_gameanalytics_categories_become_purchases_play_and_context():
    loaded = ingest_records(
        make_gameanalytics_event("resource", event_id="Sink:Gems:Armour:Iron", amount=-20),
        make_gameanalytics_event("progression", event_id="Fail:World1:Level2", score=40, custom_fields={"level": 3}),
        make_gameanalytics_event("design", event_id="Kill:Robot", client_ts=4_000_000_000),
        make_gameanalytics_event("session_end", length=1800),
        make_gameanalytics_event("error", message="oops"),
        loader="gameanalytics",
    )
    assert loaded.get_non_null_fields(without=("id", "player", "game")) == [
        {"type": "purchase", "time": NOON, "prop": "Iron", "amount": 20, "currency": "GEMS"},
        {"type": "progression_fail", "time": NOON, "subject": "World1:Level2", "value": 40, "attributes": {"level": 3}},
        {"type": "kill", "time": NOON + 9_000_000, "subject": "Robot"},
        {"type": "play", "time": NOON, "value": 0.5},
    ]


def test_the_real_steam_files_give_their_known_counts_and_join_by_title(data):
    owned = ingest_paths(data / "steam" / "steam-200k.csv", loader="steam-200k")
    store = ingest_paths(data / "steam" / "steam.csv", loader="steam-store")
    assert (owned.report.tables["games"].new, len(set(owned.get_column("player")))) == (5155, 12393)
    assert len(set(owned.get_column("id"))) == 200_000
    assert owned.report.total.rejected == store.report.total.rejected == 0
    store_keys = set(store.get_column("match_key", "games"))
    assert 0.6 < sum(key in store_keys for key in owned.get_column("match_key", "games")) / 5155 < 0.66

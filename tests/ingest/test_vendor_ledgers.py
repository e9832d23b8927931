"""What a player holds and has paid once analytics records are in the graph. The records are synthetic."""

import json
from hashlib import sha256
from itertools import count

import pytest

from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from tests.ingest.test_shipped_loaders import NOON, make_ga4_event, make_playfab_v1_event, make_playfab_v2_event
from tests.support.histories import read_all_histories

PROPS = [*map(Item, ("sword", "shield", "hat", "potion")), Item("starter", contains=("sword",))]
OTHER_ENTITY = {"Type": "title_player_account", "Id": "friend"}


@pytest.fixture
def load_files(engine, tmp_path):
    """A function that loads each list of records as a file of its own, and returns the total counts."""
    file_numbers = count()

    def load_record_lists(loader, *record_lists):
        paths = [tmp_path / f"export-{next(file_numbers)}.jsonl" for _ in record_lists]
        for path, records in zip(paths, record_lists, strict=True):
            path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return engine.load(*paths, loader=loader).total

    return load_record_lists


def read_ledger(graph, game):
    """Return the only player's counts by prop, and their net real-money spending on the props of `game`."""
    players = read_all_histories(graph).to_players(Items(PROPS, game=game), None)
    counts = zip(players.items.ids, players.holdings.toarray()[0].tolist(), strict=True)
    return {id: count for id, count in counts if count}, round(float(players.history.payments.revenue.sum()), 2)


def sequence_playfab_events(*events):
    """Return `events` with distinct ids, one second apart."""
    return [
        event | {"EventId" if "EventId" in event else "Id": f"e{index}", "Timestamp": f"2024-01-01T12:00:{index:02}Z"}
        for index, event in enumerate(events)
    ]


@pytest.mark.parametrize(
    ("refund_value", "expected"),
    [({}, ({"sword": 1}, 8)), ({"value": 14.0}, ({"sword": 1}, 8)), ({"value": 7.0}, ({"sword": 2, "potion": 2}, 15))],
    ids=["no value", "whole value", "half the value"],
)
def test_a_ga4_refund_undoes_its_transaction_from_an_earlier_file(load_files, graph, refund_value, expected):
    items = [{"item_id": "sword", "price": 10.0}, {"item_id": "potion", "price": 2.0, "quantity": "2"}]
    purchases = [
        make_ga4_event("purchase", items, transaction_id="1", currency="USD"),
        make_ga4_event("purchase", [{"item_id": "sword", "price": 8.0}], transaction_id="12", currency="USD"),
    ]
    refunds = [
        make_ga4_event("refund", transaction_id=id, currency="USD", **refund_value) | {"event_timestamp": NOON + 1}
        for id in ("1", "unknown")
    ]
    assert not load_files("ga4", refunds, purchases).rejected
    assert read_ledger(graph, "com.moss") == expected


@pytest.mark.parametrize("step", [1, -1], ids=["payment first", "delivery first"])
def test_a_playfab_marketplace_purchase_counts_once_until_it_is_clawed_back(load_files, graph, step):
    delivery = {"Marketplace": "GooglePlay", "MarketplaceTransactionId": "GPA.1", "StackId": "default", "Amount": 1}
    redemption = [
        make_playfab_v2_event(
            "marketplace_transaction_redeemed",
            Marketplace="GooglePlay",
            MarketplaceTransctionId="GPA.1",
            ItemId="starter",
            Amount=1,
            RealMoneyPrices={"USD": 499},
        ),
        *(make_playfab_v2_event("items_redeemed", ItemId=id, **delivery) for id in ("sword", "hat")),
    ]
    clawback = [
        make_playfab_v2_event("items_clawback_completed", ItemId=id, Balance=0, **delivery) for id in ("sword", "hat")
    ]
    events = sequence_playfab_events(*redemption[::step], *clawback)
    load_files("playfab", events[:3])
    assert read_ledger(graph, "A1B2") == ({"starter": 1, "sword": 1, "hat": 1}, 4.99)
    assert not load_files("playfab", events[3:]).rejected
    assert read_ledger(graph, "A1B2") == ({}, 0)


def test_playfab_holdings_follow_deletions_updates_and_transfers(load_files, graph):
    events = sequence_playfab_events(
        make_playfab_v2_event("items_added", ItemId="shield", StackId="1", Amount=1),
        make_playfab_v2_event("items_added", ItemId="shield", StackId="2", Amount=2),
        make_playfab_v2_event("items_deleted", ItemId="shield", StackId="1"),
        make_playfab_v2_event("items_updated", ItemId="potion", Amount=5),
        make_playfab_v2_event("items_updated", ItemId="potion", Expiration="2030-01-01"),
        make_playfab_v2_event("items_transferred", ItemId="potion", Amount=2, ReceivingEntity=OTHER_ENTITY),
        make_playfab_v2_event("items_transferred", ItemId="hat", Amount=1, GivingEntity=OTHER_ENTITY),
        make_playfab_v2_event("items_transferred", ItemId="hat", Amount=1, ReceivingCollectionId="bank"),
        make_playfab_v2_event("items_transferred", ItemId="hat", Amount=1, GivingCollectionId="default"),
        make_playfab_v2_event("items_added", ItemId="sword", Amount=1),
        make_playfab_v2_event("items_expired", ItemId="sword"),
    )
    load_files("playfab", events)
    assert read_ledger(graph, "A1B2") == ({"shield": 2, "potion": 3, "hat": 1}, 0)


def test_playfab_instances_add_up_whether_bought_granted_or_stacked(load_files, graph):
    purchase = {"ItemId": "potion", "Quantity": 1, "UnitPrice": 5, "CurrencyCode": "GO"}
    events = sequence_playfab_events(
        make_playfab_v1_event("player_vc_item_purchased", PurchaseId="a", **purchase),
        make_playfab_v1_event("player_inventory_item_added", ItemId="potion", InstanceId="1"),
        make_playfab_v1_event("player_vc_item_purchased", PurchaseId="b", **purchase),
        make_playfab_v1_event("player_inventory_item_added", ItemId="potion", InstanceId="2"),
        make_playfab_v1_event(
            "player_consumed_item", ItemId="potion", ItemInstanceId="1", PreviousUsesRemaining=1, UsesRemaining=0
        ),
        make_playfab_v1_event("player_inventory_item_added", ItemId="potion", InstanceId="3"),
        make_playfab_v1_event("player_inventory_item_added", ItemId="hat", InstanceId="4", RemainingUses=2),
        make_playfab_v1_event("player_inventory_item_added", ItemId="hat", InstanceId="4", RemainingUses=4),
    )
    load_files("playfab", events)
    assert read_ledger(graph, "A1B2") == ({"potion": 2, "hat": 4}, 0)


def test_every_purchase_of_a_playfab_transaction_is_stored_once_in_any_order(load_files, graph, query):
    events = sequence_playfab_events(
        *(
            make_playfab_v2_event("items_purchased", TransactionId="12", ItemId=id, Amount=1)
            for id in ("sword", "shield", "potion", "potion")
        )
    )
    assert [load_files("playfab", part).new for part in (events[:1], events[1:])] == [1, 3]
    repeated = load_files("playfab", events[::-1])
    assert (repeated.new, repeated.known, repeated.rejected) == (0, 4, 0)
    assert query("MATCH (event:Event) RETURN event.id ORDER BY event.id") == [
        ["12"],
        ["12/potion"],
        ["12/potion/2"],
        ["12/shield"],
    ]
    assert read_ledger(graph, "A1B2")[0] == {"sword": 1, "shield": 1, "potion": 2}


def test_a_ga4_purchase_before_signing_in_belongs_to_the_first_account_on_the_device(load_files, engine):
    purchase = make_ga4_event("in_app_purchase", product_id="hat") | {"event_value_in_usd": 3}
    first, second, again = (
        make_ga4_event("login") | {"user_id": user, "event_timestamp": str(NOON + delay)}
        for delay, user in enumerate(("zoe", "ann", "zoe"), start=1)
    )
    counts = load_files("ga4", [second], [again, purchase, first])
    assert not counts.rejected
    assert [event["type"] for event in engine.export("zoe").events if event["type"] != "login"] == ["purchase", "alias"]
    assert (engine.export("p").player["id"], engine.export("ann").aliases) == ("zoe", ())


def test_a_custom_ga4_event_named_like_a_link_is_context_and_keeps_its_id(load_files, engine):
    load_files("ga4", [make_ga4_event("friend", character="wizard"), make_ga4_event("first_open")])
    [event] = [event for event in engine.export("p").events if event["type"] != "install"]
    content = f"p\0friend\0{NOON}\0com.moss\0\0wizard" + "\0" * 6
    assert (event["type"], event["id"]) == ("friend_event", sha256(content.encode()).hexdigest()[:32])
    assert engine.status().players == 1


def test_a_linked_playfab_identity_is_an_alias(load_files, engine):
    events = sequence_playfab_events(
        make_playfab_v1_event("player_linked_account", Origination="Steam", OriginationUserId="76561197960287930"),
        make_playfab_v2_event("player_identity_link_added", IdentityProviderIssuedId="device-9"),
        make_playfab_v1_event("player_linked_account", Origination="PlayFab", OriginationUserId="P1"),
    )
    assert load_files("playfab", events).new == 5
    assert engine.export("P1").aliases == ({"id": "device-9"}, {"id": "76561197960287930"})

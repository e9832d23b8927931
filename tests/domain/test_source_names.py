from hashlib import sha256

import pytest

from graphrec.domain.source_names import SourceNames
from graphrec.ingest import IngestSink, Loader, load_records
from tests.ingest.recording_writer import RecordingWriter


def translate_event(source_names=None, loader=None, **fields):
    writer = RecordingWriter()
    sink = IngestSink(writer, get_source_names=lambda: source_names or SourceNames())
    report = load_records([{"player": "ann", "game": "moss"} | fields], sink, loader=loader or Loader())
    assert not report.rejections
    return writer.get_rows()[0]


@pytest.mark.parametrize(
    ("expected_type", "words"),
    [
        ("purchase", ["buy", "BOUGHT", "Order", "Order Completed", "ITEM_PURCHASED", "transaction"]),
        ("sell", ["sold", "itemSold"]),
        ("favourite", ["like", "Wishlist", "AddToWishlist", "add-to-favorites"]),
        ("unfavourite", ["unlike", "remove_from_wishlist"]),
        ("dismiss", ["dislike", "Thumbs Down"]),
        ("cart", ["add_to_cart", "addtocart", "Add To Cart"]),
        ("play", ["watch", "Game Played"]),
        ("view", ["view_item", "ProductViewed", "pv"]),
        ("review", ["rated"]),
    ],
)
def test_a_synonym_means_its_type_in_any_style(expected_type, words):
    assert [translate_event(type=word)["type"] for word in words] == [expected_type] * len(words)


@pytest.mark.parametrize(
    ("fields", "expected_type"),
    [
        ({"type": "watch", "subject": "ad"}, "watch"),
        ({"type": "order", "level": 3}, "order"),
        ({"type": "like", "balance": {"gems": 5}}, "like"),
        ({"type": "like", "game": None}, "like"),
        ({"type": "rating", "value": 1500}, "rating"),
        ({"type": "watch_ad"}, "watch_ad"),
        ({"type": "buy", "prop": "hat", "level": 3}, "purchase"),
        ({"type": "buy", "game": None, "amount": 5}, "purchase"),
        ({"type": "watch", "prop": "hat"}, "view"),
        ({"type": "searched", "game": None, "subject": "shop"}, "search"),
        ({"type": "purchase", "subject": "bob"}, "purchase"),
    ],
)
def test_a_synonym_applies_only_to_an_event_about_an_item(fields, expected_type):
    assert translate_event(**fields)["type"] == expected_type


def test_a_loader_with_exact_types_follows_only_the_settings():
    loader = Loader(has_exact_types=True)
    assert translate_event(loader=loader, type="like")["type"] == "like"
    assert translate_event(SourceNames({"like": "cart"}), loader, type="like")["type"] == "cart"


def test_the_settings_override_synonyms_and_native_types():
    names = SourceNames({"Got It": "acquire", "order": "context", "view": "context", "1": "click", "-1": "dismiss"})
    types = [translate_event(names, type=word, subject="x")["type"] for word in ("got_it", "view", "1", "-1")]
    assert types == ["acquire", "view_event", "click", "dismiss"]
    assert translate_event(names, type="order")["type"] == "order"


def test_a_translated_event_keeps_its_word_and_the_id_of_its_source_row():
    event = translate_event(SourceNames(game_aliases={"moss": "fern"}), type="Buy", shop="web")
    content = "\0".join(["ann", "buy", "", "moss", *[""] * 7, '{"shop":"web"}'])
    assert event["id"] == sha256(content.encode()).hexdigest()[:32]
    assert (event["game"], event["attributes"]) == ("fern", {"sourceType": "buy", "shop": "web"})


def test_a_translated_refund_loses_its_sign_and_keeps_its_id():
    refund = translate_event(type="refunded", amount=-5)
    context_event = translate_event(SourceNames({"refunded": "context"}), type="refunded", amount=-5)
    assert (refund["amount"], context_event["amount"], refund["id"]) == (5, -5, context_event["id"])

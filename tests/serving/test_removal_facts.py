from datetime import UTC, datetime

NOW = datetime(2025, 6, 4, 12, tzinfo=UTC)
FACTS_BY_PROP = {
    "adult": ({"min_age": 18}, "age 15 against 18"),
    "local": ({"countries": ["BR", "MX"]}, "country PL, and it is sold in BR, MX"),
    "barred": ({"excluded_countries": ["PL"]}, "country PL"),
    "mobile": ({"platforms": ["ios"]}, "platform linux, and it is on ios"),
    "ended": ({"available_until": "2025-06-01"}, "it ended on 2025-06-01 00:00 UTC"),
    "coming": ({"available_from": "2025-07-01"}, "it starts on 2025-07-01 00:00 UTC"),
    "hat": ({"name": "Hat"}, "1 held against a limit of 1"),
    "red-hat": ({"edition_of": "hat"}, "they own Hat"),
    "plume": ({"requires": ["hat", "secret"]}, "missing Secret"),
    "deal": (
        {"max_purchases": 1, "purchase_period": "day"},
        "1 bought against a limit of 1, which resets on 2025-06-05 00:00 UTC",
    ),
    "cape": ({}, "on 2025-06-04 10:00 UTC, which counts for 30d"),
    "chest": ({"price": 19.99, "currency": "USD"}, "it costs 19.99 USD, and they have spent 4.50 of 20 USD in 30d"),
}


def test_each_rule_gives_the_values_that_it_compared_and_a_game_key_sees_nothing_private(engine):
    props = [{"id": id, **columns} for id, (columns, _) in FACTS_BY_PROP.items()]
    engine.add([prop | {"game": "g"} for prop in [*props, {"id": "secret", "name": "Secret", "hidden": True}]], "props")
    engine.add([{"id": "p", "age": 15, "country": "PL", "platform": "linux", "spending_cap": 20}], "players")
    event = {"player": "p", "game": "g", "time": "2025-06-04T10:00:00Z"}
    purchase = {"type": "purchase", "prop": "deal", "amount": 4.5, "currency": "USD"}
    engine.add(
        [event | row for row in ({"type": "acquire", "prop": "hat"}, {"type": "dismiss", "prop": "cape"}, purchase)]
    )

    def list_facts(prop, **options):
        return [removal.facts for removal in engine.explain("p", prop, game="g", now=NOW, **options).removed_by]

    assert {id: list_facts(id) for id in FACTS_BY_PROP} == {id: [facts] for id, (_, facts) in FACTS_BY_PROP.items()}
    assert list_facts("plume", public_only=True) == ["missing another item"]
    assert [list_facts(id, public_only=True) for id in ("adult", "local", "mobile", "chest")] == [[None]] * 4

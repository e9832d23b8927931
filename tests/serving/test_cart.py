import pytest

from graphrec import InputError, NotFoundError


def get_id_set(response):
    return {offer.id for offer in response.items}


def test_a_carts_items_count_as_held_are_not_offered_and_are_not_stored(store):
    store.add([{"id": "pack", "contains": ["first", "second"]}], "games")
    event_count = store.status().events
    assert get_id_set(store.cart(["second"], player="p")) == {"first", "third", "pack"}
    assert get_id_set(store.cart(["first", "first"], player="p")) == {"add-on", "second", "third", "pack"}
    assert get_id_set(store.cart(["pack"])) == {"add-on", "third", "owned"}
    assert store.status().events == event_count


def test_a_consumable_in_the_cart_is_not_offered_again(store):
    props = [{"id": "oil", "kind": "consumable"}, {"id": "lamp"}, {"id": "wick", "requires": ["lamp"]}]
    store.add([prop | {"game": "first"} for prop in props], "props")
    assert get_id_set(store.cart(["oil"], game="first")) == {"lamp"}
    assert get_id_set(store.cart(["oil", "lamp"], game="first")) == {"wick"}
    with pytest.raises(NotFoundError, match="no prop 'second'"):
        store.cart(["oil", "second"], game="first")
    for items in ([], map(str, range(101))):
        with pytest.raises(InputError, match="from 1 to 100 items"):
            store.cart(items)

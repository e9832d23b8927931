from graphrec.domain.catalogue import Catalogue
from graphrec.domain.currencies import Currencies
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.ingest.sync import Folder
from graphrec.store.catalogue_cache import (
    MIN_CACHED_GAME_COUNT,
    CacheKey,
    read_catalogue_cache,
    write_catalogue_cache,
)
from graphrec.store.graph import Revision


def test_the_disk_cache_keeps_regional_prices_and_limits(tmp_path):
    game = Item("moss", price=5, regional_prices="IN||199|INR|99||10", max_purchases=2, purchase_period="week")
    games = Items([game, *(Item(f"other-{index}", price=1) for index in range(MIN_CACHED_GAME_COUNT))])
    key = CacheKey(Revision("0" * 36, 1), 0, ())
    write_catalogue_cache(tmp_path, key, Catalogue(games, {"moss": {"moss": game}}))
    catalogue = read_catalogue_cache(tmp_path, key, Currencies())
    for items in (catalogue.games, catalogue.get_props("moss")):
        prices = items.get_regional_prices("IN", "ios")
        assert (prices.get_prices(9)[0], prices.get_prices(10)[0], prices.currency[0]) == (99, 199, "INR")
        assert items.get_regional_prices("DE", None).get_prices(9)[0] == 5
        assert (items.has_purchase_limits, items.max_purchases[0], items.purchase_period[0]) == (True, 2, "week")


def test_a_watched_price_list_is_followed_and_a_load_names_its_unlisted_items(engine, tmp_path):
    def get_price():
        return engine.recommend(profile={"country": "IN"}).items[0].price

    directory = tmp_path / "exports"
    directory.mkdir()
    (directory / "games.csv").write_text("id,price\nmoss,5\n")
    for price, expected in (("199", 199), ("149.5", 149.5), ("<clear>", 5)):
        (directory / "prices.csv").write_text(f"game,country,price,currency\nmoss,IN,{price},INR\nmos,IN,1,INR\n")
        engine.sync.run(Folder(directory), once=True)
        assert get_price() == expected
    [note] = engine.load(directory).summary.notes
    assert note.endswith("does not list yet: 1, such as game 'mos'")

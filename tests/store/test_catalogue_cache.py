import numpy as np
import pytest

from graphrec.domain.currencies import Currencies
from graphrec.store import catalogue_cache, live_catalogue
from graphrec.store.live_catalogue import LiveCatalogue
from graphrec.store.reads import read_revision
from graphrec.store.writer import GraphWriter
from tests.store.batches import make_game_batch, make_prop_batch


@pytest.fixture
def write_batch(graph, monkeypatch):
    monkeypatch.setattr(catalogue_cache, "MIN_CACHED_GAME_COUNT", 1)
    write_batch = GraphWriter(graph)
    write_batch(
        make_game_batch(
            {"id": "a", "name": "Anvil", "price": 5.0, "genre": ["craft"], "requires": ["b"], "countries": ["DE"]}
        )
    )
    write_batch(make_prop_batch({"id": "hat", "game": "a", "components": ["felt"]}))
    return write_batch


@pytest.fixture
def read_catalogue(graph, tmp_path):
    """A function that reads the catalogue as a new process would, or through the given `LiveCatalogue`."""
    return lambda live=None: (live or LiveCatalogue(Currencies(), tmp_path)).get_catalogue(graph, read_revision(graph))


def test_a_new_process_reads_the_same_catalogue_without_reading_items(write_batch, read_catalogue, monkeypatch):
    original = read_catalogue()
    monkeypatch.delattr(live_catalogue, "read_item_nodes")
    cached = read_catalogue()
    assert (list(cached.games.rows), cached.prop_rows) == (list(original.games.rows), original.prop_rows)
    np.testing.assert_array_equal(cached.games.price, [5, np.nan])
    assert (
        cached.games.tags.match_items("craft").tolist()
        == cached.games.countries.match_items("de").tolist()
        == [True, False]
    )
    assert cached.get_props("a").trees.depth.tolist() == [0, 1]


def test_a_change_reaches_a_new_process_and_one_that_started_from_the_cache(write_batch, read_catalogue, tmp_path):
    read_catalogue()
    running = LiveCatalogue(Currencies(), tmp_path)
    read_catalogue(running)
    write_batch(make_game_batch({"id": "b", "price": 7.0}))
    assert read_catalogue().games.price.tolist() == read_catalogue(running).games.price.tolist() == [5, 7]


def test_a_corrupt_cache_is_replaced(write_batch, read_catalogue, tmp_path):
    read_catalogue()
    [file] = tmp_path.glob("*.npz")
    file.write_bytes(file.read_bytes()[:100])
    assert read_catalogue().games.names == ("Anvil", "b")
    assert file.stat().st_size > 100

import pytest

from graphrec.domain.catalogue import Catalogue
from graphrec.domain.contents import DESCRIPTION, compute_content_digest
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from tests.support.builders import make_games


def test_a_merged_game_has_the_props_of_both_ids_and_the_canonical_row_wins():
    prop_rows = {
        "canonical": {"hat": Item("hat", price=1)},
        "alias": {"hat": Item("hat", price=2), "cape": Item("cape", price=3)},
        "other": {"axe": Item("axe")},
    }
    catalogue = Catalogue(make_games(Item("canonical"), Item("other"), aliases={"alias": "canonical"}), prop_rows)
    assert (
        catalogue.get_source_game_ids("alias") == catalogue.get_source_game_ids("canonical") == ["alias", "canonical"]
    )
    assert catalogue.get_source_game_ids("unknown") == []
    assert {row.id: row.price for row in catalogue.get_props("alias").rows} == {"cape": 3, "hat": 1}


@pytest.mark.parametrize("source_id", ["canonical", "first alias", "second alias"])
def test_a_merged_game_has_the_description_that_is_stored_under_any_of_its_ids(source_id):
    games = Items(
        [Item("canonical", content_digests={DESCRIPTION: compute_content_digest("A siege at sea")})],
        aliases={"first alias": "canonical", "second alias": "canonical"},
        content_reader=lambda _, keys: ["A siege at sea" if key.id == source_id else None for key in keys],
    )
    assert games.read_texts(DESCRIPTION, [0]) == ["A siege at sea"]

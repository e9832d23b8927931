import pytest

from graphrec.domain.item_row import Item
from graphrec.props.bundles import suggest_bundles
from tests.support.builders import DAY, MINUTE, make_event, make_players, make_props

CATALOGUE = make_props(
    *(Item(item_id, price=2) for item_id in ("bow", "arrow", "quiver", "bread", "ore", "hat", "cape")),
    Item("blade", components=("ore",)),
    Item("outfit", contains=("hat", "cape")),
)


@pytest.mark.parametrize("shard_sizes", [[6], [1, 0, 2, 3]])
def test_props_of_one_session_are_suggested_unless_they_are_parts_or_already_bundled(shard_sizes):
    sessions = [("bow", "arrow", "quiver", "bread"), ("ore", "blade", "bread"), ("hat", "cape", "bread"), ("bread",)]
    shards = [
        make_players(
            CATALOGUE,
            [
                make_event("purchase", prop, player=f"p{shard}-{player}", time=day * DAY + index * MINUTE)
                for player in range(size)
                for day, session in enumerate(sessions)
                for index, prop in enumerate(session)
            ],
        )
        for shard, size in enumerate(shard_sizes)
    ]
    [suggestion] = suggest_bundles(CATALOGUE, shards, gap=10 * MINUTE, n=5)
    assert (suggestion.ids, suggestion.players, suggestion.lift, suggestion.price) == (
        ("arrow", "bow", "quiver"),
        6,
        16,
        6,
    )
    assert suggest_bundles(CATALOGUE, shards, gap=MINUTE, n=5) == []
    assert suggest_bundles(CATALOGUE, [], gap=MINUTE, n=5) == []

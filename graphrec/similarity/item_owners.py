"""Synthetic players who have only some given items. Any strategy's list for one of them is an item-to-item list."""

import numpy as np
import pyarrow as pa

from graphrec.domain.arrays import Ints
from graphrec.domain.events import Events
from graphrec.domain.items import Items
from graphrec.domain.players import Players


def build_item_owners(items: Items, item_indices: Ints, player_indices: Ints, now: int) -> Players:
    """Return players who bought only `item_indices`, at `now`. `player_indices` has each purchase's row, from 0."""
    item_ids = [items.ids[index] for index in item_indices.tolist()]
    id_columns = {"game": item_ids} if items.are_games else {"game": [items.game] * len(item_ids), "prop": item_ids}
    table = pa.table(
        {
            "player": [f"{row:09}" for row in player_indices.tolist()],
            "type": ["purchase"] * len(item_ids),
            "time": np.full(len(item_ids), now),
            **id_columns,
        }
    )
    return Players.from_events(Events.from_table(table), items, now=now)

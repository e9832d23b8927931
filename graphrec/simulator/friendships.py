"""Friendships among the players of a simulated store. Most begin in a game that both players bought."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.simulator.sampling import mask_earliest
from graphrec.simulator.tables import EventTableBuilder, SimulatedTables

_FRIENDSHIPS_PER_PURCHASE = 0.6
_ENDED_FRACTION = 0.05
_PRIVATE_FRACTION = 0.05


def add_friendships(tables: SimulatedTables, seed: int = 0) -> SimulatedTables:
    """Return `tables` with `friend` and `unfriend` events, and with an `is_private` column for the players."""
    rng = np.random.default_rng([seed, 2])
    player_ids = tables.players["id"].to_numpy()
    is_game_purchase = (pc.field("type") == "purchase") & pc.field("prop").is_null()
    purchases = tables.events.filter(is_game_purchase).sort_by([("game", "ascending"), ("time", "ascending")])
    buyer = pc.index_in(purchases["player"], tables.players["id"]).to_numpy()
    game, time = purchases["game"].to_numpy(), purchases["time"].cast(pa.int64()).to_numpy()

    # The friend is drawn from the game's buyers up to this purchase. A draw of the buyer themselves is dropped.
    purchase = np.flatnonzero(rng.random(len(game)) < _FRIENDSHIPS_PER_PURCHASE)
    player, friend = buyer[purchase], buyer[rng.integers(np.searchsorted(game, game[purchase]), purchase + 1)]
    pair_keys = np.minimum(player, friend).astype(np.int64) * len(player_ids) + np.maximum(player, friend)
    is_new_pair = (player != friend) & mask_earliest(pair_keys, time[purchase])
    player, friend, start_time = player[is_new_pair], friend[is_new_pair], time[purchase[is_new_pair]]

    end_time = int(time.max(initial=0)) + 2
    has_ended = rng.random(len(player)) < _ENDED_FRACTION
    event_builder = EventTableBuilder(player_ids)
    event_builder.add("friend", player, start_time, subject=player_ids[friend])
    unfriend_time = rng.integers(start_time[has_ended] + 1, end_time)
    event_builder.add("unfriend", friend[has_ended], unfriend_time, subject=player_ids[player[has_ended]])
    return replace(
        tables,
        players=tables.players.append_column("is_private", pa.array(rng.random(len(player_ids)) < _PRIVATE_FRACTION)),
        events=pa.concat_tables([tables.events, event_builder.build_table(end_time)], promote_options="default"),
    )

import pytest

from graphrec.store import reads
from graphrec.store.histories import HistoryTables
from graphrec.store.reads import compute_shards, read_players, read_shard
from graphrec.store.writer import GraphWriter
from tests.store.batches import make_event_batch, make_player_batch

IDS = ["007", "7", "A", "a", "a b", "é", "\ufffd", "\U0001f3ae", *(f"p{number}" for number in range(40))]


@pytest.fixture
def populated_graph(graph):
    write_batch = GraphWriter(graph)
    rows = [
        {"player": id, "id": str(number), "value": float(number)}
        for index, id in enumerate(IDS)
        for number in range(index % 4)
    ]
    write_batch(make_event_batch(*rows))
    write_batch(make_player_batch(*({"id": id} for id in IDS)))
    return graph


def test_shards_contain_each_player_once_in_id_order_for_any_alphabet(populated_graph, monkeypatch):
    monkeypatch.setattr(reads, "_PAGE_SIZE", 3)
    monkeypatch.setattr(reads, "_SHARD_COUNT", 100)
    tables = HistoryTables.from_chunks(
        read_shard(populated_graph, shard).compress_tables().decompress_tables()
        for shard in compute_shards(populated_graph)
    )
    assert tables.players["id"].to_pylist() == sorted(IDS)
    assert len(tables.events) == sum(index % 4 for index in range(len(IDS)))


def test_parts_keep_each_player_with_their_events_in_order(populated_graph):
    parts = [part.to_arrays() for part in read_players(populated_graph, IDS).to_tables().split_by_player(5)]
    assert [id for arrays in parts for id in arrays.profiles.id.vocabulary] == IDS
    actual = [
        (arrays.events.player[row], arrays.events.value[row]) for arrays in parts for row in range(len(arrays.events))
    ]
    assert actual == [(id, number) for index, id in enumerate(IDS) for number in range(index % 4)]


def test_an_unknown_player_has_an_empty_record(populated_graph):
    records = read_players(populated_graph, ["nobody", "7"])
    assert list(records.profiles) == ["nobody", "7"]
    assert [(event["player"], event["id"]) for event in records.iterate_events()] == [("7", "0")]

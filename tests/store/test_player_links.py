"""Aliases and friendships on a real Neo4j, against a reference that replays the events in time order."""

import random
from collections import Counter
from itertools import pairwise

import pytest

from graphrec.progress import ignore_progress
from graphrec.store.erasure import erase_from_graph
from graphrec.store.link_migration import ensure_links
from graphrec.store.loads import Load, undo_load
from graphrec.store.reads import read_counts, read_players
from graphrec.store.writer import GraphWriter
from tests.store.batches import make_event_batch
from tests.support.histories import read_all_histories

IDS = list("abcdefg")


def generate_events(rng):
    """Return events with many equal and missing times. The aliases follow one order, so have no cycle."""
    order = rng.sample(IDS, len(IDS))
    events = []
    for number in range(36):
        player, subject = rng.sample(IDS, 2)
        event = {"id": str(number), "time": rng.choice([None, 1, 2, 3]), "player": player}
        if number < 6:
            account, guest = sorted((player, subject), key=order.index)
            events.append(event | {"type": "alias", "player": account, "subject": guest})
        elif number < 24:
            events.append(event | {"type": rng.choice(["friend", "friend", "unfriend"]), "subject": subject})
        else:
            events.append(event | {"type": "purchase", "game": "realm", "prop": "hat", "time": number})
    return events


def replay_events(events):
    """Return each id's account, and the current pairs of accounts that are friends."""
    ordered = sorted(events, key=lambda event: (event["time"] or 0, event["type"] == "unfriend", event["player"]))
    parents = {}
    for event in ordered:
        if event["type"] == "alias":
            parents.setdefault(event["subject"], event["player"])

    def find_account(id):
        return find_account(parents[id]) if id in parents else id

    friends = set()
    for event in ordered:
        if event["type"] in ("friend", "unfriend"):
            pair = tuple(sorted((find_account(event["player"]), find_account(event["subject"]))))
            if event["type"] == "unfriend":
                friends.discard(pair)
            elif pair[0] != pair[1]:
                friends.add(pair)
    return {id: find_account(id) for id in IDS}, friends


def assert_graph_matches(graph, query, events):
    accounts, friends = replay_events(events)
    purchases = [event for event in events if event["type"] == "purchase"]
    records = read_players(graph, IDS)
    assert {id: records.get_canonical_id(id) for id in IDS} == accounts
    assert sorted((event["player"], event["id"]) for event in records.iterate_events()) == sorted(
        (id, event["id"]) for id in IDS for event in purchases if accounts[event["player"]] == accounts[id]
    )
    assert sorted(map(tuple, query("MATCH (a)-[:FRIEND_OF]->(b) RETURN a.id, b.id"))) == sorted(friends)
    players = {accounts[id] for event in events for id in (event["player"], event.get("subject")) if id}
    histories = read_all_histories(graph)
    assert (list(histories.profiles.id.vocabulary), read_counts(graph).players) == (sorted(players), len(players))
    assert len(histories.events) == len(purchases)
    buyers = Counter(accounts[event["player"]] for event in purchases)
    assert query("OPTIONAL MATCH (p:Prop) RETURN coalesce(p.buyer_count, 0), coalesce(p.repeat_count, 0)") == [
        [len(buyers), buyers.total() - len(buyers)]
    ]


@pytest.mark.parametrize("seed", range(6))
def test_any_order_batching_undo_and_erasure_give_the_reference_players_and_friends(graph, query, seed):
    rng = random.Random(seed)
    events = generate_events(rng)
    rng.shuffle(events)
    bounds = [0, *sorted(rng.sample(range(1, len(events)), 3)), len(events)]
    parts = {Load.from_source("part", now=0): events[start:stop] for start, stop in pairwise(bounds)}
    for load, part in parts.items():
        assert GraphWriter(graph, load)(make_event_batch(*part)).new == len(part)
    assert_graph_matches(graph, query, events)

    load = rng.choice(list(parts))
    undo_load(graph, load.id, ignore_progress)
    assert_graph_matches(graph, query, [event for event in events if event not in parts[load]])

    GraphWriter(graph)(make_event_batch(*events))
    accounts, _ = replay_events(events)
    erased_id = rng.choice(IDS)
    erased_ids = {id for id in IDS if accounts[id] == accounts[erased_id]}
    assert erase_from_graph(graph, [erased_id], now=100).tombstones.keys() == erased_ids
    assert GraphWriter(graph)(make_event_batch(*events)).new == 0
    assert_graph_matches(
        graph, query, [event for event in events if erased_ids.isdisjoint((event["player"], event.get("subject")))]
    )


def test_events_stored_without_edges_get_the_same_edges_as_written_ones(graph, query, whole_graph):
    events = generate_events(random.Random(0))
    links = [event for event in events if "subject" in event]
    GraphWriter(graph)(make_event_batch(*events))
    expected = whole_graph()

    query("MATCH (n:!Graph) DETACH DELETE n")
    GraphWriter(graph)(make_event_batch(*(event | {"type": "old"} if event in links else event for event in events)))
    query(
        "UNWIND $links AS link MATCH (e:Event {id: link.id}), (g:Graph) SET e.type = link.type, "
        "g.are_players_linked = null",
        links=links,
    )
    ensure_links(graph, ignore_progress)
    assert whole_graph() == expected

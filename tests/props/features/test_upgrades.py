import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.domain.plans import build_purchase_plan
from graphrec.props.cold_start import compute_neighbor_weights
from graphrec.props.features.upgrades import UpgradeGraph, build_neighborhood_matrix, fit_pagerank
from tests.support.builders import make_event, make_players, make_props
from tests.support.synthetic_props import PROPS

UPGRADE_ITEMS = make_props(
    Item("ore", price=10, max_owned=9),
    Item("bar", price=30, components=("ore", "ore"), max_owned=9),
    Item("grip", price=20),
    Item("sword", price=100, components=("bar", "ore", "grip")),
    Item("hat", price=5),
)
BAR, GRIP, HAT, ORE, SWORD = range(5)


def make_player_holding(*item_ids, items=UPGRADE_ITEMS):
    return make_players(items, [make_event("acquire", item_id) for item_id in item_ids])


def compute_progress(players):
    return UpgradeGraph(players.items).compute_progress(players)


@pytest.mark.parametrize(
    ("held_ids", "completion", "missing_count"),
    [((), 0, 3), (("ore",), 0.1, 2), (("ore",) * 3, 0.3, 2), (("ore",) * 5, 0.3, 2), (("bar", "ore", "grip"), 0.6, 0)],
)
def test_each_held_part_counts_once_at_any_depth(held_ids, completion, missing_count):
    player = make_player_holding(*held_ids)

    progress = compute_progress(player)

    assert progress.completion[0, SWORD] == pytest.approx(completion)
    assert progress.missing_counts[0, SWORD] == missing_count
    assert progress.remaining_prices[0, SWORD] == pytest.approx(
        build_purchase_plan(UPGRADE_ITEMS, progress.held_counts[0], SWORD, now=0).price_left
    )


def test_the_missing_parts_of_a_started_upgrade_get_its_completion():
    parent_completion = compute_progress(make_player_holding("bar")).parent_completion[0]

    assert parent_completion.tolist() == pytest.approx([0, 0.3, 0, 0.3, 0])


def test_completion_is_computed_without_prices():
    items = make_props(Item("a"), Item("b"), Item("ab", components=("a", "b")))

    progress = compute_progress(make_player_holding("a", items=items))

    assert progress.completion[0].tolist() == [0, 0.5, 0]
    assert np.isnan(progress.remaining_prices).all()


def test_pagerank_raises_the_parent_the_missing_sibling_and_what_is_bought_next():
    pagerank = fit_pagerank(make_players(UPGRADE_ITEMS, [make_event("purchase", "grip")]), UPGRADE_ITEMS.ids).toarray()
    with_transition = fit_pagerank(
        make_players(UPGRADE_ITEMS, [make_event("purchase", "grip"), make_event("purchase", "hat")]), UPGRADE_ITEMS.ids
    ).toarray()

    assert pagerank[GRIP, SWORD] > pagerank[GRIP, BAR] > pagerank[GRIP, HAT] == 0
    assert with_transition[GRIP, HAT] > 0


def test_neighborhoods_follow_edges_in_both_directions():
    assert set(build_neighborhood_matrix(UPGRADE_ITEMS, 1)[[GRIP]].indices) == {GRIP, SWORD}
    assert set(build_neighborhood_matrix(UPGRADE_ITEMS, 2)[[GRIP]].indices) == {GRIP, SWORD, BAR, ORE}


def test_an_unsold_prop_gets_the_neighbors_that_share_its_tags_and_parts():
    items = make_props(*PROPS, Item("wand", price=400, components=("wood", "gem"), tags={"use": ("magic",)}))
    wand = items.ids.find_index("wand")
    item_labels = np.where(np.arange(len(items)) == wand, -1, np.arange(len(items)))

    neighbor_weights = compute_neighbor_weights(items, item_labels, np.ones(len(items))).toarray()

    assert items.ids[neighbor_weights[wand].argmax()] == "staff"
    np.testing.assert_allclose(neighbor_weights.sum(axis=1), 1, rtol=1e-6)
    assert (np.delete(neighbor_weights.diagonal(), wand) == 1).all()

import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.domain.vocabulary import ABSENT
from graphrec.props.cold_start import compute_neighbor_weights
from tests.support.item_contents import build_items_with_contents

DESCRIPTIONS = {"a": "heavy steel armour", "b": "healing herbal tonic", "c": "swift leather boots", "d": "herbal tonic"}
EMBEDDINGS = {"a": [1, 0, 0], "b": [0, 1, 0], "c": [0, 0, 1], "d": [0.1, 1, 0]}


@pytest.mark.parametrize("contents", [{"descriptions": DESCRIPTIONS}, {"embeddings": EMBEDDINGS}])
def test_an_unsold_prop_follows_the_sold_one_with_the_most_similar_content(contents):
    items = build_items_with_contents(map(Item, "abcd"), **contents)
    weights = compute_neighbor_weights(items, np.array([0, 1, 2, ABSENT]), np.ones(3)).toarray()[3]
    assert weights[1] > 0.5

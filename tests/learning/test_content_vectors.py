import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.learning.content_vectors import ContentVectors
from graphrec.learning.word_hashing import count_hashed_words
from tests.support.item_contents import build_items_with_contents

DESCRIPTIONS = {"a": "The crop farm", "b": "The farm tractor", "c": "The rifle squad", "d": "The squad war"}


def make_items(descriptions=None, embeddings=None):
    return build_items_with_contents(
        map(Item, {"empty", *(descriptions or ()), *(embeddings or ())}), descriptions, embeddings
    )


@pytest.mark.parametrize(
    ("text", "equivalent_text"),
    [
        ("Straße, FARM—farm™!", "farm farm strasse"),
        ('<p class="x">farm</p><br>life', "farm life"),
        ("1 < 2 > 0", "0 1 2"),
        ("farm <3 life > 0", "0 3 farm life"),
        ("खेती, दुनिया", "दुनिया खेती"),
        ("farm\U0001f69clife\ud800", "farm life"),
    ],
)
def test_words_are_counted_without_case_punctuation_or_markup(text, equivalent_text):
    counts = count_hashed_words([text, equivalent_text, ""])

    assert (counts[[0]] != counts[[1]]).nnz == 0
    assert counts.sum(axis=1).tolist() == [len(equivalent_text.split())] * 2 + [0]


def test_texts_without_spaces_share_their_character_pairs():
    counts = count_hashed_words(["在农场种地", "经营农场吧", "太空射击战"])

    assert (counts @ counts.T).toarray()[0, 1:].tolist() == [1, 0]


def test_only_words_of_some_descriptions_make_them_similar():
    vectors = ContentVectors.fit(make_items(DESCRIPTIONS)).descriptions

    np.testing.assert_allclose((vectors @ vectors.T).toarray()[0], [1, 1, 0, 0, 0], atol=1e-6)


def test_long_embeddings_keep_their_cosines_without_their_common_component():
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((400, 20)) @ np.linalg.qr(rng.standard_normal((300, 20))).Q.T
    signal /= np.linalg.norm(signal, axis=1, keepdims=True)
    embeddings = {f"{row:03}": (vector + 0.1).tolist() for row, vector in enumerate(signal)}

    vectors = ContentVectors.fit(make_items(embeddings=embeddings)).embeddings

    assert vectors.shape == (401, 64)
    assert not vectors[-1].any()
    assert np.corrcoef((vectors[:-1] @ vectors[:-1].T).ravel(), (signal @ signal.T).ravel())[0, 1] > 0.97


def test_alignment_reads_only_new_and_changed_values():
    embeddings = {"a": [1, 0], "b": [1, 0.1], "c": [0, 1]}
    fitted = ContentVectors.fit(make_items(DESCRIPTIONS, embeddings))
    items = make_items(DESCRIPTIONS | {"0": "A farm", "b": "A squad"}, embeddings | {"0": [0, 3]})
    read_contents, reads = items.content_reader, []
    items.content_reader = lambda name, keys: reads.extend((name, key.id) for key in keys) or read_contents(name, keys)

    aligned = fitted.align_items(items)

    assert reads == [("description", "0"), ("description", "b"), ("embedding", "0")]
    np.testing.assert_allclose(aligned.descriptions.toarray(), fitted.descriptions[[0, 0, 2, 2, 3, 4]].toarray())
    np.testing.assert_allclose(aligned.embeddings, fitted.embeddings[[2, 0, 1, 2, 3, 4]], atol=1e-6)


def test_alignment_fits_contents_that_training_did_not_have():
    aligned = ContentVectors.fit(make_items()).align_items(make_items(DESCRIPTIONS, {"a": [1, 0, 0]}))

    assert aligned.descriptions.shape == (5, 2)
    assert aligned.embeddings.shape == (5, 3)

"""Search intent: the games whose titles or tags contain the words of a player's recent searches.

In the [players, words] query matrix, each of the last 20 searches within 14 days adds `0.5 ** age in days`. In the
[words, games] weights, a match counts `IDF(word) * (1 + popularity) ** 0.1`, and less if it is only in a tag.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Sparse
from graphrec.domain.durations import DAY
from graphrec.domain.reasons import Reason, create_reason
from graphrec.domain.vocabulary import Vocabulary
from graphrec.games.content_features import build_term_matrix, build_vocabulary, tokenize_text
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import CandidateGenerator, vectorize_reason
from graphrec.games.interactions import Interactions
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import compute_idf
from graphrec.learning.sparse_products import prune_rows, scale_matrix, to_csr32

_HALF_LIFE = DAY
_MAX_SEARCH_AGE = 14 * DAY
_MAX_SEARCHES = 20


@dataclass(frozen=True)
class SearchModelConfig:
    """Hyperparameters of the word-game weights."""

    max_games_per_word: int = 100
    tag_weight: float = 0.5
    """The weight of a match in a tag, relative to one in the title."""
    popularity_power: float = 0.1


_DEFAULT_CONFIG = SearchModelConfig()


@register_type("search_model")
@dataclass(frozen=True)
class SearchModel(CandidateGenerator):
    """A generator whose features are the words of titles and tags."""

    vocabulary: Vocabulary

    def build_query_matrix(self, interactions: Interactions) -> Sparse:
        """Return the [players, words] weights of recent searches, read from the event's `text` or else `subject`."""
        players = interactions.players
        table = players.events
        rows, events = players.get_row_event_pairs(players.history.find_events_by_type({"search"}))
        if not len(rows):
            return sparse.csr_array((len(players), len(self.vocabulary)), dtype=np.float32)
        ages = players.last_event_time[rows] - table.time[events]
        ranks_from_latest = np.searchsorted(rows, rows, "right") - np.arange(len(rows))
        recent = np.flatnonzero((ages < _MAX_SEARCH_AGE) & (ranks_from_latest <= _MAX_SEARCHES))
        texts = [tokenize_text(table.text[event] or table.subject[event] or "") for event in events[recent]]
        decay = 0.5 ** (ages[recent] / _HALF_LIFE)
        coordinates = (rows[recent], np.arange(len(recent)))
        player_searches = sparse.csr_array((decay, coordinates), shape=(len(players), len(recent)))
        return to_csr32(player_searches @ build_term_matrix(texts, self.vocabulary))

    @vectorize_reason
    def format_reasons(self, interactions: Interactions, row: int, feature: int, game: int) -> Reason:
        """Return a reason that quotes the word `feature`."""
        return create_reason("searched", text=self.vocabulary[feature])


def fit_search_model(dataset: GameDataset, config: SearchModelConfig = _DEFAULT_CONFIG) -> SearchModel | None:
    """Return the search model, or None if `dataset` has no search events."""
    if not len(dataset.players.history.find_events_by_type({"search"})):
        return None
    tags = dataset.item_features.tag_features
    title_words = [tokenize_text(name) for name in dataset.item_features.items.names]
    tag_words = [tokenize_text(name) for name in tags.names]
    vocabulary = build_vocabulary(title_words + tag_words)
    tag_matches = (tags.matrix @ build_term_matrix(tag_words, vocabulary)).sign()
    matches = build_term_matrix(title_words, vocabulary).maximum(config.tag_weight * tag_matches)
    weights = scale_matrix(
        matches, row_factors=(1 + dataset.popularity) ** config.popularity_power, column_factors=compute_idf(matches)
    )
    return SearchModel(prune_rows(weights.T, config.max_games_per_word), vocabulary)

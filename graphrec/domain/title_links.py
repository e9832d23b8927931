"""Edition and add-on links that titles and co-ownership suggest, for catalogues that do not declare them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.titles import TitleWords, normalize_titles
from graphrec.domain.vocabulary import ABSENT

SEQUEL_NUMBER_PATTERN = r"\d+|[ivx]+"
_EDITION_WORDS = (
    "game of the year|goty|deluxe|digital|gold|complete|ultimate|definitive|enhanced|special|premium|steam|"
    "remaster|remastered|redux|hd|directors cut|final cut"
)
_EDITION_SUFFIX_PATTERN = rf"( (the )?({_EDITION_WORDS}))*( edition| (\d+th )?\pL{{4,}} edition)?$"
_ADD_ON_WORD_PATTERN = "dlc|soundtrack|ost|artbook|expansion|pack|pass|addon|upgrade|demo|beta"
_MIN_BASE_OWNER_FRACTION = 0.6
"""The fraction of an add-on's owners who must own its base game. It is below 1 because logs are incomplete."""


class TitleLinks(NamedTuple):
    """Both arrays are [games], and hold the index of a base game or `ABSENT`. No game has both links."""

    edition_of: Ints
    add_on_of: Ints


def infer_title_links(
    names: Sequence[str], owner_counts: Floats, count_shared_owners: Callable[[Ints, Ints], Floats]
) -> TitleLinks:
    """Return the base game of each edition and of each add-on among the games with the titles `names`.

    A title's stem is the title without a suffix such as "Gold" or "Legendary Edition". The base game of a stem is
    the game with that exact title, or else the one with the highest of `owner_counts` [games]. The stem's other games
    that have a suffix are its editions.

    An add-on's title extends a stem, and not by a sequel number. It must also have a word such as "DLC", or most of its
    owners must own the base game. The longest such stem is chosen. `count_shared_owners` takes two [pairs] arrays of
    game indices, and returns how many players own both games of each pair.
    """
    titles = normalize_titles(names)
    stems = pc.replace_substring_regex(titles, _EDITION_SUFFIX_PATTERN, "", max_replacements=1)
    has_suffix = pc.not_equal(titles, stems).to_numpy(zero_copy_only=False)
    words = TitleWords.from_titles(stems)
    is_last = words.is_last
    games, stem_codes = words.title_indices[is_last], words.prefix_codes[is_last]
    order = np.lexsort((-owner_counts[games], has_suffix[games]))
    distinct_codes, first_indices = np.unique(stem_codes[order], return_index=True)
    base_by_prefix = np.full(len(words.codes), ABSENT)
    base_by_prefix[distinct_codes] = games[order[first_indices]]
    bases = base_by_prefix[words.prefix_codes]

    edition_of = np.full(len(names), ABSENT)
    edition_of[games] = np.where(has_suffix[games] & (bases[is_last] != games), bases[is_last], ABSENT)

    is_before_number = np.roll(words.match_words(SEQUEL_NUMBER_PATTERN), -1)
    prefixes = np.flatnonzero((bases != ABSENT) & ~is_last & ~is_before_number)
    prefixes = prefixes[edition_of[words.title_indices[prefixes]] == ABSENT]
    add_ons = words.title_indices[prefixes]
    last_keyword_positions = np.zeros(len(names), np.int64)
    is_keyword = words.match_words(_ADD_ON_WORD_PATTERN)
    np.maximum.at(last_keyword_positions, words.title_indices[is_keyword], words.positions[is_keyword])
    min_shared_counts = _MIN_BASE_OWNER_FRACTION * np.maximum(owner_counts[add_ons], 1)
    is_confirmed = (last_keyword_positions[add_ons] > words.positions[prefixes]) | (
        count_shared_owners(add_ons, bases[prefixes]) >= min_shared_counts
    )
    longest_prefixes = np.full(len(names), ABSENT)
    np.maximum.at(longest_prefixes, add_ons[is_confirmed], prefixes[is_confirmed])
    return TitleLinks(edition_of, np.append(bases, ABSENT)[longest_prefixes])

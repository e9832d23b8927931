"""Ratings that are written with their own scale: true, Recommended, 4/5, 80%."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.ratings import RATING_SCALE, STARS, THUMBS
from graphrec.domain.source_names import SourceNames, normalize_type_word
from graphrec.ingest.validation.column import format_array

_THUMB_WORDS = {
    "1": "true t yes y up thumbs_up thumb_up upvote recommended recommend positive like liked good 👍",
    "0": "false f no n down thumbs_down thumb_down downvote not_recommended negative dislike disliked bad 👎",
}
_THUMB_VALUES = {normalize_type_word(word): value for value, words in _THUMB_WORDS.items() for word in words.split()}
_SCALED_RATING = re.compile(
    r"(?P<value>\d{1,4}(?:[.,]\d\d?)?) ?(?:(?P<percent>%)|stars?|(?:/|of|out of) ?(?P<scale>[1-9]\d{0,3})(?: stars)?)"
)


def split_ratings(columns: Mapping[str, pa.Array], source_names: SourceNames) -> dict[str, pa.Array]:
    """Return the `value` and `RATING_SCALE` columns for the unparsed event `columns`, or none if no review needs them.

    Such a rating becomes a plain number in `value`, with its scale beside it. Other rows are unchanged.
    """
    values = columns.get("value")
    if values is None or "type" not in columns or pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
        return {}
    words = format_array(columns["type"])
    review_words = [
        word for word in words.unique().to_pylist() if word and source_names.resolve_type(word.lower()) == "review"
    ]
    if not review_words:
        return {}
    cells = format_array(values)
    encoded = pc.if_else(pc.is_in(words, pa.array(review_words)), cells, None).dictionary_encode()
    ratings = [_split_rating(cell) for cell in encoded.dictionary.to_pylist()]
    if not any(ratings):
        return {}
    numbers, scales = (
        pa.array([rating and rating[part] for rating in ratings], pa.string()).take(encoded.indices) for part in (0, 1)
    )
    supplied_scales = format_array(columns.get(RATING_SCALE, scales))
    return {"value": pc.coalesce(numbers, cells), RATING_SCALE: pc.coalesce(scales, supplied_scales)}


def _split_rating(cell: str) -> tuple[str, str] | None:
    if value := _THUMB_VALUES.get(normalize_type_word(cell)):
        return value, str(THUMBS)
    if match := _SCALED_RATING.fullmatch(cell.strip().lower()):
        return match["value"], match["scale"] or str(100 if match["percent"] else STARS)
    return None

"""The scale of review ratings, and which ratings are negative feedback.

A scale is named by its highest rating. A home's scale is a function of the counts of all its game reviews by range,
so it does not depend on the order or the batching of loads.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.arrays import Ints, Mask
from graphrec.domain.events import Events

THUMBS, STARS = 1, 5
RATING_SCALES = (THUMBS, STARS, 10, 100)
RATING_SCALE = "rating_scale"
"""The attribute with which a review states its own scale."""
RATING_RANGE_COUNT = len(RATING_SCALES) + 1
"""The ranges are: evidence of thumbs, exactly 1, up to 5, up to 10, and above 10."""

_STATED_SCALE = rf'[{{,]"{RATING_SCALE}":(?P<scale>[1-9][\d.]*)[,}}]'
_MAX_NEGATIVE_FRACTION = 0.4
_MAX_OUTLIER_FRACTION = 0.05
"""The fraction of ratings that may exceed the scale, so that one mistyped review does not change it."""
_MIN_UNANIMOUS_THUMBS = 20
"""From this many ratings that are all 1, they are thumbs up rather than single stars."""


def count_ratings(events: pa.Table) -> Ints:
    """Return [`RATING_RANGE_COUNT`]: the number of game reviews in each range, among the validated `events`.

    Of the reviews that state their scale, only thumbs are counted, as they show what a plain 1 means in this home.
    """
    is_rated = pc.and_(pc.equal(events["type"], "review"), events["value"].is_valid())
    is_game = pc.and_(events["game"].is_valid(), events["prop"].is_null())
    reviews = events.select(["value", "attributes"]).filter(pc.and_(is_rated, is_game))
    values = reviews["value"].to_numpy()
    scale_texts = pc.struct_field(pc.extract_regex(reviews["attributes"], _STATED_SCALE), "scale")
    stated_scales = scale_texts.cast(pa.float64()).to_numpy()
    is_counted = np.isnan(stated_scales) | (stated_scales == THUMBS)
    ranges = np.where((values < 1) | (stated_scales == THUMBS), 0, 1 + np.searchsorted(RATING_SCALES[:-1], values))
    return np.bincount(ranges[is_counted], minlength=RATING_RANGE_COUNT)


def detect_rating_scale(counts: Sequence[int] | Ints) -> int:
    """Return the smallest of `RATING_SCALES` that holds nearly all ratings, given the result of `count_ratings`."""
    total = sum(counts)
    scale = next(
        scale for index, scale in enumerate(RATING_SCALES) if sum(counts[index + 2 :]) <= _MAX_OUTLIER_FRACTION * total
    )
    return STARS if scale == THUMBS and not counts[0] and total < _MIN_UNANIMOUS_THUMBS else scale


def describe_rating_scale(scale: float) -> str:
    """Return a phrase such as "1 to 5, where 2 or less is a dislike"."""
    if scale == THUMBS:
        return "thumbs, where 0 is a dislike"
    return f"{0 if scale >= 100 else 1} to {scale:g}, where {_MAX_NEGATIVE_FRACTION * scale:g} or less is a dislike"


def find_low_ratings(events: Events, indices: Ints, scale: float) -> Mask:
    """Return [indices]: True where the event is a review with at most 40% of the highest rating.

    A review is read on the scale that it states, or else on the home's `scale`. A rating above that is read on the
    smallest of `RATING_SCALES` that holds it.
    """
    if "review" not in events.type.vocabulary:
        return np.zeros(len(indices), dtype=bool)
    values = events.value[indices]
    scales = np.where(values > scale, np.take(RATING_SCALES, np.searchsorted(RATING_SCALES[:-1], values)), scale)
    if (stated_scales := events.attributes.numbers.get(RATING_SCALE)) is not None:
        scales = np.where(stated_scales[indices] > 0, stated_scales[indices], scales)
    is_low: Mask = events.type.select_rows(indices).is_in({"review"}) & (values <= _MAX_NEGATIVE_FRACTION * scales)
    return is_low

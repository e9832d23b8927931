"""Suggestions for a name that is misspelled or incomplete."""

from collections.abc import Sequence

_MAX_SUGGESTIONS = 3
_MAX_TEXT_LENGTH = 128
_MIN_SIMILARITY = 0.66
"""One minus the edit distance per character: a name of three letters may have one error, and one of six, two."""
_MIN_FRAGMENT_SCORE = 85
_MIN_FRAGMENT_LENGTH = 3
_MIN_LONG_LENGTH = 6


def find_near_names(text: str, names: Sequence[str]) -> list[int]:
    """Return the indices of up to three of `names` that `text` may mean, the nearest first. Ignores letter case.

    If no name is within a few edits, `text` may be a part of a longer name.
    """
    from rapidfuzz import distance, fuzz, process

    text = text[:_MAX_TEXT_LENGTH].strip().casefold()
    choices = [name.casefold() for name in names]
    scorer = distance.OSA.normalized_similarity
    matches = process.extract(text, choices, scorer=scorer, score_cutoff=_MIN_SIMILARITY, limit=_MAX_SUGGESTIONS)
    if not matches and len(text) >= _MIN_FRAGMENT_LENGTH:
        choices = [choice if len(choice) > len(text) else "" for choice in choices]
        matches = process.extract(
            text, choices, scorer=fuzz.partial_ratio, score_cutoff=_MIN_FRAGMENT_SCORE, limit=_MAX_SUGGESTIONS
        )
    return [index for _, _, index in matches]


def find_mistyped_names(text: str, names: Sequence[str]) -> list[int]:
    """Return the indices of the `names` of which `text` is probably a typo, and not a word of its own.

    Those differ by two swapped letters, or if they are long, by any one edit. Letter case is ignored.
    """
    from rapidfuzz.distance import OSA

    text = text[:_MAX_TEXT_LENGTH].casefold()
    return [
        index
        for index, name in enumerate(map(str.casefold, names))
        if OSA.distance(text, name, score_cutoff=1) == 1
        and (len(name) >= _MIN_LONG_LENGTH or sorted(name) == sorted(text))
    ]


def format_suggestion(names: Sequence[str]) -> str:
    """Return " Did you mean A or B?" for `names`, to append to a sentence, or "" if there are none."""
    return f" Did you mean {' or '.join(names)}?" if names else ""

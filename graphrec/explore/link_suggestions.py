"""Suggestions for the edition and add-on links that a games catalogue lacks, and the file from which they load."""

import csv
import hashlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import orjson
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.hours import compute_playtime_hours
from graphrec.domain.items import Items
from graphrec.domain.timestamps import get_timestamp
from graphrec.domain.title_links import infer_title_links
from graphrec.domain.vocabulary import ABSENT
from graphrec.home.home import Home
from graphrec.ingest.rejects import METADATA_COLUMNS, escape_cell
from graphrec.store.files import write_atomically
from graphrec.store.reads import read_history_chunks

_MAX_SAMPLE_EVENTS = 500_000
_MAKER_GROUPS = frozenset({"developer", "developers", "publisher", "publishers", "studio"})
_ADD_ON_WORD = re.compile(r"\b(?:dlc\d*|soundtrack|ost|artbook|add-?on|expansion|season pass)\b", re.IGNORECASE)
_ADD_ON_HINT = re.compile(r"\bpack\b|\s[-\u2013]\s", re.IGNORECASE)
_TRIAL_WORD = re.compile(r"\b(?:demo|beta)\b", re.IGNORECASE)
_MIN_OWNERS = 3
_MIN_SHARED_FRACTION = 0.95
"""Players collect a series, so most owners of a sequel own its first game. Nearly all owners of an add-on do."""
_MIN_UNPLAYED_OWNERS = 10
"""With this many owners and no hours, beside a base game that has hours, an item is not a game that runs by itself."""


@dataclass(frozen=True)
class OwnershipSample:
    """Who owns which game, among some players."""

    owned: Sparse
    """[players, games] of ones."""
    is_played: Mask
    """[games]: whether any of the players has hours in it."""


@dataclass(frozen=True)
class LinkSuggestion:
    """A link from the game at `game_index` to the one at `base_index`, for the catalogue column `column`."""

    column: Literal["edition_of", "requires"]
    game_index: int
    base_index: int
    owner_count: int
    shared_owner_count: int
    """How many of the game's owners also own the base game."""


def suggest_links(games: Items, sample: OwnershipSample) -> list[LinkSuggestion]:
    """Return the links that titles and `sample` suggest for games that declare none.

    A wrong link withholds a game from players, so these are a stricter selection of what `infer_title_links` gives.
    """
    owners = sample.owned.T.tocsr()
    owner_counts = np.diff(owners.indptr)

    def count_shared_owners(first_games: Ints, second_games: Ints) -> Floats:
        return np.asarray(owners[first_games].multiply(owners[second_games]).sum(axis=1), np.float64)

    links = infer_title_links(games.names, owner_counts.astype(np.float64), count_shared_owners)
    bases = np.maximum(*links)
    declared_links = games.edition_of + games.requires
    # Loading a row lists its game and releases it if it is withheld, which a suggestion must not do.
    is_changeable = (games.listed | ~games.listed.any()) & ~games.rejected & (np.diff(declared_links.indptr) == 0)
    indices = np.flatnonzero((bases != ABSENT) & is_changeable)
    related_pairs = set(zip(*declared_links.nonzero(), strict=True))
    contained_pairs = set(zip(*games.contains.nonzero(), strict=True))
    suggestions = []
    for game, shared_count in zip(indices.tolist(), count_shared_owners(indices, bases[indices]), strict=True):
        base = int(bases[game])
        is_edition = links.edition_of[game] != ABSENT
        if (base, game) not in related_pairs and (is_edition or (game, base) not in contained_pairs):
            column: Literal["edition_of", "requires"] = "edition_of" if is_edition else "requires"
            suggestions.append(LinkSuggestion(column, game, base, int(owner_counts[game]), int(shared_count)))
    confirmed = (
        link
        for link in suggestions
        if not _have_different_makers(games, link)
        and (link.column == "edition_of" or _is_add_on(games, link, sample.is_played))
    )
    return sorted(confirmed, key=lambda link: (link.column, games.names[link.base_index], link.game_index))


def _have_different_makers(games: Items, link: LinkSuggestion) -> bool:
    """Return True if both games name developers or publishers, and share none."""
    game_makers, base_makers = (
        {name.casefold() for group in _MAKER_GROUPS for name in games.rows[index].tags.get(group, ())}
        for index in (link.game_index, link.base_index)
    )
    return bool(game_makers and base_makers) and game_makers.isdisjoint(base_makers)


def _is_add_on(games: Items, link: LinkSuggestion, is_played: Mask) -> bool:
    """Return True if the game needs its base game, unlike a sequel, a standalone expansion or a demo."""
    title, base_title = games.names[link.game_index], games.names[link.base_index]

    def is_added_to_title(pattern: re.Pattern[str]) -> bool:
        return len(pattern.findall(title)) > len(pattern.findall(base_title))

    if is_added_to_title(_TRIAL_WORD):
        return False
    if is_added_to_title(_ADD_ON_WORD):
        return 2 * link.shared_owner_count >= link.owner_count
    if is_played[link.game_index]:
        return False
    if is_played[link.base_index] and link.owner_count >= _MIN_UNPLAYED_OWNERS:
        return 2 * link.shared_owner_count >= link.owner_count
    min_owner_count = 1 if is_added_to_title(_ADD_ON_HINT) else _MIN_OWNERS
    return link.shared_owner_count >= max(_MIN_SHARED_FRACTION * link.owner_count, min_owner_count)


def read_ownership_sample(home: Home, games: Items) -> OwnershipSample:
    """Return the ownership of `games` by the first players in id order, who have about 500,000 events in all."""
    is_played = np.zeros(len(games), bool)
    matrices = [sparse.csr_array((0, len(games)), dtype=np.int64)]
    event_count = 0
    for tables in read_history_chunks(home.graph, home.progress, "Reading libraries"):
        players = tables.to_arrays().to_players(games, get_timestamp())
        matrices.append(players.holdings.sign())
        is_played[compute_playtime_hours(players).nonzero()[1]] = True
        event_count += len(tables.events)
        if event_count >= _MAX_SAMPLE_EVENTS:
            break
    return OwnershipSample(sparse.vstack(matrices, format="csr"), is_played)


def write_suggestions(directory: Path, games: Items, suggestions: Sequence[LinkSuggestion]) -> Path:
    """Write `suggestions` as a games file in `directory`, and return its path. An existing file is never changed.

    If no game is listed, the file also has the other games, as listing only some would hold back the rest.
    """
    rows = [["id", "edition_of", "requires", METADATA_COLUMNS[-1]]]
    for link in suggestions:
        base_cell = orjson.dumps([games.ids[link.base_index]]).decode()
        link_cells = [base_cell, ""] if link.column == "edition_of" else ["", base_cell]
        rows.append([games.ids[link.game_index], *link_cells, _describe_suggestion(games, link)])
    if not games.listed.any():
        linked_games = {link.game_index for link in suggestions}
        other_games = (game for game in np.flatnonzero(~games.rejected).tolist() if game not in linked_games)
        rows += ([games.ids[game], "", "", "Keep this row: it lists the game."] for game in other_games)
    text = io.StringIO()
    csv.writer(text).writerows(map(escape_cell, row) for row in rows)
    links_digest = hashlib.sha256(orjson.dumps([row[:-1] for row in rows])).hexdigest()[:8]
    file = directory / f"games-links-{links_digest}.csv"
    if not file.exists():
        directory.mkdir(exist_ok=True)
        write_atomically(file, text.getvalue())
    return file


def _describe_suggestion(games: Items, link: LinkSuggestion) -> str:
    relation = "an edition" if link.column == "edition_of" else "an add-on"
    description = f"{games.names[link.game_index]} looks like {relation} of {games.names[link.base_index]}."
    if not link.owner_count:
        return description
    return f"{description} {link.shared_owner_count:,} of its {link.owner_count:,} owners own that too."

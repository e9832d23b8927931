import re
from pathlib import Path

import numpy as np
from scipy import sparse

from graphrec.domain.item_row import Item
from graphrec.explore.link_suggestions import OwnershipSample, suggest_links
from tests.support.builders import make_games


def test_add_ons_and_editions_are_suggested_but_not_sequels_demos_or_namesakes():
    owners_by_game = [
        (Item("Tide", tags={"developer": ("North",)}), range(40)),
        (Item("Tide Gold Edition"), range(50, 52)),
        (Item("Tide HD", tags={"developer": ("South",)}), []),
        (Item("Tide Soundtrack"), []),
        (Item("Tide Frozen Coast"), range(20)),
        (Item("Tide Deep Water"), range(20)),
        (Item("Tide Lost Fleet"), range(36, 42)),
        (Item("Tide Racing"), range(1)),
        (Item("Tide Demo"), range(20)),
        (Item("Tide 2"), range(20)),
        (Item("Tide Map DLC", requires=("Tide 2",)), range(20)),
        (Item("Tide Ship DLC", rejected=True), range(20)),
        (Item("Tide Sail DLC", listed=False), range(20)),
        (Item("Tide Complete Pack", contains=("Tide",)), range(20)),
    ]
    games = make_games(*(game for game, _ in owners_by_game))
    owned = np.zeros((60, len(games)), int)
    for game, owners in owners_by_game:
        owned[list(owners), games.get_index(game.id)] = 1
    sample = OwnershipSample(sparse.csr_array(owned), games.build_mask(["Tide", "Tide Deep Water"]))
    links = [
        (games.ids[link.game_index], link.column, games.ids[link.base_index]) for link in suggest_links(games, sample)
    ]
    assert links == [
        ("Tide Gold Edition", "edition_of", "Tide"),
        ("Tide Frozen Coast", "requires", "Tide"),
        ("Tide Soundtrack", "requires", "Tide"),
    ]


def test_the_suggested_file_loads_and_changes_only_links(engine):
    def check_links():
        return next(check for check in engine.explore.doctor() if check.name == "Links")

    base, gold, soundtrack = "=Tide; One", "=Tide; One Gold Edition", "=Tide; One Soundtrack"
    purchases = [("p", base), ("p", soundtrack), ("q", gold), ("q", "Other")]
    engine.add([{"player": player, "type": "purchase", "game": game} for player, game in purchases])
    check = check_links()
    file = Path(re.search(r"/\S+\.csv", check.detail)[0])
    assert check.verdict == "warning" and not re.search(r'(^|,)"?=', file.read_text(), re.MULTILINE)
    edited_text = file.read_text() + "\n"
    file.write_text(edited_text)
    assert check_links() == check and file.read_text() == edited_text

    assert not engine.load(file).rejections
    games = engine.home.get_catalogue().games
    assert {row.id: (row.edition_of, row.requires, row.tags, row.content_digests) for row in games.rows} == {
        base: ((), (), {}, {}),
        gold: ((base,), (), {}, {}),
        soundtrack: ((), (base,), {}, {}),
        "Other": ((), (), {}, {}),
    }
    assert [offer.id for offer in engine.recommend("p").items] == ["Other"]
    assert check_links().verdict == "ok"

import numpy as np
import pytest

from graphrec.domain.title_links import infer_title_links
from graphrec.domain.vocabulary import ABSENT


def infer_links(owners_by_title):
    """Return the editions and the add-ons as {title: base title}. An owner is one letter."""
    titles = list(owners_by_title)
    owners = list(map(set, owners_by_title.values()))

    def count_shared_owners(first, second):
        return np.array([len(owners[a] & owners[b]) for a, b in zip(first, second, strict=True)])

    links = infer_title_links(titles, np.array(list(map(len, owners)), dtype=float), count_shared_owners)
    return [{titles[game]: titles[base] for game, base in enumerate(bases) if base != ABSENT} for bases in links]


@pytest.mark.parametrize(
    "edition",
    [
        "Iron Tide GOTY",
        "IRON TIDE™ - Game of the Year Edition",
        "Iron Tide: Director's Cut",
        "Iron Tide (Admiral Edition)",
        "Iron Tide Digital Deluxe",
        "Iron Tide 10th Anniversary Edition",
    ],
)
def test_a_title_with_an_edition_suffix_is_an_edition_of_the_plain_title(edition):
    assert infer_links({edition: "abc", "Iron Tide": ""}) == [{edition: "Iron Tide"}, {}]


def test_without_a_plain_title_the_most_owned_edition_is_the_base_game():
    links = infer_links({"Acre Gold": "a", "Acre HD Edition": "bcd", "Acre: Winter": "bc"})

    assert links == [{"Acre Gold": "Acre HD Edition"}, {"Acre: Winter": "Acre HD Edition"}]


def test_an_add_on_needs_a_keyword_or_owners_who_have_the_base_game():
    _, add_ons = infer_links(
        {"Acre": "abcd", "Acre: Winter": "abc", "Acre Racing": "axyz", "Acre Tactics": "", "Acre - Soundtrack": ""}
    )

    assert add_ons == {"Acre: Winter": "Acre", "Acre - Soundtrack": "Acre"}


def test_a_sequel_is_a_base_game_with_its_own_add_ons_and_editions():
    titles = ["Acre", "Acre 2", "Acre III", "Acre 2 Gold", "Acre 2: Winter", "Acre III Season Pass", "Acreage"]

    assert infer_links(dict.fromkeys(titles, "abc")) == [
        {"Acre 2 Gold": "Acre 2"},
        {"Acre 2: Winter": "Acre 2", "Acre III Season Pass": "Acre III"},
    ]


@pytest.mark.parametrize("titles", [[], ["", "???"], ["Gold", "Edition", "Deluxe"], ["Prey", "PREY"], ["農場", "海戦"]])
def test_titles_with_nothing_to_compare_give_no_links(titles):
    assert infer_links(dict.fromkeys(titles, "ab")) == [{}, {}]

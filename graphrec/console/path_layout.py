"""Coordinates for the paths behind a score, in pixels. A template draws each path as one row of SVG boxes."""

from dataclasses import dataclass
from functools import partial

from graphrec.console.pages import build_item_url, build_url, shorten_text
from graphrec.ranking.score_paths import PathEdge, PathNode, ScorePath

_BOX_HEIGHT = 48
_MIN_BOX_WIDTH = 72
_MAX_CAPTION_LENGTH = 22
_CAPTION_CHARACTER_WIDTH = 9
_EDGE_CHARACTER_WIDTH = 7
_PADDING = 12
_ARROW_LENGTH = 8


@dataclass(frozen=True)
class PathBox:
    """A node, its shortened caption, the URL of its page if it has one, and its horizontal extent."""

    node: PathNode
    caption: str
    url: str | None
    x: int
    width: int


@dataclass(frozen=True)
class PathArrow:
    """An edge, with the SVG path data of its line and of its head, and the x coordinate of its middle."""

    edge: PathEdge
    line: str
    head: str
    x: float


@dataclass(frozen=True)
class PathLayout:
    """The boxes, arrows and total size of one drawn path."""

    path: ScorePath
    boxes: tuple[PathBox, ...]
    arrows: tuple[PathArrow, ...]
    width: int
    height: int = _BOX_HEIGHT


def compute_path_layout(path: ScorePath, player: str, game: str | None) -> PathLayout:
    """Return the layout of `path` from left to right, with each box and arrow as wide as its text.

    Its links keep `player` chosen, and open a player on the props of `game`, if that is given.
    """
    find_url = partial(_find_page_url, player=player, catalogue=game)
    boxes = [_build_box(path.nodes[0], find_url(path.nodes[0]), 0)]
    arrows = []
    for edge, node in zip(path.edges, path.nodes[1:], strict=True):
        left = boxes[-1].x + boxes[-1].width
        right = left + _EDGE_CHARACTER_WIDTH * len(edge.type) + 2 * _PADDING + _ARROW_LENGTH
        tip, head_length = (right, -_ARROW_LENGTH) if edge.start < edge.end else (left, _ARROW_LENGTH)
        y = _BOX_HEIGHT // 2 + 4
        arrows.append(PathArrow(edge, f"M{left} {y}H{right}", f"M{tip} {y}l{head_length} -4v8z", (left + right) / 2))
        boxes.append(_build_box(node, find_url(node), right))
    return PathLayout(path, tuple(boxes), tuple(arrows), boxes[-1].x + boxes[-1].width)


def _build_box(node: PathNode, url: str | None, x: int) -> PathBox:
    caption = shorten_text(node.name, _MAX_CAPTION_LENGTH)
    width = max(_MIN_BOX_WIDTH, _CAPTION_CHARACTER_WIDTH * max(len(caption), len(node.label)) + 2 * _PADDING)
    return PathBox(node, caption, url, x, width)


def _find_page_url(node: PathNode, player: str, catalogue: str | None) -> str | None:
    match node.label, node.key:
        case "Player", {"id": id}:
            return build_url("player", id=id, game=catalogue)
        case "Game", {"id": id}:
            return build_item_url(str(id), None, player)
        case "Prop", {"id": id, "game": game}:
            return build_item_url(str(id), str(game), player)
    return None

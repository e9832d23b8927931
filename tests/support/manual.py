"""The manual's pages, parsed into their code blocks, links, anchors and tables."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

ROOT = Path(__file__).parents[2]
PAGE_PATHS = (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
DEMO_SENTENCE = "The examples run on the demo"
_FILE_CAPTION = re.compile(r"`([^`\s]+\.\w+)`:$")


@dataclass(frozen=True)
class CodeBlock:
    location: str
    language: str
    """Empty for an indented block, and for a fence that names none."""
    text: str
    file_name: str | None
    """The file that the block is the content of, if the paragraph before it ends with `NAME.ext`:."""


@cache
def parse_page(path):
    return SyntaxTreeNode(MarkdownIt("commonmark").enable("table").parse(path.read_text("utf-8")))


def find_nodes(path, *types):
    return [node for node in parse_page(path).walk() if node.type in types]


def get_plain_text(node):
    """Return the text of `node` without markup, and with a space for each line break."""
    return "".join(leaf.content or " " * (leaf.type == "softbreak") for leaf in node.walk() if not leaf.children)


def find_code_blocks(path):
    """Return every code block of the page, including those in lists and quotes."""
    blocks = []
    for node in find_nodes(path, "fence", "code_block"):
        previous = node.previous_sibling
        caption = previous and previous.type == "paragraph" and _FILE_CAPTION.search(previous.children[0].content)
        location = f"{path.name}:{node.map[0] + 1}"
        blocks.append(CodeBlock(location, node.info, node.content, caption[1] if caption else None))
    return blocks


def runs_on_demo(path):
    return any(DEMO_SENTENCE in get_plain_text(node) for node in find_nodes(path, "paragraph"))


def find_link_targets(path):
    """Return the targets of the page's links and images, except those on other hosts."""
    targets = (node.attrs.get("href") or node.attrs["src"] for node in find_nodes(path, "link", "image"))
    return [target for target in targets if not re.match(r"https?://", target)]


def find_anchors(path):
    """Return the anchors that GitHub gives the page's headings."""
    titles = (get_plain_text(node).lower() for node in find_nodes(path, "heading"))
    return {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}


def read_table(path, heading):
    """Return the rows of the first table below `heading`, each as a list of plain texts."""
    for first, second in pairwise(find_nodes(path, "heading", "table")):
        if first.type == "heading" and get_plain_text(first) == heading and second.type == "table":
            return [[get_plain_text(cell) for cell in row.children] for row in second.children[1].children]
    raise LookupError(f"{path.name} has no table below the heading {heading!r}")

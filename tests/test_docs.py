"""The manual: every example runs, every link leads somewhere, and the reference tables agree with the code."""

import re
import shutil
import tomllib

import pytest
import typer.main

from graphrec import Engine, strategies
from graphrec.cli import app
from graphrec.experiments.overrides import OWN_SHOP
from graphrec.ranking.exploration import EXPLORATION_STRATEGY
from graphrec.ranking.top_n import CATALOGUE_STRATEGY, PINNED_STRATEGY
from graphrec.serving.reranking import INELIGIBLE_STRATEGY
from graphrec.settings import Settings
from graphrec.similarity.cart import CART_STRATEGY
from tests.conftest import DELETE_ALL_NODES
from tests.support.examples import PARSED_COMMANDS, run_examples
from tests.support.homes import get_connection_settings
from tests.support.manual import (
    PAGE_PATHS,
    ROOT,
    find_anchors,
    find_code_blocks,
    find_link_targets,
    find_nodes,
    read_table,
    runs_on_demo,
)

DOCS = ROOT / "docs"
EXAMPLE_PAGES = [path for path in PAGE_PATHS if find_code_blocks(path)]
SOURCE_PATTERNS = ("graphrec/**/*", "cypher/**/*", "loaders/**/*", "benchmarks/*", "scripts/*", "tests/**/*.py", "*")
SOURCE_SUFFIXES = {".py", ".html", ".js", ".cypher", ".sql", ".toml", ".yml", ""}


@pytest.fixture(scope="module")
def _discard_studio_graph(query):
    """The examples write to the shared studio's graph, so the next test that uses the studio loads it again."""
    yield
    query(DELETE_ALL_NODES)


@pytest.mark.usefixtures("_discard_studio_graph")
@pytest.mark.parametrize("page", list(filter(runs_on_demo, EXAMPLE_PAGES)), ids=lambda page: page.stem)
def test_examples_run_on_the_demo(page, studio, address, query, tmp_path, monkeypatch):
    shutil.copytree(studio.home.path / "models", tmp_path / "home/models")
    with Engine(tmp_path / "home", **get_connection_settings(address)) as engine:
        run_examples(page, engine, query, tmp_path, monkeypatch)


@pytest.mark.parametrize("page", [page for page in EXAMPLE_PAGES if not runs_on_demo(page)], ids=lambda page: page.stem)
def test_examples_run_on_an_empty_home(page, engine, query, tmp_path, monkeypatch):
    run_examples(page, engine, query, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("markdown", "message"),
    [
        ("    graphrec status", "Nothing runs or checks this block"),
        ("- An item:\n\n  ```yaml\n  a: 1\n  ```", "Nothing runs or checks this block"),
        ("```text\nno command\n```", "Nothing runs or checks this block"),
        ("`unused.csv`:\n\n```csv\nid\n```", "No later example uses unused.csv"),
        ("```sh\nfalse\ntrue\n```", "The script failed"),
        ("```sh\necho one\n```\n```text\ntwo\n```", "The real output is"),
        ('```sh\necho \'{"a": 1, "b": 2}\'\n```\n```json\n{"a": "..."}\n```', "The real output is"),
        ("```sh\ngraphrec serve --prot 1\n```", "No such option"),
        ("```sh\ngraphrec campaigns revert missing\n```", "missing"),
        ("```toml\nsede = 1\n```", "sede"),
        ("```cypher\nMATCH (game:Gmae) RETURN game\n```", "returns no rows"),
    ],
)
def test_a_wrong_or_unchecked_example_fails(markdown, message, engine, query, tmp_path, monkeypatch):
    (tmp_path / "page.md").write_text(markdown)
    with pytest.raises(Exception) as raised:
        run_examples(tmp_path / "page.md", engine, query, tmp_path, monkeypatch)
    assert message in str(raised.value)


def test_each_command_that_is_only_parsed_names_a_test_that_exists():
    assert [path for path in PARSED_COMMANDS.values() if not (ROOT / path).is_file()] == []


def test_ci_runs_the_readmes_test_command():
    [line] = [block.text.strip() for block in find_code_blocks(ROOT / "README.md") if "pytest" in block.text]
    assert line in (ROOT / ".ci/run").read_text()


def is_valid_link(source_path, target):
    file_name, _, anchor = target.partition("#")
    path = (source_path.parent / file_name).resolve() if file_name else source_path
    return path.exists() and (not anchor or anchor in find_anchors(path))


def test_every_link_leads_to_a_file_and_heading_that_exist():
    links = [(page, target) for page in (*PAGE_PATHS, ROOT / "CHANGELOG.md") for target in find_link_targets(page)]
    for path in (path for pattern in SOURCE_PATTERNS for path in ROOT.glob(pattern)):
        if path.is_file() and path.suffix in SOURCE_SUFFIXES:
            targets = re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text("utf-8", errors="replace"))
            links += [(ROOT / path.name, target) for target in targets]
    assert len(links) > 200
    assert [(path.name, target) for path, target in links if not is_valid_link(path, target)] == []


def test_the_index_links_to_every_page():
    linked_names = {target.partition("#")[0] for target in find_link_targets(DOCS / "index.md")}
    assert {page.name for page in PAGE_PATHS} - linked_names == {"README.md", "index.md"}


def test_every_source_file_that_the_manual_names_exists():
    spans = {node.content for page in PAGE_PATHS for node in find_nodes(page, "code_inline")}
    paths = [span for span in spans if re.fullmatch(r"(\w+/)+[\w.]+\.(py|cypher|sql|lock)", span)]
    assert len(paths) > 20
    assert [path for path in paths if not ((ROOT / "graphrec" / path).exists() or (ROOT / path).exists())] == []


def test_every_command_and_option_that_the_text_names_exists():
    root = typer.main.get_command(app)
    spans = {node.content for page in PAGE_PATHS for node in find_nodes(page, "code_inline")}
    for span in sorted(span for span in spans if span.startswith("graphrec ")):
        command, words = root, span.split()[1:]
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            assert words[0] in command.commands, span
            command = command.commands[words.pop(0)]
        options = {"--help"}.union(*(parameter.opts + parameter.secondary_opts for parameter in command.params))
        assert set(re.findall(r"--[\w-]+", span)) <= options, span


@pytest.mark.parametrize("catalogue", ["games", "props"])
def test_the_table_of_scores_has_every_strategy(catalogue):
    other_names = [
        CART_STRATEGY,
        CATALOGUE_STRATEGY,
        EXPLORATION_STRATEGY,
        INELIGIBLE_STRATEGY,
        PINNED_STRATEGY,
        "tags",
    ]
    documented_names = [
        name
        for names, catalogues, meaning in read_table(DOCS / "strategies.md", "What score means")
        for name in names.split(", ")
        if meaning and catalogue in catalogues.split(", ")
    ]
    registered_names = strategies.list_strategy_names(for_props=catalogue == "props")
    assert sorted(documented_names) == sorted([*registered_names, *other_names, OWN_SHOP])


def test_the_settings_that_are_marked_as_defaults_are_the_defaults(tmp_path):
    [block] = find_code_blocks(DOCS / "settings.md")
    lines = [line for line in block.text.splitlines() if line.startswith("[") or "# Default" in line]
    defaults = {
        name: value for name, value in tomllib.loads("\n".join(lines)).items() if value != {} and name != "props"
    }
    assert len(defaults) > 5
    assert Settings.from_home(tmp_path, **defaults) == Settings.from_home(tmp_path)

"""Running every code block of a page of the manual, in order, as a reader would.

| block | is |
|---|---|
| any, after a paragraph that ends with `NAME.ext`: | written to that file, which a later block must name |
| sh | run by bash. `graphrec` runs in this process, `$KEY` is an admin key, and 127.0.0.1:8000 is a real API |
| python | executed, in one namespace for the page |
| text, json | compared with the output of the sh or python block before it. `...` stands for any text or JSON value |
| toml | validated, and used as the home's settings from then on |
| cypher | run on the graph, and must return rows |

Any other block fails. The commands of `PARSED_COMMANDS`, and Docker's, are only parsed.
"""

import io
import json
import os
import re
import sys
import tomllib
from contextlib import ExitStack, redirect_stdout
from functools import cached_property
from pathlib import Path

import typer.main
import yaml

from graphrec.cli import app
from graphrec.engine import Engine
from graphrec.settings import SETTINGS_FILE_NAME, Settings
from tests.support.example_shell import open_shell
from tests.support.homes import API_KEY, build_environment, run_command, start_api
from tests.support.manual import ROOT, find_code_blocks
from tests.support.plugin_packages import install_package

PARSED_COMMANDS = {
    r"^demo": "tests/cli/test_demo.py",
    r"^serve": "tests/cli/test_serve.py",
    r"^db (start|stop)": "tests/home/test_own_server.py",
    r"^db (backup|restore)": "tests/home/test_backups.py",
    r"^sync kafka": "tests/ingest/sync/test_kafka.py",
    r"^sync sql postgresql:": "tests/ingest/sync/test_sql.py",
    r"^sync steam": "tests/ingest/sync/test_steam.py",
    r" --spark ": "tests/cluster/test_spark.py",
}
"""The commands that need a service or a process of their own, each with the test module that runs it there."""
_FORWARDED_PROGRAMS = ("graphrec", "pip", "docker", "python", "python3")
_VENV_PROGRAMS = (".venv/bin/graphrec", ".venv/bin/pip", ".venv/bin/pytest")
_API_ADDRESS = "127.0.0.1:8000"
_WILDCARD = "..."


def run_examples(page_path, engine, query, directory, monkeypatch):
    """Run the page's blocks in `directory`, on the home of `engine`. `query` runs Cypher on its graph."""
    monkeypatch.chdir(directory)
    # With BROWSER=true, `graphrec browser` opens nothing.
    for name, value in (build_environment(engine) | {"KEY": API_KEY, "BROWSER": "true"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    blocks = find_code_blocks(page_path)
    with ExitStack() as stack:
        runner = _ExampleRunner(engine, query, monkeypatch, stack)
        output = None
        for index, block in enumerate(blocks):
            try:
                output = runner.run_block(block, output, blocks[index + 1 :])
            except Exception as error:
                error.add_note(f"In the example at {block.location}:\n{block.text}")
                raise


def parse_command(arguments):
    """Parse `arguments` as the `graphrec` command does, without running it. Raise a usage error if they are wrong."""
    root = command = typer.main.get_command(app)
    for name in arguments:
        command = getattr(command, "commands", {}).get(name, command)
    command.callback = None
    root.main(arguments, standalone_mode=False)


def matches_text(shown, output):
    """Return True if `shown` is `output`, apart from wildcards, spacing and the length of table rules."""

    def normalize_text(text):
        return "\n".join(" ".join(line.split()) for line in re.sub("─+", "─", text).splitlines() if line.strip())

    pattern = ".*".join(map(re.escape, normalize_text(shown).split(_WILDCARD)))
    return bool(re.fullmatch(pattern, normalize_text(output), re.DOTALL))


def mask_json(value, shown):
    """Return `value` with a wildcard wherever `shown` has one."""
    match value, shown:
        case dict(), dict():
            return {key: mask_json(entry, shown.get(key)) for key, entry in value.items()}
        case list(), list() if len(value) == len(shown):
            return list(map(mask_json, value, shown, strict=True))
    return _WILDCARD if shown == _WILDCARD else value


class _ExampleRunner:
    def __init__(self, engine, query, monkeypatch, stack):
        self._engine = engine
        self._query = query
        self._monkeypatch = monkeypatch
        self._stack = stack
        self._namespace = {}
        stack.callback(self._close_engines)

    def run_block(self, block, previous_output, later_blocks):
        """Run or check `block`, and return its standard output, or None if it is no program."""
        if block.file_name:
            return self._write_file(block, later_blocks)
        match block.language:
            case "sh":
                return self._run_script(self._replace_api_address(block.text))
            case "python":
                with redirect_stdout(io.StringIO()) as output:
                    exec(self._replace_api_address(block.text), self._namespace)
                return output.getvalue()
            case "text" if previous_output is not None:
                assert matches_text(block.text, previous_output), f"The real output is:\n{previous_output}"
            case "json" if previous_output is not None:
                shown = json.loads(block.text)
                assert mask_json(json.loads(previous_output), shown) == shown, f"The real output is:\n{previous_output}"
            case "toml":
                (self._engine.home.path / SETTINGS_FILE_NAME).write_text(block.text)
                Settings.from_home(self._engine.home.path)
            case "cypher":
                assert self._query(block.text), "The query returns no rows"
            case _:
                raise AssertionError(f"Nothing runs or checks this block, whose language is {block.language!r}")
        return None

    @cached_property
    def _run_script(self):
        programs = (*_FORWARDED_PROGRAMS, *_VENV_PROGRAMS)
        return self._stack.enter_context(open_shell(Path(".shell").absolute(), os.environ, programs, self._handle_call))

    @cached_property
    def _api_port(self):
        return self._stack.enter_context(start_api(self._engine)).base_url.port

    def _replace_api_address(self, text):
        return text.replace(_API_ADDRESS, f"127.0.0.1:{self._api_port}") if _API_ADDRESS in text else text

    def _write_file(self, block, later_blocks):
        name = Path(block.file_name)
        mention = name.stem if name.parts[0] == "$GRAPHREC_HOME" else name.parts[0]
        is_used = any(mention in later.text for later in later_blocks if later.language in ("sh", "python"))
        assert is_used, f"No later example uses {mention}"
        path = Path(os.path.expandvars(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block.text)

    def _close_engines(self):
        for value in self._namespace.values():
            if isinstance(value, Engine):
                value.close()

    def _handle_call(self, program, arguments):
        match program, arguments:
            case "graphrec", _ if any(re.search(pattern, " ".join(arguments)) for pattern in PARSED_COMMANDS):
                parse_command(arguments)
            case "graphrec", _:
                output = run_command(self._engine, *arguments)
                return output if isinstance(output, str) else json.dumps(output)
            case "pip", ["install", *_, requirement]:
                self._install_requirement(requirement)
            case "docker", ["compose", *compose_arguments]:
                _check_compose_arguments(compose_arguments)
            case "python", ["-m", module, *_] if module.startswith("benchmarks"):
                _check_benchmark_arguments(arguments[1:])
            case ("python3", ["-m", "venv", ".venv"]) | ("pytest", []):
                pass  # .ci/run runs both.
            case _:
                raise AssertionError(f"Nothing runs or checks `{program} {' '.join(arguments)}`")
        return ""

    def _install_requirement(self, requirement):
        """Check the extras of a requirement of graphrec itself, or register the plug-in in a local directory."""
        if match := re.fullmatch(r"\.(?:\[(.+)\])?", requirement):
            extras = _read_project(ROOT)["optional-dependencies"]
            assert not match[1] or set(match[1].split(",")) <= set(extras)
            return
        [(strategy, target)] = _read_project(Path(requirement))["entry-points"]["graphrec.strategies"].items()
        module, class_name = target.split(":")
        source = Path(requirement, f"{module}.py").read_text()
        self._monkeypatch.syspath_prepend(
            install_package(Path(".site").absolute(), module, source, {strategy: class_name})
        )


def _read_project(directory):
    return tomllib.loads((directory / "pyproject.toml").read_text())["project"]


def _check_compose_arguments(arguments):
    """Check the service and the command that a Compose command runs. tests/test_deployment.py checks the file."""
    if arguments[0] != "up":
        index = arguments.index("graphrec")
        assert arguments[index - 1] in yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
        parse_command(arguments[index + 1 :])


def _check_benchmark_arguments(arguments):
    """Check that the module of `python -m benchmarks.NAME`, or of each group of `python -m benchmarks`, exists."""
    module, *groups = arguments
    for name in groups if module == "benchmarks" else [module.removeprefix("benchmarks.")]:
        assert (ROOT / "benchmarks" / f"{name}.py").is_file(), f"There is no benchmark {name!r}"

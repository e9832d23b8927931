"""Commands as whole processes: `recommend` beside its imports, and `demo` to its first answer."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx

from benchmarks.homes import build_command_environment, open_data_set, run_command
from benchmarks.measuring import BenchmarkResult, measure_median_seconds, run_python, track_peak_memory
from benchmarks.workloads import build_recommendation_path, sample_player_ids
from graphrec import Engine

_API_KEY = "benchmark-key"
_RELEASE_DEMO_SECONDS = 42
_LIST_LIBRARIES_SCRIPT = """
import json, runpy, sys
try:
    runpy.run_module("graphrec", run_name="__main__")
except SystemExit:
    files = {name: getattr(module, "__file__", None) or "" for name, module in list(sys.modules.items())}
    print(json.dumps([name for name, file in files.items() if "site-packages" in file]))
"""
_IMPORT_LIBRARIES_SCRIPT = """
import contextlib, json, sys
for name in json.load(open(sys.argv[1])):
    with contextlib.suppress(ImportError):
        __import__(name)
"""


def run_benchmarks() -> Iterator[BenchmarkResult]:
    """Yield the results of `recommend` for games on steam and for props on lol, and that of `demo`."""
    for name, options in {"steam": [], "lol": ["--game", "lol"]}.items():
        with open_data_set(name, trained=True) as engine:
            yield _benchmark_command(engine, sample_player_ids(engine)[0], options)
    yield _benchmark_demo()


def _benchmark_demo() -> BenchmarkResult:
    """Compare with the checkout that GRAPHREC_BENCHMARK_RELEASE names, or else with that release's recorded time.

    Neo4j's jars are cached. Each checkout compiles the kernels that it has not compiled before.
    """
    seconds, peak_mb = _time_demo(Path(__file__).parents[1])
    if release_directory := os.environ.get("GRAPHREC_BENCHMARK_RELEASE"):
        reference_seconds, remark = _time_demo(Path(release_directory))[0], "Beside the release."
    else:
        reference_seconds, remark = _RELEASE_DEMO_SECONDS, "Beside the release on another machine."
    return BenchmarkResult("`demo` to its first list", seconds, reference_seconds, 2, peak_mb, remark=remark)


def _time_demo(checkout_directory: Path) -> tuple[float, float]:
    """Return the seconds from the start of `demo` on a new home to its first list, and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"GRAPHREC_HOME": home, "GRAPHREC_API_KEY": _API_KEY}
        command_line = [sys.executable, "-m", "graphrec", "demo", "--port", "0"]
        start_time = time.perf_counter()
        with (
            subprocess.Popen(command_line, cwd=checkout_directory, env=environment, stdout=subprocess.PIPE) as process,
            track_peak_memory(process.pid) as peak,
        ):
            try:
                [url] = re.findall(r"http://[^/]+", process.stdout.readline().decode())
                headers = {"Authorization": f"Bearer {_API_KEY}"}
                httpx.get(url + build_recommendation_path("p0001", None), headers=headers).raise_for_status()
                return time.perf_counter() - start_time, peak.mb
            finally:
                process.terminate()
                process.communicate()
                Engine(home).data.stop()


def _benchmark_command(engine: Engine, player: str, options: list[str]) -> BenchmarkResult:
    arguments = ["recommend", player, *options, "--json"]
    modules_json = run_python(
        "-c", _LIST_LIBRARIES_SCRIPT, *arguments, environment=build_command_environment(engine)
    ).output.splitlines()[-1]
    libraries = [name for name in json.loads(modules_json) if not name.startswith("graphrec")]
    libraries_file = engine.home.path / "libraries.json"
    libraries_file.write_text(json.dumps(libraries))
    import_seconds = measure_median_seconds(lambda: run_python("-c", _IMPORT_LIBRARIES_SCRIPT, libraries_file))
    command_seconds = measure_median_seconds(lambda: run_command(engine, *arguments))
    label = f"`recommend` for {'props' if options else 'games'}, whole process"
    peak_mb = run_command(engine, *arguments).peak_mb
    return BenchmarkResult(
        label, command_seconds, import_seconds + 0.5, 1, peak_mb, remark="Beside its imports and 0.5 s."
    )

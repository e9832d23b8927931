"""The benchmarks' entry point. The benchmarks themselves are too slow to run as tests."""

import importlib
import subprocess
import sys

import psutil

from tests.support.manual import ROOT
from tests.support.polling import wait_until


def test_a_group_that_is_killed_by_a_signal_fails_the_run():
    command_line = [sys.executable, "-m", "benchmarks", "friends"]
    with psutil.Popen(command_line, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        [group_process] = wait_until(run.children, "the group's process to start")
        group_process.kill()
        assert run.communicate()[1] == "The group friends was killed by SIGKILL.\n"
    assert run.returncode == 1


def test_every_benchmark_imports_only_names_that_exist():
    """`__main__` runs on import, and `peers` needs the `benchmarks` extra."""
    names = {file.stem for file in ROOT.glob("benchmarks/*.py")} - {"__main__", "peers"}
    assert [name for name in names if not importlib.import_module(f"benchmarks.{name}").__doc__] == []

"""A bash process for the manual's examples, which hands the calls of some programs to this process."""

import subprocess
from contextlib import contextmanager

_SCRIPT = r"""
set -euo pipefail
state=$1; shift
exec 3>&1 4<&0 </dev/null 2>"$state/stderr"
forward_call() { printf '%s\0' "$@" >"$state/arguments"; echo call >&3; read -ru 4; cat "$state/reply"; }
for program; do eval "$program() { forward_call ${program##*/} \"\$@\"; }"; done
curl() { command curl --fail-with-body "$@"; }
while read -ru 4; do source "$state/block" >"$state/stdout"; echo done >&3; done
"""


@contextmanager
def open_shell(state_directory, environment, programs, handle_call):
    """Yield a function that runs a script in one lasting bash, and returns its standard output.

    A call of one of `programs` prints what `handle_call(name, arguments)` returns. A command that fails, or an HTTP
    error in curl, raises `AssertionError`.
    """
    state_directory.mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}

    def run_script(script):
        (state_directory / "block").write_text(script)
        print(file=process.stdin)
        while (message := process.stdout.readline()) == "call\n":
            name, *arguments = (state_directory / "arguments").read_text().split("\0")[:-1]
            (state_directory / "reply").write_text(handle_call(name, arguments))
            print(file=process.stdin)
        output = (state_directory / "stdout").read_text()
        assert message == "done\n", f"The script failed:\n{output}{(state_directory / 'stderr').read_text()}"
        return output

    with subprocess.Popen(
        ["bash", "-c", _SCRIPT, "bash", state_directory, *programs], env=environment, **pipes
    ) as process:
        yield run_script

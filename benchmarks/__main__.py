"""Compare each workload with a peer implementation or a lower bound in the same run, and print ratio and peak memory.

GRAPHREC_DATA=... python -m benchmarks [GROUP ...]

Each group runs in its own process, so that its peak memory is independent of the other groups.
"""

import signal
import subprocess
import sys
import time

GROUPS = (
    "writes",
    "reads",
    "peers",
    "training",
    "serving",
    "commands",
    "friends",
    "extending",
    "campaigns",
    "cypher_edits",
    "growth",
)
_GROUP_SCRIPT = "from benchmarks.{} import run_benchmarks\nfor result in run_benchmarks(): print(result, flush=True)"

if unknown_groups := set(sys.argv[1:]) - set(GROUPS):
    raise SystemExit(f"There is no group {min(unknown_groups)}. There are: {', '.join(GROUPS)}.")
failures = []
for group in sys.argv[1:] or GROUPS:
    print(f"# {group}", flush=True)
    start_time = time.monotonic()
    exit_code = subprocess.call([sys.executable, "-c", _GROUP_SCRIPT.format(group)])
    print(f"({time.monotonic() - start_time:.0f} s)\n", flush=True)
    if exit_code < 0:
        failures.append(f"The group {group} was killed by {signal.Signals(-exit_code).name}.")
    elif exit_code:
        failures.append(f"The group {group} failed with exit code {exit_code}.")
sys.exit("\n".join(failures) or None)

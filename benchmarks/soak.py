"""Memory, CPU and latency of one server under reads, writes, an experiment and scheduled retraining.

python -m benchmarks.soak [--minutes MINUTES] [--workers N]
"""

import sys
import time

import numpy as np
import psutil
import typer

from benchmarks.traffic import generate_traffic, open_small_studio
from graphrec.cli.server_process import spawn_server
from graphrec.simulator.rpg_props import GAME

REQUESTS_PER_SECOND = 20
WRITE_FRACTION = 0.1
PERIOD_COUNT = 10


def main(minutes: float = 30, workers: int = 1) -> None:
    """Run a server under load, and print statistics for each period. The exit code is 1 if any call failed."""

    def get_cpu_seconds() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    with (
        open_small_studio() as engine,
        spawn_server(engine, workers, GRAPHREC_TRAIN__EVERY=f"{minutes / PERIOD_COUNT}m") as server,
    ):
        engine.experiments.start("soak", ["default", "miml"], game=GAME)
        root = psutil.Process(server.process.pid)
        processes = root.children() if workers > 1 else [root]
        print("minute  calls  failed  model  read p50  p99 ms  write p50 ms  CPU ms a call  MB  threads  files")
        with generate_traffic(server.client, REQUESTS_PER_SECOND, WRITE_FRACTION) as calls:
            for period in range(1, PERIOD_COUNT + 1):
                first_index = len(calls)
                start_cpu_seconds = get_cpu_seconds()
                time.sleep(60 * minutes / PERIOD_COUNT)
                period_calls = calls[first_index:]
                cpu_seconds = get_cpu_seconds() - start_cpu_seconds
                read_ms = [1000 * call.seconds for call in period_calls if not call.is_write]
                write_ms = [1000 * call.seconds for call in period_calls if call.is_write]
                print(
                    f"{period * minutes / PERIOD_COUNT:6.1f} {len(period_calls):6} "
                    f"{sum(not call.ok for call in period_calls):7} "
                    f"{max(call.model or 0 for call in period_calls):6} "
                    f"{np.median(read_ms):9.1f} {np.quantile(read_ms, 0.99):7.1f} "
                    f"{np.median(write_ms):13.1f} {1000 * cpu_seconds / len(period_calls):14.2f} "
                    f"{sum(process.memory_info().rss for process in processes) >> 20:4} "
                    f"{sum(process.num_threads() for process in processes):7} "
                    f"{sum(process.num_fds() for process in processes):6}",
                    flush=True,
                )
        print(server.log_path.read_text())
    sys.exit(not all(call.ok for call in calls))


if __name__ == "__main__":
    typer.run(main)

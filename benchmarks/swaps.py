"""Ten model swaps under steady load on two servers of one home, then a killed training and one on corrupt data.

python -m benchmarks.swaps [--workers N]
"""

import random
import subprocess
import sys
import time
from datetime import timedelta

import numpy as np
import typer

from benchmarks.traffic import PLAYER_COUNT, generate_traffic, open_small_studio
from graphrec.cli.server_process import ServerProcess, spawn_server
from graphrec.engine import Engine
from graphrec.simulator import END
from graphrec.training.scheduler import build_subprocess_environment

REQUESTS_PER_SECOND = 10
SWAP_COUNT = 10


def start_command(engine: Engine, *arguments: str) -> subprocess.Popen[bytes]:
    """Start `graphrec` with `arguments` on the home of `engine`, and return the process."""
    command_line = [sys.executable, "-m", "graphrec", *arguments]
    return subprocess.Popen(command_line, env=build_subprocess_environment(engine.home), stdout=subprocess.DEVNULL)


def get_served_versions(*servers: ServerProcess) -> list[int]:
    """Return the model version that each of `servers` responds with."""
    return [server.client.get("/v1/recommendations/games").json()["model"] for server in servers]


def add_random_purchases(engine: Engine) -> None:
    """Simulate a corrupt feed: add ten times the existing number of purchases, of uniformly random games."""
    rng = random.Random(0)
    games = engine.home.get_catalogue().games.ids
    times = [(END - timedelta(hours=hours)).isoformat() for hours in range(1, 500)]
    engine.add(
        {"player": f"x{player}", "type": "purchase", "game": game, "time": rng.choice(times)}
        for player in range(10 * PLAYER_COUNT)
        for game in rng.sample(games.ids, 4)
    )


def main(workers: int = 1) -> None:
    """Print the serving model after each training, and the requests' latency. The exit code is 1 if any failed."""
    with (
        open_small_studio() as engine,
        spawn_server(engine, workers) as first_server,
        spawn_server(engine) as second_server,
    ):
        with (
            generate_traffic(first_server.client, REQUESTS_PER_SECOND) as first_calls,
            generate_traffic(second_server.client, REQUESTS_PER_SECOND) as second_calls,
        ):
            for swap in range(1, SWAP_COUNT + 1):
                command_line = ["train"] if swap == 1 else ["train", "--strategy", "popular"]
                exit_code = start_command(engine, *command_line).wait()
                print(
                    f"{' '.join(command_line)}: exit {exit_code}, "
                    f"and the servers answer from {get_served_versions(first_server, second_server)}",
                    flush=True,
                )

            training = start_command(engine, "train")
            time.sleep(4)
            training.kill()
            print(
                f"killed: exit {training.wait()}, "
                f"and the servers answer from {get_served_versions(first_server, second_server)}"
            )
            add_random_purchases(engine)
            start_command(engine, "train").wait()
            print(
                f"broken data: {engine.models.list()[-1].held_back} The servers answer from "
                f"{get_served_versions(first_server, second_server)}"
            )
        calls = first_calls + second_calls
        p50, p99, maximum = np.quantile([1000 * call.seconds for call in calls], [0.5, 0.99, 1])
        print(f"{len(calls):,} requests, {sum(not call.ok for call in calls)} failed")
        for server in (first_server, second_server):
            print(*(line for line in server.log_path.read_text().splitlines() if '"level":"error"' in line), sep="\n")
        print(f"models seen: {sorted({call.model for call in calls if call.model})}")
        print(f"latency: median {p50:.1f} ms, p99 {p99:.1f} ms, longest {maximum:.0f} ms")
    sys.exit(not all(call.ok for call in calls))


if __name__ == "__main__":
    typer.run(main)

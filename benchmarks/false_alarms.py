"""The false positive rate of A/A tests on a simulated free-to-play shop, and the power to detect an injected lift.

python -m benchmarks.false_alarms [TESTS]
"""

import sys

import numpy as np
import pyarrow as pa
from scipy.stats import ttest_ind

from graphrec import simulator
from graphrec.domain.arrays import Floats, Mask
from graphrec.domain.events import Events
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.domain.timestamps import get_timestamp
from graphrec.experiments.assignment import AssignmentPolicy
from graphrec.experiments.outcomes import Outcomes
from graphrec.experiments.results import Contrast
from graphrec.experiments.statistics import ALPHA, RatioSample, compute_contrast, compute_power, simulate_windows

PLAYER_COUNT = 50_000
END = get_timestamp(simulator.END)


def simulate_revenue() -> tuple[list[str], Floats]:
    """Return the ids of the players who were active in the shop's last two weeks, and the revenue from each."""
    tables = simulator.simulate_puzzle_shop(player_count=PLAYER_COUNT, day_count=45)
    time_index = tables.events.schema.get_field_index("time")
    timestamps = tables.events["time"].cast(pa.int64())
    events = Events.from_table(tables.events.set_column(time_index, "time", timestamps))
    props = Items([Item(prop_id) for prop_id in tables.props["id"].to_pylist()], game=tables.props["game"][0].as_py())
    windows, _ = simulate_windows(events, AssignmentPolicy("", "players", (0.5, 0.5), END), END)
    players = [events.player.vocabulary[row] for row in windows.player]
    return players, Outcomes.from_events(events, windows, props, []).revenue


def make_revenue_sample(revenue: Floats) -> RatioSample:
    """Return `revenue` as a sample with a denominator of one for each player."""
    return RatioSample(revenue, np.ones(len(revenue)))


def _compare_revenue(control: Floats, treatment: Floats) -> Contrast:
    result = compute_contrast(make_revenue_sample(control), make_revenue_sample(treatment))
    assert result is not None, f"Too few payers among {len(control)} control and {len(treatment)} treatment players"
    return result


def report_error_rates(revenue: Floats, assignment: AssignmentPolicy, splits: list[Mask]) -> None:
    """Print the false positive rate over `splits`, and the detection rate and interval coverage of an injected lift.

    The lift is the one that `experiment start` reports as detectable with 80% power.
    """
    pairs = [(revenue[~is_treated], revenue[is_treated]) for is_treated in splits]
    false_positive_rate = np.mean([_compare_revenue(control, treatment).significant for control, treatment in pairs])
    welch_rate = np.mean(
        [ttest_ind(control, treatment, equal_var=False).pvalue < ALPHA for control, treatment in pairs]
    )
    print(
        f"  shares {assignment.shares}: false alarms {false_positive_rate:.1%} (plain Welch {welch_rate:.1%})",
        flush=True,
    )
    if lift := compute_power(make_revenue_sample(revenue), len(revenue), assignment, 0.05).detectable_lift:
        comparisons = [_compare_revenue(control, treatment * (1 + lift)) for control, treatment in pairs]
        detection_rate = np.mean([result.difference.low > 0 for result in comparisons])
        coverage = np.mean(
            [result.lift is None or result.lift.low <= lift <= result.lift.high for result in comparisons]
        )
        print(
            f"    a planted {lift:+.0%} is found in {detection_rate:.1%}, and lies in its interval in {coverage:.1%}",
            flush=True,
        )


def main(test_count: int) -> None:
    """Run `test_count` tests for each allocation, with the simulated revenue and with a heavier-tailed one."""
    players, revenue = simulate_revenue()
    heavy_tailed_revenue = revenue * np.random.default_rng(0).lognormal(0, 1.2, len(players))
    for shares in ((0.5, 0.5), (0.9, 0.1)):
        assignments = [AssignmentPolicy(f"test-{test}", "players", shares, END) for test in range(test_count)]
        splits = [
            np.array([assignment.get_arm_index(player, END) for player in players], dtype=bool)
            for assignment in assignments
        ]
        for values in (revenue, heavy_tailed_revenue):
            payer_revenue = np.sort(values[values > 0])[::-1]
            top_decile_fraction = payer_revenue[: len(payer_revenue) // 10].sum() / payer_revenue.sum()
            print(
                f"{len(players):,} simulated players, {len(payer_revenue) / len(players):.1%} of whom pay; "
                f"the top tenth of payers bring {top_decile_fraction:.0%} of revenue"
            )
            report_error_rates(values, assignments[0], splits)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)

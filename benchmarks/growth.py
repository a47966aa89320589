"""How regret grows with steps T, arms K and changes L: python -m benchmarks.growth"""

import argparse
import math

import numpy as np

from benchmarks.regret import ADAPTIVE_POLICIES, print_header, print_row
from stream_bandit import AdSwitch
from stream_bandit.evaluation import Scenario, simulate

BASE_SIZE = {"T": 100_000, "K": 4, "L": 3}
SWEEPS = {
    "T": (10_000, 100_000, 1_000_000, 10_000_000),
    "K": (2, 4, 8, 16, 32),
    "L": (1, 3, 7, 15, 31),
}


def build_rising_arm_scenario(horizon: int, arm_count: int, change_count: int) -> Scenario:
    """The hard case: arm 0 stays at 0.5, while the others rise from 0.2 to 0.8 in rotation."""
    means = [[0.5] + [0.2] * (arm_count - 1) for _ in range(change_count + 1)]
    for rise_index, row in enumerate(means[1::2]):
        row[1 + rise_index % (arm_count - 1)] = 0.8
    starts = [horizon * segment // len(means) for segment in range(len(means))]
    return Scenario(horizon=horizon, means=means, starts=starts)


def measure_regrets(
    horizon: int, arm_count: int, change_count: int, runs: int, workers: int | None
) -> list[float]:
    """Return each policy's mean pseudo-regret, followed by the theoretical bound."""
    published = {f"C1 = {c1}": AdSwitch.published(horizon, c1) for c1 in (1, 32)}
    scenario = build_rising_arm_scenario(horizon, arm_count, change_count)
    outcomes = simulate(scenario, {**ADAPTIVE_POLICIES, **published}, runs=runs, workers=workers)
    bound = math.sqrt(arm_count * (change_count + 1) * horizon * math.log(horizon))
    return [*(outcome.pseudo_regret.mean for outcome in outcomes.values()), bound]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--workers", type=int, help="threads; by default, one for each core")
    options = parser.parse_args()
    print_header(
        "", *ADAPTIVE_POLICIES, "Published, C1 = 1", "Published, C1 = 32", "√(K(L+1)T·log T)"
    )
    for symbol, values in SWEEPS.items():
        rows = []
        for value in values:
            size = {**BASE_SIZE, symbol: value}
            rows.append(
                measure_regrets(size["T"], size["K"], size["L"], options.runs, options.workers)
            )
            print_row([f"{symbol} = {value:,}", *(f"{regret:,.0f}" for regret in rows[-1])])
        sizes = np.array(values) + (symbol == "L")
        slopes = np.polyfit(np.log(sizes), np.log(rows), 1)[0]
        print_row([f"**Exponent of {symbol}**", *(f"**{slope:.2f}**" for slope in slopes)])


if __name__ == "__main__":
    main()

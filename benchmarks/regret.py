"""Pseudo-regret of the default policies and their peers: python -m benchmarks.regret"""

import argparse
import json
import statistics
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from stream_bandit import UCB, AdSwitch, Policy, SwitchingThompson
from stream_bandit.evaluation import FAMILIES, Scenario, generate, parse_scenarios, simulate
from stream_bandit.evaluation.simulation import Outcome

ADAPTIVE_POLICIES: dict[str, Policy] = {
    "SwitchingThompson": SwitchingThompson(),
    "AdSwitch": AdSwitch(),
}
STEPS_PER_EFFORT = 400_000
SCENARIOS_PER_FAMILY = 10


def build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scenarios", type=Path, help="a scenario file; by default, the families")
    parser.add_argument("--effort", type=float, default=3, help="multiplies the number of runs")
    parser.add_argument("--seed", type=int, default=5_000_000, help="the first seed")
    parser.add_argument("--workers", type=int, help="threads; by default, one for each core")
    return parser


def run_suite(
    options: argparse.Namespace, policies: Mapping[str, Policy]
) -> Iterator[tuple[str, list[dict[str, Outcome]]]]:
    """Yield the outcomes of each scenario in `--scenarios`, or of several from each family."""
    suite: dict[str, list[Scenario]]
    if options.scenarios:
        suite = {
            name: [scenario]
            for name, scenario in parse_scenarios(options.scenarios.read_bytes()).items()
        }
    else:
        seeds = range(options.seed, options.seed + SCENARIOS_PER_FAMILY)
        suite = {family: [generate(family, seed) for seed in seeds] for family in FAMILIES}
    for name, scenarios in suite.items():
        step_budget = options.effort * STEPS_PER_EFFORT / len(scenarios)
        simulate_options = {"first_seed": options.seed, "workers": options.workers}
        run_counts = [max(2, round(step_budget / scenario.horizon)) for scenario in scenarios]
        pairs = zip(scenarios, run_counts, strict=True)
        results = [
            simulate(scenario, policies, runs=run_count, **simulate_options)
            for scenario, run_count in pairs
        ]
        yield name, results


def print_row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles: str) -> None:
    print_row(titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


def build_peer_columns(peers: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
    """Return the regrets of the best peer overall, and of the best peer for each scenario."""
    names = next(iter(peers.values()))
    best_peer = min(
        names, key=lambda name: statistics.geometric_mean(row[name] for row in peers.values())
    )
    return {
        best_peer: {scenario: row[best_peer] for scenario, row in peers.items()},
        "Hindsight": {scenario: min(row.values()) for scenario, row in peers.items()},
    }


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--peers", type=Path, help="JSON: {scenario: {peer: pseudo-regret}}")
    options = parser.parse_args()
    if options.peers and not options.scenarios:
        parser.error("--peers needs --scenarios")
    policies = ADAPTIVE_POLICIES if options.peers else {**ADAPTIVE_POLICIES, "UCB": UCB()}
    columns: dict[str, dict[str, float]] = {name: {} for name in policies}
    if options.peers:
        columns |= build_peer_columns(json.loads(options.peers.read_text()))

    print_header("Scenario", *columns)
    for scenario, results in run_suite(options, policies):
        for name in policies:
            regrets = (outcomes[name].pseudo_regret.mean for outcomes in results)
            columns[name][scenario] = statistics.geometric_mean(regrets)
        print_row([scenario, *(f"{column[scenario]:,.0f}" for column in columns.values())])
    print()
    for name in ADAPTIVE_POLICIES:
        for peer in list(columns)[len(ADAPTIVE_POLICIES) :]:
            ratios = [
                regret / columns[peer][scenario] for scenario, regret in columns[name].items()
            ]
            mean_ratio = statistics.geometric_mean(ratios)
            print(f"{name} to {peer}: {mean_ratio:.2f}, and {max(ratios):.2f} at worst")


if __name__ == "__main__":
    main()

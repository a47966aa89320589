"""Pseudo-regret on live traffic, beside re-implemented peers: python -m benchmarks.live"""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from benchmarks.live_routers import PEERS, EngineRouter
from benchmarks.live_scenarios import FAMILIES, LiveScenario, generate_scenario
from benchmarks.live_simulator import Traffic, count_false_alarms
from benchmarks.regret import build_peer_columns, print_header, print_row

POLICIES = ("adswitch", "switching-thompson")
OUTAGE_START = 120.0
_PAYMENTS = LiveScenario(
    rate=300,
    duration=OUTAGE_START + 60,
    tick=0.1,
    starts=[0.0, OUTAGE_START],
    means=[[0.95, 0.91, 0.87], [0.0, 0.91, 0.87]],
    delays=2.0,
    failure_delay=2.0,
    lost_share=0.01,
)
OUTAGES = {
    "Declines every payment": _PAYMENTS,
    # No payment is declined, and no success arrives before the run ends.
    "Hangs": replace(
        _PAYMENTS,
        means=[[0.95, 0.91, 0.87], [1.0, 0.91, 0.87]],
        delays=[[2.0, 2.0, 2.0], [1e9, 2.0, 2.0]],
    ),
}


class ScenarioResult(NamedTuple):
    regrets: dict[str, float]  # By policy or peer.
    false_alarm_counts: dict[str, int]  # By policy.


def run_scenario(family: str, seed: int) -> ScenarioResult:
    traffic = Traffic(generate_scenario(family, seed), seed)
    result = ScenarioResult({}, {})
    for policy in POLICIES:
        router = EngineRouter(traffic, seed, policy)
        result.regrets[policy] = traffic.run_router(router).pseudo_regret
        result.false_alarm_counts[policy] = count_false_alarms(traffic.scenario, router.alarms)
    for name, build_peer in PEERS.items():
        result.regrets[name] = traffic.run_router(build_peer(traffic, seed)).pseudo_regret
    return result


def count_outage_payments(outage: str, policy: str, seed: int) -> int:
    """Count the payments that go to the leading gateway from `OUTAGE_START` on."""
    traffic = Traffic(OUTAGES[outage], seed)
    arms = traffic.run_router(EngineRouter(traffic, seed, policy)).arms
    return int((arms[traffic.tick_times >= OUTAGE_START] == 0).sum())


def print_regrets(results: dict[tuple[str, int], ScenarioResult]) -> None:
    """Print geometric means of regret ratios, and the mean number of false alarms in a run."""
    # A regret below 1 counts as 1, which keeps every ratio finite.
    regrets = {
        key: {name: max(regret, 1.0) for name, regret in result.regrets.items()}
        for key, result in results.items()
    }
    peer_columns = build_peer_columns(
        {key: {name: row[name] for name in PEERS} for key, row in regrets.items()}
    )
    champion, hindsight = peer_columns
    print(f"The champion is the best peer overall: {champion}.")
    print("Hindsight is the best peer for each scenario.")
    keys_by_row = {family: [key for key in results if key[0] == family] for family, _ in results}
    keys_by_row["All"] = list(results)
    for policy in POLICIES:
        ratios = {
            peer: {key: regrets[key][policy] / column[key] for key in results}
            for peer, column in peer_columns.items()
        }
        print()
        print_header(
            policy, "Pseudo-regret", "To champion", "To hindsight", "Worst", "False alarms"
        )
        for title, keys in keys_by_row.items():
            regret = statistics.geometric_mean(regrets[key][policy] for key in keys)
            champion_ratio = statistics.geometric_mean(ratios[champion][key] for key in keys)
            hindsight_ratios = [ratios[hindsight][key] for key in keys]
            false_alarms = statistics.mean(results[key].false_alarm_counts[policy] for key in keys)
            print_row(
                [
                    title,
                    f"{regret:,.0f}",
                    f"{champion_ratio:.2f}",
                    f"{statistics.geometric_mean(hindsight_ratios):.2f}",
                    f"{max(hindsight_ratios):.2f}",
                    f"{false_alarms:.1f}",
                ]
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--effort", type=int, default=1, help="scenarios from each family")
    parser.add_argument("--seed", type=int, default=5_000_000, help="the first seed")
    parser.add_argument("--workers", type=int, help="processes; by default, one for each core")
    options = parser.parse_args()
    if options.effort < 1:
        parser.error("--effort must be at least 1")
    seeds = range(options.seed, options.seed + options.effort)
    with ProcessPoolExecutor(options.workers) as pool:
        scenario_futures = {
            (family, seed): pool.submit(run_scenario, family, seed)
            for family in dict.fromkeys(options.families)
            for seed in seeds
        }
        outage_futures = {
            (outage, policy): [
                pool.submit(count_outage_payments, outage, policy, seed) for seed in seeds
            ]
            for outage in OUTAGES
            for policy in POLICIES
        }
        print_regrets({key: future.result() for key, future in scenario_futures.items()})
        print("\nPayments to the leading gateway in the 60 s after it fails, of 18,000:\n")
        print_header("The gateway", *POLICIES)
        for outage in OUTAGES:
            counts = [
                statistics.mean(future.result() for future in outage_futures[outage, policy])
                for policy in POLICIES
            ]
            print_row([outage, *(f"{count:,.0f}" for count in counts)])


if __name__ == "__main__":
    main()

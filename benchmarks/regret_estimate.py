"""The error of `estimated_regret` at the end of a run: python -m benchmarks.regret_estimate"""

import statistics

from benchmarks.regret import ADAPTIVE_POLICIES, build_parser, print_header, print_row, run_suite


def main() -> None:
    options = build_parser(__doc__).parse_args()
    print_header(
        "Scenario",
        *(f"{name} {statistic}" for name in ADAPTIVE_POLICIES for statistic in ("error", "bias")),
    )
    errors: dict[str, list[float]] = {name: [] for name in ADAPTIVE_POLICIES}
    for scenario, results in run_suite(options, ADAPTIVE_POLICIES):
        cells = [scenario]
        for name in ADAPTIVE_POLICIES:
            runs = (run for outcomes in results for run in outcomes[name].runs)
            relative_errors = [
                run.estimated_regret / run.pseudo_regret - 1
                for run in runs
                if run.estimated_regret is not None and run.pseudo_regret > 0
            ]
            errors[name].append(statistics.median(map(abs, relative_errors)))
            cells += [f"{errors[name][-1]:.0%}", f"{statistics.median(relative_errors):+.0%}"]
        print_row(cells)
    medians = (f"{statistics.median(column):.0%}" for column in errors.values())
    print_row(["Median", *(cell for median in medians for cell in (median, ""))])


if __name__ == "__main__":
    main()

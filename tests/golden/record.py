"""Overwrites the golden outputs: python -m tests.golden.record

Run it only after an intended change of behaviour. `xzcat` prints an output.
"""

from tests.golden.cases import CASES, EXPECTED_DIRECTORY, get_expected_path
from tests.golden.json_lines import write_records


def record_cases():
    EXPECTED_DIRECTORY.mkdir(exist_ok=True)
    for case_name, run_case in CASES.items():
        records = run_case()
        write_records(get_expected_path(case_name), records)
        print(f"{case_name}: {len(records)} lines")


if __name__ == "__main__":
    record_cases()

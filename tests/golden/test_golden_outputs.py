"""Fixed seeds give exactly the recorded outputs."""

import pytest

from tests.golden.cases import CASES, get_expected_path
from tests.golden.json_lines import assert_records_equal, read_records
from tests.golden.traffic import ADAPTIVE_POLICIES


def read_events(case_name, event_type):
    records = read_records(get_expected_path(case_name))
    return [record for record in records if record.get("type") == event_type]


@pytest.mark.parametrize("case_name", CASES)
def test_output_equals_the_golden_output(case_name):
    assert_records_equal(CASES[case_name](), read_records(get_expected_path(case_name)))


@pytest.mark.parametrize("policy_name", ADAPTIVE_POLICIES)
def test_golden_outputs_cover_a_detected_change(policy_name):
    assert policy_name in {change["bandit"] for change in read_events("files", "change")}
    assert read_events(f"engine-worst-{policy_name}", "change")
    assert read_events(f"engine-ignore-{policy_name}", "change")
    assert read_records(get_expected_path(f"policy-{policy_name}"))[-1]["changes"]


def test_golden_file_output_covers_the_rejection_reasons():
    assert {rejection["reason"] for rejection in read_events("files", "rejected")} == {
        "cancelled",
        "duplicate",
        "invalid-field",
        "late",
        "malformed",
        "missing-field",
        "no-arms",
        "reward-out-of-range",
        "unknown-arm",
        "unmatched",
    }

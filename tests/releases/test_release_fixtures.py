"""The current code loads all that each release stored, and resumes from it."""

from collections import Counter
from pathlib import Path

import pytest

from tests.golden.command_line import inspect_state, read_output, run_with_state
from tests.golden.json_lines import assert_records_equal, read_records
from tests.golden.traffic import POLICY_PARAMETERS
from tests.releases import file_fixture, kafka_fixture, object_fixtures

RELEASE_DIRECTORIES = sorted(path for path in Path(__file__).parent.glob("[!_.]*") if path.is_dir())


@pytest.fixture(params=RELEASE_DIRECTORIES, ids=lambda path: path.name)
def release_directory(request):
    return request.param


def sum_by_bandit(rows, field):
    totals = Counter()
    for row in rows:
        totals[row["bandit"]] += row[field]
    return totals


def assert_state_is_whole(rows, expected_rows):
    """Compare the rows of `inspect` with the release's own, for the same stored state."""
    rows_by_arm = {(row["bandit"], row["arm"]): row for row in rows}
    assert len(rows) == len(expected_rows)
    for expected in expected_rows:
        row = rows_by_arm[expected["bandit"], expected["arm"]]
        for field in ("policy", "episode", "mean", "open_choices"):
            assert row[field] == pytest.approx(expected[field]), (field, expected)
        # Release 0.1.0 counted no reward while an earlier choice of its bandit was open.
        has_open_choices = sum_by_bandit(rows, "open_choices")[row["bandit"]] > 0
        assert row["rewards"] == expected["rewards"] or (
            has_open_choices and row["rewards"] > expected["rewards"]
        )
    # A journal omits the choices that follow direct rewards, so a replay draws their arms again.
    assert sum_by_bandit(rows, "choices") == sum_by_bandit(expected_rows, "choices")


def assert_run_matches(records, expected_records):
    """Compare a resumed run with the release's. Draws differ, so arms are not compared."""

    def describe_run(run_records):
        rows = [record for record in run_records if "type" not in record]
        return (
            [(r["bandit"], r["id"], r["ts"]) for r in run_records if r.get("type") == "choice"],
            [r["source"] for r in run_records if r.get("reason") in ("duplicate", "cancelled")],
            [sum_by_bandit(rows, field) for field in ("choices", "rewards", "open_choices")],
        )

    assert describe_run(records) == describe_run(expected_records)


def test_the_first_release_has_fixtures():
    assert "971a16c" in [path.name for path in RELEASE_DIRECTORIES]


def test_a_state_directory_loads_completely(release_directory, tmp_path):
    file_fixture.extract_files(release_directory, tmp_path)
    rows = inspect_state(tmp_path)
    assert_state_is_whole(rows, read_records(release_directory / "files-stored.jsonl.xz"))
    assert {row["policy"] for row in rows} == set(POLICY_PARAMETERS)


def test_a_run_without_new_input_repeats_nothing(release_directory, tmp_path):
    file_fixture.extract_files(release_directory, tmp_path)
    stored_output = read_output(tmp_path)
    run_with_state(tmp_path)
    assert_records_equal(read_output(tmp_path), stored_output)
    expected_rows = read_records(release_directory / "files-stored.jsonl.xz")
    assert_state_is_whole(inspect_state(tmp_path), expected_rows)


def test_a_file_run_resumes_as_the_release_did(release_directory, tmp_path):
    file_fixture.extract_files(release_directory, tmp_path)
    records = file_fixture.resume_files(tmp_path)
    assert_run_matches(records, read_records(release_directory / "files-resumed.jsonl.xz"))
    for bandit in file_fixture.PROBE_BANDITS:
        *events, row = [record for record in records if record.get("bandit") == bandit]
        # Both finished ids are deduplicated. The open choice and the early reward are joined.
        outcomes = [event.get("reason", event["type"]) for event in events]
        assert outcomes == ["duplicate", "duplicate", "choice"]
        assert (row["rewards"], row["open_choices"]) == (4, 0)
        assert row["mean"] == (1 + 0.5 + 0.25 + 0.125) / 4


@pytest.mark.parametrize("object_name", object_fixtures.OBJECT_NAMES)
def test_an_object_resumes_as_the_release_did(release_directory, object_name):
    data = object_fixtures.read_serialized_objects(release_directory)[object_name]
    entries = read_records(release_directory / "objects-resumed.jsonl.xz")
    (expected,) = [entry["records"] for entry in entries if entry["name"] == object_name]
    assert_records_equal(object_fixtures.resume_object(object_name, data), expected)


def test_a_kafka_group_learns_each_forwarded_event_once(release_directory, broker, tmp_path):
    fixture = kafka_fixture.read_kafka_fixture(release_directory)
    kafka_fixture.load_kafka_fixture(broker, fixture)
    stored_rows = kafka_fixture.inspect_group(broker, fixture.topic, tmp_path)
    assert_state_is_whole(stored_rows, read_records(release_directory / "kafka-stored.jsonl.xz"))

    records = kafka_fixture.resume_kafka(broker, fixture, tmp_path)
    assert [record for record in records if record.get("type") == "rejected"] == []
    rows = [record for record in records if "type" not in record]
    input_reward_counts = kafka_fixture.count_input_rewards(broker, fixture.topic)
    assert kafka_fixture.count_learned_rewards(rows) == input_reward_counts
    assert_run_matches(records, read_records(release_directory / "kafka-resumed.jsonl.xz"))

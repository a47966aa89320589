import json
import random
from pathlib import Path

import pytest
from click.testing import CliRunner

from stream_bandit_connectors.cli import main
from tests.support.processes import run_command

UNIFORM_SPEC = "epsilon-greedy:epsilon=1"
POLICY_FLAGS = f"--policy adswitch --policy {UNIFORM_SPEC}"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generate_log(row_count, **fields):
    """Arm a has propensity 0.8 and mean reward 0.2. Arm b has propensity 0.2 and mean 0.8."""
    rng = random.Random(1)
    events = []
    for _ in range(row_count):
        arm, propensity, mean = ("a", 0.8, 0.2) if rng.random() < 0.8 else ("b", 0.2, 0.8)
        reward = int(rng.random() < mean)
        events.append({"arm": arm, "reward": reward, "propensity": propensity, **fields})
    return events


def run_replay(events, arguments=""):
    text = (
        events if isinstance(events, str) else "".join(f"{json.dumps(event)}\n" for event in events)
    )
    Path("log").write_text(text)
    return CliRunner().invoke(main, f"replay --input log {POLICY_FLAGS} {arguments}".split())


def parse_rewards(result):
    assert result.exit_code == 0, result.output
    return [float(line.split()[1]) for line in result.stdout.splitlines()[2:4]]


def test_a_large_log_gives_the_true_rewards_and_a_winner():
    result = run_replay(generate_log(10_000))
    assert parse_rewards(result) == pytest.approx([0.8, 0.5], abs=0.03)
    assert "adswitch is the best" in result.stdout
    assert "propensities" not in result.stdout


def test_a_small_log_is_reported_as_inconclusive():
    assert (
        f"The log is too small to rank adswitch and {UNIFORM_SPEC}"
        in run_replay(generate_log(20)).stdout
    )


def test_reads_csv_with_its_own_column_names():
    events = generate_log(2000)
    lines = [f"{event['arm']},{event['reward']},{event['propensity']}\n" for event in events]
    flags = "--arm-field item --reward-field click --propensity-field chance"
    assert (
        run_replay("".join(["item,click,chance\n", *lines]), flags).stdout
        == run_replay(events).stdout
        != ""
    )


def test_reads_standard_input():
    expected = run_replay(generate_log(500)).stdout
    text = Path("log").read_text()
    piped = run_command("replay", "--input", "-", *POLICY_FLAGS.split(), input=text)
    assert piped.stdout == expected != ""


def test_minimizes_and_clips_in_the_users_units():
    events = [{**event, "reward": 100 + 900 * event["reward"]} for event in generate_log(10_000)]
    result = run_replay(events, "--reward-range 0:200 --clip --minimize")
    assert parse_rewards(result) == pytest.approx([120, 150], abs=4)
    assert "adswitch is the best" in result.stdout


def test_warns_when_arm_frequencies_replace_propensities():
    result = run_replay(generate_log(10_000), "--propensity-field -")
    assert parse_rewards(result) == pytest.approx([0.8, 0.5], abs=0.03)
    assert "No propensities were read" in result.stdout


@pytest.mark.parametrize(
    ("propensity", "message", "is_ranked"),
    [(1, "its estimate is unreliable", False), (0.1, "the propensities are too low", True)],
)
def test_warns_when_the_propensities_do_not_fit_the_log(propensity, message, is_ranked):
    output = run_replay(generate_log(5000, propensity=propensity)).stdout
    assert message in output
    assert ("adswitch is the best" in output) == is_ranked


def test_skips_and_counts_invalid_rows():
    events = generate_log(500)
    invalid_rows = [{"arm": "a", "reward": 7}, {"arm": "a", "reward": 1, "propensity": 0}]
    result = run_replay([*events[:9], *invalid_rows, *events[9:]])
    assert "Rows skipped: 2. The first, at " in result.stderr
    assert result.stdout == run_replay(events).stdout != ""


def test_selects_one_of_several_bandits():
    events = generate_log(500, bandit="x")
    mixed = [*generate_log(100, bandit="y", reward=1), *events]
    assert run_replay(mixed, "--bandit x").stdout == run_replay(events).stdout != ""


@pytest.mark.parametrize(
    ("events", "arguments", "message"),
    [
        ([], "", "has no usable rewards"),
        (generate_log(5), "--bandit z", "no usable rewards for bandit 'z'"),
        (generate_log(5, bandit="x") + generate_log(5, bandit="y"), "", "Pick one with --bandit"),
        ([*generate_log(5), {"arm": "a", "reward": 1}], "", "some rows have a propensity"),
        ("arm,reward\na,1\n", "--propensity-field p", "the fields are 'arm', 'reward'"),
        (
            generate_log(5),
            "--minimize --policy river.UCB:delta=1",
            "River's policies cannot minimize",
        ),
        (generate_log(5), "--input nope.csv", "cannot read nope.csv"),
    ],
)
def test_invalid_input_prints_an_error_and_no_table(events, arguments, message):
    result = run_replay(events, arguments)
    assert result.exit_code != 0
    assert message in result.stderr
    assert result.stdout == ""

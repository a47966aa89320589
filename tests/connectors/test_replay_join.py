"""`replay` on the service's own input and output."""

import itertools
import random
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from stream_bandit.engine import Choice, Engine, EngineSettings, Event, EventKind
from stream_bandit_connectors.cli import main
from stream_bandit_connectors.formats.logged_choices import LoggedChoices
from stream_bandit_connectors.settings import Settings
from tests.support.processes import run_command

START_TIME = 1_800_000_000.1234567


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_choice(choice_id, arm="a", propensity=0.5, seconds=0, bandit="default"):
    ts = datetime.fromtimestamp(START_TIME + seconds, UTC)
    return Choice(bandit, choice_id, arm, propensity, 1, ts)


def build_reward(reward_id, reward=1, seconds=1, **fields):
    return {"id": reward_id, "reward": reward, "ts": START_TIME + seconds, **fields}


def write_log(path, lines):
    Path(path).write_bytes(msgspec.json.Encoder().encode_lines(lines))
    return path


def read_log(*line_lists, bandit=None, propensity_field=None, **settings):
    paths = [write_log(f"log{index}", lines) for index, lines in enumerate(line_lists)]
    log = LoggedChoices(Settings(**settings), bandit)
    log.read_logs(paths, propensity_field)
    return log


def list_rows(log):
    return list(zip(log.arms, log.rewards, log.propensities, strict=True))


def run_replay(*line_lists, flags=""):
    arguments = ["replay", "--policy", "epsilon-greedy:epsilon=1", *flags.split()]
    for index, lines in enumerate(line_lists):
        arguments += ["--input", write_log(f"log{index}", lines)]
    return CliRunner().invoke(main, arguments)


def test_rows_are_in_choice_order_however_the_logs_are_combined():
    output = [
        build_choice("1", "a", 0.9999),
        {"type": "change", "bandit": "other", "arm": "a"},
        build_choice("2", "b", 1e-4),
        {"reason": "late", "type": "rejected"},
        build_choice("3", "a", 0.7),
        build_choice("1", "a", 1.0),
    ]
    requests = [{"type": "request", "id": index, "arms": ["a", "b"]} for index in (1, 2, 3)]
    rewards = [build_reward(3, 0.3), build_reward(1, 0.1), build_reward(2, 0.2), build_reward(1)]
    input_lines = requests + rewards
    interleaved = [line for pair in itertools.zip_longest(input_lines, output) for line in pair]
    for logs in (
        [input_lines, output],
        [output, rewards],
        [input_lines + output],
        [output + input_lines],
        [[line for line in interleaved if line is not None]],
    ):
        log = read_log(*logs)
        assert list_rows(log) == [("a", 0.1, 0.9999), ("b", 0.2, 1e-4), ("a", 0.3, 0.7)]
        assert log.skipped_count == 0


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.4, 0, 0, 0.6]),
        ({"wait": 90}, [0.4, 0, 0.5, 0.6]),
        ({"unanswered": "ignore"}, [0.4, 0.6]),
        ({"minimize": True, "reward_range": (0, 9)}, [0.4, 9, 9, 0.6]),
    ],
)
def test_unanswered_late_and_cancelled_choices(settings, expected):
    choices = [build_choice(name) for name in ("first", "lost", "cancelled", "late", "last")]
    outcomes = [
        {"type": "cancel", "id": "cancelled"},
        build_reward("first", 0.4),
        build_reward("last", 0.6, seconds=59),
        build_reward("late", 0.5, seconds=61),
    ]
    assert read_log(outcomes, choices, **settings).rewards == expected


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (build_reward("2", arm="b"), "names arm 'b', but its choice is 'a'"),
        (build_reward("2", 7), "is outside [0, 1]"),
    ],
)
def test_a_choice_with_an_unusable_reward_is_skipped(reward, message):
    log = read_log([build_choice("1"), build_choice("2")], [build_reward("1", arm="a"), reward])
    assert (list_rows(log), log.skipped_count) == ([("a", 1, 0.5)], 1)
    assert log.first_error.startswith("log1:2: ")
    assert message in log.first_error


def test_ids_are_joined_within_a_bandit():
    lines = [
        {"type": "cancel", "bandit": "y", "id": "1"},
        build_reward("1", 0.2, bandit="y"),
        build_reward("1", 0.7, bandit="x"),
        build_choice("1", "b", bandit="y"),
        build_choice("1", "a", bandit="x"),
    ]
    assert list_rows(read_log(lines, bandit="x")) == [("a", 0.7, 0.5)]


def test_a_choice_with_a_reward_is_a_complete_row():
    choice = {**msgspec.to_builtins(build_choice("1")), "reward": 0.25}
    lines = [choice, choice, {**choice, "id": None}, build_reward("1")]
    assert list_rows(read_log(lines)) == [("a", 0.25, 0.5)] * 2


def test_field_settings_apply_to_the_input_and_not_to_the_output():
    Path("rewards.csv").write_text("order,paid\n1,0.5\n")
    log = LoggedChoices(Settings(id_field="order", reward_field="paid", arm_field="route"), None)
    log.read_logs([write_log("output", [build_choice("1")]), "rewards.csv"], None)
    assert list_rows(log) == [("a", 0.5, 0.5)]


@pytest.mark.parametrize("text", ["id,reward\n1,1\n", '{"id":1,"reward":1}\n'])
def test_an_untimed_reward_on_standard_input_is_not_late(text):
    path = write_log("output", [build_choice("1", seconds=-1e9)])
    result = run_command("replay", "--input", path, "--input", "-", "--policy", "ucb", input=text)
    assert "rows: 1, arms: 1, logged reward: 1" in result.stdout


def test_propensities_of_the_output_can_be_ignored():
    log = read_log([build_choice("1"), build_reward("1")], propensity_field="-")
    assert (log.arms, log.propensities) == (["a"], [])


def test_untimed_rewards_that_name_the_arms_of_their_choices_are_joined_by_id():
    choices = [build_choice("1", "a", 0.1), build_choice("2", "b", 0.2)]
    rewards = [{"id": "1", "arm": "a", "reward": 0}, {"id": "2", "arm": "b", "reward": 1}]
    assert list_rows(read_log(choices, rewards)) == [("a", 0, 0.1), ("b", 1, 0.2)]


def run_direct_loop(*, has_ids, has_timestamps, plays_choices):
    """Return the rewards and choices of a client that sends only rewards that name their arm."""
    engine = Engine(EngineSettings(policy="epsilon-greedy", parameters={"epsilon": 0.5}))
    rng = random.Random(1)
    rewards, choices = [], []
    arm = "a"
    for index in range(60):
        fields = {
            "id": str(index) if has_ids else None,
            "arm": arm,
            "reward": index / 100,
            "ts": START_TIME + index if has_timestamps else None,
        }
        if not index:
            engine.process_batch([Event(EventKind.REWARD, "default", arm="b", reward=0.0)])
        [choice] = engine.process_batch([Event(EventKind.REWARD, "default", **fields)])
        rewards.append(fields)
        choices.append(choice)
        arm = choice.arm if plays_choices else rng.choice("ab")
    return rewards, choices


@pytest.mark.parametrize(
    ("has_ids", "has_timestamps"), [(True, True), (True, False), (False, True)]
)
def test_a_choice_after_a_direct_reward_is_paired_with_the_next_reward(has_ids, has_timestamps):
    options = {"has_ids": has_ids, "has_timestamps": has_timestamps}
    rewards, choices = run_direct_loop(plays_choices=True, **options)
    log = read_log(choices, rewards)
    assert list_rows(log) == [
        (choice.arm, (index + 1) / 100, choice.propensity)
        for index, choice in enumerate(choices[:-1])
    ]
    assert (set(log.arms), log.skipped_count) == ({"a", "b"}, 0)

    result = run_replay(*run_direct_loop(plays_choices=False, **options))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "the next reward does not always name the chosen arm" in result.stderr


def test_a_direct_reward_among_requests_is_skipped():
    lines = [{"type": "request", "id": "1"}, build_choice("1"), build_reward("1", 0.3)]
    log = read_log([*lines, {"id": "2", "arm": "a", "reward": 1}, build_choice("2")])
    assert (list_rows(log), log.skipped_count) == ([("a", 0.3, 0.5)], 1)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([build_choice("1")], "has choices but no rewards"),
        ([build_choice(None)], "has choices but no rewards"),
        ([build_reward("1")], "add the service's output"),
        ([build_choice("1"), build_reward("2")], "no choice in the log led to this reward"),
        ([build_choice("1"), build_reward("1", seconds=99)], "no rewards within --wait (60 s)"),
        ([{"type": "choice", "id": "1"}], "the choice has no value for 'arm'"),
        ([build_choice("1", propensity=0.0), build_reward("1")], "is outside [1e-12, 1]"),
    ],
)
def test_a_log_without_rows_is_explained(lines, message):
    result = run_replay(lines)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_the_command_gives_the_report_of_the_equivalent_rows():
    rng = random.Random(1)
    choices, rewards, rows = [], [], []
    for index in range(500):
        arm, propensity = rng.choice([("a", 0.75)] * 3 + [("b", 0.25)])
        is_success = rng.random() < (0.2 if arm == "a" else 0.8)
        choices.append(build_choice(str(index), arm, propensity, seconds=index))
        rows.append({"arm": arm, "reward": int(is_success), "propensity": propensity})
        if is_success:
            rewards.append(build_reward(index, seconds=index + 100))
    result = run_replay(rewards, choices, flags="--wait 200")
    assert result.stdout == run_replay(rows).stdout != ""
    assert f"counted as the worst: {500 - len(rewards)}. Of these, 0 " in result.stderr
    result = run_replay(rewards, choices, flags="--wait 200 --unanswered ignore")
    assert f"rows: {len(rewards)}, arms: 2, logged reward: 1" in result.stdout

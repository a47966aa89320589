import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from stream_bandit import UCB, AdSwitch
from stream_bandit.evaluation import BUILT_IN, FAMILIES, Scenario, generate, simulate
from stream_bandit_connectors.cli import main
from stream_bandit_connectors.regret_plot import draw_regret

SWAP_SCENARIO = {"horizon": 600, "starts": [0, 300], "means": [[0.9, 0.1], [0.1, 0.9]]}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "swap.json").write_text(json.dumps(SWAP_SCENARIO))
    (tmp_path / "typo.json").write_text(json.dumps({**SWAP_SCENARIO, "dealy": 3}))


def run_simulate(arguments):
    return CliRunner().invoke(main, ["simulate", "--workers", "1", *arguments.split()])


def parse_rows(result):
    assert result.exit_code == 0, result.output
    return [line.split() for line in result.stdout.splitlines()[2:] if line]


@pytest.mark.parametrize(
    ("source", "scenario"),
    [
        ("swap", BUILT_IN["swap"]),
        ("abrupt:3", generate("abrupt", 3)),
        ("swap.json", Scenario(**SWAP_SCENARIO)),
    ],
)
def test_the_table_matches_the_python_api(source, scenario):
    [row] = parse_rows(run_simulate(f"{source} --policy ucb:exploration=0.5 --runs 9 --seed 4"))
    outcome = simulate(scenario, {"p": UCB(0.5)}, runs=9, first_seed=4, workers=1)["p"]
    mean, low, high = (f"{value:,.1f}" for value in outcome.pseudo_regret)
    switching_regret = f"{outcome.switching_regret.mean:,.1f}"
    assert row == ["ucb:exploration=0.5", mean, low, "to", high, switching_regret, "0.0"]


def test_ranks_our_policies_together_with_river_policies():
    specs = "--policy river.RandomPolicy --policy adswitch --policy river.EpsilonGreedy:epsilon=0.8"
    table = parse_rows(run_simulate(f"swap.json {specs} --runs 5"))
    assert table[0][0] == "adswitch"
    assert float(table[0][-1]) >= 1
    assert [float(row[1]) for row in table[1:]] == pytest.approx([240, 240], rel=0.15)


def test_the_horizon_parameter_defaults_to_that_of_the_scenario():
    implicit_row, explicit_row = (
        parse_rows(run_simulate(f"swap.json --runs 2 --policy adswitch-published:c1=1{extra}"))[0][
            1:
        ]
        for extra in ("", ",horizon=600")
    )
    assert implicit_row == explicit_row


def test_a_file_may_name_several_scenarios(tmp_path):
    (tmp_path / "two.json").write_text(
        json.dumps({"now": SWAP_SCENARIO, "late": {**SWAP_SCENARIO, "delay": 9}})
    )
    output = run_simulate("two.json --policy ucb --runs 1").stdout
    assert "two.json: now (arms: 2, steps: 600, changes: 1, runs: 1)" in output
    assert "two.json: late" in output


def test_lists_every_scenario_and_family():
    names = [line.split()[0] for line in run_simulate("--list").stdout.splitlines()]
    assert names == [*BUILT_IN, *(f"{family}:SEED" for family in FAMILIES)]


@pytest.mark.parametrize(("name", "magic"), [("a.png", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_writes_a_plot(tmp_path, name, magic):
    assert run_simulate(f"swap.json --policy ucb --runs 1 --plot {name}").exit_code == 0
    assert (tmp_path / name).read_bytes().startswith(magic)


def test_the_plot_marks_true_and_detected_changes():
    scenario = Scenario(**SWAP_SCENARIO, delay=20)
    outcomes = simulate(scenario, {"p": AdSwitch()}, runs=3, workers=1)
    [axes] = draw_regret({"swap": scenario}, {"swap": outcomes}).axes
    _band, detected_changes, _legend, true_changes = axes.collections
    [change] = outcomes["p"].runs[0].changes
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(outcomes["p"].pseudo_regret.mean)
    assert detected_changes.get_offsets()[:, 0].tolist() == [change.step + 20]
    assert [segment[0, 0] for segment in true_changes.get_segments()] == [300]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nope", "cannot read nope: No such file or directory. For the built-in"),
        ("typo.json", "unknown field `dealy`"),
        ("abrupt:x", "as in abrupt:7"),
        ("swap --policy nope", "the policies are adswitch, "),
        ("swap --policy ucb:x=1", "has no parameter 'x'"),
        ("swap --policy ucb:exploration=-1", "--policy ucb:exploration=-1: "),
        ("swap --policy river.UCB", "'delta'; its parameters are delta, "),
        ("swap --policy river.LinUCBDisjoint", "that need no context are river."),
        ("swap --policy river.Exp3:gamma=7", "swap: "),
        ("outage --policy two-arm-adswitch", "takes at most 2 arms, not 3"),
        ("swap --plot a.txt", "must end in .png, .svg or .pdf"),
        ("swap --plot nowhere/a.png", "there is no directory nowhere"),
        ("swap --runs 0", "0 is not in the range"),
    ],
)
def test_invalid_input_prints_an_error_and_no_table(arguments, message):
    result = run_simulate(arguments)
    assert result.exit_code != 0
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("command", ["simulate", "replay"])
def test_help_does_not_import_river_numba_or_numpy(command):
    python = [sys.executable, "-X", "importtime", "-m", "stream_bandit_connectors"]
    result = subprocess.run([*python, command, "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--policy" in result.stdout
    assert "click" in imported
    assert not imported & {"river", "numba", "numpy"}

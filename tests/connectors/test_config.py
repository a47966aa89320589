"""Settings from flags, environment variables and TOML files."""

import subprocess
import sys

import pytest

from stream_bandit_connectors.config import load_settings
from stream_bandit_connectors.errors import ServiceError
from tests.support.processes import run_command


@pytest.fixture
def load_config(tmp_path):
    def load_config(toml="", **flags):
        (tmp_path / "config.toml").write_text(toml)
        return load_settings({"config": str(tmp_path / "config.toml"), **flags})

    return load_config


def test_flags_override_the_environment_which_overrides_the_file(load_config, monkeypatch):
    monkeypatch.setenv("STREAM_BANDIT_WAIT", "2")
    monkeypatch.setenv("STREAM_BANDIT_SEED", "2")
    settings = load_config(
        "wait = 1\nseed = 1\nreward-range = [-1, 5]", seed="3", arms=("a, b", "7")
    )
    assert (settings.reward_range, settings.wait, settings.seed) == ((-1, 5), 2, 3)
    assert settings.arms == ("a", "b", "7")


def test_reward_range_auto_is_read_from_every_source(load_config, monkeypatch):
    assert load_config("reward-range = [0, 5]", reward_range="auto").reward_range is None
    settings = load_config(
        'reward-range = "auto"\n[bandits.x]\nwait = 1\n[bandits.y]\nreward-range = "0:5"'
    )
    assert [settings.get_bandit_settings(name).reward_range for name in "xyz"] == [
        None,
        (0, 5),
        None,
    ]
    settings = load_config('[bandits.x]\nreward-range = "auto"')
    assert (settings.reward_range, settings.bandits["x"].reward_range) == ((0, 1), None)
    monkeypatch.setenv("STREAM_BANDIT_REWARD_RANGE", "Auto")
    assert load_config("reward-range = [0, 5]").reward_range is None
    assert load_config(reward_range="0:9").reward_range == (0, 9)


def test_bandit_ttl_is_off_by_default(load_config):
    assert load_config().bandit_ttl is None
    assert load_config(bandit_ttl=".5").bandit_ttl == 0.5


def test_a_bandit_inherits_the_settings_that_it_does_not_override(load_config):
    settings = load_config(
        'wait = 5\nparameters = {false_alarm_risk = 0.1}\n[bandits.x]\npolicy = "ucb"'
    )
    bandit_settings = settings.get_bandit_settings("x")
    assert (bandit_settings.policy, bandit_settings.wait, bandit_settings.parameters) == (
        "ucb",
        5,
        {},
    )
    assert settings.get_bandit_settings("y").policy == "adswitch"


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("wiat = 5", "no setting 'wiat'. Did you mean wait. The settings are policy, "),
        ("[bandits.x]\ntopic = 't'", r"\[bandits.x\]: there is no setting 'topic'"),
        ("reward-range = 'automatic'", "as LOW:HIGH, or auto"),
        ("bandit-ttl = 0", "bandit-ttl: 0 is invalid"),
        ("wait = -1", "wait: -1 is invalid"),
        ("unanswered = 'drop'", "Use ignore or worst"),
        ("wait = ", "cannot read .*config.toml"),
        ("sasl_password = 12345", "sasl_password: the value is invalid"),
    ],
)
def test_an_invalid_setting_is_identified_in_the_error(load_config, toml, message):
    with pytest.raises(ServiceError, match=message):
        load_config(toml)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policy", "adswich"], "unknown policy 'adswich'; the policies are adswitch, "),
        (["--parameters", "epsilon=1"], "no parameter 'epsilon'; it has "),
        (["--policy", "adswitch-published"], "needs the parameter 'horizon'"),
        (["--reward-range", "2:1"], "reward_range must be"),
    ],
)
def test_a_run_with_invalid_settings_fails_before_reading_input(options, message):
    result = run_command("run", "--input", "-", *options, input='{"arm": "a", "reward": 1}')
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_the_cli_module_imports_no_slow_dependency():
    code = "import sys, stream_bandit_connectors.cli; print(*sys.modules)"
    imported_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "click" in imported_modules
    assert not {"kafka", "numba", "numpy", "river"} & set(imported_modules)

"""The golden cases. Each returns a list of JSON values that depends only on fixed seeds."""

import dataclasses
import random
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from stream_bandit import ChangeDetector
from stream_bandit.evaluation import Scenario, replay, simulate
from tests.golden import python_api, traffic
from tests.golden.command_line import append_lines, inspect_state, read_output, run_with_state
from tests.golden.json_lines import remove_details
from tests.support.engines import Harness

EXPECTED_DIRECTORY = Path(__file__).parent / "expected"


def run_file_case():
    """Two runs over a growing file. After each: its new output, then `inspect --json`."""
    lines = traffic.generate_open_loop_lines(step_count=1800, phase_length=600, seed=1)
    split_index = len(lines) // 2
    records = []
    output_count = 0
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "config.toml").write_text(traffic.build_config())
        for appended_lines in (lines[:split_index], lines[split_index:]):
            append_lines(directory, appended_lines)
            run_with_state(directory)
            output = read_output(directory)
            records += output[output_count:] + inspect_state(directory)
            output_count = len(output)
    return records


def run_engine_case(policy_name, unanswered):
    """A closed loop, with restarts from a journal and from a checkpoint."""
    harness = Harness(
        policy=policy_name,
        parameters=traffic.POLICY_PARAMETERS[policy_name],
        arms=tuple(traffic.get_arms(policy_name)),
        wait=traffic.WAIT_SECONDS,
        unanswered=unanswered,
        seed=2,
    )
    rng = random.Random(2)
    responses_by_time = defaultdict(list)
    records = []
    for step in range(1500):
        ts = traffic.START_TIME + step
        request = {"type": "request", "bandit": "default", "id": f"r{step}", "ts": ts}
        outputs = harness.send_events(*responses_by_time.pop(ts, []), request)
        (arm,) = [output["arm"] for output in outputs if output["type"] == "choice"]
        reward = int(rng.random() < traffic.get_means(step // 500)[arm])
        for response in traffic.draw_responses(rng, request, reward):
            responses_by_time[response["ts"]].append(response)
        records += outputs
        if step % 170 == 169:
            harness.restart_shard()
            records += python_api.describe_arms(harness.get_arms())
        if step % 340 == 339:
            harness.write_checkpoint()
            harness.restart_shard()
    records += harness.end_input()
    return remove_details(records) + python_api.describe_arms(harness.get_arms())


def run_policy_case(policy_name):
    policy = python_api.build_policy(policy_name, seed=3)
    return python_api.run_policy(policy, traffic.get_arms(policy_name), range(4), 600, seed=3)


def run_policy_options_case(policy_name):
    """Minimized and clipped real rewards, `burn_in`, varying arms and the batch methods."""
    options = {"reward_range": (0, 500), "minimize": True, "clip": True, "burn_in": 5}
    policy = python_api.build_policy(policy_name, seed=4, **options)
    rng = random.Random(4)
    arms = traffic.get_arms(policy_name)
    records = []

    def draw_cost(arm, phase):
        return 500 * (1 - traffic.get_means(phase)[arm]) + rng.uniform(-60, 60)

    for step in range(1000):
        arm = policy.pull(rng.sample(arms, 2) if step % 7 == 0 else arms)
        learn = policy.count_only if step % 50 == 49 else policy.update
        learn(arm, draw_cost(arm, step // 500))
        records.append(arm)
    records.append(python_api.describe_policy(policy))
    batch_arms = rng.choices(arms, k=500)
    changes = policy.update_many(batch_arms, [draw_cost(arm, 0) for arm in batch_arms])
    records += [python_api.get_fields(change, python_api.CHANGE_FIELDS) for change in changes]
    policy.retire("a")
    records += [policy.pull(arms) for _ in range(20)]
    return [*records, python_api.describe_policy(policy)]


def run_detector_case():
    detector = ChangeDetector()
    records = python_api.run_detector(detector, (10, 11, 5, 5.5, 300), 500, seed=5)
    rng = random.Random(5)
    detector.update_many([mean + rng.random() for mean in (300, 290) for _ in range(300)])
    return [*records, python_api.describe_detector(detector)]


def build_all_policies():
    return {name: python_api.build_policy(name) for name in traffic.POLICY_PARAMETERS}


def run_simulate_case():
    scenario = Scenario(horizon=2000, starts=[0, 1000], means=[[0.9, 0.4], [0.1, 0.7]], delay=5)
    records = []
    for name, outcome in simulate(scenario, build_all_policies(), runs=3).items():
        summary = python_api.get_fields(outcome, ("pseudo_regret", "switching_regret"))
        records.append({"policy": name, **summary, "regret_by_arm": list(outcome.regret_by_arm)})
        records += [*outcome.curve[::10], outcome.curve[-1]]
    return records


def run_replay_case():
    rng = random.Random(6)
    propensity_by_arm = {"a": 0.75, "b": 0.25}
    arms = rng.choices(list(propensity_by_arm), list(propensity_by_arm.values()), k=6000)
    means = [traffic.get_means(index // 3000)[arm] for index, arm in enumerate(arms)]
    rewards = [int(rng.random() < mean) for mean in means]
    propensities = [propensity_by_arm[arm] for arm in arms]
    result = replay(arms, rewards, build_all_policies(), propensities=propensities)
    records = [[name, dataclasses.astuple(estimate)] for name, estimate in result.estimates.items()]
    return [*records, python_api.get_fields(result, ("contenders", "verdict"))]


def build_cases():
    cases = {
        "files": run_file_case,
        "detector": run_detector_case,
        "simulate": run_simulate_case,
        "replay": run_replay_case,
    }
    for name in traffic.POLICY_PARAMETERS:
        cases[f"engine-worst-{name}"] = partial(run_engine_case, name, "worst")
        cases[f"engine-ignore-{name}"] = partial(run_engine_case, name, "ignore")
        cases[f"policy-{name}"] = partial(run_policy_case, name)
        cases[f"policy-options-{name}"] = partial(run_policy_options_case, name)
    return cases


def get_expected_path(case_name):
    return EXPECTED_DIRECTORY / f"{case_name}.jsonl.xz"


CASES = build_cases()

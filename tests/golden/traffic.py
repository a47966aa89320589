"""Seeded input events and a configuration for every policy. It does not import stream_bandit."""

import json
import random

START_TIME = 1_700_000_000
WAIT_SECONDS = 20
# The small constants let the published algorithms detect a change within a short run.
POLICY_PARAMETERS = {
    "adswitch": {},
    "switching-thompson": {},
    "adswitch-published": {"horizon": 5000, "c1": 1},
    "two-arm-adswitch": {"horizon": 5000, "c1": 2, "c2": 1},
    "ucb": {},
    "epsilon-greedy": {},
    "explore-then-commit": {"pulls_per_arm": 20},
}
ADAPTIVE_POLICIES = ("adswitch", "switching-thompson", "adswitch-published", "two-arm-adswitch")
INVALID_LINES = (
    b"{broken",
    b"[1, 2]",
    b'{"bandit": "ucb", "arm": "a"}',
    b'{"bandit": "ucb", "arm": "a", "reward": "high"}',
    b'{"bandit": "ucb", "arm": "a", "reward": 9}',
    b'{"bandit": "ucb", "arm": "z", "reward": 1}',
    b'{"type": "request", "bandit": "empty", "id": "r0", "ts": 1700000000}',
)


def get_arms(policy_name):
    return ["a", "b"] if policy_name == "two-arm-adswitch" else ["a", "b", "c"]


def get_means(phase):
    """The best arm is `a` in even phases and `b` in odd phases."""
    return {"a": 0.05, "b": 0.9, "c": 0.3} if phase % 2 else {"a": 0.95, "b": 0.15, "c": 0.3}


def build_config(wait_seconds=WAIT_SECONDS):
    """TOML that defines one bandit per policy, named after the policy."""
    lines = ["seed = 7", f"wait = {wait_seconds}"]
    for name, parameters in POLICY_PARAMETERS.items():
        assignments = ", ".join(f"{key} = {value}" for key, value in parameters.items())
        lines += [
            f"[bandits.{name}]",
            f'policy = "{name}"',
            f"arms = {json.dumps(get_arms(name))}",
            f"parameters = {{ {assignments} }}",
        ]
    return "\n".join(lines) + "\n"


def draw_responses(rng, request, reward):
    """The rewards and cancellations that follow `request`. Each `ts` is at or after its own."""

    def build_response(delay_seconds, **fields):
        identity = {"bandit": request["bandit"], "id": request["id"]}
        return {**identity, **fields, "ts": request["ts"] + delay_seconds}

    delay_seconds = rng.randint(1, 4)
    on_time = build_response(delay_seconds, reward=reward)
    cancellation = build_response(delay_seconds, type="cancel")
    weighted_responses = [
        (85, [on_time]),
        (3, [on_time, build_response(delay_seconds + 1, reward=1 - reward)]),
        (3, [cancellation]),
        (1, [cancellation, build_response(delay_seconds + 1, reward=reward)]),
        (2, [build_response(WAIT_SECONDS + 10, reward=reward)]),
        (2, []),
    ]
    weights, responses = zip(*weighted_responses, strict=True)
    return rng.choices(responses, weights)[0]


def generate_open_loop_lines(step_count, phase_length, seed):
    """Timestamped JSON lines for every bandit of `build_config`, at one step per second."""
    rng = random.Random(seed)
    events = []
    for step in range(step_count):
        ts = START_TIME + step
        for bandit in POLICY_PARAMETERS:
            means = {arm: get_means(step // phase_length)[arm] for arm in get_arms(bandit)}
            arm = rng.choice(list(means))
            reward = int(rng.random() < means[arm])
            identity = {"bandit": bandit, "id": f"r{step}"}
            request = {"type": "request", **identity, "ts": ts}
            direct_reward = {"bandit": bandit, "arm": arm, "reward": reward, "ts": ts}
            single_arm_request = {**request, "arms": [arm], "means": means}
            weighted_events = [
                (40, [direct_reward]),
                (10, [{**direct_reward, "means": means}]),
                (2, [{**direct_reward, **identity}] * 2),
                (15, [request, {**direct_reward, **identity, "ts": ts + 2}]),
                (20, [single_arm_request, *draw_responses(rng, single_arm_request, reward)]),
                (4, [request, *draw_responses(rng, request, 0.5)]),
                (
                    2,
                    [
                        request,
                        {**request, "ts": ts + 1},
                        {**identity, "reward": 0.25, "ts": ts + 2},
                    ],
                ),
                (
                    5,
                    [
                        {**identity, "reward": reward, "ts": ts},
                        {**single_arm_request, "ts": ts + 8},
                    ],
                ),
                (2, [{**identity, "reward": reward, "ts": ts}]),
            ]
            weights, alternatives = zip(*weighted_events, strict=True)
            events += rng.choices(alternatives, weights)[0]
    lines = [json.dumps(event).encode() for event in sorted(events, key=lambda event: event["ts"])]
    for invalid_line in INVALID_LINES * 3:
        lines.insert(rng.randrange(len(lines)), invalid_line)
    return [line + b"\n" for line in lines]

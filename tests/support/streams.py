"""Seeded event streams for tests."""

import random


def generate_rewards_with_change(count=3000, seed=1):
    """Rewards of arms a, b and c, round-robin. Halfway, the mean of a falls from 0.9 to 0.2."""
    rng = random.Random(seed)
    events = []
    for step in range(count):
        arm = "abc"[step % 3]
        mean = {"a": 0.9 if step < count // 2 else 0.2, "b": 0.6, "c": 0.4}[arm]
        events.append({"arm": arm, "reward": int(rng.random() < mean)})
    return events


def generate_requests_and_rewards(request_count, bandit_count, seed=1, interval_seconds=0.01):
    """Timestamped requests, each with a reward up to 5 s later. One reward in 50 is duplicated."""
    rng = random.Random(seed)
    events = []
    for index in range(request_count):
        ts = 1.7e9 + index * interval_seconds
        common_fields = {"bandit": f"b{rng.randrange(bandit_count)}", "id": f"r{index}"}
        events.append({"type": "request", **common_fields, "ts": ts})
        mean = 0.8 if index < request_count // 2 else 0.3
        reward = {
            **common_fields,
            "reward": int(rng.random() < mean),
            "ts": ts + rng.uniform(0.001, 5),
        }
        events += [reward] * (2 if index % 50 == 0 else 1)
    return sorted(events, key=lambda event: event["ts"])


def generate_mixed_traffic(count, seed):
    """Every event type, with duplicate and unmatched ids, invalid values and outlying timestamps.

    The mean reward falls halfway.
    """
    rng = random.Random(seed)
    events = []
    for index in range(count):
        ts = 1.7e9 + index + rng.choice([0] * 200 + [-30, 30, -1e7, 1e8])
        common_fields = {
            "bandit": rng.choice("xyz"),
            "id": (index + rng.randint(-9, 9)) // 6,
            "ts": ts,
        }
        reward = int(rng.random() < (0.95 if index < count // 2 else 0.05))
        direct_reward = {
            "bandit": common_fields["bandit"],
            "arm": rng.choice("abc"),
            "reward": reward,
            "ts": ts,
        }
        means = {"a": 0.5, "b": 0.4, "c": 0.3}
        weighted_events = [
            (8, {**common_fields, "type": "request"}),
            (2, {**common_fields, "type": "request", "arms": rng.sample("abcd", 2)}),
            (8, {**common_fields, "reward": reward}),
            (1, {**common_fields, "type": "cancel"}),
            (6, direct_reward),
            (1, {**direct_reward, "id": common_fields["id"], "means": means}),
            (0.3, {**direct_reward, "reward": 9}),
            (0.3, b"{broken"),
        ]
        events += rng.choices(
            [event for _, event in weighted_events], [weight for weight, _ in weighted_events]
        )
    return events

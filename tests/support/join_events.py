"""Builds requests and rewards, and sums what the default bandit learned from them."""

START_TIME = 1.7e9


def build_request(request_id, seconds=0, **fields):
    return {"type": "request", "id": request_id, "ts": START_TIME + seconds, **fields}


def build_reward(request_id, seconds=1, value=1, **fields):
    return {"id": request_id, "reward": value, "ts": START_TIME + seconds, **fields}


def sum_rewards(harness):
    """The count and the sum of the learned rewards."""
    arms = harness.get_arms().values()
    return sum(stats.rewards for stats in arms), sum(stats.total for stats in arms)

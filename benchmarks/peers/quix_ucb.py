"""Quix Streams with River's UCB per key, exactly once. It has its own virtual environment.

With `storage_mode` "state", the policy is pickled into the state store. With "cache", it stays in
memory, and the store holds only the counts needed to rebuild it.
"""

import pickle
import sys
from collections import defaultdict
from typing import Any

from quixstreams import Application, State
from quixstreams.state.rocksdb import RocksDBOptions
from river import bandit

address, topic, group, arms_csv, state_directory, storage_mode, output_mode = sys.argv[1:]
arms = arms_csv.split(",")
cache: defaultdict[str, bandit.UCB] = defaultdict(lambda: bandit.UCB(1))


def process_reward(event: dict[str, Any], state: State) -> dict[str, Any] | None:
    arm = event["arm"]
    reward = event["reward"]
    if storage_mode == "state":
        policy = state.get("policy") or bandit.UCB(1)
        policy.update(arm, reward)
        state.set("policy", policy)
    else:
        policy = cache[event["bandit"]]
        policy.update(arm, reward)
        state.set(arm, [policy._counts[arm], policy._rewards[arm].get()])
    if output_mode == "none":
        return None
    return {
        "type": "choice",
        "bandit": event["bandit"],
        "arm": policy.pull(arms),
        "ts": event["ts"],
    }


app = Application(
    address,
    consumer_group=group,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=1.0,
    state_dir=state_directory,
    loglevel="ERROR",
    producer_extra_config={"linger.ms": 20},
    rocksdb_options=RocksDBOptions(dumps=pickle.dumps, loads=pickle.loads)
    if storage_mode == "state"
    else None,
)
choices = app.dataframe(app.topic(topic)).apply(process_reward, stateful=True)
if output_mode != "none":
    choices.to_topic(app.topic(f"{group}.choices"))
app.run()

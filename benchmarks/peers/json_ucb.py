"""A baseline: reads JSON Lines, updates River's UCB per bandit, and writes a choice per event."""

import json
import sys
from collections import defaultdict

from river import bandit

path = sys.argv[1]
arms = sys.argv[2].split(",")
policies: defaultdict[str, bandit.UCB] = defaultdict(lambda: bandit.UCB(1))
with open(path) as lines:
    for line in lines:
        event = json.loads(line)
        name = event["bandit"]
        policy = policies[name]
        policy.update(event["arm"], event["reward"])
        choice = {"type": "choice", "bandit": name, "arm": policy.pull(arms), "ts": event["ts"]}
        sys.stdout.write(json.dumps(choice) + "\n")

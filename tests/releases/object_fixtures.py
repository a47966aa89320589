"""Snapshots and pickles of the objects in docs/api.md."""

import lzma
import pickle
import random

import msgspec
from river import linear_model, metrics, model_selection, optim

from stream_bandit import AdSwitch, BanditEstimator, ChangeDetector, policies_in
from tests.golden import python_api, traffic
from tests.golden.json_lines import write_records

OBJECT_NAMES = (
    *(f"snapshot-{name}" for name in traffic.POLICY_PARAMETERS),
    *(f"pickle-{name}" for name in traffic.POLICY_PARAMETERS),
    "regressor-selector",
    "classifier-selector",
    "detector",
    "estimator",
)


def describe_policies(model):
    policies = policies_in(model).items()
    return [{"name": name, **python_api.describe_policy(policy)} for name, policy in policies]


def train_selector(selector, slope, sample_count, seed):
    """The index of the best model after each sample, then the selector's policy."""
    rng = random.Random(seed)
    records = []
    is_classifier = isinstance(selector, model_selection.BanditClassifier)
    for _ in range(sample_count):
        x = {"size": rng.uniform(-2, 2)}
        y = slope * x["size"] + rng.uniform(-1, 1)
        selector.learn_one(x, y > 0 if is_classifier else y)
        records.append([model is selector.best_model for model in selector.models].index(True))
    return records + describe_policies(selector)


def train_estimator(estimator, phase, step_count, seed):
    rng = random.Random(seed)
    records = []
    for _ in range(step_count):
        device, phase_offset = rng.choice([("phone", 0), ("desktop", 1)])
        arm = estimator.predict_one({"device": device})
        reward = int(rng.random() < traffic.get_means(phase + phase_offset)[arm])
        estimator.learn_one({"device": device}, reward)
        records.append([device, arm, estimator.drift_detected])
    return records + describe_policies(estimator)


def serialize_objects():
    """The bytes of each of `OBJECT_NAMES`."""
    serialized = {}
    for name in traffic.POLICY_PARAMETERS:
        policy = python_api.build_policy(name, seed=12)
        python_api.run_policy(policy, traffic.get_arms(name), (0, 1), 600, seed=12)
        assert policy.changes or name not in traffic.ADAPTIVE_POLICIES, f"{name} has no change"
        serialized[f"snapshot-{name}"] = policy.snapshot()
        serialized[f"pickle-{name}"] = pickle.dumps(policy)

    regressors = [linear_model.LinearRegression(optim.SGD(rate)) for rate in (1e-6, 0.02)]
    classifiers = [linear_model.LogisticRegression(optim.SGD(rate)) for rate in (0, 0.1)]
    selectors = {
        "regressor-selector": model_selection.BanditRegressor(
            regressors, metrics.MAE(), AdSwitch(seed=13)
        ),
        "classifier-selector": model_selection.BanditClassifier(
            classifiers, metrics.Accuracy(), AdSwitch(seed=13)
        ),
    }
    for name, selector in selectors.items():
        train_selector(selector, slope=5, sample_count=800, seed=13)
        serialized[name] = pickle.dumps(selector)

    detector = ChangeDetector()
    python_api.run_detector(detector, (10, 14), 300, seed=14)
    assert detector.last_change, "the detector raised no alarm"
    serialized["detector"] = pickle.dumps(detector)

    estimator = BanditEstimator(["a", "b", "c"], AdSwitch(seed=15), by="device")
    for phase in (0, 1):
        train_estimator(estimator, phase, step_count=600, seed=15)
    estimator.predict_one({"device": "phone"})  # resume_object gives this choice its reward.
    serialized["estimator"] = pickle.dumps(estimator)
    return serialized


def resume_object(object_name, data):
    """Load `data`. Return what the object reports, then what it does with further input."""
    kind, _, policy_name = object_name.partition("-")
    if kind == "snapshot":
        instance = python_api.build_policy(policy_name, seed=12)
        instance.restore(data)
    else:
        instance = pickle.loads(data)

    if kind in ("snapshot", "pickle"):
        arms = traffic.get_arms(policy_name)
        stored = python_api.describe_policy(instance)
        return [stored, *python_api.run_policy(instance, arms, (1, 0), 250, seed=22)]
    if kind == "detector":
        stored = python_api.describe_detector(instance)
        return [stored, *python_api.run_detector(instance, (14, 11), 200, seed=24)]
    records = describe_policies(instance)
    if kind == "estimator":
        records.append(python_api.get_fields(instance.last_change, python_api.CHANGE_FIELDS))
        instance.learn_one({"device": "phone"}, 0.5)
        records += describe_policies(instance)
        return records + train_estimator(instance, phase=0, step_count=400, seed=25)
    records.append(instance.metric.get())
    return records + train_selector(instance, slope=-5, sample_count=400, seed=23)


def record_objects(release_directory):
    serialized = serialize_objects()
    archive = lzma.compress(msgspec.msgpack.encode(serialized))
    (release_directory / "objects.msgpack.xz").write_bytes(archive)
    records = [
        {"name": name, "records": resume_object(name, serialized[name])} for name in serialized
    ]
    write_records(release_directory / "objects-resumed.jsonl.xz", records)


def read_serialized_objects(release_directory):
    archive = (release_directory / "objects.msgpack.xz").read_bytes()
    return msgspec.msgpack.decode(lzma.decompress(archive))

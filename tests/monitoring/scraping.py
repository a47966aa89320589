"""Parses the Prometheus text format, and builds events, for the monitoring tests."""

import subprocess

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from stream_bandit.engine import Event, EventKind
from stream_bandit_connectors.monitoring.service_metrics import build_registry
from tests.support.processes import require_program

# Names that break HTML, the metrics format or a JavaScript object unless they are escaped.
INJECTION_NAMES = [
    "<script>window.hacked = true</script>",
    '<img src=x onerror="window.hacked = true">',
    'say "hi"\nand \\n {a="b"} & #50%',
    "__proto__",
]


class Scrape:
    def __init__(self, text):
        self.text = text
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    @classmethod
    def from_registry(cls, registry):
        return cls(generate_latest(registry).decode())

    @classmethod
    def from_engines(cls, monitor, *engines):
        """Refresh `monitor` with `engines`, and scrape it."""
        monitor.refresh_snapshot(engines)
        return cls.from_registry(build_registry(monitor))

    def select_samples(self, name, **labels):
        full_name = f"stream_bandit_{name}"
        return [
            sample
            for sample in self.samples
            if sample.name == full_name and labels.items() <= sample.labels.items()
        ]

    def sum_samples(self, name, **labels):
        samples = self.select_samples(name, **labels)
        assert samples, f"no sample of {name} has the labels {labels}"
        return sum(sample.value for sample in samples)

    def get_label_values(self, name, label_name, **labels):
        return {sample.labels[label_name] for sample in self.select_samples(name, **labels)}

    def assert_promtool_accepts(self):
        command = [require_program("promtool", "prometheus"), "check", "metrics"]
        result = subprocess.run(command, input=self.text, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        series = [(sample.name, *sorted(sample.labels.items())) for sample in self.samples]
        assert len(series) == len(set(series))


def build_rewards(bandit, arm, count, reward=1.0, **fields):
    return [Event(EventKind.REWARD, bandit, arm=arm, reward=reward, **fields) for _ in range(count)]

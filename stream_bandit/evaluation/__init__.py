"""Scenarios, simulation, and replay of logs."""

from stream_bandit.evaluation.built_in import BUILT_IN
from stream_bandit.evaluation.families import FAMILIES, generate
from stream_bandit.evaluation.log_replay import replay
from stream_bandit.evaluation.scenario import Scenario, parse_scenarios
from stream_bandit.evaluation.simulation import simulate

__all__ = ["BUILT_IN", "FAMILIES", "Scenario", "generate", "parse_scenarios", "replay", "simulate"]

"""Small fixed scenarios, each of which isolates one difficulty."""

from msgspec.structs import replace

from stream_bandit.evaluation.scenario import Scenario

_OUTAGE = Scenario(
    about="The best of three payment gateways fails twice, and recovers each time.",
    horizon=50_000,
    starts=[0, 10_000, 16_000, 32_000, 36_000],
    means=[[best_mean, 0.92, 0.86] for best_mean in (0.97, 0.55, 0.97, 0.7, 0.97)],
)
BUILT_IN = {
    "outage": _OUTAGE,
    "late-outage": replace(_OUTAGE, delay=200, about="The outage, with rewards 200 choices late."),
    "swap": Scenario(
        about="Two arms trade places halfway.",
        horizon=10_000,
        starts=[0, 5_000],
        means=[[0.7, 0.4], [0.4, 0.7]],
    ),
    "no-change": Scenario(
        about="Nothing changes, so every check is wasted.",
        horizon=50_000,
        means=[[0.55, 0.5, 0.45, 0.35, 0.25]],
    ),
    "comeback": Scenario(
        about="The worst arm becomes the best, and the leader gives no sign of it.",
        horizon=40_000,
        starts=[0, 20_000],
        means=[[0.55, 0.45, 0.35, 0.15], [0.55, 0.45, 0.35, 0.75]],
    ),
    "headlines": Scenario(
        about="Click rates of a few percent, as one headline after another goes stale.",
        horizon=300_000,
        starts=[0, 100_000, 200_000],
        means=[[0.05, 0.03, 0.02, 0.01], [0.02, 0.03, 0.045, 0.01], [0.015, 0.03, 0.02, 0.04]],
    ),
    "models": Scenario(
        about="Real-valued scores of three models, of which the best one decays.",
        horizon=15_000,
        starts=[0, 5_000, 10_000],
        means=[[0.84, 0.8, 0.76], [0.77, 0.8, 0.76], [0.72, 0.8, 0.85]],
        rewards="beta",
    ),
}

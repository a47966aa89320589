"""The affine map of scaled rewards when the reward range grows, applied to stored statistics."""

from typing import NamedTuple, Self

from stream_bandit.jit import Records


class ScaleChange(NamedTuple):
    """The old range [0, 1] becomes [`lower_margin`, 1 − `upper_margin`], of width `factor`.

    A negative `factor` mirrors the scale. That is valid only while all rewards have been equal.
    """

    lower_margin: float
    upper_margin: float
    factor: float

    @classmethod
    def from_scales(cls, old_scale: tuple[float, float], new_scale: tuple[float, float]) -> Self:
        """Build the map between two (worst, best) pairs."""
        old_worst, old_best = old_scale
        worst, best = new_scale
        span = best - worst
        return cls(
            (old_worst - worst) / span, (best - old_best) / span, (old_best - old_worst) / span
        )

    def map_means(self, records: Records, *names: str) -> None:
        """Transform fields that hold a reward or a mean. An end that did not move stays exact."""
        for name in names:
            means = records[name]
            records[name] = (1 - means) * self.lower_margin + means * (1 - self.upper_margin)

    def map_levels(self, arms: Records, *names: str) -> None:
        """Like `map_means`, but an arm with no reward keeps its initial 0."""
        self.map_means(arms, *names)
        for name in names:
            arms[name] *= arms["count"] > 0

    def map_totals(self, totals: Records, counts: Records) -> None:
        totals[...] = self.lower_margin * counts + self.factor * totals

    def map_differences(self, records: Records, *names: str) -> None:
        for name in names:
            records[name] *= abs(self.factor)

    def map_variances(self, records: Records, *names: str) -> None:
        for name in names:
            records[name] *= self.factor**2

    def map_hulls(self, hulls: Records) -> None:
        self.map_means(hulls, "origin")
        self.map_hull_offsets(hulls)

    def map_hull_offsets(self, hulls: Records) -> None:
        """Transform the fields of `hulls` that are relative to their `origin`."""
        self.map_differences(hulls, "min_offset", "max_offset")
        for sums in (hulls, hulls["chains"]):
            self.map_differences(sums, "total")
            self.map_variances(sums, "sum_of_squares")

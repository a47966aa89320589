"""The prefix sums of a stream, pruned to the candidate change points.

Every test statistic here is convex in the point (count, prefix sum) at which its window starts, so
only a vertex of the convex hull of those points can maximize it. There are about log(n) vertices.
See Romano, Eckley, Fearnhead and Rigaill, JMLR 24, 2023, for the same pruning.
"""

import math

import numpy as np

from stream_bandit.jit import Record, Records, build_record_type, kernel

# Indexes of a hull's two chains.
RISES = 0  # The lower chain: candidate onsets of an increase in the mean.
FALLS = 1  # The upper chain: candidate onsets of a decrease.

# The sums over a prefix of the stream, and the step of the first value after that prefix.
VERTEX = build_record_type(
    [("count", "f8"), ("total", "f8"), ("sum_of_squares", "f8"), ("step", "i8")]
)


def build_hull_type(capacity: int) -> np.dtype[np.void]:
    """Return the record type for one stream, with up to `capacity` vertices in each chain."""
    return build_record_type(
        [
            ("count", "f8"),
            # Subtracted from each value before summing, to preserve precision.
            ("origin", "f8"),
            ("total", "f8"),
            ("sum_of_squares", "f8"),
            ("min_offset", "f8"),
            ("max_offset", "f8"),
            ("chain_lengths", "i8", (2,)),
            ("chains", VERTEX, (2, capacity)),
        ]
    )


def are_valid_hulls(hulls: Records) -> bool:
    """Whether each stored chain length is within capacity. Kernels do not check bounds."""
    chain_lengths = hulls["chain_lengths"]
    return bool(((chain_lengths >= 0) & (chain_lengths <= hulls["chains"].shape[-1])).all())


@kernel
def clear_hull(hull: Record) -> None:
    hull.count = hull.total = hull.sum_of_squares = hull.min_offset = hull.max_offset = 0.0
    hull.chain_lengths[RISES] = hull.chain_lengths[FALLS] = 0


@kernel
def add_value(hull: Record, value: float, step: int) -> None:
    if hull.count == 0:
        hull.origin = value
    for side in range(2):
        _push_vertex(hull, side, step)
    offset = value - hull.origin
    hull.count += 1
    hull.total += offset
    hull.sum_of_squares += offset * offset
    hull.min_offset = min(hull.min_offset, offset)
    hull.max_offset = max(hull.max_offset, offset)


@kernel
def discard_prefix(hull: Record, vertex: Record) -> None:
    """Discard the values before `vertex`. The rest keep their sums, but have no inner vertex."""
    count = hull.count - vertex.count
    total = hull.total - vertex.total
    origin_shift = total / count
    step = vertex.step
    hull.sum_of_squares = max(
        hull.sum_of_squares - vertex.sum_of_squares - total * origin_shift, 0.0
    )
    hull.count = count
    hull.total = 0.0
    hull.origin += origin_shift
    hull.min_offset -= origin_shift
    hull.max_offset -= origin_shift
    for side in range(2):
        first_vertex = hull.chains[side, 0]
        first_vertex.count = first_vertex.total = first_vertex.sum_of_squares = 0.0
        first_vertex.step = step
        hull.chain_lengths[side] = 1


@kernel
def estimate_count_before(hull: Record, step: int) -> float:
    """Estimate the number of values before `step`, by interpolating between vertices."""
    lower_count = -1.0
    lower_step = 0
    upper_count = hull.count
    upper_step = 0
    for side in range(2):
        for index in range(hull.chain_lengths[side]):
            vertex = hull.chains[side, index]
            if vertex.step < step and vertex.count > lower_count:
                lower_count = vertex.count
                lower_step = vertex.step
            elif vertex.step >= step and vertex.count < upper_count:
                upper_count = vertex.count
                upper_step = vertex.step
    if lower_count < 0 or upper_count == hull.count:
        return float(upper_count)
    return float(
        lower_count + (upper_count - lower_count) * (step - lower_step) / (upper_step - lower_step)
    )


@kernel
def find_tightest_bound(hull: Record, side: int, radius: float) -> tuple[float, float]:
    """Return the tightest bound mean ∓ radius/√n over all suffixes, and that suffix's mean.

    `side` is `RISES` for the highest lower bound, or `FALLS` for the lowest upper bound.
    """
    sign = 1.0 - 2.0 * side
    best_bound = -math.inf
    best_mean = 0.0
    for index in range(hull.chain_lengths[side]):
        vertex = hull.chains[side, index]
        count = hull.count - vertex.count
        mean = hull.origin + (hull.total - vertex.total) / count
        bound = sign * mean - radius / math.sqrt(count)
        if bound > best_bound:
            best_bound = bound
            best_mean = mean
    return sign * best_bound, best_mean


@kernel
def _push_vertex(hull: Record, side: int, step: int) -> None:
    """Append the current prefix to a chain, after popping the vertices that it makes interior."""
    chain = hull.chains[side]
    length = hull.chain_lengths[side]
    sign = 1.0 - 2.0 * side
    while length >= 2:
        previous = chain[length - 2]
        last = chain[length - 1]
        slope_in = (last.total - previous.total) * (hull.count - last.count)
        slope_out = (hull.total - last.total) * (last.count - previous.count)
        if sign * (slope_out - slope_in) > 0:
            break
        length -= 1
    if length == len(chain):
        _remove_densest_vertex(chain, hull.count)
        length -= 1
    vertex = chain[length]
    vertex.count = hull.count
    vertex.total = hull.total
    vertex.sum_of_squares = hull.sum_of_squares
    vertex.step = step
    hull.chain_lengths[side] = length + 1


@kernel
def _remove_densest_vertex(chain: Records, value_count: float) -> None:
    """Remove the vertex with the least neighbour spacing for its age, leaving a geometric grid."""
    densest_index = 1
    min_spacing = math.inf
    for index in range(1, len(chain) - 1):
        age = value_count - chain[index].count
        spacing = (chain[index + 1].count - chain[index - 1].count) / age
        if spacing < min_spacing:
            densest_index = index
            min_spacing = spacing
    for index in range(densest_index, len(chain) - 1):
        chain[index] = chain[index + 1]

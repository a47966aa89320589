"""Computes the adaptive policies' weights from their posteriors and their pending choices."""

from collections.abc import Callable

from stream_bandit.jit import Record, Records, build_record_type, kernel
from stream_bandit.policies.pending.silence import is_silent
from stream_bandit.policies.weights.censored_likelihood import JUMP_COUNT, apply_cohorts
from stream_bandit.policies.weights.hazards import compute_check_weight, estimate_hazards
from stream_bandit.policies.weights.population import POPULATION, describe_population
from stream_bandit.policies.weights.posterior import (
    POSTERIOR,
    add_component,
    compute_exceedance,
    compute_mean,
)

# (arm): returns the number of changes that the policy has seen in it.
type CountKernel = Callable[[Record], float]
# (header, arm, population, posterior): adds the components of an arm that has rewards.
type DescribeKernel = Callable[[Record, Record, Record, Record], None]
# (probability that the arm is better than the leader): returns its weight. The leader's is 1.
type WeighKernel = Callable[[float], float]
type WeightsKernel = Callable[[Record, Records, Record, Records, Records], None]

SCRATCH = build_record_type(
    [("posterior", POSTERIOR), ("population", POPULATION), ("jumps", "f8", (3, JUMP_COUNT))]
)
_MIN_WEIGHT = 1e-4  # Every offered arm keeps a positive propensity.


def build_weights_kernel(
    count_changes: CountKernel, describe_arm: DescribeKernel, weigh_arm: WeighKernel
) -> WeightsKernel:
    @kernel
    def write_weights(
        header: Record, arms: Records, table: Record, table_arms: Records, scratch: Records
    ) -> None:
        """`scratch` has a record for each offered arm."""
        population = scratch[0].population
        describe_population(header, arms, table.choice_count - table.window_index, population)
        leader_slot = 0
        leader_mean = -1.0
        for slot in range(header.offered_count):
            index = arms[slot].offered_index
            arm = arms[index]
            posterior = scratch[slot].posterior
            posterior.component_count = 0
            estimate_hazards(header, arm, count_changes(arm), population, posterior)
            if arm.count > 0:
                describe_arm(header, arm, population, posterior)
            else:
                add_component(posterior, 1.0, population.mean, population.concentration)
            if index < len(table_arms) and _has_cohorts(arm, table, table_arms[index]):
                apply_cohorts(posterior, table_arms[index], population.best_mean, scratch[0].jumps)
            mean = compute_mean(posterior)
            if mean > leader_mean:
                leader_slot = slot
                leader_mean = mean
        leader = scratch[leader_slot].posterior
        for slot in range(header.offered_count):
            weight = 1.0
            if slot != leader_slot:
                posterior = scratch[slot].posterior
                weight = weigh_arm(compute_exceedance(posterior, leader, population))
                weight += compute_check_weight(header, population, posterior, leader_mean)
            # A comparison, so that NaN also gives the minimum.
            arms[arms[slot].offered_index].weight = (
                min(weight, 1.0) if weight > _MIN_WEIGHT else _MIN_WEIGHT
            )
        if is_silent(table) and not table.is_stalled:
            _spread_over_other_arms(header, arms, table.silent_arm_index)

    return write_weights


@kernel
def _has_cohorts(arm: Record, table: Record, table_arm: Record) -> bool:
    return bool(
        table_arm.scan_number == table.scan_number
        and table_arm.generation == arm.generation
        and table_arm.cohort_count > 0
    )


@kernel
def _spread_over_other_arms(header: Record, arms: Records, silent_index: int) -> None:
    """Once a silent arm has lost the lead, test all others at once for a stall."""
    if arms[silent_index].is_offered and arms[silent_index].weight == 1:
        return
    for slot in range(header.offered_count):
        if arms[slot].offered_index != silent_index:
            arms[arms[slot].offered_index].weight = 1.0

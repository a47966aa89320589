"""A random number generator whose 64-bit state is in the header record, and so in snapshots."""

import hashlib
import math
import operator
import secrets

from numpy import uint64

from stream_bandit.jit import Record, kernel


def derive_rng_state(seed: int | None) -> int:
    """Hash `seed` to an initial generator state. Without a seed, the state is random."""
    if seed is None:
        return secrets.randbits(64)
    seed_text = str(operator.index(seed))
    return int.from_bytes(hashlib.blake2b(seed_text.encode(), digest_size=8).digest())


@kernel
def draw_uniform(header: Record) -> float:
    """Draw from the open interval (0, 1), using SplitMix64."""
    header.rng_state += uint64(0x9E3779B97F4A7C15)
    bits = header.rng_state
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    bits ^= bits >> uint64(31)
    return (float(bits >> uint64(12)) + 0.5) * 2.0**-52


@kernel
def draw_exponential(header: Record) -> float:
    return -math.log(draw_uniform(header))

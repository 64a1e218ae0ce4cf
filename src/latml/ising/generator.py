"""Random bits for the kernels: Blackman and Vigna's xoshiro256++, with its state in registers."""

import numpy as np

from latml.jit import kernel

U = np.uint64
State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


@kernel
def draw(state: State) -> tuple[np.uint64, State]:
    """64 random bits, and the next state."""
    a, b, c, d = state
    both = a + d
    bits = ((both << U(23)) | (both >> U(41))) + a
    c ^= a
    d ^= b
    return bits, (a ^ d, b ^ c, c ^ (b << U(17)), (d << U(45)) | (d >> U(19)))


@kernel
def pick(bits: np.uint64, count: int) -> np.uint64:
    """One of `count` choices, from bits 1 to 31."""
    return (((bits >> U(1)) & U(0x7FFFFFFF)) * U(count)) >> U(31)


@kernel
def happens(bits: np.uint64, chance: np.uint64) -> np.uint64:
    """1 with the probability `chance`, in the units of `odds`, from bits 32 to 63."""
    return U((bits >> U(32)) < chance)


@kernel
def odds(probability: float) -> np.uint64:
    """A probability in units of 2⁻³²."""
    return U(probability * 2.0**32 + 0.5)

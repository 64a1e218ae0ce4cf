"""How long to warm up, to run and to block, from the measured autocorrelation."""

import math
from typing import NoReturn

from latml.errors import LatmlError
from latml.ising.chain import MEASURED, STEPS_PER_SITE, Stretch
from latml.ising.sampling import Sampler

BLOCKS = 128
# Blocks are merged by up to this factor, where a run is short.
MOST_MERGED = 4
# Blocks this many autocorrelation times long understate an error by 3 % at most.
BLOCK_TAUS = 16
FEWEST_CYCLES = 256

_WARM_UP_BINS = 64
_WARM_UP_TAUS = 32
_BINS_PER_BLOCK = 16
# Cycles times sites of a run whose length is left open: about half a second.
_DEFAULT_SIZE = 2**23


def next_warm_up(sampler: Sampler, updates: int | None) -> Stretch | None:
    """The next stretch of warm-up, or None once the last was long and steady enough."""
    if not sampler.history:
        return Stretch(_WARM_UP_BINS, STEPS_PER_SITE, _WARM_UP_BINS)
    last = sampler.history[-1]
    wanted = _updates_per_cycle(sampler)
    if len(sampler.history) == 1 or not 2 / 3 < wanted / last.updates < 3 / 2:
        # The first worms from an empty lattice are short; trusting them could make a cycle huge.
        return Stretch(last.cycles, min(wanted, 4 * last.updates), last.bins)
    if last.bins >= _WARM_UP_TAUS * sampler.tau_int():
        return None
    if updates is not None and last.cycles * last.updates > updates:
        _refuse(sampler, updates, _tau_cycles(sampler))
    return Stretch(2 * last.cycles, last.updates, last.bins)


def production(warm: Sampler, updates: int | None) -> Stretch:
    """The stretch in which the chains together make `updates` updates, in whole blocks."""
    per_cycle, count = _updates_per_cycle(warm), len(warm.chains)
    if updates is None:
        slow = 2 * BLOCKS * BLOCK_TAUS * _tau_cycles(warm)
        cycles = max(_DEFAULT_SIZE / warm.chains[0].lattice.sites, slow)
    elif (cycles := updates / per_cycle) < FEWEST_CYCLES:
        _refuse(warm, updates, _tau_cycles(warm))
    blocks = _most_blocks(warm)
    per_block = math.ceil(cycles / (count * blocks))
    return Stretch(blocks * per_block, per_cycle, blocks * min(per_block, _BINS_PER_BLOCK))


def blocks_per_chain(sampler: Sampler) -> int:
    """The most blocks into which the last stretch splits so that they are independent."""
    last, count = sampler.history[-1], len(sampler.chains)
    tau = sampler.tau_int()
    # Blocks of s bins miss the share reach / s of the variance, if correlations decay
    # exponentially. It is τ_int for short bins, and tends to 0 for long ones.
    reach = tau - 1 / (4 * tau)
    most = _most_blocks(sampler)
    for blocks in (most, most // 2, most // MOST_MERGED):
        if last.bins / blocks >= BLOCK_TAUS * reach:
            return blocks
    _refuse(sampler, count * last.cycles * last.updates, _tau_cycles(sampler))


def tau_updates(sampler: Sampler) -> float:
    """τ_int over the last stretch, in updates. It cannot resolve less than half a bin."""
    return _tau_cycles(sampler) * sampler.history[-1].updates


def _most_blocks(sampler: Sampler) -> int:
    return MOST_MERGED * math.ceil(BLOCKS / MOST_MERGED / len(sampler.chains))


def _tau_cycles(sampler: Sampler) -> float:
    return sampler.tau_int() * sampler.history[-1].cycles / sampler.history[-1].bins


def _updates_per_cycle(sampler: Sampler) -> int:
    g2 = sampler.sums[..., MEASURED.index("G2")].sum(axis=1).mean() / sampler.history[-1].cycles
    return max(1, round(STEPS_PER_SITE / g2))


def _refuse(sampler: Sampler, updates: int, tau: float) -> NoReturn:
    per_cycle = sampler.history[-1].updates
    blocks = max(BLOCKS, len(sampler.chains))
    enough = max(blocks * BLOCK_TAUS * tau * per_cycle, 2 * updates)
    raise LatmlError(
        f"a run of {updates:,} updates is too short for an honest error at "
        f"T = {sampler.chains[0].temperature:g}, where the autocorrelation time is about "
        f"{tau * per_cycle:.0f} updates; ask for {float(f'{enough:.1e}'):,.0f} or more, or leave "
        "`updates` out to have it chosen"
    )

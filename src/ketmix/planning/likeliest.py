"""The likelihood of a study's outcomes, and the state that maximises it."""

import numpy as np

from ketmix.core.arrays import Device, to_numpy
from ketmix.core.linalg import gram, psd_power, trace
from ketmix.planning.schemes import Record
from ketmix.tomography.grid import Grid
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.maximum import maximize

ROUGH = 0.1
"""A gain in log-likelihood that hardly matters: one standard deviation of an estimate is 1 / 2."""


def likelihood_of(records: list[Record], experiments: list[int], device: Device) -> Likelihood:
    """prod_x tr(E_x rho)^(n_x) for one experiment, or for several that share their effects."""
    effects = np.concatenate(
        [r.effects if r.shared else r.effects[experiments[0]] for r in records]
    )
    seen = np.hstack([r.seen[experiments] for r in records])
    used = seen.any(axis=0)
    effects, seen, d = gram(effects[used]), seen[:, used], effects.shape[-1]
    # The outcomes that did not occur matter only through their sum.
    povms, usual = np.stack([effects, np.eye(d) - effects], axis=1), seen.mean(axis=0)
    counts = np.outer(usual, [1, 0])
    data = Grid((povms,), counts, np.outer(usual, [1, 1]), 0 * counts, True, (d,))
    return Likelihood(data, device, np.kron(seen, [1.0, 0.0]))


def likeliest_states(
    records: list[Record], count: int, d: int, device: Device
) -> tuple[np.ndarray, np.ndarray]:
    """Each experiment's (d, d) maximiser over all density matrices, and whether its fit fell short.

    Where states tie, this is the one reached from I / d. With no outcomes it is I / d. A fit fell
    short if starting afresh from its end gains more than `ROUGH`.
    """
    states, gains = np.tile(np.eye(d, dtype=complex), (count, 1, 1)), np.zeros(count)
    if records:
        together = records[0].shared
        for batch in [list(range(count))] if together else [[index] for index in range(count)]:
            likelihood = likelihood_of(records, batch, device)
            first = maximize(likelihood)
            states[batch] = second = maximize(likelihood, factors=psd_power(first, 0.5))
            before, after = (likelihood(device.put(fit))[0] for fit in (first, second))
            gains[batch] = to_numpy(before - after)
    return states / trace(states)[:, None, None], gains > ROUGH

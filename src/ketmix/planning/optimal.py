"""The state that maximises the expected fidelity with a mixed ensemble."""

from ketmix.core.arrays import Array, namespace
from ketmix.core.linalg import dagger, psd_power, support, trace

TINY = 1e-300
"""Near the least normal double: it makes 0 / 0 zero outside a state's support."""


def best_guess(states: Array, weights: Array, steps: int, tolerance: float = 0.0) -> Array:
    """The maximiser over sigma of sum_a weights[a] F(states[..., a], sigma), from the mean.

    With sigma = A A^dagger the objective is convex in A, so replacing A by its normalised gradient
    never lowers it. It is concave in sigma, so the maximum reached is the global one.

    `states` is (..., N, d, d), `weights` is (N,) and the result is (..., d, d). With
    M_a = A^dagger rho_a A, a step is A <- sum_a w_a tr(M_a^(1/2)) rho_a A M_a^(-1/2), normalised.
    """
    xp = namespace(states)
    weights = weights[:, None, None]
    factor = psd_power(xp.sum(weights * states, axis=-3), 0.5)
    previous = 0.0
    for _ in range(steps):
        pushed = states @ factor[..., None, :, :]
        values, vectors = xp.linalg.eigh(dagger(factor)[..., None, :, :] @ pushed)
        roots = xp.sqrt(xp.abs(values)) * support(values)
        total = xp.sum(roots, axis=-1)[..., None, None]
        inverse = (vectors * (roots / (roots**2 + TINY))[..., None, :]) @ dagger(vectors)
        factor = xp.sum(weights * total * (pushed @ inverse), axis=-3)
        factor = factor / xp.sqrt(trace(factor @ dagger(factor)))[..., None, None]
        if tolerance:
            value = float(xp.sum(weights * total**2))
            if value - previous < tolerance:
                break
            previous = value
    return factor @ dagger(factor)

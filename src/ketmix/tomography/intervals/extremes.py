"""The least and greatest values of a function over the states that fit.

For a weight t, minimise +-f(rho) / t + chi^2 / 2, where chi^2 = sum_x w_x (m_x - mu_x(rho))^2 is
the distance from given mean counts m. At the minimum rho*, take a_x = +-t w_x (m_x - mu_x(rho*)).
Then f(rho*) + sum_x a_x (mu_x(rho) - mu_x(rho*)) is a tangent to the extreme of f among the states
with the same probabilities as rho. That sum is measured, though f is not. Its error is t chi, and
t is tuned until chi is the interval's z, which makes the end tightest.
"""

from collections.abc import Callable

import numpy as np

from ketmix.core.arrays import as_complex, as_real
from ketmix.core.linalg import dagger, ginibre, psd_power, trace
from ketmix.numerics.lbfgs import Lbfgs
from ketmix.tomography import marginal
from ketmix.tomography.intervals.linear import LinearModel

Tangents = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""(batch, d, d) states to a function's values and its Hermitian gradients."""

DISTANCE = 1.645
"""The z of a 90% interval. The ends are valid at other levels too."""
STAGES, STEPS = 6, 25
"""t starts low, where the problem is easy, and is raised by stages. The tests compare
the result with a semidefinite program's."""
OFF_CENTRE = 0.3
"""The norm of the noise on a start's factor. At the centre an unmeasured slope is often zero."""


def extremes(
    model: LinearModel,
    tangents: Tangents,
    centres: np.ndarray,
    sides: np.ndarray,
    shares: np.ndarray | float = 1.0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of (batch, d, d) `centres`, the state near it with the least or greatest value.

    `sides` has -1 or +1 for each, and `shares` the share of the shots behind it, which sets the
    units of chi. Returns the states, their scores on all the counts' means under
    the reference, and the (batch, cells) influences.
    """
    born, shape, d = model.born, centres.shape, centres.shape[-1]
    wanted = born(centres)
    factors = psd_power(centres, 0.5) + OFF_CENTRE / d * ginibre(np.random.default_rng(0), *shape)
    slopes = model.centred(
        tangents(factors @ dagger(factors) / trace(factors @ dagger(factors))[:, None, None])[1]
    )
    total, inputs = model.expected.sum(), model.likelihood.data.inputs
    stiffness = marginal.STIFFNESS * total
    weight = (np.linalg.norm(slopes, axis=(1, 2)) + 1e-12) * 10 / (total + 10 * d)

    def evaluate(point: np.ndarray) -> tuple[np.ndarray, ...]:
        factor = as_complex(point).reshape(shape)
        scaled = factor @ dagger(factor)
        rates = trace(scaled)[:, None, None]
        misses = model.exposure * (born(scaled) - wanted)
        return factor, scaled / rates, rates, misses, model.weigh(misses)

    def objective(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factor, states, rates, misses, weighed = evaluate(point)
        values, gradients = tangents(states)
        gradients = gradients - trace(gradients @ states)[:, None, None] * np.eye(d)
        pull = -sides / weight
        force = born.adjoint(model.exposure * weighed) + pull[:, None, None] * gradients / rates
        value = pull * values + np.vecdot(misses, weighed) / 2
        if inputs > 1:
            stray, slope = marginal.penalty(states * rates, inputs, stiffness)
            value, force = value + stray, force + slope
        return value / total, as_real((force @ factor).reshape(len(point), -1)) * (2 / total)

    point = as_real(factors.reshape(len(factors), -1))
    for stage in range(STAGES):
        if stage:
            distances = np.sqrt(shares * np.vecdot(*evaluate(point)[3:]).clip(0))
            weight = weight * np.clip(distances / DISTANCE, 0.5, 4)
            # An eigenvalue that the stronger pull put at zero could never grow again. So each gets
            # its share of the misfit that is left, in the units of a state.
            factor, left = as_complex(point).reshape(shape), (distances - DISTANCE).clip(0)
            floors = np.multiply.outer(left / total**0.5, np.eye(d) / d)
            factor = psd_power(factor @ dagger(factor) + floors, 0.5)
            point = as_real(factor.reshape(len(point), -1))
        run = Lbfgs(objective, point, 0.2)
        run.settle(STEPS, 4 * STEPS, 0.1 / total)
        point = run.point
    _, states, rates, misses, weighed = evaluate(point)
    influences = (sides * weight)[:, None] * weighed
    offsets = model.signal - misses - model.exposure * wanted
    values = tangents(states)[0] + np.vecdot(influences, offsets)
    if inputs > 1:  # The marginal is one more thing that is measured, and with no error.
        values -= 2 * sides * weight * marginal.penalty(states * rates, inputs, stiffness)[0]
    return states, values, influences

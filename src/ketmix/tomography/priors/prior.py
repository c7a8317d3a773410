"""A prior over states: named, finite, or fitted to the counts before any sampling."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ketmix.core.arrays import Device
from ketmix.core.ensemble import Ensemble
from ketmix.core.fields import Fields
from ketmix.core.linalg import dagger, eigh_descending, trace
from ketmix.core.records import Recordable
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.priors import densities
from ketmix.tomography.priors.noise import bulk_shape

PRIOR_NAMES = ("adaptive", *densities.NAMED)

# These shape the mean state alone, and were chosen with benchmarks/tomography.py's accuracy.
RESOLVING_GAIN = 3
"""Times d: the log-likelihood that an eigenvalue must gain. Pure noise gains 2 d, by Wigner."""
GAP = 2
"""The leading eigenvalues end at a drop by this factor. In a cluster they would trade places."""
FLOOR = 1 / 3
"""The share of its fitted value below which a leading eigenvalue meets the wall."""
TAIL_WEIGHT = 0.03
"""How much the fitted spectrum counts, beside the local noise, in ordering the bulk's basis."""
SPARSE = 6
"""Times d: with fewer numbers measured, about three kets' worth, purity cannot be learnt."""


@dataclass(frozen=True, eq=False, repr=False)
class Prior(Recordable, kind="prior"):
    """name: "adaptive", "hilbert-schmidt", "bures", "haar", or a description of `states`;
        or "bootstrap", where the default gave way to that.
    states: those of a finite prior.
    basis, variances, floors: the parameters of `densities.Adaptive`, in the columns of `basis`.

    Results of 0.1.0 have the name alone.
    """

    name: str
    states: Ensemble | None = None
    basis: np.ndarray | None = None
    variances: np.ndarray | None = None
    floors: np.ndarray | None = None

    def __repr__(self) -> str:
        return self.name

    def density(self, d: int, device: Device) -> densities.Density:
        if self.variances is None or self.floors is None:
            return densities.NAMED[self.name](d)
        return densities.Adaptive(self.variances, self.floors, device)

    def to_record(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "states": self.states,
            "basis": self.basis,
            "variances": self.variances,
            "floors": self.floors,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        return cls(
            fields.text("name"),
            fields.optional("states", fields.part, Ensemble),
            fields.optional("basis", fields.array, [None, None]),
            fields.optional("variances", fields.reals, [None]),
            fields.optional("floors", fields.reals, [None]),
        )


def resolved(likelihood: Likelihood, values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Which eigenvalues of the maximum-likelihood state, but the last, stand out from the noise.

    Each is tested by what the likelihood gains from keeping it apart, with those after it levelled.
    """
    d, costs = len(values), []
    for rank in range(d):
        levelled = np.concatenate([values[:rank], np.full(d - rank, values[rank:].mean())])
        state = (basis * (levelled + 1 / (likelihood.total * d))) @ dagger(basis)
        costs.append(float(likelihood(likelihood.device.put(state[None]))[0][0]))
    return -np.diff(costs) > RESOLVING_GAIN * d


def up_to_last(flags: np.ndarray) -> int:
    return int(np.max(np.flatnonzero(flags), initial=-1)) + 1


def fitted(likelihood: Likelihood, maximum: np.ndarray) -> Prior:
    """The default: the leading eigenvectors of the likeliest state, over a bulk of fitted shape."""
    d = len(maximum)
    if likelihood.data.freedom < min(likelihood.data.parameters, SPARSE * d):
        return Prior("bures")
    values, basis = eigh_descending(maximum)
    values = values.clip(0)
    clear = resolved(likelihood, values, basis)
    leading, shape = max(up_to_last(clear & (values[:-1] > GAP * values[1:])), 1), np.eye(d)
    if clear.any():
        leading, shape = bulk_shape(likelihood, basis[:, :leading])
    rest, tail = basis[:, leading:], values[leading:] + 1 / likelihood.total
    shape = dagger(rest) @ shape @ rest
    shape = shape * len(shape) / trace(shape)
    turn = eigh_descending(shape + TAIL_WEIGHT * np.diag(tail / tail.mean()))[1]
    variances = np.append(np.ones(leading), np.diagonal(dagger(turn) @ shape @ turn).real)
    floors = FLOOR * values[:leading] * clear.any()
    return Prior("adaptive", None, np.hstack([basis[:, :leading], rest @ turn]), variances, floors)

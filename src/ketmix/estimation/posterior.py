"""What `estimate` returns."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from ketmix.core import checks, metrics
from ketmix.core.arrays import serial_blas
from ketmix.core.fields import SLACK, Fields, are_positive, close, spot_checks
from ketmix.core.linalg import dagger, factorize, pack, projectors, unpack
from ketmix.core.origin import Origin
from ketmix.core.printing import Printable
from ketmix.core.records import Recordable
from ketmix.core.states import as_state, plain
from ketmix.estimation.counts import Counts
from ketmix.estimation.debias import Debiaser, numeric_gradient, second_order
from ketmix.estimation.fit import Fit
from ketmix.estimation.interval import Estimate
from ketmix.estimation.labels import PAULI_OPERATORS
from ketmix.estimation.sampler import EFFECTIVE_DRAWS, R_HAT, Diagnostics

Stacked = Callable[[np.ndarray], np.ndarray]
"""A function of a stack of density matrices."""


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Printable, Recordable, kind="posterior"):
    """What the counts say about the state.

    draws: (count, d^2) states, each stored as Re rho + Im rho; `states` gives them as matrices.
    weights: each draw's probability under a finite prior, and None for equal ones.
    diagnostics: the sampler's, and None under a finite prior, which needs no sampler.
    widening: the factor on every spread, from the misfit.
    origin: the method, its version and the seed.
    """

    counts: Counts
    prior: str
    draws: np.ndarray
    weights: np.ndarray | None
    fit: Fit
    diagnostics: Diagnostics | None
    widening: float
    origin: Origin | None = field(default=None, kw_only=True)

    @property
    def converged(self) -> bool:
        return self.diagnostics is None or self.diagnostics.converged

    @cached_property
    def mean(self) -> np.ndarray:
        """The posterior mean, (d, d)."""
        return unpack(np.average(self.draws, axis=0, weights=self.weights))

    @cached_property
    def std(self) -> np.ndarray:
        """Each element's spread: that of its real part, plus i times that of its imaginary."""
        weights = checks.probabilities("weights", self.weights, len(self.draws))
        real = imaginary = np.zeros(self.mean.shape)
        for rows, states in self._batches():
            deviations = states - self.mean
            real = real + np.tensordot(weights[rows], deviations.real**2, 1)
            imaginary = imaginary + np.tensordot(weights[rows], deviations.imag**2, 1)
        return self.widening * (np.sqrt(real) + 1j * np.sqrt(imaginary))

    @property
    def states(self) -> np.ndarray:
        """The draws as (count, d, d) density matrices."""
        checks.memory("the draws as matrices", 48 * self.draws.size)
        return unpack(self.draws)

    def fidelity(self, target: Any) -> Estimate:
        """The squared fidelity with a ket or density matrix."""
        state = as_state("target", target, self.counts.dim)
        rows = state[None] if state.ndim == 1 else factorize(state)
        if len(rows) == 1:
            return self._linear(projectors(rows[0]), (0, 1))
        return self._nonlinear(
            lambda states: metrics.fidelities(states, state),
            lambda states: metrics.fidelity_gradients(states, state),
            (0, 1),
        )

    def expectation(self, observable: Any) -> Estimate:
        """tr(observable rho), for a Hermitian matrix or a Pauli string such as "XIZ"."""
        matrix = _observable(observable, self.counts.dim)
        low, *_, high = np.linalg.eigvalsh(matrix)
        return self._linear(matrix, (float(low), float(high)))

    def element(self, row: int, column: int) -> tuple[Estimate, Estimate]:
        """The real and imaginary parts of rho[row, column]."""
        d = self.counts.dim
        unit = np.zeros((d, d), dtype=complex)
        unit[checks.integer("row", row, 0, d - 1), checks.integer("column", column, 0, d - 1)] = 0.5
        return self.expectation(unit + unit.T), self.expectation(1j * (unit - unit.T))

    def purity(self) -> Estimate:
        """tr rho^2."""
        return self._purity

    def entropy(self) -> Estimate:
        """The von Neumann entropy in bits."""
        return self._nonlinear(
            metrics.entropies, metrics.entropy_gradients, (0, math.log2(self.counts.dim))
        )

    def concurrence(self) -> Estimate:
        """Wootters' concurrence, for two qubits."""
        if self.counts.dims != (2, 2):
            raise ValueError(f"concurrence needs two qubits; the subsystems are {self.counts.dims}")
        # Zero is a value that many states have, so what falls below it counts as zero.
        signed = self._nonlinear(metrics.concurrences, None, (-math.inf, math.inf))
        return Estimate(signed.samples.clip(0), self.weights, (0, 1))

    def negativity(self, part: int | Sequence[int] = 0) -> Estimate:
        """(||rho^T_part||_1 - 1) / 2, between the subsystems in `part` and the rest.

        Sites count from the left of the Kronecker product, the reverse of Qiskit's order.
        """
        dims = self.counts.dims
        sites = tuple({checks.integer("part", site, 0, len(dims) - 1) for site in np.ravel(part)})
        if not 0 < len(sites) < len(dims):
            raise ValueError(
                f"part was {part}; it must hold some, not all, of the subsystems {dims}"
            )
        size = math.prod(dims[site] for site in sites)
        return self._nonlinear(
            lambda states: metrics.negativities(states, dims, sites),
            lambda states: metrics.negativity_gradients(states, dims, sites),
            (0, (min(size, self.counts.dim / size) - 1) / 2),
        )

    def apply(self, function: Callable[[np.ndarray], float]) -> Estimate:
        """Any real function of the (d, d) density matrix."""

        def stacked(states: np.ndarray) -> np.ndarray:
            found = np.real_if_close([function(state) for state in states], 1e6)
            values = checks.finite_array("the function's value", found, float)
            if values.ndim != 1:
                raise ValueError(f"the function returned shape {values.shape[1:]}, not one number")
            return values

        return self._nonlinear(stacked, None, (-math.inf, math.inf))

    def _batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        step = max(2**20 // self.draws.shape[1], 1)
        for start in range(0, len(self.draws), step):
            yield slice(start, start + step), unpack(self.draws[start : start + step])

    def _map(self, function: Stacked) -> np.ndarray:
        return np.concatenate([function(states) for _, states in self._batches()])

    @cached_property
    def _debias(self) -> Debiaser | None:
        return Debiaser(self.counts, self.draws, self.mean) if self.prior == "adaptive" else None

    def _linear(self, operator: np.ndarray, limits: tuple[float, float]) -> Estimate:
        values = self.draws @ pack(operator)
        with serial_blas(self.counts.dim <= 32):
            return self._finish(self._debias(values, operator) if self._debias else values, limits)

    def _nonlinear(
        self,
        function: Stacked,
        gradient: Stacked | None,
        limits: tuple[float, float],
        spectral: bool = True,
    ) -> Estimate:
        """`spectral` figures may depend steeply on small eigenvalues."""
        with serial_blas(self.counts.dim <= 32):
            values = self._map(function)
            if not self._debias:
                return self._finish(values, limits)
            centre = function(self.mean[None])[0]
            if gradient is None:
                slope, curvature = (
                    numeric_gradient(function, self.mean),
                    2 * (values.mean() - centre),
                )
            else:
                slope, curvature = np.zeros_like(self.mean), 0.0
                for _, states in self._batches():
                    slopes = gradient(states) / len(values)
                    slope += slopes.sum(axis=0)
                    curvature += np.vdot(slopes, states - self.mean).real
            if not slope.any():
                return self._finish(values, limits)
            values = self._debias(values, slope, curvature)
            if spectral:
                other = self._debias.concentrated
                gathering = (
                    function(other[None])[0] - centre - np.vdot(slope, other - self.mean).real
                )
                values = values + second_order(len(values), gathering, curvature)
            return self._finish(values, limits)

    def _finish(self, values: np.ndarray, limits: tuple[float, float]) -> Estimate:
        centre = np.average(values, weights=self.weights)
        return Estimate(centre + self.widening * (values - centre), self.weights, limits)

    def headline(self) -> str:
        verdict = "" if self.converged else "NOT CONVERGED. "
        return f"{verdict}The state has purity {self._purity!r}."

    @cached_property
    def _purity(self) -> Estimate:
        return self._nonlinear(
            metrics.purities, lambda states: 2 * states, (1 / self.counts.dim, 1), spectral=False
        )

    def rows(self) -> list[tuple[str, str]]:
        fit = self.fit
        rows = [
            ("data", repr(self.counts)),
            ("prior", self.prior),
            (
                "fit",
                f"deviance {fit.deviance:.1f}, expected {fit.expected:.1f}, p = {fit.p_value:.2g}",
            ),
        ]
        if chains := self.diagnostics:
            rows.append(
                (
                    "sampler",
                    f"R-hat {chains.r_hat:.3f}, {chains.effective_draws:.0f} effective draws",
                )
            )
        return rows + (self.counts.reading.rows() if self.counts.reading else [])

    def notes(self) -> list[str]:
        notes = []
        if not self.converged:
            notes.append(
                f"The sampler did not reach R-hat {R_HAT} and {EFFECTIVE_DRAWS} effective draws. "
                "Do not quote these figures."
            )
        if self.counts.freedom < self.counts.dim**2 - 1:
            notes.append("The measurements are incomplete, so some figures rest on the prior.")
        if self.fit.dispersion > 1:
            action = (
                f"Intervals are {self.widening:.2f} times wider for it"
                if self.widening > 1
                else "Intervals ignore it"
            )
            notes.append(
                f"The counts scatter more than the model allows. {action}; look for drift or "
                "miscalibration."
            )
        return notes

    def to_record(self) -> dict[str, Any]:
        return {
            "counts": self.counts,
            "prior": self.prior,
            "draws": self.draws,
            "weights": self.weights,
            "fit": self.fit,
            "diagnostics": self.diagnostics,
            "widening": self.widening,
            "origin": self.origin,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        counts = fields.part("counts", Counts)
        draws = fields.reals("draws", [None, counts.dim**2], -math.inf)
        fields.require(_are_states(draws, counts.dim), "not every one of the draws is a state")
        weights = fields.optional("weights", fields.weights, len(draws))
        diagnostics = fields.optional("diagnostics", fields.part, Diagnostics)
        fields.require(
            (weights is None) != (diagnostics is None),
            "the draws need either weights or a sampler's diagnostics",
        )
        return cls(
            counts,
            fields.text("prior"),
            draws,
            weights,
            fields.part("fit", Fit),
            diagnostics,
            fields.number("widening", 1),
            origin=fields.optional("origin", fields.part, Origin),
        )


def _are_states(draws: np.ndarray, d: int) -> bool:
    traces, purities = draws[:, :: d + 1].sum(axis=1), np.vecdot(draws, draws)
    return (
        close(traces, 1)
        and purities.max() <= 1 + SLACK
        and are_positive(unpack(spot_checks(draws, d)))
    )


def _observable(observable: Any, dim: int) -> np.ndarray:
    if isinstance(observable, str):
        if 2 ** len(observable) != dim or set(observable) - set("IXYZ"):
            raise ValueError(
                f"observable was {observable!r}; it must have I, X, Y or Z for each qubit"
            )
        return reduce(np.kron, [PAULI_OPERATORS[letter] for letter in observable]).astype(complex)
    matrix = checks.finite_array("observable", plain(observable))
    if matrix.shape != (dim, dim) or not np.allclose(matrix, dagger(matrix)):
        raise ValueError(
            f"observable has shape {matrix.shape}; it must be Hermitian and {dim} x {dim}"
        )
    return matrix

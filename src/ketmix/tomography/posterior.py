"""What `estimate` returns."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, Self

import numpy as np

from ketmix.core import checks
from ketmix.core.arrays import serial_blas
from ketmix.core.fields import SLACK, Fields, are_positive, close, spot_checks
from ketmix.core.linalg import dagger, factorize, pack, projectors, unpack
from ketmix.core.origin import Origin
from ketmix.core.records import Record, Recordable
from ketmix.core.results import Question, Result, Summary, attributes, reading_figures
from ketmix.core.states import MatrixLike, StateLike, as_state, plain
from ketmix.measurements.counts import Counts
from ketmix.measurements.labels import PAULI_OPERATORS
from ketmix.tomography import functions
from ketmix.tomography.fit import Fit
from ketmix.tomography.grid import Grid
from ketmix.tomography.intervals.estimate import Estimate, with_estimates
from ketmix.tomography.intervals.extremes import Tangents
from ketmix.tomography.intervals.method import Found, Intervals
from ketmix.tomography.priors.prior import Prior
from ketmix.tomography.sampling.sampler import EFFECTIVE_DRAWS, R_HAT, Diagnostics


def _prior_as_a_record(fields: dict[str, Any]) -> dict[str, Any]:
    rest = dict.fromkeys(["states", "basis", "variances", "floors"])
    prior = Record("prior", 1, {"name": fields["prior"], **rest})
    return fields | {"prior": prior, "plain": fields["prior"] != "adaptive"}


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result, Recordable, kind="posterior", version=2, upgrades=[_prior_as_a_record]):
    """What the counts say about the state.

    draws: (count, d^2) states, each stored as Re rho + Im rho; `states` gives them as matrices.
    weights: each draw's probability under a finite prior, and None for equal ones.
    diagnostics: the sampler's, and None under a finite prior, which needs no sampler.
    widening: the factor on every spread, from the misfit.
    plain: whether intervals are those of the draws. If not, they come from the counts alone.
    origin: the method, its version and the seed.

    >>> table = {"XX": [48, 2, 3, 47], "YY": [2, 49, 46, 3], "ZZ": [51, 1, 2, 46]}
    >>> rest = {a + b: [25, 25, 25, 25] for a in "XYZ" for b in "XYZ" if a != b}
    >>> posterior = km.estimate(km.Counts.from_pauli(table | rest), rng=0)
    >>> round(posterior.expectation("ZZ").mean, 2), posterior.negativity().interval()[0] > 0
    (0.93, True)
    """

    counts: Counts
    prior: Prior
    draws: np.ndarray
    weights: np.ndarray | None
    fit: Fit
    diagnostics: Diagnostics | None
    widening: float
    plain: bool
    origin: Origin | None = field(default=None, kw_only=True)

    @property
    def dim(self) -> int:
        return self.counts.dim

    @property
    def converged(self) -> bool:
        return self.diagnostics is None or self.diagnostics.converged

    @cached_property
    def mean(self) -> np.ndarray:
        """The posterior mean, (d, d)."""
        return unpack(np.average(self.draws, axis=0, weights=self.weights))

    @cached_property
    def std(self) -> np.ndarray:
        """The error of each element of `mean`: its real part's, plus i times its imaginary's."""
        if not self.plain:
            with serial_blas(self.counts.dim <= 32):
                return self._intervals.element_errors(self.mean)
        weights = checks.probabilities("weights", self.weights, len(self.draws))
        real = imaginary = np.zeros(self.mean.shape)
        for rows, states in self._batches():
            deviations = states - self.mean
            real = real + np.tensordot(weights[rows], deviations.real**2, 1)
            imaginary = imaginary + np.tensordot(weights[rows], deviations.imag**2, 1)
        return self._stretch * (np.sqrt(real) + 1j * np.sqrt(imaginary))

    @property
    def states(self) -> np.ndarray:
        """The draws as (count, d, d) density matrices."""
        checks.memory("the draws as matrices", 48 * self.draws.size)
        return unpack(self.draws)

    def fidelity(self, target: StateLike) -> Estimate:
        """(tr sqrt(sqrt(target) rho sqrt(target)))^2, which for a ket is <target|rho|target>."""
        state = as_state("target", target, self.counts.dim)
        if (key := state.tobytes()) not in self._fidelities:
            rows = state[None] if state.ndim == 1 else factorize(state)
            self._fidelities.clear()
            self._fidelities[key] = (
                self._linear(projectors(rows[0]), (0, 1))
                if len(rows) == 1
                else self._curved(partial(functions.fidelity, rows), -1, (0, 1))
            )
        return self._fidelities[key]

    @cached_property
    def _fidelities(self) -> dict[bytes, Estimate]:
        """The last target's, which a summary and its plot both ask for."""
        return {}

    def expectation(self, observable: str | MatrixLike) -> Estimate:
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
        """The von Neumann entropy in bits, -tr(rho log2 rho)."""
        return self._curved(functions.entropy, -1, (0, math.log2(self.counts.dim)))

    def concurrence(self) -> Estimate:
        """Wootters' concurrence, for two qubits."""
        if self.counts.dims != (2, 2):
            raise ValueError(f"concurrence needs two qubits; the subsystems are {self.counts.dims}")
        return self._curved(functions.concurrence, 1, (0, 1), signed=True)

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
        most = (min(size, self.counts.dim / size) - 1) / 2
        return self._curved(partial(functions.negativity, dims, sites), 1, (0, most), signed=True)

    def apply(
        self,
        function: Callable[[np.ndarray], float],
        limits: tuple[float, float] = (-math.inf, math.inf),
    ) -> Estimate:
        """A real function of the (d, d) density matrix, whose values lie within `limits`.

        The interval holds if the function is convex or concave, and for any other that is smooth
        on the scale of the errors. One with no slope, such as a yes or a no, gets its distribution
        under the prior. The function is called about 25 d^2 times, and up to a few hundred
        times that for one or two qubits, or with incomplete measurements.
        """
        if np.shape(limits) != (2,) or not limits[0] < limits[1]:
            raise ValueError(f"limits was {limits!r}; it must be the least value and the greatest")

        def stacked(states: np.ndarray) -> np.ndarray:
            found = np.real_if_close([function(state) for state in states], 1e6)
            values = checks.finite_array("the function's value", found, float)
            if values.ndim != 1:
                raise ValueError(f"the function returned shape {values.shape[1:]}, not one number")
            return values

        with serial_blas(self.counts.dim <= 32):
            found = not self.plain and self._intervals.unknown(partial(functions.numeric, stacked))
        if not found:
            return self._from_draws(self._map(stacked), limits)
        return Estimate(found.samples, None, limits, found.fixed)

    def _batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        step = max(2**20 // self.draws.shape[1], 1)
        for start in range(0, len(self.draws), step):
            yield slice(start, start + step), unpack(self.draws[start : start + step])

    def _map(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return np.concatenate([function(states) for _, states in self._batches()])

    @cached_property
    def _intervals(self) -> Intervals:
        with serial_blas(self.counts.dim <= 32):
            return Intervals(Grid.of(self.counts), self.widening)

    @property
    def _stretch(self) -> float:
        """A finite prior's weights are tempered for the misfit, and so are wide already."""
        return self.widening if self.weights is None else 1.0

    def _from_draws(self, values: np.ndarray, limits: tuple[float, float]) -> Estimate:
        centre = np.average(values, weights=self.weights)
        return Estimate(centre + self._stretch * (values - centre), self.weights, limits)

    def _from_counts(
        self, find: Callable[[Intervals], Found], limits: tuple[float, float]
    ) -> Estimate:
        with serial_blas(self.counts.dim <= 32):
            found = find(self._intervals)
        return Estimate(found.samples, None, limits, found.fixed)

    def _linear(self, operator: np.ndarray, limits: tuple[float, float]) -> Estimate:
        if self.plain:
            return self._from_draws(self.draws @ pack(operator), limits)
        return self._from_counts(lambda intervals: intervals.linear(operator), limits)

    def _curved(
        self, tangents: Tangents, bend: int, limits: tuple[float, float], signed: bool = False
    ) -> Estimate:
        """`bend` is +1 if convex. A `signed` function goes below zero, where the figure is 0."""
        if self.plain:
            found = self._from_draws(self._map(lambda states: tangents(states)[0]), limits)
        else:
            found = self._from_counts(lambda intervals: intervals.curved(tangents, bend), limits)
        return replace(found, samples=found.samples.clip(0)) if signed else found

    takes = "target"

    @property
    def quotable(self) -> bool:
        return self.converged

    def figures(self) -> dict[str, Any]:
        return {
            "prior": self.prior.name,
            **attributes(self, "converged widening"),
            "sampler": self.diagnostics and asdict(self.diagnostics),
            "fit": asdict(self.fit),
            **reading_figures(self.counts.reading),
            "state": {"real": self.mean.real.tolist(), "imag": self.mean.imag.tolist()},
        }

    def estimates(self, target: StateLike | None = None) -> dict[str, Estimate]:
        """The figures that a summary shows, by name. The first is its headline."""
        found = {} if target is None else {"fidelity": self.fidelity(target)}
        found |= {"purity": self.purity(), "entropy": self.entropy()}
        if self.counts.dims == (2, 2):
            found["concurrence"] = self.concurrence()
        if len(self.counts.dims) == 2:
            found["negativity"] = self.negativity()
        return found

    def summary(self, question: Question) -> Summary:
        subject = "purity" if question.target is None else "fidelity with the target"
        found = self.estimates(question.target)
        return with_estimates(super().summary(question), found, subject, question.level)

    def headline(self) -> str:
        verdict = "" if self.converged else "NOT CONVERGED. "
        return f"{verdict}The state has purity {self._purity!r}."

    @cached_property
    def _purity(self) -> Estimate:
        limits = 1 / self.counts.dim, 1
        if self.plain:
            return self._curved(functions.purity, 1, limits)
        return self._from_counts(Intervals.purity, limits)

    def rows(self) -> list[tuple[str, str]]:
        rows = [
            ("data", repr(self.counts)),
            ("prior", self.prior.name),
            ("fit", self.fit.describe()),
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
        if not self._intervals.model.complete:
            notes.append(
                "The measurements are incomplete, so some figures rest on the prior."
                if self.plain
                else "The measurements are incomplete. The mean state is one of many that fit, and "
                "the interval of a figure that is not fixed spans them all."
            )
        if self.fit.p_value is None:
            notes.append(
                "No test of fit is possible, since no count is redundant. Drift or miscalibration "
                "would not show, and the intervals leave them out. Measure more settings to test."
            )
        if self.fit.dispersion > 1:
            action = (
                f"Errors are taken as {self.widening:.2f} times larger for it"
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
            "plain": self.plain,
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
            fields.part("prior", Prior),
            draws,
            weights,
            fields.part("fit", Fit),
            diagnostics,
            fields.number("widening", 1),
            fields.part("plain", bool),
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

"""The figures of an estimated state."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from ketmix.core import checks
from ketmix.core.linalg import pack, partial_trace, unpack
from ketmix.measurements.counts import Counts
from ketmix.measurements.named import ObservableLike, TargetLike, as_observable, target_factors
from ketmix.measurements.ports import level_names
from ketmix.tomography import functions, matrices
from ketmix.tomography.entanglement import (
    CONFIDENCE,
    EVERY_CUT_UP_TO,
    Entanglement,
    biseparable_bounds,
    cuts_of,
    own_witness,
)
from ketmix.tomography.fit import Fit
from ketmix.tomography.flaws.result import Flaws
from ketmix.tomography.intervals.estimate import Estimate
from ketmix.tomography.intervals.extremes import Tangents
from ketmix.tomography.intervals.method import Intervals
from ketmix.tomography.measured import Measured
from ketmix.tomography.priors.prior import Prior
from ketmix.tomography.sampling.sampler import Diagnostics


@dataclass(frozen=True, eq=False, repr=False)
class Figures(Measured):
    """Each from the counts alone, or else from the draws. `Posterior` describes the fields."""

    counts: Counts
    prior: Prior
    draws: np.ndarray
    weights: np.ndarray | None
    fit: Fit
    diagnostics: Diagnostics | None
    widening: float
    plain: bool
    flaws: Flaws | None = None
    sites: tuple[int, ...] | None = None

    @property
    def dims(self) -> tuple[int, ...]:
        """The subsystems' dimensions."""
        dims = self.counts.dims
        return dims if self.sites is None else tuple(dims[site] for site in self.sites)

    @property
    def dim(self) -> int:
        return math.prod(self.dims)

    @cached_property
    def mean(self) -> np.ndarray:
        """The posterior mean, (d, d)."""
        return unpack(np.average(self.draws, axis=0, weights=self.weights))

    @cached_property
    def std(self) -> np.ndarray:
        """The error of each element of `mean`: its real part's, plus i times its imaginary's."""
        if not self.plain:
            with self._serial():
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

    def fidelity(self, target: TargetLike) -> Estimate:
        """(tr sqrt(sqrt(target) rho sqrt(target)))^2, which for a ket is <target|rho|target>.

        The target is a state or a circuit; "ghz", "w", "phi+", "phi-", "psi+" or "psi-";
        stabilisers, as in "XX, -YY"; or a state's Pauli sum, as in "II + XX - YY + ZZ".
        """
        rows = target_factors(target, self.dims)
        if (key := rows.tobytes()) not in self._fidelities:
            self._fidelities.clear()
            self._fidelities[key] = (
                self._from_draws(self._map(lambda s: functions.fidelity(rows, s)[0]), (0, 1))
                if self.plain
                else self._from_counts(lambda intervals: intervals.fidelity(rows), (0, 1))
            )
        return self._fidelities[key]

    @cached_property
    def _fidelities(self) -> dict[bytes, Estimate]:
        """The last target's, which a summary and its plot both ask for."""
        return {}

    def expectation(self, observable: ObservableLike) -> Estimate:
        """tr(observable rho), for a Hermitian matrix or circuit, or a sum such as "XX - 0.5 ZI"."""
        matrix = as_observable(observable, self.dim)
        low, *_, high = np.linalg.eigvalsh(matrix)
        return self._linear(matrix, (float(low), float(high)))

    def element(self, row: int, column: int) -> tuple[Estimate, Estimate]:
        """The real and imaginary parts of rho[row, column]."""
        d = self.dim
        unit = np.zeros((d, d), dtype=complex)
        unit[checks.integer("row", row, 0, d - 1), checks.integer("column", column, 0, d - 1)] = 0.5
        return self.expectation(unit + unit.T), self.expectation(1j * (unit - unit.T))

    def purity(self) -> Estimate:
        """tr rho^2."""
        return self._purity

    @cached_property
    def _purity(self) -> Estimate:
        limits = 1 / self.dim, 1
        if self.plain:
            return self._curved(functions.purity, 1, limits)
        return self._from_counts(Intervals.purity, limits)

    def entropy(self) -> Estimate:
        """The von Neumann entropy in bits, -tr(rho log2 rho)."""
        return self._curved(functions.entropy, -1, (0, math.log2(self.dim)))

    def concurrence(self) -> Estimate:
        """Wootters' concurrence, for two qubits."""
        self._require_two_qubits("concurrence")
        return self._concurrence

    @cached_property
    def _concurrence(self) -> Estimate:
        return self._curved(functions.concurrence, 1, (0, 1), signed=True)

    def tangle(self) -> Estimate:
        """The squared concurrence, for two qubits."""
        self._require_two_qubits("tangle")
        return self._concurrence.mapped(lambda values: values.clip(0) ** 2)

    def chsh(self) -> Estimate:
        """The CHSH value at its best axes, for two qubits. Local models reach 2."""
        self._require_two_qubits("chsh")
        return self._curved(functions.chsh, 1, (0, 2 * math.sqrt(2)))

    def chsh_angles(self) -> dict[str, tuple[float, float]]:
        """The Bloch angles (theta, phi), in degrees, of the mean state's best axes.

        a and a' are on site 0, b and b' on site 1, and the value is ab + ab' + a'b - a'b'. Light
        that is polarised at an angle x from H has theta = 2 x and phi = 0.
        """
        self._require_two_qubits("chsh")
        x, y, z = np.hstack(functions.chsh_axes(self.mean[None]))[0].T
        theta, phi = np.degrees([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)]).tolist()
        return dict(zip(("a", "a'", "b", "b'"), zip(theta, phi, strict=True), strict=True))

    def bell_fidelity(self) -> Estimate:
        """The fidelity with the nearest maximally entangled state, for two equal sites."""
        if len(self.dims) != 2 or len(set(self.dims)) > 1:
            raise ValueError(f"bell_fidelity needs two equal sites; the subsystems are {self.dims}")
        return self._curved(functions.bell_fidelity, 1, (1 / self.dim, 1))

    def _require_two_qubits(self, figure: str) -> None:
        if self.dims != (2, 2):
            hint = ". Choose two with reduced(sites)" * (len(self.dims) > 2)
            raise ValueError(f"{figure} needs two qubits; the subsystems are {self.dims}{hint}")

    def negativity(self, part: int | Sequence[int] = 0) -> Estimate:
        """(||rho^T_part||_1 - 1) / 2, between the subsystems in `part` and the rest.

        Sites count from the left of the Kronecker product, the reverse of Qiskit's order.
        """
        dims = self.dims
        sites = tuple({checks.integer("part", site, 0, len(dims) - 1) for site in np.ravel(part)})
        if not 0 < len(sites) < len(dims):
            raise ValueError(
                f"part was {part}; it must hold some, not all, of the subsystems {dims}"
            )
        if sites not in self._negativities:
            size = math.prod(dims[site] for site in sites)
            most = (min(size, self.dim / size) - 1) / 2
            tangents = partial(functions.negativity, dims, sites)
            self._negativities[sites] = self._curved(tangents, 1, (0, most), signed=True)
        return self._negativities[sites]

    @cached_property
    def _negativities(self) -> dict[tuple[int, ...], Estimate]:
        return {}

    def entanglement(
        self,
        target: TargetLike | None = None,
        level: float = CONFIDENCE,
        cuts: Sequence[Sequence[int]] | None = None,
    ) -> Entanglement:
        """Verdicts that all hold together with the confidence `level`.

        Each of the `cuts`, given by the sites on one side, is tested by its negativity. They are
        all cuts by default, or each single site if there are more than five. Genuine entanglement
        of three or more sites is tested by the fidelity with a pure `target`. With no target, some
        of the shots choose one and the others score it. No verdict rests on the prior.
        """
        n, level = len(self.dims), checks.number("level", level, 0.5, 0.9999)
        if n < 2:
            raise ValueError(f"entanglement needs two subsystems or more; there is {self.dims}")
        if self.plain:
            return replace(self, plain=False).entanglement(target, level, cuts)
        every = [cut for cut in cuts_of(n) if n <= EVERY_CUT_UP_TO or len(cut) == 1]
        sides = every if cuts is None else [checks.sites("cuts", cut, n) for cut in cuts]
        witness, ket = None, None if target is None else target_factors(target, self.dims)
        if n > 2 and ket is not None and len(ket) == 1:
            bound = biseparable_bounds(self.dims, ket)[0]
            witness = self.fidelity(ket[0]) - bound if bound < 1 - 1e-6 else None
        elif n > 2 and self._intervals.model.invertible:
            witness = self._curved(partial(own_witness, self.dims), 1, (-1, 1))
        return Entanglement(n, {side: self.negativity(side) for side in sides}, witness, level)

    def reduced(self, sites: int | Sequence[int]) -> Self:
        """The posterior of these sites, in this order, with the others traced out."""
        kept = checks.sites("sites", sites, len(self.dims))
        draws = self._map(lambda states: pack(partial_trace(states, self.dims, kept)))
        counts = self.counts
        if counts.tally.multinomial and counts.apparatus.local and not self.flaws:
            return replace(self, counts=counts.marginal(kept), draws=draws)
        within = kept if self.sites is None else tuple(self.sites[site] for site in kept)
        return replace(self, draws=draws, sites=within)

    def csv(self) -> str:
        """`mean` and `std` as a table, with a line for each element."""
        return matrices.csv(self.mean, self.std, level_names(self.counts.apparatus, self.dims))

    def latex(self) -> str:
        """`mean` as two arrays, each element with its error in brackets."""
        return matrices.latex(self.mean, self.std, level_names(self.counts.apparatus, self.dims))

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

        with self._serial():
            found = not self.plain and self._intervals.unknown(partial(functions.numeric, stacked))
        if not found:
            return self._from_draws(self._map(stacked), limits)
        return replace(found, limits=limits)

    def _batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        step = max(2**20 // self.draws.shape[1], 1)
        for start in range(0, len(self.draws), step):
            yield slice(start, start + step), unpack(self.draws[start : start + step])

    def _map(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return np.concatenate([function(states) for _, states in self._batches()])

    @property
    def _stretch(self) -> float:
        """A finite prior's weights are tempered for the misfit, and so are wide already."""
        return self.widening if self.weights is None else 1.0

    def _from_draws(self, values: np.ndarray, limits: tuple[float, float]) -> Estimate:
        centre = np.average(values, weights=self.weights)
        return Estimate(centre + self._stretch * (values - centre), self.weights, limits)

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
        core = found.core and (max(found.core[0], 0), max(found.core[1], 0))
        return replace(found, samples=found.samples.clip(0), core=core) if signed else found

"""A shadow, and the figures that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ketmix.core import checks
from ketmix.core.fields import Fields
from ketmix.core.origin import Origin
from ketmix.core.records import Recordable
from ketmix.core.results import Question, Result, Summary, attributes, reading_figures
from ketmix.measurements import paulis
from ketmix.measurements.counts import Counts
from ketmix.measurements.named import ObservableLike, TargetLike
from ketmix.shadows.expectations import UNMEASURED, Expectations
from ketmix.shadows.fidelity import fidelity
from ketmix.shadows.purity import DENSE_UP_TO, purity
from ketmix.shadows.shots import Shots, UnmeasuredError
from ketmix.shadows.strings import Strings
from ketmix.tomography.intervals.estimate import Estimate, from_cumulants, with_estimates

LISTED = 40
"""A summary prints this many observables, and its JSON has them all."""


def shadow(counts: Counts) -> Shadow:
    """Figures of up to 1,000 qubits from shots in product bases, with no dense state.

    The settings may be random Pauli bases, random axes, or any that hold what is asked for.

    >>> rng = np.random.default_rng(0)
    >>> recipes = rng.integers(3, size=(9000, 50))
    >>> bits = rng.integers(2, size=recipes.shape) * (recipes != 2)
    >>> km.shadow(km.Counts.from_shadows(bits, recipes)).expectations(["Z0 Z49"]).mean
    array([1.])
    """
    checks.instance(
        "counts", counts, Counts, "a Counts, as from Counts.from_shadows or read_counts"
    )
    return Shadow(counts, origin=Origin.today("shadow"))


@dataclass(frozen=True, eq=False, repr=False)
class Shadow(Result, Recordable, kind="shadow"):
    """What `shadow` returns. Its figures are unbiased, and so may pass their physical limits.

    A readout error or calibration that the counts have is undone, and its noise is in the errors.

    >>> counts = km.Counts.from_pauli({"X": [50, 50], "Y": [50, 50], "Z": [100, 0]})
    >>> round(km.shadow(counts).purity([0]).mean, 2)
    0.99
    """

    counts: Counts
    origin: Origin | None = field(default=None, kw_only=True)

    takes = "target"

    def __post_init__(self) -> None:
        assert self._shots

    @cached_property
    def _shots(self) -> Shots:
        return Shots.of(self.counts)

    @property
    def dims(self) -> tuple[int, ...]:
        return self.counts.dims

    def reduced(self, sites: int | Sequence[int]) -> Shadow:
        """The shadow of these sites, in this order."""
        return replace(self, counts=self.counts.marginal(sites))

    def expectations(self, strings: Sequence[str]) -> Expectations:
        """Many Pauli strings at once, such as "XXII" or "X0 X1". A sign is allowed."""
        names = [strings] if isinstance(strings, str) else list(strings)
        letters, signs = paulis.strings("strings", names, len(self.dims))
        found = Strings(self._shots, letters)
        means, known = found.means, ~letters.any(axis=1)
        std = np.sqrt((means.variance + found.calibration_variances()) * ~known)
        return Expectations(list(map(str, names)), signs * means.mean, std, means.shots)

    def correlations(self, first: str = "Z", second: str = "Z") -> tuple[np.ndarray, np.ndarray]:
        """The (n, n) means and errors of `first` on site i times `second` on site j, for i != j."""
        n = len(self.dims)
        a, b = (paulis.LETTERS.index(checks.choice("a letter", x, "XYZ")) for x in (first, second))
        rows, columns = np.nonzero(np.triu(1 - np.eye(n)) if a == b else 1 - np.eye(n))
        checks.memory("the pairs' strings", 4 * len(rows) * n)
        letters = np.zeros((len(rows), n), np.uint8)
        letters[np.arange(len(rows)), rows], letters[np.arange(len(rows)), columns] = a, b
        found, tables = Strings(self._shots, letters), np.full((2, n, n), np.nan)
        values = found.means.mean, np.sqrt(found.means.variance + found.calibration_variances())
        tables[:, columns, rows] = values
        tables[:, rows, columns] = values
        return tables[0], tables[1]

    def energy(self, hamiltonian: ObservableLike) -> Estimate:
        """The mean of a sum of Pauli strings, with the covariance of its terms.

        Give text, as in "Z0 Z1 - 0.5 X0"; a mapping to coefficients; or Qiskit's `SparsePauliOp`.
        """
        if not paulis.is_sum(hamiltonian):
            raise ValueError(
                f"hamiltonian was a {type(hamiltonian).__name__}; it must be a Pauli sum"
            )
        letters, sizes = paulis.collected(*paulis.terms("hamiltonian", hamiltonian, len(self.dims)))
        found = Strings(self._shots, letters)
        if (missing := np.flatnonzero(found.means.shots == 0)).size:
            raise UnmeasuredError(
                f"{len(missing)} of the terms are {UNMEASURED}, such as "
                f"{paulis.sparse_name(letters[missing[0]])}; plan can choose settings for them"
            )
        return from_cumulants(*found.sum_of(sizes))

    def purity(self, sites: int | Sequence[int] | None = None) -> Estimate:
        """tr rho^2 of up to 16 sites, or of them all.

        The settings must be random, or hold every Pauli string there. Beyond ten sites each needs
        several shots.
        """
        n = len(self.dims)
        kept = tuple(sorted(checks.sites("sites", range(n) if sites is None else sites, n)))
        if kept not in self._purities:
            self._purities[kept] = purity(self._shots, kept)
        return self._purities[kept]

    @cached_property
    def _purities(self) -> dict[tuple[int, ...], Estimate]:
        return {}

    def entropy(self, sites: int | Sequence[int] | None = None) -> Estimate:
        """The second Renyi entropy in bits, -log2 of the `purity`, kept within its limits."""
        least = 2.0 ** -(len(self.dims) if sites is None else np.size(sites))
        bounded = replace(self.purity(sites), limits=(least, 1))
        return -bounded.mapped(lambda values: np.log2(values.clip(least)))

    def entropies(self) -> list[Estimate]:
        """Of the first 1, 2, ... sites, up to ten, for as long as the shots say anything."""
        found: list[Estimate] = []
        for size in range(1, min(len(self.dims), DENSE_UP_TO) + 1):
            try:
                if self.purity(range(size)).std > 0.5:
                    break
            except UnmeasuredError:
                break
            found.append(self.entropy(range(size)))
            if found[-1].std > 0.5:
                break
        return found

    def fidelity(self, target: TargetLike) -> Estimate:
        """With "ghz" or a stabiliser state, or with any ket of up to six qubits.

        A stabiliser state is its generators, as in ["XZI", "ZXZ", "IZX"], a Clifford circuit, or a
        ket. If only the generators were measured, the interval spans the fidelities that they
        allow, and `fixed` is false.
        """
        return fidelity(self._shots, target)

    def estimates(self, question: Question) -> dict[str, Estimate]:
        """The figures that a summary shows, by name, but for any that are unmeasured."""
        found = {} if question.target is None else {"fidelity": self.fidelity(question.target)}
        for index, text in enumerate(sums := self._sums(question)):
            name = f"<{text}>" if len(text) < 40 else "energy" + f" {index + 1}" * (len(sums) > 1)
            found[name] = self.energy(text)
        if question.entanglement or not (found or question.observables):
            for size, entropy in enumerate(self.entropies(), 1):
                found[f"entropy of {size}"] = entropy
        return found

    def _sums(self, question: Question) -> list[str]:
        return [text for text in question.observables if not paulis.is_string(text)]

    def summary(self, question: Question) -> Summary:
        summary, found = super().summary(question), self.estimates(question)
        if names := [text for text in question.observables if paulis.is_string(text)]:
            many = self.expectations(names)
            rows = [
                (f"<{name}>", many[i].describe(question.level) if many.measured[i] else UNMEASURED)
                for i, name in enumerate(names[:LISTED])
            ]
            rows += [("...", f"and {len(names) - LISTED:,} more in --json")] * (len(names) > LISTED)
            columns = many.mean, many.std, many.shots, *many.interval(question.level)
            figures = {
                name: {"mean": mean, "std": std, "shots": shots, "interval": ends}
                if shots
                else None
                for name, (mean, std, shots, *ends) in zip(
                    names, np.transpose(columns).tolist(), strict=True
                )
            }
            summary = replace(summary.after(rows, observables=figures), sentence=many.headline())
        if not found:
            note = "No entropy is measured: the settings are neither random nor complete."
            return summary.after([], [note] * (question.entanglement or not names))
        subject = {
            "fidelity": "fidelity with the target",
            "entropy of 1": "first site's second Renyi entropy",
        }
        first = next(iter(found))
        return with_estimates(
            summary, found, subject.get(first, first.replace("<", "mean of <")), question.level
        )

    def headline(self) -> str:
        return f"A shadow of {len(self.dims)} qubit{'s' * (len(self.dims) > 1)}."

    def rows(self) -> list[tuple[str, str]]:
        shots, axes = self._shots, "along X, Y and Z"
        if shots.oblique.any():
            others = "not random over the sphere, so only X, Y, Z and a parity scan serve"
            axes = "random over the sphere" if shots.scattered else others
        rows = [("data", repr(self.counts)), ("axes", axes), self.counts.apparatus.readout_row]
        if chosen := len(shots.tally.settings) - len(shots.drawn.tally.settings):
            rows.append(("chosen settings", f"{chosen}, left out of means over random settings"))
        return rows + (self.counts.reading.rows() if self.counts.reading else [])

    def figures(self) -> dict[str, Any]:
        size = {"qubits": len(self.dims), "shots": self.counts.total}
        return size | reading_figures(self.counts.reading)

    def to_record(self) -> dict[str, Any]:
        return attributes(self, "counts origin")

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        origin = fields.optional("origin", fields.part, Origin)
        return cls(fields.part("counts", Counts), origin=origin)

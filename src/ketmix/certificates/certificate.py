"""An upper bound on the fidelity, with what it takes to check it. The check needs no solver."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from ketmix.certificates import relaxation
from ketmix.certificates.extension import Extension
from ketmix.compression.architecture import Architecture
from ketmix.compression.problem import pose, project
from ketmix.core.ensemble import Source
from ketmix.core.fields import Fields
from ketmix.core.linalg import dagger, nearest_isometry, pack, unpack
from ketmix.core.origin import Origin
from ketmix.core.printing import rounded_up
from ketmix.core.records import Recordable
from ketmix.core.results import Result, attributes, reading_figures

MAX_SPAN, MAX_EXTENDED_SPAN = 8, 4
"""The largest span for each level. Their s^4 and 5 s^6 unknowns then number 4,096 and 20,480."""
TRANSPOSE_WEIGHT = 100
"""A generous allowance for how many times an entry of a `transposes` multiplier is summed."""
ROUNDING = 1e-12
"""Added to a bound for each unit of the numbers that went into it."""


@dataclass(frozen=True, eq=False)
class Dual(Recordable, kind="dual point"):
    """A point of the relaxation's dual problem, which need not be feasible.

    basis: (d, s), the span that the relaxation was solved in.
    filters: (count, s), as for `relaxation.inequalities`.
    multipliers: one matrix for each inequality.
    equalities: the multipliers of the conditions on traces: at the first level, the matrix H for
        tr_out J = I, and at the second a vector.
    transposes: at the second level, one matrix for each of `Extension.transposes`.
    """

    basis: np.ndarray
    filters: np.ndarray
    multipliers: tuple[np.ndarray, ...]
    equalities: np.ndarray
    transposes: tuple[np.ndarray, ...] = ()

    def bound(self, source: Source, shape: Architecture) -> float:
        """The bound that this point proves, with everything that is wrong with it charged.

        Adding positive multiples of the inequalities to the fidelity gives tr(A J) + tr(B Y). With
        tr J = s and tr Y = m, that is at most tr H + s max eig(A - H (x) I) + m max eig(B).
        """
        basis = nearest_isometry(self.basis)
        s, m = basis.shape[1], 2**shape.k
        if s > (MAX_EXTENDED_SPAN if self.transposes else MAX_SPAN) or (self.transposes and m != 2):
            raise ValueError(f"no relaxation has a span of {s} for k = {shape.k}")
        total = np.pad(pack(relaxation.objective_matrix(project(source.terms, basis))), (0, s * s))
        size = 1.0 + sum(TRANSPOSE_WEIGHT * abs(part).max() for part in self.transposes)
        inequalities = relaxation.inequalities(shape, self.filters.real)
        for inequality, multiplier in zip(inequalities, self.multipliers, strict=True):
            positive = pack(_positive(multiplier))
            total += inequality.T @ positive
            size += (abs(inequality.T) @ abs(positive)).max()
        if self.transposes:
            value = Extension(s).most(
                total, self.equalities.real, list(map(_positive, self.transposes))
            )
        else:
            h = (self.equalities + dagger(self.equalities)) / 2
            parts = unpack(total[: s**4]) - np.kron(h, np.eye(s)), unpack(total[s**4 :])
            value = np.trace(h).real + np.dot([s, m], [np.linalg.eigvalsh(x)[-1] for x in parts])
        # Cutting weight w off a state moves it by at most 2 sqrt(w), at the input and the output.
        root = source.root
        leak = np.linalg.norm(root - root @ basis.conj() @ basis.T)
        return float(value + 4 * leak + ROUNDING * (size + abs(self.equalities).max()))

    def to_record(self) -> dict[str, Any]:
        return {
            "basis": self.basis,
            "filters": self.filters,
            "multipliers": self.multipliers,
            "equalities": self.equalities,
            "transposes": self.transposes,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        return cls(
            fields.array("basis", [None, None]),
            fields.array("filters", [None, None]),
            fields.each("multipliers", Fields.array, [None, None]),
            fields.array("equalities"),
            fields.each("transposes", Fields.array, [None, None]),
        )


def _positive(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(0)) @ dagger(vectors)


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Result, Recordable, kind="certificate"):
    """No encoder and decoder of `architecture` carry `source` with a fidelity above `upper_bound`.

    dual: what proves the bound, or None where the spectral bound is the better one.
    origin: the method and its version.

    >>> certificate = km.certify(km.sources.haar(4), k=1)
    >>> certificate.method, round(certificate.verify(), 6)
    ('spectral', 0.125)
    """

    source: Source
    architecture: Architecture
    upper_bound: float
    dual: Dual | None
    origin: Origin | None = field(default=None, kw_only=True)

    @property
    def method(self) -> str:
        if self.dual is None:
            return "spectral"
        return "semidefinite relaxation" + ", second level" * bool(self.dual.transposes)

    def verify(self) -> float:
        """Derive the bound again from the source. Raises `ValueError` if it is not proved."""
        try:
            if self.dual is None:
                proved = rounded_spectral_bound(self.source, self.architecture)
            else:
                proved = self.dual.bound(self.source, self.architecture)
        except (ValueError, IndexError, AttributeError, TypeError) as error:
            raise ValueError(
                f"the certificate is invalid: its parts do not fit ({error})"
            ) from error
        if not self.upper_bound >= proved - ROUNDING / 2:
            raise ValueError(
                f"the certificate is invalid: it claims {self.upper_bound!r} and proves "
                f"only {proved!r}"
            )
        return proved

    def figures(self) -> dict[str, Any]:
        bound = attributes(self, "upper_bound method") | reading_figures(self.source.reading)
        return bound | asdict(self.architecture)

    def headline(self) -> str:
        return f"No encoder and decoder exceed fidelity {rounded_up(self.upper_bound, 9)}."

    def rows(self) -> list[tuple[str, str]]:
        return [
            ("source", repr(self.source)),
            ("architecture", str(self.architecture)),
            ("method", self.method),
            *(self.source.reading.rows() if self.source.reading else []),
        ]

    def to_record(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "architecture": self.architecture,
            "upper_bound": self.upper_bound,
            "dual": self.dual,
            "origin": self.origin,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        source, shape = fields.part("source", Source), fields.part("architecture", Architecture)
        fields.require(source.dim == 2**shape.n, f"the source is not one of {shape.n} qubits")
        certificate = cls(
            source,
            shape,
            fields.part("upper_bound", float),
            fields.optional("dual", fields.part, Dual),
            origin=fields.optional("origin", fields.part, Origin),
        )
        certificate.verify()
        fields.fraction("upper_bound")
        return certificate


def rounded_spectral_bound(source: Source, shape: Architecture) -> float:
    """`Problem.bound`, with the allowance for rounding that a proof needs."""
    return min(pose(source, 2**shape.k).bound + ROUNDING, 1.0)

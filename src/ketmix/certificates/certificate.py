"""An upper bound on the fidelity, with what it takes to check it. The check needs no solver."""

import math
from dataclasses import dataclass

import numpy as np

from ketmix.certificates import relaxation
from ketmix.compression.architecture import Architecture
from ketmix.compression.problem import pose, project
from ketmix.core.ensemble import Source
from ketmix.core.linalg import dagger, nearest_isometry
from ketmix.core.printing import Printable

ROUNDING = 1e-12
"""Added to a bound for each unit of the numbers that went into it."""


@dataclass(frozen=True, eq=False)
class Dual:
    """A point of the relaxation's dual problem, which need not be feasible.

    basis: (d, s), the span that the relaxation was solved in.
    filters: (count, s), as for `relaxation.inequalities`.
    multipliers: one matrix for each inequality.
    trace_multiplier: the matrix for the condition tr_out J = I.
    """

    basis: np.ndarray
    filters: np.ndarray
    multipliers: tuple[np.ndarray, ...]
    trace_multiplier: np.ndarray

    def bound(self, source: Source, shape: Architecture) -> float:
        """The bound that this point proves, with everything that is wrong with it charged.

        Adding positive multiples of the inequalities to the fidelity gives tr(A J) + tr(B Y). With
        tr J = s and tr Y = m, that is at most tr H + s max eig(A - H (x) I) + m max eig(B).
        """
        basis = nearest_isometry(self.basis)
        s, m = basis.shape[1], 2**shape.k
        total = np.pad(
            relaxation.objective_matrix(project(source.terms, basis)).ravel(), (0, s * s)
        )
        size = 1.0
        for inequality, multiplier in zip(
            relaxation.inequalities(shape, self.filters.real), self.multipliers, strict=True
        ):
            values, vectors = np.linalg.eigh(multiplier)
            positive = ((vectors * values.clip(0)) @ dagger(vectors)).ravel()
            total += inequality.T @ positive
            size += (abs(inequality.T) @ abs(positive)).max()
        h = (self.trace_multiplier + dagger(self.trace_multiplier)) / 2
        for_choi = total[: s**4].reshape(s * s, s * s) - np.kron(h, np.eye(s))
        for_image = total[s**4 :].reshape(s, s)
        value = (
            np.trace(h).real
            + s * np.linalg.eigvalsh(for_choi)[-1]
            + m * np.linalg.eigvalsh(for_image)[-1]
        )
        # Cutting weight w off a state moves it by at most 2 sqrt(w), at the input and at the output.
        root = source.root
        leak = np.linalg.norm(root - root @ basis.conj() @ basis.T)
        return float(value + 4 * leak + ROUNDING * (size + abs(h).max()))


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Printable):
    """No encoder and decoder of `architecture` carry `source` with a fidelity above `upper_bound`.

    dual: what proves the bound, or None where the spectral bound is the better one.
    """

    source: Source
    architecture: Architecture
    upper_bound: float
    dual: Dual | None

    @property
    def method(self) -> str:
        return "spectral" if self.dual is None else "semidefinite relaxation"

    def verify(self) -> float:
        """Derive the bound again from the source. Raises `ValueError` if it is not proved."""
        try:
            if self.dual is None:
                proved = spectral_bound(self.source, self.architecture)
            else:
                proved = self.dual.bound(self.source, self.architecture)
        except (ValueError, IndexError, AttributeError, TypeError) as error:
            raise ValueError(
                f"the certificate is invalid: its parts do not fit ({error})"
            ) from error
        if not self.upper_bound >= proved - ROUNDING / 2:
            raise ValueError(
                f"the certificate is invalid: it claims {self.upper_bound!r} and proves only {proved!r}"
            )
        return proved

    def headline(self) -> str:
        rounded_up = math.ceil((self.upper_bound - 2 * ROUNDING) * 1e9) / 1e9
        return f"No encoder and decoder exceed fidelity {rounded_up:.9f}."

    def rows(self) -> list[tuple[str, str]]:
        return [
            ("source", repr(self.source)),
            ("architecture", str(self.architecture)),
            ("method", self.method),
        ]


def spectral_bound(source: Source, shape: Architecture) -> float:
    return min(pose(source, 2**shape.k).bound + ROUNDING, 1.0)

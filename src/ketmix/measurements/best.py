"""The measurement that names the state that was sent with the least error.

It maximises P = sum_x p_x tr(M_x rho_x). With M_x = A_x^dagger A_x, the stacked A_x are an isometry
and P is a convex quadratic in it. Any Y >= p_x rho_x for all x proves P <= tr Y (Holevo 1973; Yuen,
Kennedy and Lax 1975). No M_x needs a higher rank than rho_x (Eldar, Megretski and Verghese, 2003).
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ketmix.core import checks
from ketmix.core.ensemble import Ensemble, SourceLike, as_ensemble
from ketmix.core.fields import SLACK, Fields, is_isometry
from ketmix.core.linalg import dagger, gram
from ketmix.core.origin import Origin
from ketmix.core.printing import decimals, fidelity_text, rounded_up
from ketmix.core.records import Recordable
from ketmix.core.results import Result, attributes
from ketmix.core.threads import serial_blas
from ketmix.measurements.pretty_good import SUPPORT, PrettyGoodMeasurement, success
from ketmix.numerics.ascent import certified

MOST_STEPS, WORK = 20_000, 1e12
"""Limits on the steps, and on their multiplications."""
NOTABLE_GAP = 1e-8
SERIAL_DIM = 64
"""Up to this dimension BLAS gets one thread, since the products are too small to share."""


@dataclass(frozen=True, eq=False, repr=False)
class BestMeasurement(Result, Recordable, kind="best measurement"):
    """A measurement with an outcome for each state, and a proved `upper_bound` on any other.

    factors: (outcomes, rank, d) rows whose `gram` is each element on the states' span. Outside it
        the outcome is x with probability p_x.

    >>> km.best_measurement([[1, 0], [0.6, 0.8]]).elements.shape
    (2, 2, 2)
    """

    ensemble: Ensemble
    factors: np.ndarray
    upper_bound: float
    origin: Origin | None = field(default=None, kw_only=True)

    @cached_property
    def elements(self) -> np.ndarray:
        """The POVM, (outcomes, d, d)."""
        checks.memory("the measurement's elements", 48 * len(self.factors) * self.ensemble.dim**2)
        inside = gram(self.factors)
        outside = np.eye(self.ensemble.dim) - inside.sum(axis=0)
        return inside + self.ensemble.weights[:, None, None] * outside

    @property
    def success_probability(self) -> float:
        """sum_x p_x tr(M_x rho_x)."""
        return success(self.factors, self.ensemble)

    @cached_property
    def pretty_good_probability(self) -> float:
        """The same for the pretty good measurement."""
        return PrettyGoodMeasurement(self.ensemble).success_probability

    def figures(self) -> dict[str, Any]:
        return attributes(self, "success_probability upper_bound pretty_good_probability")

    def headline(self) -> str:
        found = self.success_probability
        return (
            f"The best measurement names the state with probability {fidelity_text(found)}; "
            f"nothing can exceed {rounded_up(self.upper_bound, decimals(found))}."
        )

    def rows(self) -> list[tuple[str, str]]:
        found = self.success_probability
        return [
            ("states", repr(self.ensemble)),
            ("success", f"{found:.9f}"),
            ("upper bound", f"{self.upper_bound:.9f}  (gap {self.upper_bound - found:.1e})"),
            ("pretty good measurement", f"{self.pretty_good_probability:.9f}"),
        ]

    def notes(self) -> list[str]:
        note = "The search ended short of the bound. The optimum lies between the two figures."
        return [note] * (self.upper_bound - self.success_probability > NOTABLE_GAP)

    def to_record(self) -> dict[str, Any]:
        return attributes(self, "ensemble factors upper_bound origin")

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        ensemble = fields.part("ensemble", Ensemble)
        factors = fields.array("factors", [len(ensemble), None, ensemble.dim])
        left, values, _ = np.linalg.svd(factors.reshape(-1, ensemble.dim), full_matrices=False)
        fields.require(is_isometry((left * values)[:, values > SLACK]), "it is no measurement")
        origin = fields.optional("origin", fields.part, Origin)
        best = cls(ensemble, factors, fields.fraction("upper_bound"), origin=origin)
        fields.require(best.success_probability <= best.upper_bound + SLACK, "it beats its bound")
        return best


def _excess(states: np.ndarray, dual: np.ndarray) -> float:
    """A t with Y + t I >= F^dagger F for each state's rows F, within a factor of two of the least.

    For Y + t I > 0 that holds exactly if F (Y + t I)^-1 F^dagger has no eigenvalue above one.
    """
    levels, vectors = np.linalg.eigh(dual)
    turned = states @ vectors

    def feasible(shift: float) -> bool:
        products = (turned / (levels + shift)) @ dagger(turned)
        return bool(np.linalg.eigvalsh(products).max() <= 1)

    shifts = max(-levels[0], 0) + 2.0 ** np.arange(-50, 2)
    return float(shifts[bisect_left(shifts, True, key=feasible)])


def best_measurement(ensemble: SourceLike) -> BestMeasurement:
    """The POVM that maximises sum_x p_x tr(M_x rho_x), for a finite ensemble, with a proof.

    >>> round(km.best_measurement([[1, 0], [0.6, 0.8]]).success_probability, 9)
    0.9
    """
    ensemble = as_ensemble("ensemble", ensemble)
    weighted = ensemble.factors * np.sqrt(ensemble.weights)[:, None, None]
    count, rank, d = weighted.shape
    checks.memory(f"discriminating {ensemble!r}", 160 * weighted.size)
    with serial_blas(d <= SERIAL_DIM):
        left, values, right = np.linalg.svd(weighted.reshape(-1, d), full_matrices=False)
        s = int((values > SUPPORT * values[0]).sum())
        states = (left[:, :s] * values[:s]).reshape(count, rank, s)
        adjoints = dagger(states)

        def gradient(rows: np.ndarray) -> np.ndarray:
            return (rows.reshape(states.shape) @ adjoints @ states).reshape(-1, s)

        steps = min(MOST_STEPS, WORK / (count * rank * s * (s + rank)))
        rows, bound = certified(left[:, :s], gradient, partial(_excess, states), steps)
    factors = (rows @ right[:s]).reshape(weighted.shape)
    return BestMeasurement(
        ensemble, factors, min(bound, 1.0), origin=Origin.today("best measurement")
    )

"""What `estimate` returns: its summary and its record."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from ketmix.core.fields import SLACK, Fields, are_positive, close, spot_checks
from ketmix.core.linalg import unpack
from ketmix.core.origin import Origin
from ketmix.core.records import Record, Recordable
from ketmix.core.results import Question, Result, Summary, attributes, reading_figures
from ketmix.measurements.counts import Counts
from ketmix.measurements.named import TargetLike
from ketmix.tomography.figures import Figures
from ketmix.tomography.fit import Fit
from ketmix.tomography.flaws.result import model_figures, model_rows, saved_flaws
from ketmix.tomography.intervals.estimate import Estimate, with_estimates
from ketmix.tomography.priors.prior import Prior
from ketmix.tomography.sampling.sampler import Diagnostics


def _prior_as_a_record(fields: dict[str, Any]) -> dict[str, Any]:
    rest = dict.fromkeys(["states", "basis", "variances", "floors"])
    prior = Record("prior", 1, {"name": fields["prior"], **rest})
    return fields | {"prior": prior, "plain": fields["prior"] != "adaptive"}


def _whole_and_ideal(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"flaws": None, "sites": None}


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(
    Figures,
    Result,
    Recordable,
    kind="posterior",
    version=3,
    upgrades=[_prior_as_a_record, _whole_and_ideal],
):
    """What the counts say about the state.

    draws: (count, d^2) states, each stored as Re rho + Im rho; `states` gives them as matrices.
    weights: each draw's probability under a finite prior, and None for equal ones.
    diagnostics: the sampler's, and None under a finite prior, which needs no sampler.
    widening: the factor on every spread, from the misfit.
    plain: whether intervals are those of the draws. If not, they come from the counts alone.
    flaws: those of the apparatus that were fitted, if any.
    sites: those of `counts` that this is the state of, if not all.
    origin: the method, its version and the seed.

    >>> table = {"XX": [48, 2, 3, 47], "YY": [2, 49, 46, 3], "ZZ": [51, 1, 2, 46]}
    >>> rest = {a + b: [25, 25, 25, 25] for a in "XYZ" for b in "XYZ" if a != b}
    >>> posterior = km.estimate(km.Counts.from_pauli(table | rest), rng=0)
    >>> round(posterior.expectation("ZZ").mean, 2), posterior.negativity().interval()[0] > 0
    (0.93, True)
    """

    origin: Origin | None = field(default=None, kw_only=True)

    takes = "target"

    @property
    def quotable(self) -> bool:
        return self.converged

    def figures(self) -> dict[str, Any]:
        return {
            "prior": self.prior.name,
            **attributes(self, "converged widening"),
            "sampler": self.diagnostics and asdict(self.diagnostics),
            **model_figures(self.fit, self.flaws),
            **reading_figures(self.counts.reading),
            "state": {"real": self.mean.real.tolist(), "imag": self.mean.imag.tolist()},
        }

    def estimates(self, target: TargetLike | Question | None = None) -> dict[str, Estimate]:
        """The figures that a summary shows, by name. The first is its headline."""
        observables = target.observables if isinstance(target, Question) else ()
        target = target.target if isinstance(target, Question) else target
        found = {} if target is None else {"fidelity": self.fidelity(target)}
        found |= {"purity": self.purity(), "entropy": self.entropy()}
        if self.dims == (2, 2):
            found |= {"concurrence": self.concurrence(), "tangle": self.tangle()}
            found |= {"chsh": self.chsh(), "bell_fidelity": self.bell_fidelity()}
        if len(self.dims) == 2:
            found["negativity"] = self.negativity()
        return found | {f"<{text}>": self.expectation(text) for text in observables}

    def summary(self, question: Question) -> Summary:
        subject = "purity" if question.target is None else "fidelity with the target"
        found = self.estimates(question)
        summary = super().summary(question)
        if self.dims == (2, 2):
            angles = self.chsh_angles()
            text = ", ".join(f"{k} ({t:.1f}, {p:z.1f})" for k, (t, p) in angles.items())
            summary = summary.after(
                [("chsh angles", f"{text} on the Bloch sphere")], chsh_angles=angles
            )
        if question.entanglement or len(self.dims) == 2:
            verdicts = self.entanglement(question.target)
            summary = summary.after(
                verdicts.rows(question.level), verdicts.notes(), entanglement=verdicts.figures()
            )
        return with_estimates(summary, found, subject, question.level)

    def headline(self) -> str:
        verdict = "" if self.converged else "NOT CONVERGED. "
        return f"{verdict}The state has purity {self._purity!r}."

    def rows(self) -> list[tuple[str, str]]:
        rows = [
            (
                "data",
                repr(self.counts) + (f", of which sites {list(self.sites)}" if self.sites else ""),
            ),
            ("prior", self.prior.name),
            *model_rows(self.fit, self.flaws),
        ]
        rows += [("sampler", self.diagnostics.describe())] if self.diagnostics else []
        return rows + (self.counts.reading.rows() if self.counts.reading else [])

    def notes(self) -> list[str]:
        notes = self.diagnostics.notes() if self.diagnostics else []
        if not self._intervals.model.complete:
            notes.append(
                "The measurements are incomplete, so some figures rest on the prior."
                if self.plain
                else "The measurements are incomplete. The mean state is one of many that fit, and "
                "the interval of a figure that is not fixed spans them all."
            )
        return notes + self.fit.notes(self.widening)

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
            "flaws": self.flaws,
            "sites": self.sites,
            "origin": self.origin,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        counts = fields.part("counts", Counts)
        sites = fields.optional("sites", fields.each, Fields.integer, 0, len(counts.dims) - 1)
        d = counts.dim if sites is None else math.prod(counts.dims[site] for site in sites)
        draws = fields.reals("draws", [None, d**2], -math.inf)
        fields.require(_are_states(draws, d), "not every one of the draws is a state")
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
            saved_flaws(fields, counts),
            sites,
            origin=fields.optional("origin", fields.part, Origin),
        )


def _are_states(draws: np.ndarray, d: int) -> bool:
    traces, purities = draws[:, :: d + 1].sum(axis=1), np.vecdot(draws, draws)
    return (
        close(traces, 1)
        and purities.max() <= 1 + SLACK
        and are_positive(unpack(spot_checks(draws, d)))
    )

"""What N copies buy: the estimation paper's Algorithm 1, averaged over experiments."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ketmix.core import checks, metrics
from ketmix.core.arrays import Device, find_device
from ketmix.core.checks import Progress, Seed
from ketmix.core.ensemble import Ensemble, SourceLike, as_ensemble
from ketmix.core.fields import Fields
from ketmix.core.origin import Origin, seeded
from ketmix.core.printing import plus_minus
from ketmix.core.records import Recordable
from ketmix.core.results import Result, Summary, attributes
from ketmix.core.threads import blas_threads, serial_blas
from ketmix.measurements.limits import check_size
from ketmix.planning.adaptive import Adaptive
from ketmix.planning.continuous import sampled_fidelity
from ketmix.planning.likeliest import likeliest_states
from ketmix.planning.particles import Particles, effective_states
from ketmix.planning.schemes import MeasurementLike, Scheme, as_scheme
from ketmix.sources.exact import Haar
from ketmix.sources.random import random_states

CONTINUOUS = ("haar", "hilbert-schmidt", "bures")
ESTIMATORS = ("mean", "optimal", "mle")
TILE = 16
"""Experiments that share a random stream and a matrix product. Fixed, so that results are too."""
STAND_INS = 100_000
"""The draws that stand in for a continuous prior: as many as the estimation paper's priors hold."""
STAND_IN_ENTRIES = 2**24
"""Fewer are drawn where their matrices would exceed this many entries, or 256 MiB."""
ENOUGH_STAND_INS = 150
"""Weighted draws from a continuous prior serve as its posterior while this many stay effective."""
OFTEN_IDENTIFIED = 0.1
"""Above this share of experiments that single out one state, a study says so. A convention."""
SPREAD_DRAWS = 200
"""Stand-ins whose spread sets `prior_error`: good to 1 / sqrt(2 * 200) = 5% if it is normal."""


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result, Recordable, kind="study"):
    """What `average_fidelity` found.

    values: (experiments,), the posterior expected fidelity of each one's estimate.
    identified: the share of experiments whose posterior settled on one state of a finite prior.
    unconverged: experiments whose sampler, or whose maximum-likelihood fit, fell short.
    prior_error: the error that the experiments share, from the draws that stand in for a
        continuous prior. `stderr` includes it.
    origin: the method, its version and the seed.

    >>> km.average_fidelity(np.eye(2), shots=3, experiments=5, rng=0).values.shape
    (5,)
    """

    prior: str
    dim: int
    measurement: str
    shots: int
    estimator: str
    values: np.ndarray
    identified: float = 0.0
    unconverged: int = 0
    prior_error: float = 0.0
    origin: Origin | None = field(default=None, kw_only=True)

    @property
    def mean(self) -> float:
        """The average fidelity over the experiments."""
        return float(self.values.mean())

    @property
    def stderr(self) -> float:
        """The standard error of `mean`; infinite after a single experiment."""
        count = len(self.values)
        if count == 1:
            return np.inf
        return float(np.hypot(self.values.std(ddof=1) / count**0.5, self.prior_error))

    @property
    def converged(self) -> bool:
        """Whether the sampler and the fit converged in every experiment that needed them."""
        return not self.unconverged

    @property
    def quotable(self) -> bool:
        return self.converged

    def figures(self) -> dict[str, Any]:
        return {
            "fidelity": self.mean,
            "stderr": self.stderr if np.isfinite(self.stderr) else None,
            "experiments": len(self.values),
            **attributes(self, "prior dim measurement shots estimator converged identified"),
        }

    @classmethod
    def compare(cls, studies: Sequence[Study]) -> Summary:
        most = max(study.shots for study in studies)
        best, *others = sorted((s for s in studies if s.shots == most), key=lambda s: -s.mean)
        sentence = best.headline()
        if others:
            second = others[0]
            clear = best.mean - second.mean > 2 * np.hypot(best.stderr, second.stderr)
            verdict = "beats" if clear else "is within sampling error of"
            sentence += f" That is with {best.measurement}, which {verdict} {second.measurement}."
        rows = [(f"{s.measurement}, N = {s.shots}", plus_minus(s.mean, s.stderr)) for s in studies]
        shared = {
            "prior": lambda s: s.prior,
            "estimator": lambda s: s.estimator,
            "experiments": lambda s: str(len(s.values)),
        }
        rows += [
            (name, "; ".join(dict.fromkeys(map(text, studies)))) for name, text in shared.items()
        ]
        notes = [f"{s.measurement}, N = {s.shots}: {note}" for s in studies for note in s.notes()]
        figures = {
            "converged": all(s.converged for s in studies),
            "studies": [study.figures() for study in studies],
        }
        return Summary(sentence, rows, notes, figures, {}, all(s.quotable for s in studies))

    def headline(self) -> str:
        copies = "One copy buys" if self.shots == 1 else f"{self.shots} copies buy"
        return f"{copies} an average fidelity of {plus_minus(self.mean, self.stderr)}."

    def rows(self) -> list[tuple[str, str]]:
        return [
            ("prior", self.prior),
            ("measurement", self.measurement),
            ("estimator", self.estimator),
            ("experiments", f"{len(self.values)}, with spread {self.values.std():.2g}"),
        ]

    def notes(self) -> list[str]:
        notes = []
        if self.identified > OFTEN_IDENTIFIED:
            notes.append(
                f"In {self.identified:.0%} of the experiments the data singled out one of the "
                "prior's states. If those stand for a continuous prior, the figure is too high."
            )
        if self.unconverged:
            notes.append(
                f"The sampler{' or the fit' * (self.estimator == 'mle')} fell short in "
                f"{self.unconverged} experiments. Do not quote this figure."
            )
        return notes

    def to_record(self) -> dict[str, Any]:
        return {
            "prior": self.prior,
            "dim": self.dim,
            "measurement": self.measurement,
            "shots": self.shots,
            "estimator": self.estimator,
            "fidelities": self.values,
            "identified": self.identified,
            "unconverged": self.unconverged,
            "prior_error": self.prior_error,
            "origin": self.origin,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        values = fields.fractions("fidelities", [None])
        return cls(
            fields.text("prior"),
            fields.integer("dim", 1),
            fields.text("measurement"),
            fields.integer("shots"),
            fields.choice("estimator", ESTIMATORS),
            values,
            fields.fraction("identified"),
            fields.integer("unconverged", 0, len(values)),
            fields.fraction("prior_error"),
            origin=fields.optional("origin", fields.part, Origin),
        )


def average_fidelity(
    prior: SourceLike | str,
    measurement: MeasurementLike = "haar",
    shots: int = 100,
    experiments: int = 1000,
    estimator: str = "mean",
    rng: Seed = None,
    *,
    dim: int | None = None,
    batch_size: int = TILE,
    device: str = "cpu",
    progress: Progress = None,
) -> Study:
    """The average fidelity between a state drawn from `prior` and its estimate from `shots` copies.

    Each experiment draws rho and the outcomes x, and scores sum_a p(a|x) F(rho_a, sigma(x)), with
    sigma the estimate and F the squared fidelity. This is the estimation paper's Algorithm 1.

    prior: an `Ensemble`; or, with `dim`, the continuous "haar", "hilbert-schmidt" or "bures".
    measurement: "haar", "pauli-group", "2-design", "mub", "clifford" or "local-pauli" for a random
        basis on each copy; "adaptive" for bases chosen from the posterior so far; "sic" for
        `sic_povm`; "pgm" or "best" for the prior's pretty good or least-error measurement; a list
        of unitaries, whose columns are the bases; or a POVM.
    estimator: the posterior "mean"; the "optimal" state for the posterior's fidelity; or "mle", the
        density matrix of greatest likelihood, which ignores the prior. A seed gives all three the
        same outcomes.
    batch_size: experiments that a thread takes at a time. It never changes the result.

    >>> study = km.average_fidelity("haar", shots=1, experiments=16, dim=2, rng=0)
    >>> round(study.mean, 2), round(km.limits.lemma_2(2), 2)
    (0.56, 0.56)
    """
    shots = checks.integer("shots", shots, 0, 10**12)
    experiments = checks.integer("experiments", experiments, 1, 10**8)
    checks.choice("estimator", estimator, ESTIMATORS)
    step = -(-checks.integer("batch_size", batch_size, 1) // TILE)
    rng, origin = seeded("average fidelity", rng)
    place = find_device(device)
    if isinstance(prior, Haar):
        dim, prior = prior.dim, "haar"
    kind = checks.choice("prior", prior, CONTINUOUS) if isinstance(prior, str) else None
    if kind:
        dim = checks.integer("dim", dim, 2)
        check_size([dim])
        label, finite = f"{kind}, continuous, dimension {dim}", None
        states = random_states(kind, dim, min(STAND_INS, STAND_IN_ENTRIES // dim**2), rng)
    else:
        states = finite = as_ensemble("prior", prior)
        label = repr(states)
        if dim not in (None, states.dim):
            raise ValueError(f"dim was {dim}; the prior's states have dimension {states.dim}")
    scheme = (
        Adaptive(states.dim, ENOUGH_STAND_INS if kind else 0)
        if isinstance(measurement, str) and measurement == Adaptive.label
        else as_scheme(measurement, finite, states.dim)
    )
    runner = _Runner(
        Particles(states, scheme.rank, shots, place), kind, scheme, shots, estimator, place
    )
    sizes = [min(TILE, experiments - start) for start in range(0, experiments, TILE)]
    tiles = list(
        zip(sizes, np.random.SeedSequence(rng.integers(2**63)).spawn(len(sizes)), strict=True)
    )
    batches = [tiles[start : start + step] for start in range(0, len(tiles), step)]

    results: list[np.ndarray] = []
    pool = ThreadPoolExecutor(blas_threads() if place.xp is np else 1)
    try:
        with serial_blas():
            run = place.running()(runner.run)
            for batch in pool.map(lambda batch: [run(*tile) for tile in batch], batches):
                results += batch
                if progress:
                    progress(f"{sum(sizes[: len(results)])} of {experiments} experiments")
    finally:
        pool.shutdown(cancel_futures=True)
    values, identified, failed = np.hstack(results)
    return Study(
        label,
        states.dim,
        scheme.label,
        shots,
        estimator,
        values.clip(0, 1),
        float(identified.mean()),
        int(failed.sum()),
        _prior_error(states, values.mean(), scheme.label == "adaptive") if kind else 0.0,
        origin=origin,
    )


def _prior_error(stand_ins: Ensemble, fidelity: float, adaptive: bool) -> float:
    """The stand-ins' sampling error with no data, scaled down as the infidelity is by the data.

    Adaptive bases follow the stand-ins' own lopsidedness, which a pure guess measures.
    """
    d = stand_ins.dim
    guess = np.diag(np.eye(d)[0]) if adaptive else np.eye(d) / d
    blind = metrics.fidelities(stand_ins.block(slice(SPREAD_DRAWS)), guess)
    return float(blind.std() / len(stand_ins) ** 0.5 * (1 - fidelity) / (1 - blind.mean()))


@dataclass(frozen=True, eq=False)
class _Runner:
    particles: Particles
    kind: str | None
    scheme: Scheme | Adaptive
    shots: int
    estimator: str
    device: Device

    def run(self, count: int, seed: np.random.SeedSequence) -> np.ndarray:
        """For `count` experiments: the fidelity, and if it singled out a state or failed.

        Drawing the truth first and the outcomes from it has the law of draws from the predictive
        distribution, as in the estimation paper's Algorithm 1. Unless the measurement adapts, that
        makes all the outcomes known before any update.
        """
        rng, prior = np.random.default_rng(seed), self.particles.prior
        truths = (
            random_states(self.kind, prior.dim, count, rng)
            if self.kind
            else prior.sample(count, rng)
        ).factors
        mle = self.estimator == "mle"
        if isinstance(self.scheme, Adaptive):
            kept, weights = self.scheme.measure(self.particles, truths, self.shots, rng)
        else:
            records = self.scheme.measure(truths, self.shots, rng)
            kept = list(records) if self.kind or mle else []
            weights = self.particles.weights(truths, kept or records)
        estimator, failed = (
            likeliest_states(kept, count, prior.dim, self.device)
            if mle
            else (self.estimator, np.zeros(count, bool))
        )
        values = self.particles.fidelities(weights, estimator, rng)
        effective = effective_states(weights)
        if not self.kind:
            return np.array([values, effective < 2, failed])
        if not mle:
            # An estimate fits the draws that made it too well. This is Bessel's correction.
            values = 1 - (1 - values) / (1 - 1 / effective.clip(2))
        for index in np.flatnonzero(effective < ENOUGH_STAND_INS).tolist() if kept else []:
            values[index], converged = sampled_fidelity(
                self.kind, kept, index, estimator, rng, self.device
            )
            failed[index] |= not converged
        return np.array([values, np.zeros(count), failed])

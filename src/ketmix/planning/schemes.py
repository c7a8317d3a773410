"""Ways to measure one copy after another, and the outcomes that they give for a known state."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.ensemble import Ensemble
from ketmix.core.linalg import dagger, factorize, ginibre, normalize
from ketmix.core.measurement import as_bases, as_povm
from ketmix.core.states import MatrixLike, plain
from ketmix.measurements.best import BestMeasurement, best_measurement
from ketmix.measurements.designs import DESIGNS
from ketmix.measurements.pretty_good import PrettyGoodMeasurement
from ketmix.measurements.sic import sic_kets

NAMES = ("haar", "adaptive", *DESIGNS, "sic", "pgm", "best")
GROUP = 50
"""Outcomes whose probabilities are multiplied before a logarithm is taken."""
OUTCOMES_AT_ONCE = 1024
"""The most distinct effects in a `Record`, which bounds the memory of an update."""
type MeasurementLike = (
    str | MatrixLike | Sequence[MatrixLike] | PrettyGoodMeasurement | BestMeasurement
)
"""One of `NAMES`, (count, d, d) unitaries whose columns are bases, or POVM elements."""


@dataclass(frozen=True, eq=False)
class Record:
    """Outcomes of several experiments, as rows whose `gram` is each observed effect.

    `effects` is (experiments, outcomes, rank, d), or (outcomes, rank, d) if they are `shared`.
    `counts` is (experiments, outcomes), or None if each effect was seen once.
    """

    effects: np.ndarray
    counts: np.ndarray | None = None

    @property
    def shared(self) -> bool:
        return self.effects.ndim == 3

    @property
    def seen(self) -> np.ndarray:
        """How often each experiment saw each effect."""
        return np.ones(self.effects.shape[:2]) if self.counts is None else self.counts


class Scheme(ABC):
    label: str
    rank = 1
    """The highest rank of an effect."""

    @abstractmethod
    def measure(self, truths: np.ndarray, shots: int, rng: np.random.Generator) -> Iterator[Record]:
        """Outcomes for each true state, given as (experiments, rank, d) factors."""


def groups(shots: int) -> Iterator[slice]:
    return (slice(start, min(start + GROUP, shots)) for start in range(0, shots, GROUP))


class HaarBases(Scheme):
    """A fresh Haar-random basis for each copy.

    Only the observed vector v matters, and its density is proportional to <v|rho|v>. That is a
    Gaussian vector whose squared overlap with a random eigenvector of rho is Gamma(2).
    """

    label = "haar"

    def measure(self, truths: np.ndarray, shots: int, rng: np.random.Generator) -> Iterator[Record]:
        count, _, d = truths.shape
        ladder = np.vecdot(truths, truths).real.cumsum(axis=1)[:, None]
        for group in groups(shots):
            shape = (count, group.stop - group.start, 1)
            picks = (ladder < rng.random(shape) * ladder[..., -1:]).sum(axis=-1)
            axes = normalize(truths[np.arange(count)[:, None], picks])
            vectors = ginibre(rng, *shape[:2], d)
            vectors += (
                np.sqrt(rng.gamma(2, size=shape)) - np.vecdot(axes, vectors)[..., None]
            ) * axes
            yield Record(normalize(vectors)[:, :, None])


class FixedOutcomes(Scheme):
    """One POVM, up to a common factor, as (outcomes, rank, d) factors. A random basis is one."""

    def __init__(self, factors: np.ndarray, label: str) -> None:
        self.factors, self.label, self.rank = factors, label, factors.shape[1]

    def measure(self, truths: np.ndarray, shots: int, rng: np.random.Generator) -> Iterator[Record]:
        outcomes, _, d = self.factors.shape
        chances = np.empty((len(truths), outcomes))
        for row, truth in zip(chances, truths, strict=True):
            overlaps = (self.factors.reshape(-1, d) @ dagger(truth)).reshape(outcomes, -1)
            row[:] = np.vecdot(overlaps, overlaps).real
        chances /= chances.sum(axis=1, keepdims=True)
        if outcomes <= shots:
            counts = rng.multinomial(shots, chances)
            for start in range(0, outcomes, OUTCOMES_AT_ONCE):
                part = slice(start, start + OUTCOMES_AT_ONCE)
                yield Record(self.factors[part], counts[:, part])
            return
        drawn = np.array([rng.choice(outcomes, shots, p=row) for row in chances])
        for group in groups(shots):
            yield Record(self.factors[drawn[:, group]])


def as_scheme(measurement: MeasurementLike, prior: Ensemble | None, d: int) -> Scheme:
    """The scheme for bases, a POVM or any name but "adaptive". A continuous `prior` is None."""
    if isinstance(measurement, str):
        name = checks.choice("measurement", measurement, NAMES)
        if name == "haar":
            return HaarBases()
        if name == "sic":
            return FixedOutcomes(sic_kets(d)[:, None], name)
        if name in DESIGNS:
            return FixedOutcomes(DESIGNS[name](d).mT.reshape(-1, 1, d), name)
        if prior is None:
            raise ValueError(
                f"measurement {name!r} needs a finite prior (--size on the command line)"
            )
        make = PrettyGoodMeasurement if name == "pgm" else best_measurement
        return FixedOutcomes(make(prior).factors, name)
    given: Any = getattr(measurement, "elements", measurement)
    array = checks.finite_array(
        "measurement",
        [plain(x) for x in given] if isinstance(given, list | tuple) else plain(given),
    )
    if array.shape[-2:] != (d, d):
        raise ValueError(
            f"measurement has shape {array.shape}; it must hold {d} x {d} bases or POVM elements"
        )
    # The squared entries of two unitaries sum to 2d, and those of a whole POVM to at most d.
    if array.ndim == 2 or (abs(array) ** 2).sum() > 1.5 * d or len(array) == 1:
        bases = as_bases("measurement", array)
        return FixedOutcomes(bases.mT.reshape(-1, 1, d), f"{len(bases)} given bases")
    return FixedOutcomes(
        factorize(as_povm("measurement", array)), f"a POVM of {len(array)} outcomes"
    )

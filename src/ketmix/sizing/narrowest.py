"""The fewest ancillas, and the fewest latent qubits, that will do."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ketmix.certificates.certify import certify
from ketmix.compression.api import compress, with_held_out
from ketmix.compression.memory import NoiseLike
from ketmix.compression.problem import pose
from ketmix.compression.result import Compression, parts_of
from ketmix.compression.solver import Solver
from ketmix.compression.targets import with_targets
from ketmix.compression.training import Training
from ketmix.core import checks
from ketmix.core.checks import Progress, Seed
from ketmix.core.ensemble import SourceLike, as_source
from ketmix.core.fields import SLACK, Fields
from ketmix.core.origin import seeded
from ketmix.core.printing import fidelity_text

REACHES, NOT_FOUND, RULED_OUT = "reaches", "not found", "ruled out"
SAME_FIDELITY = 1e-12
"""Fidelities this close differ only by rounding."""


def _achieved_and_bounds(record: Fields, shape: list[int]) -> tuple[np.ndarray, np.ndarray]:
    achieved, bounds = record.fractions("achieved", shape), record.fractions("bounds", shape)
    record.require((achieved <= bounds + SLACK).all(), "a fidelity is above its bound")
    return achieved, bounds


def _search_figures(result: Narrowest | Smallest, achieved: np.ndarray) -> dict[str, Any]:
    tables = {"achieved": achieved, "bounds": result.bounds, "verdicts": result.verdicts}
    return {"proved": result.proved} | {name: table.tolist() for name, table in tables.items()}


def _verdicts(achieved: np.ndarray, bounds: np.ndarray, goal: float) -> np.ndarray:
    return np.select([achieved >= goal, bounds < goal], [REACHES, RULED_OUT], NOT_FOUND)


@dataclass(frozen=True, eq=False, repr=False)
class Narrowest(Compression, kind="narrowest"):
    """The narrowest architecture found that comes within `tolerance` of the widest.

    grid, bounds: the best fidelity found, and a proved bound on it, with n_B = 0..k down the rows
        and n_E = n - k..n along the columns.

    >>> km.narrowest(km.sources.phase(2), k=1, rng=0).verdicts[0].tolist()
    ['not found', 'reaches']
    """

    grid: np.ndarray = field(kw_only=True)
    bounds: np.ndarray = field(kw_only=True)
    tolerance: float = field(kw_only=True)

    @property
    def verdicts(self) -> np.ndarray:
        """Each cell "reaches" the goal, is proved "ruled out", or was only "not found"."""
        return _verdicts(self.grid, self.bounds, self.grid[-1, -1] - self.tolerance)

    @property
    def proved(self) -> bool:
        """Whether every narrower architecture is ruled out."""
        verdicts = self.verdicts.ravel().tolist()
        return NOT_FOUND not in verdicts[: verdicts.index(REACHES)]

    def figures(self) -> dict[str, Any]:
        return super().figures() | _search_figures(self, self.grid)

    def headline(self) -> str:
        return (
            f"{self.encoder_ancillas} encoder and {self.decoder_ancillas} decoder ancillas keep "
            f"{self.objective} {fidelity_text(self.fidelity)}, within {self.tolerance:g} of "
            "the best found."
        )

    def rows(self) -> list[tuple[str, str]]:
        n = self.architecture.n
        table = [("ancillas tried", "".join(f"n_E = {e:<16}" for e in range(n - self.k, n + 1)))]
        for b, (values, verdicts) in enumerate(zip(self.grid, self.verdicts, strict=True)):
            cells = (
                f"{value:.7f} {verdict:<12}"
                for value, verdict in zip(values, verdicts, strict=True)
            )
            table.append((f"n_B = {b}", "".join(cells)))
        return super().rows() + [(label, text.rstrip()) for label, text in table]

    def notes(self) -> list[str]:
        caveat = "Nothing narrower was found. That is not a proof that nothing narrower exists."
        return super().notes() + [caveat] * (not self.proved)

    def to_record(self) -> dict[str, Any]:
        return {
            "compression": Compression(**parts_of(self)),
            "achieved": self.grid,
            "bounds": self.bounds,
            "tolerance": self.tolerance,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        result = fields.part("compression", Compression)
        grid, bounds = _achieved_and_bounds(fields, [result.k + 1] * 2)
        return cls(
            **parts_of(result), grid=grid, bounds=bounds, tolerance=fields.fraction("tolerance")
        )


@dataclass(frozen=True, eq=False, repr=False)
class Smallest(Compression, kind="smallest k"):
    """The smallest k found that reaches `goal`.

    tried, bounds: for 1..k, the best fidelity found (0 if there was no need to try) and a proved
        bound.

    >>> km.smallest_k(km.sources.haar(3), fidelity=0.3, rng=0).verdicts.tolist()
    ['ruled out', 'reaches']
    """

    tried: np.ndarray = field(kw_only=True)
    bounds: np.ndarray = field(kw_only=True)
    goal: float = field(kw_only=True)

    @property
    def verdicts(self) -> np.ndarray:
        return _verdicts(self.tried, self.bounds, self.goal)

    @property
    def proved(self) -> bool:
        """Whether every smaller k is ruled out."""
        return NOT_FOUND not in self.verdicts

    def figures(self) -> dict[str, Any]:
        return super().figures() | _search_figures(self, self.tried)

    def rows(self) -> list[tuple[str, str]]:
        return super().rows() + [
            (f"k = {k + 1}", f"{self.goal:g}: {verdict} (at most {self.bounds[k]:.6f})")
            for k, verdict in enumerate(self.verdicts)
        ]

    def notes(self) -> list[str]:
        caveat = "No smaller k was found to reach the goal. That is not a proof that none does."
        return super().notes() + [caveat] * (not self.proved)

    def to_record(self) -> dict[str, Any]:
        return {
            "compression": Compression(**parts_of(self)),
            "achieved": self.tried,
            "bounds": self.bounds,
            "goal": self.goal,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        result = fields.part("compression", Compression)
        tried, bounds = _achieved_and_bounds(fields, [result.k])
        return cls(**parts_of(result), tried=tried, bounds=bounds, goal=fields.fraction("goal"))


def narrowest(
    source: SourceLike,
    k: int,
    tolerance: float = 1e-4,
    rng: Seed = None,
    *,
    noise: NoiseLike | None = None,
    targets: SourceLike | None = None,
    prove: bool = False,
    method: Solver | Training | None = None,
    cross_validate: bool = True,
    device: str = "cpu",
    progress: Progress = None,
) -> Narrowest:
    """The fewest ancillas, the encoder's first, within `tolerance` of the (k, n) architecture.

    With `prove`, `certify` tries to rule out those that fall short. The other arguments are those
    of `compress`.

    It is the first (n_B, n_E) with F(n_B, n_E) >= F(k, n) - tolerance, in a (k + 1, k + 1) grid.

    >>> result = km.narrowest(km.sources.haar(2), k=1, rng=0)
    >>> result.encoder_ancillas, result.decoder_ancillas
    (0, 1)
    """
    source = with_targets("source", source, targets)
    rng, origin = seeded("narrowest", rng)
    if prove and (noise is not None or targets is not None):
        raise ValueError("prove needs certificates, which hold only without noise and targets")
    if checks.integer("k", k, 1) >= (n := checks.qubits("source", source.dim)):
        raise ValueError(f"k was {k}; the grid of ancillas is for k less than n = {n}")
    tolerance = checks.number("tolerance", tolerance, 0, 1)
    fit = partial(
        compress, source, rng=rng, method=method, cross_validate=False, device=device, noise=noise
    )
    widest = fit(k, progress=progress)
    n, k = widest.architecture.n, widest.k
    best: dict[tuple[int, int], Compression] = {}
    for b, e in np.ndindex(k + 1, k + 1):
        if progress:
            progress(f"trying {b} encoder and {n - k + e} decoder ancillas")
        # Whatever a narrower architecture does, a wider one can do too.
        known = [best[cell] for cell in ((b - 1, e), (b, e - 1)) if cell in best]
        if widest.encoder.shape[0] <= 2 ** (n + b - k) and widest.decoder.shape[0] <= 2**e:
            known.append(widest)
        elif not any(result.fidelity >= widest.fidelity - SAME_FIDELITY for result in known):
            known.append(fit(k, b, n - k + e))
        best[b, e] = max(known, key=lambda result: result.fidelity)
    grid = np.array([result.fidelity for result in best.values()]).reshape(k + 1, k + 1)
    goal, bounds = grid[-1, -1] - tolerance, np.full(grid.shape, widest.upper_bound)
    for b, e in reversed(best) if prove else []:
        if grid[b, e] < goal <= bounds[b, e]:
            bound = certify(source, k, b, n - k + e, progress=progress).upper_bound
            bounds[: b + 1, : e + 1] = bounds[: b + 1, : e + 1].clip(max=bound)
    b, e = next(cell for cell in best if grid[cell] >= goal)
    result = replace(
        best[b, e],
        architecture=replace(widest.architecture, encoder_ancillas=b, decoder_ancillas=n - k + e),
        origin=origin,
    )
    if cross_validate:
        result = with_held_out(result, rng, method, device, progress)
    return Narrowest(**parts_of(result), grid=grid, bounds=bounds, tolerance=tolerance)


def smallest_k(
    source: SourceLike,
    fidelity: float,
    rng: Seed = None,
    *,
    prove: bool = False,
    encoder_ancillas: int | None = None,
    decoder_ancillas: int | None = None,
    architecture: str | None = None,
    method: Solver | Training | None = None,
    cross_validate: bool = True,
    device: str = "cpu",
    progress: Progress = None,
) -> Smallest:
    """The fewest latent qubits that reach `fidelity`.

    With `prove`, `certify` tries to rule out those that fall short. The other arguments are those
    of `compress`.

    It is the least k with F(k) >= fidelity. A k whose spectral bound falls short is not tried.

    >>> km.smallest_k(km.sources.haar(3), fidelity=0.3, rng=0).k
    2
    """
    source = as_source("source", source)
    rng, origin = seeded("smallest k", rng)
    goal, n = checks.number("fidelity", fidelity, 0, 1), checks.qubits("source", source.dim)
    goal, problem = min(goal, 1 - SAME_FIDELITY), pose(source, 2)
    fit = partial(compress, source, rng=rng, method=method, cross_validate=False, device=device)
    tried, bounds = np.zeros(n), np.array([problem.spectral_bound(2**k) for k in range(1, n + 1)])
    for k in range(1, n):
        if bounds[k - 1] < goal:
            continue
        result = fit(
            k, encoder_ancillas, decoder_ancillas, architecture=architecture, progress=progress
        )
        tried[k - 1] = result.fidelity
        if result.fidelity >= goal:
            result = replace(result, origin=origin)
            if cross_validate:
                result = with_held_out(result, rng, method, device, progress)
            return Smallest(**parts_of(result), tried=tried[:k], bounds=bounds[:k], goal=goal)
        if prove:
            bounds[k - 1] = certify(source, k, progress=progress).upper_bound
    found = f"; the best found is {tried.max():.6f}" if tried.any() else ""
    most = bounds[: n - 1].max(initial=0)
    raise ValueError(
        f"fidelity was {fidelity}, and no k below n = {n} reached it: none can exceed "
        f"{most:.6f}{found}"
    )

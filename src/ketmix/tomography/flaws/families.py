"""The ways in which an apparatus may differ from its model, each a family of small parameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ketmix.measurements import ports
from ketmix.measurements.counts import Counts
from ketmix.measurements.tally import Tally, distinct_rows

MAX_PARAMETERS, MAX_ENTRIES = 256, 2**24
"""A family is tried up to this many parameters, and this many slopes over all the cells."""
WAVES = 24
"""The cosines of a slow drift. Those left out carry 2% of a random walk's variance."""
RUNS, SCATTER = "rate of each run", "scatter from row to row"
ANGLES, RETARDANCES = "plate angles", "plate retardances"


@dataclass(frozen=True, eq=False)
class Family:
    """Parameters theta ~ N(0, tau^2), with tau at most `largest`.

    design: (count, settings, outcomes), or what broadcasts to it. A cell's exposure is multiplied
        by exp(theta . design). None for the errors of wave plates, in degrees.
    labels: of the parameters, if each means something alone.
    kind: shared by families of which only one may be chosen.
    """

    name: str
    design: np.ndarray | None
    largest: float = 0.3
    labels: tuple[str, ...] = ()
    kind: str = ""

    @property
    def size(self) -> int:
        return len(self.labels if self.design is None else self.design)


def runs(tally: Tally) -> list[Family]:
    """Each run's rate over the first's. Always fitted, under a prior that says nothing."""
    return [] if tally.runs is None else [Family(RUNS, _indicators(tally.runs)[1:], 10.0)]


def candidates(counts: Counts) -> list[Family]:
    tally, apparatus = counts.tally, counts.apparatus
    most = min(MAX_PARAMETERS, MAX_ENTRIES // (len(tally.settings) * math.prod(apparatus.sizes)))
    found = [] if tally.multinomial else list(_drifts(counts, most))
    if apparatus.confusion is None:  # Otherwise the detectors were calibrated.
        found += _efficiencies(counts, most)
    if apparatus.plates:
        sites = range(len(counts.dims) - apparatus.inputs)
        names = tuple(f"site {site} {plate}" for site in sites for plate in ("HWP", "QWP"))
        found += [Family(ANGLES, None, 5, names), Family(RETARDANCES, None, 15, names)]
    return found


def _indicators(groups: np.ndarray) -> np.ndarray:
    return 1.0 * (groups == np.unique(groups)[:, None])[..., None]


def _drifts(counts: Counts, most: int) -> Iterator[Family]:
    """Rows are taken to be in the order of time. Each basis may have had its own rate."""
    tally, rows = counts.tally, len(counts.tally.settings)
    sites = zip(counts.apparatus.effects, tally.settings.T, strict=True)
    keys = [ports.bases(effects)[picks, 0] for effects, picks in sites if len(effects) <= 4 * most]
    if len(keys) == tally.settings.shape[1]:
        keys += list(tally.settings.T[: counts.apparatus.prepared_sites])
        first, groups = distinct_rows(np.transpose(keys))
        if len(first) < min(rows, most):
            yield Family("drift between bases", _indicators(groups))
    # The Karhunen-Loeve series of a random walk, and of one whose slope walks.
    k = np.arange(1, min(rows, WAVES + 1, most))[:, None, None]
    waves = np.cos(np.pi * k * (np.arange(rows)[:, None] + 0.5) / rows)
    yield Family("wandering drift", waves / k, kind="slow drift")
    yield Family("smooth drift", waves / k**2, kind="slow drift")
    if rows <= most:
        yield Family(SCATTER, _indicators(np.arange(rows)))


def _efficiencies(counts: Counts, most: int) -> Iterator[Family]:
    """Each detector's, relative to its site's first; or, failing that, each projector's."""
    effects, sizes = counts.apparatus.effects, counts.apparatus.sizes
    if max(map(len, effects)) * (max(sizes) == 1) > 4 * most or sum(sizes) - len(sizes) > most:
        return
    outcomes = np.indices(sizes).reshape(len(sizes), -1)

    def family(name: str, owners: list[np.ndarray], kind: str) -> Iterator[Family]:
        measured = range(first := counts.apparatus.prepared_sites, len(owners))
        found = [(s, x) for s in measured for x in range(1, owners[s].max() + 1)]
        if 0 < len(found) <= most:
            picks = counts.tally.settings
            design = [(owners[s] == x)[picks[:, s]][:, outcomes[s]] for s, x in found]
            labels = tuple(f"site {site - first} {kind} {x}" for site, x in found)
            yield Family(name, np.array(design), labels=labels, kind="efficiencies")

    guesses = zip(*map(ports.detectors, effects), strict=True)
    for owners in {b"".join(map(bytes, guess)): guess for guess in guesses}.values():
        yield from family("detector efficiencies", list(owners), "detector")
    each = [np.arange(site[..., 0, 0].size).reshape(site.shape[:2]) for site in effects]
    if counts.dim <= 32 and not counts.tally.multinomial:
        yield from family("projector efficiencies", each, "projector")

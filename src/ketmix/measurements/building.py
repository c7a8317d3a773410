"""A tally and its apparatus, from what users give to the constructors of `Counts`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketmix.core import linalg
from ketmix.core.measurement import as_povm
from ketmix.measurements import combining, labels, preparations
from ketmix.measurements.apparatus import Apparatus, distinct_by_site, kron_each
from ketmix.measurements.limits import check_sites
from ketmix.measurements.qiskit import samples
from ketmix.measurements.tally import Tally

type Row = Mapping[str, float] | ArrayLike
"""One setting's counts: by outcome, or all of them in order."""


def product_projectors(
    effects: np.ndarray | list[np.ndarray],
    counts: np.ndarray,
    exposure: np.ndarray,
    background: np.ndarray,
    light: str = "",
) -> combining.Run:
    """A Poisson setting for each row of (rows, sites, d, d) `effects`, or of a list by site."""
    settings, sites = distinct_by_site(
        effects if isinstance(effects, list) else effects.swapaxes(0, 1)
    )
    apparatus = replace(Apparatus.of([site[:, None] for site in sites]), light=light)
    return Tally.poisson(settings, counts, exposure, background), apparatus


def site_factors(apparatus: Apparatus) -> list[np.ndarray] | None:
    """Each subsystem's part of one site's effects of trace one, if they are all products."""
    (effects,), dims = apparatus.effects, apparatus.dims
    parts = [linalg.partial_trace(effects, dims, [site]) for site in range(len(dims))]
    product = len(dims) > 1 and np.allclose(reduce(kron_each, parts), effects, rtol=0, atol=1e-10)
    return [part[:, 0] for part in parts] if product else None


def in_bases(rows: list[tuple[Any, Row]], bases: Mapping[str, Any]) -> combining.Run:
    """With a setting for each of `rows`, even where they are equal."""
    povms = {name: as_povm(f"bases[{name!r}]", basis) for name, basis in bases.items()}
    named = labels.split_settings([key for key, _ in rows], povms)
    check_sites(len(named[0]))
    settings, apparatus = Apparatus.named(named, povms)
    idle = {name for name, povm in povms.items() if not povm[1:].any()}
    outcomes = labels.Outcomes(apparatus.sizes)
    entries = [
        outcomes.entries(f"table[{key!r}]", row, [name not in idle for name in setting])
        for (key, row), setting in zip(rows, named, strict=True)
    ]
    return multinomial(settings, entries), apparatus


def sampled(run: samples.Samples) -> combining.Run:
    names = set().union(*run.settings)
    povms = {name: as_povm(name, labels.named_basis(name)) for name in names}
    settings, apparatus = Apparatus.named(run.settings, povms)
    measured = np.array(run.settings) != "I"
    entries = [(bits * on, n) for (bits, n), on in zip(run.entries, measured, strict=True)]
    tally = multinomial(settings, entries)
    if run.preparations:
        tally, apparatus = preparations.prepared((tally, apparatus), run.preparations, None)
    return tally.merged(), apparatus


def are_probabilities(counts: np.ndarray, totals: np.ndarray) -> bool:
    return bool(np.allclose(totals, 1, atol=0.02) and (counts % 1).any())


def multinomial(settings: np.ndarray, entries: list[tuple[np.ndarray, np.ndarray]]) -> Tally:
    """From each setting's (k, sites) outcomes and their k counts."""
    outcomes, counts = map(np.concatenate, zip(*entries, strict=True))
    rows = np.repeat(np.arange(len(entries)), [len(values) for _, values in entries])
    return counted_shots(Tally(settings, rows, outcomes, counts))


def counted_shots(tally: Tally) -> Tally:
    """Refuse fixed shots that are probabilities."""
    if are_probabilities(tally.counts, tally.shots):
        raise ValueError(
            "each setting's numbers add up to one, so they are probabilities. Error bars need "
            "counts: multiply them by the shots"
        )
    return tally

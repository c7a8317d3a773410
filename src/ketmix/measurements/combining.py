"""Add two runs, and sum one over some of its sites."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ketmix.core.reading import Reading
from ketmix.measurements import ports, readout
from ketmix.measurements.apparatus import Apparatus, stacked
from ketmix.measurements.plates import Plates
from ketmix.measurements.qiskit.readout import SITE_QUBITS
from ketmix.measurements.tally import Tally, distinct_rows

type Run = tuple[Tally, Apparatus]
SAME = 1e-3
"""The p-value down to which two runs, or two readout calibrations, are taken to agree."""
TESTED = 2.0
"""The least variance of a count that is compared: about five counts a run, as Cochran asks."""


def added(*runs: Run) -> Run:
    (_, first), (_, second) = runs
    if first.dims != second.dims:
        raise ValueError(f"the runs have the subsystems {first.dims} and {second.dims}")
    kinds = [(a.inputs, a.lossy, np.ravel(a.preparation or ()).tolist()) for a in (first, second)]
    if kinds[0] != kinds[1]:
        raise ValueError("the runs differ in what is prepared, in its error, or in being lossy")
    confusion, tallies = _shared_readout(first, second)
    shapes = [[site.shape[-1] for site in each.effects] for each in (first, second)]
    if shapes[0] != shapes[1] or (confusion is None and not (first.local and second.local)):
        if first.inputs:
            raise ValueError("the runs of a process must be prepared and measured site by site")
        runs = tuple(map(_on_one_site, runs))
    if confusion is None:
        runs = tuple((tally, apparatus.folded()) for tally, apparatus in runs)
    multinomial = all(tally.multinomial for tally, _ in runs)
    if not multinomial:
        runs = tuple(map(as_poisson, runs))
    (one, first), (other, second) = runs
    if confusion is not None and first.sizes != second.sizes:
        raise ValueError("the runs have different numbers of outcomes, and the same readout error")
    kind = np.min_scalar_type(max(map(len, first.effects)) + max(map(len, second.effects)))
    offsets = np.array([len(site) for site in first.effects], kind)
    tally = Tally(
        np.vstack([one.settings, other.settings.astype(kind) + offsets]),
        np.concatenate([one.rows, other.rows + len(one.settings)]),
        np.vstack([one.outcomes, other.outcomes]),
        np.concatenate([one.counts, other.counts]),
    )
    apparatus = replace(
        first,
        effects=tuple(
            stacked([*a, *b]) for a, b in zip(first.effects, second.effects, strict=True)
        ),
        confusion=confusion,
        tallies=tallies,
        light=first.light if first.light == second.light else min(first.light, second.light)[:4],
        plates=_shared_plates(first, second),
    )
    merged, distinct = _distinct(tally, apparatus)
    if not multinomial:
        tally = replace(tally, **_rates(one, other))
        merged = replace(tally, settings=merged.settings)
    # Settings stay apart where that keeps a rate, or a disagreement that the test of fit must see.
    if (multinomial or _is_repeat(merged)) and _agreement(merged, len(one.rows)) >= SAME:
        return merged.merged(), distinct
    return tally, apparatus


def _agreement(tally: Tally, split: int) -> float:
    """The p-value of Pearson's test that the entries before and after `split` are of one state."""
    from scipy.special import chdtrc

    settings = distinct_rows(tally.settings)[1][tally.rows]
    first, cells = distinct_rows(np.column_stack([settings, distinct_rows(tally.outcomes)[1]]))
    both, early = (
        np.bincount(cells[:end], tally.counts[:end], len(first)) for end in (None, split)
    )
    groups = settings[first] * tally.multinomial
    shares = (np.bincount(groups, early) / np.bincount(groups, both).clip(1e-300))[groups]
    variances = both * shares * (1 - shares)
    used = variances > TESTED
    freedom = used.sum() - len(np.unique(groups[used]))
    return float(
        chdtrc(max(freedom, 1), ((early - both * shares)[used] ** 2 / variances[used]).sum())
    )


def _shared_readout(first: Apparatus, second: Apparatus) -> tuple[np.ndarray | None, ...]:
    """The confusion and the tallies that serve both runs; None if each keeps its own confusion."""
    one, other = first.tallies, second.tallies
    if np.array_equal(first.confusion, second.confusion) and np.array_equal(one, other):  # type: ignore[arg-type]
        return first.confusion, one
    if one is None and other is None:
        return None, None
    if one is None or other is None or readout.agreement(one, other) < SAME:
        raise ValueError(
            "the runs' readout calibrations differ, or only one has any. Add the counts first "
            "and then give one calibration, or give each run its own with_readout_error"
        )
    pooled = one + other
    shares = pooled / pooled.sum(axis=1, keepdims=True)
    return np.broadcast_to(shares, np.shape(first.confusion)).copy(), pooled  # type: ignore[arg-type]


def _shared_plates(first: Apparatus, second: Apparatus) -> Plates | None:
    one, other = first.plates, second.plates
    if not (one and other and one.order == other.order and first.sizes == second.sizes):
        return None
    return Plates(one.order, tuple(map(np.vstack, zip(one.angles, other.angles, strict=True))))


def _on_one_site(run: Run) -> Run:
    tally, apparatus = run
    outcomes = np.ravel_multi_index(tuple(tally.outcomes.T), apparatus.sizes)[:, None]
    effects, confusion = (apparatus.joined(tally.settings),), apparatus.confusion
    confusion = None if confusion is None else reduce(np.kron, confusion)[None]
    return (
        replace(tally, settings=np.arange(len(tally.settings))[:, None], outcomes=outcomes),
        replace(apparatus, effects=effects, confusion=confusion, plates=None),
    )


def as_poisson(run: Run) -> Run:
    """A setting with fixed shots is a run of Poisson counts, one for each of its outcomes."""
    tally, apparatus = run[0], run[1]
    if not tally.multinomial:
        return run
    sizes = apparatus.sizes
    rows, *outcomes = np.indices((len(tally.settings), *sizes)).reshape(len(sizes) + 1, -1)
    settings = tally.settings[rows] * np.array(sizes) + np.transpose(outcomes)
    counts = Tally.poisson(settings, tally.table(sizes).ravel(), tally.shots[rows], 0.0 * rows)
    effects = tuple(site.reshape(-1, 1, *site.shape[2:]) for site in apparatus.effects)
    return replace(counts, runs=rows), replace(apparatus, effects=effects, plates=None)


def _rates(*tallies: Tally) -> dict[str, np.ndarray]:
    """The runs' exposures, each scaled by its mean rate so that the fit starts near the answer."""
    exposure, background, runs = [], [], [np.array([-1])]
    for tally in tallies:
        assert tally.exposure is not None
        assert tally.background is not None
        signal = max(tally.counts.sum() - tally.background.sum(), 1)
        exposure.append(tally.exposure * signal / tally.exposure.sum())
        background.append(tally.background)
        own = np.zeros(len(tally.settings), int) if tally.runs is None else tally.runs
        runs.append(own + runs[-1].max() + 1)
    named = {"exposure": exposure, "background": background, "runs": runs[1:]}
    return {name: np.concatenate(parts) for name, parts in named.items()}


def _is_repeat(tally: Tally) -> bool:
    """Whether the runs have the same settings and shares of time. Their sum then loses nothing."""
    assert tally.runs is not None
    where = distinct_rows(tally.settings)[1]
    shares = np.zeros((tally.runs.max() + 1, where.max() + 1))
    np.add.at(shares, (tally.runs, where), tally.exposure)  # type: ignore[arg-type]
    shares /= shares.sum(axis=1, keepdims=True) + 1e-300
    return bool(np.allclose(shares, shares[0], rtol=1e-9, atol=0))


def _distinct(tally: Tally, apparatus: Apparatus) -> Run:
    """With each site's equal measurements as one."""
    plates, effects, settings, angles = apparatus.plates, [], [], []
    for site, measurements in enumerate(apparatus.effects):
        keys = measurements.reshape(len(measurements), -1)
        keys = np.hstack([keys, plates.angles[site]]) if plates else keys
        first, where = distinct_rows(keys.round(9) + 0.0)
        effects.append(measurements[first])
        settings.append(where.astype(tally.settings.dtype)[tally.settings[:, site]])
        angles += [plates.angles[site][first]] if plates else []
    plates = plates and Plates(plates.order, tuple(angles))
    return (
        replace(tally, settings=np.transpose(settings)),
        replace(apparatus, effects=tuple(effects), plates=plates),
    )


def marginal(tally: Tally, apparatus: Apparatus, sites: tuple[int, ...]) -> Run:
    if apparatus.inputs:
        raise ValueError("these are the counts of a process, and a marginal is for a state")
    if not apparatus.local:
        raise ValueError(
            "the sites were measured or misread jointly, so a subsystem has no counts of its "
            "own; estimate the whole state, and use posterior.reduced(sites)"
        )
    kept, confusion, tallies = list(sites), apparatus.confusion, apparatus.tallies
    plates = apparatus.plates
    part = Apparatus(
        tuple(apparatus.effects[site] for site in sites),
        tuple(apparatus.dims[site] for site in sites),
        None if confusion is None else confusion[kept],
        tallies if tallies is None or len(tallies) == 1 else tallies[kept],
        apparatus.light,
        plates and Plates(plates.order, tuple(plates.angles[site] for site in sites)),
    )
    summed = replace(tally, settings=tally.settings[:, kept], outcomes=tally.outcomes[:, kept])
    if not tally.multinomial:
        _check_whole_bases(tally, apparatus, sites)
    return summed.merged(), part


def _check_whole_bases(tally: Tally, apparatus: Apparatus, sites: tuple[int, ...]) -> None:
    """Poisson counts sum over a site only if its projectors form bases, each counted alike."""
    assert tally.exposure is not None
    keys, sizes = tally.settings.copy(), np.ones(len(tally.settings))
    for site, effects in enumerate(apparatus.effects):
        if site not in sites:
            keys[:, site] = ports.bases(effects)[tally.settings[:, site], 0]
            sizes *= apparatus.dims[site]
    first, where = distinct_rows(keys)
    alike = np.allclose(tally.exposure, tally.exposure[first[where]], rtol=1e-9, atol=0)
    if not alike or (np.bincount(where)[where] != sizes).any() or tally.runs is not None:
        raise ValueError(
            "the other sites' projectors do not form whole bases that were counted alike, so "
            "they cannot be summed over; estimate the whole state, and use "
            "posterior.reduced(sites)"
        )


def readings(first: Reading | None, second: Reading | None) -> Reading | None:
    if not (first and second):
        return first or second
    used = first.used | second.used
    if first.used.get(SITE_QUBITS) != second.used.get(SITE_QUBITS):
        used[SITE_QUBITS] = ""
    return Reading(
        " + ".join(dict.fromkeys([first.layout, second.layout])),
        {name: text for name, text in used.items() if text},
        first.ignored | second.ignored,
        tuple(dict.fromkeys([*first.conventions, *second.conventions])),
    )


def reading_of(reading: Reading | None, sites: tuple[int, ...]) -> Reading | None:
    """That of a subsystem's counts."""
    if reading is None:
        return None
    used = dict(reading.used)
    if qubits := used.get(SITE_QUBITS):
        used[SITE_QUBITS] = ", ".join(qubits.split(", ")[site] for site in sites)
    kept = f"only the sites {list(sites)} are kept"
    return replace(reading, used=used, conventions=(*reading.conventions, kept))

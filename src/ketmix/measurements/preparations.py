"""The counts of a process, as those of its Choi state.

With J = sum_ij |i><j| (x) channel(|i><j|) / d, preparing rho and seeing E has the probability
tr((d rho^T (x) E) J). So a prepared site is one more site, whose measurements have one outcome.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.channel import Channel
from ketmix.core.linalg import dagger, projectors, trace
from ketmix.core.states import as_density
from ketmix.measurements import labels
from ketmix.measurements.apparatus import Apparatus
from ketmix.measurements.combining import Run
from ketmix.measurements.plates import Plates
from ketmix.measurements.tally import distinct_rows

STATES = dict(zip("01+-rl", labels.POLARISATIONS, strict=True))
UNEVEN, UNEVEN_SHARE = 1e-3, 0.02
"""Totals suggest loss if they go with the preparation at this p-value, and by this share."""


def polarised(names: Sequence[str], circular: str | None) -> dict[str, np.ndarray]:
    """The kets of those of the letters H, V, D, A, R and L that occur in `names`."""
    used = sorted(set("".join(map("".join, names))) & set("HVDARL"))
    return {letter: labels.polarisations([letter], circular)[0, 0] for letter in used}


def prepared(
    run: Run, names: Sequence[Any], states: Mapping[str, Any] | None, lossy: bool = False
) -> Run:
    """`run`, whose settings are still apart, with the preparation of each of them in front."""
    tally, apparatus = run
    known = STATES | dict(states or {})
    split = labels.split_settings(names, known)
    densities = {name: as_density(f"states[{name!r}]", known[name]) for name in set().union(*split)}
    effects = {name: len(rho) * rho.T[None] for name, rho in densities.items()}
    picks, inputs = Apparatus.named(split, effects)
    plates, idle = apparatus.plates, tuple(np.zeros((len(site), 2)) for site in inputs.effects)
    blank = np.zeros((len(tally.rows), picks.shape[1]), tally.outcomes.dtype)
    return (
        replace(
            tally,
            settings=np.hstack([picks, tally.settings]),
            outcomes=np.hstack([blank, tally.outcomes]),
        ).merged(),
        replace(
            apparatus,
            effects=inputs.effects + apparatus.effects,
            dims=inputs.dims + apparatus.dims,
            plates=plates and Plates(plates.order, idle + plates.angles),
            inputs=len(inputs.dims),
            lossy=lossy,
        ),
    )


def with_loss(run: Run, lossy: bool | None, times: np.ndarray | float = 1.0) -> Run:
    """Counts in whole bases, whose totals show the loss if `lossy`, and otherwise are the shots."""
    tally, apparatus = run
    times = np.broadcast_to(times, len(tally.settings))
    if lossy:
        counted = replace(tally, exposure=times.astype(float), background=np.zeros(len(times)))
        return counted, replace(apparatus, lossy=True)
    groups = distinct_rows(tally.settings[:, : apparatus.prepared_sites])[1]
    if lossy is None and _go_with(groups, tally.shots / times):
        raise ValueError(
            "the totals depend on the preparation. If the process loses some inputs more than "
            "others, say lossy=True (--lossy); if the shots or the source differed, say "
            "lossy=False (--no-lossy)"
        )
    return run


def _go_with(groups: np.ndarray, totals: np.ndarray) -> bool:
    """Fisher's F test. Totals that are exactly equal within each group were chosen, not counted."""
    from scipy.special import fdtrc

    means = (np.bincount(groups, totals) / np.bincount(groups))[groups]
    between, within = np.var(means), np.var(totals - means)
    among, left = groups.max(), len(groups) - groups.max() - 1
    if not (among and left and within > 1e-20) or between < (UNEVEN_SHARE * totals.mean()) ** 2:
        return False
    return bool(fdtrc(among, left, between / among / (within / left)) < UNEVEN)


def misprepared(apparatus: Apparatus, error: Any) -> Apparatus:
    """With a channel on each prepared site: one for all, or a list. A number p is a wrong start."""
    count = apparatus.prepared_sites
    if not count or apparatus.preparation is not None:
        raise ValueError("preparation error goes with the counts of a process, and only once")
    errors = list(error) if np.ndim(error) == 1 else [error] * count
    if len(errors) != count:
        raise ValueError(f"error has {len(errors)} entries, and {count} sites are prepared")
    effects, flips = list(apparatus.effects), []
    for site, each in enumerate(errors):
        states = effects[site].mT
        levels = projectors(np.eye(states.shape[-1], dtype=complex))
        effects[site] = _applied(each, states).mT
        flips.append(np.einsum("yxx->xy", _applied(each, levels)).real)
    return replace(apparatus, effects=tuple(effects), preparation=tuple(flips))


def _applied(error: Any, states: np.ndarray) -> np.ndarray:
    d = states.shape[-1]
    if not isinstance(error, Channel):
        p = checks.number("error", error, 0, 0.49)
        return (1 - p) * states + p * (trace(states)[..., None, None] * np.eye(d) - states) / (
            d - 1
        )
    if error.shape[1:] != (d, d):
        raise ValueError(f"error was {error!r}; it must act on a prepared site, of dimension {d}")
    return (error.kraus @ states[..., None, :, :] @ dagger(error.kraus)).sum(axis=-3)

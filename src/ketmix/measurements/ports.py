"""Which of a site's (measurements, outcomes, d, d) effects belong together, and their names."""

import numpy as np

from ketmix.core.linalg import pack, projectors, trace
from ketmix.measurements import labels
from ketmix.measurements.apparatus import Apparatus

ORTHOGONAL = 1e-5
"""The most that projectors of one basis may overlap: files give kets to three decimals."""


def bases(effects: np.ndarray) -> np.ndarray:
    """The (measurements, outcomes) index of each effect's basis.

    Single projectors are gathered, in their order, into sets that are mutually orthogonal.
    """
    found = np.arange(len(effects))
    if effects.shape[1] == 1:
        rows = pack(effects[:, 0])
        for new in range(1, len(rows)):
            clashes = np.bincount(found[:new], rows[:new] @ rows[new] > ORTHOGONAL)
            found[new] = np.append(clashes, 0).argmin()
    return np.broadcast_to(found[:, None], effects.shape[:2])


def detectors(effects: np.ndarray) -> list[np.ndarray]:
    """Three guesses at the (measurements, outcomes) index of the detector behind each effect.

    The first is the order in its basis. For a qubit the others put H and D on one detector, with
    H + iV or with H - iV.
    """
    groups = bases(effects).ravel()
    order = np.argsort(groups, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    guesses = [places.reshape(effects.shape[:2])] * 3
    if effects.shape[-1] == 2 and effects.shape[1] <= 2:
        axes = labels.bloch_axes(effects)
        guesses[1:] = [(axes @ [1, hand, 1] < 0).astype(int) for hand in (1, -1)]
    return guesses


def setting_names(apparatus: Apparatus, settings: np.ndarray) -> list[str]:
    """Letters where the measurements have any, and otherwise the setting's number from one."""
    sites = [_names(apparatus, site) for site in range(len(apparatus.effects))]
    rows = [[names[m] for names, m in zip(sites, row, strict=True)] for row in settings.tolist()]
    return [
        ("" if max(map(len, row)) == 1 else " ").join(row) if all(row) else f"no. {number}"
        for number, row in enumerate(rows, 1)
    ]


def _names(apparatus: Apparatus, site: int) -> list[str]:
    prepared = site < apparatus.prepared_sites
    if apparatus.plates and not prepared:
        return [f"{hwp:g}/{qwp:g}" for hwp, qwp in apparatus.plates.angles[site]]
    first = apparatus.effects[site][:, 0]
    if first.shape[-1] != 2:
        return [""] * len(first)
    known = projectors(labels.POLARISATIONS)
    letters = "Z X Y " if apparatus.sizes[site] > 1 else (apparatus.light or "HVDARL").ljust(6)
    if prepared:
        first, letters = first.mT / 2, letters if apparatus.light else "01+-rl"
    matches = abs(first[:, None] - known).max(axis=(2, 3)) < (
        0.1 if prepared and apparatus.preparation else 1e-5
    )
    names = [letters[row.argmax()].strip() * bool(row.any()) for row in matches]
    return [
        name or "I" * bool(whole) for name, whole in zip(names, trace(first) > 1.99, strict=True)
    ]


def level_names(apparatus: Apparatus, dims: tuple[int, ...]) -> list[str]:
    """Of the rows of a density matrix on subsystems of these `dims`: 00, 01, ... or HH, HV, ..."""
    digits = "HV" if apparatus.light else [str(level) for level in range(max(dims))]
    between = "," * (max(dims) > 10)
    return [between.join(digits[level] for level in index) for index in np.ndindex(dims)]

"""Settings for many qubits, which need no guess of the state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.origin import Origin
from ketmix.measurements import labels, paulis
from ketmix.measurements.limits import MAX_SITES
from ketmix.measurements.tally import distinct_rows
from ketmix.planning.result import Plan
from ketmix.planning.shares import check_shots, whole
from ketmix.shadows.fidelity import pure_target

SETTINGS = 200
"""By default. A device takes about as long to change its setting as to take a hundred shots."""
NORM, ROUNDS = 4, 40
"""The norm of the observables' variances that is lowered, and the rounds of sharing the shots."""


@dataclass(frozen=True, eq=False)
class Design:
    """shares: of the shots, by setting. The `figure`'s error is at most spread / sqrt(shots)."""

    settings: list[tuple[str, ...]]
    shares: np.ndarray
    figure: str
    spread: float

    def planned(self, shots: int | None, std: float | None, origin: Origin) -> Plan:
        count = len(self.settings)
        if std is not None:
            shots = max(math.ceil((self.spread / checks.number("std", std, 1e-6)) ** 2), count)
        else:
            check_shots(shots, count)
        total = checks.integer("shots", shots)
        bases = {name: labels.named_basis(name) for name in sorted(set().union(*self.settings))}
        numbers, error = whole(self.shares, total), self.spread / math.sqrt(total)
        return Plan(
            self.settings, [], numbers, bases, self.figure, error, None, False, origin=origin
        )


def design(
    n: int,
    target: Any,
    observables: Any,
    settings: int | None,
    shots: int | None,
    rng: np.random.Generator,
) -> Design:
    n = checks.integer("the number of qubits", n, 1, MAX_SITES)
    most = SETTINGS if shots is None else min(checks.integer("shots", shots, 1), SETTINGS)
    count = most if settings is None else checks.integer("settings", settings, 1, 10**8 // n)
    if observables is None:
        return random(n, count, rng) if target is None else for_target(n, target, count, rng)
    if target is not None:
        raise ValueError("give either a target or observables, and add the two runs for both")
    return for_observables(n, [observables] if paulis.is_sum(observables) else observables, count)


def _lettered(letters: np.ndarray, figure: str, spread: float) -> Design:
    """With equal shares, and equal settings as one."""
    first, where = distinct_rows(letters)
    names = np.array(list(paulis.LETTERS))[letters[first]].tolist()
    return Design(list(map(tuple, names)), np.bincount(where) / len(where), figure, spread)


def random(n: int, count: int, rng: np.random.Generator) -> Design:
    letters = rng.integers(1, 4, (count, n), np.uint8)
    return _lettered(letters, "typical correlation of two qubits", 3.0 if n > 1 else 3**0.5)


def for_target(n: int, target: Any, count: int, rng: np.random.Generator) -> Design:
    """GHZ takes Z and n axes on the equator. Any other takes random elements of its group."""
    group, _, phase = pure_target(target, n)
    if phase is not None:
        kets = [np.array([1, np.exp(1j * (math.pi * j + phase) / n)]) for j in range(n)]
        settings = [(name,) * n for name in ("Z", *map(labels.axis_name, kets))]
        # The populations and the parity have spreads of at most 1/4 and 1/2 a shot.
        return Design(settings, np.array([1, *[2 / n] * n]) / 3, "fidelity", 0.75)
    if group is None:
        raise ValueError(
            "with no guess of the state, the target must be 'ghz', stabilisers or a Clifford "
            "circuit"
        )
    powers = (
        np.indices((2,) * n).reshape(n, -1).T if 2**n <= count else rng.integers(2, size=(count, n))
    )
    return _lettered(group.elements(powers[powers.any(axis=1)])[0], "fidelity", 1.0)


def for_observables(n: int, observables: Sequence[Any], count: int) -> Design:
    """Lower the largest variances, sum_P c_P^2 / N_P, greedily, until every string is measured.

    A setting starts from the string that would gain most. Each other site then takes the letter
    with the most expected gain, were the rest random (Huang, Kueng and Preskill, arXiv:2103.07510).
    """
    from scipy.sparse import csr_array

    owners, letters, sizes = paulis.many_terms("observables", observables, n)
    first, where = distinct_rows(letters)
    squares = csr_array((sizes * letters.any(axis=1), (owners, where))).power(2)
    letters, needs = letters[first], squares.sum(axis=0)
    if not (kept := needs > 0).any():
        raise ValueError("the observables are constants, which need no measurement")
    letters, squares = letters[kept], squares[:, kept]

    def needed(shots: np.ndarray) -> np.ndarray:
        """Each string's c^2, with the observables weighted as in a norm of their variances."""
        variances = squares @ (1 / shots)
        return (variances / variances.max()) ** (NORM - 1) @ squares

    members = [np.flatnonzero(column) for column in letters.T]
    lengths, hits, chosen, seen = (
        np.count_nonzero(letters, axis=1),
        np.zeros(len(letters)),
        list[Any](),
        [],
    )
    while len(chosen) < count or not hits.all():
        gains = needed(hits + 1) / ((hits + 1e-6) * (hits + 1))
        setting = letters[gains.argmax()].copy()
        chances = gains / gains.max() * 3.0 ** -np.minimum(lengths, 600)
        for site in np.argsort(setting == 0, kind="stable"):
            own, wanted = members[site], letters[members[site], site]
            setting[site] = (
                setting[site] or 3 - np.bincount(wanted, chances[own], 4)[:0:-1].argmax()
            )
            chances[own] *= 3 * (wanted == setting[site])
        hits += chances > 0
        chosen.append(setting)
        seen.append(chances > 0)
    design = _lettered(np.array(chosen), "observables", 1.0)
    measures, shares = csr_array(np.array(seen)[distinct_rows(np.array(chosen))[0]]), design.shares
    for _ in range(ROUNDS):
        each = shares @ measures
        shares = shares * (measures @ (needed(each) / each**2)) ** (1 / (NORM + 1))
        shares = shares / shares.sum()
    spread = math.sqrt((squares @ (1 / (shares @ measures))).max())
    return Design(design.settings, shares, "least certain observable", spread)

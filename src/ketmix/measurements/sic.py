"""Symmetric informationally complete measurements, from a fiducial ket found numerically.

The d^2 kets are psi_jk = X^j Z^k psi, with X|m> = |m + 1> and Z|m> = exp(2 pi i m / d)|m>. The ket
psi is a fiducial if |<psi|psi_jk>|^2 = 1 / (d + 1) for all (j, k) but (0, 0).
"""

import functools

import numpy as np

from ketmix.core import checks
from ketmix.core.linalg import normalize, projectors

MAX_DIM = 32
"""The search has been run in every dimension up to here. Its success grows rarer with d."""
TOLERANCE = 1e-12
"""The most that any squared overlap may differ from 1 / (d + 1)."""
STARTS, EVALUATIONS = 2000, 40
"""Limits on the random starts, and on the steps from each."""


def sic_povm(d: int) -> np.ndarray:
    """A SIC POVM in a dimension from 2 to 32: the (d^2, d, d) elements E_x = |psi_x><psi_x| / d.

    Any two kets have |<psi_x|psi_y>|^2 = 1 / (d + 1), to 1e-12. Outcome x = j d + k is X^j Z^k
    applied to the first, for the shift X and the clock Z. The search for it has a fixed seed.

    >>> povm = km.sic_povm(3)
    >>> povm.shape, round(9 * np.vdot(povm[0], povm[5]).real.item(), 10)
    ((9, 3, 3), 0.25)
    """
    return projectors(sic_kets(d)) / d


def sic_kets(d: int) -> np.ndarray:
    """The (d^2, d) unit kets of `sic_povm`."""
    if (d := checks.integer("d", d, 2)) > MAX_DIM:
        raise checks.TooLargeError(
            f"a SIC measurement is found up to dimension {MAX_DIM}, and this is {d}"
        )
    m = np.arange(d)
    clocked = np.exp(2j * np.pi / d * np.outer(m, m)) * _fiducial(d)
    return np.concatenate([np.roll(clocked, j, axis=1) for j in m])


def _zauner_space(d: int) -> np.ndarray:
    """(d, d // 3 + 1) columns that span the kets which Zauner's unitary U, of order three, fixes.

    U_jk = exp(i pi (d - 1) / 12) tau^(2 j k + j^2) / sqrt(d), with tau = -exp(i pi / d). Zauner
    conjectured that this space always holds a fiducial, and it has a third of the unknowns.
    """
    j, k = np.ogrid[:d, :d]
    turns = (d - 1) / 12 + (d + 1) / d * (2 * j * k + j * j)
    unitary = np.exp(1j * np.pi * turns) / d**0.5
    return np.linalg.eigh(unitary + unitary.conj().T)[1][:, -(d // 3 + 1) :]


@functools.cache
def _fiducial(d: int) -> np.ndarray:
    """Least squares on the squared overlaps, from random starts until one fits them all."""
    from scipy.optimize import least_squares

    space, rng = _zauner_space(d), np.random.default_rng(0)
    shifts = np.add.outer(range(d), range(d)) % d
    wanted = (1 + d * np.eye(1, d * d)[0]) / (d + 1)

    def ket(point: np.ndarray) -> np.ndarray:
        return space @ np.ascontiguousarray(point).view(complex)

    def errors(psi: np.ndarray) -> np.ndarray:
        return abs(np.fft.fft(psi[shifts] * psi.conj())).ravel() ** 2 - wanted

    for _ in range(STARTS):
        start = normalize(rng.normal(size=2 * space.shape[1]))
        fit = least_squares(
            lambda point: errors(ket(point)), start, gtol=1e-15, xtol=1e-15, max_nfev=EVALUATIONS
        )
        psi = normalize(ket(fit.x))
        if abs(errors(psi)).max() < TOLERANCE:
            return psi
    raise RuntimeError(f"no SIC fiducial was found in dimension {d} from {STARTS} starts")

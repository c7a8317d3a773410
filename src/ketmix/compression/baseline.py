"""Sending nothing: the input is discarded, and a fixed state sigma is prepared in its place.

With sigma = sum_i s_i |v_i><v_i| that channel has the Kraus operators sqrt(s_i) |v_i><j|, so its
entanglement fidelity on rho is sum_ij s_i |<j| rho |v_i>|^2 = tr(rho^2 sigma). The best sigma is
therefore the top eigenvector of the average of rho^2, which for pure states is the average state.
"""

import numpy as np

from ketmix.core.ensemble import Source, Term
from ketmix.core.linalg import eigh_descending, factorize, gram, normalize, trace


def best_fixed_state(source: Source) -> np.ndarray:
    """The ket to prepare when nothing is sent."""
    rows = _mean_square_root(source)
    if len(rows) >= source.dim:
        return eigh_descending(gram(rows))[1][:, 0].copy()
    return normalize(eigh_descending(rows.conj() @ rows.T)[1][:, 0] @ rows)


def fixed_state_fidelity(ket: np.ndarray, source: Source) -> float:
    """The source's average fidelity when `ket` replaces every state."""
    overlaps = _mean_square_root(source) @ ket.conj()
    return min(float(np.vdot(overlaps, overlaps).real), 1.0)


def _mean_square_root(source: Source) -> np.ndarray:
    """Rows whose `gram` is the average of rho^2."""
    if source.pure:
        return source.root
    return factorize(np.sum([_mean_square(term) for term in source.terms], axis=0))


def _mean_square(term: Term) -> np.ndarray:
    before = gram(term.before)
    if term.after is None:
        return np.tensordot(term.weights, before @ before, 1)
    return np.tensordot(term.weights * trace(before), gram(term.after), 1)

"""Linear matrix inequalities that every round trip through dimension m obeys.

The unknowns are the round trip's Choi matrix J (input first) and Y = decoder(identity), on a
span of dimension s. Each inequality is a real sparse matrix that takes the two, flattened and
joined, to a flattened matrix that must be positive. Such a map acts on `pack`ed matrices too.

The first level is the semidefinite program

    maximise tr(C J)  over  J >= 0 (s^2, s^2), Y >= 0 (s, s),  with  tr_out J = I,  tr Y = m,
    J <= m I (x) Y,    -I (x) Y <= J^(T_in) <= I (x) Y,
    J_f <= m I (x) tr_in J_f  for J_f = (f (x) I) J (f (x) I), and likewise on the output,

for each diagonal filter f. The last line is the reduction criterion for Schmidt number m. The
comments in `inequalities` derive each line, and the two that limits on the ancillas add.
"""

from typing import Any

import numpy as np

from ketmix.compression.architecture import Architecture
from ketmix.core.ensemble import Term, moment_matrix


def objective_matrix(terms: list[Term]) -> np.ndarray:
    """C such that the fidelity is tr(C J)."""
    s = terms[0].before.shape[-1]
    return moment_matrix(terms).reshape(s, s, s, s).transpose(1, 0, 3, 2).reshape(s * s, s * s)


def partial_trace(s: int, side: int) -> Any:
    """The trace over the input (side 0) or the output (side 1). Its transpose tensors on I."""
    from scipy import sparse

    entries = np.arange(s**4).reshape(s, s, s, s).diagonal(axis1=side, axis2=side + 2)
    return sparse.csr_array(
        (np.ones(s**3), (np.arange(s * s).repeat(s), entries.ravel())), (s * s, s**4)
    )


def inequalities(shape: Architecture, filters: np.ndarray) -> list[Any]:
    """The inequalities, given (count, s) real diagonal `filters`."""
    from scipy import sparse

    s, m = filters.shape[1], 2**shape.k
    whole, part = sparse.eye_array(s**4, format="csr"), sparse.eye_array(s**2, format="csr")
    traces = [partial_trace(s, 0), partial_trace(s, 1)]
    lift = traces[0].T
    transpose = whole[np.arange(s**4).reshape(s, s, s, s).transpose(2, 1, 0, 3).ravel()]
    # The encoder's Choi matrix is at most m I, and its partial transpose lies between -I and I.
    pairs = [(-whole, m * lift), (transpose, lift), (-transpose, lift)]
    # J has Schmidt number at most m, and a local filter cannot raise that.
    for weights in filters:
        for side, trace in enumerate(traces):
            scale = np.repeat(weights, s) if side == 0 else np.tile(weights, s)
            filtered = sparse.diags_array(np.outer(scale, scale).ravel())
            pairs.append(((m * trace.T @ trace - whole) @ filtered, 0 * lift))
    # A channel with r Kraus operators takes the identity to at most r times the identity.
    if shape.encoder_operators < s:
        pairs.append((-traces[0], shape.encoder_operators * part))
    if shape.decoder_operators < m:
        identity = sparse.csr_array(np.eye(s).reshape(1, -1))
        pairs.append((0 * traces[0], shape.decoder_operators / m * identity.T @ identity - part))
    return [sparse.hstack(pair, format="csr") for pair in pairs]

"""Find the tightest bound that can be afforded."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ketmix.certificates import relaxation
from ketmix.certificates.certificate import Certificate, Dual, spectral_bound
from ketmix.compression.api import compress
from ketmix.compression.architecture import Architecture, choose
from ketmix.compression.problem import pose, project
from ketmix.core import checks
from ketmix.core.arrays import serial_blas
from ketmix.core.checks import Progress
from ketmix.core.ensemble import Source, as_source
from ketmix.core.linalg import pack, unpack

MAX_SPAN = 8
FILTER_POWERS = (0.0, 0.25, 0.5, 1.0)
"""The powers of the average state that serve as filters."""


def certify(
    source: Any,
    k: int,
    encoder_ancillas: int | None = None,
    decoder_ancillas: int | None = None,
    *,
    progress: Progress = None,
) -> Certificate:
    """A proved upper bound on the fidelity through `k` qubits.

    It is the least of the spectral bound and, where the states span at most eight dimensions, a
    semidefinite relaxation. With ancillas given, it bounds that architecture alone.
    """
    source = as_source("source", source)
    shape = choose(source.dim, k, encoder_ancillas, decoder_ancillas)
    best = Certificate(source, shape, spectral_bound(source, shape), None)
    problem = pose(source, 2**shape.k)
    if problem.latent >= min(problem.span, MAX_SPAN) or problem.spectrum[MAX_SPAN:].sum() > 1e-9:
        return best
    checks.extra("scs", "certify")
    achieved = compress(
        source, k, shape.encoder_ancillas, shape.decoder_ancillas, 0, cross_validate=False
    ).fidelity
    if best.upper_bound < achieved + 1e-8:
        return best
    filters = (problem.spectrum[:MAX_SPAN] / problem.spectrum[0]) ** np.array(FILTER_POWERS)[
        :, None
    ]
    with serial_blas():
        for dual in _duals(source, shape, problem.basis[:, :MAX_SPAN], filters):
            if (bound := dual.bound(source, shape)) < best.upper_bound:
                best = Certificate(source, shape, bound, dual)
            if progress:
                progress(f"bound {best.upper_bound:.8f}, achieved {achieved:.8f}")
            if best.upper_bound < achieved + 1e-8:
                break
    return best


def hermitian_cone(size: int) -> Any:
    """The orthogonal map from a `pack`ed matrix to SCS's layout of the complex semidefinite cone."""
    from scipy import sparse

    layout = sparse.lil_array((size**2, size**2))
    row = 0
    for j in range(size):
        layout[row, j * size + j] = 1
        row += 1
        for i in range(j + 1, size):
            layout[row : row + 2, [i * size + j, j * size + i]] = np.array(
                [[1, 1], [1, -1]]
            ) / math.sqrt(2)
            row += 2
    return layout.tocsr()


def _duals(
    source: Source, shape: Architecture, basis: np.ndarray, filters: np.ndarray
) -> Iterator[Dual]:
    """Ever better dual points, from rounds of SCS."""
    import scs
    from scipy import sparse

    s = basis.shape[1]
    unknowns = sparse.eye_array(s**4 + s**2, format="csr")
    choi, image = unknowns[: s**4], unknowns[s**4 :]
    positive = [*relaxation.inequalities(shape, filters), choi, image]
    sizes = [math.isqrt(matrix.shape[0]) for matrix in positive]
    layouts = {size: hermitian_cone(size) for size in set(sizes)}
    identity = np.eye(s).ravel()
    rows = [relaxation.partial_trace(s, 1) @ choi, sparse.csr_array(identity[None]) @ image]
    rows += [-layouts[size] @ matrix for size, matrix in zip(sizes, positive, strict=True)]
    matrix = sparse.vstack(rows, format="csc")
    matrix.eliminate_zeros()
    equalities = np.append(identity, 2**shape.k)
    gain = pack(relaxation.objective_matrix(project(source.terms, basis)))
    data = {
        "A": matrix,
        "b": np.pad(equalities, (0, matrix.shape[0] - len(equalities))),
        "c": -np.pad(gain, (0, s * s)),
    }
    iterations = 500 if s <= 4 else 200
    solver = scs.SCS(
        data,
        {"z": len(equalities), "cs": sizes},
        eps_abs=1e-9,
        eps_rel=1e-9,
        max_iters=iterations,
        verbose=False,
    )
    for _ in range(20):
        solution = solver.solve()
        equal, *parts = np.split(
            solution["y"], np.cumsum([len(equalities), *np.square(sizes)])[:-1]
        )
        multipliers = [
            unpack(layouts[size].T @ part) for size, part in zip(sizes, parts, strict=True)
        ]
        yield Dual(basis, filters, tuple(multipliers[:-2]), unpack(equal[:-1]))
        if solution["info"]["iter"] < iterations:
            return

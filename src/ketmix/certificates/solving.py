"""Dual points of the relaxations, from SCS. Nothing here has to be trusted."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ketmix.certificates import relaxation
from ketmix.certificates.certificate import Dual
from ketmix.certificates.extension import Extension
from ketmix.compression.architecture import Architecture
from ketmix.compression.problem import project
from ketmix.core.ensemble import Source
from ketmix.core.linalg import pack, unpack


def hermitian_cone(size: int) -> Any:
    """The orthogonal map from a `pack`ed matrix to SCS's complex semidefinite cone."""
    from scipy import sparse

    columns, rows = np.triu_indices(size)
    below = rows > columns
    places, lower, upper = (
        np.cumsum(1 + below) - 1 - below,
        rows * size + columns,
        columns * size + rows,
    )
    half = np.where(below, math.sqrt(0.5), 0.5)
    entries = np.concatenate([half, half, half[below], -half[below]])
    where = np.concatenate([places, places, places[below] + 1, places[below] + 1])
    return sparse.csr_array(
        (entries, (where, np.concatenate([lower, upper, lower[below], upper[below]])))
    )


def _multipliers(
    gain: np.ndarray, equalities: Any, right: np.ndarray, positive: list[Any], iterations: int
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Ever better multipliers for the equalities and the cones, in maximising gain . x."""
    import scs
    from scipy import sparse

    sizes = [math.isqrt(matrix.shape[0]) for matrix in positive]
    layouts = {size: hermitian_cone(size) for size in set(sizes)}
    cones = [-layouts[size] @ matrix for size, matrix in zip(sizes, positive, strict=True)]
    matrix = sparse.vstack([equalities, *cones], format="csc")
    matrix.eliminate_zeros()
    matrix.sort_indices()
    data = {"A": matrix, "b": np.pad(right, (0, matrix.shape[0] - len(right))), "c": -gain}
    solver = scs.SCS(
        data,
        {"z": len(right), "cs": sizes},
        eps_abs=1e-9,
        eps_rel=1e-9,
        max_iters=iterations,
        verbose=False,
    )
    while True:
        solution = solver.solve()
        equal, *parts = np.split(solution["y"], np.cumsum([len(right), *np.square(sizes)])[:-1])
        yield (
            equal,
            [unpack(layouts[size].T @ part) for size, part in zip(sizes, parts, strict=True)],
        )
        if solution["info"]["iter"] < iterations:
            return


def _gain(source: Source, basis: np.ndarray) -> np.ndarray:
    objective = relaxation.objective_matrix(project(source.terms, basis))
    return np.pad(pack(objective), (0, basis.shape[1] ** 2))


def first_level(
    source: Source, shape: Architecture, basis: np.ndarray, filters: np.ndarray
) -> Iterator[Dual]:
    from scipy import sparse

    s = basis.shape[1]
    unknowns = sparse.eye_array(s**4 + s**2, format="csr")
    choi, image, identity = unknowns[: s**4], unknowns[s**4 :], np.eye(s).ravel()
    equalities = sparse.vstack(
        [relaxation.partial_trace(s, 1) @ choi, sparse.csr_array(identity[None]) @ image]
    )
    positive = [*relaxation.inequalities(shape, filters), choi, image]
    right, iterations = np.append(identity, 2**shape.k), 500 if s <= 4 else 200
    for equal, found in _multipliers(_gain(source, basis), equalities, right, positive, iterations):
        yield Dual(basis, filters, tuple(found[:-2]), unpack(equal[:-1]))


def second_level(
    source: Source, shape: Architecture, basis: np.ndarray, filters: np.ndarray
) -> Iterator[Dual]:
    from scipy import sparse

    extension = Extension(basis.shape[1])
    # The solver sees only unknowns that the swap leaves alone.
    swap, indices = extension.swap().tocsr(), np.arange(extension.unknowns)
    symmetric = sparse.eye_array(len(indices)) + swap
    symmetric = symmetric.tocsc()[:, (swap.indices > indices) | (symmetric.diagonal() > 1)]
    # The decoder seldom gives what the source seldom sends. Scaling those entries up, and the
    # encoders' for the same states down, saves nine tenths of the iterations.
    weights = filters[-1].clip(1e-3) ** 0.25
    scales = np.kron(1 / weights, np.kron(weights, weights))
    stretch = np.outer(scales, scales)
    symmetric = sparse.diags_array(np.tile(1 / stretch.ravel(), 5)) @ symmetric
    round_trip, (equalities, right) = extension.round_trip() @ symmetric, extension.equalities()
    first = [inequality @ round_trip for inequality in relaxation.inequalities(shape, filters)]
    blocks = [*extension.transposes(), *extension.blocks()]
    stretches = [np.tile(stretch, (width, width)) for width in (1, 2)] * (len(blocks) // 2)
    second = [
        sparse.diags_array(x.ravel()) @ b @ symmetric
        for x, b in zip(stretches, blocks, strict=True)
    ]
    gain = round_trip.T @ _gain(source, basis)
    for equal, found in _multipliers(gain, equalities @ symmetric, right, first + second, 150):
        transposes = tuple(
            np.multiply(*pair) for pair in zip(stretches, found[len(first) :], strict=True)
        )
        yield Dual(basis, filters, tuple(found[: len(first)]), equal, transposes[:-2])

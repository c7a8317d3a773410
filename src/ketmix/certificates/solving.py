"""Dual points of the relaxations, from SCS. Nothing here has to be trusted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ketmix.certificates import relaxation
from ketmix.certificates.certificate import Dual
from ketmix.certificates.extension import Extension
from ketmix.compression.architecture import Architecture
from ketmix.compression.problem import project
from ketmix.core.ensemble import Source
from ketmix.core.linalg import pack, unpack

# Heuristics for speed. `Dual.bound` charges every error, so none of them can make a bound false.
ACCURACY = 1e-9
"""SCS's tolerance, set below any gap that `certify` asks for so that `certify` decides the end."""
SMALL_SPAN, SMALL_ITERATIONS, LARGE_ITERATIONS, SECOND_ITERATIONS = 4, 500, 200, 150
"""SCS's iterations between looks at the bound: fewer where each costs more."""
LEAST_WEIGHT = 1e-3
"""The floor on a relative eigenvalue in `_stretch`, which keeps the scaling well conditioned."""


def hermitian_cone(size: int) -> Any:
    """The orthogonal map from a `pack`ed matrix to SCS's complex semidefinite cone.

    That cone holds the lower triangle by columns: each diagonal entry, then sqrt 2 times the real
    and imaginary parts of those below it. The map is (size^2, size^2). Embedding R + iI as the real
    [[R, -I], [I, R]] instead makes SCS take 1.7 to 1.9 times as long (benchmarks/libraries.py).
    """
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


@dataclass(frozen=True, eq=False)
class _Program:
    """Maximise gain . x, with equalities @ x = right and each of `cones` @ x positive.

    The solver sees x = variables @ z, and the first cones times their `stretches`, entry by entry.
    """

    gain: np.ndarray
    equalities: Any
    right: np.ndarray
    cones: list[Any]
    stretches: list[np.ndarray]
    variables: Any

    def multipliers(self, iterations: int) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Ever better multipliers for the equalities and the cones."""
        import scs
        from scipy import sparse

        sizes = [math.isqrt(matrix.shape[0]) for matrix in self.cones]
        layouts = [hermitian_cone(size) for size in sizes]
        for index, stretch in enumerate(self.stretches):
            layouts[index] = layouts[index] @ sparse.diags_array(stretch.ravel())
        rows = [-layout @ cone for layout, cone in zip(layouts, self.cones, strict=True)]
        matrix = (sparse.vstack([self.equalities, *rows]) @ self.variables).tocsc()
        matrix.eliminate_zeros()
        matrix.sort_indices()
        count = len(self.right)
        data = {
            "A": matrix,
            "b": np.pad(self.right, (0, matrix.shape[0] - count)),
            "c": -self.gain @ self.variables,
        }
        solver = scs.SCS(
            data,
            {"z": count, "cs": sizes},
            eps_abs=ACCURACY,
            eps_rel=ACCURACY,
            max_iters=iterations,
            verbose=False,
        )
        while True:
            solution = _checked(solver.solve())
            equal, *parts = np.split(solution["y"], np.cumsum([count, *np.square(sizes)])[:-1])
            yield (
                equal,
                [unpack(part @ layout) for layout, part in zip(layouts, parts, strict=True)],
            )
            if solution["info"]["iter"] < iterations:
                return


def _checked(solution: dict[str, Any]) -> dict[str, Any]:
    """SCS takes Ctrl-C for itself, and reports that and its failures only by status and NaNs."""
    import scs

    if solution["info"]["status_val"] == scs.SIGINT:
        raise KeyboardInterrupt
    if not np.isfinite(solution["y"]).all():
        raise RuntimeError(
            f"SCS ended with status {solution['info']['status']!r} and no dual point, though the "
            "relaxation always has one; please report this"
        )
    return solution


def _gain(source: Source, basis: np.ndarray) -> np.ndarray:
    objective = relaxation.objective_matrix(project(source.terms, basis))
    return np.pad(pack(objective), (0, basis.shape[1] ** 2))


def _stretch(filters: np.ndarray, *signs: int) -> np.ndarray:
    """A scale for each entry of a matrix on some inputs (+1) and outputs (-1).

    A decoder seldom gives what the source seldom sends. Scaling those entries up, and the encoder's
    for the same states down, saves most of the iterations.
    """
    scales = reduce(np.kron, [filters[-1].clip(LEAST_WEIGHT) ** (sign / 4) for sign in signs])
    return np.outer(scales, scales)


def first_level(
    source: Source, shape: Architecture, basis: np.ndarray, filters: np.ndarray
) -> Iterator[Dual]:
    """Ever better dual points of the program in `relaxation`, on the (d, s) `basis`."""
    from scipy import sparse

    s = basis.shape[1]
    unknowns = sparse.eye_array(s**4 + s**2, format="csr")
    choi, image, identity = unknowns[: s**4], unknowns[s**4 :], np.eye(s).ravel()
    traces = [relaxation.partial_trace(s, 1) @ choi, sparse.csr_array(identity[None]) @ image]
    joint, outer = _stretch(filters, 1, -1), _stretch(filters, -1)
    program = _Program(
        _gain(source, basis),
        sparse.vstack(traces),
        np.append(identity, 2**shape.k),
        [choi, image, *relaxation.inequalities(shape, filters)],
        # The first five inequalities are those without a filter.
        [joint, outer, *[joint] * 5],
        sparse.diags_array(1 / np.append(joint, outer)),
    )
    for equal, found in program.multipliers(
        SMALL_ITERATIONS if s <= SMALL_SPAN else LARGE_ITERATIONS
    ):
        yield Dual(basis, filters, tuple(found[2:]), unpack(equal[:-1]))


def second_level(
    source: Source, shape: Architecture, basis: np.ndarray, filters: np.ndarray
) -> Iterator[Dual]:
    """Ever better dual points of that program with the conditions in `extension` added."""
    from scipy import sparse

    extension = Extension(basis.shape[1])
    # The solver sees only unknowns that the swap leaves alone.
    swap, indices = extension.swap().tocsr(), np.arange(extension.unknowns)
    symmetric = sparse.eye_array(len(indices)) + swap
    symmetric = symmetric.tocsc()[:, (swap.indices > indices) | (symmetric.diagonal() > 1)]
    round_trip, stretch = extension.round_trip(), _stretch(filters, -1, 1, 1)
    blocks = [*extension.blocks(), *extension.transposes()]
    program = _Program(
        _gain(source, basis) @ round_trip,
        *extension.equalities(),
        blocks
        + [inequality @ round_trip for inequality in relaxation.inequalities(shape, filters)],
        [stretch, np.tile(stretch, (2, 2))] * (len(blocks) // 2),
        sparse.diags_array(np.tile(1 / stretch.ravel(), 5)) @ symmetric,
    )
    for equal, found in program.multipliers(SECOND_ITERATIONS):
        yield Dual(
            basis, filters, tuple(found[len(blocks) :]), equal, tuple(found[2 : len(blocks)])
        )

"""Hand-written kernels against the libraries that could replace them, as ratios of CPU time.

Usage: OMP_NUM_THREADS=1 python benchmarks/libraries.py [lbfgs] [cone]

Both sides get the very problems that the public functions pose. A ratio above 1 favours ketmix.
"""

import contextlib
import itertools
import sys
import time
from unittest import mock

import numpy as np
import scs
from common import decaying_kets
from scipy import optimize, sparse

import ketmix as km
from ketmix.certificates.solving import hermitian_cone
from ketmix.numerics.lbfgs import Lbfgs

EVALUATIONS = 200
SHORTFALL = 1e-6
"""A run is timed until it is within this fraction of the descent that both methods achieve."""


class CapturedError(Exception):
    pass


def arguments_of(owner, name, call):
    """The positional arguments with which `call` first calls `owner.name`."""
    spy = mock.patch.object(owner, name, side_effect=CapturedError)
    with spy as called, contextlib.suppress(CapturedError):
        call()
    return called.call_args.args


def ours(objective, starts, *settings):
    """The seconds (steps,) and the best values (steps, batch) after each step."""
    begin, history = time.process_time(), []
    run = Lbfgs(objective, starts, *settings)
    for _ in range(EVALUATIONS):
        run.run(1)
        history.append((time.process_time() - begin, *run.value))
    return np.array(history)[:, 0], np.array(history)[:, 1:]


def scipys(objective, start):
    """The seconds and the best value after each evaluation of L-BFGS-B, with the same memory."""
    begin, history = time.process_time(), []

    def evaluate(point):
        values, gradients = objective(point[None].astype(start.dtype))
        history.append((time.process_time() - begin, values[0]))
        return values[0], gradients[0]

    options = {"maxcor": 12, "maxfun": EVALUATIONS, "ftol": 0, "gtol": 0}
    optimize.minimize(evaluate, start, jac=True, method="L-BFGS-B", options=options)
    seconds, values = np.transpose(history)
    return seconds, np.minimum.accumulate(values)


def race(objective, starts, *settings):
    """SciPy's time for the starts in turn over ours for the batch, and the ratio of evaluations."""
    seconds, values = ours(objective, starts, *settings)
    spent, steps, evaluations = 0.0, [], 0
    for start, mine in zip(starts, values.T, strict=True):
        clock, theirs = scipys(objective, start)
        both = max(mine[-1], theirs[-1])
        goal = both + SHORTFALL * (theirs[0] - both)
        reached = np.argmax(theirs <= goal)
        spent, evaluations = spent + clock[reached], evaluations + reached + 1
        steps.append(np.argmax(mine <= goal))
    return spent / seconds[max(steps)], evaluations / (sum(steps) + 2 * len(steps))


def pauli_counts(rng, n):
    """500 shots in each Pauli setting, of a pure state with 5% white noise."""
    half = np.sqrt(0.5)
    turns = [half * np.array([[1, 1], [1, -1]]), half * np.array([[1, -1j], [1, 1j]]), np.eye(2)]
    ket, rows = decaying_kets(rng, 1, n)[0], {}
    for setting in itertools.product(range(3), repeat=n):
        turned = ket.reshape((2,) * n)
        for axis in setting:
            turned = np.tensordot(turned, turns[axis], (0, 1))
        drawn = rng.multinomial(500, 0.95 * abs(turned.ravel()) ** 2 + 0.05 / 2**n)
        rows["".join("XYZ"[axis] for axis in setting)] = {
            f"{outcome:0{n}b}": int(count) for outcome, count in enumerate(drawn)
        }
    return km.Counts.from_pauli(rows)


def report_race(name, call):
    objective, starts, *settings = arguments_of(Lbfgs, "__init__", call)
    for batch in sorted({1, len(starts)}):
        runs = [race(objective, starts[:batch], *settings) for _ in range(3)]
        seconds, evaluations = np.median(runs, axis=0)
        print(
            f"{name}, {batch} x {starts.shape[1]} unknowns: L-BFGS-B takes {seconds:.2f} x the "
            f"time and {evaluations:.2f} x the evaluations"
        )


def lbfgs():
    rng = np.random.default_rng(0)
    for n, k, count in (2, 1, 20), (3, 1, 30), (5, 2, 100):
        kets = decaying_kets(rng, count, n)
        report_race(f"compress {n} to {k}", lambda s=kets, k=k: km.compress(s, k, rng=0))
    for n in 2, 4, 6:
        counts = pauli_counts(rng, n)
        report_race(f"likelihood of {n} qubits", lambda c=counts: km.maximum_likelihood(c))


def real_cone(size):
    """From a packed Hermitian R + iI to [[R, -I], [I, R]] / sqrt 2 in SCS's real cone."""
    entries = sparse.eye_array(size**2, format="csr")
    columns, rows = np.triu_indices(2 * size)
    a, b, lower_left = rows % size, columns % size, (rows >= size) & (columns < size)
    signs = sparse.diags_array(np.where(lower_left, -1.0, 1.0))
    scales = sparse.diags_array(np.where(rows == columns, np.sqrt(0.5), 1) / 2)
    return scales @ (entries[a * size + b] + signs @ entries[b * size + a])


def embedded(data, cones):
    """The same program on real cones of twice the size."""
    blocks = [real_cone(size) @ hermitian_cone(size).T for size in cones["cs"]]
    lift = sparse.block_diag([sparse.eye_array(cones["z"]), *blocks])
    real = {"A": (lift @ data["A"]).tocsc().sorted_indices(), "b": lift @ data["b"], "c": data["c"]}
    return real, {"z": cones["z"], "s": [2 * size for size in cones["cs"]]}


def solved(data, cones):
    begin = time.process_time()
    solver = scs.SCS(data, cones, eps_abs=1e-5, eps_rel=1e-5, max_iters=2000, verbose=False)
    info = solver.solve()["info"]
    return time.process_time() - begin, info["iter"], -info["pobj"]


def cone():
    rng = np.random.default_rng(0)
    for span in 3, 4, 6:
        kets = decaying_kets(rng, 12, 3)[:, :span]
        kets = np.pad(kets / np.linalg.norm(kets, axis=1, keepdims=True), ((0, 0), (0, 8 - span)))
        program = arguments_of(scs, "SCS", lambda s=kets: km.certify(s, 1))
        mine, real = solved(*program), solved(*embedded(*program))
        print(
            f"span {span}: real cones take {real[0] / mine[0]:.2f} x the time, in {real[1]} "
            f"iterations against {mine[1]}, for an optimum of {real[2]:.6f} against {mine[2]:.6f}"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["lbfgs", "cone"]:
        {"lbfgs": lbfgs, "cone": cone}[part]()

"""Process tomography: coverage, width and speed.

Name the parts to run, of: coverage set_aside speed plans. The diamond norm's truth is CVXPY's.
"""

import argparse
import itertools
import json
import sys
import tempfile
from collections import defaultdict
from functools import reduce
from pathlib import Path

import families
import numpy as np
from common import geometric_mean, timed, watched
from experiment import KETS, each, holds
from scipy.linalg import expm

import ketmix as km

I, X, Y, Z = families.PAULIS  # noqa: E741
OPEN = ["depolarising", "damping", "coherent", "correlated"]
SET_ASIDE = ["none", "dephasing and coherent", "random", "half depolarised"]


def paulis(n):
    return np.array([reduce(np.kron, p) for p in itertools.product(families.PAULIS, repeat=n)])


def on_each(kraus, n):
    return np.array([reduce(np.kron, k) for k in itertools.product(kraus, repeat=n)])


def make(rng, n, family):
    """A random gate or a Clifford one, and the Kraus operators of its noisy version."""
    d, p = 2**n, rng.uniform(0.005, 0.05)
    gate = np.linalg.qr(families.gaussian(rng, d, d))[0]
    if rng.random() < 0.5:
        gate = np.eye(d)[np.arange(d) ^ (np.arange(d) >> 1)]
    turn = expm(-1j * np.tensordot(rng.normal(size=d * d) * p**0.5 / d, paulis(n), 1))
    flipped = [reduce(np.kron, [letter] * n) for letter in (I, Z, X)]
    random = np.linalg.qr(families.gaussian(rng, 2 * d, d))[0].reshape(2, d, d)
    error = {
        "none": lambda: np.eye(d)[None],
        "depolarising": lambda: on_each(
            [(1 - p) ** 0.5 * I, *((p / 3) ** 0.5 * families.PAULIS[1:])], n
        ),
        "damping": lambda: on_each(np.sqrt([[[1, 0], [0, 1 - p]], [[0, p], [0, 0]]]), n),
        "coherent": lambda: turn[None],
        "correlated": lambda: np.sqrt([1 - p, 2 * p / 3, p / 3])[:, None, None] * flipped,
        "dephasing and coherent": lambda: on_each([(1 - p) ** 0.5 * I, p**0.5 * Z], n) @ turn,
        "random": lambda: np.array([(1 - 2 * p) ** 0.5 * np.eye(d), *((2 * p) ** 0.5 * random)]),
        "half depolarised": lambda: np.array([np.eye(d), *(paulis(n) / d)]) / 2**0.5,
    }[family]()
    return gate, error @ gate


def choi_state(kraus):
    rows = np.array(kraus).mT.reshape(len(kraus), -1)
    return rows.T @ rows.conj() / kraus[0].shape[1]


def measure(rng, kraus, shots, letters):
    """The table of counts, and the (preparations, settings, outcomes) probabilities."""
    n, table, chances = len(kraus[0]).bit_length() - 1, {}, []
    for names in itertools.product(letters, repeat=n):
        out = kraus @ reduce(np.kron, [KETS["01+-rl".index(name)] for name in names])
        table["".join(names)] = families.measure(rng, out.T @ out.conj(), shots)
        chances.append(families.expectations(out.T @ out.conj(), families.EFFECTS))
    return table, np.array(chances)


def linear_spread(operator, chances, shots, letters):
    """The exact spread of linear inversion's estimate of tr(operator J)."""
    n = len(operator).bit_length() // 2
    kets = KETS[["01+-rl".index(name) for name in letters]]
    duals = np.linalg.pinv(2 * np.einsum("sa,sb->sab", kets.conj(), kets).reshape(-1, 4)).T
    duals = duals.reshape(-1, 2, 2).conj()
    blocks = operator.reshape((2**n,) * 4)
    weights = [
        families.expectations(np.einsum("axby,ba->xy", blocks, dual), families.EFFECTS - I / 3)
        for dual in on_each(duals, n)
    ]
    spreads = (chances * np.square(weights)).sum(axis=2) - (chances * weights).sum(axis=2) ** 2
    return np.sqrt(max(spreads.sum(), 0) / shots)


def half_diamond(difference):
    """Watrous' semidefinite program, for a difference of Choi states."""
    import cvxpy as cp

    d = round(len(difference) ** 0.5)
    w, rho = cp.Variable((d * d,) * 2, hermitian=True), cp.Variable((d, d), hermitian=True)
    rules = [w >> 0, cp.kron(rho, np.eye(d)) >> w, cp.real(cp.trace(rho)) == 1]
    return cp.Problem(cp.Maximize(cp.real(cp.trace(d * difference @ w))), rules).solve(
        "SCS", eps=1e-6
    )


def unsampled(counts):
    """What `estimate_process` returns, without the mean. No interval needs that."""
    from ketmix.core.arrays import Device
    from ketmix.tomography.flaws.fitting import fitted_model
    from ketmix.tomography.grid import Grid

    _, _, fit, flaws = fitted_model(counts, Grid.of(counts), Device(), True)
    return km.Process(counts, None, fit, None, fit.dispersion**0.5, flaws)


def trial(case):
    family, n, shots, seed = case
    rng = np.random.default_rng([seed, n, shots, *family.encode()])
    letters = "01+-rl" if seed % 3 == 0 else "01+r"
    gate, kraus = make(rng, n, family)
    table, chances = measure(rng, kraus, shots, letters)
    process, truth, target = (
        unsampled(km.Counts.from_preparations(table)),
        choi_state(kraus),
        choi_state([gate]),
    )
    names, found = list(map("".join, itertools.product("IXYZ", repeat=n))), defaultdict(list)
    linear = [("fidelity", process.fidelity(gate), target)]
    for row, column in rng.integers([1, 0], 4**n, (3, 2)):
        operator = np.kron(paulis(n)[column].T, paulis(n)[row])
        linear.append(("entries", process.ptm(names[row], names[column]), operator))
    for name, estimate, operator in linear:
        found[name].append(holds(estimate, np.vdot(operator, truth).real))
        if (spread := linear_spread(operator, chances, shots, letters)) > 1e-7:
            found[f"{name} width"].append(estimate.std / spread)
    images = [(kraus @ p @ kraus.conj().mT).sum(axis=0) for p in paulis(n)[1:]]
    unitarity = sum(np.vdot(x, x).real for x in images) / 2**n / (4**n - 1)
    found["unitarity"].append(holds(process.unitarity(), unitarity))
    if n < 3:
        low, high = process.diamond_distance(gate).interval()
        distance = half_diamond(truth - target)
        found["diamond's lower end"].append(low <= distance + 1e-5)
        found["diamond's upper end"].append(high >= distance - 1e-5)
        if family in ("none", "depolarising", "damping", "correlated"):
            found["no false rotation"] += [holds(a, 0) for a in process.rotation(gate).values()]
            found["coherent error"].append(holds(process.coherent_error(gate), 0))
            found["incoherent error"].append(
                holds(process.incoherent_error(), 1 - np.vdot(target, truth).real)
            )
    return dict(found)


def coverage(kinds=OPEN):
    trials = {1: 20, 2: 12, 3: 3}
    cases = [
        (f, n, s, t)
        for f in kinds
        for n in trials
        for s in (50, 1000, 10_000)
        for t in range(trials[n])
    ]
    results = defaultdict(lambda: defaultdict(list))
    for case, found in zip(cases, each(trial, cases), strict=True):
        for name, values in found.items():
            for group in "all", case[0], f"{case[1]} qubits":
                results[name][group] += values
    print(len(cases), "trials")
    for name, groups in results.items():
        mean = geometric_mean if "width" in name else np.mean
        print(f"{name}:", ", ".join(f"{group} {mean(v):.3f}" for group, v in groups.items()))


def set_aside():
    coverage(SET_ASIDE)


def speed():
    from qiskit.quantum_info import Kraus, Operator
    from qiskit_aer import AerSimulator
    from qiskit_experiments.library import ProcessTomography

    gate, kraus = make(np.random.default_rng(0), 2, "depolarising")
    experiment = ProcessTomography(Kraus(list(kraus)), target=Operator(gate))
    data = experiment.run(AerSimulator(), analysis=None, shots=1000).block_for_results()
    experiment.analysis.set_options(fitter="cvxpy_gaussian_lstsq", target_bootstrap_samples=100)
    theirs = timed(lambda: experiment.analysis.run(data).block_for_results())[0]
    ours, process = timed(lambda: km.estimate_process(km.Counts.from_qiskit(data), rng=0))
    ours += timed(lambda: (process.fidelity(gate), process.transfer_std))[0]
    every = ours + timed(km.summarize, process, target=gate)[0]
    print(
        f"2 qubits: {ours:.2f} s, x{theirs / ours:.0f} against {theirs:.1f} s; "
        f"every figure {every:.2f} s, x{theirs / every:.0f}"
    )
    for n, letters in itertools.product((3, 4), ("01+r", "01+-rl")):
        gate, kraus = make(rng := np.random.default_rng(n), n, "damping")
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "gate.npy"), gate)
            table = measure(rng, kraus, 1000, letters)[0]
            km.save(km.Counts.from_preparations(table), Path(folder, "counts.npz"))
            command = "-m ketmix process counts.npz --target gate.npy --seed 0 --json"
            seconds, peak, output = watched([sys.executable, *command.split()], folder)
        found, truth = (
            json.loads(output)["fidelity"],
            np.vdot(choi_state([gate]), choi_state(kraus)),
        )
        print(
            f"{n} qubits, {len(letters)} preparations: {seconds:.1f} s, {peak:.2f} GB; "
            f"{found['mean']:.4f} +- {found['std']:.4f} for {truth.real:.4f}"
        )


def plans():
    gates = {
        "CNOT": np.eye(4)[[0, 1, 3, 2]],
        "random": make(np.random.default_rng(1), 2, "none")[0],
    }
    for name, gate in gates.items():
        guess = km.Channel.from_choi(4 * (0.97 * choi_state([gate]) + 0.03 * np.eye(16) / 16), 4)
        six, four = (km.plan(guess, 10**6, target=gate, preparations=p) for p in (None, "01+r"))
        gains = [(four.equal_std / std) ** 2 for std in (six.equal_std, six.std)]
        print(
            f"{name}: six preparations save x{gains[0]:.1f}, and with their shares x{gains[1]:.1f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["coverage", "set_aside", "speed", "plans"])
    for name in parser.parse_args().parts:
        globals()[name]()

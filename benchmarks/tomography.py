"""Speed and accuracy against qiskit-experiments' cvxpy fit, and the largest sizes."""

import argparse
import json
import tempfile
from pathlib import Path

import families
import numpy as np
from common import geometric_mean, ketmix, timed
from qiskit_experiments.library.tomography.basis import PauliMeasurementBasis
from qiskit_experiments.library.tomography.fitters import cvxpy_gaussian_lstsq, postprocess_fitter

import ketmix as km


def qiskit_fit(table):
    settings = np.array([["ZXY".index(letter) for letter in reversed(name)] for name in table])
    outcomes = np.array(list(table.values()))
    fit, metadata = cvxpy_gaussian_lstsq(
        outcomes[None],
        outcomes.sum(axis=1),
        settings,
        np.zeros((len(table), 0), int),
        measurement_basis=PauliMeasurementBasis(),
    )
    return postprocess_fitter(fit, metadata, make_positive=True, trace=1)[0][0].data


def qiskit_bootstrap(table, rng):
    qiskit_fit(table)
    for _ in range(100):
        qiskit_fit(
            {name: rng.multinomial(row.sum(), row / row.sum()) for name, row in table.items()}
        )


def infidelities(rng, n, kind, trials):
    values = []
    for _ in range(trials):
        rho = families.make(rng, n, *kind)[1]
        table = families.measure(rng, rho, 1000)
        fits = km.estimate(km.Counts.from_pauli(table), rng=rng).mean, qiskit_fit(table)
        values.append([1 - km.fidelity(fit, rho) for fit in fits])
    return np.mean(values, axis=0)


def accuracy(rng):
    for n in 3, 4, 5:
        ours, theirs = infidelities(rng, n, ("ghz", "white 5%"), 10 if n < 5 else 2)
        print(
            f"{n} qubits, GHZ with 5% white noise: {ours:.4f} against {theirs:.4f}, ratio "
            f"{ours / theirs:.2f}"
        )
    ratios = []
    for n in 3, 4:
        for kind in families.LISTED:
            ours, theirs = infidelities(rng, n, kind, 5)
            ratios.append(ours / theirs)
            print(
                f"{n} qubits, {kind}: {ours:.4f} against {theirs:.4f}, ratio {ratios[-1]:.2f}",
                flush=True,
            )
    print(f"geometric mean {geometric_mean(ratios):.2f}")


def speed(rng):
    for kind in ("ghz", "white 5%"), ("random", "dephasing"), ("ghz", "depolarising"):
        ket, rho = families.make(rng, 4, *kind)
        table = families.measure(rng, rho, 1000)
        runs = [
            lambda table=table: km.maximum_likelihood(km.Counts.from_pauli(table)),
            lambda table=table: qiskit_fit(table),
            lambda table=table, ket=ket: km.summarize(
                km.estimate(km.Counts.from_pauli(table), rng=rng), target=ket
            ),
        ]
        maximum, fit, ours = (np.median([timed(run)[0] for _ in range(5)]) for run in runs)
        theirs = timed(qiskit_bootstrap, table, rng)[0]
        print(
            f"4 qubits, {kind}: fit {maximum:.4f} s against {fit:.3f} ({fit / maximum:.0f}x); "
            f"with error bars {ours:.2f} s against {theirs:.1f} ({theirs / ours:.0f}x)",
            flush=True,
        )


def large(rng, sizes):
    with tempfile.TemporaryDirectory() as folder:
        for n, kind in sizes:
            ket, rho = families.make(rng, n, *kind)
            table = {name: row.tolist() for name, row in families.measure(rng, rho, 1000).items()}
            Path(folder, "counts.json").write_text(json.dumps(table))
            np.save(Path(folder, "target.npy"), ket)
            seconds, peak, found = ketmix(
                "estimate", "counts.json", "--target", "target.npy", "--seed", 0, folder=folder
            )
            print(
                f"{n} qubits, {kind}: {seconds:.1f} s, {peak:.2f} GB, "
                f"{found['fidelity']['mean']:.4f} "
                f"+- {found['fidelity']['std']:.4f} for a true {(ket.conj() @ rho @ ket).real:.4f}",
                flush=True,
            )


PARTS = {
    "speed": speed,
    "accuracy": accuracy,
    "six": lambda rng: large(rng, [(6, kind) for kind in families.LISTED]),
    "eight": lambda rng: large(rng, [(8, ("ghz", "white 5%"))]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    for part in parser.parse_args().only:
        PARTS[part](np.random.default_rng(0))

"""Every feature, in Python and on the command line, on fresh inputs of two sizes.

Each row runs in its own process. Python rows time the call alone, and command rows the whole
process.
"""

import argparse
import itertools
import re
import sys
import tempfile
from pathlib import Path

import families
import numpy as np
import processes
from blocks import Blocks
from common import decaying_kets, ketmix, watched

import ketmix as km

SETUP = (
    "import time, numpy as np, ketmix as km; x = {scale}; {setup}; t = time.perf_counter(); "
    "{call}; print(time.perf_counter() - t)"
)
STATES, RESULT = "s = km.read_states('states.npy')", "r = km.load('result.npz')"
COUNTS, POSTERIOR = "c = km.read_counts('counts.csv')", "p = km.load('posterior.npz')"
PRIOR = "s = km.sources.random_states('bures', 5, 10_000 * x, 0)"
PROCESS, SHADOW = "c = km.read_counts('process.csv')", "a = dict(np.load('shadow.npz'))"
MANY = SHADOW + "; s = km.shadow(km.Counts.from_shadows(**a))"
BONDS = "b = [f'{p}{i} {q}{j}' for j in range(30) for i in range(j) for p in 'XYZ' for q in 'XYZ']"
PYTHON = {
    "read_states, CSV": ("pass", "km.read_states('states.csv')"),
    "read_counts, CSV": ("pass", "km.read_counts('counts.csv')"),
    "random_states": ("pass", PRIOR),
    "ising": ("pass", "km.sources.ising(10, np.linspace(0.3, 2, 20 * x))"),
    "images": (
        "i = np.random.default_rng(0).random((2000 * x, 28, 28))",
        "km.sources.images(i, 4, 2)",
    ),
    "compress": (STATES, "km.compress(s, 2)"),
    "compress, no ancillas": (STATES, "km.compress(s, 2, 0, 2)"),
    "compress, mixed states": (
        "s = km.sources.random_states('mixed-rank', 8, 2000 * x, 0)",
        "km.compress(s, 1)",
    ),
    "compress, few wide states": (
        "s = km.sources.ising(9, np.linspace(0.3, 2, 20 * x))",
        "km.compress(s, 2)",
    ),
    "compress, training": (STATES, "km.compress(s, 1, method=km.Training(5))"),
    "keep_and_reset": (STATES, "km.keep_and_reset(s, 2)"),
    "best_decoder": (RESULT, "km.best_decoder(r.source, r.encoder)"),
    "best_encoder": (RESULT, "km.best_encoder(r.source, r.decoder)"),
    "score_each": (RESULT, "r.score_each(r.source)"),
    "save and load": (RESULT, "km.save(r, 'copy.npz'); km.load('copy.npz')"),
    "narrowest": (STATES, "km.narrowest(s, 2)"),
    "smallest_k": (STATES, "km.smallest_k(s, 0.8)"),
    "certify": ("s = km.read_states('small.npy')", "km.certify(s, 1)"),
    "to_circuits": (RESULT, "km.to_circuits(r)"),
    "to_circuits, dynamic": (RESULT, "km.to_circuits(r, True)"),
    "to_circuits, 10 CNOTs": (RESULT, "km.to_circuits(r, max_cnots=10)"),
    "maximum_likelihood": (COUNTS, "km.maximum_likelihood(c)"),
    "estimate": (COUNTS, "km.estimate(c)"),
    "estimate, Bures": (COUNTS, "km.estimate(c, 'bures')"),
    "estimate, finite prior": (
        COUNTS + "; s = km.sources.random_states('haar', c.dim, 10_000, 0)",
        "km.estimate(c, s)",
    ),
    "a posterior's figures": (POSTERIOR, "km.summarize(p, target=np.load('target.npy'))"),
    "average_fidelity": (PRIOR, "km.average_fidelity(s, experiments=200)"),
    "average_fidelity, optimal": (
        PRIOR,
        "km.average_fidelity(s, experiments=50, estimator='optimal')",
    ),
    "average_fidelity, continuous": (
        "pass",
        "km.average_fidelity('bures', 'mub', 10 * x, 50, dim=3)",
    ),
    "FinitePosterior": (
        PRIOR + "; p = km.FinitePosterior(s)",
        "[p.update(np.eye(5), i % 5) for i in range(100)]",
    ),
    "pretty_good_measurement": (PRIOR, "km.pretty_good_measurement(s).bayes_estimates()"),
    "petz_recovery": (RESULT, "km.petz_recovery(r.encoder, r.source.mean)"),
    "design": ("pass", "km.design('clifford', 8 if x == 1 else 16)"),
    "report": (POSTERIOR, "km.report(p, 'page.html')"),
    "compress, noise": (
        "pass",
        "km.compress(km.sources.haar(1), 3 + (x > 1), noise='damping:0.05')",
    ),
    "best_measurement": (
        "s = km.sources.random_states('haar', 8, 20 * x, 0)",
        "km.best_measurement(s)",
    ),
    "plan, a target": (POSTERIOR, "km.plan(p, std=0.002, target=np.load('target.npy'))"),
    "plan, the state": (POSTERIOR, "km.plan(p, 10**6)"),
    "plan, observables": (BONDS, "km.plan(30, 10**5, observables=b[:: 10 // x])"),
    "plan, circuits": ("import qiskit", "km.plan(30, 10**5, settings=100 * x).circuits()"),
    "adding runs": (COUNTS, "c + c"),
    "estimate, drift": ("c = km.read_counts('drift.csv', 'R=H+iV')", "km.estimate(c)"),
    "entanglement": (POSTERIOR, "p.entanglement()"),
    "reduced": (POSTERIOR, "km.summarize(p.reduced([0, 2]))"),
    "average_fidelity, adaptive": (
        "pass",
        "km.average_fidelity('bures', 'adaptive', 100 * x, 16, dim=2)",
    ),
    "average_fidelity, mle": (PRIOR, "km.average_fidelity(s, 'sic', 100, 50, 'mle')"),
    "estimate_process": (PROCESS, "km.estimate_process(c)"),
    "a process's figures": (
        PROCESS + "; p = km.estimate_process(c)",
        "km.summarize(p, target=np.load('gate.npy'))",
    ),
    "read_counts, shots": ("pass", "km.read_counts('shots.csv')"),
    "shadow, pairs": (f"{MANY}; {BONDS}", "s.expectations(b)"),
    "shadow, energy": (f"{MANY}; {BONDS}", "s.energy(dict.fromkeys(b, 0.5))"),
    "shadow, purity": (MANY, "s.purity(range(8))"),
    "shadow, fidelity": (MANY, "s.reduced(range(8)).fidelity('ghz')"),
}
COMMANDS = [
    "compress states.csv -k 2",
    "compress states.npy -k 2 --report page.html",
    "narrowest states.npy -k 2",
    "certify small.npy -k 1",
    "export result.npz",
    "estimate counts.csv --target target.npy",
    "show posterior.npz --plot rho.png",
    "simulate -d 3 --prior bures --size {size} --experiments 200",
    "sweep plan.toml --out points",
    "reproduce estimation-6",
    "plan posterior.npz --target target.npy --std 0.002 --table blank.csv",
    "estimate drift.csv --circular R=H+iV --entanglement --report drift.html",
    "process process.csv --target gate.npy",
    "shadow shadow.npz",
    "shadow shots.csv --observable Z0Z1 --plot pairs.png",
]


def prepare(folder, scale, rng):
    """2,000 or 20,000 states on four qubits; counts on four qubits or on five."""
    kets, n = decaying_kets(rng, 2000 * scale, 4, 0.8), 4 + (scale > 1)
    np.save(folder / "states.npy", kets)
    np.savetxt(folder / "states.csv", kets, delimiter=",")
    np.save(folder / "small.npy", decaying_kets(rng, 2000 * scale, 2))
    km.save(km.compress(kets, 2), folder / "result.npz")
    ket, rho = families.make(rng, n, "random", "damping")
    np.save(folder / "target.npy", ket)
    table = families.measure(rng, rho, 1000 * scale)
    lines = [
        f"{name},{x:0{n}b},{table[name][x]}" for name, x in itertools.product(table, range(2**n))
    ]
    (folder / "counts.csv").write_text("\n".join(["basis,outcome,count", *lines]))
    km.save(km.estimate(km.Counts.from_pauli(table)), folder / "posterior.npz")
    prepare_more(folder, scale, rng)
    (folder / "plan.toml").write_text(
        'task = "compress"\nstates = "states.npy"\nk = [1, 2, 3]\nseed = [0, 1]'
    )


def prepare_more(folder, scale, rng):
    """A process and drifting projectors on two qubits or three; 1e4 or 1e5 shots on 30."""
    n = 2 + (scale > 1)
    gate, kraus = processes.make(rng, n, "damping")
    np.save(folder / "gate.npy", gate)
    lines = [
        f"|{name}>,{basis},{x:0{n}b},{count}"
        for name, table in processes.measure(rng, kraus, 1000, "01+r")[0].items()
        for basis, row in table.items()
        for x, count in enumerate(row)
    ]
    (folder / "process.csv").write_text("\n".join(["preparation,basis,outcome,count", *lines]))
    letters = {"X": "DA", "Y": "RL", "Z": "HV"}
    lines = [
        f"{''.join(name)},{count}"
        for basis, row in families.measure(
            rng, families.make(rng, n, "w", "damping")[1], 10**4
        ).items()
        for name, count in zip(
            itertools.product(*map(letters.get, basis)),
            rng.binomial(row, rng.uniform(0.6, 0.9)),
            strict=True,
        )
    ]
    (folder / "drift.csv").write_text("\n".join(["projector,count", *lines]))
    bits, recipes = Blocks(rng, 30).shadow(rng, 10_000 * scale)
    np.savez(folder / "shadow.npz", bits=bits, recipes=recipes)
    rows = zip(np.array(list("XYZ"))[recipes], bits.astype(str), strict=True)
    lines = [f"{''.join(basis)},{''.join(outcome)},1" for basis, outcome in rows]
    (folder / "shots.csv").write_text("\n".join(["basis,outcome,count", *lines]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows whose names match this pattern")
    only = parser.parse_args().only
    for arguments in ["-c", "import numpy"], ["-c", "import ketmix"], ["-m", "ketmix", "--help"]:
        print(
            f"{' '.join(arguments):60} "
            f"{min(watched([sys.executable, *arguments])[0] for _ in range(5)):6.2f} s"
        )
    with tempfile.TemporaryDirectory() as root:
        folders = {scale: Path(root, str(scale)) for scale in (1, 10)}
        for scale, folder in folders.items():
            folder.mkdir()
            prepare(folder, scale, np.random.default_rng())
        for name in filter(re.compile(only).search, [*PYTHON, *COMMANDS]):
            line = f"{name:60}"
            for scale, folder in folders.items():
                if name in PYTHON:
                    code = SETUP.format(scale=scale, setup=PYTHON[name][0], call=PYTHON[name][1])
                    _, peak, seconds = watched([sys.executable, "-c", code], folder)
                else:
                    seconds, peak, _ = ketmix(
                        *name.format(size=10_000 * scale).split(), folder=folder
                    )
                line += f" {float(seconds):6.2f} s {peak:5.2f} GB"
            print(line, flush=True)


if __name__ == "__main__":
    main()

"""How often the default 90% intervals hold the truth, and how wide they are.

--save keeps every trial, and --against compares the spreads with such a file, as one that an
earlier release made from the same options.
"""

import argparse
import itertools
import json
from collections import defaultdict
from functools import partial, reduce
from pathlib import Path

import families
import generator
import loky
import numpy as np
from common import geometric_mean

import ketmix as km

FAMILIES = generator.OPEN | generator.SET_ASIDE
CALIBRATION_SHOTS = 500


def measured(rng, rho, shots, design):
    """Counts in all Pauli settings, in some, in those with no Y, or in all with readout error."""
    n = len(rho).bit_length() - 1
    if design == "mitigated":
        flips = rng.uniform(0.005, 0.08, (n, 2))
        confusion = np.array([[[1 - a, b], [a, 1 - b]] for a, b in flips])
        chances = families.expectations(rho, families.EFFECTS).clip(0)
        chances = chances @ reduce(np.kron, confusion).T
        settings = map("".join, itertools.product("XYZ", repeat=n))
        rows = rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))
        counts = km.Counts.from_pauli(dict(zip(settings, rows, strict=True)))
        return counts.with_readout_calibration(rng.multinomial(CALIBRATION_SHOTS, confusion.mT).mT)
    table = families.measure(rng, rho, shots)
    if design == "incomplete":
        kept = rng.permutation(list(table))[: rng.integers(1, len(table))]
        table = {str(setting): table[setting] for setting in kept}
    if design == "no-y":
        table = {setting: row for setting, row in table.items() if "Y" not in setting}
    return km.Counts.from_pauli(table)


def unsampled(counts, rng, flawed=True):
    """What `estimate` returns, without the draws. Only `mean` and `std` need those."""
    from ketmix.core.arrays import Device
    from ketmix.tomography.flaws.fitting import fitted_model
    from ketmix.tomography.grid import Grid

    _, _, fit, flaws = fitted_model(counts, Grid.of(counts), Device(), flawed)
    return km.Posterior(counts, None, None, None, fit, None, fit.dispersion**0.5, False, flaws)


def trial(case, analyse=km.estimate):
    """For each figure: whether the interval is too high, whether it is too low, and its spread."""
    family, n, shots, design, seed = case
    rng = np.random.default_rng([seed, n, shots, *family.encode()])
    rho = FAMILIES[family](rng, n)
    ket = np.linalg.eigh(rho + 0.02 * generator.pure(rng, n))[1][:, -1]
    mixed = 0.8 * rho + 0.2 * families.random_state(rng, 2**n, 2**n)
    string = rng.integers(4, size=n) if n > 1 else rng.integers(1, 4, size=1)
    pauli = reduce(np.kron, families.PAULIS[string])
    posterior = analyse(measured(rng, rho, shots, design), rng=rng)
    figures = {
        "fidelity": (posterior.fidelity(ket), (ket.conj() @ rho @ ket).real),
        "mixed target": (posterior.fidelity(mixed), generator.fidelity(rho, mixed)),
        "expectation": (posterior.expectation(pauli), np.vdot(pauli, rho).real),
        "purity": (posterior.purity(), np.vdot(rho, rho).real),
        "entropy": (posterior.entropy(), generator.entropy(rho)),
    }
    if n > 1:
        figures["negativity"] = posterior.negativity(), generator.negativity(rho)
    if n == 2:
        figures["concurrence"] = posterior.concurrence(), generator.concurrence(rho)
    found = {
        name: [float(f.interval()[0] > truth + 1e-7), float(f.interval()[1] < truth - 1e-7), f.std]
        for name, (f, truth) in figures.items()
    }
    if posterior.draws is not None:
        errors, std = posterior.mean - rho, posterior.std
        upper = np.triu_indices(2**n, 1)
        for name, error, spread in [
            ("populations", np.diag(errors).real, np.diag(std).real),
            ("coherences", errors[upper].view(float), std[upper].view(float)),
        ]:
            misses = [(sign * error > 1.645 * spread).mean() for sign in (1, -1)]
            found[name] = [*misses, spread.mean()]
    found["linear inversion"] = [0, 0, families.linear_inversion_spread(ket, rho, shots)]
    return found


def grouped(results, name, key):
    """The (trials, 3) results of one figure, by `key` of the case."""
    groups = defaultdict(list)
    for case, found in results:
        if name in found:
            groups[key(case)].append(found[name])
    return {group: np.array(rows) for group, rows in groups.items()}


def report(results, earlier):
    def covered(rows):
        return 1 - rows[:, :2].sum(axis=1).mean()

    def cell(case):
        return tuple(case[:4])

    print(f"{len(results)} trials")
    for name in dict.fromkeys(name for _, found in results for name in found):
        if name == "linear inversion":
            continue
        every = grouped(results, name, lambda case: 0)[0]
        line = f"{name:13} covers {covered(every):6.1%}"
        for index in range(3):
            parts = grouped(results, name, lambda case, index=index: case[index])
            worst = min(parts, key=lambda part, parts=parts: covered(parts[part]))
            line += f"; {covered(parts[worst]):4.0%} at {worst!s:{[16, 1, 5][index]}}"
        # Spreads are compared where the earlier intervals covered and had any width.
        ours, theirs = grouped(results, name, cell), grouped(earlier, name, cell)
        ratios = [
            ours[c][: len(rows), 2].mean() / rows[:, 2].mean()
            for c, rows in theirs.items()
            if c in ours and covered(rows) >= 0.78 and rows[:, 2].mean() > 1e-9
        ]
        if ratios:
            line += f"; spread {described(ratios, 1.5)}"
        print(line)
    for name in "negativity", "concurrence":
        rows = grouped(results, name, lambda case: case[0] in generator.SEPARABLE).get(True)
        if rows is not None:
            print(f"false {name} in {rows[:, 0].mean():.1%} of {len(rows)} separable states")
    ours, linear = (grouped(results, name, cell) for name in ("fidelity", "linear inversion"))
    ratios = {c: ours[c][:, 2].mean() / linear[c][:, 2].mean() for c in ours if c[3] == "complete"}
    if ratios:
        print(f"fidelity's spread over linear inversion's: {described(list(ratios.values()), 1.1)}")


def described(ratios, limit):
    within = np.mean(np.array(ratios) <= limit)
    return f"x{geometric_mean(ratios):.2f}, {within:.0%} within {limit}, most {max(ratios):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, nargs="+", default=[1, 2, 3, 4])
    parser.add_argument("--shots", type=int, nargs="+", default=[20, 500, 10_000])
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument(
        "--design", choices=["complete", "incomplete", "no-y", "mitigated"], default="complete"
    )
    parser.add_argument("--set-aside", action="store_true", help="the second half of the families")
    parser.add_argument("--no-sampler", action="store_true", help="leave out the matrix elements")
    parser.add_argument("--seed", type=int, default=0, help="that of the first trial")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--save", type=Path)
    parser.add_argument("--against", type=Path)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.trials)
    kinds = generator.SET_ASIDE if options.set_aside else generator.OPEN
    cases = list(itertools.product(kinds, options.qubits, options.shots, [options.design], seeds))
    pool = loky.get_reusable_executor(options.workers, env={"OPENBLAS_NUM_THREADS": "1"})
    run = partial(trial, analyse=unsampled) if options.no_sampler else trial
    results = list(zip(cases, pool.map(run, cases), strict=True))
    if options.save:
        options.save.write_text(json.dumps(results))
    report(results, json.loads(options.against.read_text()) if options.against else [])


if __name__ == "__main__":
    main()

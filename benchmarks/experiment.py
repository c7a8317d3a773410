"""Planned runs, adapted runs, a flawed apparatus, and the figures for a paper.

Name the parts to run, of: shares adapted flaws plates figures laboratories.
"""

import argparse
import itertools
import tempfile
from collections import defaultdict
from functools import partial, reduce
from pathlib import Path

import families
import generator
import loky
import numpy as np
from common import data, timed
from coverage import FAMILIES, unsampled

import ketmix as km

KETS = np.array([[1, 0], [0, 1], [1, 1], [1, -1], [1, 1j], [1, -1j]]) / np.sqrt(
    [[1], [1], [2], [2], [2], [2]]
)


def each(function, cases):
    pool = loky.get_reusable_executor(env={"OPENBLAS_NUM_THREADS": "1"})
    return np.array(list(pool.map(function, cases)))


def holds(estimate, truth):
    low, high = estimate.interval()
    return low - 1e-7 <= truth <= high + 1e-7


def run(rng, rho, plan):
    table = {}
    for setting, shots in plan.shots.items():
        basis = reduce(np.kron, [plan.bases[name] for name in setting])
        chances = np.einsum("ax,ab,bx->x", basis.conj(), rho, basis).real.clip(0)
        table[setting] = rng.multinomial(shots, chances / chances.sum())
    return km.Counts.from_bases(table, plan.bases)


def planned(plan, ket, rho, seed):
    found = unsampled(run(np.random.default_rng(seed), rho, plan), None).fidelity(ket)
    return found.mean, found.std, holds(found, (ket.conj() @ rho @ ket).real)


def shares():
    for name, n in ("ghz", 3), ("ghz", 4), ("ghz", 5), ("w", 4), ("random", 3):
        ket, rho = families.make(np.random.default_rng(n), n, name, "white 5%")
        seconds, plan = timed(km.plan, rho, 1000 * 3**n, target=ket)
        trials = 200 if n < 5 else 40
        found = each(partial(planned, plan, ket, rho), range(trials))
        equal = families.measure(np.random.default_rng(0), rho, 1000)
        equal = unsampled(km.Counts.from_pauli(equal), None).fidelity(ket).std
        wrong = [
            each(partial(planned, plan, ket, other), range(trials // 2))[:, 2].mean()
            for noise in ("dephasing", "damping", "coherent")
            for other in [families.make(np.random.default_rng(n), n, name, noise)[1]]
        ]
        print(
            f"{name} {n}: planned in {seconds:.2f} s; {(plan.equal_std / plan.std) ** 2:.1f} times "
            f"fewer shots foreseen, {(equal / found[:, 1].mean()) ** 2:.1f} quoted; plan.std "
            f"{plan.std:.5f}, quoted {found[:, 1].mean():.5f}, scatter {found[:, 0].std():.5f}; "
            f"covers {found[:, 2].mean():.0%}, with a wrong guess {np.mean(wrong):.0%}"
        )


def two_rounds(n, copies, noise, seed):
    rng, d = np.random.default_rng([n, seed]), 2**n
    ket = families.make(rng, n, "random", "none")[0]
    rho = (1 - noise) * np.outer(ket, ket.conj()) + noise * np.eye(d) / d
    static, first = (
        km.Counts.from_pauli(families.measure(rng, rho, total // 3**n))
        for total in (copies, copies // 2)
    )
    both = first + run(rng, rho, km.plan(km.estimate(first, rng=0), copies // 2))
    final = km.estimate(both, rng=0)
    points = [
        km.estimate(static, rng=0).mean,
        final.mean,
        *map(km.maximum_likelihood, (static, both)),
    ]
    target = np.linalg.eigh(rho + 0.02 * generator.pure(rng, n))[1][:, -1]
    return [
        *(1 - generator.fidelity(rho, point) for point in points),
        holds(final.fidelity(target), (target.conj() @ rho @ target).real),
        holds(final.fidelity(ket), (ket.conj() @ rho @ ket).real),
        holds(final.purity(), np.vdot(rho, rho).real),
        holds(final.entropy(), generator.entropy(rho)),
    ]


def adapted():
    for n, copies, noise, trials in (1, 10**6, 0, 150), (2, 10**6, 0, 30), (2, 10**4, 0.005, 100):
        means = each(partial(two_rounds, n, copies, noise), range(trials)).mean(axis=0)
        print(
            f"{n} qubits, {copies} copies, noise {noise}: infidelity {means[0]:.2g} static and "
            f"{means[1]:.2g} adapted, x{means[0] / means[1]:.0f}; by maximum likelihood "
            f"x{means[2] / means[3]:.0f}; two fidelities, purity and entropy cover "
            f"{means[4:].round(2)}"
        )


def flawed(flaw, source, seed):
    """36 projectors with 9,000 counts a basis, in the order HH, HV, HD, ..."""
    rng = np.random.default_rng(seed)
    ket, rho = families.make(rng, 2, source, "white 5%")
    first, second = np.indices((6, 6)).reshape(2, -1)
    kets = np.einsum("xa,xb->xab", KETS[first], KETS[second]).reshape(36, 4)
    means = 9000 * np.einsum("xa,ab,xb->x", kets.conj(), rho, kets).real
    ratios = 1 + 0.15 * rng.choice([-1, 1], 2)
    factors = {
        "ideal": 1,
        "drift": np.exp(0.1 * rng.normal(size=(3, 3)))[first // 2, second // 2],
        "efficiencies": ratios[0] ** (first % 2) * ratios[1] ** (second % 2),
        "ramp": np.linspace(1.1, 0.9, 36),
        "walk": np.exp(0.1 * np.cumsum(rng.normal(size=36)) / 6),
        "scatter": np.exp(0.05 * rng.normal(size=36)),
    }
    seen = rng.poisson(means * reduce(np.multiply, [factors[name] for name in flaw.split("+")]))
    names = ["".join(pair) for pair in itertools.product("HVDARL", repeat=2)]
    counts = km.Counts.from_projectors(names, seen, circular="R=H+iV")
    found, plain = unsampled(counts, None), unsampled(counts, None, flawed=False)
    truth = (ket.conj() @ rho @ ket).real
    return [
        holds(found.fidelity(ket), truth),
        found.fidelity(ket).std,
        plain.fidelity(ket).std,
        found.flaws is not None,
        holds(found.expectation("ZI"), np.trace(np.kron(families.PAULIS[3], np.eye(2)) @ rho).real),
    ]


def least_spreads(source, seed):
    """The Cramer-Rao bound for `flawed`: ideal, and with free drift, efficiencies, or both."""
    ket, rho = families.make(np.random.default_rng(seed), 2, source, "white 5%")
    first, second = np.indices((6, 6)).reshape(2, -1)
    kets = np.einsum("xa,xb->xab", KETS[first], KETS[second]).reshape(36, 4)
    strings = np.array([np.kron(a, b) for a in families.PAULIS for b in families.PAULIS])
    born, wanted = (
        np.einsum("xa,pab,xb->xp", k.conj(), strings, k).real for k in (kets, ket[None])
    )
    state = np.einsum("pab,ba->p", strings, rho).real / 4
    slope, chances = wanted[0] - np.eye(16)[0] * 4 * (wanted[0] @ state), born @ state
    drift, detectors = np.eye(9)[first // 2 * 3 + second // 2, 1:], np.c_[first % 2, second % 2]
    found = []
    for more in [], [drift], [detectors], [drift, detectors]:
        scores = np.hstack([born / chances[:, None], *more])
        padded = np.pad(slope, (0, scores.shape[1] - 16))
        found.append(padded @ np.linalg.solve(9000 * chances * scores.T @ scores, padded))
    return np.sqrt(found)


def flaws():
    kinds = "ideal drift efficiencies drift+efficiencies ramp ramp+efficiencies walk scatter"
    for source in "ghz", "random":
        for flaw in kinds.split():
            means = each(partial(flawed, flaw, source), range(200)).mean(axis=0)
            ideal = means[2] if flaw == "ideal" else ideal  # noqa: F821
            print(
                f"{source:6} {flaw:18} covers {means[0]:.0%}, spread {means[1]:.4f} = "
                f"x{means[1] / ideal:.2f} (only widened: {means[2]:.4f}); "
                f"fitted in {means[3]:.0%}; <ZI> covers {means[4]:.0%}"
            )
        least = np.mean([least_spreads(source, seed) for seed in range(200)], axis=0)
        print(f"{source:6} least spreads {least.round(4)}, x{(least / least[0]).round(2)}")


def jones(degrees, retardance):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[c, -s], [s, c]])
    return turn @ np.diag([1, np.exp(1j * np.radians(retardance))]) @ turn.T


def faulty_plates(seed):
    """36 projectors behind plates that are 1.5 degrees off, and 6 in retardance, as rms."""
    rng = np.random.default_rng(seed)
    ket, rho = families.make(rng, 2, "random", "white 5%")
    errors = rng.normal([0, 0, 180, 90], [1.5, 1.5, 6, 6], (2, 4))
    angles = [(0, 0), (45, 0), (22.5, 45), (-22.5, 45), (22.5, 0), (-22.5, 0)]
    lines = ["hwp1,qwp1,hwp2,qwp2,counts"]
    for pair in itertools.product(angles, repeat=2):
        plates = zip(pair, errors, strict=True)
        bra = np.kron(*[(jones(h + a, c) @ jones(q + b, d))[0] for (h, q), (a, b, c, d) in plates])
        count = rng.poisson(5e4 * (bra @ rho @ bra.conj()).real)
        lines.append(",".join(map(str, [*pair[0], *pair[1], count])))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "plates.csv")).write_text("\n".join(lines))
        found = unsampled(km.read_counts(path, plates="qwp-hwp"), None)
    return [
        holds(found.fidelity(ket), (ket.conj() @ rho @ ket).real),
        holds(found.purity(), np.vdot(rho, rho).real),
        holds(found.expectation("ZI"), np.diag(rho).real @ [1, 1, -1, -1]),
        found.flaws is not None,
        found.widening > 1,
    ]


def plates():
    shares = each(faulty_plates, range(200)).mean(axis=0).round(3)
    print(f"fidelity, purity and <ZI> cover {shares[:3]}; fitted, still widened {shares[3:]}")


def truths(rho):
    paulis = families.PAULIS[1:]
    t = np.array([[np.trace(np.kron(a, b) @ rho).real for b in paulis] for a in paulis])
    values = np.linalg.svd(t)[1]
    return {
        "chsh": 2 * np.hypot(*values[:2]),
        "bell_fidelity": (1 + values @ [1, 1, -np.sign(np.linalg.det(t))]) / 4,
        "tangle": generator.concurrence(rho) ** 2,
    }


def paper(case):
    family, shots, seed = case
    rng = np.random.default_rng([seed, shots, *family.encode()])
    one, other, three = (FAMILIES[family](rng, n) for n in (2, 2, 3))
    first, second, third = (
        unsampled(km.Counts.from_pauli(families.measure(rng, rho, shots)), None)
        for rho in (one, other, three)
    )
    found = {name: holds(getattr(first, name)(), truth) for name, truth in truths(one).items()}
    ket = np.linalg.eigh(one)[1][:, -1]
    found["fidelity difference"] = holds(
        first.fidelity(ket) - second.fidelity(ket), (ket.conj() @ (one - other) @ ket).real
    )
    found["concurrence difference"] = holds(
        first.concurrence() - second.concurrence(),
        generator.concurrence(one) - generator.concurrence(other),
    )
    pair = np.einsum("axbcxd->abcd", three.reshape((2,) * 6)).reshape(4, 4)
    part = unsampled(third.counts.marginal([0, 2]), None)
    found["reduced entropy"] = holds(part.entropy(), generator.entropy(pair))
    verdicts = third.entanglement()
    if family in generator.SEPARABLE:
        found["no false verdict"] = not (verdicts.genuine or any(verdicts.entangled.values()))
    return found


def figures():
    for half, kinds in ("open", generator.OPEN), ("set aside", generator.SET_ASIDE):
        cases = list(itertools.product(kinds, [20, 500, 10_000], range(12)))
        results = defaultdict(lambda: defaultdict(list))
        for case, found in zip(cases, each(paper, cases), strict=True):
            for name, value in found.items():
                results[name][case[0]].append(value)
        for name, by_family in results.items():
            rates = list(map(np.mean, by_family.values()))
            print(f"{half}: {name} {np.mean(rates):.1%}, worst family {min(rates):.0%}")


def laboratories():
    for path in sorted(data("counts").glob("*/*")):
        if path.suffix in (".csv", ".json", ".txt") and not any(
            word in str(path) for word in ("ions-10", "published", "conf")
        ):
            posterior = km.estimate(km.read_counts(path, "R=H-iV"), rng=0)
            found = posterior.flaws
            share = found and f"{found}; explains {found.explained(posterior.fit):.0%}"
            print(f"{path.parent.name}/{path.name}: {posterior.fit.describe()}; {share}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=__doc__.rstrip(".\n").split(": ")[-1].split())
    for name in parser.parse_args().parts:
        globals()[name]()

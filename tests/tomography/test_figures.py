"""The figures for a paper, against closed forms and direct searches."""

import csv
import io
from functools import reduce

import numpy as np
import pytest
import reference as ref
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.stats import norm

import ketmix as km
from ketmix.tomography import functions

X, Y, Z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
BELL = np.array([1, 0, 0, 1]) / np.sqrt(2)


def estimated(rng, rho, shots=20_000, **options):
    return km.estimate(km.Counts.from_pauli(ref.pauli_counts(rng, rho, shots)), rng=0, **options)


def near(found, truth, spread):
    return abs(found.mean - truth) < 3 * found.std < 3 * spread


def turned(rng, rho):
    local = np.kron(*(ref.kraus(rng, 1, 2, 2)[0] for _ in range(2)))
    return local @ rho @ local.conj().T


def test_a_werner_state_in_other_local_bases(rng):
    rho = turned(rng, 0.9 * ref.outer(BELL) + 0.1 * np.eye(4) / 4)
    for prior in None, "bures":
        posterior = estimated(rng, rho, prior=prior)
        assert near(posterior.chsh(), 0.9 * 8**0.5, 0.02)
        assert near(posterior.bell_fidelity(), 0.925, 0.005)
        assert near(posterior.tangle(), 0.85**2, 0.02)
    axes = {
        name: np.cos(t) * Z + np.sin(t) * (np.cos(p) * X + np.sin(p) * Y)
        for name, (t, p) in zip(
            "aAbB", np.radians([*posterior.chsh_angles().values()]), strict=True
        )
    }
    operator = np.kron(axes["a"], axes["b"] + axes["B"]) + np.kron(axes["A"], axes["b"] - axes["B"])
    assert np.trace(operator @ rho).real == pytest.approx(0.9 * 8**0.5, abs=0.01)


@pytest.mark.parametrize("d", [2, 3])
def test_bell_fidelity_is_the_best_over_unitaries(rng, d):
    rho = ref.density(rng, d * d, 2)

    def lost(x):
        generator = x.reshape(d, d)
        ket = expm(generator - generator.T + 1j * (generator + generator.T)).ravel() / d**0.5
        return -(ket.conj() @ rho @ ket).real

    best = -min(minimize(lost, rng.normal(size=d * d)).fun for _ in range(8))
    (value,), (slope,) = functions.bell_fidelity(rho[None])
    assert value == pytest.approx(best, abs=1e-4) == np.trace(slope @ rho).real


def test_reduced_states_in_any_order(rng):
    rho = ref.density(rng, 8, 2)
    truth = np.einsum("axbcxd->badc", rho.reshape((2,) * 6)).reshape(4, 4)
    table = ref.pauli_counts(rng, rho, 20_000)
    bases = [reduce(np.kron, [ref.BASES[letter] for letter in setting]) for setting in table]
    rows = km.Counts.from_pauli(table).counts
    for counts in km.Counts.from_pauli(table), km.Counts.from_povms(bases, rows):
        part = km.estimate(counts, rng=0).reduced([2, 0])
        assert part.dims == (2, 2)
        assert abs(part.mean - truth).max() < 0.005
        assert abs(part.std).max() < 0.005
        assert near(part.purity(), np.trace(truth @ truth).real, 0.004)
        assert near(
            part.reduced(1).expectation("Y"), np.trace(np.kron(np.eye(2), Y) @ truth), 0.004
        )
    with pytest.raises(ValueError, match="each once"):
        part.reduced([0, 0])
    with pytest.raises(ValueError, match="reduced"):
        counts.marginal([0])


def test_differences_add_errors_in_quadrature_and_allowances_in_full():
    z = norm.ppf((np.arange(4000) + 0.5) / 4000)
    gap = km.Estimate(0.9 + 0.03 * z) - km.Estimate(0.5 + 0.04 * z)
    assert gap.interval() == pytest.approx(norm.interval(0.9, 0.4, 0.05), abs=3e-4)
    assert (gap.mean, gap.std) == pytest.approx((0.4, 0.05), abs=3e-4)
    assert (gap - 0.1).mean == pytest.approx(0.3, abs=3e-4)
    counts = km.Counts.from_pauli({"Z": [10, 10]})
    open_one, open_two = (km.estimate(counts, rng=seed).expectation("X") for seed in (0, 1))
    assert (open_one - open_two).interval() == pytest.approx((-2, 2), abs=0.01)


def test_verdicts(rng):
    ghz = ref.outer(km.sources.ghz(3))
    white = np.eye(8) / 8
    strong = estimated(rng, 0.8 * ghz + 0.2 * white, 1000)
    assert strong.entanglement().genuine
    assert near(strong.entanglement("ghz").witness, 0.825 - 0.5, 0.01)
    assert strong.entanglement([1] + [0] * 7).genuine_confidence is None
    # Entangled across every cut, and yet a mixture of products (below 3/7 of GHZ).
    weak = estimated(rng, 0.4 * ghz + 0.6 * white, 5000).entanglement("ghz")
    assert (all(weak.entangled.values()), weak.genuine) == (True, False)
    pair = estimated(rng, np.kron(ref.outer(BELL), ref.density(rng, 2)), 1000).entanglement()
    assert (pair.entangled, pair.genuine) == ({(0,): True, (1,): True, (2,): False}, False)
    assert "2 of 3 cuts" in repr(pair)
    none = estimated(rng, np.diag(np.diag(ghz)), 1000, prior="hilbert-schmidt").entanglement()
    assert "do not show" in none.headline()


def test_targets_and_observables_as_text(rng):
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import SparsePauliOp

    rho = ref.density(rng, 4)
    posterior = estimated(rng, rho, 500)
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.cx(0, 1)
    expected = posterior.fidelity(BELL).mean
    for target in "Phi+", "ghz", "XX, -YY", ["ZZ", "+XX"], "(II + XX - YY + ZZ) / 4", circuit:
        assert posterior.fidelity(target).mean == pytest.approx(expected)
    expected = posterior.expectation(np.kron(X, Y) - 0.5 * np.kron(Z, np.eye(2)) + 2 * np.eye(4))
    sums = "XY - 0.5 ZI + 2", "-.5*Z0 + X0 Y1 + 2II", {"XY": 1, "-ZI": 0.5, "II": 2}
    for observable in *sums, SparsePauliOp(["XY", "ZI", "II"], [1, -0.5, 2]):
        assert posterior.expectation(observable).mean == pytest.approx(expected.mean)
    for wrong in "XX YY", "X", "X0 X0", "Z2", "XX +", "", {"XX": 1j}:
        with pytest.raises(ValueError, match="observable"):
            posterior.expectation(wrong)
    for wrong, cause in ("XX,ZI", "commute"), ("XX", "no one state"), ("XX + ZZ", "no state"):
        with pytest.raises(ValueError, match=cause):
            posterior.fidelity(wrong)


def test_named_targets_for_qudits():
    from ketmix.measurements.named import as_target

    assert np.allclose(as_target("phi+", (3, 3)), np.eye(3).ravel() / 3**0.5)
    assert list(np.flatnonzero(as_target("w", (3, 2, 3)))) == [1, 3, 6]
    with pytest.raises(ValueError, match="two qubits"):
        as_target("psi-", (3, 3))


def test_the_matrix_as_text_and_as_bars(rng):
    names = [a + b for a in "HVDARL" for b in "HVDARL"]
    counts = km.Counts.from_projectors(names, rng.poisson(900, 36), circular="R=H-iV")
    posterior = km.estimate(counts, rng=0)
    row = list(csv.DictReader(io.StringIO(posterior.csv())))[7]
    assert (row["row"], row["column"]) == ("<HV|", "|VV>")
    assert float(row["imaginary"]) == pytest.approx(posterior.mean[1, 3].imag, abs=1e-8)
    assert float(row["real error"]) == pytest.approx(posterior.std[1, 3].real, rel=0.01)
    value, error = posterior.mean[0, 0].real, posterior.std[0, 0].real
    assert rf"\langle\mathrm{{HH}}| & {value:.4f}({error * 1e4:.0f}) &" in posterior.latex()
    real, _ = km.plot.bars(posterior).axes
    assert [label.get_text() for label in real.get_xticklabels()] == ["HH", "HV", "VH", "VV"]
    (panel,) = km.plot.residuals(posterior).axes
    assert [label.get_text() for label in panel.get_xticklabels()] == names


def test_a_polarised_target_and_one_level_throughout(rng):
    rho = ref.density(rng, 4)
    posterior = km.estimate(km.Counts.from_pauli(ref.pauli_counts(rng, rho, 500)), rng=0)
    assert posterior.fidelity("VA").mean == pytest.approx(
        posterior.fidelity([0, 0, 0.5**0.5, -(0.5**0.5)]).mean
    )
    assert "(90%" not in str(km.summarize(posterior, level=0.99))

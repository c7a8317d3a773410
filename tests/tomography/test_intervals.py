"""Each step of the interval method, against closed forms and simulated truth."""

from functools import partial, reduce

import numpy as np
import pytest
import reference as ref
from qiskit import quantum_info as qi
from scipy import optimize, stats

import ketmix as km
from ketmix.tomography import functions

PAULIS = {name: qi.Pauli(name).to_matrix() for name in "IXYZ"}
BELL = np.array([1, 0, 0, 1]) / np.sqrt(2)


def unsampled(counts):
    """The intervals need no draws."""
    counts = km.Counts.from_pauli(counts) if isinstance(counts, dict) else counts
    return km.Posterior(counts, None, None, None, None, None, 1.0, False)


def runs(rng, rho, shots, count, settings=None):
    return (unsampled(ref.pauli_counts(rng, rho, shots, settings)) for _ in range(count))


def ends(estimates):
    return np.transpose([estimate.interval() for estimate in estimates])


def dephased(d, coherence=0.0):
    rho = np.zeros((d, d), complex)
    rho[0, 0] = rho[-1, -1] = 0.5
    rho[0, -1], rho[-1, 0] = 1j * coherence, -1j * coherence
    return rho


@pytest.mark.parametrize("name", ["purity", "entropy", "concurrence", "negativity", "fidelity"])
def test_values_and_gradients(rng, name):
    rho, other = 0.3 * ref.density(rng, 4) + 0.7 * ref.density(rng, 4, 1), ref.density(rng, 4, 3)
    values, vectors = np.linalg.eigh(other)
    ours, theirs = {
        "purity": (functions.purity, lambda x: qi.purity(x).real),
        "entropy": (functions.entropy, qi.entropy),
        "concurrence": (functions.concurrence, qi.concurrence),
        "negativity": (
            partial(functions.negativity, (2, 2), (0,)),
            lambda x: qi.negativity(x, [0]),
        ),
        "fidelity": (
            partial(functions.fidelity, (vectors * values.clip(0) ** 0.5).T[1:]),
            lambda x: qi.state_fidelity(x, other),
        ),
    }[name]
    step = ref.density(rng, 4) - rho
    slope = np.diff([theirs(qi.DensityMatrix(rho + t * step)) for t in (-1e-4, 1e-4)])[0] / 2e-4
    for found in ours(rho[None]), functions.numeric(lambda x: ours(x)[0], rho[None]):
        assert found[0][0] == pytest.approx(theirs(qi.DensityMatrix(rho)))
        assert np.vdot(found[1][0], step).real == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize("errors", [0, 1, 4, 40])
def test_a_population_gets_jeffreys_interval(errors):
    found = unsampled({"Z": [400 - errors, errors], "X": [200, 200], "Y": [200, 200]})
    low, high = stats.beta(errors + 0.5, 400.5 - errors).interval(0.9)
    expected = pytest.approx((low * (errors > 0), high), abs=0.05 * (high - low))
    assert found.fidelity([0, 1]).interval() == expected


def test_no_entanglement_that_is_not_there(rng):
    low, high = ends(p.negativity() for p in runs(rng, dephased(8), 1000, 150))
    assert (low > 0).mean() <= 0.07
    assert high.max() < 0.12


def test_no_false_violation_through_apply(rng):
    pairs = np.array([[np.kron(PAULIS[a], PAULIS[b]) for b in "XYZ"] for a in "XYZ"])

    def chsh(rho):
        return 2 * np.linalg.norm(np.linalg.svdvals(np.einsum("ijab,ba->ij", pairs, rho).real)[:2])

    werner = 0.5**0.5 * ref.outer(BELL) + (1 - 0.5**0.5) * np.eye(4) / 4
    low, high = ends(p.apply(chsh, (0, 8**0.5)) for p in runs(rng, werner, 1000, 60))
    assert (low > 2).mean() <= 0.07
    assert (high < 2).mean() <= 0.07
    perfect = next(runs(rng, ref.outer(BELL), 100, 1))
    assert perfect.apply(chsh, (0, 8**0.5)).interval()[1] == 8**0.5


def test_weak_entanglement_is_found(rng):
    low, _ = ends(p.negativity() for p in runs(rng, dephased(16, 0.05), 500, 40))
    assert (low > 0).mean() >= 0.8


def test_a_held_out_score_pays_for_the_shots_that_chose(rng):
    """Far from any kink both scores agree, and the wider has three quarters of the shots."""
    (found,) = runs(rng, 0.8 * ref.outer(BELL) + 0.05 * np.eye(4), 10**5, 1)
    assert found.negativity().std / found.fidelity(BELL).std == pytest.approx((4 / 3) ** 0.5, 0.03)


def test_noise_in_the_small_eigenvalues_does_not_choose_the_tangent(rng):
    ghz = ref.outer(km.sources.ghz(4))
    rho = 0.8 * ghz + 0.2 * np.eye(16) / 16
    truth = qi.entropy(qi.DensityMatrix(rho))
    assert ends(p.entropy() for p in runs(rng, rho, 500, 5))[1].mean() < truth + 0.15


def test_an_eigenvalue_below_the_noise_is_allowed_for(rng):
    first, second = ref.kets(rng, 2, 16)
    rho = 0.95 * ref.outer(first) + 0.05 * ref.outer(second)
    low, high = ends(p.entropy() for p in runs(rng, rho, 200, 30))
    truth = qi.entropy(qi.DensityMatrix(rho))
    assert ((low <= truth) & (truth <= high)).sum() >= 25


def test_purity_is_unbiased_where_noise_is_most_of_the_estimate(rng):
    rho = ref.density(rng, 8)
    found = [p.purity() for p in runs(rng, rho, 20, 100)]
    centres, truth = [f.samples.mean() for f in found], np.vdot(rho, rho).real
    assert np.mean(centres) == pytest.approx(truth, abs=3 * np.std(centres) / 10)


def test_intervals_cover_under_local_noise(rng):
    single = np.sqrt([0.97, 0.01, 0.01, 0.01])[:, None, None] * np.array(list(PAULIS.values()))
    channel, hits = reduce(np.kron, [single] * 3), 0
    for ket in ref.kets(rng, 300, 8):
        rho = ref.apply(channel, ref.outer(ket))
        low, high = next(runs(rng, rho, 30, 1)).fidelity(ket).interval()
        hits += low <= (ket.conj() @ rho @ ket).real <= high
    assert 258 <= hits <= 285


def test_populations_alone_leave_the_purity_open():
    posterior = km.estimate(km.Counts.from_pauli({"ZZ": [52, 0, 0, 48]}), rng=0)
    assert posterior.purity().interval() == pytest.approx((0.48, 1), abs=0.03)
    assert posterior.expectation("ZZ").fixed
    assert posterior.std[0, 3].real > 0.25
    summary = km.summarize(posterior)
    assert "do not fix the purity, entropy, concurrence, tangle" in repr(summary)
    assert summary.figures["prior"] in ("bures", "bootstrap")


def test_the_ends_are_those_of_the_states_that_fit(rng):
    rho, (ket,) = ref.density(rng, 4, 2), ref.kets(rng, 1, 4)
    settings = ["XX", "XY", "YZ", "ZX", "ZZ"]
    vectors = np.hstack([np.kron(ref.BASES[a], ref.BASES[b]) for a, b in settings])

    def chances(state):
        return np.einsum("ax,ab,bx->x", vectors.conj(), state, vectors).real

    def extreme(sign):
        """The dual of the semidefinite program, with its least eigenvalue softened."""

        def loss(y, softness):
            matrix = sign * ref.outer(ket) - (vectors * y) @ vectors.conj().T
            values = np.linalg.eigvalsh(matrix)
            return softness * np.logaddexp.reduce(-values / softness) - y @ chances(rho)

        y = np.zeros(20)
        for softness in 1e-2, 1e-3, 1e-4:
            y = (found := optimize.minimize(loss, y, (softness,))).x
        return -sign * found.fun

    table = dict(zip(settings, 1e6 * chances(rho).reshape(5, 4), strict=True))
    posterior = km.estimate(km.Counts.from_pauli(table), km.Ensemble([rho]))
    assert "incomplete" in repr(posterior)
    found = unsampled(table).fidelity(ket)
    assert not found.fixed
    assert found.interval() == pytest.approx((extreme(1), extreme(-1)), abs=0.01)


def test_populations_and_parity_give_the_hand_formula(rng):
    n, shots, ghz = 3, 1000, km.sources.ghz(3)
    rho = 0.8 * ref.outer(ghz) + 0.2 * np.eye(8) / 8
    bases = {"Z": np.eye(2)} | {
        str(k): np.diag([1, np.exp(1j * np.pi * k / n)]) @ ref.BASES["X"] for k in range(n)
    }
    table = {}
    for name, basis in bases.items():
        whole = reduce(np.kron, [basis] * n)
        table[name * n] = rng.multinomial(shots, np.diag(whole.conj().T @ rho @ whole).real)
    signs = np.array([(-1) ** x.bit_count() for x in range(8)])
    ends_seen = table["ZZZ"][[0, -1]].sum() / shots
    parities = np.array([(-1) ** k * signs @ table[str(k) * n] / shots for k in range(n)])
    variance = (ends_seen * (1 - ends_seen) + (1 - parities**2).sum() / n**2) / shots / 4
    found = unsampled(km.Counts.from_bases(table, bases)).fidelity(ghz)
    assert found.fixed
    assert found.mean == pytest.approx((ends_seen + parities.mean()) / 2, abs=0.3 * found.std)
    assert found.std == pytest.approx(variance**0.5, rel=0.03)


def test_a_state_of_low_rank_is_among_those_that_fit(rng):
    rho = ref.density(rng, 8, 2)
    settings = list(ref.pauli_counts(rng, rho, 1))[::2]
    low, high = ends(p.entropy() for p in runs(rng, rho, 20, 10, settings))
    truth = qi.entropy(qi.DensityMatrix(rho))
    assert ((low <= truth) & (truth <= high)).sum() >= 9


@pytest.mark.parametrize("shape", ["each", "joint"])
def test_a_calibration_brings_its_own_noise(rng, shape):
    """With exact counts, the error is the scatter of the estimate over calibrations."""
    rho = 0.5 * ref.density(rng, 4) + 0.5 * ref.outer(BELL)
    confusion = np.array([[[0.95, 0.12], [0.05, 0.88]], [[0.9, 0.04], [0.1, 0.96]]])
    counts = km.Counts.from_pauli(ref.pauli_counts(rng, rho, 10**7, confusion=confusion))
    matrices = confusion if shape == "each" else np.kron(*confusion)
    found = [
        unsampled(counts.with_readout_calibration(rng.multinomial(500, matrices.mT).mT))
        for _ in range(150)
    ]
    means, spreads = np.transpose([(f.mean, f.std) for f in (p.fidelity(BELL) for p in found)])
    assert spreads.mean() == pytest.approx(means.std(), rel=0.15)
    errors = found[0]._intervals.element_errors(found[0]._intervals.model.reference)
    assert errors[0, 3].real == pytest.approx(found[0].element(0, 3)[0].std, rel=0.15)


def test_a_calibrations_noise_is_no_misfit(rng):
    confusion = np.array([[0.9, 0.1], [0.1, 0.9]])
    table = ref.pauli_counts(rng, ref.outer(BELL), 10**5, confusion=[confusion] * 2)
    counts = km.Counts.from_pauli(table).with_readout_calibration([[455, 45], [45, 455]])
    assert km.estimate(counts, km.Ensemble([BELL])).widening == 1


def test_std_covers_the_populations(rng):
    hits = []
    for _ in range(12):
        posterior = km.estimate(km.Counts.from_pauli(ref.pauli_counts(rng, dephased(4), 20)), rng=0)
        hits.append(np.diag(abs(posterior.mean - dephased(4)) <= 1.645 * posterior.std.real))
    assert np.mean(hits) >= 0.86


def test_with_nothing_to_test_the_fit_says_so(rng):
    def fit(letters):
        names = [a + b for a in letters for b in letters]
        counts = km.Counts.from_projectors(names, rng.poisson(1000, len(names)), circular="R=H+iV")
        return km.estimate(counts, km.Ensemble([np.eye(4) / 4]))

    assert fit("HVDR").fit.p_value is None
    assert "No test of fit is possible" in repr(fit("HVDR"))
    assert fit("HVDA").fit.p_value > 0.01


def test_a_finite_prior_says_that_it_was_widened():
    counts = km.Counts.from_pauli({"X": [1000, 0], "Y": [900, 100], "Z": [1000, 0]})
    posterior = km.estimate(counts, km.sources.random_states("bures", 2, 100, 0))
    assert f"{posterior.widening:.2f} times larger" in repr(posterior)


def test_the_seed_moves_no_figure_and_the_prior_is_saved(rng, tmp_path):
    counts = km.Counts.from_pauli(ref.pauli_counts(rng, ref.density(rng, 4, 2), 200))
    first, second = (km.estimate(counts, rng=seed) for seed in (1, 2))
    assert first.entropy().interval() == second.entropy().interval()
    assert (abs((first.mean - second.mean).real) < first.std.real / 4).all()
    km.save(first, tmp_path / "p.npz")
    prior = km.load(tmp_path / "p.npz").prior
    assert np.array_equal(prior.basis, second.prior.basis)
    assert np.array_equal(prior.variances, second.prior.variances)


def test_a_few_shots_prove_little():
    assert unsampled({name: [1, 1] for name in "XYZ"}).entropy().interval()[0] < 0.2


def test_the_concurrence_reaches_its_cusp(rng):
    """With no weight on |11>, noise there lowers the concurrence by its square root."""
    rho = 0.8 * ref.outer([0, 0.6, 0.8j, 0]) + np.diag([0.2, 0, 0, 0])
    _, high = ends(p.concurrence() for p in runs(rng, rho, 10_000, 20))
    assert (high >= 0.8 * 0.96).sum() >= 16


def test_an_open_figure_reaches_its_limit():
    """A Bell state fits these counts exactly."""
    concurrence = unsampled({"ZZ": [5000, 0, 0, 5000], "XZ": [2500] * 4}).concurrence()
    assert concurrence.interval() == (0, 1)
    samples = np.linspace(0.3, 1.0, 101)
    assert km.Estimate(samples, None, (0, 1), False).interval() == pytest.approx((0.335, 1))
    assert km.Estimate(1 - samples, None, (0, 1), False).interval() == pytest.approx((0, 0.665))
    assert km.Estimate(1 - samples, None, (0, 1)).interval() == pytest.approx((0.035, 0.665))


def test_a_fit_that_falls_short_says_so(rng, monkeypatch):
    monkeypatch.setattr("ketmix.tomography.maximum.MAX_STEPS", 10)
    with pytest.warns(km.ConvergenceWarning, match="still rising"):
        km.maximum_likelihood(km.Counts.from_pauli(ref.pauli_counts(rng, ref.density(rng, 8), 99)))


def test_negativity_of_a_qubit_and_a_qutrit(rng):
    rho = ref.density(rng, 6, 2)
    expected = qi.negativity(qi.DensityMatrix(rho, dims=(3, 2)), [0])
    assert functions.negativity((2, 3), (1,), rho[None])[0][0] == pytest.approx(expected)


@pytest.mark.parametrize("seed", [6, 11, 13, 22])
def test_the_far_end_is_not_trapped_at_a_pure_state_that_does_not_fit(seed):
    rng = np.random.default_rng(seed)
    rho = 0.97 * ref.outer(ref.kets(rng, 1, 4)[0]) + 0.03 * np.eye(4) / 4
    (posterior,) = runs(rng, rho, 10**4, 1, ["ZZ", "ZX", "XZ", "XX"])
    assert posterior.purity().interval(0.99)[1] > np.vdot(rho, rho).real
    assert posterior.entropy().interval(0.99)[0] < qi.entropy(rho)
    assert posterior.concurrence().interval(0.99)[1] > qi.concurrence(rho)


def test_a_mixed_target_allows_for_few_hidden_eigenvalues(rng):
    kets = ref.kraus(rng, 1, 64, 4)[0].T
    rho = np.tensordot([0.955, 0.015, 0.015, 0.015], [ref.outer(ket) for ket in kets], 1)
    target = 0.5 * ref.outer(kets[0]) + 0.5 * np.eye(64) / 64
    lows = [posterior.fidelity(target).core[0] for posterior in runs(rng, rho, 500, 4)]
    assert np.mean(lows) < qi.state_fidelity(rho, target) + 0.015

import arviz_stats.base
import numpy as np
import pytest
import reference as ref
from qiskit import quantum_info as qi
from scipy import optimize, stats

import ketmix as km
from ketmix.core.arrays import Device
from ketmix.numerics.diagnostics import diagnose
from ketmix.tomography.grid import Grid
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.priors import densities
from ketmix.tomography.sampling import sampler
from ketmix.tomography.sampling.chart import Chart


def noisy(rng, d, share=0.1):
    (ket,) = ref.kets(rng, 1, d)
    return ket, (1 - share) * ref.outer(ket) + share * ref.density(rng, d)


def near(estimate, truth, sigmas=4):
    return abs(estimate.mean - truth) < sigmas * estimate.std


def test_maximum_likelihood_matches_a_general_optimiser(rng):
    table = ref.pauli_counts(rng, noisy(rng, 4)[1], 60)
    vectors = np.hstack([np.kron(ref.BASES[a], ref.BASES[b]) for a, b in table])
    seen = np.array([row.get(f"{x:02b}", 0) for row in table.values() for x in range(4)])

    def cost(rho):
        return -seen @ np.log(np.einsum("ax,ab,bx->x", vectors.conj(), rho, vectors).real)

    def state(x):
        factor = x.view(complex).reshape(4, 4)
        return factor @ factor.conj().T / (x @ x)

    found = optimize.minimize(lambda x: cost(state(x)), rng.normal(size=32))
    ours = km.maximum_likelihood(km.Counts.from_pauli(table))
    assert cost(ours) < found.fun + 1e-6
    assert np.allclose(ours, state(found.x), atol=2e-3)


@pytest.mark.parametrize("name", ["adaptive", *densities.NAMED])
def test_energy_gradient_matches_finite_differences(rng, name):
    labels = [a + b for a in "HVDR" for b in "HVAL"]
    counts = km.Counts.from_projectors(
        labels, rng.poisson(30, 16), rng.uniform(1, 2, 16), 1, 2, "R=H+iV"
    )
    adaptive = name == "adaptive"
    prior = (
        densities.Adaptive(np.array([1, 2, 0.7, 0.3]), np.array([2.0]), Device())
        if adaptive
        else densities.NAMED[name](4)
    )
    follow = np.array([0, 0.3, 0.6, 1])[: len(prior.powers)] * adaptive
    chart = Chart(
        Likelihood(Grid.of(counts), Device()), prior, ref.kraus(rng, 1, 4, 4)[0], follow
    ).energy
    point, step = 0.3 * rng.normal(size=(1, chart.size)), 1e-6 * np.eye(chart.size)
    slopes = (chart(point + step)[0] - chart(point - step)[0]) / 2e-6
    assert np.allclose(chart(point)[1][0], slopes, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(("prior", "power"), [("haar", 0), ("bures", 0.5), ("hilbert-schmidt", 1)])
def test_one_basis_on_a_qubit_has_a_closed_form(prior, power):
    """Under these priors the population is Beta(1 + power, 1 + power)."""
    posterior = km.estimate(km.Counts.from_pauli({"Z": {"0": 7, "1": 2}}), prior, rng=1)
    exact, found = stats.beta(8 + power, 3 + power), posterior.fidelity([1, 0])
    assert found.mean == pytest.approx(exact.mean(), abs=0.02)
    assert found.interval(0.8) == pytest.approx(exact.interval(0.8), abs=0.04)


@pytest.mark.parametrize("kind", densities.NAMED)
def test_the_sampler_agrees_with_importance_sampling(rng, kind):
    ket, rho = noisy(rng, 4)
    counts = km.Counts.from_pauli(ref.pauli_counts(rng, rho, 3))
    sampled = km.estimate(counts, kind, rng=0)
    weighed = km.estimate(counts, km.sources.random_states(kind, 4, 200_000, rng))
    assert np.allclose(sampled.mean, weighed.mean, atol=0.025)
    assert sampled.purity().mean == pytest.approx(weighed.purity().mean, abs=0.02)
    assert sampled.fidelity(ket).std == pytest.approx(weighed.fidelity(ket).std, rel=0.15)


def test_a_finite_prior_follows_bayes_rule():
    prior = km.Ensemble([[1, 0], [0.6, 0.8j], [0, 1]], [0.2, 0.5, 0.3])
    posterior = km.estimate(km.Counts.from_pauli({"Z": {"0": 2}, "Y": {"0": 1}}), prior)
    weights = np.array([0.2 * 0.5, 0.5 * 0.36**2 * 0.98])
    assert posterior.weights == pytest.approx(weights / weights.sum())
    with pytest.raises(ValueError, match="rules out"):
        km.estimate(km.Counts.from_pauli({"Z": {"1": 2}}), km.Ensemble([[1, 0]]))


def test_every_figure_is_near_the_truth(rng):
    ket, rho = noisy(rng, 4, 0.3)
    posterior = km.estimate(km.Counts.from_pauli(ref.pauli_counts(rng, rho, 5000)), rng=0)
    state, other = qi.DensityMatrix(rho), ref.density(rng, 4)
    assert posterior.converged
    assert posterior.widening == 1
    assert near(posterior.fidelity(ket), qi.state_fidelity(state, ket))
    assert near(posterior.fidelity(other), qi.state_fidelity(state, other))
    assert near(posterior.purity(), state.purity().real)
    assert near(posterior.entropy(), qi.entropy(state))
    assert near(posterior.concurrence(), qi.concurrence(state))
    assert near(posterior.negativity(), qi.negativity(state, [0]))
    assert near(posterior.expectation("XY"), state.expectation_value(qi.Pauli("XY")).real)
    assert near(posterior.apply(lambda x: abs(x[0, 3])), abs(rho[0, 3]))
    real, imaginary = posterior.element(0, 1)
    assert near(real, rho[0, 1].real)
    assert near(imaginary, rho[0, 1].imag)
    assert posterior.std[0, 1].imag == pytest.approx(imaginary.std, rel=0.2)
    assert posterior.fidelity(ket).std < 0.01


def test_a_users_function_is_corrected_as_a_built_in_one_is(rng):
    ket, rho = noisy(rng, 8, 0.2)
    posterior = km.estimate(km.Counts.from_pauli(ref.pauli_counts(rng, rho, 200)), rng=0)
    built_in, own = posterior.fidelity(ket), posterior.apply(lambda state: ket.conj() @ state @ ket)
    assert (own.mean, own.std) == pytest.approx((built_in.mean, built_in.std), abs=1e-5)
    chance = posterior.apply(lambda state: float((ket.conj() @ state @ ket).real > 0.8))
    assert set(chance.samples) == {0, 1}


def test_fidelity_with_a_mixed_target_is_not_pulled_down(rng):
    rho = ref.density(rng, 8)
    found = km.estimate(km.Counts.from_pauli(ref.pauli_counts(rng, rho, 500)), rng=0).fidelity(rho)
    assert near(found, 1, 2.5)


@pytest.mark.parametrize("error", [[[0, 1], [0, 0]], [[1, 0], [0, -1]]], ids=["decay", "dephasing"])
def test_the_mean_state_learns_local_errors(rng, error):
    (ket,) = ref.kets(rng, 1, 16)
    jumps = [np.kron(np.kron(np.eye(2**site), error), np.eye(8 >> site)) for site in range(4)]
    rho = ref.outer(ket) + 0.03 * ref.apply(jumps, ref.outer(ket))
    rho /= rho.trace()
    counts = km.Counts.from_pauli(ref.pauli_counts(rng, rho, 1000))
    assert 1 - km.fidelity(km.estimate(counts, rng=0).mean, rho) < 0.6 * (
        1 - km.fidelity(km.maximum_likelihood(counts), rho)
    )


def test_a_pure_state_is_inside_its_interval(rng):
    ghz = km.sources.ghz(3)
    found = km.estimate(
        km.Counts.from_pauli(ref.pauli_counts(rng, ref.outer(ghz), 500)), rng=0
    ).fidelity(ghz)
    assert 0.997 < found.mean < 1
    assert found.interval()[1] == 1


def test_readout_error_enters_the_likelihood(rng):
    ket, rho = noisy(rng, 4, 0.05)
    confusion = [np.array([[0.97, 0.12], [0.03, 0.88]]), np.array([[0.9, 0.02], [0.1, 0.98]])]
    counts = km.Counts.from_pauli(ref.pauli_counts(rng, rho, 4000, confusion=confusion))
    truth = (ket.conj() @ rho @ ket).real
    assert not near(km.estimate(counts, rng=0).fidelity(ket), truth)
    assert near(km.estimate(counts.with_readout_error(confusion), rng=0).fidelity(ket), truth)
    each, joint = (
        km.maximum_likelihood(counts.with_readout_error(c))
        for c in (confusion, np.kron(*confusion))
    )
    assert np.allclose(each, joint, atol=1e-4)


def test_poisson_counts_with_times_efficiencies_and_accidentals(rng):
    rho, kets = noisy(rng, 3, 0.3)[1], ref.kets(rng, 20, 3)
    times, efficiencies, accidentals = (
        rng.uniform(0.5, 2, 20),
        rng.uniform(0.3, 1, 20),
        rng.uniform(0, 3e4, 20),
    )
    means = 1e6 * times * efficiencies * np.einsum("xa,ab,xb->x", kets.conj(), rho, kets).real
    counts = km.Counts.from_projectors(
        kets, rng.poisson(means + accidentals), times, efficiencies, accidentals
    )
    assert np.allclose(km.estimate(counts, rng=0).mean, rho, atol=4e-3)


@pytest.mark.parametrize("shared", [True, False])
def test_product_bases_on_a_qubit_and_a_qutrit(rng, shared):
    rho, count = noisy(rng, 6, 0.2)[1], 5 if shared else 16
    bases = {f"{d}-{i}": ref.kraus(rng, 1, d, d)[0] for d in (2, 3) for i in range(count)}
    table = {}
    for i, j in np.ndindex(5, 5) if shared else zip(range(16), range(16), strict=True):
        basis = np.kron(bases[f"2-{i}"], bases[f"3-{j}"])
        table[f"2-{i}", f"3-{j}"] = 1e6 * np.diag(basis.conj().T @ rho @ basis).real
    counts = km.Counts.from_bases(table, bases)
    assert counts.dims == (2, 3)
    assert np.allclose(km.maximum_likelihood(counts), rho, atol=1e-4)


def test_any_povm(rng):
    rho, operators = ref.density(rng, 3), ref.kraus(rng, 12, 2, 3)
    povm = operators.conj().mT @ operators
    counts = km.Counts.from_povms([povm], [1e6 * np.einsum("xab,ba->x", povm, rho).real])
    assert np.allclose(km.maximum_likelihood(counts), rho, atol=1e-4)


def test_many_counts_in_one_setting_get_independent_draws():
    posterior = km.estimate(km.Counts.from_pauli({"Y": [7 * 10**5, 3 * 10**5]}), rng=0)
    x, y, z = np.einsum(
        "pab,sba->ps", [[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]], posterior.states
    ).real
    assert (posterior.prior.name, posterior.converged) == ("bootstrap", True)
    assert (y.mean(), y.std()) == pytest.approx((0.4, (0.84 / 1e6) ** 0.5), rel=0.12)
    assert abs(y.mean() - 0.4) < 2e-4
    assert min(x.std(), z.std()) > 0.35 > 4 * max(abs(x.mean()), abs(z.mean()))


def test_incomplete_data_gives_wide_intervals(rng):
    ghz = km.sources.ghz(2)
    posterior = km.estimate(
        km.Counts.from_pauli(ref.pauli_counts(rng, ref.outer(ghz), 500, ["ZZ"])), rng=0
    )
    low, high = posterior.fidelity(ghz).interval()
    assert low < 0.1 < 0.9 < high
    assert posterior.expectation("ZZ").interval()[0] > 0.97
    assert "incomplete" in repr(posterior)


def test_drift_widens_the_intervals(rng):
    ket, rho = noisy(rng, 4, 0.5)
    table = {}
    for setting in ref.pauli_counts(rng, rho, 1):
        table |= ref.pauli_counts(rng, 0.9 * rho + 0.1 * ref.density(rng, 4), 50_000, [setting])
    wide, plain = (km.estimate(km.Counts.from_pauli(table), rng=0, widen=w) for w in (True, False))
    assert wide.fit.p_value < 1e-6
    assert wide.fit.expected == pytest.approx(12, rel=0.2)
    ratio = wide.fidelity(ket).std / plain.fidelity(ket).std
    assert ratio == pytest.approx(np.sqrt(wide.fit.deviance / wide.fit.expected), rel=0.01)


def test_a_run_that_falls_short_says_so(rng, monkeypatch):
    monkeypatch.setattr(sampler, "MAX_GRADIENTS", 1)
    monkeypatch.setattr(sampler, "R_HAT", 0.5)
    with pytest.warns(km.ConvergenceWarning):
        posterior = km.estimate(
            km.Counts.from_pauli(ref.pauli_counts(rng, np.eye(2) / 2, 9)), "bures", rng=0
        )
    assert not posterior.converged
    assert repr(posterior).startswith("NOT CONVERGED")


def test_diagnostics_match_arviz(rng):
    draws = rng.normal(size=(4, 600))
    for step in range(1, 600):
        draws[:, step] += 0.8 * draws[:, step - 1]
    draws[0] += 0.3
    r_hat, effective = diagnose(draws[None])
    assert r_hat[0] == pytest.approx(arviz_stats.base.array_stats.rhat(draws), abs=1e-4)
    assert effective[0] == pytest.approx(arviz_stats.base.array_stats.ess(draws), rel=0.05)


def test_an_estimate_near_a_limit_stays_physical():
    figure = km.Estimate(stats.norm(0.99, 0.02).ppf(np.linspace(0, 1, 20_001)[1:-1]), None, (0, 1))
    density = stats.norm(0.99, 0.02)
    assert figure.mean == pytest.approx(0.99, abs=1e-4)
    assert figure.interval(0.9) == pytest.approx((density.ppf(0.05), 1), abs=1e-4)
    past = km.Estimate(figure.samples + 0.03, None, (0, 1))
    assert past.mean == 1
    assert past.interval(0.9) == pytest.approx((density.ppf(0.05) + 0.01, 1), abs=1e-4)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"X": {"0": -1}}, "negative"),
        ({"XQ": {"00": 1}}, "unknown letter 'Q'"),
        ({"X": {"0": 1}, "XX": {"00": 1}}, "length"),
        ({"X": {"2": 1}}, "outcome"),
        ({"X": {"0": 0}}, "add up to 0"),
        ({"X" * 1001: {"0" * 1001: 1}}, "limit is 1000"),
        ({}, "no settings"),
    ],
)
def test_bad_counts_name_the_cause(table, cause):
    with pytest.raises(ValueError, match=cause):
        km.Counts.from_pauli(table)

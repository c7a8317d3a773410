"""The estimation paper's results, and independent values for its figures."""

import itertools
from math import comb

import numpy as np
import pytest
import reference as ref
from qiskit import quantum_info as qi
from scipy import linalg, optimize

import ketmix as km


def agrees(study, value, error=0.0):
    return abs(study.mean - value) < 4 * np.hypot(study.stderr, error) + 3e-4


@pytest.mark.parametrize(
    ("kind", "d", "values"),
    [
        ("haar", 2, [(0.5558, 5), (0.7986, 37), (0.9790, 2)]),
        ("haar", 16, [(0.0658, 1), (0.1072, 9), (1.0, 0)]),
        ("hilbert-schmidt", 2, [(0.8071, 8), (0.8859, 9), (0.9780, 2)]),
        ("hilbert-schmidt", 16, [(0.7219, 1), (0.7226, 1), (0.7289, 3)]),
        ("mixed-rank", 2, [(0.7287, 16), (0.8276, 15), (0.9751, 8)]),
        ("mixed-rank", 16, [(0.4777, 19), (0.4770, 22), (0.687, 160)]),
    ],
)
def test_figures_1_to_3(kind, d, values):
    prior = km.sources.random_states(kind, d, 100_000, rng=1)
    for shots, (value, error) in zip((1, 10, 100), values, strict=True):
        study = km.average_fidelity(prior, shots=shots, experiments=48 if d > 2 else 160, rng=2)
        assert agrees(study, value, error * 1e-4), (shots, study)


@pytest.mark.parametrize("d", [2, 3, 5])
def test_lemmas_1_and_2_and_the_collective_limit(d):
    def study(shots, **options):
        return km.average_fidelity("haar", dim=d, shots=shots, experiments=32, rng=0, **options)

    assert agrees(study(1), (d + 3) / (d + 1) ** 2)
    assert agrees(study(1, measurement=np.eye(d)), km.limits.lemma_2(d))
    assert agrees(study(1, estimator="optimal"), 2 / (d + 1), 1e-3)
    assert km.limits.lemma_1(d, 4) == pytest.approx((d + 3) / (d + 1) ** 2 * comb(d + 3, 4) / d**4)
    mean, optimal = study(4).mean, study(4, estimator="optimal").mean
    assert km.limits.lemma_1(d, 4) < km.limits.lemma_2(d) + 0.05 < mean
    assert mean + 0.05 < optimal < 5 / (4 + d)
    assert km.limits.collective_limit(d, 4) == 5 / (4 + d)


@pytest.mark.parametrize("estimator", ["mean", "optimal"])
@pytest.mark.parametrize("shots", [2, 4])
def test_a_study_matches_a_sum_over_all_outcomes(rng, estimator, shots):
    states, weights = (
        np.array([ref.density(rng, 2) for _ in range(4)]),
        np.array([0.1, 0.2, 0.3, 0.4]),
    )
    operators = ref.kraus(rng, 3, 1, 2)
    povm, exact = operators.conj().mT @ operators, 0
    chances = np.einsum("xab,lba->xl", povm, states).real
    for outcomes in itertools.product(range(3), repeat=shots):
        posterior = km.FinitePosterior(km.Ensemble(states, weights))
        for outcome in outcomes:
            posterior.update(povm, outcome)
        joint = weights * chances[list(outcomes)].prod(axis=0)
        assert posterior.weights == pytest.approx(joint / joint.sum())
        assert posterior.predict(povm) == pytest.approx(chances @ joint / joint.sum())
        guess = posterior.mean if estimator == "mean" else posterior.optimal()
        exact += joint @ [qi.state_fidelity(guess, state) for state in states]
    assert agrees(
        km.average_fidelity(km.Ensemble(states, weights), povm, shots, 320, estimator, rng), exact
    )


def test_the_optimal_estimate_beats_a_general_optimiser(rng):
    prior = km.Ensemble([ref.density(rng, 3, rank) for rank in (1, 2, 2, 3)])

    def value(guess):
        return np.mean([km.fidelity(guess, state) for state in prior.states])

    def state(x):
        factor = x.view(complex).reshape(3, 3)
        return factor @ factor.conj().T / (x @ x)

    found = optimize.minimize(lambda x: -value(state(x)), rng.normal(size=18), tol=1e-4)
    assert value(km.FinitePosterior(prior).optimal()) > max(
        -found.fun - 1e-7, value(prior.mean) + 1e-3
    )


def test_a_million_outcomes_and_an_impossible_one():
    posterior = km.FinitePosterior([[1, 0], [0.6, 0.8], [0.8, 0.6]])
    posterior.update(np.eye(2), 0, 360_000)
    posterior.update(np.eye(2), 1, 640_000)
    assert posterior.weights == pytest.approx([0, 1, 0])
    certain = km.FinitePosterior([[1, 0]])
    with pytest.raises(ValueError, match="rules out"):
        certain.update(np.eye(2), 1)
    assert (certain.shots, certain.weights.tolist()) == (0, [1.0])
    assert km.average_fidelity(posterior.prior, "mub", 10**6, 8, rng=0).mean == pytest.approx(1)


def test_the_sampler_and_the_stand_ins_give_one_continuous_figure(monkeypatch):
    options = {"dim": 3, "shots": 12, "experiments": 8, "rng": 3}
    weighed = km.average_fidelity("bures", **options)
    monkeypatch.setattr("ketmix.planning.study.ENOUGH_STAND_INS", 10**9)
    sampled = km.average_fidelity("bures", **options)
    assert sampled.converged
    assert sampled.values == pytest.approx(weighed.values, abs=0.02)


def test_only_a_finite_prior_is_identified():
    finite = km.average_fidelity(
        km.sources.random_states("haar", 8, 1000, 0), shots=100, experiments=4, rng=0
    )
    assert finite.mean > 0.99
    assert "singled out" in repr(finite)
    assert (
        km.average_fidelity("haar", dim=8, shots=100, experiments=4, rng=0).mean < 107 / 108 - 0.05
    )


def test_the_batch_size_changes_nothing():
    prior = km.sources.random_states("bures", 3, 500, rng=0)
    first, *others = (
        km.average_fidelity(prior, shots=7, experiments=50, rng=5, batch_size=size).values
        for size in (1, 17, 1000)
    )
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(
    ("name", "d", "order"),
    [
        ("pauli-group", 4, 1),
        ("2-design", 4, 2),
        ("mub", 3, 2),
        ("mub", 9, 2),
        ("2-design", 16, 2),
        ("clifford", 2, 3),
        ("clifford", 8, 3),
        ("clifford", 3, 2),
    ],
)
def test_each_design_has_its_order_and_no_more(name, d, order):
    bases = km.design(name, d)
    vectors = np.hstack(list(bases))
    potential = (abs(vectors.conj().T @ vectors) ** (2 * order)).mean()
    assert potential == pytest.approx(1 / comb(d + order - 1, order))
    assert km.frame_potential(bases, order) == pytest.approx(1)
    assert km.frame_potential(bases, order + 1) > 1.001


def test_clifford_bases_are_those_of_qiskits_cliffords():
    bases = km.design("clifford", 4)
    for seed in range(30):
        overlaps = abs(qi.random_clifford(2, seed).to_matrix().conj().T @ bases) ** 4
        assert np.isclose(overlaps.sum(axis=(1, 2)), 4).sum() == 1


def test_figure_4_order_of_the_designs():
    prior = km.sources.random_states("hilbert-schmidt", 2, 5000, rng=0)
    pauli, two, clifford, haar = (
        km.average_fidelity(prior, name, 30, 400, rng=1)
        for name in ("pauli-group", "2-design", "clifford", "haar")
    )
    assert agrees(two, clifford.mean, clifford.stderr)
    assert pauli.mean + 0.05 < two.mean < haar.mean + 3 * haar.stderr < two.mean + 0.01


@pytest.mark.parametrize("rank", [2, 4])
def test_pretty_good_measurement_and_lemma_3(rng, rank):
    frame = ref.kraus(rng, 1, 4, rank)[0]
    states = frame @ np.array([ref.density(rng, rank, 2) for _ in range(5)]) @ frame.conj().T
    weights = rng.dirichlet(np.ones(5))
    measurement = km.pretty_good_measurement(km.Ensemble(states, weights))
    root = (
        frame
        @ linalg.inv(linalg.sqrtm(frame.conj().T @ np.tensordot(weights, states, 1) @ frame))
        @ frame.conj().T
    )
    projector, elements = frame @ frame.conj().T, measurement.elements
    assert np.allclose(elements.sum(axis=0), np.eye(4))
    assert np.allclose(
        projector @ elements @ projector, weights[:, None, None] * root @ states @ root
    )
    joint = np.einsum("xab,lba,l->xl", elements, states, weights).real
    assert measurement.success_probability == pytest.approx(joint.trace())
    assert measurement.posterior(3) == pytest.approx(joint[3] / joint[3].sum())
    assert np.allclose(measurement.naive_estimate(3), states[3])
    assert np.allclose(
        measurement.bayes_estimates()[3], np.tensordot(joint[3] / joint[3].sum(), states, 1)
    )


def test_lemma_4_bayes_is_petz_recovery(rng):
    kets, weights, labels = ref.kets(rng, 5, 3), rng.dirichlet(np.ones(5)), np.eye(5)
    prepare = km.Channel([np.outer(ket, label) for ket, label in zip(kets, labels, strict=True)])
    recover = km.petz_recovery(prepare, np.diag(weights))
    measurement = km.pretty_good_measurement(km.Ensemble(kets, weights))
    for outcome, ket in enumerate(kets):
        assert np.allclose(prepare(recover(ket)), measurement.bayes_estimate(outcome))


@pytest.mark.parametrize(("count", "rank"), [(3, 3), (1, 2)])
def test_petz_recovery_restores_its_state(rng, count, rank):
    operators, state = ref.kraus(rng, count, 4, 3), ref.density(rng, 3, rank)
    recover = km.petz_recovery(km.Channel(operators), state)
    assert ref.is_channel(recover.kraus)
    assert np.allclose(recover(ref.apply(operators, state)), state)


def test_the_measurement_of_many_states_needs_no_square_matrix():
    prior = km.sources.random_states("haar", 4, 100_000, rng=0)
    measurement = km.pretty_good_measurement(prior)
    assert measurement.success_probability == pytest.approx(4e-5, rel=1e-3)
    assert np.allclose(
        measurement.bayes_estimate(7), (np.eye(4) + ref.outer(prior.states[7])) / 5, atol=0.01
    )
    assert agrees(km.average_fidelity(prior, "pgm", 1, 16, rng=0), 7 / 25)

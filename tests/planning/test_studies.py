"""Adaptive and SIC measurements, the maximum-likelihood estimator, and the plot of infidelity."""

import itertools
from math import comb

import numpy as np
import pytest
import reference as ref
from qiskit import quantum_info as qi
from typer.testing import CliRunner

import ketmix as km
from ketmix.cli import app
from ketmix.core import metrics
from ketmix.core.arrays import Device
from ketmix.measurements.sic import sic_povm
from ketmix.planning import adaptive
from ketmix.planning.particles import Particles
from ketmix.planning.schemes import Record


def agrees(study, value):
    return abs(study.mean - value) < 4 * study.stderr + 1e-5


@pytest.mark.parametrize("d", [2, 8])
def test_adaptive_copies_of_two_kets_match_the_joint_helstrom_measurement(rng, d):
    kets = ref.kets(rng, 2, d)
    kets[1] += 2 * kets[0]
    kets[1] /= np.linalg.norm(kets[1])
    overlap = abs(np.vdot(*kets)) ** 2
    # The error q has q (1 - q) = overlap^N / 4, and the mean's purity is 1 - 2 q (1 - q) (1 - it).
    study = km.average_fidelity(kets, "adaptive", 6, 4, rng=0)
    assert study.values == pytest.approx(1 - overlap**6 * (1 - overlap) / 2, abs=1e-5)


def test_two_adaptive_copies_of_a_qubit_are_measured_along_perpendicular_axes():
    study = km.average_fidelity("haar", "adaptive", 2, 16, "optimal", rng=0, dim=2)
    assert study.values == pytest.approx((3 + 2**0.5) / 6, abs=0.004)
    assert study.mean < km.limits.collective_limit(2, 2)


@pytest.mark.parametrize(
    ("kind", "d", "estimator", "constant"),
    [("bures", 2, "mean", 9 / 4), ("haar", 3, "optimal", 2)],
)
def test_a_million_adaptive_copies_reach_the_gill_massar_bound(kind, d, estimator, constant):
    """N (1 - F) is (d + 1)^2 (d - 1) / 4 for mixed states, and d - 1 for pure ones."""
    study = km.average_fidelity(kind, "adaptive", 10**6, 3, estimator, rng=0, dim=d)
    assert study.converged
    assert 1e6 * (1 - study.values) == pytest.approx(1.05 * constant, rel=0.15)


def test_adaptive_bases_for_kets_still_serve_an_estimator_that_ignores_the_prior():
    """Were the purity left unmeasured, the infidelity would stay near 0.01."""
    assert km.average_fidelity("haar", "adaptive", 10**6, 2, "mle", rng=0, dim=2).mean > 1 - 1e-4


def test_adaptive_bases_tell_a_few_mixed_states_apart_sooner():
    prior = km.sources.random_states("bures", 4, 10, rng=0)
    fixed, chosen = (km.average_fidelity(prior, m, 10, 32, rng=0) for m in ("haar", "adaptive"))
    assert 1 - chosen.mean < 0.7 * (1 - fixed.mean)


@pytest.mark.parametrize("kind", ["haar", "bures"])
def test_adaptive_bases_depend_on_the_truth_only_through_the_outcomes(monkeypatch, kind):
    """The outcomes come from one fixed state, while the truth that the study drew is changed."""
    prior, outcomes, runs = km.sources.random_states(kind, 2, 400, rng=0), adaptive._outcomes, []

    def spy(truth, bases, copies, rng):
        runs[-1].append(bases)
        return outcomes(np.array([[0.6, 0.8j]]), bases, copies, rng)

    monkeypatch.setattr(adaptive, "_outcomes", spy)
    for index in (0, 1):
        monkeypatch.setattr(km.Ensemble, "sample", lambda self, *_, i=index: self[i : i + 1])
        runs.append([])
        km.average_fidelity(prior, "adaptive", 50, 1, rng=0)
    assert np.array_equal(*map(np.concatenate, runs))


def test_every_adaptive_copy_is_measured_once(monkeypatch):
    totals, outcomes = [], adaptive._outcomes

    def spy(*arguments):
        kets, counts = outcomes(*arguments)
        totals.append(counts.sum())
        return kets, counts

    monkeypatch.setattr(adaptive, "_outcomes", spy)
    km.average_fidelity(km.sources.random_states("haar", 2, 5000, 0), "adaptive", 12_345, 1, rng=0)
    assert sum(totals) == 12_345
    assert len(totals) < 50


@pytest.mark.parametrize("d", [2, 3, 6, 8, 16, 21])
def test_a_sic_is_complete_and_equiangular(d):
    povm = sic_povm(d)
    assert abs(povm.sum(axis=0) - np.eye(d)).max() < 1e-11
    assert abs(np.linalg.eigvalsh(povm) - np.eye(d)[-1] / d).max() < 1e-11
    overlaps = d * d * povm.reshape(d * d, -1).conj() @ povm.reshape(d * d, -1).T
    assert abs(overlaps - (1 + d * np.eye(d * d)) / (d + 1)).max() < 1e-11


@pytest.mark.parametrize(
    ("measurement", "estimator", "value"),
    [
        ("sic", "mean", 9 / 49),
        ("sic", "mle", 2 / 7),
        ("haar", "mle", 2 / 7),
        ("adaptive", "mle", 2 / 7),
    ],
)
def test_one_copy_of_a_haar_ket_in_six_dimensions(measurement, estimator, value):
    """The mean has Lemma 2's fidelity. The likeliest state is the ket seen, with 2 / (d + 1)."""
    study = km.average_fidelity("haar", measurement, 1, 4, estimator, rng=0, dim=6)
    assert study.values == pytest.approx(value, abs=0.004)


@pytest.mark.parametrize("shots", [3, 5])
def test_the_likeliest_state_matches_a_sum_over_all_outcomes(rng, shots):
    """Three copies are fitted an experiment at a time, and five in batches."""
    states, povm, exact = np.array([ref.density(rng, 2) for _ in range(3)]), sic_povm(2), []
    chances = np.einsum("xab,lba->xl", povm, states).real
    for outcomes in itertools.combinations_with_replacement(range(4), shots):
        seen, guess = povm[list(outcomes)], np.eye(2) / 2
        for _ in range(150):  # Hradil's iteration, diluted.
            push = np.eye(2) + np.tensordot(1 / np.einsum("xab,ba->x", seen, guess), seen, 1)
            guess = push @ guess @ push
            guess /= guess.trace()
        joint = chances[list(outcomes)].prod(axis=0)
        scores = [qi.state_fidelity(guess, state, validate=False) for state in states]
        exact.append(joint @ scores / joint.sum())
    study = km.average_fidelity(states, "sic", shots, 24, "mle", rng=0)
    assert abs(study.values[:, None] - exact).min(axis=1).max() < 2e-3


def test_the_likeliest_state_of_one_basis_has_the_frequencies():
    study = km.average_fidelity([np.diag([0.7, 0.3])], np.eye(2), 4, 200, "mle", rng=0)
    exact = sum(
        comb(4, k) * 0.7**k * 0.3 ** (4 - k) * ((0.7 * k) ** 0.5 + (0.3 * (4 - k)) ** 0.5) ** 2 / 4
        for k in range(5)
    )
    assert agrees(study, exact)


def test_the_sampler_scores_the_likeliest_state_as_the_stand_ins_do(monkeypatch):
    options = {"dim": 2, "shots": 4, "experiments": 3, "estimator": "mle", "rng": 3}
    weighed = km.average_fidelity("bures", **options)
    monkeypatch.setattr("ketmix.planning.study.ENOUGH_STAND_INS", 10**9)
    assert km.average_fidelity("bures", **options).values == pytest.approx(weighed.values, abs=0.03)


@pytest.mark.filterwarnings("ignore:the likelihood was still rising")
def test_a_fit_that_falls_short_is_not_quoted(monkeypatch):
    monkeypatch.setattr("ketmix.tomography.maximum.MAX_STEPS", 1)
    study = km.average_fidelity(np.eye(4), "sic", 10**9, 2, "mle", rng=0)
    assert not study.converged
    assert "or the fit fell short" in repr(study)


@pytest.mark.parametrize("measurement", ["adaptive", "sic"])
def test_no_copies_leave_the_maximally_mixed_state(measurement):
    study = km.average_fidelity(np.eye(3)[:2], measurement, 0, 2, "mle", rng=0)
    assert study.mean == pytest.approx(1 / 3)


@pytest.mark.parametrize("measurement", ["adaptive", "sic"])
def test_too_many_dimensions_are_refused(measurement):
    with pytest.raises(ValueError, match="up to dimension 32"):
        km.average_fidelity(np.eye(33), measurement)


@pytest.mark.parametrize("outcomes", [1, 7, 50])
@pytest.mark.parametrize(("kind", "d"), [("mixed-rank", 2), ("haar", 2), ("bures", 3), ("haar", 5)])
def test_posterior_means_over_several_blocks_follow_bayes_rule(rng, kind, d, outcomes):
    states = km.sources.random_states(kind, d, 4003, rng).states
    prior = km.Ensemble(states, rng.dirichlet(np.ones(len(states))))
    seen = ref.kets(rng, 3 * outcomes, d).reshape(3, outcomes, d)
    chances = np.einsum("exa,lab,exb->exl", seen.conj(), prior.matrices, seen).real
    joint = prior.weights * chances.prod(axis=1)
    exact = np.tensordot(joint / joint.sum(axis=1, keepdims=True), prior.matrices, 1)
    particles = Particles(prior, 1, outcomes, Device())
    for counts in None, np.ones((3, outcomes)):
        weights = particles.weights(prior.factors[:3], [Record(seen[:, :, None], counts)])
        assert abs(particles.means(weights) - exact).max() < 1e-5


@pytest.mark.parametrize("d", [2, 3])
def test_draws_of_few_states_score_them_in_proportion_to_their_weights(rng, d):
    """Each state with a weight of m / 256 fills whole slices of the posterior, so none is lost."""
    states = np.array([ref.density(rng, d) for _ in range(37)])
    shares = rng.multinomial(256, rng.dirichlet(np.full(37, 0.3))) / 256
    mean = np.tensordot(shares, states, 1)
    exact = shares @ [qi.state_fidelity(mean, state) for state in states]
    study = km.average_fidelity(km.Ensemble(states, shares), shots=0, experiments=3, rng=0)
    assert study.values == pytest.approx(exact, abs=1e-6)


def test_the_closed_form_for_qubits_holds_for_mixed_pure_and_orthogonal_states(rng):
    ket = ref.outer(ref.kets(rng, 1, 2)[0])
    states = np.array([ket, np.eye(2) - ket, ref.density(rng, 2), ref.density(rng, 2)])
    exact = [[km.fidelity(a, b) for b in states] for a in states]
    assert abs(metrics.fidelities(states[:, None], states) - exact).max() < 1e-13


def study_of(shots, fidelity, identified=0.0):
    return km.Study("haar", 2, "haar", shots, "mean", np.full(2, fidelity), identified)


@pytest.mark.parametrize("infidelity", [False, True])
def test_the_axes_go_to_the_studies_and_the_legend_covers_nothing(infidelity):
    studies = [study_of(1, 0.56), study_of(10, 0.82), study_of(1000, 0.998)]
    plot = km.plot.fidelity_against_copies(studies, True, infidelity=infidelity)
    plot.draw_without_rendering()
    (panel,), (legend,) = plot.axes, plot.legends
    assert not legend.get_window_extent().overlaps(panel.get_window_extent())
    limit = next(line for line in panel.lines if line.get_label() == "collective limit")
    if infidelity:
        assert (panel.get_xscale(), panel.get_yscale()) == ("log", "log")
        assert panel.lines[0].get_ydata().tolist() == pytest.approx([0.44, 0.18, 0.002])
        assert limit.get_ydata() == pytest.approx(1 / (limit.get_xdata() + 2))
    else:
        assert panel.get_ylim()[0] > 0.5


def test_rounding_is_not_drawn_as_an_infidelity():
    studies = [study_of(1, 0.7), study_of(100, 1 - 1e-9, 1.0), study_of(10**5, 1.0, 1.0)]
    (panel,) = km.plot.fidelity_against_copies(studies, infidelity=True).axes
    assert panel.lines[0].get_ydata().tolist() == pytest.approx([0.3, 1e-6, 1e-6])


def test_the_command_draws_the_infidelity_and_saves_its_studies(tmp_path):
    words = ["simulate", "--size", "20", "-m", "adaptive,sic", "-N", "1,4", "--experiments", "2"]
    words += ["--estimator", "mle", "--infidelity"]
    assert "needs --plot" in str(CliRunner().invoke(app, words).exception)
    files = ["--plot", str(tmp_path / "a.svg"), "--out", str(tmp_path / "a.npz")]
    assert CliRunner().invoke(app, words + files).exit_code == 0
    assert "average infidelity" in (tmp_path / "a.svg").read_text()
    saved = {(study.measurement, study.estimator) for study in km.load(tmp_path / "a.npz")}
    assert saved == {("adaptive", "mle"), ("sic", "mle")}

import numpy as np
import pytest
import reference as ref
from scipy.linalg import expm

import ketmix as km
from ketmix.compression import objective, solver
from ketmix.compression.problem import Problem, pose
from ketmix.compression.surface import Surface
from ketmix.compression.training import Exponential
from ketmix.core.arrays import Device
from ketmix.core.ensemble import moment_matrix
from ketmix.core.linalg import unpack


def slope(function, point, direction, h=1e-6):
    return (function(point + h * direction) - function(point - h * direction)) / (2 * h)


@pytest.mark.parametrize("kernel", ["states", "moment", "staircase"])
def test_gradients_match_finite_differences(rng, kernel):
    mixed = [ref.density(rng, 4, 2) for _ in range(3)]
    terms = km.sources.mixture(
        [mixed, ref.kets(rng, 5, 4), km.sources.near_reference(2, 0.2)]
    ).terms
    blocks = ((2, 2), (2, 1)) if kernel == "staircase" else ((3, 2),)

    def gradients(encoder, decoder):
        if kernel == "moment":
            return objective.moment_gradients(moment_matrix(terms).T, encoder, decoder)
        return objective.state_gradients(terms, blocks, encoder, decoder)

    surface = Surface(gradients, np.zeros((6, 4)), np.zeros((8, 2)), "", Device(), complex)
    point, direction = rng.normal(size=(2, 3, 80))
    expected = slope(lambda x: surface(x)[0], point, direction)
    assert np.allclose(np.vecdot(surface(point)[1], direction), expected, atol=1e-8)


def test_exponential_and_its_gradient(rng):
    packed, direction = rng.normal(size=(2, 1, 64))
    unitary = Exponential(packed, 4, 2)
    columns = expm(1j * unpack(packed)[0])[:, ::2]
    assert np.allclose(unitary.isometry.reshape(4, 2, 4), columns.reshape(2, 4, 4).swapaxes(0, 1))
    target = ref.gaussian(rng, 1, 8, 4)
    expected = slope(
        lambda h: 2 * np.vdot(target, Exponential(h, 4, 2).isometry).real, packed, direction
    )
    assert np.vdot(unitary.pull_back(target), direction) == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 3, 7, 11, 40])
@pytest.mark.parametrize(
    ("k", "ancillas"), [(1, (0, 3)), (2, (0, 2)), (2, (1, 3)), (2, (2, 4)), (3, (0, 1))]
)
def test_the_channels_do_what_the_result_says(rng, count, k, ancillas):
    kets, others, weights = ref.kets(rng, count, 16, 1), ref.kets(rng, 4, 16), rng.random(count)
    method = km.Solver(starts=1, tolerance=1e-4)
    result = km.compress(
        km.Ensemble(kets, weights), k, *ancillas, method=method, cross_validate=False
    )
    encoder, decoder = result.encoder.kraus, result.decoder.kraus
    assert ref.is_channel(encoder)
    assert ref.is_channel(decoder)
    assert encoder.shape == result.encoder.shape
    assert len(encoder) <= 2 ** (4 + ancillas[0] - k)
    assert len(decoder) <= 2 ** (k + ancillas[1] - 4)
    each = ref.round_trip(kets, encoder, decoder)
    assert np.allclose(result.fidelities, each)
    assert result.fidelity == pytest.approx(np.average(each, weights=weights), abs=1e-12)
    assert result.score(others) == pytest.approx(ref.round_trip(others, encoder, decoder).mean())


def test_unitaries_follow_definition_31(rng):
    kets = ref.kets(rng, 5, 8)
    result = km.compress(kets, 1, rng=0)
    u, v = result.encoder_unitary, result.decoder_unitary
    assert np.allclose(u.conj().T @ u, np.eye(16))
    assert np.allclose(v.conj().T @ v, np.eye(16))
    sent = (u @ np.kron(kets[0], [1, 0])).reshape(2, 8)
    joint = v @ np.kron(sent @ sent.conj().T, ref.outer(np.eye(8)[0])) @ v.conj().T
    rho = np.einsum("agbg->ab", joint.reshape(8, 2, 8, 2))
    assert (kets[0].conj() @ rho @ kets[0]).real == pytest.approx(result.fidelities[0])


def test_density_matrices_get_entanglement_fidelity(rng):
    states = [ref.density(rng, 4, rank) for rank in (1, 2, 4)]
    result = km.compress(states, 1, rng=0)
    products = [d @ e for d in result.decoder.kraus for e in result.encoder.kraus]
    expected = np.mean([sum(abs(np.trace(rho @ k)) ** 2 for k in products) for rho in states])
    assert result.fidelity == pytest.approx(expected)
    assert result.upper_bound**2 <= km.keep_and_reset(states, 1).fidelity <= result.fidelity
    assert "entanglement fidelity" in repr(result)


def test_scoring_an_exact_source_with_a_factored_encoder(rng):
    result = km.compress(ref.kets(rng, 5, 8), 1, rng=0)
    products = [d @ e for d in result.decoder.kraus for e in result.encoder.kraus]
    expected = (8 + sum(abs(np.trace(k)) ** 2 for k in products)) / 72
    assert result.score(km.sources.haar(3)) == pytest.approx(expected)


def test_fixed_sides_are_optimal_for_each_other(rng):
    source = km.Ensemble(ref.kets(rng, 6, 8, 0.5))
    best = km.compress(source, 1, rng=0)
    for again in (
        km.best_decoder(source, best.encoder, rng=1),
        km.best_encoder(source, best.decoder, rng=1),
    ):
        assert again.fidelity == pytest.approx(best.fidelity, abs=1e-7)
        assert ref.is_channel(again.encoder.kraus)


def test_a_decoder_grows_while_its_operators_are_in_use(rng, monkeypatch):
    """No small source is known to need more than two, so here every operator counts as used."""
    kets = ref.kets(rng, 8, 8, 0.5)
    monkeypatch.setattr(solver, "ALL_DECODERS_BELOW", 0)
    plain = km.compress(kets, 2, 2, 3, rng=0, cross_validate=False)
    monkeypatch.setattr(solver, "UNUSED_OPERATOR", 0)
    grown = km.compress(kets, 2, 2, 3, rng=0, cross_validate=False)
    assert grown.steps > plain.steps
    assert grown.fidelity == pytest.approx(plain.fidelity, abs=1e-7)
    monkeypatch.setattr(solver, "DECODER_BUDGET", 1)
    assert "reduced family" in km.compress(kets, 2, 2, 3, rng=0, cross_validate=False).stop


def test_a_reduced_search_says_so(rng):
    kets = ref.kets(rng, 100, 64, 1)
    result = km.compress(kets, 3, method=km.Solver(effort=0.003), cross_validate=False, rng=0)
    assert not result.converged
    assert "reduced family" in repr(result)
    assert result.fidelity > km.keep_and_reset(kets, 3).fidelity
    assert ref.is_channel(result.encoder.kraus)
    assert np.allclose(
        result.fidelities[:3], ref.round_trip(kets[:3], result.encoder.kraus, result.decoder.kraus)
    )


def test_a_small_sample_is_flagged_and_held_out(rng):
    kets = ref.kets(rng, 2020, 32, 1)
    result = km.compress(kets[:20], 2, rng=0)
    assert result.small_sample
    assert "too small" in repr(result)
    assert abs(result.held_out.mean - result.score(kets[20:])) < 2 * result.held_out.stderr
    assert result.held_out.mean < result.fidelity - 0.03
    assert result.score(kets[20:]) > km.keep_and_reset(kets[:20], 2).score(kets[20:]) - 0.03


def test_training_reaches_the_optimum_with_a_curve(rng):
    kets = ref.kets(rng, 128, 4, 1)
    method = km.Training(epochs=150, learning_rate=0.01, runs=2, monitor=kets[:10])
    trained = km.compress(kets, 1, method=method, rng=0)
    assert trained.fidelity == pytest.approx(km.compress(kets, 1).fidelity, abs=2e-3)
    assert trained.curves.shape == (2, 150)
    assert np.isclose(trained.curves[:, -1], 1 - trained.score(kets[:10])).any()
    assert not trained.converged


def test_the_spectral_bound_sums_the_largest_eigenvalues(rng):
    kets = ref.kets(rng, 5, 8)
    sums = np.linalg.eigvalsh(kets.T @ kets.conj() / 5)[::-1].cumsum()
    problem = pose(km.Ensemble(kets), 2)
    assert [problem.spectral_bound(m) for m in range(1, 9)] == pytest.approx(sums, abs=1e-12)
    assert km.keep_and_reset(kets, 1).upper_bound == pytest.approx(sums[1], abs=1e-12)


def test_a_violated_bound_is_an_error(monkeypatch):
    monkeypatch.setattr(Problem, "bound", 0.4 - 1e-6)
    with pytest.raises(RuntimeError, match="above its proved bound"):
        km.compress(km.sources.haar(2), 1, rng=0)


def test_a_channel_given_to_few_digits_does_not_violate_the_bound():
    decoder = km.Channel(np.eye(4, 2)[None] * (1 + 1e-7))
    assert km.best_encoder(np.eye(4), decoder, rng=0).fidelity == pytest.approx(0.5, abs=1e-6)


def test_a_seed_fixes_the_result(rng):
    kets = ref.kets(rng, 9, 8)
    first, second = (km.compress(kets, 1, rng=5) for _ in range(2))
    assert np.array_equal(first.encoder.kraus, second.encoder.kraus)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((np.eye(3), 1), {}, "not a power of two"),
        ((np.eye(4), 2), {}, "k must be less than n"),
        ((np.eye(4), 0), {}, "k was 0"),
        ((np.eye(4), 1.5), {}, "whole number"),
        ((np.eye(8), 1, 1, 1), {}, "at least n - k = 2"),
        ((np.eye(4), 1, -1), {}, "encoder_ancillas was -1"),
        ((np.eye(4), 1), {"architecture": "wide"}, "'goldilocks'"),
        ((np.eye(4), 1, 0), {"architecture": "isometric"}, "name or the counts"),
        ((np.eye(4), 1), {"method": "adam"}, "Solver or a Training"),
        ((np.eye(4), 1), {"rng": -1}, "rng was -1"),
        ((np.eye(4), 1), {"device": "tpu"}, "device was 'tpu'"),
        ((km.sources.haar(24), 1), {}, r"would need .* GB"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, options, cause):
    with pytest.raises(ValueError, match=cause):
        km.compress(*arguments, **options)

import numpy as np
import pytest
import qutip
import reference as ref
from qiskit import quantum_info as qi

import ketmix as km
from ketmix.core import linalg, metrics
from ketmix.core.ensemble import moment_matrix
from ketmix.numerics.lbfgs import Lbfgs


def test_fidelity_matches_qiskit(rng):
    states = [ref.density(rng, 4), ref.density(rng, 4, 2), ref.kets(rng, 1, 4)[0]]
    for a in states:
        for b in states:
            assert km.fidelity(a, b) == pytest.approx(qi.state_fidelity(a, b), abs=1e-7)
    assert metrics.fidelities(states[0], states[1]) == pytest.approx(km.fidelity(*states[:2]))


def test_figures_of_merit_match_qiskit(rng):
    rho = ref.density(rng, 4, 2)
    theirs = qi.DensityMatrix(rho)
    assert metrics.purities(rho) == pytest.approx(qi.purity(theirs).real)
    assert metrics.entropies(rho) == pytest.approx(qi.entropy(theirs))


def test_channel_forms_agree_with_qiskit(rng):
    operators = ref.kraus(rng, 3, 2, 4)
    channel, rho = km.Channel(operators), ref.density(rng, 4)
    expected = ref.apply(operators, rho)
    assert np.allclose(channel.choi(), qi.Choi(qi.Kraus(list(operators))).data)
    assert np.allclose(channel.stinespring(), qi.Stinespring(qi.Kraus(list(operators))).data)
    for same in (
        channel,
        km.Channel.from_choi(channel.choi(), 4),
        km.Channel.from_stinespring(channel.stinespring(), 2),
    ):
        assert np.allclose(same(rho), expected)


def test_composition_is_the_link_product(rng):
    """Theorems C.2 and C.4."""
    first, second = km.Channel(ref.kraus(rng, 3, 2, 4)), km.Channel(ref.kraus(rng, 2, 3, 2))
    a, b = first.choi().reshape(4, 2, 4, 2), second.choi().reshape(2, 3, 2, 3)
    link = np.einsum("ibjc,bocp->iojp", a, b)
    assert np.allclose((second @ first).choi(), link.reshape(12, 12))
    rho = ref.density(rng, 4)
    assert np.allclose(np.einsum("iojp,ij->op", link, rho), second(first(rho)))
    with pytest.raises(ValueError, match="dimensions differ"):
        first @ second


def test_minimal_finds_the_kraus_rank(rng):
    operators = ref.kraus(rng, 2, 2, 3)
    padded = km.Channel(np.tensordot(ref.kraus(rng, 1, 9, 2)[0], operators, 1))
    assert padded.minimal().shape == (2, 2, 3)
    assert np.allclose(padded.minimal().choi(), km.Channel(operators).choi())


def test_a_map_that_loses_trace_is_refused(rng):
    with pytest.raises(ValueError, match="not trace preserving"):
        km.Channel(ref.kraus(rng, 3, 2, 2)[:2])


@pytest.mark.parametrize(
    ("states", "weights", "cause"),
    [
        ([[np.nan, 1]], None, "NaN"),
        ([[1, 0], [0, 0]], None, r"states\[1\] is the zero vector"),
        ([[1, 1]], None, "not normalised"),
        ([[1, 0], [1, 0, 0]], None, "ragged"),
        ([[1, 0], [0, 1]], [1, -1], "negative"),
        ([[1, 0], [0, 1]], [1], "2 numbers"),
        ([[1, 0], [0, 1]], [0, 0], "all zero"),
        ([], None, "empty"),
        ([["a", "b"]], None, "numbers"),
        (np.eye(2) / 2, None, "one density matrix"),
        (np.eye(4)[:, :2] @ [[0.6, 0.8], [0.8, -0.6]], None, "zero vector"),
        (np.full((4, 2), 0.5), None, "transpose"),
        ([[[1, 1], [0, 0]]], None, "not Hermitian"),
        ([[[1.5, 0], [0, -0.5]]], None, "negative eigenvalue"),
        ([np.eye(2)], None, "trace is 2"),
    ],
)
def test_bad_ensembles_name_the_cause(states, weights, cause):
    with pytest.raises(ValueError, match=cause):
        km.Ensemble(states, weights)


def test_rounding_is_accepted_and_the_input_is_left_alone():
    given = np.array([[0.707, 0.707j]])
    assert np.allclose(km.Ensemble(given).states, np.array([[1, 1j]]) / np.sqrt(2), atol=1e-15)
    assert given[0, 0] == 0.707
    assert given.flags.writeable


def test_framework_states_keep_their_entries(rng):
    kets, rho = ref.kets(rng, 2, 4), ref.density(rng, 4)
    assert np.allclose(km.Ensemble([qi.Statevector(kets[0]), qutip.Qobj(kets[1])]).states, kets)
    assert np.allclose(km.Ensemble(qi.DensityMatrix(rho)).states, [rho])
    mixed = km.Ensemble([qutip.Qobj(rho), qi.Statevector(kets[0])])
    assert np.allclose(mixed.states, [rho, ref.outer(kets[0])])


def test_moment_matrix_is_the_second_moment(rng):
    states, weights = np.array([ref.density(rng, 3, 2) for _ in range(4)]), rng.dirichlet([1] * 4)
    expected = sum(w * ref.outer(rho.ravel()) for w, rho in zip(weights, states, strict=True))
    assert np.allclose(moment_matrix(km.Ensemble(states, weights).terms), expected)


def test_complement_completes_a_unitary(rng):
    isometry = ref.kraus(rng, 1, 7, 3)[0]
    unitary = linalg.complete(isometry, 7)
    assert np.allclose(unitary.conj().T @ unitary, np.eye(7))
    vectors = ref.gaussian(rng, 2, 7)
    assert np.allclose(
        linalg.Complement(isometry).coordinates(vectors), vectors @ unitary[:, 3:].conj()
    )


def test_lbfgs_solves_a_batch_of_rosenbrock_problems(rng):
    from scipy.optimize import rosen, rosen_der

    run = Lbfgs(lambda x: (rosen(x.T), rosen_der(x.T).T), rng.uniform(0, 2, (4, 3)), 1e-3)
    run.run(200)
    assert np.allclose(run.point, 1, atol=1e-6)

import sys
from dataclasses import replace

import numpy as np
import pytest
import reference as ref
import scs
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import quantum_info as qi

import ketmix as km
from ketmix.certificates.extension import NORMS, Extension
from ketmix.core.linalg import pack, unpack


@settings(max_examples=8)
@given(
    st.integers(0, 10**6),
    st.integers(3, 12),
    st.sampled_from([(1, 2), (0, 1), (0, 2), (1, 1)]),
    st.booleans(),
)
def test_a_bound_is_never_below_what_is_achieved(seed, count, ancillas, mixed):
    rng = np.random.default_rng(seed)
    states = [ref.density(rng, 4, 2) for _ in range(count)] if mixed else ref.kets(rng, count, 4, 1)
    source = km.Ensemble(states, rng.random(count))
    certificate, result = km.certify(source, 1, *ancillas), km.compress(source, 1, *ancillas, rng)
    assert result.fidelity <= certificate.upper_bound <= result.upper_bound + 1e-11
    assert certificate.verify() == pytest.approx(certificate.upper_bound)


@pytest.mark.parametrize(
    ("source", "optimum"),
    [(km.sources.haar(2), 0.4), (km.sources.phase(2), 0.75), (km.sources.phase(4), 0.75)],
)
def test_known_optima_are_certified(source, optimum):
    assert 0 <= km.certify(source, 1).upper_bound - optimum < 1e-6


def test_the_second_level_closes_the_near_reference_gap(tmp_path):
    certificate = km.certify(km.sources.near_reference(2, 0.1), 1)
    assert 0 <= certificate.upper_bound - (1 - 0.1 * 2 / 3 - 0.01 / 6) < 1e-4
    km.save(certificate, tmp_path / "bound.npz")
    assert "second level" in km.load(tmp_path / "bound.npz").method
    weakened = replace(
        certificate.dual, transposes=tuple(0.9 * t for t in certificate.dual.transposes)
    )
    with pytest.raises(ValueError, match="invalid"):
        replace(certificate, dual=weakened).verify()


@pytest.mark.parametrize("s", [3, 4])
def test_real_round_trips_obey_the_second_level(rng, s):
    """X is built from its definition, by projecting the product of three Choi matrices."""
    encoder, decoder = ref.kraus(rng, 2, 2, s), ref.kraus(rng, 1, s, 2)
    paulis = np.array([qi.Pauli(name).to_matrix() for name in "IXYZ"])
    turned = paulis[2] @ encoder
    e = np.einsum("kla,kmb,pml->pab", turned, turned.conj(), paulis) / 2
    d = np.einsum("kal,kbm,pml->pab", decoder, decoder.conj(), paulis) / 2

    def product(*words):
        return sum(np.kron(np.kron(d[i], e[j]), e[k]) for i, j, k in words)

    axes, cycles = (1, 2, 3), [(1, 2, 3), (2, 3, 1), (3, 1, 2)]
    x = pack(
        np.array(
            [
                product((0, 0, 0)),
                product(*((a, a, 0) for a in axes)) / 3,
                product(*((a, 0, a) for a in axes)) / 3,
                product(*((0, a, a) for a in axes)) / 3,
                (product(*cycles) - product(*(c[::-1] for c in cycles))) / 6,
            ]
        )
    ).ravel()
    extension = Extension(s)
    matrix, right = extension.equalities()
    assert np.allclose(matrix @ x, right)
    assert np.allclose(extension.swap() @ x, x)
    spectra = [
        np.linalg.eigvalsh(unpack(block @ x))
        for block in extension.blocks() + extension.transposes()
    ]
    assert min(values[0] for values in spectra) > -1e-12
    assert 4 * spectra[0].sum() + 2 * spectra[1].sum() == pytest.approx(2 * s**2)
    squares = 4 * spectra[0] @ spectra[0] + 2 * spectra[1] @ spectra[1]
    assert squares == pytest.approx(NORMS.repeat(s**6) @ x**2)
    choi, image = map(unpack, np.split(extension.round_trip() @ x, [s**4]))
    assert np.allclose(choi, qi.Choi(qi.Kraus([a @ b for a in decoder for b in encoder])).data)
    assert np.allclose(image, ref.apply(decoder, np.eye(2)))


def test_mnist_is_certified(data):
    images = km.sources.mnist(data / "mnist-5k.npz")[
        np.random.default_rng(0).permutation(5000)[:2000]
    ]
    source = km.sources.images(images, 2, 1)
    assert 0 <= km.certify(source, 1).upper_bound - km.compress(source, 1, rng=0).fidelity < 1e-5


def test_the_span_of_the_states_is_enough(rng):
    small = ref.kets(rng, 6, 4)
    certificate = km.certify(small @ ref.kraus(rng, 1, 64, 4)[0].T, 1)
    assert certificate.method == "semidefinite relaxation"
    assert certificate.upper_bound == pytest.approx(km.certify(small, 1).upper_bound, abs=1e-5)


def test_a_large_problem_gets_the_spectral_bound(rng):
    kets = ref.kets(rng, 40, 32)
    certificate = km.certify(kets, 2)
    assert certificate.method == "spectral"
    assert certificate.upper_bound == pytest.approx(
        np.linalg.eigvalsh(kets.T @ kets.conj() / 40)[-4:].sum()
    )


def test_the_checker_needs_no_solver_and_rejects_changes(rng, tmp_path, monkeypatch):
    certificate, path = km.certify(ref.kets(rng, 6, 4), 1), tmp_path / "bound.npz"
    monkeypatch.setitem(sys.modules, "scs", None)
    km.save(certificate, path)
    assert km.load(path).upper_bound == certificate.upper_bound
    dual = certificate.dual
    for change in [
        {"upper_bound": certificate.upper_bound - 1e-7},
        {"upper_bound": np.nan},
        {"source": km.Ensemble(ref.kets(rng, 2, 4))},
        {"dual": None},
        {"dual": replace(dual, multipliers=tuple(0.9 * m for m in dual.multipliers))},
        {"dual": replace(dual, multipliers=dual.multipliers[1:])},
        {"dual": replace(dual, basis=dual.basis[:, :3])},
    ]:
        km.save(replace(certificate, **change), path)
        with pytest.raises(ValueError, match="invalid"):
            km.load(path)
    with pytest.raises(ImportError, match=r'pip install "\.\[certify\]"'):
        km.certify(certificate.source, 1)


@pytest.mark.parametrize(
    ("status", "error"), [(scs.SIGINT, KeyboardInterrupt), (scs.FAILED, RuntimeError)]
)
def test_a_solver_that_stops_short_says_why(monkeypatch, status, error):
    solution = {"y": np.full(9, np.nan), "info": {"status_val": status, "status": "stopped"}}
    monkeypatch.setattr(scs.SCS, "solve", lambda self: solution)
    with pytest.raises(error):
        km.certify(km.sources.haar(2), 1)

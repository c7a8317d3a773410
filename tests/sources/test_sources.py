import gzip
import struct
from functools import reduce

import numpy as np
import pytest
import reference as ref

import ketmix as km
from ketmix.core.ensemble import moment_matrix


@pytest.mark.parametrize(
    "source",
    [
        km.sources.haar(2),
        km.sources.near_reference(2, 0.3),
        km.sources.phase(2),
        km.sources.mixture([km.sources.phase(2), [[0.6, 0.8j, 0, 0]]], [1, 3]),
    ],
    ids=repr,
)
def test_exact_moments_are_those_of_the_samples(source):
    kets = source.sample(200_000, 1).states
    rows = np.einsum("na,nb->nab", kets, kets.conj()).reshape(len(kets), -1)
    assert np.allclose(moment_matrix(source.terms), rows.T @ rows.conj() / len(kets), atol=2e-3)
    assert np.allclose(source.mean, kets.T @ kets.conj() / len(kets), atol=4e-3)


def test_haar_moment_is_lemma_d1(rng):
    x, y = ref.gaussian(rng, 2, 4, 4)
    value = x.conj().T.ravel().conj() @ moment_matrix(km.sources.haar(2).terms) @ y.ravel()
    assert value == pytest.approx((np.trace(x @ y) + np.trace(x) * np.trace(y)) / 20)


def test_five_phases_are_exact():
    """Observation 3.8, against a fine grid. The spare qubit is the last factor."""
    singles = [
        np.array([1, np.exp(1j * phi)]) / np.sqrt(2) for phi in np.arange(97) * 2 * np.pi / 97
    ]
    grid = km.Ensemble([reduce(np.kron, [s, s, [1, 0]]) for s in singles])
    assert np.allclose(moment_matrix(km.sources.phase(3).terms), moment_matrix(grid.terms))


@pytest.mark.parametrize(("kind", "purity"), [("hilbert-schmidt", 6 / 10), ("bures", 46 / 66)])
def test_random_states_have_the_known_mean_purity(kind, purity):
    """2d / (d^2 + 1) and (5d^2 + 1) / (2d (d^2 + 2)), at d = 3."""
    states = km.sources.random_states(kind, 3, 40_000, 0).states
    assert np.einsum("nab,nba->", states, states).real / 40_000 == pytest.approx(purity, abs=3e-3)
    assert np.allclose(states.mean(axis=0), np.eye(3) / 3, atol=5e-3)


def test_mixed_rank_has_equally_many_of_each_rank():
    states = km.sources.random_states("mixed-rank", 5, 100, 0).states
    assert np.bincount(np.linalg.matrix_rank(states, 1e-12)).tolist() == [0, 20, 20, 20, 20, 20]


@pytest.mark.parametrize(("n", "periodic"), [(2, True), (3, True), (5, False), (6, True)])
def test_ising_states_are_ground_states(n, periodic):
    def at(operator, *sites):
        return reduce(np.kron, [operator if i in sites else np.eye(2) for i in range(n)])

    z, x = np.diag([1.0, -1]), np.array([[0.0, 1], [1, 0]])
    bonds = sum(at(z, i, (i + 1) % n) for i in range(n if periodic and n > 2 else n - 1))
    for field, ket in zip(
        [0, 0.4, 1.3], km.sources.ising(n, [0, 0.4, 1.3], periodic).states, strict=True
    ):
        h = -bonds - field * sum(at(x, i) for i in range(n))
        assert np.allclose(h @ ket, np.linalg.eigvalsh(h)[0] * ket, atol=1e-8)


def test_images_follow_appendix_i(rng):
    image = rng.random((6, 9))
    shifted = np.fft.fftshift(np.fft.fft2(image))
    order = sorted(np.ndindex(6, 9), key=lambda p: (p[0] - 3) ** 2 + (p[1] - 4) ** 2)
    a = np.array([shifted[p] for p in order[:8]])
    a[2:] *= np.sqrt(0.1 / 0.9) * np.linalg.norm(a[:2]) / np.linalg.norm(a[2:])
    assert np.allclose(km.sources.images([image], 3, 1).states[0], a / np.linalg.norm(a))
    assert np.allclose(km.sources.images(np.ones((1, 6, 9)), 3, 1).states[0], np.eye(8)[0])
    with pytest.raises(ValueError, match="blank"):
        km.sources.images(np.zeros((1, 6, 9)), 3, 1)


def test_mnist_download_is_checked(tmp_path, monkeypatch, rng):
    import hashlib

    import pooch

    from ketmix.sources import imaging

    pixels = rng.integers(256, size=(3, 28, 28), dtype=np.uint8)
    content = gzip.compress(struct.pack(">4I", 0x803, 3, 28, 28) + pixels.tobytes())

    def download(url, output, _):
        from pathlib import Path

        Path(output).write_bytes(content)

    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path)
    monkeypatch.setattr(pooch.core, "choose_downloader", lambda *a, **k: download)
    with pytest.raises(ValueError, match="does not match"):
        km.sources.mnist()
    monkeypatch.setitem(
        imaging.MNIST_FILES, "train", ("a.gz", f"md5:{hashlib.md5(content).hexdigest()}")
    )
    assert np.array_equal(km.sources.mnist(), pixels)

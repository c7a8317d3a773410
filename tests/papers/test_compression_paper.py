"""The compression paper's results, and the best values known."""

import numpy as np
import pytest
import reference as ref

import ketmix as km
from ketmix.sources import haar, mixture, near_reference, phase

SIZES = [(2, 1), (3, 1), (3, 2)]
SEEDS = range(10)


def worst(source, k, *ancillas):
    return min(km.compress(source, k, *ancillas, rng=seed).fidelity for seed in SEEDS)


@pytest.mark.parametrize(("n", "k"), [*SIZES, (4, 2), (6, 3)])
@pytest.mark.parametrize("architecture", ["conventional", "goldilocks"])
def test_proposition_d2_haar(n, k, architecture):
    d, m = 2**n, 2**k
    for seed in SEEDS[: 10 if n < 4 else 1]:
        result = km.compress(haar(n), k, architecture=architecture, rng=seed)
        assert result.fidelity == pytest.approx((d + m * m) / (d * (d + 1)), abs=1e-9)


def test_proposition_d3_mixture(rng):
    compressible = ref.kets(rng, 7, 2) @ ref.kraus(rng, 1, 8, 2)[0].T
    result = km.compress(mixture([haar(3), compressible], [0.3, 0.7]), 1, rng=0)
    assert result.fidelity == pytest.approx(1 - 0.3 * 10 * 6 / 72, abs=1e-8)


@pytest.mark.parametrize("n", [2, 3, 5])
def test_proposition_37_and_theorem_310_phase(n):
    assert worst(phase(n), 1, 1, n - 1) == pytest.approx(0.748054416, abs=1e-9)
    assert worst(phase(n), 1, 1, n) == pytest.approx(0.75, abs=1e-9)
    assert km.compress(phase(n), 1).upper_bound == pytest.approx(0.75)


def test_appendix_f_decoder_attains_three_quarters():
    bell, a, b = np.array([0, 1, 1, 0]) / np.sqrt(2), np.sqrt(1 / 3), np.sqrt(2 / 3)
    decoder = km.Channel([np.c_[a * np.eye(4)[0], b * bell], np.c_[b * bell, a * np.eye(4)[3]]])
    assert km.best_encoder(phase(2), decoder, rng=0).fidelity == pytest.approx(0.75, abs=1e-8)


@pytest.mark.parametrize(("n", "k"), SIZES)
@pytest.mark.parametrize("eps", [0.1, 0.3])
def test_reset_channel_is_optimal_near_a_reference(n, k, eps):
    d, m, source = 2**n, 2**k, near_reference(n, eps)
    c = (d - m) / (d - 1)
    expected = 1 - eps * c - eps**2 * (c - (d - m) * (d - m + 1) / (d * (d - 1)))
    assert km.keep_and_reset(source, k).fidelity == pytest.approx(expected, abs=1e-12)
    for ancillas in n - k, n:
        assert worst(source, k, k, ancillas) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("n", "k", "isometric", "wide"),
    [(2, 1, 0.0975, 0.08434783), (3, 1, 0.12482143, 0.09672892), (3, 2, 0.09732143, 0.08002055)],
)
def test_best_known_values_without_encoder_ancillas(n, k, isometric, wide):
    assert 1 - worst(near_reference(n, 0.1), k, 0, n - k) <= isometric + 1e-8
    assert 1 - worst(near_reference(n, 0.1), k, 0, n) <= wide + 1e-8


def test_first_order_coefficients():
    """Equations E.16 and E.17."""
    source = near_reference(2, 1e-4)
    assert (1 - km.compress(source, 1, 0, 1, rng=0).fidelity) / 1e-4 == pytest.approx(1, abs=1e-3)
    assert (1 - km.compress(source, 1, rng=0).fidelity) / 1e-4 == pytest.approx(2 / 3, abs=1e-3)


@pytest.mark.parametrize(("n", "k"), SIZES)
def test_theorem_35_needs_k_encoder_ancillas(n, k):
    source = near_reference(n, 0.05)
    best = km.compress(source, k, rng=0)
    assert km.compress(source, k, k - 1, rng=0).fidelity < best.fidelity - 1e-4
    # Proposition E.11: the optimal encoder's Kraus rank, and an isometric decoder.
    assert best.encoder.minimal(1e-5).shape[0] == 2**n - 2**k + 1
    assert best.decoder.minimal(1e-5).shape[0] == 1


def test_theorem_34_and_lemma_32_more_ancillas_gain_nothing(rng):
    """Training searches the wide unitaries themselves, where mixed ancillas are purified."""
    source = km.Ensemble(ref.kets(rng, 6, 4))
    best = km.compress(source, 1, rng=0).fidelity
    training = km.Training(epochs=600, learning_rate=0.02, runs=2)
    wide = km.compress(source, 1, 2, 3, method=training, rng=0).fidelity
    assert best - 1e-4 < wide < best + 1e-8
    assert km.compress(source, 1, architecture="zeta-qvae", rng=0).fidelity == pytest.approx(best)


def test_appendix_g_fixed_encoder():
    source = km.Ensemble(np.eye(4)[[0, 3]], [0.8, 0.2])
    erase = km.Channel(np.eye(8).reshape(8, 2, 4) / np.sqrt(2))
    assert km.best_decoder(source, erase, rng=0).fidelity == pytest.approx(0.8, abs=1e-8)
    assert km.best_decoder(source, erase, 1, rng=0).fidelity == pytest.approx(0.5, abs=1e-8)
    assert km.compress(source, 1).fidelity == pytest.approx(1)


@pytest.mark.parametrize("decay", [0, 1, 2])
def test_theorem_h2(rng, decay):
    kets = ref.kets(rng, 40, 8, decay)
    values, vectors = np.linalg.eigh(kets.T @ kets.conj() / 40)
    s, kept = values[-2:].sum(), kets @ vectors[:, -2:].conj()
    p = (abs(kept) ** 2).sum(axis=1)
    b = np.mean(p**2) + np.linalg.eigvalsh((kept.T * (1 - p)) @ kept.conj() / 40)[-1]
    best, isometric = (km.compress(kets, 1, 1, ancillas, rng=0) for ancillas in (3, 2))
    assert km.keep_and_reset(kets, 1).fidelity == pytest.approx(b)
    assert s**2 / 2 + s / 2 <= b <= isometric.fidelity <= best.fidelity + 1e-8 <= s
    assert best.upper_bound == pytest.approx(s)
    assert best.isometric_guarantee == pytest.approx(1 - (1 - s) / 2)
    assert isometric.fidelity / best.fidelity >= best.isometric_guarantee


def test_remark_h3_orthogonal_states_meet_the_bound(rng):
    result = km.compress(km.Ensemble(ref.kraus(rng, 1, 4, 4)[0], [0.1, 0.4, 0.2, 0.3]), 1)
    assert result.fidelity == pytest.approx(0.7, abs=1e-12)
    assert result.stop == "met the upper bound"


@pytest.mark.parametrize(
    ("n", "k", "conventional", "wide", "tail"),
    [
        (2, 1, 0.001024, 0.000979, 0.000964),
        (3, 1, 0.014133, 0.012686, 0.012531),
        (3, 2, 0.016217, 0.011447, 0.010970),
        (4, 1, 0.030136, 0.028618, 0.028256),
        (4, 2, 0.030332, 0.024359, 0.023398),
        (4, 3, 0.017202, 0.011489, 0.010196),
    ],
)
def test_best_known_values_on_mnist(data, n, k, conventional, wide, tail):
    images = km.sources.mnist(data / "mnist-5k.npz")[np.random.default_rng(0).permutation(5000)]
    source = km.sources.images(images[:2000], n, k)
    assert 1 - worst(source, k, 0, n - k) <= conventional + 5e-7
    assert 1 - worst(source, k, k, n - k) <= wide + 5e-7
    assert 1 - worst(source, k, k, n - k + 1) <= wide + 5e-7
    assert 1 - km.compress(source, k).upper_bound == pytest.approx(tail, abs=5e-7)

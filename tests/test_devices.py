"""The kernels on a second array library."""

import numpy as np
import pytest
import reference as ref

import ketmix as km

torch = pytest.importorskip("torch")
DEVICES = ["torch:cpu", *["cuda"] * torch.cuda.is_available()]
pytestmark = pytest.mark.parametrize("device", DEVICES)


@pytest.mark.parametrize(("count", "d"), [(40, 8), (30, 64)])
def test_solver(rng, device, count, d):
    kets = ref.kets(rng, count, d, 1.5)
    ours, theirs = (
        km.compress(kets, 1, rng=0, cross_validate=False, device=name) for name in ("cpu", device)
    )
    assert theirs.fidelity == pytest.approx(ours.fidelity, abs=1e-6)


def test_exact_source_and_training(rng, device):
    assert km.compress(km.sources.haar(3), 1, rng=0, device=device).fidelity == pytest.approx(1 / 6)
    kets, method = ref.kets(rng, 70, 4), km.Training(3)
    ours, theirs = (
        km.compress(kets, 1, rng=0, method=method, device=name) for name in ("cpu", device)
    )
    assert np.allclose(ours.curves, theirs.curves)


@pytest.mark.parametrize(
    ("kind", "d", "measurement", "estimator"),
    [
        ("haar", 8, "haar", "optimal"),
        ("bures", 3, "mub", "mean"),
        ("mixed-rank", 2, "haar", "optimal"),
    ],
)
def test_studies(device, kind, d, measurement, estimator):
    prior = km.sources.random_states(kind, d, 2000, rng=0)
    ours, theirs = (
        km.average_fidelity(prior, measurement, 20, 20, estimator, 1, device=name)
        for name in ("cpu", device)
    )
    assert theirs.values == pytest.approx(ours.values, abs=2e-3)


@pytest.mark.parametrize(("d", "prior"), [(16, None), (4, "bures"), (4, "haar")])
def test_tomography(rng, device, d, prior):
    (ket,) = ref.kets(rng, 1, d)
    counts = km.Counts.from_pauli(
        ref.pauli_counts(rng, 0.9 * ref.outer(ket) + 0.1 * np.eye(d) / d, 100)
    )
    assert np.allclose(
        km.maximum_likelihood(counts, device=device), km.maximum_likelihood(counts), atol=1e-4
    )
    ours, theirs = (
        km.estimate(counts, prior, 0, device=name).fidelity(ket) for name in ("cpu", device)
    )
    assert theirs.mean == pytest.approx(ours.mean, abs=0.3 * ours.std)


def test_a_missing_device_is_an_error(device):
    for missing in "cuda:99", "cupy:99", "gpu":
        with pytest.raises(ValueError, match="device"):
            km.compress(km.sources.haar(2), 1, device=missing)

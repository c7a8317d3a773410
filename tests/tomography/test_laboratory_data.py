"""Published counts against their authors' figures and plain maximum-likelihood fits."""

import numpy as np
import pytest

import ketmix as km

HALF = np.sqrt(0.5)


@pytest.mark.parametrize(
    ("name", "target", "fidelity", "deviance"),
    [
        *(
            (f"ibm-w/w{n}.csv", km.sources.w_state(n), f, None)
            for n, f in enumerate([0.9934, 0.9699, 0.9274], 1)
        ),
        ("ibm-w/w4.csv", km.sources.w_state(4), 0.8763, 1407),
        ("james-2001/counts.csv", [HALF, 0, 0, HALF], 0.9597, 689),
        ("kwiat/pythoneval_video.txt", [HALF, 0, 0, 1j * HALF], 0.9427, None),
        ("kwiat/bell_psi_data.txt", [0, HALF, HALF, 0], 0.7971, 422),
        ("kwiat/bell_psi_conf.txt", [0, HALF, HALF, 0], 0.7971, 422),
        ("kwiat/2n_detector_example.json", [HALF, 0, 0, HALF], 1, None),
        ("kwiat/bell_state_example.json", [HALF, 0, 0, HALF], 1, None),
        ("twin-photons/counts.csv", [HALF, 0, 0, HALF], 0.9959, None),
    ],
)
def test_fits_and_misfits(data, name, target, fidelity, deviance):
    counts = km.read_counts(data / "counts" / name, "R=H-iV")
    assert km.fidelity(km.maximum_likelihood(counts), target) == pytest.approx(fidelity, abs=1e-4)
    posterior = km.estimate(counts, rng=0)
    found = posterior.fidelity(target)
    assert abs(found.mean - fidelity) < 2 * found.std
    assert (posterior.widening > 1) == bool(deviance)
    if deviance:
        assert (
            posterior.flaws.ideal_fit if posterior.flaws else posterior.fit
        ).deviance == pytest.approx(deviance, rel=0.04)


def test_published_bures_mean(data):
    posterior = km.estimate(km.read_counts(data / "counts/ibm-w/w1.csv"), "bures", rng=0)
    assert posterior.fidelity([0, 1]).mean == pytest.approx(0.97736, abs=0.003)


def test_published_ion_states(data):
    folder = data / "counts/ions"
    for path, published in zip(
        sorted(folder.glob("*.csv")), np.load(folder / "published-mle.npy"), strict=True
    ):
        assert km.fidelity(km.maximum_likelihood(km.read_counts(path)), published) > 0.9999

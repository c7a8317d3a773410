"""One of everything that can be saved, by calls that release 0.1.0 has too."""

import numpy as np
import reference as ref

import ketmix as km


def counts_of_each_kind():
    rng = np.random.default_rng(2)
    pauli = km.Counts.from_pauli(ref.pauli_counts(rng, ref.density(rng, 4), 50))
    trine = [np.outer(v, v) * 2 / 3 for v in ([1, 0], [0.5, 0.75**0.5], [0.5, -(0.75**0.5)])]
    confusion = np.array([[0.9, 0.2], [0.1, 0.8]])
    return [
        pauli,
        km.Counts.from_pauli({"XYZ": {"010": 4}, "ZZX": {"111": 3.5}}),
        km.Counts.from_bases({"a": [1, 2, 3]}, {"a": np.fft.fft(np.eye(3), norm="ortho")}),
        km.Counts.from_povms([trine, np.eye(2)], [[5, 6, 7], [8, 9]]),
        km.Counts.from_projectors(["HV", "RD", "LL"], [9, 4, 5], [1, 2, 3], 0.5, 1, "R=H+iV"),
        km.Counts.from_projectors(ref.kets(rng, 3, 6), [3, 4, 5], dims=[2, 3]),
        km.Counts.from_shadows(rng.integers(2, size=(20, 2)), rng.integers(3, size=(20, 2))),
        pauli.with_readout_error(confusion),
        pauli.with_readout_error(np.kron(confusion, confusion[::-1, ::-1])),
    ]


def sources_and_channels():
    rng = np.random.default_rng(3)
    kets = km.Ensemble(ref.kets(rng, 3, 4), [1, 0, 3])
    mixed = km.sources.random_states("bures", 4, 3, 0)
    exact = [km.sources.haar(2), km.sources.phase(2), km.sources.near_reference(2, 0.2)]
    damping = km.Channel([[[1, 0], [0, 0.8]], [[0, 0.6j], [0, 0]]])
    return [kets, mixed, *exact, km.sources.mixture([kets, mixed, *exact]), damping]


def results():
    rng = np.random.default_rng(1)
    kets = ref.kets(rng, 3, 8)
    counts = km.Counts.from_pauli(ref.pauli_counts(rng, ref.density(rng, 2), 50))
    mixture = km.sources.mixture(
        [km.sources.haar(2), km.sources.phase(2), km.sources.near_reference(2, 0.2)]
    )
    study = km.average_fidelity("bures", dim=2, shots=2, experiments=4, rng=0)
    return {
        "compression": km.compress(km.Ensemble(kets, [1, 2, 3]), 1, rng=0),
        "training": km.compress(mixture, 1, rng=0, method=km.Training(2)),
        "narrowest": km.narrowest(km.sources.phase(2), 1, rng=0),
        "smallest": km.smallest_k(kets, 0.99, rng=0),
        "certificate": km.certify(kets, 1),
        "posterior": km.estimate(counts, rng=0),
        "finite-posterior": km.estimate(counts, km.sources.random_states("bures", 2, 9, 0), 0),
        "study": study,
        "studies": [study, km.average_fidelity(kets, "pgm", 1, 1, rng=0)],
    }

import json
import os
from pathlib import Path

import numpy as np
import pytest
import reference as ref

import ketmix as km
from ketmix.io.storage import digest

SAVED = Path(__file__).with_name("saved")


def results():
    rng = np.random.default_rng(1)
    kets = ref.kets(rng, 3, 8)
    counts = km.Counts.from_pauli(ref.pauli_counts(rng, ref.density(rng, 2), 50))
    mixture = km.sources.mixture(
        [km.sources.haar(2), km.sources.phase(2), km.sources.near_reference(2, 0.2)]
    )
    return {
        "compression": km.compress(km.Ensemble(kets, [1, 2, 3]), 1, rng=0),
        "training": km.compress(mixture, 1, rng=0, method=km.Training(2)),
        "narrowest": km.narrowest(km.sources.phase(2), 1, rng=0),
        "smallest": km.smallest_k(kets, 0.99, rng=0),
        "certificate": km.certify(kets, 1),
        "posterior": km.estimate(counts, rng=0),
        "finite-posterior": km.estimate(counts, km.sources.random_states("bures", 2, 9, 0)),
        "study": km.average_fidelity("bures", dim=2, shots=2, experiments=4, rng=0),
    }


def test_every_result_comes_back_whole(tmp_path):
    for name, result in results().items():
        km.save(result, tmp_path / name)
        loaded = km.load(tmp_path / name)
        assert (type(loaded), repr(loaded), digest(loaded)) == (
            type(result),
            repr(result),
            digest(result),
        )
        with np.load(tmp_path / name, allow_pickle=False) as archive:
            assert all(array.dtype != object for array in archive.values())


def test_files_of_format_1_still_open():
    for name, figures in json.loads((SAVED / "format-1.json").read_text()).items():
        result = km.load(SAVED / f"format-1-{name}.npz")
        found = km.summarize(result).figures
        state = figures.pop("state", None)
        for key, value in figures.items():
            assert found[key] == pytest.approx(value), (name, key)
        if isinstance(result, km.Compression):
            assert result.score(result.source) == pytest.approx(figures["fidelity"])
        if isinstance(result, km.Posterior):
            assert np.allclose(result.mean, state["real"] + 1j * np.array(state["imag"]))


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "result.npz"
    km.save(km.sources.haar(2), path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*result\.npz"):
        km.save(km.sources.haar(3), path)
    assert km.load(path) == km.sources.haar(2)
    assert list(tmp_path.iterdir()) == [path]


def test_foreign_damaged_and_newer_files_are_named(tmp_path):
    path = tmp_path / "result.npz"
    for arrays, cause in [
        ({"a": 1}, "not a result"),
        ({"manifest": '{"format": 99}'}, "upgrade"),
        ({"manifest": '{"format": 1}'}, "damaged"),
    ]:
        np.savez(path, **arrays)
        with pytest.raises(ValueError, match=cause):
            km.load(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="not a whole"):
        km.load(path)

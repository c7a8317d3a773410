import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import reference as ref
import samples

import ketmix as km
from ketmix.core import records
from ketmix.core.reading import Reading
from ketmix.io import storage
from ketmix.io.storage import digest
from ketmix.tomography.grid import Grid

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="module")
def results():
    return samples.results()


def again(value, tmp_path):
    km.save(value, tmp_path / "copy")
    return km.load(tmp_path / "copy")


def test_everything_comes_back_whole(results, tmp_path):
    for value in [
        *results.values(),
        *samples.counts_of_each_kind(),
        *samples.sources_and_channels(),
    ]:
        value = tuple(value) if isinstance(value, list) else value
        loaded = again(value, tmp_path)
        assert (type(loaded), repr(loaded), digest(loaded)) == (
            type(value),
            repr(value),
            digest(value),
        )
        with np.load(tmp_path / "copy", allow_pickle=False) as archive:
            assert all(array.dtype != object for array in archive.values())


def test_how_a_file_was_read_is_saved(tmp_path):
    reading = Reading(
        "long table", {"kind": "counts", "array": "time"}, {"room": "a note"}, ("ms",)
    )
    counts = replace(samples.counts_of_each_kind()[0], reading=reading)
    states = km.Ensemble(np.eye(2))
    states.reading = reading
    assert [value.reading for value in again([counts, states], tmp_path)] == [reading] * 2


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


def cells(counts):
    """What each cell saw, and its chance under one random state, in an order of their own."""
    grid, state = Grid.of(counts), ref.density(np.random.default_rng(0), counts.dim)
    chances = grid.born.to_table(grid.born(state[None])[0])
    table = np.stack([chances, grid.counts, grid.exposure, grid.background], axis=-1)
    return sorted(table[grid.exposure > 0].round(10).tolist())


def test_data_of_format_1_opens_whole():
    counts = km.load(SAVED / "format-1-counts.npz")
    for old, new in zip(counts, samples.counts_of_each_kind(), strict=True):
        assert (repr(old), old.dims, old.reading) == (repr(new), new.dims, None)
        assert np.allclose(cells(old), cells(new))
    *sources, channel = km.load(SAVED / "format-1-sources.npz")
    *expected, damping = samples.sources_and_channels()
    for old, new in zip(sources, expected, strict=True):
        assert repr(old) == repr(new)
        assert np.allclose(old.mean, new.mean)
    assert np.allclose(channel.kraus, damping.kraus)
    assert [study.shots for study in km.load(SAVED / "format-1-studies.npz")] == [2, 1]
    certificate = km.load(SAVED / "format-1-second-level.npz")
    assert certificate.method.endswith("second level")
    assert certificate.origin is None


def test_files_of_format_2_still_open():
    for path in (paths := sorted(SAVED.glob("format-2-*.npz"))):
        saved = storage.read(path)
        if saved.reported and not isinstance(saved.content, km.Posterior | km.Process):
            assert km.summarize(saved.content).sentence == saved.reported.sentence
    assert len(paths) >= 11
    saved = storage.read(SAVED / "format-2-posterior.npz")
    assert (saved.content.origin.seed, saved.reported.figures["level"]) == (0, 0.8)
    assert np.allclose(saved.content.mean.imag, saved.reported.figures["state"]["imag"])


def test_each_version_of_each_kind_has_a_sample():
    """So a new version cannot go out without a file that later releases must open."""
    stored = set()

    def note(node):
        stored.add((node.get("kind"), node.get("version")) if "fields" in node else None)

    for path in SAVED.glob("format-2-*.npz"):
        with np.load(path) as archive:
            json.loads(str(archive["manifest"]), object_hook=note)
    kinds = records.KINDS.values()
    assert {(kind.name, v + 1) for kind in kinds for v in range(kind.version)} <= stored


def test_old_records_go_through_every_upgrade(monkeypatch):
    monkeypatch.setattr(records, "KINDS", dict(records.KINDS))

    def split(fields):
        return {"fit": fields.pop("fit"), "source": records.Record("haar source", 1, fields)}

    def double(fields):
        return fields | {"factor": 2}

    @dataclass
    class Renamed(records.Recordable, kind="posterior, say", version=3, upgrades=[split, double]):
        values: dict

        @classmethod
        def from_record(cls, fields):
            return cls(fields.values)

    def opened(version, **fields):
        return records.rebuilt(records.Record("posterior, say", version, fields)).values

    assert opened(1, fit=7, qubits=3) == {"fit": 7, "source": km.sources.haar(3), "factor": 2}
    assert opened(2, fit=7) == {"fit": 7, "factor": 2}
    assert opened(3, fit=7) == {"fit": 7}
    with pytest.raises(records.NewerError):
        opened(4)
    with pytest.raises(TypeError, match="needs 1 upgrades"):
        type("Hasty", (records.Recordable,), {}, kind="hasty", version=2)
    with pytest.raises(TypeError, match="belongs to Counts"):
        type("Twin", (records.Recordable,), {}, kind="counts")


def edited(source, path, kind, field, change):
    """A copy with one field changed. `kind` and `field` are as in that file's manifest."""
    with np.load(source) as archive:
        arrays = dict(archive)

    def visit(node):
        if "fields" in node and kind in (
            node.get("kind", "").replace(" ", ""),
            node.get("type", "").lower(),
        ):
            value = node["fields"][field]
            value = value[0] if isinstance(value, list) and callable(change) else value
            if callable(change):
                arrays[value["array"]] = change(arrays[value["array"]])
            else:
                node["fields"][field] = change
        return node

    arrays["manifest"] = json.dumps(json.loads(str(arrays["manifest"]), object_hook=visit))
    np.savez(path, **arrays)
    return path


def last(value):
    return lambda array: np.concatenate([array[:-1], np.broadcast_to(value, array.shape)[:1]])


@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize(
    ("name", "kind", "field", "change", "cause"),
    [
        ("compression", "compression", "fidelity", 1.5, "fidelity was 1.5"),
        ("compression", "compression", "fidelity", np.nan, "fidelity was nan"),
        ("compression", "compression", "fidelity", "0.9", "finite number"),
        ("compression", "compression", "fidelity", 0.99, "above its bound"),
        ("compression", "compression", "fidelity", 0.89, "not that of the channels"),
        ("compression", "compression", "span", 9, "span"),
        ("compression", "compression", "source", None, "must be a Source"),
        ("compression", "architecture", "encoder_ancillas", -1, "ancillas"),
        ("compression", "ensemble", "states", lambda a: a * 1.001, "normalised"),
        ("compression", "ensemble", "states", lambda a: np.pad(a, [(0, 0), (0, 8)]), "dimensions"),
        ("compression", "ensemble", "weights", lambda a: a * 2, "add up to 2"),
        ("compression", "ensemble", "weights", lambda a: a[1:], "shape"),
        ("compression", "channel", "kraus", lambda a: a * 1.001, "trace preserving"),
        ("compression", "channel", "kraus", lambda a: np.vstack([a] * 4) / 2, "more ancillas"),
        ("compression", "ENCODER", "basis", lambda a: a * 1.001, "orthonormal"),
        ("compression", "ENCODER", "blocks", lambda a: a * 1.001, "trace preserving"),
        ("narrowest", "narrowest", "bounds", lambda a: a / 2, "above its bound"),
        (
            "sources",
            "ensemble",
            "states",
            lambda a: a if a.ndim == 2 else 3 * a - np.eye(4) / 2,
            "positive",
        ),
        ("certificate", "certificate", "upper_bound", 1.5, "1.5"),
        ("posterior", "counts", "counts", last(-1.0), "impossible entry -1"),
        ("posterior", "counts", "counts", lambda a: a.T, "shape"),
        ("posterior", "counts", "counts", lambda a: a.astype(str), "not numbers"),
        ("posterior", "counts", "effects", lambda a: 2 * a - np.eye(2) / 2, "not positive"),
        ("posterior", "counts", "effects", lambda a: a / 2, "identity"),
        ("posterior", "counts", "dims", [3], "dimensions"),
        ("posterior", "posterior", "draws", last(np.nan), "NaN"),
        ("posterior", "posterior", "draws", last([0.4, 0, 0, 0.4]), "is a state"),
        ("posterior", "posterior", "draws", last([1.2, 0, 0, -0.2]), "is a state"),
        ("posterior", "posterior", "widening", 0.5, "widening"),
        ("posterior", "posterior", "diagnostics", None, "diagnostics"),
        ("posterior", "fit", "p_value", 2, "p_value"),
        ("study", "study", "unconverged", 5, "unconverged"),
        ("study", "study", "VALUES", last(1.5), "impossible entry 1.5"),
    ],
)
def test_impossible_contents_are_damage(tmp_path, number, name, kind, field, change, cause):
    names = {"ENCODER": ["spanencoder", "factoredencoder"], "VALUES": ["values", "fidelities"]}
    kind, field = (names[word][number - 1] if word in names else word for word in (kind, field))
    path = edited(SAVED / f"format-{number}-{name}.npz", tmp_path / "r.npz", kind, field, change)
    with pytest.raises(ValueError, match=f"r.npz: the saved result is damaged.*{cause}"):
        km.load(path)


def test_draws_with_a_negative_eigenvalue_are_damage(tmp_path):
    posterior = km.estimate(samples.counts_of_each_kind()[0], km.Ensemble([np.eye(4) / 4]))
    storage.save(
        replace(posterior, draws=np.diag([0.6, 0.3, 0.2, -0.1]).reshape(1, -1)), tmp_path / "r"
    )
    with pytest.raises(ValueError, match="is a state"):
        km.load(tmp_path / "r")


def test_reported_figures_are_checked_but_a_nan_loses_nothing(results, tmp_path):
    result, path = results["compression"], tmp_path / "r.npz"
    summary = km.summarize(result)
    storage.save(result, path, replace(summary, figures={"fidelity": np.nan}))
    assert storage.read(path).reported.figures == {"fidelity": None}
    storage.save(result, path, replace(summary, figures={"studies": [{"fidelity": 1.5}]}))
    with pytest.raises(ValueError, match="damaged"):
        km.load(path)


def test_a_newer_record_asks_for_an_upgrade(tmp_path):
    for kind, version in ("haar source", 2), ("hologram", 1):
        content = {"kind": kind, "version": version, "fields": {}}
        manifest = {"format": 2, "ketmix": "9", "content": content, "reported": None}
        np.savez(tmp_path / "r.npz", manifest=json.dumps(manifest))
        with pytest.raises(ValueError, match=f"{kind}.*upgrade ketmix"):
            km.load(tmp_path / "r.npz")


def test_a_run_with_no_seed_keeps_one_that_repeats_it(rng, tmp_path):
    kets = ref.kets(rng, 20, 4)
    counts = km.Counts.from_pauli({"X": [5, 1], "Y": [3, 3], "Z": [2, 4]})
    pair = km.compress(kets, 1, rng=0)
    for method, run in {
        "solver": lambda rng: km.compress(kets, 1, rng=rng),
        "training": lambda rng: km.compress(kets, 1, rng=rng, method=km.Training(1)),
        "best decoder": lambda rng: km.best_decoder(kets, pair.encoder, rng=rng),
        "best encoder": lambda rng: km.best_encoder(kets, pair.decoder, rng=rng),
        "narrowest": lambda rng: km.narrowest(kets, 1, rng=rng),
        "smallest k": lambda rng: km.smallest_k(kets, 0.1, rng=rng),
        "estimate": lambda rng: km.estimate(counts, "haar", rng),
        "average fidelity": lambda rng: km.average_fidelity(kets, "haar", 1, 2, rng=rng),
    }.items():
        first = again(run(None), tmp_path)
        assert first.origin.method == method
        assert digest(run(first.origin.seed)) == digest(first)
    given = km.compress(kets, 1, rng=np.random.default_rng(0))
    assert (given.origin.seed, given.fidelity) == (None, pair.fidelity)


def test_save_stores_the_figures_that_are_asked_for(results, tmp_path, monkeypatch):
    posterior, path = results["posterior"], tmp_path / "r.npz"
    km.save(posterior, path, target=[1, 0], level=0.5)
    assert (
        storage.read(path).reported.figures
        == km.summarize(posterior, target=[1, 0], level=0.5).figures
    )
    with pytest.raises(ValueError, match="dimension"):
        km.save(posterior, path, target=[1, 0, 0])
    monkeypatch.setattr(km.Posterior, "entropy", lambda self: 1 / 0)
    with pytest.warns(UserWarning, match="without its figures"):
        km.save(posterior, path)
    assert storage.read(path).reported is None


def test_digests_tell_options_apart_and_objects_are_never_pickled(tmp_path):
    assert digest({"room": "ignore"}) != digest({"room": "time"})
    with pytest.raises(ValueError, match="cannot be saved"):
        km.save(np.array([print]), tmp_path / "r.npz")
